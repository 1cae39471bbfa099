/* A state is parts of `pitch` bytes: values, positions, the folds of one tile, and levels.
 *
 * A sum that rounds takes RUN tiles in sequence, and then carries into the levels as a binary
 * counter does, so that level k holds the sum of 2^k runs. */
#include "cpu/total.h"

#include <string.h>

#define RUN 16

enum { VALUES, POSITIONS, FOLDS, LEVELS };

static bool folds_tiles(const nd_program *program) {
    return program->tiling.across >= program->kernel->kept;
}

static bool reduces_down(const nd_program *program) {
    return program->tiling.down >= program->kernel->kept;
}

/* Tiles of one block differ in size only along reduced axes, so this holds for all of them. */
static int64_t lane_count(const nd_program *program, int64_t height, int64_t width) {
    if (folds_tiles(program))
        return reduces_down(program) ? 1 : height;
    return (reduces_down(program) ? program->tiling.height : height) * width;
}

int64_t nd_total_plan(const nd_program *program, nd_total *total) {
    const nd_tiling *tiling = &program->tiling;
    int64_t lanes = lane_count(program, tiling->height, tiling->width);
    int64_t size = total->yields_position ? nd_max(total->size, sizeof(int64_t)) : total->size;
    total->pitch = (lanes * size + ND_SPREAD_SLACK + 63) & -64;
    int levels = 0;
    while (total->pairwise && tiling->tiles_per_block / RUN >> levels)
        levels++;
    return (LEVELS + levels) * total->pitch;
}

static char *part(const nd_total *total, char *state, int index) {
    return state + index * total->pitch;
}

static void combine(const nd_total *total, int64_t count, void *into, const void *other) {
    total->combine(count, into, into, other, NULL, 0);
}

static void carry(const nd_total *total, char *state, int64_t lanes, int64_t earlier_runs) {
    int level = 0;
    for (; earlier_runs >> level & 1; level++)
        combine(total, lanes, state, part(total, state, LEVELS + level));
    memcpy(part(total, state, LEVELS + level), state, lanes * total->size);
}

void nd_total_add(const nd_program *program, const nd_total *total, char *state,
                  const nd_tile *tile, const void *in) {
    int64_t lanes = lane_count(program, tile->height, tile->width);
    int64_t count = tile->height * tile->width;
    int64_t width = lanes == 1 ? count : tile->width; /* of what is folded */
    nd_leaders leaders = nd_total_lanes(total, state);
    bool starts = total->pairwise ? tile->ordinal % RUN == 0 : tile->ordinal == 0;
    if (starts && tile->ordinal > 0)
        carry(total, state, lanes, tile->ordinal / RUN - 1);
    if (starts && !total->yields_position && folds_tiles(program)) {
        total->loops->fold(lanes, width, state, in);
        return;
    }
    if (starts && !total->yields_position && count == lanes) {
        if (total->pairwise) /* adding the identity turns -0 into 0 */
            total->combine(count, state, in, &total->identity, NULL, 2);
        else
            memcpy(state, in, count * total->size);
        return;
    }
    if (starts)
        nd_loops_fill(state, lanes, &total->identity, total->size);
    if (starts && total->yields_position)
        memset(leaders.positions, 0, lanes * sizeof(int64_t));

    if (!folds_tiles(program)) {
        if (total->yields_position)
            total->loops->challenge(count, leaders, in, tile->position);
        else
            combine(total, count, state, in);
        return;
    }
    char *folds = part(total, state, FOLDS);
    total->loops->fold(lanes, width, folds, in);
    if (total->yields_position)
        total->loops->seek(lanes, width, leaders, in, folds, tile->position);
    else
        combine(total, lanes, state, folds);
}

void nd_total_collapse(const nd_total *total, nd_leaders lanes, int64_t height, int64_t width) {
    while (height > 1) {
        int64_t count = height / 2 * width;
        height -= height / 2;
        char *others = (char *)lanes.values + height * width * total->size;
        if (total->yields_position)
            total->loops->merge(count, lanes,
                                (nd_leaders){others, lanes.positions + height * width});
        else
            combine(total, count, lanes.values, others);
    }
}

void nd_total_finish(const nd_program *program, const nd_total *total, char *state,
                     const nd_tile *last) {
    const nd_kernel *kernel = program->kernel;
    const nd_tiling *tiling = &program->tiling;
    int64_t lanes = lane_count(program, last->height, last->width);
    int64_t runs = total->pairwise ? last->ordinal / RUN : 0;
    for (int level = 0; runs >> level; level++)
        if (runs >> level & 1)
            combine(total, lanes, state, part(total, state, LEVELS + level));
    if (folds_tiles(program) || !reduces_down(program))
        return;
    nd_leaders leaders = nd_total_lanes(total, state);
    if (total->yields_position) {
        /* Each lane has only noted where its leader's tile began. */
        int after = tiling->down + 1;
        int64_t step = nd_shape_size(kernel->ndim - after, kernel->shape + after);
        for (int64_t row = 1; row < tiling->height; row++)
            for (int64_t i = 0; i < last->width; i++)
                leaders.positions[row * last->width + i] += row * step;
    }
    nd_total_collapse(total, leaders, tiling->height, last->width);
}
