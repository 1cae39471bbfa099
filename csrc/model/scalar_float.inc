/* Real floating-point functions for ops.def, in its dialect. Read once for each float type. */

FUNCTION T F(maximum)(T a, T b) {
    T larger = a > b ? a : b;
    return a != a ? a : larger;
}

FUNCTION T F(minimum)(T a, T b) {
    T smaller = a < b ? a : b;
    return a != a ? a : smaller;
}

FUNCTION T F(sign)(T a) {
    return a > K(0) ? K(1) : a < K(0) ? K(-1) : a == K(0) ? K(0) : a;
}

/* Python's %: the result has the divisor's sign. */
FUNCTION T F(remainder)(T a, T b) {
    T rest = fmod(a, b);
    T moved = (b < K(0)) != (rest < K(0)) ? rest + b : rest;
    return rest == K(0) ? copysign(K(0), b) : moved;
}

/* Python's //, which agrees with %. The rounded a / b does not: 1 // 0.1 is 9. */
FUNCTION T F(floor_divide)(T a, T b) {
    T rest = fmod(a, b);
    T quotient = (a - rest) / b;
    quotient = rest != K(0) && (b < K(0)) != (rest < K(0)) ? quotient - K(1) : quotient;
    T whole = floor(quotient);
    whole = quotient - whole > K(0.5F) ? whole + K(1) : whole;
    T plain = a / b;
    return b == K(0) ? plain : quotient == K(0) ? copysign(K(0), plain) : whole;
}

FUNCTION T F(logaddexp)(T a, T b) {
    /* Equal infinities have no difference. */
    T gap = a == b ? K(0) : -fabs(a - b);
    return F(maximum)(a, b) + log1p(exp(gap));
}

/* The derivative of lgamma: Stirling's series, after moving the argument up to ten or more. */
FUNCTION T F(digamma)(T a) {
    T pi = K(3.14159265358979323846);
    T x = a < K(0) ? K(1) - a : a;
    T sum = a < K(0) ? -pi / tan(pi * (a - rint(a))) : K(0);
    for (int step = 0; step < 10; step++) {
        sum = sum - K(1) / x;
        x = x + K(1);
    }
    T z = K(1) / (x * x);
    T series = K(1) / K(132) - z * (K(691) / K(32760) - z / K(12));
    series = K(1) / K(252) - z * (K(1) / K(240) - z * series);
    series = K(1) / K(12) - z * (K(1) / K(120) - z * series);
    return sum + log(x) - K(0.5F) / x - z * series;
}

/* nextafter for a half type, on widened values: moves `a` by between a half and one and a half of
 * that type's spacing, so that narrowing the result lands on the neighbour. */
FUNCTION T F(next_half)(T a, T b, T roundoff, T smallest, T largest) {
    T step = F(maximum)(fabs(a) * (roundoff * K(1.125F)), smallest);
    T moved = a < b ? a + step : a - step;
    moved = moved == K(0) ? copysign(K(0), a) : moved;
    moved = fabs(a) > largest ? copysign(largest, a) : moved;
    return a != a || b != b ? a + b : a == b ? b : moved;
}
