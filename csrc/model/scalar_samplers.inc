/* The samplers of draws.def, in the dialect of scalar_sources.inc. Each is exact but for rounding.
 *
 * A lane keeps the first attempt that it accepts, and attempt n takes its bits from the lane's seed
 * and n alone, so its neighbours change nothing. Attempts are limited, so that no parameter can
 * keep a kernel running; a valid one uses them up with a chance of 2^-256 at most.
 *
 * A back end also provides
 *
 *   NARROW(a)        the top bits of a WIDE, as UNSIGNED
 *   TO_WIDE(a)       a whole T as a WIDE, in two's complement
 *   AS_SIGNED(a)     a WIDE as signed lanes
 */
#define MOST_ATTEMPTS 256
#define NOT(truth) ((truth) == 0)

/* Below this mean a count is found by search, and the hats of the rejection methods do not hold. */
#define LEAST_REJECTED_MEAN 10
#define LONGEST_SEARCH 128

FUNCTION F(block) F(attempt)(WIDE seed, int number) {
    return F(philox)(WIDE_K(0), seed, WIDE_K(number));
}

FUNCTION WIDE F(high_product)(WIDE a, WIDE b) {
    WIDE middle = PRODUCT(a >> 32, b) + (PRODUCT(a, b) >> 32);
    WIDE carried = PRODUCT(a, b >> 32) + (middle & LOW_WORD);
    return PRODUCT(a >> 32, b >> 32) + (middle >> 32) + (carried >> 32);
}

/* An integer from 0 to `most`, by Lemire's method: the high half of bits * count, unless the low
 * half is among the 2^64 mod count values that would favour some. */
FUNCTION WIDE F(bounded)(WIDE seed, WIDE most) {
    WIDE count = most + 1;
    WIDE bits = seed;
    if (ANY(bits * count < count)) {
        WIDE excess = -count % SELECT(count == WIDE_K(0), WIDE_K(1), count);
        for (int n = 0; n < MOST_ATTEMPTS && ANY(bits * count < excess); n++)
            bits = SELECT(bits * count < excess, F(attempt)(seed, n).first, bits);
    }
    return SELECT(count == WIDE_K(0), bits, F(high_product)(bits, count));
}

FUNCTION T F(truncated_normal)(WIDE seed) {
    T value = K(INFINITY);
    for (int n = 0; n < MOST_ATTEMPTS && ANY(value * value > K(4)); n++) {
        F(block) bits = F(attempt)(seed, n);
        F(pair) pair = F(normal_pair)(NARROW(bits.first), NARROW(bits.second));
        value = SELECT(value * value > K(4), pair.first, value);
        value = SELECT(value * value > K(4), pair.second, value);
    }
    return value;
}

/* exp(-a), for a >= 0. The power of two may be beyond T, so it is applied in halves. */
FUNCTION T F(decay)(T a) {
    T limit = K(BY_WIDTH(110, 750));
    a = SELECT(a < limit, a, limit);
    T shifted = a * K(0.72134752044448170368) + INTEGRAL;
    T quarterings = shifted - INTEGRAL;
    /* The first part of log 4 is short enough for its multiples to be exact. */
    T rest = quarterings * K(0x1.62e4p0F) - a + quarterings * K(2.8572136406188344643e-6);
    T sum = K(1);
    UNROLLED
    for (int power = BY_WIDTH(9, 16); power >= 1; power--)
        sum = K(1) + sum * (rest * K((R)1 / power));
    T scale = AS(T, AS(UNSIGNED, K(1)) - (AS(UNSIGNED, shifted) << MANTISSA_BITS));
    return sum * scale * scale;
}

/* k log(k / mean) - gap, given gap = k - mean. Near the mean the two terms would cancel, and a
 * series takes their place (Loader, 2000). This is what keeps large parameters exact. */
FUNCTION T F(deviance)(T k, T mean, T gap) {
    T s = gap / (k + mean);
    T close = gap * s + k * F(atanh_tail)(s);
    return SELECT(s * s < K(0.029F), close, k * F(logarithm)(k / mean) - gap);
}

/* Marsaglia and Tsang, 2000. A shape below 1 is raised by 1, and the result scaled down. */
FUNCTION T F(gamma)(WIDE seed, T shape) {
    MASK small = shape < K(1);
    T d = SELECT(small, shape + K(1), shape) - K((R)1 / 3);
    T c = K(1) / (K(3) * SQRT(d));
    T value = shape;
    MASK open = shape < K(INFINITY);
    for (int n = 0; n < MOST_ATTEMPTS && ANY(open); n++) {
        F(block) bits = F(attempt)(seed, 2 * n);
        F(block) more = F(attempt)(seed, 2 * n + 1);
        T x = F(normal_pair)(NARROW(bits.first), NARROW(bits.second)).first;
        T t = c * x;
        T root = K(1) + t;
        T candidate = d * (root * root * root);
        /* The test is -log u > 3 d (t - t^2/2 + t^3/3 - log root). The left side is at least 1 - u
         * and the right at most 3 d t^4 / (4 min(root, 1)), which decides nearly every attempt. */
        T slack = K(1) - F(positive_uniform)(NARROW(more.first));
        MASK taken = slack * SELECT(root < K(1), root, K(1)) > K(0.75F) * (d * (t * t) * (t * t));
        if (ANY(open & NOT(taken))) {
            T deviance = F(deviance)(d, candidate, -d * (t * (K(3) + t * (K(3) + t))));
            taken = taken | (F(exponential)(NARROW(more.first)) > deviance - K(0.5F) * x * x);
        }
        taken = taken & open & (root > K(0));
        if (ANY(small)) {
            /* Adding 0 turns -0 into 0. */
            T scale = F(decay)(F(exponential)(NARROW(more.second)) / (shape + K(0)));
            candidate = SELECT(small, candidate * scale, candidate);
        }
        value = SELECT(taken, candidate, value);
        open = open & NOT(taken);
    }
    return value;
}

/* The logarithm of the chance of k in a Poisson distribution, given gap = k - mean. */
FUNCTION T F(log_poisson)(T k, T mean, T gap) {
    /* k! (e / k)^k is `ratio` times exp(`rest`): by Stirling's series, or else multiplied out. */
    T inverse = K(1) / SELECT(k < K(1), K(1), k);
    T square = inverse * inverse;
    T rest = K((R)1 / 1260) - square * (K((R)1 / 1680) - square * K((R)1 / 1188));
    rest = inverse * (K((R)1 / 12) - square * (K((R)1 / 360) - square * rest));
    T ratio = SQRT(K(6.28318530717958647693) * k);
    MASK few = k < K(16);
    if (ANY(few)) {
        T step = K(2.71828182845904523536) * inverse;
        T product = K(1);
        for (int i = 1; i < 16; i++)
            product *= SELECT(k >= K(i), K(i) * step, K(1));
        ratio = SELECT(few, product, ratio);
        rest = SELECT(few, K(0), rest);
    }
    return -(F(deviance)(k, mean, gap) + F(logarithm)(ratio) + rest);
}

/* Inversion, in the lanes that are `open`, of a distribution in which 0 has the chance `first`, and
 * k that of k - 1 times (top - k * fall) * odds / k. What rounding leaves over is drawn again. */
FUNCTION T F(search)(WIDE seed, MASK open, T first, T top, T fall, T odds) {
    T count = K(0);
    for (int n = 0; n < MOST_ATTEMPTS && ANY(open); n++) {
        T left = F(uniform)(NARROW(F(attempt)(seed, n).first));
        T chance = first;
        count = SELECT(open, K(0), count);
        open = open & (left >= chance);
        for (int k = 1; k < LONGEST_SEARCH && ANY(open); k++) {
            count = SELECT(open, K(k), count);
            left -= chance;
            chance *= (top - K(k) * fall) * odds * K((R)1 / k);
            open = open & (left >= chance);
        }
    }
    return count;
}

/* The constants of transformed rejection (Hoermann, 1993). Counts are kept as offsets from the
 * whole part of the mean, so that they stay exact where T has fewer digits than they do. */
typedef struct {
    T a, b, shift, height, squeeze;
} F(hat);

typedef struct {
    T offset;
    T level;   /* the candidate is taken if its chance is at least this */
    MASK sure; /* which is so without a look */
} F(candidate);

FUNCTION F(candidate) F(propose)(F(hat) hat, F(block) bits) {
    T u = F(centred_uniform)(NARROW(bits.first));
    T v = F(positive_uniform)(NARROW(bits.second));
    T edge = K(0.5F) - SELECT(u < K(0), -u, u);
    T pull = hat.a / edge;
    return (F(candidate)){FLOOR((K(2) * pull + hat.b) * u + hat.shift),
                          v * hat.height / (pull / edge + hat.b),
                          (edge >= K(0.07)) & (v <= hat.squeeze)};
}

FUNCTION WIDE F(poisson)(WIDE seed, T mean) {
    MASK small = mean < K(LEAST_REJECTED_MEAN);
    MASK open = mean >= K(LEAST_REJECTED_MEAN);
    T whole = SELECT(open, FLOOR(mean), K(0));
    T offset = K(0);
    if (ANY(small))
        offset = F(search)(seed, small, F(decay)(mean), K(1), K(0), mean);

    T fraction = mean - whole;
    T b = K(0.931) + K(2.53) * SQRT(mean);
    F(hat)
    hat = {K(0.02483) * b - K(0.059), b, fraction + K(0.43), K(1.1239) + K(1.1328) / (b - K(3.4)),
           K(0.9277) - K(3.6224) / (b - K(2))};
    for (int n = 0; n < MOST_ATTEMPTS && ANY(open); n++) {
        F(candidate) next = F(propose)(hat, F(attempt)(seed, n));
        T k = whole + next.offset;
        MASK taken = next.sure;
        if (ANY(open & NOT(taken)))
            taken = taken |
                    (F(logarithm)(next.level) <= F(log_poisson)(k, mean, next.offset - fraction));
        taken = taken & open & (k >= K(0));
        offset = SELECT(taken, next.offset, offset);
        open = open & NOT(taken);
    }
    return TO_WIDE(whole) + TO_WIDE(offset);
}

/* But for a constant, a binomial chance is that of two Poisson counts: hits and misses. */
FUNCTION T F(log_binomial)(T trials, T mean, T whole, T offset) {
    T gap = offset - (mean - whole);
    return F(log_poisson)(whole + offset, mean, gap) +
           F(log_poisson)(trials - whole - offset, trials - mean, -gap);
}

/* Counts whichever of hits and misses are the rarer. */
FUNCTION WIDE F(binomial)(WIDE seed, WIDE count, T chance) {
    MASK mirrored = chance > K(0.5F);
    T p = SELECT(mirrored, K(1) - chance, chance);
    T q = K(1) - p;
    T trials = TO_REAL(AS_SIGNED(count));
    T mean = trials * p;
    MASK small = mean < K(LEAST_REJECTED_MEAN);
    MASK open = mean >= K(LEAST_REJECTED_MEAN);
    T whole = SELECT(open, FLOOR(mean), K(0));
    T offset = K(0);
    if (ANY(small)) {
        /* -log q, which q itself is too coarse for when p is tiny */
        T rate = p + F(deviance)(K(1), q, p);
        offset = F(search)(seed, small, F(decay)(trials * rate), trials + K(1), K(1), p / q);
    }

    T fraction = mean - whole;
    T deviation = SQRT(mean * q);
    T b = K(1.15) + K(2.53) * deviation;
    F(hat)
    hat = {K(0.0248) * b + K(0.01) * p - K(0.0873), b, fraction + K(0.5F),
           (K(2.83) + K(5.1) / b) * deviation, K(0.92) - K(4.2) / b};
    T peak = K(0);
    if (ANY(open))
        peak = F(log_binomial)(trials, mean, whole, FLOOR(fraction + p));
    for (int n = 0; n < MOST_ATTEMPTS && ANY(open); n++) {
        F(candidate) next = F(propose)(hat, F(attempt)(seed, n));
        T k = whole + next.offset;
        MASK taken = next.sure;
        if (ANY(open & NOT(taken)))
            taken = taken | (F(logarithm)(next.level) + peak <=
                             F(log_binomial)(trials, mean, whole, next.offset));
        taken = taken & open & (k >= K(0)) & (k <= trials);
        offset = SELECT(taken, next.offset, offset);
        open = open & NOT(taken);
    }
    WIDE rarer = TO_WIDE(whole) + TO_WIDE(offset);
    return rarer + ((count - rarer - rarer) & TO_WIDE(SELECT(mirrored, K(-1), K(0))));
}
