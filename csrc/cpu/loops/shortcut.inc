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

/* Division by an invariant integer using multiplication (Granlund and Montgomery), for a divisor
 * above 1. A negative number is complemented before and after, which rounds its quotient down. */
INLINE void F(divide_by)(bool remainder, int64_t count, T *out, const T *a, T divisor) {
    int shift = 63 - __builtin_clzll((uint64_t)divisor - 1);
    F(wide) excess = ((F(wide))2 << shift) - divisor;
    F(unsigned) factor = (F(unsigned))((excess << BITS) / divisor + 1);
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        F(unsigned) flip = SIGNED ? a[i] >> (BITS - 1) : 0;
        F(unsigned) number = a[i] ^ flip;
        F(unsigned) high = (F(unsigned))((F(wide))number * factor >> BITS);
        F(unsigned) sum = high + ((F(unsigned))(number - high) >> 1);
        T quotient = (T)((sum >> shift) ^ flip);
        out[i] = remainder ? WRAP(a[i], -, WRAP(quotient, *, divisor)) : quotient;
    }
}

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
    if (!(divides || op == ND_OP_POW) || uniform != 2 || *b <= 1)
        return false;
    if (divides)
        F(divide_by)(op == ND_OP_REMAINDER, count, out, a, *b);
    else
        F(raise_to)(count, out, a, *b);
    return true;
}

#elif KIND == COMPLEX_KIND

/* The magnitude is the real hypot of the parts, which nd_loops_for_op has made ready. */
INLINE bool F(shortcut)(nd_opcode op, int64_t count, void *out, const T *a, const T *b,
                        unsigned uniform) {
    if (op != ND_OP_ABS)
        return false;
    nd_map_loop *lengths = nd_cpu_loops.typed[nd_dtype_real(DTYPE)]->apply[ND_OP_HYPOT];
    R real[BATCH], imaginary[BATCH];
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t batch = nd_min(count - done, BATCH);
        for (int64_t i = 0; i < batch; i++) {
            real[i] = RE(a[done + i]);
            imaginary[i] = IM(a[done + i]);
        }
        lengths(batch, (R *)out + done, real, imaginary, NULL, 0);
    }
    return true;
}

#else

INLINE bool F(shortcut)(nd_opcode op, int64_t count, void *out, const T *a, const T *b,
                        unsigned uniform) {
    return false;
}

#endif
