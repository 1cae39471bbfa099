/* How a kernel's indices are cut into tiles. The cuts depend on its shape, strides and nodes alone.
 *
 * A tile is `height` steps down one axis by `width` steps across another, and one index along the
 * rest; those at the far edges are smaller. A block is the tiles that cover the same rows. */
#pragma once

#include "model/kernel.h"

#define ND_NO_AXIS (-1)

typedef struct {
    int down, across; /* axes; without `down`, height is 1 */
    int64_t height, width;
    int widest;       /* the largest item size in the kernel */
    int widest_along; /* and among the values that vary along a row */
    /* Each tile holds complete rows, lying across it, or the kernel has no reduction. */
    bool whole_rows;
    int64_t counts[ND_MAX_LOOPS]; /* tiles along each axis */
    int64_t blocks, tiles_per_block;
    uint64_t streamed; /* bit i: operand i is best written past the cache */
} nd_tiling;

void nd_tiling_choose(const nd_kernel *kernel, nd_tiling *tiling);

/* Whether the node sums bools, for which there is a loop that needs no cast. */
static inline bool nd_node_counts(const nd_kernel *kernel, const nd_node *node) {
    const nd_node *term = &kernel->nodes[node->args[0]];
    return node->kind == ND_NODE_REDUCE && node->op == ND_REDUCE_SUM &&
           nd_dtype_is_integer(node->dtype) && term->kind == ND_NODE_CAST &&
           kernel->nodes[term->args[0]].dtype == ND_BOOL;
}

/* How many indices a tile spans along `axis`. */
static inline int64_t nd_tiling_span(const nd_tiling *tiling, int axis) {
    return axis == tiling->across ? tiling->width : axis == tiling->down ? tiling->height : 1;
}

/* Whether elements at these steps fill a tile's place without gaps. */
static inline bool nd_patch_is_dense(int64_t height, int64_t width, int64_t down, int64_t across,
                                     int size) {
    return (width == 1 || across == size) && (height == 1 || down == width * size);
}
