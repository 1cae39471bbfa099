/* The nd_fold_loop of T for each operation that a reduction combines with.
 *
 * A row is first combined into one bundle of lanes, and the bundles of many rows are then narrowed
 * together, so short rows vectorise too. No partial sum takes more than about twenty terms in
 * sequence, which keeps the error within the bound of kernel.h. */

#define BUNDLE_BYTES (VECTOR_BYTES < 32 ? VECTOR_BYTES : 32)
#define LANES ((int)(BUNDLE_BYTES / sizeof(T)))
#define LONG_ROW (128 * LANES)
#define ROWS_AT_ONCE 32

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
        T total = in[row * width];
        for (int64_t i = 1; i < width; i++)
            total = F(combine)(op, total, in[row * width + i]);
        out[row] = total;
    }
}

#if KIND == FLOAT_KIND

typedef T F(bundle) __attribute__((vector_size(BUNDLE_BYTES), aligned(sizeof(T)), may_alias));
typedef __typeof__((F(bundle)){0} < 0) F(mask);

INLINE F(bundle) F(select)(F(mask) mask, F(bundle) a, F(bundle) b) {
    return (F(bundle))((mask & (F(mask))a) | (~mask & (F(mask))b));
}

INLINE F(bundle) F(combine_bundles)(nd_opcode op, F(bundle) a, F(bundle) b) {
    if (op == ND_OP_ADD)
        return a + b;
    if (op == ND_OP_MULTIPLY)
        return a * b;
    return F(select)((op == ND_OP_MAXIMUM ? a > b : a < b) | (a != a), a, b);
}

INLINE F(bundle) F(combine_four)(nd_opcode op, const F(bundle) * in) {
    return F(combine_bundles)(op, F(combine_bundles)(op, in[0], in[1]),
                              F(combine_bundles)(op, in[2], in[3]));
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
    int rest = (int)((uint64_t)width % LANES);
    if (rest == 0)
        return total;
    /* The last bundle overlaps the one before, whose lanes must not count twice. */
    static const T ramp[] = {0, 1, 2, 3, 4, 5, 6, 7};
    F(bundle) last = *(const F(bundle) *)(row + width - LANES);
    return F(select)(*(const F(bundle) *)ramp >= (T)(LANES - rest),
                     F(combine_bundles)(op, total, last), total);
}

INLINE void F(fold_wide)(nd_opcode op, nd_fold_loop *self, int64_t height, int64_t width, T *out,
                         const T *in) {
    if (width < LANES) {
        F(fold_in_order)(op, height, width, out, in);
        return;
    }
    F(bundle) bundles[ROWS_AT_ONCE];
    T *lanes = (T *)bundles;
    for (int64_t first = 0; first < height; first += ROWS_AT_ONCE) {
        int64_t rows = nd_min(height - first, ROWS_AT_ONCE);
        for (int64_t row = 0; row < rows; row++)
            bundles[row] = F(bundle_row)(op, width, in + (first + row) * width);
        if (rows == 1) {
            for (int half = LANES / 2; half > 0; half /= 2)
                for (int lane = 0; lane < half; lane++)
                    lanes[lane] = F(combine)(op, lanes[lane], lanes[lane + half]);
            out[first] = lanes[0];
            continue;
        }
        for (int left = LANES / 2; left > 1; left /= 2)
            self(rows * left, 2, lanes, lanes);
        self(rows, 2, out + first, lanes);
    }
}

#elif KIND == COMPLEX_KIND

INLINE void F(fold_wide)(nd_opcode op, nd_fold_loop *self, int64_t height, int64_t width, T *out,
                         const T *in) {
    for (int64_t row = 0; row < height; row++, in += width) {
        T total = in[0];
        int64_t i = 1;
        for (; i + 8 <= width; i += 8) {
            T pairs[4];
            for (int k = 0; k < 4; k++)
                pairs[k] = F(combine)(op, in[i + 2 * k], in[i + 2 * k + 1]);
            T eight = F(combine)(op, F(combine)(op, pairs[0], pairs[1]),
                                 F(combine)(op, pairs[2], pairs[3]));
            total = F(combine)(op, total, eight);
        }
        for (; i < width; i++)
            total = F(combine)(op, total, in[i]);
        out[row] = total;
    }
}

#else

/* Integers may be combined in any order, so the compiler vectorises the plain loop. */
INLINE void F(fold_wide)(nd_opcode op, nd_fold_loop *self, int64_t height, int64_t width, T *out,
                         const T *in) {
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
        F(fold_wide)(op, self, height, width, out, in);
    }
}

#define DEFINE_FOLD(id)                                                                            \
    static __attribute__((noinline)) void F(fold_##id)(int64_t height, int64_t width, void *out,   \
                                                       const void *in) {                           \
        F(fold)(ND_OP_##id, F(fold_##id), height, width, out, in);                                 \
    }

DEFINE_FOLD(ADD)
DEFINE_FOLD(MULTIPLY)
DEFINE_FOLD(MAXIMUM)
DEFINE_FOLD(MINIMUM)

#undef LANES
