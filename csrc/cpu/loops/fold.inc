/* The nd_fold_loop of T for each operation that a reduction combines with.
 *
 * A row is first combined into one bundle of lanes, and the bundles of many rows are then narrowed
 * together, so short rows vectorise too. No partial sum takes more than about twenty terms in
 * sequence, which keeps the error within the bound of kernel.h. A sum has +0 among its terms, as
 * NumPy's has, and so is never -0. */

#define BUNDLE_BYTES (VECTOR_BYTES < 32 ? VECTOR_BYTES : 32)
#define LANES ((int)(BUNDLE_BYTES / sizeof(T)))
#define LONG_ROW (KIND == COMPLEX_KIND ? 64 * LANES : 128 * LANES)
#define SHORT_ROW (8 * LANES)

INLINE T F(combine)(nd_opcode op, T a, T b) {
    switch (op) {
    case ND_OP_ADD:
        return F(element_ADD)(a, b, 0);
    case ND_OP_MULTIPLY:
        return F(element_MULTIPLY)(a, b, 0);
    case ND_OP_MAXIMUM:
        return F(element_MAXIMUM)(a, b, 0);
    default:
        return F(element_MINIMUM)(a, b, 0);
    }
}

INLINE void F(fold_in_order)(nd_opcode op, int64_t height, int64_t width, T *out, const T *in) {
    INDEPENDENT
    for (int64_t row = 0; row < height; row++) {
        T total = op == ND_OP_ADD ? F(combine)(op, 0, in[row * width]) : in[row * width];
        for (int64_t i = 1; i < width; i++)
            total = F(combine)(op, total, in[row * width + i]);
        out[row] = total;
    }
}

#if KIND == FLOAT_KIND

typedef T F(bundle) __attribute__((vector_size(BUNDLE_BYTES), aligned(sizeof(T)), may_alias));
typedef SIGNED_BITS F(mask) __attribute__((vector_size(BUNDLE_BYTES)));

INLINE F(bundle) F(select)(F(mask) mask, F(bundle) a, F(bundle) b) {
    return (F(bundle))((mask & (F(mask))a) | (~mask & (F(mask))b));
}

INLINE F(bundle) F(combine_bundles)(nd_opcode op, F(bundle) a, F(bundle) b) {
    if (op == ND_OP_ADD)
        return a + b;
    if (op == ND_OP_MULTIPLY)
        return a * b;
    /* Lane by lane this is one instruction, which gives b if either is NaN. All bits set is NaN. */
    F(bundle) extreme;
    for (int lane = 0; lane < LANES; lane++)
        extreme[lane] =
            (op == ND_OP_MAXIMUM ? a[lane] > b[lane] : a[lane] < b[lane]) ? a[lane] : b[lane];
    return (F(bundle))((F(mask))extreme | (a != a)); // NOLINT(misc-redundant-expression)
}

INLINE F(bundle) F(combine_four)(nd_opcode op, const F(bundle) * in) {
    return F(combine_bundles)(op, F(combine_bundles)(op, in[0], in[1]),
                              F(combine_bundles)(op, in[2], in[3]));
}

static const T F(ramp)[] = {0, 1, 2, 3, 4, 5, 6, 7};

/* Takes in the end of a row. Its last bundle overlaps the one before, which must not count twice.
 */
INLINE F(bundle) F(add_rest)(nd_opcode op, F(bundle) total, int64_t width, const T *row) {
    F(mask) unseen = *(const F(bundle) *)F(ramp) >= (T)(LANES - (width & (LANES - 1)));
    F(bundle) last = *(const F(bundle) *)(row + width - LANES);
    return F(select)(unseen, F(combine_bundles)(op, total, last), total);
}

/* `width` is at least LANES. */
INLINE F(bundle) F(bundle_row)(nd_opcode op, int64_t width, const T *row) {
    const F(bundle) *next = (const F(bundle) *)row;
    const F(bundle) *end = next + (uint64_t)width / LANES;
    F(bundle) total = *next++;
    for (; end - next >= 8; next += 8)
        total = F(combine_bundles)(
            op, total,
            F(combine_bundles)(op, F(combine_four)(op, next), F(combine_four)(op, next + 4)));
    for (; next < end; next++)
        total = F(combine_bundles)(op, total, *next);
    return width % LANES ? F(add_rest)(op, total, width, row) : total;
}

/* The same for LANES rows, side by side. */
INLINE void F(bundle_rows)(nd_opcode op, int64_t width, F(bundle) * totals, const T *rows) {
    for (int i = 0; i < LANES; i++)
        totals[i] = *(const F(bundle) *)(rows + i * width);
    for (int64_t done = LANES; done + LANES <= width; done += LANES)
        for (int i = 0; i < LANES; i++)
            totals[i] =
                F(combine_bundles)(op, totals[i], *(const F(bundle) *)(rows + i * width + done));
    for (int i = 0; width % LANES && i < LANES; i++)
        totals[i] = F(add_rest)(op, totals[i], width, rows + i * width);
}

/* A row shorter than a bundle, with something to read after it. */
INLINE F(bundle) F(bundle_short_row)(nd_opcode op, int64_t width, const T *row) {
    T neutral = op == ND_OP_ADD ? 0 : op == ND_OP_MULTIPLY ? 1 : row[0];
    return F(select)(*(const F(bundle) *)F(ramp) < (T)width, *(const F(bundle) *)row,
                     neutral - (F(bundle)){0});
}

#define SHUFFLE(...) SHUFFLE_TWO(F(mask), a, b, __VA_ARGS__)

/* Combines lanes two by two, from both bundles into one. Done until one of LANES bundles is left,
 * the `last` time otherwise, it leaves each bundle's total in a lane. Only that time moves lanes
 * between the halves of a register. */
INLINE F(bundle) F(narrow)(nd_opcode op, F(bundle) a, F(bundle) b, bool last) {
#if BUNDLE_BYTES * 8 / BITS == 8
    if (last)
        return F(combine_bundles)(op, SHUFFLE(0, 1, 2, 3, 8, 9, 10, 11),
                                  SHUFFLE(4, 5, 6, 7, 12, 13, 14, 15));
    return F(combine_bundles)(op, SHUFFLE(0, 2, 8, 10, 4, 6, 12, 14),
                              SHUFFLE(1, 3, 9, 11, 5, 7, 13, 15));
#elif BUNDLE_BYTES * 8 / BITS == 4
    if (last)
        return F(combine_bundles)(op, SHUFFLE(0, 1, 4, 5), SHUFFLE(2, 3, 6, 7));
    return F(combine_bundles)(op, SHUFFLE(0, 4, 2, 6), SHUFFLE(1, 5, 3, 7));
#else
    return F(combine_bundles)(op, SHUFFLE(0, 2), SHUFFLE(1, 3));
#endif
}

/* Folds LANES rows at a time. Returns how many rows it did. */
INLINE int64_t F(fold_together)(nd_opcode op, int64_t height, int64_t width, T *out, const T *in) {
    int64_t done = 0;
    for (; done + LANES + (width < LANES) <= height; done += LANES) {
        F(bundle) bundles[LANES];
        const T *rows = in + done * width;
        if (width < LANES)
            for (int i = 0; i < LANES; i++)
                bundles[i] = F(bundle_short_row)(op, width, rows + i * width);
        else
            F(bundle_rows)(op, width, bundles, rows);
        for (int left = LANES / 2; left > 0; left /= 2)
            for (int i = 0; i < left; i++)
                bundles[i] = F(narrow)(op, bundles[2 * i], bundles[2 * i + 1], left == 1);
        if (op == ND_OP_ADD)
            bundles[0] += 0;
        *(F(bundle) *)(out + done) = bundles[0];
    }
    return done;
}

INLINE void F(fold_wide)(nd_opcode op, int64_t height, int64_t width, T *out, const T *in) {
    int64_t row = width <= SHORT_ROW ? F(fold_together)(op, height, width, out, in) : 0;
    if (width < LANES) {
        F(fold_in_order)(op, height - row, width, out + row, in + row * width);
        return;
    }
    for (; row < height; row++) {
        F(bundle) total = F(bundle_row)(op, width, in + row * width);
        for (int left = LANES / 2; left > 0; left /= 2)
            total = F(narrow)(op, total, total, left == 1);
        out[row] = op == ND_OP_ADD ? total[0] + 0 : total[0];
    }
}

#elif KIND == COMPLEX_KIND

INLINE void F(fold_wide)(nd_opcode op, int64_t height, int64_t width, T *out, const T *in) {
    if (op != ND_OP_ADD || width < 4) {
        F(fold_in_order)(op, height, width, out, in);
        return;
    }
    typedef R parts __attribute__((vector_size(BUNDLE_BYTES), aligned(sizeof(R)), may_alias));
    for (int64_t row = 0; row < height; row++, in += width) {
        const parts *next = (const parts *)in;
        parts sums = {0};
        int64_t i = 0;
        for (; i + 4 * LANES <= width; i += 4 * LANES, next += 4)
            sums += (next[0] + next[1]) + (next[2] + next[3]);
        T total = CX(sums[0], sums[1]);
        for (int lane = 1; lane < LANES; lane++)
            total = F(combine)(op, total, CX(sums[2 * lane], sums[2 * lane + 1]));
        T rest = 0;
        for (; i < width; i++)
            rest = F(combine)(op, rest, in[i]);
        total = F(combine)(op, total, rest);
        out[row] = total;
    }
}

#elif KIND == BOOL_KIND

#define DECIDING_BLOCK 512

/* The greatest or least byte, of which a row is read only until that is known to be true or false.
 */
INLINE void F(fold_wide)(nd_opcode op, int64_t height, int64_t width, T *out, const T *in) {
    bool any = op == ND_OP_ADD || op == ND_OP_MAXIMUM;
    for (int64_t row = 0; row < height; row++, in += width) {
        T total = !any;
        for (int64_t done = 0; done < width && (total != 0) != any; done += DECIDING_BLOCK) {
            int64_t end = nd_min(done + DECIDING_BLOCK, width);
            TWO_AT_A_TIME
            for (int64_t i = done; i < end; i++)
                total = any ? total | in[i] : in[i] < total ? in[i] : total;
        }
        out[row] = total != 0;
    }
}

#else

/* Integers may be combined in any order, so the compiler vectorises the plain loop. */
INLINE void F(fold_wide)(nd_opcode op, int64_t height, int64_t width, T *out, const T *in) {
    F(fold_in_order)(op, height, width, out, in);
}

#endif

INLINE void F(fold)(nd_opcode op, nd_fold_loop *self, int64_t height, int64_t width, T *out,
                    const T *in) {
    if (KIND >= FLOAT_KIND && width > LONG_ROW) {
        int64_t half = width / (2 * LANES) * LANES;
        for (int64_t row = 0; row < height; row++, in += width) {
            T left, right;
            self(1, half, &left, in);
            self(1, width - half, &right, in + half);
            out[row] = F(combine)(op, left, right);
        }
    } else if (KIND == FLOAT_KIND && width == 2) {
        F(fold_in_order)(op, height, 2, out, in);
    } else if (KIND == FLOAT_KIND && width == 3) {
        F(fold_in_order)(op, height, 3, out, in);
    } else if (KIND == FLOAT_KIND && width == 4 && LANES > 4) {
        F(fold_in_order)(op, height, 4, out, in);
    } else {
        F(fold_wide)(op, height, width, out, in);
    }
}

#define DEFINE_FOLD(id)                                                                            \
    static __attribute__((noinline)) void F(fold_##id)(int64_t height, int64_t width, void *out,   \
                                                       const void *in) {                           \
        F(fold)(ND_OP_##id, F(fold_##id), height, width, out, in);                                 \
    }

#if KIND == INTEGER_KIND
/* A sum of bools, without a cast. Bytes count faster, so they do as far as they can. */
static void F(count)(int64_t height, int64_t width, void *out, const void *in) {
    typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
    const uint8_t *next = in;
    for (int64_t row = 0; row < height; row++) {
        const uint8_t *end = next + width;
        int64_t total = 0;
        while (end - next >= 2 * VECTOR_BYTES) {
            int64_t pairs = nd_min((end - next) / (2 * VECTOR_BYTES), 127);
            bytes zeros[2] = {{0}};
            for (int64_t i = 0; i < pairs; i++)
                for (int k = 0; k < 2; k++, next += VECTOR_BYTES)
                    zeros[k] -= (bytes)(*(const bytes *)next == 0);
            zeros[0] += zeros[1];
            uint16_t sum = 0;
            for (int lane = 0; lane < VECTOR_BYTES; lane++)
                sum += zeros[0][lane];
            total += pairs * 2 * VECTOR_BYTES - sum;
        }
        uint8_t rest = 0;
        for (; next < end; next++)
            rest += *next != 0;
        ((T *)out)[row] = (T)(total + rest);
    }
}
#endif

DEFINE_FOLD(ADD)
DEFINE_FOLD(MULTIPLY)
DEFINE_FOLD(MAXIMUM)
DEFINE_FOLD(MINIMUM)

#undef LANES
