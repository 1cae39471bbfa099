/* Finds the loop of a random draw, in the instruction set that the other loops use. */
#include "cpu/draws.h"

static const nd_draw_loops *chosen(void) {
#ifdef __x86_64__
    if (nd_cpu_loops.vector_bytes > 16)
        return nd_cpu_loops.vector_bytes == 64 ? &nd_draws_avx512 : &nd_draws_avx2;
#endif
    return &nd_draws_baseline;
}

nd_source_loop *nd_loops_for_source(nd_draw draw, nd_dtype result) {
    return chosen()->sources[draw][nd_dtype_size(result) == 8];
}

nd_map_loop *nd_loops_for_sampler(nd_draw draw) {
    return chosen()->samplers[draw];
}

void nd_cpu_draw(nd_draw draw, nd_dtype result, int64_t count, const void *const *inputs,
                 unsigned uniform, void *out) {
    int arity = nd_draws[draw].arity;
    if (!nd_draw_is_source(draw)) {
        nd_loops_for_sampler(draw)(count, out, inputs[0], inputs[arity > 1], inputs[arity - 1],
                                   uniform);
        return;
    }
    const uint64_t *position = inputs[0], *key = inputs[1], *stream = inputs[2];
    nd_patch positions = {(char *)(uintptr_t)*position, 1, count, 0, 1};
    nd_loops_for_source(draw, result)(&positions, *key, *stream, out);
}
