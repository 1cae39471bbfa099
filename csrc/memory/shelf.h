/* Idle blocks of one device, by size. A pool has one shelf, and a workspace one for each device.
 *
 * Blocks come in size classes, sixteen to each doubling, so a block is at most a sixteenth larger
 * than what was asked for. Each class is a stack. A shelf that is all zero is empty. */
#pragma once

#include "base/util.h"

#define ND_SIZE_CLASSES (16 * 54)
#define ND_LARGEST_BLOCK ((int64_t)1 << 62)
#define ND_SIZE_GRAIN 64 /* the step between the smallest classes */

typedef struct {
    void **blocks;
    int count, capacity;
    uint64_t last_use;
} nd_stack;

typedef struct {
    int64_t bytes; /* of all its blocks */
    uint64_t clock;
    nd_stack stacks[ND_SIZE_CLASSES];
} nd_shelf;

/* For 1 to ND_LARGEST_BLOCK bytes. */
static inline int nd_size_class(int64_t bytes) {
    uint64_t grains = (uint64_t)(bytes - 1) / ND_SIZE_GRAIN;
    if (grains < 32)
        return (int)grains;
    int shift = 59 - __builtin_clzll(grains);
    return 16 * shift + (int)(grains >> shift);
}

static inline int64_t nd_size_class_bytes(int size) {
    int shift = size < 32 ? 0 : size / 16 - 1;
    return ((int64_t)(size - 16 * shift + 1) << shift) * ND_SIZE_GRAIN;
}

/* The newest block of a size class, or NULL. */
static inline void *nd_shelf_pop(nd_shelf *shelf, int size) {
    nd_stack *stack = &shelf->stacks[size];
    if (stack->count == 0)
        return NULL;
    shelf->bytes -= nd_size_class_bytes(size);
    return stack->blocks[--stack->count];
}

bool nd_stack_grow(nd_stack *stack);

/* False if there is no memory to remember the block. */
static inline bool nd_shelf_push(nd_shelf *shelf, int size, void *block) {
    nd_stack *stack = &shelf->stacks[size];
    if (stack->count == stack->capacity && !nd_stack_grow(stack))
        return false;
    stack->blocks[stack->count++] = block;
    stack->last_use = ++shelf->clock;
    shelf->bytes += nd_size_class_bytes(size);
    return true;
}

/* Of the classes that have blocks, the one that has gone longest without use; -1 if none has. */
int nd_shelf_oldest(const nd_shelf *shelf);

/* Frees the stacks of a shelf that has no blocks. */
void nd_shelf_end(nd_shelf *shelf);
