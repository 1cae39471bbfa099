/* The inner loops. loops/instance.inc makes one set of them for each instruction set, and the best
 * that the processor has is picked once. Loops need no host lock, and no more alignment than NumPy
 * gives the dtype. */
#pragma once

#include "base/host.h"
#include "model/ops.h"

/* An operation or a cast on `count` consecutive elements. Argument i is a single value if bit i of
 * `uniform` is set, which is not so for all of them. `out` overlaps no argument, or is the very
 * same as one of its own item size. */
typedef void nd_map_loop(int64_t count, void *out, const void *a, const void *b, const void *c,
                         unsigned uniform);

/* out[row] = the combination of each of `height` consecutive rows of `width` > 0 elements. */
typedef void nd_fold_loop(int64_t height, int64_t width, void *out, const void *in);

/* The leading elements so far of a reduction that yields positions. */
typedef struct {
    void *values;
    int64_t *positions;
} nd_leaders;

typedef struct {
    nd_fold_loop *fold;

    /* The rest is for reductions that yield positions. `in` lies after all that the leaders have
     * seen, from `position` on. */

    /* Updates one leader for each row, given the rows' folds. Without `leaders.values`, finds the
     * positions of all. */
    void (*seek)(int64_t height, int64_t width, nd_leaders leaders, const void *in,
                 const void *folds, int64_t position);
    /* Updates one leader for each element. */
    void (*challenge)(int64_t count, nd_leaders leaders, const void *in, int64_t position);
    /* Likewise, from leaders that may lie before or after. */
    void (*merge)(int64_t count, nd_leaders leaders, nd_leaders others);
} nd_reduction_loops;

/* Elements in memory, as `height` rows of `width`. Steps count bytes. */
typedef struct {
    char *start;
    int64_t height, width;
    int64_t down, across;
} nd_patch;

/* `spread` may write this far past the end of its result. */
#define ND_SPREAD_SLACK 64

/* Between a patch and its elements in consecutive places. */
typedef void nd_move_loop(const nd_patch *patch, void *dense);

typedef struct {
    nd_move_loop *gather, *scatter;
    nd_move_loop *spread; /* a gather for patches with across == 0 */
} nd_move_loops;

typedef struct {
    nd_map_loop *apply[ND_OP_COUNT];
    nd_reduction_loops reduce[ND_REDUCTION_COUNT];
} nd_typed_loops;

typedef struct {
    const char *name;
    const char *vector_abi; /* how libmvec's names for this instruction set begin */
    int vector_bytes;
    const nd_typed_loops *typed[ND_DTYPE_COUNT]; /* none for the half types */
    nd_map_loop *const *cast[ND_DTYPE_COUNT];    /* from, then to */
    const nd_move_loops *move[5];                /* by the logarithm of the item size */
} nd_loops;

/* The last leaves some dtypes to the one before. */
extern const nd_loops nd_loops_baseline, nd_loops_avx2, nd_loops_avx512;

/* Set by nd_loops_choose, from the processor and NDRES_CPU_ISA. */
extern nd_loops nd_cpu_loops;
void nd_loops_choose(void);

/* Where a LIB function of a real type comes from: the first of these that there is, else libm. */
typedef struct {
    bool sought;
    void *vector;
    nd_host_loop host;
} nd_math_routine;

/* By operation, then float32 or float64. */
extern nd_math_routine nd_math_routines[ND_OP_COUNT][2];

/* The loop of `op` working in `dtype`, ready to call. Needs the host lock. */
nd_map_loop *nd_loops_for_op(nd_opcode op, nd_dtype dtype);

static inline const nd_move_loops *nd_loops_for_size(int size) {
    return nd_cpu_loops.move[__builtin_ctz(size)];
}

/* Sets `count` elements, and perhaps the slack after them, to `value`. */
static inline void nd_loops_fill(void *out, int64_t count, const void *value, int size) {
    nd_loops_for_size(size)->spread(&(nd_patch){(char *)value, 1, count, 0, 0}, out);
}
