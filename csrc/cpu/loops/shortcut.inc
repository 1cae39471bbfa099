/* F(shortcut): faster ways to the results of some rows of ops.def, for which one element at a time
 * is slow. It has the arguments of an nd_map_loop, and returns whether it did the work. */

#define BATCH 256

#if KIND == INTEGER_KIND

typedef PASTE_TYPE(PASTE_TYPE(uint, BITS), _t) F(unsigned);
#if BITS == 64
typedef unsigned __int128 F(wide);
#elif BITS == 32
typedef uint64_t F(wide);
#else
typedef uint32_t F(wide);
#endif

#ifndef DIVIDED
/* Division by an invariant integer using multiplication (Granlund and Montgomery), for a divisor
 * above 1, on scalars or vectors. A negative number is complemented before and after, which rounds
 * its quotient down. */
#define DIVIDED(Unsigned, a, multiply_high)                                                        \
    ({                                                                                             \
        Unsigned flip = (Unsigned)((a) >> (BITS - 1)) & (F(unsigned)) - SIGNED;                    \
        Unsigned number = (Unsigned)(a) ^ flip;                                                    \
        Unsigned high = multiply_high(number, factor);                                             \
        Unsigned quotient = (Unsigned)(high + ((Unsigned)(number - high) >> 1)) >> shift ^ flip;   \
        remainder ? (Unsigned)(a) - (quotient * (F(unsigned))divisor) : quotient;                  \
    })
#endif

INLINE F(unsigned) F(multiply_high)(F(unsigned) number, F(unsigned) factor) {
    return (F(unsigned))((F(wide))number * factor >> BITS);
}

#if BITS == 32 && VECTOR_BYTES > 16 && !defined(__clang__)
typedef T F(lanes) __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef uint32_t F(words) __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t F(pairs) __attribute__((vector_size(VECTOR_BYTES)));

/* GCC finds this instruction only amid a dozen shuffles. */
INLINE F(words) F(multiply_high_lanes)(F(words) numbers, F(unsigned) factor) {
    F(pairs) evens = (F(pairs))numbers, odds = evens >> 32, factors = (F(pairs)){0} + factor;
    __asm__("vpmuludq %1, %0, %0" : "+v"(evens) : "v"(factors));
    __asm__("vpmuludq %1, %0, %0" : "+v"(odds) : "v"(factors));
    return (F(words))(evens >> 32 | (odds & UINT64_MAX << 32));
}
#endif

#if BITS == 8

/* A reciprocal of 16 bits, rounded up, is exact for bytes. */
INLINE void F(divide_by)(bool remainder, int64_t count, T *out, const T *a, T divisor) {
    uint16_t factor = 65535 / divisor + 1;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        uint8_t flip = SIGNED ? a[i] >> 7 : 0;
        uint16_t number = (uint8_t)(a[i] ^ flip);
        T quotient = (T)((uint16_t)((uint32_t)number * factor >> 16) ^ flip);
        out[i] = remainder ? WRAP(a[i], -, WRAP(quotient, *, divisor)) : quotient;
    }
}

#else

INLINE void F(divide_by)(bool remainder, int64_t count, T *out, const T *a, T divisor) {
    int shift = 63 - __builtin_clzll((uint64_t)divisor - 1);
    F(wide) excess = ((F(wide))2 << shift) - divisor;
    F(unsigned) factor = (F(unsigned))((excess << BITS) / divisor + 1);
    int64_t done = 0;
#if BITS == 32 && VECTOR_BYTES > 16 && !defined(__clang__)
    for (; done + VECTOR_BYTES / 4 <= count; done += VECTOR_BYTES / 4)
        *(F(lanes) *)(out + done) =
            (F(lanes))DIVIDED(F(words), *(const F(lanes) *)(a + done), F(multiply_high_lanes));
#endif
    INDEPENDENT
    for (int64_t i = done; i < count; i++)
        out[i] = (T)DIVIDED(F(unsigned), a[i], F(multiply_high));
}

#endif

#if BITS < 32 || (BITS == 32 && SIGNED)
#if BITS == 32
typedef double F(exact);
#else
typedef float F(exact);
#endif

/* Floats divide in vectors, and these are too fine to round a fraction to a whole number. */
INLINE void F(divide_each)(bool remainder, int64_t count, T *out, const T *a, const T *b) {
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        T is_awkward = (b[i] == 0) | (SIGNED && b[i] == K(-1));
        T divisor = is_awkward ? 1 : b[i];
        T quotient = (T)(int32_t)floor((F(exact))a[i] / (F(exact))divisor);
        T rest = WRAP(a[i], -, WRAP(quotient, *, divisor));
        out[i] = remainder ? rest : WRAP(quotient, *, is_awkward ? b[i] : 1);
    }
}
#endif

/* Squares and multiplies whole batches, for an exponent above 0. */
static void F(raise_to)(int64_t count, T *out, const T *a, T exponent) {
    T result[BATCH];
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t batch = nd_min(count - done, BATCH);
        nd_map_loop *multiply = nd_cpu_loops.typed[DTYPE]->apply[ND_OP_MULTIPLY];
        const T *power = a + done;
        for (int bit = 62 - __builtin_clzll((uint64_t)exponent); bit >= 0; bit--) {
            multiply(batch, result, power, power, NULL, 0);
            power = result;
            if (exponent >> bit & 1)
                multiply(batch, result, result, a + done, NULL, 0);
        }
        memmove(out + done, power, batch * sizeof(T));
    }
}

INLINE bool F(shortcut)(nd_opcode op, int64_t count, void *out, const T *a, const T *b,
                        unsigned uniform) {
    bool divides = op == ND_OP_FLOOR_DIVIDE || op == ND_OP_REMAINDER;
#if BITS < 32 || (BITS == 32 && SIGNED)
    if (divides && uniform == 0) {
        F(divide_each)(op == ND_OP_REMAINDER, count, out, a, b);
        return true;
    }
#endif
    if (!(divides || op == ND_OP_POW) || uniform != 2 || *b <= 1)
        return false;
    if (divides)
        F(divide_by)(op == ND_OP_REMAINDER, count, out, a, *b);
    else
        F(raise_to)(count, out, a, *b);
    return true;
}

#elif KIND == FLOAT_KIND

/* Twice the exponents whose powers take at most four roundings. */
#define PLAIN_HALVES(X) X(-8) X(-6) X(-5) X(-4) X(-3) X(-1) X(1) X(3) X(4) X(5) X(6) X(8) X(10)
#define IS_HALVES(halves) (b == K(halves) / 2) |

INLINE int F(is_plain_exponent)(T b) {
    return PLAIN_HALVES(IS_HALVES) 0;
}

/* A denominator is scaled, exactly, so that it overflows or fades only long after the result.
 * Halves of -0 and of -inf are those of their magnitudes. */
INLINE T F(plain_power)(T a, int halves) {
    bool has_half = halves & 1;
    T base = !has_half ? a : a == -K(INFINITY) ? -a : a + 0;
    T power = has_half ? sqrt(base) : base;
    const T far = BITS == 32 ? 0x1p32 : 0x1p64;
    T scale = fabs(base) > 1 ? 1 / far : far;
    power = halves < 0 ? power * scale : power;
    for (int i = !has_half; i < nd_abs(halves) / 2; i++)
        power *= base;
    return halves < 0 ? scale / power : power;
}

#define RAISE_TO(halves)                                                                           \
    case halves:                                                                                   \
        INDEPENDENT                                                                                \
        for (int64_t i = 0; i < count; i++)                                                        \
            out[i] = F(plain_power)(a[i], halves);                                                 \
        break;

static void F(raise_to)(int64_t count, T *out, const T *a, T exponent) {
    switch ((int)(2 * exponent)) {
        PLAIN_HALVES(RAISE_TO)
    default:
        break;
    }
}

static T F(library_power)(T a, T b) {
    return pow(a, b);
}

/* An exponent gives the same bits alone as among others. */
static void F(raise_each)(int64_t count, T *out, const T *a, const T *b, unsigned uniform) {
    T result[BATCH];
    for (int64_t done = 0; done < count; done += BATCH, a += uniform ? 0 : BATCH, b += BATCH) {
        int64_t batch = nd_min(count - done, BATCH);
        F(call_library)(ND_OP_POW, F(library_power), batch, result, a, b, uniform);
        int plain = 0;
        for (int64_t i = 0; i < batch; i++)
            plain |= F(is_plain_exponent)(b[i]);
        for (int64_t i = 0; plain && i < batch; i++)
            if (F(is_plain_exponent)(b[i]))
                result[i] = F(plain_power)(a[uniform ? 0 : i], (int)(2 * b[i]));
        memcpy(out + done, result, batch * sizeof(T));
    }
}

INLINE bool F(shortcut)(nd_opcode op, int64_t count, void *out, const T *a, const T *b,
                        unsigned uniform) {
    if (op != ND_OP_POW || (uniform == 2 && !F(is_plain_exponent)(*b)))
        return false;
    if (uniform == 2)
        F(raise_to)(count, out, a, *b);
    else
        F(raise_each)(count, out, a, b, uniform);
    return true;
}

#elif KIND == COMPLEX_KIND

/* Where the sum of the squares neither overflows nor fades, its root is the magnitude. */
INLINE int F(is_extreme)(T a, R squares) {
    const R least = sizeof(R) == 4 ? RK(0x1p-100) : RK(0x1p-960);
    return (squares == RK(INFINITY)) | (squares != squares) |
           ((squares < least) & ((RE(a) != 0) | (IM(a) != 0)));
}

static void F(magnitudes)(int64_t count, R *out, const T *a) {
    int extremes = 0;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        R squares = RE(a[i]) * RE(a[i]) + IM(a[i]) * IM(a[i]);
        extremes |= F(is_extreme)(a[i], squares);
        out[i] = sqrt(squares);
    }
    for (int64_t i = 0; extremes && i < count; i++)
        if (F(is_extreme)(a[i], RE(a[i]) * RE(a[i]) + IM(a[i]) * IM(a[i])))
            out[i] = hypot(RE(a[i]), IM(a[i]));
}

/* Flips sign bits where they lie. The compiler would take the parts apart and join them again. */
static void F(conjugates)(int64_t count, T *out, const T *a) {
    typedef uint64_t word __attribute__((may_alias, aligned(sizeof(R))));
    const word *from = (const word *)a;
    word *to = (word *)out;
    const union {
        T value;
        uint64_t words[2];
    } flip = {.value = CX(0, -0.0)};
    const int words = sizeof(T) / sizeof(word);
    INDEPENDENT
    TWO_AT_A_TIME
    for (int64_t i = 0; i < count; i++)
        for (int k = 0; k < words; k++)
            to[i * words + k] = from[i * words + k] ^ flip.words[k];
}

INLINE bool F(shortcut)(nd_opcode op, int64_t count, void *out, const T *a, const T *b,
                        unsigned uniform) {
    if (op == ND_OP_ABS)
        F(magnitudes)(count, out, a);
    else if (op == ND_OP_CONJ)
        F(conjugates)(count, out, a);
    return op == ND_OP_ABS || op == ND_OP_CONJ;
}

#else

INLINE bool F(shortcut)(nd_opcode op, int64_t count, void *out, const T *a, const T *b,
                        unsigned uniform) {
    return false;
}

#endif
