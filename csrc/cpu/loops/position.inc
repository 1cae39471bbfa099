/* The loops of T for reductions that yield a position. */

#define SEARCH_BLOCK 64

/* Truths are ints here, and joined bitwise so that there is no branch. */
INLINE int F(is_nan)(T a) {
    return F(element_ISNAN)(a, 0, 0);
}

/* Whether `a` is chosen over `b` even when it comes later. */
INLINE int F(beats)(nd_opcode op, T a, T b) {
    int further = op == ND_OP_MAXIMUM ? F(element_GREATER)(a, b, 0) : F(element_LESS)(a, b, 0);
    return (further | F(is_nan)(a)) & !F(is_nan)(b);
}

/* The first place of `extreme`, which is a NaN if the row has one. */
INLINE int64_t F(find)(int64_t width, const T *row, T extreme) {
    int64_t start = 0;
    for (; start + SEARCH_BLOCK < width; start += SEARCH_BLOCK) {
        int matches = 0;
        for (int i = 0; i < SEARCH_BLOCK; i++)
            matches += (row[start + i] == extreme) | F(is_nan)(row[start + i]);
        if (matches)
            break;
    }
    /* A minimum, since an early exit would be mispredicted once a row. */
    int length = (int)nd_min(width - start, SEARCH_BLOCK);
    unsigned first = SEARCH_BLOCK;
    for (int i = 0; i < length; i++) {
        unsigned differs = (row[start + i] != extreme) & !F(is_nan)(row[start + i]);
        unsigned place = i + differs * SEARCH_BLOCK;
        first = place < first ? place : first;
    }
    return start + first;
}

static void F(seek)(nd_opcode op, int64_t height, int64_t width, nd_leaders leaders, const T *in,
                    const T *folds, int64_t position) {
    T *values = leaders.values;
    for (int64_t row = 0; row < height; row++) {
        if (values && !F(beats)(op, folds[row], values[row]))
            continue;
        leaders.positions[row] = position + F(find)(width, in + row * width, folds[row]);
        if (values)
            values[row] = folds[row];
    }
}

INLINE void F(challenge)(nd_opcode op, int64_t count, nd_leaders leaders, const T *in,
                         int64_t position) {
    T *values = leaders.values;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        T rival = in[i], leader = values[i];
        int64_t wins = -(int64_t)F(beats)(op, rival, leader);
        leaders.positions[i] ^= (leaders.positions[i] ^ position) & wins;
        values[i] = F(combine)(op, leader, rival);
    }
}

INLINE void F(merge)(nd_opcode op, int64_t count, nd_leaders leaders, nd_leaders others) {
    T *values = leaders.values;
    const T *rivals = others.values;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        T rival = rivals[i], leader = values[i];
        int64_t own = leaders.positions[i], other = others.positions[i];
        bool wins = F(beats)(op, rival, leader) | ((other < own) & !F(beats)(op, leader, rival));
        leaders.positions[i] = own ^ ((own ^ other) & -(int64_t)wins);
        values[i] = F(combine)(op, leader, rival);
    }
}

#define DEFINE_POSITION_0(id, op)
#define DEFINE_POSITION_1(id, op)                                                                  \
    static void F(seek_##id)(int64_t height, int64_t width, nd_leaders leaders, const void *in,    \
                             const void *folds, int64_t position) {                                \
        F(seek)(op, height, width, leaders, in, folds, position);                                  \
    }                                                                                              \
    static void F(challenge_##id)(int64_t count, nd_leaders leaders, const void *in,               \
                                  int64_t position) {                                              \
        F(challenge)(op, count, leaders, in, position);                                            \
    }                                                                                              \
    static void F(merge_##id)(int64_t count, nd_leaders leaders, nd_leaders others) {              \
        F(merge)(op, count, leaders, others);                                                      \
    }

#define ND_REDUCTION(id, name, combine, yields_position)                                           \
    JOIN(DEFINE_POSITION, yields_position)(id, ND_OP_##combine)
#include "model/reductions.def"
