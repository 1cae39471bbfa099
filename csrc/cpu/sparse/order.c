/* Each routine is written once, for a constant `wide`. */
#include "cpu/sparse/order.h"

#include <string.h>

#include "cpu/sparse/index.h"

INLINE void put(void *vector, int64_t i, bool wide, int64_t value) {
    if (wide)
        ((int64_t *)vector)[i] = value;
    else
        ((int32_t *)vector)[i] = (int32_t)value;
}

INLINE int64_t get(const void *vector, int64_t i, bool wide) {
    return wide ? ((const int64_t *)vector)[i] : ((const int32_t *)vector)[i];
}

/* Counts make each bound the end of its group, and placing entries from the last makes it the
 * start. With nothing to place, each is counted one group later instead. */
INLINE void group_entries(nd_grouping g, bool wide) {
    memset(g.bounds, 0, (g.groups + 1) * (wide ? sizeof(int64_t) : sizeof(int32_t)));
    int shift = g.carried == 0;
    for (int64_t entry = 0; entry < g.entries; entry++) {
        int64_t group = read_index(g.keys, entry, wide, g.groups - 1) + shift;
        put(g.bounds, group, wide, get(g.bounds, group, wide) + 1);
    }
    for (int64_t group = 0, total = 0; group <= g.groups; group++) {
        total += get(g.bounds, group, wide);
        put(g.bounds, group, wide, total);
    }
    for (int64_t entry = g.entries - 1; entry >= 0 && g.carried > 0; entry--) {
        int64_t group = read_index(g.keys, entry, wide, g.groups - 1);
        int64_t place = nd_max(get(g.bounds, group, wide) - 1, 0);
        put(g.bounds, group, wide, place);
        for (int i = 0; i < ND_MOST_CARRIED && i < g.carried; i++)
            put(g.to[i], place, wide, get(g.from[i], entry, wide));
    }
}

void nd_cpu_group_entries(const nd_grouping *grouping) {
    if (grouping->wide)
        group_entries(*grouping, true);
    else
        group_entries(*grouping, false);
}

/* Without a branch on which side comes next, since that cannot be foreseen. */
INLINE void merge_rows(nd_merging m, bool wide) {
    int64_t a = 0;
    int64_t b = 0;
    int64_t merged = 0;
    put(m.bounds, 0, wide, 0);
    for (int64_t row = 1; row <= m.rows; row++) {
        int64_t a_end = read_index(m.a.bounds, row, wide, m.a.entries);
        int64_t b_end = read_index(m.b.bounds, row, wide, m.b.entries);
        for (; (a < a_end) | (b < b_end); merged++) {
            /* A side that is used up has the greatest key. */
            uint64_t a_key = read_index(m.a.keys, nd_min(a, m.a.entries - 1), wide, INT64_MAX);
            uint64_t b_key = read_index(m.b.keys, nd_min(b, m.b.entries - 1), wide, INT64_MAX);
            a_key |= -(uint64_t)(a >= a_end);
            b_key |= -(uint64_t)(b >= b_end);
            int64_t takes_a = a_key <= b_key;
            int64_t takes_b = b_key <= a_key;
            put(m.keys, merged, wide, (int64_t)(a_key < b_key ? a_key : b_key));
            put(m.a.places, merged, wide, a | (takes_a - 1));
            put(m.b.places, merged, wide, b | (takes_b - 1));
            a += takes_a;
            b += takes_b;
        }
        put(m.bounds, row, wide, merged);
    }
}

void nd_cpu_merge_rows(const nd_merging *merging) {
    if (merging->wide)
        merge_rows(*merging, true);
    else
        merge_rows(*merging, false);
}
