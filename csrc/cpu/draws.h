/* The loops for random draws. loops/draws.inc makes one set of them for each instruction set. */
#pragma once

#include "cpu/loops.h"
#include "model/draws.h"

/* A source at the positions of a patch, whose `start` and steps count positions and not bytes. */
typedef void nd_source_loop(const nd_patch *positions, uint64_t key, uint64_t stream, void *out);

typedef struct {
    nd_source_loop *sources[ND_DRAW_COUNT][2]; /* for results of 4 bytes, then of 8 */
    nd_map_loop *samplers[ND_DRAW_COUNT];      /* which work in float64 */
} nd_draw_loops;

extern const nd_draw_loops nd_draws_baseline, nd_draws_avx2, nd_draws_avx512;

nd_source_loop *nd_loops_for_source(nd_draw draw, nd_dtype result);
nd_map_loop *nd_loops_for_sampler(nd_draw draw);

/* The back end's `draw`. */
void nd_cpu_draw(nd_draw draw, nd_dtype result, int64_t count, const void *const *inputs,
                 unsigned uniform, void *out);
