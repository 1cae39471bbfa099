/* Integer functions for ops.def, in its dialect. Read once for each integer type. */

#if SIGNED

FUNCTION T F(absolute)(T a) {
    return a < K(0) ? WRAP(K(0), -, a) : a;
}

FUNCTION T F(sign)(T a) {
    return a > K(0) ? K(1) : a < K(0) ? K(-1) : K(0);
}

FUNCTION T F(reciprocal)(T a) {
    return a == K(1) || a == K(-1) ? a : K(0);
}

/* The hardware traps on x / 0 and on the lowest value over -1, so neither reaches it. */
FUNCTION T F(floor_divide)(T a, T b) {
    T divisor = b == K(0) || b == K(-1) ? K(1) : b;
    T quotient = a / divisor;
    T rest = a - quotient * divisor;
    quotient = rest != K(0) && (rest ^ divisor) < K(0) ? WRAP(quotient, -, K(1)) : quotient;
    return divisor == b ? quotient : WRAP(a, *, b);
}

FUNCTION T F(remainder)(T a, T b) {
    T divisor = b == K(0) || b == K(-1) ? K(1) : b;
    T rest = a % divisor;
    return rest != K(0) && (rest ^ divisor) < K(0) ? WRAP(rest, +, divisor) : rest;
}

FUNCTION T F(right_shift)(T a, T b) {
    return a >> ((b & K(~(BITS - 1))) == K(0) ? b : K(BITS - 1));
}

#else

FUNCTION T F(absolute)(T a) {
    return a;
}

FUNCTION T F(sign)(T a) {
    return a > K(0) ? K(1) : K(0);
}

FUNCTION T F(reciprocal)(T a) {
    return a == K(1) ? a : K(0);
}

FUNCTION T F(floor_divide)(T a, T b) {
    T quotient = a / (b == K(0) ? K(1) : b);
    return b == K(0) ? K(0) : quotient;
}

FUNCTION T F(remainder)(T a, T b) {
    return a % (b == K(0) ? K(1) : b);
}

FUNCTION T F(right_shift)(T a, T b) {
    T shifted = a >> (b & K(BITS - 1));
    return b < K(BITS) ? shifted : K(0);
}

#endif

FUNCTION T F(left_shift)(T a, T b) {
    T count = b & K(BITS - 1);
    return count == b ? WRAP(a, <<, count) : K(0);
}

/* C's %, whose result has the dividend's sign. */
FUNCTION T F(truncated_remainder)(T a, T b) {
    T rest = F(remainder)(a, b);
#if SIGNED
    rest = rest != K(0) && (a ^ b) < K(0) ? WRAP(rest, -, b) : rest;
#endif
    return rest;
}

/* Negative exponents are refused before a kernel is made. */
FUNCTION T F(power)(T a, T b) {
    T result = K(1);
    while (ANY(b > K(0))) {
        result = (b & K(1)) != K(0) ? WRAP(result, *, a) : result;
        a = WRAP(a, *, a);
        b = b >> K(1);
    }
    return result;
}
