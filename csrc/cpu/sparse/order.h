/* Reordering the entries of sparse matrices on the host. Long work gives up the host lock.
 *
 * All index vectors of a call are int64 if `wide`, else int32, and that type can count their
 * elements. Values have 4, 8 or 16 bytes. Inputs may hold anything, and may even change meanwhile.
 */
#pragma once

#include "model/ops.h"

/* Entries in groups: group i has those from bounds[i] up to bounds[i + 1]. */
typedef struct {
    int64_t entries, groups; /* there is a group if there is an entry */
    void *bounds, *keys, *values;
} nd_groups;

/* Writes the group of each entry to `keys`. */
void nd_cpu_expand_bounds(const nd_groups *groups, bool wide);

/* A stable counting sort by `by`, which has a group for each entry. Writes to->bounds, and those of
 * the keys and values that `from` has. */
void nd_cpu_group_entries(const void *by, const nd_groups *from, const nd_groups *to, bool wide,
                          int value_size);

/* Merges two sets of groups by key, into room for all their entries. Each entry appears once, and
 * shares its place with one of the other side that has its key, provided that groups are sorted.
 * Values are joined by `combine`, with zero for one that is absent. */
void nd_cpu_merge_groups(const nd_groups *a, const nd_groups *b, const nd_groups *to, bool wide,
                         nd_dtype dtype, nd_opcode combine);

/* For each group i, writes the sum of its values whose key is i + offset to `sums`. */
void nd_cpu_sum_diagonal(const nd_groups *from, int64_t offset, void *sums, bool wide,
                         nd_dtype dtype);
