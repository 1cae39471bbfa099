/* Complex functions for ops.def, in its dialect. Read once for each complex type. */

FUNCTION int F(has_nan)(T a) {
    return RE(a) != RE(a) || IM(a) != IM(a);
}

FUNCTION int F(less)(T a, T b) {
    return (RE(a) < RE(b) && IM(a) == IM(a) && IM(b) == IM(b)) || (RE(a) == RE(b) && IM(a) < IM(b));
}

FUNCTION int F(less_equal)(T a, T b) {
    return F(less)(a, b) || (RE(a) == RE(b) && IM(a) == IM(b));
}

FUNCTION T F(maximum)(T a, T b) {
    return F(has_nan)(a) || F(less_equal)(b, a) ? a : b;
}

FUNCTION T F(minimum)(T a, T b) {
    return F(has_nan)(a) || F(less_equal)(a, b) ? a : b;
}

FUNCTION T F(multiply)(T a, T b) {
    return CX(RE(a) * RE(b) - IM(a) * IM(b), RE(a) * IM(b) + IM(a) * RE(b));
}

/* Smith's method: scaling by the divisor's larger part keeps its square from overflowing. */
FUNCTION T F(divide)(T a, T b) {
    if (RE(b) == 0 && IM(b) == 0)
        return CX(RE(a) / fabs(RE(b)), IM(a) / fabs(RE(b)));
    if (fabs(RE(b)) >= fabs(IM(b))) {
        R ratio = IM(b) / RE(b);
        R scale = 1 / (RE(b) + IM(b) * ratio);
        return CX((RE(a) + IM(a) * ratio) * scale, (IM(a) - RE(a) * ratio) * scale);
    }
    R ratio = RE(b) / IM(b);
    R scale = 1 / (IM(b) + RE(b) * ratio);
    return CX((RE(a) * ratio + IM(a)) * scale, (IM(a) * ratio - RE(a)) * scale);
}

FUNCTION T F(reciprocal)(T a) {
    if (fabs(IM(a)) <= fabs(RE(a))) {
        R ratio = IM(a) / RE(a);
        R divisor = RE(a) + IM(a) * ratio;
        return CX(1 / divisor, -ratio / divisor);
    }
    R ratio = RE(a) / IM(a);
    R divisor = RE(a) * ratio + IM(a);
    return CX(ratio / divisor, -1 / divisor);
}

FUNCTION T F(sign)(T a) {
    if (isinf(RE(a)) && isinf(IM(a)))
        return CX(RK(NAN), RK(NAN));
    if (isinf(RE(a)))
        return CX(copysign(RK(1), RE(a)), RK(0));
    if (isinf(IM(a)))
        return CX(RK(0), copysign(RK(1), IM(a)));
    R magnitude = hypot(RE(a), IM(a));
    return magnitude == 0 ? CX(RK(0), RK(0)) : CX(RE(a) / magnitude, IM(a) / magnitude);
}

/* Small whole exponents multiply, as in NumPy, so that 1j ** 2 is exactly -1. */
FUNCTION T F(power)(T a, T b) {
    T one = CX(RK(1), RK(0));
    if (RE(b) == 0 && IM(b) == 0)
        return one;
    if (RE(a) == 0 && IM(a) == 0)
        return RE(b) > 0 ? CX(RK(0), RK(0)) : CX(RK(NAN), RK(NAN));
    if (IM(b) != 0 || RE(b) != rint(RE(b)) || fabs(RE(b)) >= 100)
        return CLIB(pow)(a, b);
    int count = (int)fabs(RE(b));
    for (; count % 2 == 0; count /= 2)
        a = F(multiply)(a, a);
    T result = a;
    for (count /= 2; count > 0; count /= 2) {
        a = F(multiply)(a, a);
        if (count % 2 == 1)
            result = F(multiply)(result, a);
    }
    return RE(b) < 0 ? F(divide)(one, result) : result;
}

FUNCTION T F(scaled_log)(T a, R scale) {
    T natural = CLIB(log)(a);
    return CX(RE(natural) * scale, IM(natural) * scale);
}

FUNCTION T F(expm1)(T a) {
    if (!(fabs(RE(a)) < 1)) {
        T whole = CLIB(exp)(a);
        return CX(RE(whole) - 1, IM(whole));
    }
    R sine = sin(IM(a) / 2); /* adding 0 below makes the real part of a zero result positive */
    return CX(expm1(RE(a)) * cos(IM(a)) - 2 * sine * sine + 0, exp(RE(a)) * sin(IM(a)));
}

FUNCTION T F(log1p)(T a) {
    if (!(fabs(RE(a)) < RK(0.5) && fabs(IM(a)) < RK(0.5)))
        return CLIB(log)(CX(RE(a) + 1, IM(a)));
    return CX(log1p(RE(a) * (2 + RE(a)) + IM(a) * IM(a)) / 2, atan2(IM(a), RE(a) + 1));
}
