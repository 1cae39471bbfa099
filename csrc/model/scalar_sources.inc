/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and what turns its bits into real numbers.
 * Read once for each float type, as C on the compiler's vectors and as OpenCL C on vectors and
 * scalars. No lane's value depends on another's, and only operations that IEEE 754 rounds exactly
 * are used, so every width and back end gives the same numbers.
 *
 * The counter of a block is (stream, block), low words first. Its 16 bytes serve consecutive
 * positions: two of 8 bytes, or four of 4.
 *
 * Besides T, R, BITS, K, F, FUNCTION and ANY, as in ops.def, a back end provides
 *
 *   MASK, UNSIGNED       a comparison of two T, and unsigned lanes as wide as T's
 *   WIDE, WIDE_K(x)      unsigned lanes of 64 bits, and a scalar as one of that type
 *   AS(type, a)          the same bits as another type
 *   SELECT(truth, a, b)  a choice in each lane, between two T or two WIDE
 *   PRODUCT(a, b)        the product of the low 32 bits of two WIDE
 *   TO_REAL(a)           signed lanes, converted to T
 *   SQRT(a), FLOOR(a), UNROLLED
 */
#undef BY_WIDTH
#if BITS == 32
#define BY_WIDTH(of_float, of_double) of_float
#else
#define BY_WIDTH(of_float, of_double) of_double
#endif
#define MANTISSA_BITS BY_WIDTH(23, 52)
#define LOW_WORD 0xffffffffUL
/* Adding this rounds to an integer, and leaves it in the low bits. */
#define INTEGRAL K(BY_WIDTH(0x1.8p23F, 0x1.8p52))

/* Four words, each in the low half of a lane. The high halves hold anything. */
typedef struct {
    WIDE words[4];
} F(counter);

typedef struct {
    WIDE first, second;
} F(block);

FUNCTION F(counter) F(counter_at)(WIDE stream, WIDE block) {
    return (F(counter)){{stream, stream >> 32, block, block >> 32}};
}

/* One of the ten rounds. */
FUNCTION F(counter) F(mix)(F(counter) c, WIDE key, unsigned round) {
    WIDE low_key = key + WIDE_K(round * 0x9e3779b9U);
    WIDE high_key = (key >> 32) + WIDE_K(round * 0xbb67ae85U);
    WIDE p = PRODUCT(c.words[0], WIDE_K(0xd2511f53U));
    WIDE q = PRODUCT(c.words[2], WIDE_K(0xcd9e8d57U));
    return (F(counter)){
        {(q >> 32) ^ (c.words[1] ^ low_key), q, (p >> 32) ^ (c.words[3] ^ high_key), p}};
}

FUNCTION F(block) F(packed)(F(counter) c) {
    return (F(block)){(c.words[0] & LOW_WORD) | c.words[1] << 32,
                      (c.words[2] & LOW_WORD) | c.words[3] << 32};
}

FUNCTION F(block) F(philox)(WIDE key, WIDE stream, WIDE block) {
    F(counter) c = F(counter_at)(stream, block);
    UNROLLED
    for (unsigned round = 0; round < 10; round++)
        c = F(mix)(c, key, round);
    return F(packed)(c);
}

/* In [0, 1): a multiple of 2^-24 or of 2^-52, from the top bits. */
FUNCTION T F(uniform)(UNSIGNED bits) {
#if BITS == 32
    return TO_REAL(AS(MASK, bits >> 8)) * K(0x1p-24F);
#else
    return AS(T, bits >> 12 | AS(UNSIGNED, K(1))) - K(1);
#endif
}

/* In (0, 1), for logarithms. A float takes more bits near 0, which is where tails come from. */
FUNCTION T F(positive_uniform)(UNSIGNED bits) {
#if BITS == 32
    return (TO_REAL(AS(MASK, bits >> 1)) + K(0.5F)) * K(0x1.fffffep-32F);
#else
    return F(uniform)(bits) + K(0x1p-53);
#endif
}

/* In (-1/2, 1/2), symmetric, and never 0. */
FUNCTION T F(centred_uniform)(UNSIGNED bits) {
    return F(uniform)(bits) - K(BY_WIDTH(0x1.fffffep-2F, 0x1.ffffffffffffep-2));
}

/* 2 (atanh s - s), for |s| up to 0.172. */
FUNCTION T F(atanh_tail)(T s) {
    T square = s * s;
    T sum = K((R)2 / BY_WIDTH(9, 21));
    UNROLLED
    for (int power = BY_WIDTH(7, 19); power >= 3; power -= 2)
        sum = sum * square + K((R)2 / power);
    return sum * (square * s);
}

/* For a normal a > 0; it is finite for any other. With a = 2^k m and m near 1, the logarithm of m
 * is 2 atanh((m - 1) / (m + 1)). */
FUNCTION T F(logarithm)(T a) {
    UNSIGNED one = AS(UNSIGNED, K(1));
    UNSIGNED exponent = (AS(UNSIGNED, a) + (one - AS(UNSIGNED, K(0.70710678F)))) >> MANTISSA_BITS;
    T m = AS(T, AS(UNSIGNED, a) + one - (exponent << MANTISSA_BITS));
    T k = AS(T, exponent + (AS(UNSIGNED, INTEGRAL) - (one >> MANTISSA_BITS))) - INTEGRAL;
    T s = (m - K(1)) / (m + K(1));
    return k * K(0.69314718055994530942) + (s + s + F(atanh_tail)(s));
}

FUNCTION T F(exponential)(UNSIGNED bits) {
    return -F(logarithm)(F(positive_uniform)(bits));
}

typedef struct {
    T first, second;
} F(pair);

/* Two independent normal numbers, after Box and Muller. The angle is drawn within one quarter of
 * the circle, where the sine's series is short, and two spare bits pick the quarter. */
FUNCTION F(pair) F(normal_pair)(UNSIGNED for_radius, UNSIGNED for_angle) {
    T radius = SQRT(K(2) * F(exponential)(for_radius));
    T angle = F(centred_uniform)(for_angle) * K(1.57079632679489661923);
    T square = angle * angle;
    T sine = K(1);
    UNROLLED
    for (int power = BY_WIDTH(9, 15); power >= 3; power -= 2)
        sine = K(1) - sine * (square * K((R)1 / (power * (power - 1))));
    sine *= angle;
    UNSIGNED across = AS(UNSIGNED, radius * sine);
    UNSIGNED along = AS(UNSIGNED, radius * SQRT(K(1) - sine * sine)) ^ for_angle << (BITS - 1);
    UNSIGNED exchange = (across ^ along) & -(for_angle >> 1 & 1);
    return (F(pair)){AS(T, along ^ exchange), AS(T, across ^ exchange)};
}
