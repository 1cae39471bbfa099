/* The inner loops. loops/instance.inc makes one set of them for each instruction set, and the best
 * that the processor has is picked once. Loops need no host lock, and no more alignment than NumPy
 * gives the dtype. They take any byte but 0 for a true bool, except those that yield positions. */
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
    /* A gather in which each element is displaced by its own number of items. */
    void (*look_up)(const nd_patch *patch, void *dense, const int64_t *offsets);
} nd_move_loops;

/* A chain holds some vectors in registers, and takes them through each link in turn. The more it
 * holds, the less the jumps between links count. A short one holds this many. */
#define ND_SHORT_CHAIN 4

/* What a link does to the held value, given the value `other`. */
typedef enum {
    ND_LINK_NONE,
    ND_LINK_END,
    ND_LINK_STREAM, /* writes it to `out`, past the cache */
    ND_LINK_NEGATIVE,
    ND_LINK_ABS,
    ND_LINK_SQUARE,
    ND_LINK_SQRT,
    ND_LINK_RECIPROCAL,
    ND_LINK_WHERE, /* takes its last argument from the `other` of an extra link */
    ND_LINK_ADD,
    ND_LINK_SUBTRACT,
    ND_LINK_SUBTRACT_FROM,
    ND_LINK_MULTIPLY,
    ND_LINK_DIVIDE,
    ND_LINK_DIVIDE_INTO,
    ND_LINK_ADD_PRODUCT, /* of `first` and `other`, rounded twice */
    ND_LINK_SUBTRACT_PRODUCT,
    ND_LINK_MAXIMUM,
    ND_LINK_MINIMUM,
    ND_LINK_EQUAL,
    ND_LINK_NOT_EQUAL,
    ND_LINK_LESS,
    ND_LINK_LESS_EQUAL,
    ND_LINK_GREATER,
    ND_LINK_GREATER_EQUAL,
    ND_LINK_CODE_COUNT,
} nd_link_code;

/* Picks the code that runs a link. If it `loads`, it begins by holding `first`. */
#define ND_LINK_ENTRY(code, other_is_single, loads) (4 * (code) + 2 * (other_is_single) + (loads))

/* One word, since a chain's speed is bound by loads. Values are indices into the addresses, and
 * one that `follows` is read at the chain's offset. */
typedef struct {
    uint64_t entry : 8;
    uint64_t saves : 1; /* ends by writing the held value to `out` */
    int64_t first_follows : 1, other_follows : 1, out_follows : 1;
    uint64_t : 4;
    uint64_t first : 16, other : 16, out : 16;
} nd_chain_link;

/* Runs links up to ND_LINK_END over the bytes from `offset` on, for as long as its vectors fit
 * before `end`, which they do at least once. Returns where it stopped. */
typedef int64_t nd_chain_loop(const nd_chain_link *links, char *const *addresses, int64_t offset,
                              int64_t end);

typedef struct {
    nd_chain_loop *long_chain, *short_chain; /* for real floats */
    nd_reduction_loops count;                /* for integers: the sum of bools */
    nd_map_loop *apply[ND_OP_COUNT];
    nd_reduction_loops reduce[ND_REDUCTION_COUNT];
} nd_typed_loops;

typedef struct {
    const char *name;
    int vector_bytes, long_chain_bytes;
    int routine_bytes;                           /* of the vectors that go to libmvec */
    const nd_typed_loops *typed[ND_DTYPE_COUNT]; /* none for the half types */
    nd_map_loop *const *cast[ND_DTYPE_COUNT];    /* from, then to */
    const nd_move_loops *move[5];                /* by the logarithm of the item size */
    /* A copy that goes past the cache. Other threads see it after nd_loops_finish_streams. */
    void (*stream)(char *to, const char *from, int64_t bytes);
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

static inline int nd_loops_short_chain_bytes(void) {
    return ND_SHORT_CHAIN * nd_cpu_loops.vector_bytes;
}

static inline void nd_loops_finish_streams(void) {
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

/* Sets `count` elements, and perhaps the slack after them, to `value`. */
static inline void nd_loops_fill(void *out, int64_t count, const void *value, int size) {
    nd_loops_for_size(size)->spread(&(nd_patch){(char *)value, 1, count, 0, 0}, out);
}
