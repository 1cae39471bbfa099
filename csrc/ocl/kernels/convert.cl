/* Casts from and to T that OpenCL lacks or leaves undefined. */

#if BITS == 64 || !FLOATING

/* Rounds to odd, so that only a second rounding, to fewer bits, counts. */
FUNCTION V(float) F(to_odd_float)(T a) {
#if FLOATING
    V(float) nearest = CONVERT(V(float), a);
    T back = CONVERT(T, nearest);
    V(uint) bits = AS(V(uint), nearest) - CONVERT(V(uint), BOOL(fabs(back) > fabs(a)));
#else
    V(uint) bits = AS(V(uint), LIBRARY_CONVERT(PASTE(V(float), _rtz), a));
    T back = CONVERT(T, AS(V(float), bits));
#endif
    return AS(V(float), bits | CONVERT(V(uint), BOOL(back != a)));
}

#endif
#if FLOATING

/* Out of range and NaN give the lowest integer, as NumPy does on x86. */
FUNCTION V(int) F(to_int)(T a) {
    return CONVERT(V(int), fabs(a) < K(0x1p31F) ? a : K(-0x1p31F));
}

FUNCTION V(long) F(to_long)(T a) {
    return CONVERT(V(long), fabs(a) < K(0x1p63F) ? a : K(-0x1p63F));
}

FUNCTION V(ulong) F(to_ulong)(T a) {
    T high = a >= K(0x1p63F) ? K(-0x1p63F) : K(0);
    return AS(V(ulong), F(to_long)(a + high) ^ CONVERT(V(long), high));
}

#endif
#if FLOATING && BITS == 32

/* The half types, bit for bit as model/half.h converts them. vload_half and vstore_half would need
 * memory, and treat NaN as each driver likes. */

FUNCTION T F(from_float16)(V(ushort) a) {
    UNSIGNED bits = CONVERT(UNSIGNED, a);
    UNSIGNED magnitude = bits & 0x7fffU;
    UNSIGNED bias = magnitude >= 0x7c00U ? (UNSIGNED)(224U << 23) : (UNSIGNED)(112U << 23);
    UNSIGNED subnormal = AS(UNSIGNED, CONVERT(T, AS(MASK, magnitude)) * 0x1p-24F);
    UNSIGNED sign_bit = (bits & 0x8000U) << 16;
    return AS(T, (magnitude < 0x400U ? subnormal : (magnitude << 13) + bias) | sign_bit);
}

FUNCTION V(ushort) F(to_float16)(T a) {
    UNSIGNED bits = AS(UNSIGNED, a);
    UNSIGNED magnitude = bits & 0x7fffffffU;
    UNSIGNED result = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    UNSIGNED subnormal = AS(UNSIGNED, AS(T, magnitude) + 0.5F) - as_uint(0.5F);
    result = magnitude < (113U << 23) ? subnormal : result;
    result = magnitude >= (143U << 23) ? (UNSIGNED)(0x7c00U) : result;
    result = magnitude > 0x7f800000U ? 0x7e00U | (magnitude >> 13 & 0x3ffU) : result;
    return CONVERT(V(ushort), result | (bits >> 16 & 0x8000U));
}

FUNCTION T F(from_bfloat16)(V(ushort) a) {
    return AS(T, CONVERT(UNSIGNED, a) << 16);
}

FUNCTION V(ushort) F(to_bfloat16)(T a) {
    UNSIGNED bits = AS(UNSIGNED, a);
    UNSIGNED rounded = (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
    return CONVERT(V(ushort), a != a ? (bits >> 16 & 0x8000U) | 0x7fc0U : rounded);
}

#endif
