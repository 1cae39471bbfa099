/* Operations that are cheaper when their second argument is the same for a whole launch. */
#if FLOATING

/* Multiplying out errs by at most 5 ULP for these, and gives pow's special values. */
FUNCTION bool F(is_small_exponent)(R b) {
    return b >= -3 && b <= 6 && b != 0 && b == (int)b;
}

FUNCTION T F(small_power)(T a, R b) {
    int count = b < 0 ? -b : b;
    if (b < 0)
        a = K(1) / a;
    T square = a * a;
    return (count & 1 ? a : K(1)) * (count & 2 ? square : K(1)) *
           (count & 4 ? square * square : K(1));
}

#else
#undef DOUBLED
#if BITS == 8
#define DOUBLED V(ushort)
#elif BITS == 16
#define DOUBLED V(uint)
#else
#define DOUBLED V(ulong)
#endif

/* n over the divisor that has this magic and shift (arguments.c). */
FUNCTION UNSIGNED F(quotient)(UNSIGNED n, UNSIGNED magic, int shift) {
#if BITS == 64
    UNSIGNED high = mul_hi(n, magic);
#else
    UNSIGNED high = CONVERT(UNSIGNED, CONVERT(DOUBLED, n) * CONVERT(DOUBLED, magic) >> BITS);
#endif
    int first = min(shift, 1);
    return (high + ((n - high) >> first)) >> (shift - first);
}

/* Rounding a negative quotient down is the same as dividing ones' complements. */
FUNCTION T F(floor_divide_by)(T a, R b, long magic, int shift) {
#if SIGNED
    T n = b < 0 ? WRAP(K(0), -, a) : a;
    T flip = (b < 0 ? n & ~a : a) >> (BITS - 1);
#else
    T n = a, flip = K(0);
#endif
    UNSIGNED size = F(quotient)(AS(UNSIGNED, K(n ^ flip)), AS(UNSIGNED, K((R)magic)), shift);
    return b == 0 ? K(0) : K(AS(T, size) ^ flip);
}

FUNCTION T F(remainder_by)(T a, R b, long magic, int shift) {
    T whole = WRAP(F(floor_divide_by)(a, b, magic, shift), *, K(b));
    return b == 0 ? K(0) : WRAP(a, -, whole);
}

#endif
