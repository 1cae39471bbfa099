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
typedef uint64_t T __attribute__((vector_size(16), aligned(8), may_alias));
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

/* One channel of three, as of an image or of points in space, in fewer shuffles than the compiler
 * finds. The elements of three vectors that are wanted lie in different lanes. */
static void F(pick_thirds)(int64_t count, T *out, const T *in) {
#if VECTOR_BYTES >= 32 && (SIZE == 4 || SIZE == 8)
    typedef T lanes __attribute__((vector_size(32), aligned(4), may_alias));
    for (; count > 32 / SIZE; count -= 32 / SIZE, out += 32 / SIZE, in += 96 / SIZE) {
        const lanes *three = (const lanes *)in;
#if SIZE == 4
        lanes wanted = SHUFFLE_TWO(lanes, three[0], three[1], 0, 9, 2, 3, 12, 5, 6, 15);
        wanted = SHUFFLE_TWO(lanes, wanted, three[2], 0, 1, 10, 3, 4, 13, 6, 7);
        *(lanes *)out = SHUFFLE_TWO(lanes, wanted, wanted, 0, 3, 6, 1, 4, 7, 2, 5);
#else
        lanes wanted = SHUFFLE_TWO(lanes, three[0], three[1], 0, 1, 6, 3);
        wanted = SHUFFLE_TWO(lanes, wanted, three[2], 0, 5, 2, 3);
        *(lanes *)out = SHUFFLE_TWO(lanes, wanted, wanted, 0, 3, 2, 1);
#endif
    }
#endif
    F(pick)(count, out, in, 3);
}

static void F(gather_row)(int64_t count, T *out, const T *in, int64_t step) {
    if (step == -1)
        F(pick)(count, out, in, -1);
    else if (step == 2)
        F(pick)(count, out, in, 2);
    else if (step == 3)
        F(pick_thirds)(count, out, in);
    else if (step == 4)
        F(pick)(count, out, in, 4);
    else
        F(pick)(count, out, in, step);
}

#if SIZE < 16
#define SIDE (16 / SIZE)

typedef T F(line) __attribute__((vector_size(16), aligned(1), may_alias));

#if SIZE == 1
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif SIZE == 2
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#elif SIZE == 4
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#else
#define LOW_HALVES 0, 2
#define HIGH_HALVES 1, 3
#endif

/* Interleaving the first half of the lines with the second, log2(SIDE) times, transposes them. */
INLINE void F(transpose_square)(char *to, int64_t to_step, const char *from, int64_t from_step) {
    F(line) lines[SIDE], mixed[SIDE];
    for (int i = 0; i < SIDE; i++)
        lines[i] = *(const F(line) *)(from + i * from_step);
    for (int round = 1; round < SIDE; round *= 2) {
        for (int i = 0; i < SIDE / 2; i++) {
            mixed[2 * i] = SHUFFLE_TWO(F(line), lines[i], lines[i + SIDE / 2], LOW_HALVES);
            mixed[2 * i + 1] = SHUFFLE_TWO(F(line), lines[i], lines[i + SIDE / 2], HIGH_HALVES);
        }
        for (int i = 0; i < SIDE; i++)
            lines[i] = mixed[i];
    }
    for (int i = 0; i < SIDE; i++)
        *(F(line) *)(to + i * to_step) = lines[i];
}

#undef LOW_HALVES
#undef HIGH_HALVES
#else
#define SIDE 1

INLINE void F(transpose_square)(char *to, int64_t to_step, const char *from, int64_t from_step) {
    *(T *)to = *(const T *)from;
}
#endif

/* From `height` lines of `width` items, both at least SIDE. The last squares may overlap. */
static void F(transpose)(int64_t height, int64_t width, char *to, int64_t to_step, const char *from,
                         int64_t from_step) {
    for (int64_t down = 0; down < height; down += SIDE) {
        int64_t row = nd_min(down, height - SIDE);
        for (int64_t across = 0; across < width; across += SIDE) {
            int64_t i = nd_min(across, width - SIDE);
            F(transpose_square)
            (to + i * to_step + row * SIZE, to_step, from + row * from_step + i * SIZE, from_step);
        }
    }
}

static void F(gather)(const nd_patch *patch, void *dense) {
    nd_patch p = *patch;
    char *out = dense;
    int64_t bytes = p.width * SIZE;
    if (p.across == SIZE)
        copy_rows(p.height, bytes, out, bytes, p.start, p.down);
    else if (p.down == SIZE && p.height >= SIDE && p.width >= SIDE)
        F(transpose)(p.width, p.height, out, bytes, p.start, p.across);
    else if (p.width < NARROW && p.height > p.width)
        for (int64_t i = 0; i < p.width; i++)
            F(copy_strided)(p.height, out + i * SIZE, bytes, p.start + i * p.across, p.down);
    else
        for (int64_t row = 0; row < p.height; row++, out += bytes, p.start += p.down)
            F(gather_row)(p.width, (T *)out, (T *)p.start, p.across / SIZE);
}

static void F(scatter)(const nd_patch *patch, void *dense) {
    nd_patch p = *patch;
    char *in = dense;
    int64_t bytes = p.width * SIZE;
    if (p.across == SIZE)
        copy_rows(p.height, bytes, p.start, p.down, in, bytes);
    else if (p.down == SIZE && p.height >= SIDE && p.width >= SIDE)
        F(transpose)(p.height, p.width, p.start, p.across, in, bytes);
    else if (p.width < NARROW && p.height > p.width)
        for (int64_t i = 0; i < p.width; i++)
            F(copy_strided)(p.height, p.start + i * p.across, p.down, in + i * SIZE, bytes);
    else
        for (int64_t row = 0; row < p.height; row++, in += bytes, p.start += p.down)
            F(copy_strided)(p.width, p.start, p.across, in, SIZE);
}

/* With a constant width, the compiler loads whole vectors and shuffles them. */
INLINE void F(repeat_each)(int64_t count, T *restrict out, const T *restrict in, int width) {
    for (int64_t i = 0; i < count; i++)
        for (int k = 0; k < width; k++)
            out[i * width + k] = in[i];
}

/* Stores whole vectors, and lets each row overwrite what spilled from the one before.
 * Nothing spills from the patch. */
static void F(spread_rows)(const nd_patch *patch, void *dense) {
#if SIZE < 16
    typedef T repeated __attribute__((vector_size(VECTOR_BYTES)));
#else
    typedef T repeated;
#endif
    nd_patch p = *patch;
    int64_t bytes = p.width * SIZE;
    char *out = dense;
    const char *end = out + p.height * bytes;
    for (; end - out >= bytes + (int64_t)sizeof(repeated); out += bytes, p.start += p.down) {
        repeated value = (repeated){0} + *(const T *)p.start;
        memcpy(out, &value, sizeof value);
        for (int64_t done = sizeof value; done < bytes; done += sizeof value)
            memcpy(out + done, &value, sizeof value);
    }
    for (; out < end; out += bytes, p.start += p.down) {
        T value = *(const T *)p.start;
        for (int64_t i = 0; i < p.width; i++)
            ((T *)out)[i] = value;
    }
}

static void F(spread)(const nd_patch *patch, void *dense) {
    int64_t width = patch->down == SIZE && SIZE < 16 ? patch->width : 0;
    if (width == 2)
        F(repeat_each)(patch->height, dense, (const T *)patch->start, 2);
    else if (width == 3)
        F(repeat_each)(patch->height, dense, (const T *)patch->start, 3);
    else if (width == 4)
        F(repeat_each)(patch->height, dense, (const T *)patch->start, 4);
    else
        F(spread_rows)(patch, dense);
}

static void F(look_up)(const nd_patch *patch, void *dense, const int64_t *offsets) {
    nd_patch p = *patch;
    T *out = dense;
    for (int64_t row = 0; row < p.height; row++, p.start += p.down) {
        const char *from = p.start;
#pragma GCC unroll 4
        for (int64_t i = 0; i < p.width; i++, from += p.across)
            *out++ = ((const T *)from)[*offsets++];
    }
}

static const nd_move_loops F(moves) = {F(gather), F(scatter), F(spread), F(look_up)};

#undef SIDE
#undef T
#undef TYPE
#undef SIZE
