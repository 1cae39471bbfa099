/* One whole set of loops for random draws, for the instruction set that is switched on. */

#define LANES (VECTOR_BYTES / 8)

typedef uint64_t wide __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t signed_wide __attribute__((vector_size(VECTOR_BYTES)));

/* Lane i makes block BLOCK_ORDER[i] of a run, so that LOWER and UPPER, which put the blocks' halves
 * side by side, stay within 16 bytes of a vector. */
#if LANES == 2
#define BLOCK_ORDER 0, 1
#define LOWER 0, 2
#define UPPER 1, 3
#elif LANES == 4
#define BLOCK_ORDER 0, 2, 1, 3
#define LOWER 0, 4, 2, 6
#define UPPER 1, 5, 3, 7
#else
#define BLOCK_ORDER 0, 4, 1, 5, 2, 6, 3, 7
#define LOWER 0, 8, 2, 10, 4, 12, 6, 14
#define UPPER 1, 9, 3, 11, 5, 13, 7, 15
#endif

/* Compilers do not find these instructions by themselves. */
INLINE wide low_product(wide a, wide b) {
#if LANES == 8
    return (wide)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif LANES == 4
    return (wide)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (wide)_mm_mul_epu32((__m128i)a, (__m128i)b);
#elif defined(__aarch64__)
    return (wide)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
#else
    return (a & UINT32_MAX) * (b & UINT32_MAX);
#endif
}

INLINE bool any_lane(wide truths) {
#if LANES == 8
    return _mm512_test_epi64_mask((__m512i)truths, (__m512i)truths);
#elif LANES == 4
    return _mm256_movemask_pd((__m256d)truths);
#else
    return truths[0] | truths[1];
#endif
}

INLINE wide choose(wide truths, wide a, wide b) {
    return (truths & a) | (~truths & b);
}

#define TYPE float32
#define R float
#define BITS 32
#include "cpu/loops/sources.inc"
#undef TYPE
#undef R
#undef BITS

#define TYPE float64
#define R double
#define BITS 64
#include "cpu/loops/sources.inc"

INLINE T floors(T a) {
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = floor(a[lane]);
    return a;
}

#include "model/scalar_samplers.inc"

/* Spare lanes repeat the first, so they need no more attempts than it does. */
INLINE wide load_lanes(const void *from, bool single, int64_t first, int64_t count) {
    const uint64_t *values = (const uint64_t *)from + (single ? 0 : first);
    uint64_t value;
    memcpy(&value, values, sizeof value);
    wide lanes = WIDE_K(value);
    if (!single && count >= LANES)
        memcpy(&lanes, values, sizeof lanes);
    else if (!single && count > 1)
        memcpy(&lanes, values, count * sizeof value);
    return lanes;
}

#define DEFINE_SAMPLER(name, ...)                                                                  \
    static void sample_##name(int64_t count, void *out, const void *first, const void *second,     \
                              const void *third, unsigned uniform) {                               \
        for (int64_t i = 0; i < count; i += LANES) {                                               \
            wide values = (wide)F(name)(__VA_ARGS__);                                              \
            if (count - i >= LANES)                                                                \
                memcpy((uint64_t *)out + i, &values, sizeof values);                               \
            else                                                                                   \
                memcpy((uint64_t *)out + i, &(wide[]){values}, (count - i) * sizeof(uint64_t));    \
        }                                                                                          \
    }
#define SEEDS load_lanes(first, uniform & 1, i, count - i)
#define SECOND load_lanes(second, uniform & 2, i, count - i)
#define THIRD load_lanes(third, uniform & 4, i, count - i)

DEFINE_SAMPLER(bounded, SEEDS, SECOND)
DEFINE_SAMPLER(truncated_normal, SEEDS)
DEFINE_SAMPLER(gamma, SEEDS, (T)SECOND)
DEFINE_SAMPLER(poisson, SEEDS, (T)SECOND)
DEFINE_SAMPLER(binomial, SEEDS, SECOND, (T)THIRD)

const nd_draw_loops INSTANCE = {
    .sources[ND_DRAW_BITS] = {NULL, source_BITS_float64},
    .sources[ND_DRAW_UNIFORM] = {source_UNIFORM_float32, source_UNIFORM_float64},
    .sources[ND_DRAW_EXPONENTIAL] = {source_EXPONENTIAL_float32, source_EXPONENTIAL_float64},
    .sources[ND_DRAW_NORMAL] = {source_NORMAL_float32, source_NORMAL_float64},
    .samplers[ND_DRAW_BOUNDED] = sample_bounded,
    .samplers[ND_DRAW_TRUNCATED_NORMAL] = sample_truncated_normal,
    .samplers[ND_DRAW_GAMMA] = sample_gamma,
    .samplers[ND_DRAW_POISSON] = sample_poisson,
    .samplers[ND_DRAW_BINOMIAL] = sample_binomial,
};
