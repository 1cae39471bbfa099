/* Shapes and strides. Strides and offsets count bytes, and are multiples of the item size. */
#pragma once

#include "base/status.h"
#include "model/dtype.h"

#define ND_MAX_RANK 32

/* A matrix product loops over one axis more than its operands have. */
#define ND_MAX_LOOPS (ND_MAX_RANK + 1)

/* A set of axes: bit i stands for axis i. */
typedef uint64_t nd_axes;

typedef struct {
    int ndim;
    int64_t sizes[ND_MAX_RANK];
} nd_shape;

static inline int64_t nd_shape_size(int ndim, const int64_t *shape) {
    int64_t size = 1;
    for (int axis = 0; axis < ndim; axis++)
        size *= shape[axis];
    return size;
}

/* Whether the first `count` entries agree. Inline, since `count` is nearly always 1 or 2. */
static inline bool nd_dims_equal(int count, const int64_t *a, const int64_t *b) {
    for (int axis = 0; axis < count; axis++)
        if (a[axis] != b[axis])
            return false;
    return true;
}

/* ND_ERR_VALUE for a negative length, or for more bytes than an address can count. */
nd_status nd_shape_bytes(int ndim, const int64_t *shape, nd_dtype dtype, int64_t *nbytes);

/* Widens `result` to take in `shape`. False, with `result` spoiled, if they do not broadcast. */
bool nd_shape_broadcast(nd_shape *result, int ndim, const int64_t *shape);

/* Writes "(2, 3)" for a message, and returns `text`. */
#define ND_SHAPE_TEXT 200
const char *nd_shape_text(int ndim, const int64_t *shape, char text[ND_SHAPE_TEXT]);

/* Strides without gaps, with axes nested as in `order`, outermost first; NULL is C order. */
void nd_strides_dense(int ndim, const int64_t *shape, const int *order, int64_t itemsize,
                      int64_t *strides);

/* NumPy's order "K": the nesting of axes, outermost first, that suits `count` operands, each
 * given by its strides over `shape`. Where they disagree or do not care, it is C order. */
void nd_strides_order(int ndim, const int64_t *shape, int count, const int64_t *const *strides,
                      int *order);

/* Strides that read an array as if it had the shape `to`. False if it does not broadcast to it.
 * Axes of length one get stride zero. */
bool nd_strides_broadcast(int ndim, const int64_t *shape, const int64_t *strides, int to_ndim,
                          const int64_t *to, int64_t *result);

/* Strides that give the same elements, in C order, the shape `to`. False if there are none. */
bool nd_strides_reshape(int ndim, const int64_t *shape, const int64_t *strides, int64_t itemsize,
                        int to_ndim, const int64_t *to, int64_t *result);

bool nd_is_c_contiguous(int ndim, const int64_t *shape, const int64_t *strides, int64_t itemsize);
bool nd_is_f_contiguous(int ndim, const int64_t *shape, const int64_t *strides, int64_t itemsize);

/* Elements somewhere in memory. */
typedef struct {
    int ndim;
    const int64_t *shape;
    const int64_t *strides;
    int64_t offset;
    int64_t itemsize;
} nd_region;

/* Bytes from `low` up to, not including, `high`. */
typedef struct {
    int64_t low, high;
} nd_extent;

/* The bytes from a region's first to its last; none if it is empty. */
nd_extent nd_region_extent(const nd_region *region);

/* False only if the two certainly share no byte. Sees through interleaving, as between the
 * columns of a matrix. */
bool nd_regions_may_overlap(const nd_region *a, const nd_region *b);

/* False only if no two elements of the region share a byte. */
bool nd_region_may_repeat(const nd_region *region);
