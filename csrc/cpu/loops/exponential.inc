/* exp and tanh of the real type T, up to twice as fast as libmvec's, which takes a call for each
 * vector and a scalar detour for the masked terms of a softmax. They err by about 1 and 3 ULP.
 * Undefines the macros that describe T. */

#define FRACTION_BITS (BITS == 32 ? 23 : 52)
#define BIAS (BITS == 32 ? 127 : 1023)

typedef union {
    T value;
    PASTE_TYPE(PASTE_TYPE(uint, BITS), _t) bits;
} F(word);

INLINE T F(multiply_add)(T a, T b, T c) {
    return HAS_FMA ? fma(a, b, c) : a * b + c;
}

/* GCC makes one instruction of a minimum or maximum only if neither side is a constant. */
INLINE T F(opaque)(T constant) {
    volatile T value = constant;
    return value;
}

/* Splits exp(a) into 2^k (1 + q), and returns q. The low bits of `exponent` become k + bias. */
INLINE T F(split_exp)(T a, int bias, F(word) * exponent) {
    /* (exp(r) - 1 - r) / r^2, interpolated at the Chebyshev points of |r| <= log(2) / 2. */
#if BITS == 32
    static const T terms[] = {0x1p-1F, 0x1.5554dcp-3F, 0x1.55551ap-5F, 0x1.120b6ep-7F,
                              0x1.6d110ap-10F};
#else
    static const T terms[] = {0x1.0000000000001p-1,  0x1.5555555555556p-3,  0x1.5555555553d63p-5,
                              0x1.11111111109b3p-7,  0x1.6c16c1788bd90p-10, 0x1.a01a01a7c41d5p-13,
                              0x1.a019b90d2ae7ap-16, 0x1.71de0dae63bb3p-19, 0x1.289185613a3d6p-22,
                              0x1.af38a9b0ec855p-26};
#endif
    /* The first part of log 2 is short enough for its multiples to be exact. */
    const T ln2_high = BITS == 32 ? 0x1.62e4p-1 : 0x1.62e42fefap-1;
    const T ln2_low = BITS == 32 ? 0x1.7f7d1cp-20 : 0x1.cf79abc9e3b3ap-40;
    const T rounder = K(BITS == 32 ? 0x1.8p23 : 0x1.8p52) + K(bias);
    exponent->value = F(multiply_add)(a, K(1.4426950408889634), rounder);
    T k = exponent->value - rounder;
    T r = F(multiply_add)(k, -ln2_low, F(multiply_add)(k, -ln2_high, a));
    /* Even and odd terms apart, for a shorter wait on each multiplication. */
    T square = r * r;
    int last = ND_COUNT(terms) - 1;
    T sums[2];
    sums[last & 1] = terms[last];
    sums[~last & 1] = terms[last - 1];
#pragma GCC unroll 8
    for (int i = last - 2; i >= 0; i--)
        sums[i & 1] = F(multiply_add)(sums[i & 1], square, terms[i]);
    return F(multiply_add)(F(multiply_add)(sums[1], r, sums[0]), square, r);
}

/* 2^k is applied in two halves, so that the result can overflow or fade by itself. At the lower
 * bound the first half is zero, which spares very negative arguments the cost of a subnormal. */
static void F(call_exp)(int64_t count, T *out, const T *a) {
    const T least = F(opaque)(BITS == 32 ? -176 : -1418), most = F(opaque)(BITS == 32 ? 89 : 710);
    INDEPENDENT
    TWO_AT_A_TIME
    for (int64_t i = 0; i < count; i++) {
        T bounded = most < a[i] ? most : a[i];
        bounded = least > bounded ? least : bounded;
        F(word) exponent, first, second;
        T q = F(split_exp)(bounded, 2 * BIAS, &exponent);
        first.bits = exponent.bits >> 1 << FRACTION_BITS;
        second.bits = (exponent.bits << FRACTION_BITS) - first.bits;
        out[i] = F(multiply_add)(q, first.value, first.value) * second.value;
    }
}

/* With e = exp(2|a|) - 1, |tanh a| is e / (e + 2), in which nothing cancels. */
static void F(call_tanh)(int64_t count, T *out, const T *a) {
    const T most = F(opaque)(20);
    INDEPENDENT
    TWO_AT_A_TIME
    for (int64_t i = 0; i < count; i++) {
        F(word) scale;
        T q = F(split_exp)(2 * (most < fabs(a[i]) ? most : fabs(a[i])), BIAS, &scale);
        scale.bits <<= FRACTION_BITS;
        T e = F(multiply_add)(q, scale.value, scale.value - 1);
        out[i] = copysign(e / (e + 2), a[i]);
    }
}

#undef TYPE
#undef T
#undef BITS
