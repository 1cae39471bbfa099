#include "model/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

nd_status nd_shape_bytes(int ndim, const int64_t *shape, nd_dtype dtype, int64_t *nbytes) {
    char text[ND_SHAPE_TEXT];
    int64_t bytes = nd_dtype_size(dtype);
    bool empty = false;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 0)
            return nd_fail(ND_ERR_VALUE, "negative dimensions are not allowed: %s",
                           nd_shape_text(ndim, shape, text));
        /* An empty array needs strides too, so its other lengths must also multiply. */
        empty |= shape[axis] == 0;
        if (__builtin_mul_overflow(bytes, nd_max(shape[axis], 1), &bytes))
            return nd_fail(ND_ERR_VALUE, "array is too big: shape %s of %s",
                           nd_shape_text(ndim, shape, text), nd_dtypes[dtype].name);
    }
    *nbytes = empty ? 0 : bytes;
    return ND_OK;
}

bool nd_shape_broadcast(nd_shape *result, int ndim, const int64_t *shape) {
    int added = ndim - result->ndim;
    if (added > 0) {
        for (int axis = ndim - 1; axis >= 0; axis--)
            result->sizes[axis] = axis >= added ? result->sizes[axis - added] : 1;
        result->ndim = ndim;
    }
    int64_t *sizes = result->sizes + (result->ndim - ndim);
    for (int axis = 0; axis < ndim; axis++) {
        if (sizes[axis] == 1)
            sizes[axis] = shape[axis];
        else if (shape[axis] != 1 && shape[axis] != sizes[axis])
            return false;
    }
    return true;
}

const char *nd_shape_text(int ndim, const int64_t *shape, char text[ND_SHAPE_TEXT]) {
    int length = snprintf(text, ND_SHAPE_TEXT, "(");
    int axis = 0;
    for (; axis < ndim && length < ND_SHAPE_TEXT - 32; axis++)
        length += snprintf(text + length, ND_SHAPE_TEXT - length, "%s%" PRId64, axis ? ", " : "",
                           shape[axis]);
    const char *ending = axis < ndim ? ", ..." : "";
    snprintf(text + length, ND_SHAPE_TEXT - length, "%s)", ndim == 1 ? "," : ending);
    return text;
}

void nd_strides_dense(int ndim, const int64_t *shape, const int *order, int64_t itemsize,
                      int64_t *strides) {
    int64_t stride = itemsize;
    for (int place = ndim - 1; place >= 0; place--) {
        int axis = order ? order[place] : place;
        strides[axis] = stride;
        stride *= nd_max(shape[axis], 1);
    }
}

typedef enum { NO_OPINION, STAY_OUTSIDE, MOVE_INSIDE } preference;

/* Whether `axis`, now outside `other`, should be inside it. One operand against is enough. */
static preference prefer(const int64_t *shape, int count, const int64_t *const *strides, int axis,
                         int other) {
    preference result = NO_OPINION;
    if (shape[axis] == 1 || shape[other] == 1)
        return result;
    for (int i = 0; i < count; i++) {
        if (strides[i][axis] == 0 || strides[i][other] == 0)
            continue;
        if (nd_abs(strides[i][other]) <= nd_abs(strides[i][axis]))
            return STAY_OUTSIDE;
        result = MOVE_INSIDE;
    }
    return result;
}

void nd_strides_order(int ndim, const int64_t *shape, int count, const int64_t *const *strides,
                      int *order) {
    for (int axis = ndim - 1; axis >= 0; axis--) {
        int place = axis;
        for (int inner = axis + 1; inner < ndim; inner++) {
            preference verdict = prefer(shape, count, strides, axis, order[inner]);
            if (verdict == STAY_OUTSIDE)
                break;
            if (verdict == MOVE_INSIDE)
                place = inner;
        }
        for (int moved = axis; moved < place; moved++)
            order[moved] = order[moved + 1];
        order[place] = axis;
    }
}

bool nd_strides_broadcast(int ndim, const int64_t *shape, const int64_t *strides, int to_ndim,
                          const int64_t *to, int64_t *result) {
    int added = to_ndim - ndim;
    if (added < 0)
        return false;
    for (int axis = 0; axis < to_ndim; axis++) {
        int64_t length = axis < added ? 1 : shape[axis - added];
        if (length != 1 && length != to[axis])
            return false;
        result[axis] = length == 1 ? 0 : strides[axis - added];
    }
    return true;
}

bool nd_strides_reshape(int ndim, const int64_t *shape, const int64_t *strides, int64_t itemsize,
                        int to_ndim, const int64_t *to, int64_t *result) {
    if (nd_is_c_contiguous(ndim, shape, strides, itemsize)) {
        nd_strides_dense(to_ndim, to, NULL, itemsize, result);
        return true;
    }
    /* From the inside out, each new axis is cut from a run of evenly spaced old elements. */
    int old = ndim - 1;
    int64_t run = 1;
    int64_t stride = itemsize;
    for (int axis = to_ndim - 1; axis >= 0; axis--) {
        for (; run % to[axis] != 0; old--) {
            if (shape[old] == 1)
                continue;
            if (run == 1)
                stride = strides[old];
            else if (strides[old] != stride * run)
                return false;
            run *= shape[old];
        }
        result[axis] = stride;
        stride *= to[axis];
        run /= to[axis];
    }
    return true;
}

static bool is_contiguous(int ndim, const int64_t *shape, const int64_t *strides, int64_t itemsize,
                          int first, int step) {
    int64_t expected = itemsize;
    bool contiguous = true;
    for (int i = 0, axis = first; i < ndim; i++, axis += step) {
        contiguous &= shape[axis] == 1 || strides[axis] == expected;
        expected *= shape[axis];
    }
    return contiguous || expected == 0;
}

bool nd_is_c_contiguous(int ndim, const int64_t *shape, const int64_t *strides, int64_t itemsize) {
    return is_contiguous(ndim, shape, strides, itemsize, ndim - 1, -1);
}

bool nd_is_f_contiguous(int ndim, const int64_t *shape, const int64_t *strides, int64_t itemsize) {
    return is_contiguous(ndim, shape, strides, itemsize, 0, 1);
}
