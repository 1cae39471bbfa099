/* Calls a math function on elements of the real type T. Every element takes the same route
 * wherever it lies, since a library's vector and scalar routines round differently. */

#define LANES ((int)(VECTOR_BYTES / sizeof(T)))
#define HOST_BATCH 256

typedef T F(native) __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));
typedef F(native) F(unary_routine)(F(native));
typedef F(native) F(binary_routine)(F(native), F(native));

/* Spare lanes repeat the first, which cannot send the routine down a slower path. */
INLINE F(native) F(load_padded)(const T *from, int64_t count) {
    F(native) padded;
    for (int lane = 0; lane < LANES; lane++)
        padded[lane] = from[lane < count ? lane : 0];
    return padded;
}

static void F(call_unary)(F(unary_routine) * routine, int64_t count, T *out, const T *a) {
    for (; count >= LANES; count -= LANES, out += LANES, a += LANES)
        *(F(native) *)out = routine(*(const F(native) *)a);
    if (count > 0) {
        F(native) last = routine(F(load_padded)(a, count));
        memcpy(out, &last, count * sizeof(T));
    }
}

static void F(call_binary)(F(binary_routine) * routine, int64_t count, T *out, const T *a,
                           const T *b, unsigned uniform) {
    F(native) single = F(load_padded)(uniform & 1 ? a : b, 1);
    int64_t a_step = uniform & 1 ? 0 : LANES;
    int64_t b_step = uniform & 2 ? 0 : LANES;
    a = a_step ? a : (const T *)&single;
    b = b_step ? b : (const T *)&single;
    for (; count >= LANES; count -= LANES, out += LANES, a += a_step, b += b_step)
        *(F(native) *)out = routine(*(const F(native) *)a, *(const F(native) *)b);
    if (count > 0) {
        F(native) last = routine(F(load_padded)(a, count), F(load_padded)(b, count));
        memcpy(out, &last, count * sizeof(T));
    }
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
    if (routine->vector && b)
        F(call_binary)(routine->vector, count, out, a, b, uniform);
    else if (routine->vector)
        F(call_unary)(routine->vector, count, out, a);
    else if (routine->host.run)
        F(call_host)(&routine->host, count, out, a, b, uniform);
    else
        for (int64_t i = 0; i < count; i++)
            out[i] = scalar(a[uniform & 1 ? 0 : i], b ? b[uniform & 2 ? 0 : i] : 0);
}

#undef LANES
