/* The nd_move_loops for items of SIZE bytes. Undefines SIZE. */

#define TYPE SIZE
#define T F(item)

/* A complex number is aligned only as its parts are. */
#if SIZE == 1
typedef uint8_t T __attribute__((may_alias));
#elif SIZE == 2
typedef uint16_t T __attribute__((may_alias));
#elif SIZE == 4
typedef uint32_t T __attribute__((may_alias));
#elif SIZE == 8
typedef uint64_t T __attribute__((may_alias, aligned(4)));
#else
typedef uint64_t T __attribute__((may_alias, aligned(8), vector_size(16)));
#endif

#if SIZE == 1
/* Rows of at least `chunk` bytes. The last chunk of a row may overlap the one before. */
INLINE void copy_in_chunks(int chunk, int64_t height, int64_t bytes, char *to, int64_t to_step,
                           const char *from, int64_t from_step) {
    for (int64_t row = 0; row < height; row++, to += to_step, from += from_step) {
        memcpy(to, from, chunk);
        for (int64_t done = chunk; chunk == VECTOR_BYTES && done + chunk < bytes; done += chunk)
            memcpy(to + done, from + done, chunk);
        memcpy(to + bytes - chunk, from + bytes - chunk, chunk);
    }
}

static void copy_rows(int64_t height, int64_t bytes, char *to, int64_t to_step, const char *from,
                      int64_t from_step) {
    if (bytes >= VECTOR_BYTES)
        copy_in_chunks(VECTOR_BYTES, height, bytes, to, to_step, from, from_step);
    else if (bytes >= 32)
        copy_in_chunks(32, height, bytes, to, to_step, from, from_step);
    else if (bytes >= 16)
        copy_in_chunks(16, height, bytes, to, to_step, from, from_step);
    else if (bytes >= 8)
        copy_in_chunks(8, height, bytes, to, to_step, from, from_step);
    else if (bytes >= 4)
        copy_in_chunks(4, height, bytes, to, to_step, from, from_step);
    else if (bytes >= 2)
        copy_in_chunks(2, height, bytes, to, to_step, from, from_step);
    else
        copy_in_chunks(1, height, bytes, to, to_step, from, from_step);
}

/* Rows this short are moved column by column. */
#define NARROW 8
#endif

static void F(copy_strided)(int64_t count, char *to, int64_t to_step, const char *from,
                            int64_t from_step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++, to += to_step, from += from_step)
        *(T *)to = *(const T *)from;
}

/* With a constant step, the compiler loads whole vectors and shuffles them. */
INLINE void F(pick)(int64_t count, T *restrict out, const T *restrict in, int64_t step) {
    for (int64_t i = 0; i < count; i++)
        out[i] = in[i * step];
}

static void F(gather_row)(int64_t count, T *out, const T *in, int64_t step) {
    if (step == -1)
        F(pick)(count, out, in, -1);
    else if (step == 2)
        F(pick)(count, out, in, 2);
    else if (step == 3)
        F(pick)(count, out, in, 3);
    else if (step == 4)
        F(pick)(count, out, in, 4);
    else
        F(pick)(count, out, in, step);
}

static void F(gather)(const nd_patch *patch, void *dense) {
    nd_patch p = *patch;
    T *out = dense;
    if (p.across == SIZE)
        copy_rows(p.height, p.width * SIZE, dense, p.width * SIZE, p.start, p.down);
    else if (p.width < NARROW && p.height > p.width)
        for (int64_t i = 0; i < p.width; i++)
            F(copy_strided)
    (p.height, (char *)(out + i), p.width * SIZE, p.start + i * p.across, p.down);
    else for (int64_t row = 0; row < p.height; row++)
        F(gather_row)(p.width, out + row * p.width, (T *)(p.start + row * p.down), p.across / SIZE);
}

static void F(scatter)(const nd_patch *patch, void *dense) {
    nd_patch p = *patch;
    T *in = dense;
    if (p.across == SIZE)
        copy_rows(p.height, p.width * SIZE, p.start, p.down, dense, p.width * SIZE);
    else if (p.width < NARROW && p.height > p.width)
        for (int64_t i = 0; i < p.width; i++)
            F(copy_strided)
    (p.height, p.start + i * p.across, p.down, (char *)(in + i), p.width * SIZE);
    else for (int64_t row = 0; row < p.height; row++) F(copy_strided)(
        p.width, p.start + row * p.down, p.across, (char *)(in + row * p.width), SIZE);
}

/* Stores whole vectors, and lets each row overwrite what spilled from the one before. */
static void F(spread)(const nd_patch *patch, void *dense) {
#if SIZE < 16
    typedef T repeated __attribute__((vector_size(VECTOR_BYTES)));
#else
    typedef T repeated;
#endif
    nd_patch p = *patch;
    int64_t bytes = p.width * SIZE;
    char *out = dense;
    for (int64_t row = 0; row < p.height; row++, out += bytes, p.start += p.down) {
        repeated value = (repeated){0} + *(const T *)p.start;
        memcpy(out, &value, sizeof value);
        for (int64_t done = sizeof value; done < bytes; done += sizeof value)
            memcpy(out + done, &value, sizeof value);
    }
}

static const nd_move_loops F(moves) = {F(gather), F(scatter), F(spread)};

#undef T
#undef TYPE
#undef SIZE
