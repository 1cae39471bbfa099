/* Reductions that run over several tiles.
 *
 * If rows lie across the tile, each tile is folded and the state has one lane for each row.
 * Otherwise it has a lane for each element of a tile, and those of one row are joined at the end.
 */
#pragma once

#include "cpu/program.h"

/* The tile at hand. */
typedef struct {
    int64_t height, width;
    int64_t ordinal;  /* among the tiles that the total has taken in */
    int64_t position; /* of its first element along the row */
} nd_tile;

/* Sets `pitch`, and returns the bytes of the state. */
int64_t nd_total_plan(const nd_program *program, nd_total *total);

/* The state starts with its values, and their positions come next. */
static inline int64_t nd_total_result_offset(const nd_total *total) {
    return total->yields_position ? total->pitch : 0;
}

static inline nd_leaders nd_total_lanes(const nd_total *total, char *state) {
    return (nd_leaders){state, (int64_t *)(state + total->pitch)};
}

void nd_total_add(const nd_program *program, const nd_total *total, char *state,
                  const nd_tile *tile, const void *in);

/* After the `last` tile: leaves one result for each row in the first lanes. */
void nd_total_finish(const nd_program *program, const nd_total *total, char *state,
                     const nd_tile *last);

/* Joins `height` consecutive rows of `width` partial results, pairwise, into the first. */
void nd_total_collapse(const nd_total *total, nd_leaders lanes, int64_t height, int64_t width);
