#include "memory/shelf.h"

#include <stdlib.h>

bool nd_stack_grow(nd_stack *stack) {
    int capacity = 2 * stack->capacity + 8;
    void **blocks = realloc(stack->blocks, capacity * sizeof *blocks);
    if (!blocks)
        return false;
    stack->blocks = blocks;
    stack->capacity = capacity;
    return true;
}

int nd_shelf_oldest(const nd_shelf *shelf) {
    const nd_stack *stacks = shelf->stacks;
    int oldest = -1;
    for (int i = 0; i < ND_SIZE_CLASSES; i++)
        if (stacks[i].count && (oldest < 0 || stacks[i].last_use < stacks[oldest].last_use))
            oldest = i;
    return oldest;
}

void nd_shelf_end(nd_shelf *shelf) {
    for (int i = 0; i < ND_SIZE_CLASSES; i++)
        free(shelf->stacks[i].blocks);
}
