/* Calls a math function on elements of the real type T. Every element takes the same route
 * wherever it lies, since a library's vector and scalar routines round differently. */

#define LANES ((int)(VECTOR_BYTES / sizeof(T)))
#define HOST_BATCH 256

typedef T F(native) __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));
typedef T F(passed) __attribute__((vector_size(ROUTINE_BYTES)));
typedef F(passed) F(unary_routine)(F(passed));
typedef F(passed) F(binary_routine)(F(passed), F(passed));

INLINE F(native) F(invoke)(void *routine, int arity, F(native) a, F(native) b) {
    union {
        F(native) whole;
        F(passed) parts[VECTOR_BYTES / ROUTINE_BYTES];
    } first = {a}, second = {b};
    for (int i = 0; i < VECTOR_BYTES / ROUTINE_BYTES; i++)
        first.parts[i] = arity == 1
                             ? ((F(unary_routine) *)routine)(first.parts[i])
                             : ((F(binary_routine) *)routine)(first.parts[i], second.parts[i]);
    return first.whole;
}

/* Spare lanes repeat the first, which cannot send the routine down a slower path. */
INLINE F(native) F(load_padded)(const T *from, int64_t count) {
    F(native) padded;
    for (int lane = 0; lane < LANES; lane++)
        padded[lane] = from[lane < count ? lane : 0];
    return padded;
}

typedef SIGNED_BITS F(truths) __attribute__((vector_size(VECTOR_BYTES)));

/* Subtraction, unlike addition, keeps the sign of a zero. */
INLINE F(native) F(repeat)(const void *value) {
    return *(const T *)value - (F(native)){0};
}

INLINE F(native) F(choose)(F(truths) truths, F(native) a, F(native) b) {
    return (F(native))((truths & (F(truths))a) | (~truths & (F(truths))b));
}

INLINE F(native) F(root)(F(native) a) {
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = sqrt(a[lane]);
    return a;
}

INLINE F(native) F(extreme)(bool greatest, F(native) a, F(native) b) {
    F(truths) is_nan = b != b; // NOLINT(misc-redundant-expression)
    return F(choose)((greatest ? a <= b : a >= b) | is_nan, b, a);
}

/* libmvec leaves unusual arguments to a scalar routine that is ten times slower. The next two
 * keep from it those that are not unusual in programs: whole powers of signed data, and zeros. */

INLINE F(native) F(call_pow)(void *routine, F(native) a, F(native) b) {
    /* Adding this to a smaller magnitude rounds it, and leaves the whole number in the low bits. */
    const T rounder = BITS == 32 ? 0x1.8p23 : 0x1.8p52;
    F(native) shifted = b + rounder;
    F(truths) whole = (shifted - rounder == b) & (b < rounder / 4) & (b > -rounder / 4);
    F(truths) sign = (F(truths))a & (F(truths)) - (F(native)){0} & whole;
    F(truths) vanishes = (a == 0) & (b > 0);
    F(native) base = F(choose)(vanishes, 1 - (F(native)){0}, (F(native))((F(truths))a ^ sign));
    F(truths) magnitude = ~vanishes & (F(truths))F(invoke)(routine, 2, base, b);
    return (F(native))(magnitude | (sign & -((F(truths))shifted & 1)));
}

INLINE F(native) F(call_hypot)(void *routine, F(native) a, F(native) b) {
    F(truths) vanishes = (a == 0) & (b == 0);
    return (F(native))(~vanishes &
                       (F(truths))F(invoke)(routine, 2, F(choose)(vanishes, 1 - a, a), b));
}

INLINE F(native) F(call)(nd_opcode op, int arity, void *routine, F(native) a, F(native) b) {
    if (op == ND_OP_POW)
        return F(call_pow)(routine, a, b);
    if (op == ND_OP_HYPOT)
        return F(call_hypot)(routine, a, b);
    return F(invoke)(routine, arity, a, b);
}

INLINE void F(call_vectors)(nd_opcode op, int arity, void *routine, int64_t count, T *out,
                            const T *a, const T *b, unsigned uniform) {
    F(native) single = F(repeat)(uniform & 2 ? b : a);
    int64_t a_step = arity == 2 && uniform & 1 ? 0 : LANES;
    int64_t b_step = arity == 1 || uniform & 2 ? 0 : LANES;
    a = a_step ? a : (const T *)&single;
    b = b_step ? b : (const T *)&single;
    for (; count >= LANES; count -= LANES, out += LANES, a += a_step, b += b_step)
        *(F(native) *)out =
            F(call)(op, arity, routine, *(const F(native) *)a, *(const F(native) *)b);
    if (count > 0) {
        F(native)
        last = F(call)(op, arity, routine, F(load_padded)(a, count), F(load_padded)(b, count));
        memcpy(out, &last, count * sizeof(T));
    }
}

/* Looking is cheaper than guarding every vector. */
static bool F(reaches_zero)(int64_t count, const T *a) {
    F(truths) found = {0};
    int64_t done = 0;
#pragma GCC unroll 4
    for (; done + LANES <= count; done += LANES)
        found |= *(const F(native) *)(a + done) <= 0;
    bool reaches = false;
    for (int lane = 0; lane < LANES; lane++)
        reaches |= found[lane] != 0;
    for (; done < count; done++)
        reaches |= a[done] <= 0;
    return reaches;
}

/* NumPy picks its routine by strides and overlap, so it always gets separate, dense copies. */
static void F(call_host)(const nd_host_loop *loop, int64_t count, T *out, const T *a, const T *b,
                         unsigned uniform) {
    const intptr_t strides[] = {sizeof(T), sizeof(T), sizeof(T)};
    const T *inputs[] = {a, b};
    int arity = b ? 2 : 1;
    T copies[2][HOST_BATCH + LANES];
    for (int64_t done = 0; done < count; done += HOST_BATCH) {
        intptr_t batch = nd_min(count - done, HOST_BATCH);
        for (int k = 0; k < arity; k++)
            if (uniform >> k & 1)
                nd_loops_fill(copies[k], batch, inputs[k], sizeof(T));
            else
                memcpy(copies[k], inputs[k] + done, batch * sizeof(T));
        char *operands[3] = {(char *)copies[0], (char *)copies[1]};
        operands[arity] = (char *)(out + done);
        loop->run(operands, &batch, strides, loop->data);
    }
}

/* `b` is NULL for a function of one argument. */
static __attribute__((noinline)) void F(call_library)(nd_opcode op, T (*scalar)(T, T),
                                                      int64_t count, T *out, const T *a, const T *b,
                                                      unsigned uniform) {
    const nd_math_routine *routine = &nd_math_routines[op][BITS == 64];
    if (op == ND_OP_TANH)
        F(call_tanh)(count, out, a);
    else if (op == ND_OP_EXP)
        F(call_exp)(count, out, a);
    else if (routine->vector && !b)
        F(call_vectors)(ND_OP_COUNT, 1, routine->vector, count, out, a, b, 0);
    else if (routine->vector && op == ND_OP_POW && !F(reaches_zero)(uniform & 1 ? 1 : count, a))
        F(call_vectors)(ND_OP_COUNT, 2, routine->vector, count, out, a, b, uniform);
    else if (routine->vector)
        F(call_vectors)(op, 2, routine->vector, count, out, a, b, uniform);
    else if (routine->host.run)
        F(call_host)(&routine->host, count, out, a, b, uniform);
    else
        for (int64_t i = 0; i < count; i++)
            out[i] = scalar(a[uniform & 1 ? 0 : i], b ? b[uniform & 2 ? 0 : i] : 0);
}

#undef LANES
