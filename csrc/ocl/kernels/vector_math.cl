/* Vector versions of the library functions that PoCL has several times too slow. Its float sin, cos
 * and tan are also wrong in small lanes that share a vector with a huge one. Errors are within
 * 2 ULP (tan and tanh: 4), and a power that T can hold is exact. Rare arguments go to the scalar
 * library.
 *
 * Polynomials are Taylor's, with coefficients that the compiler works out. A constant in several
 * pieces, or a variable with a `_low` twin, is their sum. */
#undef BY_TYPE
#if BITS == 32
#define BY_TYPE(of_float, of_double) of_float
#else
#define BY_TYPE(of_float, of_double) of_double
#endif
#define FRACTION_BITS BY_TYPE(23, 52)
#define SIGN_BIT AS(UNSIGNED, K(-0.0F))
/* Adding this rounds to an integer, and leaves it in the low bits. */
#define ROUNDER K(BY_TYPE(0x1.8p23F, 0x1.8p52))
#define LOG2_E K(1.4426950408889634074)
#define LN2_HIGH K(BY_TYPE(0x1.62e43p-1F, 0x1.62e42fefa39efp-1))
#define LN2_LOW K(BY_TYPE(-0x1.05c61p-29F, 0x1.abc9e3b39803fp-56))

typedef union {
    T vector;
    R lanes[WIDTH];
} F(lanes);

/* The sum of x^i / (first + step * i)! for i below `terms`. */
FUNCTION T F(series)(T x, int first, int step, int terms) {
    T sum = K(0);
#pragma unroll
    for (int i = terms - 1; i >= 0; i--) {
        R factorial = 1;
#pragma unroll
        for (int k = 2; k <= 17; k++)
            factorial *= k <= first + step * i ? k : 1;
        sum = i == terms - 1 ? K(1 / factorial) : fma(sum, x, K(1 / factorial));
    }
    return sum;
}

/* Of `a` less a whole number of right angles, which the low bits of `quarters` count. */
typedef struct {
    T sine, cosine;
    UNSIGNED quarters;
} F(angle);

FUNCTION F(angle) F(reduce_angle)(T a) {
    T shifted = fma(a, K(0.63661977236758134308), ROUNDER);
    T turns = ROUNDER - shifted;
    T r = fma(turns, K(BY_TYPE(0x1.921fb6p0F, 0x1.921fb54442d18p0)), a);
    r = fma(turns, K(BY_TYPE(-0x1.777a5cp-25F, 0x1.1a62633145c07p-54)), r);
    r = fma(turns, K(BY_TYPE(-0x1.ee59dap-50F, -0x1.f1976b7ed8fbcp-110)), r);
    T x = -r * r;
    return (F(angle)){fma(r * x, F(series)(x, 3, 2, BY_TYPE(4, 8)), r),
                      fma(x, F(series)(x, 2, 2, BY_TYPE(5, 8)), K(1)), AS(UNSIGNED, shifted)};
}

FUNCTION MASK F(is_odd)(UNSIGNED count) {
    return AS(MASK, count << (BITS - 1)) < NEVER;
}

FUNCTION T F(flip_sign)(T a, UNSIGNED where_top_bit) {
    return AS(T, AS(UNSIGNED, a) ^ (where_top_bit & SIGN_BIT));
}

FUNCTION T F(sine_of)(F(angle) angle, UNSIGNED quarters) {
    return F(flip_sign)(F(is_odd)(quarters) ? angle.cosine : angle.sine, quarters << (BITS - 2));
}

#define DEFINE_FAR_LANES(function)                                                                 \
    static __attribute__((noinline, cold)) T F(far_##function)(T a, T near) {                      \
        F(lanes) from = {a}, to = {near};                                                          \
        for (int i = 0; i < WIDTH; i++)                                                            \
            if (fabs(from.lanes[i]) > FAR_ANGLE)                                                   \
                to.lanes[i] = function(from.lanes[i]);                                             \
        return to.vector;                                                                          \
    }
#define FAR_ANGLE BY_TYPE(0x1p17F, 0x1p30)
DEFINE_FAR_LANES(sin)
DEFINE_FAR_LANES(cos)
DEFINE_FAR_LANES(tan)

FUNCTION T F(vector_sin)(T a) {
    F(angle) angle = F(reduce_angle)(fabs(a));
    T near = F(flip_sign)(F(sine_of)(angle, angle.quarters), AS(UNSIGNED, a));
    return ANY(fabs(a) > K(FAR_ANGLE)) ? F(far_sin)(a, near) : near;
}

FUNCTION T F(vector_cos)(T a) {
    F(angle) angle = F(reduce_angle)(fabs(a));
    T near = F(sine_of)(angle, angle.quarters + 1);
    return ANY(fabs(a) > K(FAR_ANGLE)) ? F(far_cos)(a, near) : near;
}

FUNCTION T F(vector_tan)(T a) {
    F(angle) angle = F(reduce_angle)(fabs(a));
    MASK odd = F(is_odd)(angle.quarters);
    T ratio = (odd ? -angle.cosine : angle.sine) / (odd ? angle.sine : angle.cosine);
    T near = F(flip_sign)(ratio, AS(UNSIGNED, a));
    return ANY(fabs(a) > K(FAR_ANGLE)) ? F(far_tan)(a, near) : near;
}

/* a + b, for |a| >= |b| or a == 0; adds what was rounded off to `low`. */
FUNCTION T F(add_exactly)(T a, T b, T *low) {
    T sum = a + b;
    *low += (a - sum) + b;
    return sum;
}

/* The logarithm of a normal a > 0, to a dozen bits more than T has. With a = 2^k m and
 * s = (m - 1) / (m + 1), it is k log 2 + 2s + 2s^3 / 3 + 2s^5 / 5 + ... */
FUNCTION T F(long_log)(T a, T *low) {
    UNSIGNED bias = AS(UNSIGNED, K(1));
    UNSIGNED exponent = (AS(UNSIGNED, a) + bias - AS(UNSIGNED, K(0.70710678F))) >> FRACTION_BITS;
    T m = AS(T, AS(UNSIGNED, a) + bias - (exponent << FRACTION_BITS));
    T k = AS(T, AS(UNSIGNED, ROUNDER) + exponent - (bias >> FRACTION_BITS)) - ROUNDER;

    T f = m - K(1);
    T inverse = K(1) / (m + K(1));
    T s = f * inverse;
    T s_low = fma(-s, f, fma(s, K(-2), f)) * inverse;
    T square = s * s;
    T cube = square * s;
    T cube_low = fma(fma(s, s, -square), s, fma(square, s, -cube));

    T rest = K(0);
#pragma unroll
    for (int power = BY_TYPE(13, 25); power >= 5; power -= 2)
        rest = fma(rest, square, K(RK(2) / power));
    T two_thirds = K(RK(2) / 3);
    T third = cube * two_thirds;
    rest = fma(rest, square, K(BY_TYPE(-0x1.555556p-26F, 0x1.5555555555555p-55)));
    T small = fma(cube, rest, fma(cube_low, two_thirds, fma(cube, two_thirds, -third)));
    small = fma(s_low, fma(square, K(2), K(2)), small);

    T whole = k * LN2_HIGH;
    small += fma(k, LN2_LOW, fma(k, LN2_HIGH, -whole));
    T sum = F(add_exactly)(whole, F(add_exactly)(s + s, third, &small), &small);
    *low = K(0);
    return F(add_exactly)(sum, small, low);
}

/* 2^n, for an n in the low bits of `bits`. */
FUNCTION T F(two_to)(UNSIGNED bits) {
    return AS(T, AS(UNSIGNED, K(1)) + (bits << FRACTION_BITS));
}

/* exp(r) - 1 - r, for |r| up to half of log 2. */
FUNCTION T F(exp_tail)(T r) {
    return r * r * F(series)(r, 2, 1, BY_TYPE(7, 13));
}

/* With e = exp(2|a|) - 1, which has no cancellation, |tanh a| is e / (e + 2). */
FUNCTION T F(vector_tanh)(T a) {
    T twice = fabs(a) > K(20) ? K(40) : fabs(a) + fabs(a);
    T shifted = fma(twice, LOG2_E, ROUNDER);
    T halvings = ROUNDER - shifted;
    T r = fma(halvings, LN2_LOW, fma(halvings, LN2_HIGH, twice));
    T scale = F(two_to)(AS(UNSIGNED, shifted));
    T e = fma(scale, r + F(exp_tail)(r), scale - K(1));
    return copysign(e / (e + K(2)), a);
}

FUNCTION T F(long_exp)(T a, T a_low) {
    T limit = K(BY_TYPE(110, 750)); /* beyond it the result is 0 or infinite */
    a_low = fabs(a) < limit ? a_low : K(0);
    a = fabs(a) < limit ? a : copysign(limit, a);
    T shifted = fma(a, LOG2_E, ROUNDER);
    T halvings = ROUNDER - shifted;
    T r = fma(halvings, LN2_HIGH, a);
    T small = F(exp_tail)(r);
    T sum = F(add_exactly)(K(1), r, &small);
    sum += fma(fma(halvings, LN2_LOW, a_low), sum + small, small);
    /* The power of two may be beyond T, so it is applied in halves. */
    UNSIGNED bits = AS(UNSIGNED, shifted);
    return sum * F(two_to)(bits >> 1) * F(two_to)(bits - (bits >> 1));
}

static __attribute__((noinline, cold)) T F(library_pow)(T a, T b) {
    return pow(a, b);
}

FUNCTION T F(vector_pow)(T a, T b) {
    T size = fabs(a);
    T log_low;
    T log_high = F(long_log)(size, &log_low);
    T product = b * log_high;
    T result = F(long_exp)(product, fma(b, log_low, fma(b, log_high, -product)));
    result = size == K(0) && b != K(0) ? (b < K(0) ? K(INFINITY) : K(0)) : result;
    T halved = b * K(0.5F);
    MASK whole = rint(b) == b;
    result = whole && rint(halved) != halved ? copysign(result, a) : result;
    result = a < K(0) && !whole ? K(NAN) : result;
    MASK rare =
        !(size + fabs(b) < K(INFINITY)) || (size < K(BY_TYPE(FLT_MIN, DBL_MIN)) && size != K(0));
    if (ANY(rare))
        result = rare ? F(library_pow)(a, b) : result;
    return result;
}
