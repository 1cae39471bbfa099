/* Index arrays and masks become one array of offsets, by ordinary operations that fuse with the
 * gather. Indices are checked, and then clamped all the same: another thread, or NumPy, can change
 * them in between. A few indices on `cpu` are read only once, by a loop that does all of that. */
#include "python/indexing.h"

#include "cpu/indexing.h"
#include "model/trace.h"
#include "python/composing.h"

/* Up to these sizes, a loop here is quicker than a kernel. */
#define FEW_INDICES 4096
#define SMALL_MASK 131072

static PyObject *with_integer(nd_opcode op, PyObject *a, int64_t b) {
    return ndpy_chain(op, a, PyLong_FromLongLong(b), (ndpy_options){NULL, ND_INT64, Py_None});
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Takes the reference to `term`, which may be NULL. It counts items, and stays within the axis. */
static int add_term(ndpy_offsets *offsets, PyObject *term, int64_t length, int64_t stride) {
    int64_t last = nd_max(length - 1, 0);
    int64_t step = stride / offsets->itemsize;
    if (!term)
        return -1;
    *(stride < 0 ? &offsets->by.reach.low : &offsets->by.reach.high) += last * stride;
    offsets->by.grain = greatest_common_divisor(offsets->by.grain, nd_abs(step));
    if (offsets->sum) {
        const nd_view *a = &offsets->sum->view;
        const nd_view *b = &((ndpy_array *)term)->view;
        nd_shape shape = {0};
        char texts[2][ND_SHAPE_TEXT];
        if (!nd_shape_broadcast(&shape, a->ndim, a->shape) ||
            !nd_shape_broadcast(&shape, b->ndim, b->shape))
            PyErr_Format(PyExc_IndexError,
                         "shape mismatch: indexing arrays could not be broadcast together with "
                         "shapes %s %s",
                         nd_shape_text(a->ndim, a->shape, texts[0]),
                         nd_shape_text(b->ndim, b->shape, texts[1]));
        term = ndpy_chain(ND_OP_ADD, (PyObject *)offsets->sum, term, NDPY_TEMPORARY);
    }
    offsets->sum = (ndpy_array *)term;
    return term ? 0 : -1;
}

/* As add_term, for indices that are certain to be in range. */
static int add_safe(ndpy_offsets *offsets, PyObject *index, int64_t length, int64_t stride) {
    int64_t step = stride / offsets->itemsize;
    return add_term(offsets, step == 1 ? index : with_integer(ND_OP_MULTIPLY, index, step), length,
                    stride);
}

static int add_clamped(ndpy_offsets *offsets, PyObject *index, int64_t length, int64_t stride) {
    return add_safe(offsets, with_integer(ND_OP_CONFINE, index, nd_max(length - 1, 0)), length,
                    stride);
}

/* The elements of a contiguous array on `cpu` that has nothing pending; else NULL. */
static const void *few_at_hand(const nd_view *view, int64_t most) {
    const char *elements = nd_view_at_hand(view);
    return elements && nd_view_size(view) <= most && nd_view_is_c_contiguous(view) ? elements
                                                                                   : NULL;
}

/* False if an index is out of range. Has no branch, so that it vectorises. */
static inline bool scale(const void *from, bool wide, int64_t count, int64_t length, int64_t step,
                         int64_t *restrict to) {
    int64_t signs = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t place = wide ? ((const int64_t *)from)[i] : ((const int32_t *)from)[i];
        place += place >> 63 & length;
        signs |= place | (length - 1 - place);
        to[i] = place * step;
    }
    return signs >= 0;
}

/* False, with no exception, if the indices are left to the operations, errors and all. */
static bool scale_few(const nd_view *index, int64_t length, int64_t step, ndpy_array **term) {
    const void *from = few_at_hand(index, FEW_INDICES);
    bool wide = index->dtype == ND_INT64;
    if (!from || (!wide && index->dtype != ND_INT32))
        return false;
    *term =
        ndpy_array_new(index->storage->device, ND_INT64, index->ndim, index->shape, NULL, Py_None);
    if (!*term)
        return true;
    bool fits = nd_storage_allocate((*term)->view.storage) == ND_OK;
    int64_t *to = (int64_t *)(*term)->view.storage->host;
    int64_t count = nd_view_size(index);
    if (fits && wide && step == 1)
        fits = scale(from, true, count, length, 1, to);
    else if (fits)
        fits = scale(from, wide, count, length, step, to);
    if (!fits)
        Py_CLEAR(*term);
    return fits;
}

/* Takes the reference to `scalar`, a 0-d array or NULL. */
static int read_integer(PyObject *scalar, int64_t *value) {
    ND_BECAUSE(ND_WHY_INDEX);
    *value = scalar ? PyNumber_AsSsize_t(scalar, PyExc_IndexError) : -1;
    Py_XDECREF(scalar);
    return *value == -1 && PyErr_Occurred() ? -1 : 0;
}

static int check_range(ndpy_array *index, int64_t length, int axis, bool *has_negative) {
    int64_t least;
    int64_t most;
    if (ndpy_array_check_open(index) < 0)
        return -1;
    if (nd_view_range(&index->view, &least, &most) && least >= -length && most < length) {
        *has_negative = least < 0;
        return 0;
    }
    uint64_t version = index->view.storage->version;
    /* Both are recorded before either is read, so that they share one pass. */
    PyObject *minimum = ndpy_reduce_all(ND_REDUCE_MIN, index->view.dtype, index);
    PyObject *maximum = minimum ? ndpy_reduce_all(ND_REDUCE_MAX, index->view.dtype, index) : NULL;
    if (read_integer(maximum, &most) < 0) {
        Py_XDECREF(minimum);
        return -1;
    }
    if (read_integer(minimum, &least) < 0)
        return -1;
    if (index->view.storage && index->view.storage->version == version)
        nd_view_note_range(&index->view, least, most);
    *has_negative = least < 0;
    return ndpy_normalize_index(&most, length, axis) < 0
               ? -1
               : ndpy_normalize_index(&least, length, axis);
}

ndpy_array *ndpy_on_device(ndpy_array *array, nd_device *device) {
    if (array->device == device)
        return (ndpy_array *)Py_NewRef(array);
    return ndpy_array_copy(array, device, array->view.dtype, 'C', Py_None);
}

int ndpy_offsets_add_index(ndpy_offsets *offsets, ndpy_array *index, int64_t length, int64_t stride,
                           int axis) {
    offsets->by.distinct = false;
    ndpy_array *scaled;
    if (offsets->device->is_host &&
        scale_few(&index->view, length, stride / offsets->itemsize, &scaled))
        return add_term(offsets, (PyObject *)scaled, length, stride);
    bool has_negative = false;
    if (nd_view_size(&index->view) > 0 && check_range(index, length, axis, &has_negative) < 0)
        return -1;
    PyObject *term = (PyObject *)ndpy_on_device(index, offsets->device);
    if (term && has_negative) {
        /* The sign bit, spread over the word, picks the length for those that count from the end.
         */
        PyObject *sign = with_integer(ND_OP_BITWISE_RIGHT_SHIFT, Py_NewRef(term), 63);
        term = ndpy_chain(ND_OP_ADD, term, with_integer(ND_OP_BITWISE_AND, sign, length),
                          NDPY_TEMPORARY);
    }
    return add_clamped(offsets, term, length, stride);
}

int ndpy_count_true(ndpy_array *mask, int64_t *count) {
    const uint8_t *bytes = few_at_hand(&mask->view, SMALL_MASK);
    if (!bytes)
        return read_integer(ndpy_reduce_all(ND_REDUCE_SUM, ND_INT64, mask), count);
    *count = nd_cpu_count_true(bytes, nd_view_size(&mask->view));
    return 0;
}

ndpy_array *ndpy_find_true(ndpy_array *given, nd_device *device, PyObject *owner) {
    ndpy_array *mask = nd_view_is_c_contiguous(&given->view)
                           ? ndpy_on_device(given, device)
                           : ndpy_array_copy(given, device, ND_BOOL, 'C', Py_None);
    int64_t count;
    ndpy_array *positions = NULL;
    if (mask && ndpy_count_true(mask, &count) == 0)
        positions = ndpy_array_new(device, ND_INT64, 1, &count, NULL, owner);
    if (positions)
        positions = ndpy_array_if_ok(positions, nd_engine_find_true(&mask->view, &positions->view));
    if (positions)
        nd_view_note_range(&positions->view, 0, nd_view_size(&mask->view) - 1);
    Py_XDECREF(mask);
    return positions;
}

int ndpy_offsets_add_mask(ndpy_offsets *offsets, ndpy_array *mask, const int64_t *strides) {
    const nd_view *view = &mask->view;
    int64_t size = nd_view_size(view);
    int64_t stride;
    PyObject *positions = (PyObject *)ndpy_find_true(mask, offsets->device, Py_None);
    offsets->by.distinct = !offsets->sum;
    if (!positions)
        return -1;
    /* Only the host's search is sure to write every position, should the mask change. */
    if (nd_strides_reshape(view->ndim, view->shape, strides, offsets->itemsize, 1, &size, &stride))
        return (offsets->device->is_host ? add_safe : add_clamped)(offsets, positions, size,
                                                                   stride);
    int result = 0;
    for (int axis = view->ndim - 1; axis > 0 && result == 0; axis--) {
        int64_t length = view->shape[axis];
        result = add_clamped(offsets, with_integer(ND_OP_REMAINDER, Py_XNewRef(positions), length),
                             length, strides[axis]);
        positions = with_integer(ND_OP_FLOOR_DIVIDE, positions, length);
    }
    return add_clamped(offsets, positions, view->shape[0], strides[0]);
}
