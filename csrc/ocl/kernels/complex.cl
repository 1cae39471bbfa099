/* The complex functions of C99, which OpenCL lacks, with the special values and branch cuts of its
 * Annex G. Errors are a few ULP of the result's magnitude, and only a result that is too large
 * overflows. The inverse functions use Kahan's formulas, in which nothing cancels. */
#undef HUGE_PART
#undef TINY_PART
#undef EXP_LIMIT
#undef ONE_IS_LOST
#if BITS == 32
#define HUGE_PART 0x1p125F  /* sums and magnitudes of larger parts may overflow */
#define TINY_PART 0x1p-100F /* those of smaller parts may be subnormal */
#define EXP_LIMIT 88.0F
#define ONE_IS_LOST 0x1p25F /* beside any larger number */
#else
#define HUGE_PART 0x1p1021
#define TINY_PART 0x1p-960
#define EXP_LIMIT 709.0
#define ONE_IS_LOST 0x1p54
#endif
#define LN2 RK(0.69314718055994530942)
#define HALF_PI RK(1.57079632679489661923)
#define OUTLINED static __attribute__((noinline))

/* factor * exp(x), also where exp(x) alone overflows. */
OUTLINED R F(times_exp)(R factor, R x) {
    int pieces = x > 2 * EXP_LIMIT ? 4 : x > EXP_LIMIT ? 2 : 1;
    R piece = exp(x / pieces);
    for (int i = 0; i < pieces; i++)
        factor *= piece;
    return factor;
}

OUTLINED T F(cexp)(T a) {
    if (IM(a) == 0)
        return CX(exp(RE(a)), IM(a));
    if (isinf(RE(a)) && !isfinite(IM(a)))
        return RE(a) < 0 ? CX(0, copysign(RK(0), IM(a))) : CX(INFINITY, NAN);
    return CX(F(times_exp)(cos(IM(a)), RE(a)), F(times_exp)(sin(IM(a)), RE(a)));
}

OUTLINED R F(log_magnitude)(T a) {
    if (isinf(RE(a)) || isinf(IM(a)))
        return INFINITY;
    if (isnan(RE(a)) || isnan(IM(a)))
        return NAN;
    R large = fmax(fabs(RE(a)), fabs(IM(a)));
    R small = fmin(fabs(RE(a)), fabs(IM(a)));
    if (large > RK(0.6) && large < RK(1.5))
        return log1p((large - 1) * (large + 1) + small * small) / 2;
    int shift = large > HUGE_PART ? -2 : large < TINY_PART ? 60 : 0;
    return log(hypot(ldexp(large, shift), ldexp(small, shift))) - shift * LN2;
}

OUTLINED T F(clog)(T a) {
    return CX(F(log_magnitude)(a), atan2(IM(a), RE(a)));
}

OUTLINED T F(csqrt)(T a) {
    if (isinf(IM(a)))
        return CX(INFINITY, IM(a));
    if (isinf(RE(a)))
        return RE(a) > 0 ? CX(RE(a), IM(a) * 0) : CX(fabs(IM(a) * 0), copysign(RE(a), IM(a)));
    if (RE(a) == 0 && IM(a) == 0)
        return CX(0, IM(a));
    R large = fmax(fabs(RE(a)), fabs(IM(a)));
    R scale = large > HUGE_PART ? RK(0.5) : large < TINY_PART ? RK(0x1p30F) : RK(1);
    T scaled = a * (scale * scale);
    R major = sqrt((fabs(RE(scaled)) + hypot(RE(scaled), IM(scaled))) / 2) / scale;
    R minor = fabs(IM(a)) / (2 * major);
    return RE(a) >= 0 ? CX(major, copysign(minor, IM(a))) : CX(minor, copysign(major, IM(a)));
}

OUTLINED T F(cpow)(T a, T b) {
    T logarithm = F(clog)(a);
    if (IM(b) == 0 && isfinite(RE(logarithm)))
        return F(cexp)(logarithm * RE(b));
    return F(cexp)(CX(RE(b) * RE(logarithm) - IM(b) * IM(logarithm),
                      RE(b) * IM(logarithm) + IM(b) * RE(logarithm)));
}

/* Halving comes first unless it could underflow. */
FUNCTION R F(times_half_exp)(R factor, R x) {
    return fabs(factor) > TINY_PART ? F(times_exp)(factor / 2, x) : F(times_exp)(factor, x) / 2;
}

/* (cosh(x) * even, sinh(x) * odd) */
OUTLINED T F(hyperbolic_pair)(R x, R even, R odd) {
    if (!(fabs(x) > EXP_LIMIT))
        return CX(cosh(x) * even, sinh(x) * odd);
    return CX(F(times_half_exp)(even, fabs(x)), F(times_half_exp)(x < 0 ? -odd : odd, fabs(x)));
}

OUTLINED T F(ccosh)(T a) {
    if (IM(a) == 0)
        return CX(cosh(RE(a)), copysign(RK(1), RE(a)) * IM(a));
    if (!isfinite(IM(a)))
        return CX(isinf(RE(a)) ? INFINITY : NAN, RE(a) == 0 ? 0 : NAN);
    return F(hyperbolic_pair)(RE(a), cos(IM(a)), sin(IM(a)));
}

OUTLINED T F(csinh)(T a) {
    if (IM(a) == 0)
        return CX(sinh(RE(a)), IM(a));
    if (!isfinite(IM(a)))
        return CX(isinf(RE(a)) || RE(a) == 0 ? RE(a) : NAN, NAN);
    return F(hyperbolic_pair)(RE(a), sin(IM(a)), cos(IM(a))).yx;
}

OUTLINED T F(ctanh)(T a) {
    if (IM(a) == 0)
        return CX(tanh(RE(a)), IM(a));
    if (!isfinite(IM(a)))
        return isinf(RE(a)) ? CX(copysign(RK(1), RE(a)), copysign(RK(0), IM(a)))
                            : CX(RE(a) == 0 ? RE(a) : NAN, NAN);
    R sine = sin(IM(a));
    R cosine = cos(IM(a));
    if (fabs(RE(a)) > 22)
        return CX(copysign(RK(1), RE(a)), 4 * sine * cosine * exp(-2 * fabs(RE(a))));
    R odd = sinh(RE(a));
    R divisor = odd * odd + cosine * cosine;
    return CX(odd * cosh(RE(a)) / divisor, sine * cosine / divisor);
}

FUNCTION T F(ccos)(T a) {
    return F(ccosh)(CX(-IM(a), RE(a)));
}

/* For an odd function that commutes with conjugation, swapping the parts does what turning by a
 * right angle and back does. */
FUNCTION T F(csin)(T a) {
    return F(csinh)(a.yx).yx;
}

FUNCTION T F(ctan)(T a) {
    return F(ctanh)(a.yx).yx;
}

/* Also true of NaN. */
FUNCTION int F(is_far)(T a) {
    return !(fabs(RE(a)) < ONE_IS_LOST && fabs(IM(a)) < ONE_IS_LOST);
}

OUTLINED T F(casin)(T a) {
    if (F(is_far)(a))
        return CX(RE(a) == 0 ? RE(a) : atan2(RE(a), fabs(IM(a))),
                  copysign(F(log_magnitude)(a) + LN2, IM(a)));
    T minus = F(csqrt)(CX(1 - RE(a), -IM(a)));
    T plus = F(csqrt)(CX(1 + RE(a), IM(a)));
    return CX(atan2(RE(a), RE(minus) * RE(plus) - IM(minus) * IM(plus)),
              asinh(RE(minus) * IM(plus) - IM(minus) * RE(plus)));
}

OUTLINED T F(cacos)(T a) {
    if (F(is_far)(a))
        return CX(RE(a) == 0 ? HALF_PI : atan2(fabs(IM(a)), RE(a)),
                  -copysign(F(log_magnitude)(a) + LN2, IM(a)));
    T minus = F(csqrt)(CX(1 - RE(a), -IM(a)));
    T plus = F(csqrt)(CX(1 + RE(a), IM(a)));
    return CX(2 * atan2(RE(minus), RE(plus)), asinh(RE(plus) * IM(minus) - IM(plus) * RE(minus)));
}

FUNCTION T F(casinh)(T a) {
    return F(casin)(a.yx).yx;
}

FUNCTION T F(cacosh)(T a) {
    T angle = F(cacos)(a);
    return CX(fabs(IM(angle)), copysign(RE(angle), IM(a)));
}

OUTLINED T F(catanh)(T a) {
    R x = fabs(RE(a));
    R y = IM(a);
    if (isinf(x) || isinf(y) || (x == 0 && isnan(y)))
        return CX(copysign(RK(0), RE(a)), isnan(y) ? y : copysign(HALF_PI, y));
    if (isnan(x) || isnan(y))
        return CX(NAN, NAN);
    if (F(is_far)(a)) {
        R radius = hypot(x / 2, y / 2);
        return CX(RE(a) / 4 / radius / radius, copysign(HALF_PI, y));
    }
    R real = x == 1 && fabs(y) < 1 ? (log(hypot(RK(2), y)) - log(fabs(y))) / 2
                                   : log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
    return CX(copysign(real, RE(a)), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2);
}

FUNCTION T F(catan)(T a) {
    return F(catanh)(a.yx).yx;
}
