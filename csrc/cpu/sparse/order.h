/* Reordering the entries of sparse matrices on the host. Needs no host lock.
 *
 * All vectors of a call are int64 if `wide`, else int32, and that type can count their elements.
 * Inputs may hold anything, and may even change meanwhile. */
#pragma once

#include "base/util.h"

#define ND_MOST_CARRIED 2

typedef struct {
    bool wide;
    int64_t entries, groups; /* there is a group if there is an entry */
    const void *keys;
    void *bounds; /* groups + 1 */
    int carried;
    const void *from[ND_MOST_CARRIED];
    void *to[ND_MOST_CARRIED];
} nd_grouping;

/* A stable counting sort by keys from 0 to groups - 1. Writes where each group starts, and the
 * carried vectors in the new order. */
void nd_cpu_group_entries(const nd_grouping *grouping);

typedef struct {
    const void *bounds, *keys;
    int64_t entries;
    void *places; /* for each merged entry, its number here or -1 */
} nd_merge_side;

/* Both sides have entries. Outputs other than `bounds` have room for all of them. */
typedef struct {
    bool wide;
    int64_t rows;
    nd_merge_side a, b;
    void *bounds, *keys;
} nd_merging;

/* Merges two compressed matrices row by row. Each entry appears once, and shares its place with one
 * of the other side that has its key, provided that the rows are sorted. */
void nd_cpu_merge_rows(const nd_merging *merging);
