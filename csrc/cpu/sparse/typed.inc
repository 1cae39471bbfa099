/* The sparse loops for one dtype, whose elements are PARTS numbers of type R. `wide` says that
 * indices are int64, and is a constant wherever these functions are inlined. */

typedef R F(vector) __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(R))));
#define LANES (VECTOR_BYTES / (int)sizeof(R))

INLINE void F(multiply_add)(R *sum, const R *a, const R *b) {
#if PARTS == 1
    sum[0] += a[0] * b[0];
#else
    sum[0] += a[0] * b[0] - a[1] * b[1];
    sum[1] += a[0] * b[1] + a[1] * b[0];
#endif
}

/* The same for one element `a` and a vector of elements at `b`. */
INLINE F(vector) F(scale)(const R *a, const R *b) {
    F(vector) product = a[0] * *(const F(vector) *)b;
#if PARTS == 2
    F(vector) swapped, imaginary;
    for (int lane = 0; lane < LANES; lane++) {
        swapped[lane] = b[lane ^ 1];
        imaginary[lane] = lane & 1 ? a[1] : -a[1];
    }
    product += imaginary * swapped;
#endif
    return product;
}

/* The row of the dense operand that an entry names. */
INLINE const R *F(source)(const nd_sparse_inputs *in, int64_t entry, bool wide) {
    int64_t row = read_index(in->sources, entry, wide, in->source_rows - 1);
    return (const R *)in->dense + row * in->width * PARTS;
}

INLINE const R *F(value)(const nd_sparse_inputs *in, int64_t entry) {
    return (const R *)in->values + entry * PARTS;
}

INLINE void F(prefetch)(const nd_sparse_inputs *in, const void *indices, int64_t entry, bool wide) {
    __builtin_prefetch(F(value)(in, entry + ENTRIES_AHEAD));
    __builtin_prefetch((const char *)indices + (entry + ENTRIES_AHEAD) * (wide ? 8 : 4));
}

/* Sums entries for `count` columns from the number `at` of a row on. */
INLINE void F(sum_columns)(const nd_sparse_inputs *in, int64_t entry, int64_t end, bool wide,
                           int64_t at, int count, R *out) {
    R sums[LANES] = {0};
    for (; entry < end; entry++) {
        const R *source = F(source)(in, entry, wide) + at;
        for (int i = 0; i < count * PARTS; i += PARTS)
            F(multiply_add)(sums + i, F(value)(in, entry), source + i);
    }
    for (int i = 0; i < count * PARTS; i++)
        out[at + i] = sums[i];
}

/* Likewise for `count` vectors. */
INLINE void F(sum_vectors)(const nd_sparse_inputs *in, int64_t entry, int64_t end, bool wide,
                           int64_t at, int count, R *out) {
    F(vector) sums[BLOCK_VECTORS];
    for (int i = 0; i < count; i++)
        sums[i] = (F(vector)){0};
    for (; entry < end; entry++) {
        const R *source = F(source)(in, entry, wide) + at;
        for (int64_t i = 0; i < count; i++)
            sums[i] += F(scale)(F(value)(in, entry), source + i * LANES);
    }
    for (int i = 0; i < count; i++)
        ((F(vector) *)(out + at))[i] = sums[i];
}

/* Covers a row with the widest blocks that fit, of which the last overlaps the one before. */
INLINE void F(sum_wide_row)(const nd_sparse_inputs *in, int64_t entry, int64_t end, bool wide,
                            R *out) {
    const int64_t numbers = in->width * PARTS;
    const int64_t lanes = LANES;
    for (int64_t at = 0; at < numbers;) {
        int64_t left = numbers - at;
        if (left >= BLOCK_VECTORS * lanes) {
            F(sum_vectors)(in, entry, end, wide, at, BLOCK_VECTORS, out);
            at += BLOCK_VECTORS * lanes;
        } else if (left > 2 * lanes && numbers >= 4 * lanes) {
            F(sum_vectors)(in, entry, end, wide, nd_min(at, numbers - 4 * lanes), 4, out);
            at += 4 * lanes;
        } else if (left > lanes && numbers >= 2 * lanes) {
            F(sum_vectors)(in, entry, end, wide, nd_min(at, numbers - 2 * lanes), 2, out);
            at += 2 * lanes;
        } else if (numbers >= lanes) {
            F(sum_vectors)(in, entry, end, wide, nd_min(at, numbers - lanes), 1, out);
            at += lanes;
        } else if (lanes > 4 * PARTS && numbers >= 4 * PARTS) {
            F(sum_columns)(in, entry, end, wide, nd_min(at, numbers - 4 * PARTS), 4, out);
            at += 4 * PARTS;
        } else if (lanes > 2 * PARTS) {
            F(sum_columns)(in, entry, end, wide, nd_min(at, numbers - 2 * PARTS), 2, out);
            at += 2 * PARTS;
        }
    }
}

/* Sums entries with a vector, and returns the next. Rows are often so short that each instruction
 * outside the loop counts. */
INLINE int64_t F(sum_thin_row)(const nd_sparse_inputs *in, int64_t entry, int64_t end, bool wide,
                               R *out) {
    R sums[CHAINS][PARTS] = {{0}};
    if (__builtin_expect(entry + LONG_ROW <= end, 0)) {
        for (; entry + CHAINS <= end; entry += CHAINS)
            for (int i = 0; i < CHAINS; i++)
                F(multiply_add)(sums[i], F(value)(in, entry + i), F(source)(in, entry + i, wide));
        for (int part = 0; part < PARTS; part++)
            sums[0][part] = (sums[0][part] + sums[1][part]) + (sums[2][part] + sums[3][part]);
    }
    for (; entry < end; entry++)
        F(multiply_add)(sums[0], F(value)(in, entry), F(source)(in, entry, wide));
    for (int part = 0; part < PARTS; part++)
        out[part] = sums[0][part];
    return entry;
}

INLINE int64_t F(sum_row)(const nd_sparse_inputs *in, int64_t entry, int64_t end, bool wide,
                          R *out) {
    if (in->width == 1)
        return F(sum_thin_row)(in, entry, end, wide, out);
    F(sum_wide_row)(in, entry, end, wide, out);
    return nd_max(entry, end);
}

/* The inputs come by value, so that no store can change them, and a small width is a constant. */
INLINE void F(gather)(nd_sparse_inputs in, nd_sparse_place from, nd_sparse_place to, bool wide,
                      R *out, R *carry) {
    int64_t entry = from.entry;
    for (int64_t row = from.row; row < to.row; row++) {
        int64_t end = row_end(in.targets, row, wide, to);
        F(prefetch)(&in, in.sources, entry, wide);
        entry = F(sum_row)(&in, entry, end, wide, out + row * in.width * PARTS);
    }
    F(sum_row)(&in, entry, to.entry, wide, carry);
}

INLINE void F(scatter_entry)(const nd_sparse_inputs *in, int64_t entry, const R *source, bool wide,
                             nd_sparse_band band, R *out) {
    int64_t row = read_index(in->targets, entry, wide, in->target_rows - 1);
    if (in->width > 1 && (row < band.low || row >= band.high))
        return;
    const int64_t numbers = in->width * PARTS;
    R *target = out + row * numbers;
    const R value[] = {F(value)(in, entry)[0], F(value)(in, entry)[PARTS - 1]};
    int64_t at = 0;
    for (; in->width > 1 && at + LANES <= numbers; at += LANES)
        *(F(vector) *)(target + at) += F(scale)(value, source + at);
    for (int i = 0; i < LANES && at + i < numbers; i += PARTS)
        F(multiply_add)(target + at + i, value, source + at + i);
}

INLINE void F(scatter_groups)(nd_sparse_inputs in, nd_sparse_place from, nd_sparse_place to,
                              bool wide, nd_sparse_band band, R *restrict out) {
    int64_t entry = from.entry;
    for (int64_t row = from.row; row <= nd_min(to.row, in.source_rows - 1); row++) {
        const R *source = (const R *)in.dense + row * in.width * PARTS;
        F(prefetch)(&in, in.targets, entry, wide);
        for (int64_t end = row_end(in.sources, row, wide, to); entry < end; entry++)
            F(scatter_entry)(&in, entry, source, wide, band, out);
    }
}

INLINE void F(scatter_entries)(nd_sparse_inputs in, nd_sparse_place from, nd_sparse_place to,
                               bool wide, nd_sparse_band band, R *restrict out) {
    for (int64_t entry = from.entry; entry < to.entry; entry++)
        F(scatter_entry)(&in, entry, F(source)(&in, entry, wide), wide, band, out);
}

/* The calls differ in what the compiler knows about the width. */
#define FOR_ANY_WIDTH(loop, ...)                                                                   \
    if (in->width == 1)                                                                            \
        F(loop)(with_width(*in, 1), from, to, __VA_ARGS__);                                        \
    else if (PARTS == 1 && in->width == 2)                                                         \
        F(loop)(with_width(*in, 2), from, to, __VA_ARGS__);                                        \
    else if (PARTS == 1 && in->width == 3)                                                         \
        F(loop)(with_width(*in, 3), from, to, __VA_ARGS__);                                        \
    else                                                                                           \
        F(loop)(*in, from, to, __VA_ARGS__)

#define SPAN const nd_sparse_inputs *in, nd_sparse_place from, nd_sparse_place to
#define DEFINE_LOOPS(name, wide)                                                                   \
    static void F(name##_gather)(SPAN, void *out, void *carry) {                                   \
        FOR_ANY_WIDTH(gather, wide, out, carry);                                                   \
    }                                                                                              \
    static void F(name##_groups)(SPAN, nd_sparse_band band, void *out) {                           \
        FOR_ANY_WIDTH(scatter_groups, wide, band, out);                                            \
    }                                                                                              \
    static void F(name##_entries)(SPAN, nd_sparse_band band, void *out) {                          \
        FOR_ANY_WIDTH(scatter_entries, wide, band, out);                                           \
    }                                                                                              \
    static const nd_sparse_loops F(name) = {F(name##_gather), F(name##_groups), F(name##_entries)};

DEFINE_LOOPS(narrow, false)
DEFINE_LOOPS(wide, true)

#undef DEFINE_LOOPS
#undef SPAN
#undef FOR_ANY_WIDTH
#undef LANES
#undef PARTS
#undef R
#undef TYPE
