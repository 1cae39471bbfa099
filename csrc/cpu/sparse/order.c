/* Each routine is written once, for a constant `wide` and a constant size of values. */
#include "cpu/sparse/order.h"

#include <string.h>

#include "base/host.h"
#include "cpu/sparse/index.h"

#define LARGEST_VALUE 16
#define ENTRIES_WITHOUT_LOCK 50000
#define SHORT_GROUP 8
#define MERGED_AT_ONCE 256

#define FOR_SIZE(routine, wide, size, ...)                                                         \
    (size == 4   ? routine(__VA_ARGS__, wide, 4)                                                   \
     : size == 8 ? routine(__VA_ARGS__, wide, 8)                                                   \
                 : routine(__VA_ARGS__, wide, LARGEST_VALUE))
#define FOR_TYPES(routine, wide, size, ...)                                                        \
    (wide ? FOR_SIZE(routine, true, size, __VA_ARGS__)                                             \
          : FOR_SIZE(routine, false, size, __VA_ARGS__))

static const char zero[LARGEST_VALUE];

static void *unlock_for(int64_t entries) {
    return entries >= ENTRIES_WITHOUT_LOCK ? nd_host.unlock() : NULL;
}

static void lock_again(void *token) {
    if (token)
        nd_host.lock(token);
}

INLINE void put(void *vector, int64_t i, bool wide, int64_t value) {
    if (wide)
        ((int64_t *)vector)[i] = value;
    else
        ((int32_t *)vector)[i] = (int32_t)value;
}

INLINE int64_t get(const void *vector, int64_t i, bool wide) {
    return wide ? ((const int64_t *)vector)[i] : ((const int32_t *)vector)[i];
}

INLINE char *value_at(const void *values, int64_t i, int size) {
    return (char *)values + i * size;
}

/* Where a group ends that starts at `start`. */
INLINE int64_t group_end(const nd_groups *g, int64_t group, int64_t start, bool wide) {
    return nd_max(read_index(g->bounds, group + 1, wide, g->entries), start);
}

/* Lengths cannot be foreseen, so a group is written in whole runs, and the next overwrites what is
 * too much. */
INLINE void expand_bounds(nd_groups g, bool wide) {
    for (int64_t group = 0, entry = 0; group < g.groups; group++) {
        int64_t end = group + 1 < g.groups ? group_end(&g, group, entry, wide) : g.entries;
        if (end + SHORT_GROUP <= g.entries) {
            do {
                for (int i = 0; i < SHORT_GROUP; i++)
                    put(g.keys, entry + i, wide, group);
            } while ((entry += SHORT_GROUP) < end);
        }
        for (; entry < end; entry++)
            put(g.keys, entry, wide, group);
        entry = end;
    }
}

void nd_cpu_expand_bounds(const nd_groups *groups, bool wide) {
    void *token = unlock_for(groups->entries);
    if (wide)
        expand_bounds(*groups, true);
    else
        expand_bounds(*groups, false);
    lock_again(token);
}

/* Counts make each bound the end of its group, and placing entries from the last makes it the
 * start. With nothing to place, each is counted one group later instead. */
INLINE void group_entries(const void *by, nd_groups from, nd_groups to, bool wide, int size) {
    memset(to.bounds, 0, (to.groups + 1) * (wide ? sizeof(int64_t) : sizeof(int32_t)));
    bool places = from.values != NULL;
    for (int64_t entry = 0; entry < to.entries; entry++) {
        int64_t group = read_index(by, entry, wide, to.groups - 1) + !places;
        put(to.bounds, group, wide, get(to.bounds, group, wide) + 1);
    }
    for (int64_t group = 0, total = 0; group <= to.groups; group++) {
        total += get(to.bounds, group, wide);
        put(to.bounds, group, wide, total);
    }
    for (int64_t entry = to.entries - 1; entry >= 0 && places; entry--) {
        int64_t group = read_index(by, entry, wide, to.groups - 1);
        int64_t place = nd_max(get(to.bounds, group, wide) - 1, 0);
        put(to.bounds, group, wide, place);
        memcpy(value_at(to.values, place, size), value_at(from.values, entry, size), size);
        if (from.keys)
            put(to.keys, place, wide, get(from.keys, entry, wide));
    }
}

void nd_cpu_group_entries(const void *by, const nd_groups *from, const nd_groups *to, bool wide,
                          int value_size) {
    void *token = unlock_for(to->entries);
    FOR_TYPES(group_entries, wide, value_size, by, *from, *to);
    lock_again(token);
}

/* Pairs of values wait in the cache until there are enough for a vector loop. */
typedef struct {
    nd_groups to;
    nd_map_loop *combine;
    int64_t count;
    char *a, *b;
} merger;

INLINE void combine_last(const merger *m, int64_t count, int size) {
    m->combine(count, value_at(m->to.values, m->count - count, size), m->a, m->b, m->b, 0);
}

INLINE void emit(merger *m, int64_t key, const char *a, const char *b, bool wide, int size) {
    int64_t slot = m->count & (MERGED_AT_ONCE - 1);
    put(m->to.keys, m->count++, wide, key);
    memcpy(value_at(m->a, slot, size), a, size);
    memcpy(value_at(m->b, slot, size), b, size);
    if (__builtin_expect(slot == MERGED_AT_ONCE - 1, 0))
        combine_last(m, MERGED_AT_ONCE, size);
}

INLINE void merge_groups(nd_groups a, nd_groups b, merger m, bool wide, int size) {
    put(m.to.bounds, 0, wide, 0);
    for (int64_t group = 0, i = 0, k = 0; group < m.to.groups; group++) {
        int64_t a_end = group_end(&a, group, i, wide);
        int64_t b_end = group_end(&b, group, k, wide);
        while (i < a_end && k < b_end) {
            int64_t a_key = get(a.keys, i, wide);
            int64_t b_key = get(b.keys, k, wide);
            if (a_key < b_key)
                emit(&m, a_key, value_at(a.values, i++, size), zero, wide, size);
            else if (b_key < a_key)
                emit(&m, b_key, zero, value_at(b.values, k++, size), wide, size);
            else
                emit(&m, a_key, value_at(a.values, i++, size), value_at(b.values, k++, size), wide,
                     size);
        }
        for (; i < a_end; i++)
            emit(&m, get(a.keys, i, wide), value_at(a.values, i, size), zero, wide, size);
        for (; k < b_end; k++)
            emit(&m, get(b.keys, k, wide), zero, value_at(b.values, k, size), wide, size);
        put(m.to.bounds, group + 1, wide, m.count);
    }
    if (m.count % MERGED_AT_ONCE)
        combine_last(&m, m.count % MERGED_AT_ONCE, size);
}

void nd_cpu_merge_groups(const nd_groups *a, const nd_groups *b, const nd_groups *to, bool wide,
                         nd_dtype dtype, nd_opcode combine) {
    _Alignas(64) char pairs[2][MERGED_AT_ONCE * LARGEST_VALUE];
    merger m = {*to, nd_loops_for_op(combine, dtype), 0, pairs[0], pairs[1]};
    void *token = unlock_for(to->entries);
    FOR_TYPES(merge_groups, wide, nd_dtype_size(dtype), *a, *b, m);
    lock_again(token);
}

INLINE void sum_diagonal(nd_groups g, int64_t offset, void *sums, nd_map_loop *add, bool wide,
                         int size) {
    int64_t entry = read_index(g.bounds, 0, wide, g.entries);
    for (int64_t group = 0; group < g.groups; group++) {
        char *sum = value_at(sums, group, size);
        bool found = false;
        memcpy(sum, zero, size);
        for (int64_t end = group_end(&g, group, entry, wide); entry < end; entry++) {
            if (__builtin_expect(get(g.keys, entry, wide) != group + offset, 1))
                continue;
            const char *value = value_at(g.values, entry, size);
            if (found)
                add(1, sum, sum, value, value, 0);
            else
                memcpy(sum, value, size);
            found = true;
        }
    }
}

void nd_cpu_sum_diagonal(const nd_groups *from, int64_t offset, void *sums, bool wide,
                         nd_dtype dtype) {
    nd_map_loop *add = nd_loops_for_op(ND_OP_ADD, dtype);
    void *token = unlock_for(from->entries);
    FOR_TYPES(sum_diagonal, wide, nd_dtype_size(dtype), *from, offset, sums, add);
    lock_again(token);
}
