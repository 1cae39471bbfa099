/* The inner loops of sparse products: one set for each dtype, index type and instruction set. */
#pragma once

#include "model/sparse.h"

/* An nd_sparse_product's inputs, at their addresses. */
typedef struct {
    const void *values, *targets, *sources, *dense;
    int64_t target_rows, source_rows, width;
} nd_sparse_inputs;

/* A place in a compressed matrix: so many rows are complete, and so many entries are done. */
typedef struct {
    int64_t row, entry;
} nd_sparse_place;

/* The rows of an output from `low` up to, not including, `high`. */
typedef struct {
    int64_t low, high;
} nd_sparse_band;

/* Adds the entries between two places to those of their targets that are in the band. With a width
 * of 1 the band must be the whole output. */
typedef void nd_sparse_scatter(const nd_sparse_inputs *in, nd_sparse_place from, nd_sparse_place to,
                               nd_sparse_band band, void *out);

typedef struct {
    /* Sums the entries between two places. Rows that end there are stored in `out`, and the start
     * of the next in `carry`. */
    void (*gather)(const nd_sparse_inputs *in, nd_sparse_place from, nd_sparse_place to, void *out,
                   void *carry);
    nd_sparse_scatter *scatter_groups, *scatter_entries;
} nd_sparse_loops;

/* By dtype, and by whether indices are int64. */
typedef const nd_sparse_loops *nd_sparse_table[ND_DTYPE_COUNT][2];

extern const nd_sparse_table nd_sparse_baseline, nd_sparse_avx2;
