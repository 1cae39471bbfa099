/* The loops of the sources for elements as wide as R. Consecutive positions use all of each block.
 * Any others are made one to a block, with the same values. */

typedef R T __attribute__((vector_size(VECTOR_BYTES)));
typedef SIGNED_BITS MASK __attribute__((vector_size(VECTOR_BYTES)));
typedef UNSIGNED_BITS UNSIGNED __attribute__((vector_size(VECTOR_BYTES)));

INLINE T F(roots)(T a) {
    for (int lane = 0; lane < VECTOR_BYTES / (int)sizeof(R); lane++)
        a[lane] = sqrt(a[lane]);
    return a;
}

#include "model/scalar_sources.inc"

#define PER_BLOCK (128 / BITS)
#define PER_VECTOR (LANES * PER_BLOCK)
/* Vectors of blocks that are made side by side, since each round waits for the one before. */
#define CHAINS 3
#define SHORTEST_RUN 8
#define APART_BATCH (8 * CHAINS * LANES)

/* A block's elements, in the places of its bits. */
INLINE F(block) F(transform)(nd_draw draw, F(block) block) {
    UNSIGNED first = (UNSIGNED)block.first, second = (UNSIGNED)block.second;
    if (draw == ND_DRAW_UNIFORM)
        return (F(block)){(wide)F(uniform)(first), (wide)F(uniform)(second)};
    if (draw == ND_DRAW_EXPONENTIAL)
        return (F(block)){(wide)F(exponential)(first), (wide)F(exponential)(second)};
    if (draw == ND_DRAW_BITS)
        return block;
    F(pair) pair = F(normal_pair)(first, second);
    return (F(block)){(wide)pair.first, (wide)pair.second};
}

INLINE void F(mix_all)(int chains, wide key, F(counter) * counters) {
    UNROLLED
    for (unsigned round = 0; round < 10; round++) {
        UNROLLED
        for (int i = 0; i < chains; i++)
            counters[i] = F(mix)(counters[i], key, round);
    }
}

INLINE void F(make_vectors)(nd_draw draw, int chains, wide key, wide stream, uint64_t block,
                            R *out) {
    F(counter) counters[CHAINS];
    UNROLLED
    for (int i = 0; i < chains; i++)
        counters[i] = F(counter_at)(stream, block + ((wide){BLOCK_ORDER} + (uint64_t)i * LANES));
    F(mix_all)(chains, key, counters);
    UNROLLED
    for (int i = 0; i < chains; i++, out += PER_VECTOR) {
        F(block) made = F(transform)(draw, F(packed)(counters[i]));
        wide lower = SHUFFLE_TWO(signed_wide, made.first, made.second, LOWER);
        wide upper = SHUFFLE_TWO(signed_wide, made.first, made.second, UPPER);
        memcpy(out, &lower, sizeof lower);
        memcpy(out + PER_VECTOR / 2, &upper, sizeof upper);
    }
}

INLINE void F(make_run)(nd_draw draw, wide key, wide stream, uint64_t position, int64_t count,
                        R *out) {
    while (count > 0) {
        int64_t skipped = (int64_t)(position % PER_BLOCK);
        int64_t made = 0;
        for (; !skipped && made + CHAINS * PER_VECTOR <= count; made += CHAINS * PER_VECTOR) {
            uint64_t block = (position + made) / PER_BLOCK;
            F(make_vectors)(draw, CHAINS, key, stream, block, out + made);
        }
        if (made == 0) {
            R part[PER_VECTOR];
            F(make_vectors)(draw, 1, key, stream, position / PER_BLOCK, part);
            made = nd_min(count, PER_VECTOR - skipped);
            memcpy(out, part + skipped, made * sizeof(R));
        }
        position += made;
        out += made;
        count -= made;
    }
}

/* Puts the element of each position in its place, in the low bits. */
INLINE void F(make_each)(nd_draw draw, wide key, wide stream, wide *positions) {
    F(counter) counters[CHAINS];
    UNROLLED
    for (int i = 0; i < CHAINS; i++)
        counters[i] = F(counter_at)(stream, positions[i] / PER_BLOCK);
    F(mix_all)(CHAINS, key, counters);
    UNROLLED
    for (int i = 0; i < CHAINS; i++) {
        F(block) made = F(transform)(draw, F(packed)(counters[i]));
        wide own = choose(-(positions[i] / (PER_BLOCK / 2) & 1), made.second, made.first);
        positions[i] = own >> positions[i] % (PER_BLOCK / 2) * 32;
    }
}

INLINE void F(make_apart)(nd_draw draw, wide key, wide stream, nd_patch patch, R *out) {
    uint64_t row = (uintptr_t)patch.start;
    int64_t column = 0;
    for (int64_t left = patch.height * patch.width; left > 0; left -= APART_BATCH) {
        union {
            wide vectors[APART_BATCH / LANES];
            uint64_t lanes[APART_BATCH];
        } batch;
        int64_t count = nd_min(left, APART_BATCH);
        for (int64_t filled = 0; filled < count + CHAINS * LANES && filled < APART_BATCH;) {
            int64_t run = nd_min(patch.width - column, APART_BATCH - filled);
            uint64_t position = row + column * patch.across;
            for (int64_t i = 0; i < run; i++, position += patch.across)
                batch.lanes[filled + i] = position;
            filled += run;
            column = column + run == patch.width ? 0 : column + run;
            row += column == 0 ? patch.down : 0;
        }
        for (int64_t i = 0; i * LANES < count; i += CHAINS)
            F(make_each)(draw, key, stream, &batch.vectors[i]);
        for (int64_t i = 0; i < count; i++, out++)
            memcpy(out, &(UNSIGNED_BITS){batch.lanes[i]}, sizeof(R));
    }
}

#define DEFINE_SOURCE(id)                                                                          \
    static void F(source_##id)(const nd_patch *patch, uint64_t key, uint64_t stream, void *out) {  \
        if (patch->across != 1 || (patch->height > 1 && patch->width < SHORTEST_RUN)) {            \
            F(make_apart)(ND_DRAW_##id, WIDE_K(key), WIDE_K(stream), *patch, out);                 \
            return;                                                                                \
        }                                                                                          \
        for (int64_t row = 0; row < patch->height; row++)                                          \
            F(make_run)                                                                            \
        (ND_DRAW_##id, WIDE_K(key), WIDE_K(stream), (uintptr_t)patch->start + row * patch->down,   \
         patch->width, (R *)out + row * patch->width);                                             \
    }

#if BITS == 64
DEFINE_SOURCE(BITS)
#endif
DEFINE_SOURCE(UNIFORM)
DEFINE_SOURCE(EXPONENTIAL)
DEFINE_SOURCE(NORMAL)
