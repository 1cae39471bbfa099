/* Indexing with integer arrays and masks.
 *
 * The key is first applied with whole slices in place of its arrays. The axes that those leave are
 * then replaced by the shape of the offsets (offsets.c): in their place if the key has them side by
 * side, and otherwise in front. */
#include "python/indexing.h"

#include "engine/devices.h"
#include "python/composing.h"

/* Every item uses up an axis or adds one, except for one ellipsis. */
#define MOST_ITEMS (2 * ND_MAX_RANK + 1)

#define LONG_SLICE 16

static PyObject *whole_axis; /* the slice `:`, made at first use */

typedef struct {
    ndpy_array *array; /* a reference, on the indexed array's device or on `cpu` */
    int item;          /* its first stand-in in the basic key */
    int axis;          /* its first axis in `whole` */
    int axes;
    int named_axis; /* that axis as the user counts it */
} index_array;

typedef struct {
    ndpy_array *self;
    index_array indices[MOST_ITEMS];
    int count;
    ndpy_selection whole; /* with the indexed axes */
    nd_view slice;        /* without them; has no storage */
    int64_t slice_dims[2][ND_MAX_RANK];
    int place; /* how many of the slice's axes come before the offsets' in the result */
    ndpy_offsets offsets;
} indexer;

static bool is_mask(const index_array *index) {
    return index->array->view.dtype == ND_BOOL;
}

static ndpy_array *read_index(PyObject *item, nd_device *device) {
    bool is_array = ndpy_is_array(item) || PyArray_Check(item);
    if (ndpy_is_array(item) && ((ndpy_array *)item)->device != device)
        return (ndpy_array *)PyErr_Format(
            PyExc_ValueError, "the index is on %s and the array on %s; move it with to_device()",
            ((ndpy_array *)item)->device->name, device->name);
    ndpy_array *array = ndpy_operand(item, nd_device_cpu());
    if (array && !is_array && nd_view_size(&array->view) == 0) /* [] has no dtype of its own */
        Py_SETREF(array, ndpy_array_copy(array, array->device, ND_INT64, 'C', Py_None));
    if (array ? !nd_dtype_is_inexact(array->view.dtype) : !PyErr_ExceptionMatches(PyExc_TypeError))
        return array;
    Py_XDECREF(array);
    PyErr_Clear();
    return (ndpy_array *)PyErr_Format(
        PyExc_IndexError, "only integers, slices (`:`), ellipsis (`...`), None and integer or "
                          "boolean arrays are valid indices");
}

static bool is_basic(PyObject *item) {
    return PySlice_Check(item) || item == Py_None || item == Py_Ellipsis;
}

/* Makes the basic key, and returns its length. `*first` is the item at which the offsets' axes go,
 * or -1 for the front. Integers count as indices for that. */
static int split_key(indexer *x, ndpy_key key, PyObject **basic, int *first) {
    int count = 0;
    int runs = 0;
    for (Py_ssize_t i = 0; i < key.count && count < MOST_ITEMS; i++) {
        PyObject *item = key.items[i];
        if (!is_basic(item) && (i == 0 || is_basic(key.items[i - 1])))
            *first = runs++ ? -1 : count;
        if (is_basic(item) || ndpy_is_integer_key(item)) {
            basic[count++] = item;
            continue;
        }
        index_array *index = &x->indices[x->count];
        index->array = read_index(item, x->self->device);
        if (!index->array)
            return -1;
        x->count++;
        index->item = count;
        int rank = is_mask(index) ? index->array->view.ndim : 1;
        index->axes = (int)nd_max(rank, 1); /* True and False index a new axis of length 1 */
        for (int k = 0; k < index->axes; k++)
            basic[count++] = rank ? whole_axis : Py_None;
    }
    if (count < MOST_ITEMS)
        return count;
    PyErr_SetString(PyExc_IndexError, "too many indices for array");
    return -1;
}

/* The axis of the array itself at which an item of the basic key begins. */
static int named_axis(PyObject *const *basic, int count, int item, int ndim) {
    int before = 0;
    int after = 0;
    bool ellipsis = false;
    for (int i = 0; i < count; i++) {
        ellipsis |= i < item && basic[i] == Py_Ellipsis;
        *(i < item ? &before : &after) += basic[i] != Py_None && basic[i] != Py_Ellipsis;
    }
    return ellipsis ? ndim - after : before;
}

static int check_mask(const indexer *x, const index_array *index) {
    const nd_view *mask = &index->array->view;
    for (int k = 0; k < mask->ndim; k++) {
        if (mask->shape[k] == x->whole.shape[index->axis + k] || mask->shape[k] == 0)
            continue; /* as in NumPy, an empty mask fits any axis */
        PyErr_Format(PyExc_IndexError,
                     "boolean index did not match indexed array along axis %d; size of axis is "
                     "%lld but size of corresponding boolean axis is %lld",
                     index->named_axis + k, (long long)x->whole.shape[index->axis + k],
                     (long long)mask->shape[k]);
        return -1;
    }
    return 0;
}

static int read_key(indexer *x, ndpy_key key) {
    PyObject *basic[MOST_ITEMS + ND_MAX_RANK];
    int places[MOST_ITEMS];
    int first = -1;
    if (!whole_axis)
        whole_axis = PySlice_New(NULL, NULL, NULL);
    int count = whole_axis ? split_key(x, key, basic, &first) : -1;
    ndpy_key_kind kind =
        count < 0 ? NDPY_KEY_FAILED
                  : ndpy_select(&x->self->view, (ndpy_key){basic, count}, &x->whole, places);
    if (kind == NDPY_KEY_ADVANCED || (kind == NDPY_KEY_BASIC && x->count == 0))
        PyErr_SetString(PyExc_IndexError, "an index changed its type while it was being read");
    if (kind != NDPY_KEY_BASIC || x->count == 0)
        return -1;

    nd_axes indexed = 0;
    for (index_array *index = x->indices; index < x->indices + x->count; index++) {
        index->axis = places[index->item];
        index->named_axis = named_axis(basic, count, index->item, x->self->view.ndim);
        indexed |= (((nd_axes)1 << index->axes) - 1) << index->axis;
        if (is_mask(index) && check_mask(x, index) < 0)
            return -1;
    }
    x->place = first < 0 ? 0 : places[first];
    x->slice = (nd_view){
        NULL, x->whole.view.dtype, 0, x->whole.view.offset, x->slice_dims[0], x->slice_dims[1]};
    for (int axis = 0; axis < x->whole.view.ndim; axis++) {
        if (indexed >> axis & 1)
            continue;
        x->slice.shape[x->slice.ndim] = x->whole.shape[axis];
        x->slice.strides[x->slice.ndim++] = x->whole.strides[axis];
    }
    return 0;
}

static int begin(indexer *x, ndpy_array *self, ndpy_key key) {
    x->self = self;
    x->count = 0;
    x->offsets =
        (ndpy_offsets){.itemsize = nd_dtype_size(self->view.dtype), .device = self->device};
    return read_key(x, key);
}

static void end(indexer *x) {
    for (int i = 0; i < x->count; i++)
        Py_DECREF(x->indices[i].array);
    Py_XDECREF(x->offsets.sum);
}

/* Also finds the shape of x[key]. */
static int find_offsets(indexer *x, nd_shape *shape) {
    for (index_array *index = x->indices; index < x->indices + x->count; index++) {
        const int64_t *strides = x->whole.strides + index->axis;
        if ((is_mask(index)
                 ? ndpy_offsets_add_mask(&x->offsets, index->array, strides)
                 : ndpy_offsets_add_index(&x->offsets, index->array, x->whole.shape[index->axis],
                                          *strides, index->named_axis)) < 0)
            return -1;
    }
    if (!x->offsets.sum) /* there is always an index */
        return -1;
    const nd_view *offsets = &x->offsets.sum->view;
    x->offsets.by.grain = nd_max(x->offsets.by.grain, 1);
    shape->ndim = x->slice.ndim + offsets->ndim;
    if (shape->ndim > ND_MAX_RANK) {
        PyErr_Format(PyExc_IndexError, "an array has at most %d dimensions", ND_MAX_RANK);
        return -1;
    }
    for (int axis = 0; axis < x->slice.ndim; axis++)
        shape->sizes[axis < x->place ? axis : axis + offsets->ndim] = x->slice.shape[axis];
    for (int axis = 0; axis < offsets->ndim; axis++)
        shape->sizes[x->place + axis] = offsets->shape[axis];
    return 0;
}

/* `view` with `count` new axes of length 1 before its axis `at`. */
static nd_view with_unit_axes(nd_view view, int at, int count, int64_t (*dims)[ND_MAX_RANK]) {
    for (int axis = 0; axis < view.ndim + count; axis++) {
        bool added = axis >= at && axis < at + count;
        int old = axis < at ? axis : axis - count;
        dims[0][axis] = added ? 1 : view.shape[old];
        dims[1][axis] = added ? 0 : view.strides[old];
    }
    return (nd_view){view.storage, view.dtype, view.ndim + count, view.offset, dims[0], dims[1]};
}

static PyObject *gather(indexer *x) {
    nd_shape shape;
    if (find_offsets(x, &shape) < 0 || ndpy_array_check_open(x->self) < 0)
        return NULL;
    ndpy_array *result = ndpy_array_new(x->self->device, x->slice.dtype, shape.ndim, shape.sizes,
                                        NULL, (PyObject *)x->self);
    if (!result)
        return NULL;
    int64_t dims[4][ND_MAX_RANK];
    nd_view offsets = x->offsets.sum->view;
    x->slice.storage = x->self->view.storage;
    nd_view source = with_unit_axes(x->slice, x->place, offsets.ndim, dims);
    offsets = with_unit_axes(offsets, offsets.ndim, x->slice.ndim - x->place, dims + 2);
    nd_displacements by = x->offsets.by;
    by.offsets = &offsets;
    return (PyObject *)ndpy_array_if_ok(result, nd_engine_gather(&source, &by, &result->view));
}

PyObject *ndpy_get_advanced(ndpy_array *self, ndpy_key key) {
    if (key.count == 1 && ndpy_is_array(*key.items) &&
        ndpy_can_compact(self, (ndpy_array *)*key.items))
        return ndpy_compact(self, (ndpy_array *)*key.items);
    indexer x;
    PyObject *result = begin(&x, self, key) < 0 ? NULL : gather(&x);
    end(&x);
    return result;
}

/* A store through one mask is a `where`, which fuses, if the value is the same for every true
 * element: a scalar, or an array that has only the axes after the mask's.
 *
 * That also rewrites the other elements. So it is not for memory that someone else may be writing,
 * nor for a mask that picks long slices, unless there is a pending write to fuse with. */
static bool can_blend(const indexer *x, const nd_view *value) {
    if (x->count != 1 || !is_mask(&x->indices[0]) || x->indices[0].axis != x->place ||
        nd_view_size(&x->indices[0].array->view) == 0)
        return false;
    nd_storage *storage = x->self->view.storage;
    if (!storage || nd_storage_is_shared(storage) ||
        (nd_view_size(&x->slice) >= LONG_SLICE && !storage->last_write))
        return false;
    int inner = x->slice.ndim - x->place;
    int64_t strides[ND_MAX_RANK];
    return !value || nd_strides_broadcast(value->ndim, value->shape, value->strides, inner,
                                          x->slice.shape + x->place, strides);
}

static int blend(indexer *x, nd_input value) {
    ndpy_array *mask = ndpy_on_device(x->indices[0].array, x->self->device);
    int result = mask ? ndpy_array_check_open(x->self) : -1;
    if (result == 0) {
        int64_t dims[2][ND_MAX_RANK];
        nd_view chosen =
            with_unit_axes(mask->view, mask->view.ndim, x->slice.ndim - x->place, dims);
        nd_view *target = &x->whole.view;
        target->storage = x->self->view.storage;
        nd_input inputs[] = {{.view = &chosen}, value, {.view = target}};
        result = ndpy_check(nd_engine_apply(ND_OP_WHERE, target->dtype, inputs, target));
    }
    Py_XDECREF(mask);
    return result;
}

/* Sees the value, broadcast to `shape`, with the offsets' axes in front. */
static int arrange_value(const indexer *x, const ndpy_array *value, const nd_shape *shape,
                         ndpy_selection *arranged) {
    nd_view from = ndpy_trim_leading_axes(value->view, shape->ndim);
    int64_t strides[ND_MAX_RANK];
    char texts[2][ND_SHAPE_TEXT];
    if (!nd_strides_broadcast(from.ndim, from.shape, from.strides, shape->ndim, shape->sizes,
                              strides)) {
        PyErr_Format(PyExc_ValueError,
                     "shape mismatch: value array of shape %s could not be broadcast to indexing "
                     "result of shape %s",
                     nd_shape_text(value->view.ndim, value->view.shape, texts[0]),
                     nd_shape_text(shape->ndim, shape->sizes, texts[1]));
        return -1;
    }
    int rank = shape->ndim - x->slice.ndim;
    for (int axis = 0; axis < shape->ndim; axis++) {
        int old = axis < rank ? x->place + axis : axis < rank + x->place ? axis - rank : axis;
        arranged->shape[axis] = shape->sizes[old];
        arranged->strides[axis] = strides[old];
    }
    arranged->view = (nd_view){from.storage, from.dtype,      shape->ndim,
                               from.offset,  arranged->shape, arranged->strides};
    return 0;
}

/* Returns 1 if the first `rank` axes of `values` cannot be taken as one. */
static int scatter_from(indexer *x, nd_view values, int rank) {
    int64_t dims[2][ND_MAX_RANK];
    nd_view rows = values;
    rows.ndim -= rank;
    rows.shape += rank;
    rows.strides += rank;
    rows = with_unit_axes(rows, 0, 1, dims);
    rows.shape[0] = nd_shape_size(rank, values.shape);
    if (!nd_strides_reshape(rank, values.shape, values.strides, x->offsets.itemsize, 1, rows.shape,
                            rows.strides))
        return 1;
    if (ndpy_array_check_open(x->self) < 0)
        return -1;
    x->slice.storage = x->self->view.storage;
    x->offsets.by.offsets = &x->offsets.sum->view;
    return ndpy_check(nd_engine_scatter(&rows, &x->offsets.by, &x->slice));
}

static int scatter(indexer *x, ndpy_array *value) {
    nd_shape shape;
    ndpy_selection values;
    if (find_offsets(x, &shape) < 0)
        return -1;
    ndpy_array **offsets = &x->offsets.sum;
    if (!nd_view_is_c_contiguous(&(*offsets)->view))
        Py_SETREF(*offsets, ndpy_array_copy(*offsets, x->self->device, ND_INT64, 'C', Py_None));
    if (!*offsets || arrange_value(x, value, &shape, &values) < 0)
        return -1;
    int rank = (*offsets)->view.ndim;
    int result = scatter_from(x, values.view, rank);
    if (result <= 0)
        return result;
    ndpy_array *dense =
        ndpy_array_new(x->self->device, x->slice.dtype, shape.ndim, values.shape, NULL, Py_None);
    if (!dense || !ndpy_array_if_ok(dense, nd_engine_copy(&values.view, &dense->view)))
        return -1;
    result = scatter_from(x, dense->view, rank);
    Py_DECREF(dense);
    return result;
}

static int store(indexer *x, PyObject *value) {
    nd_device *device = x->self->device;
    nd_dtype dtype = x->slice.dtype;
    nd_operand_type type;
    nd_input input = {0};
    if (ndpy_scalar_type(value, &type) && can_blend(x, NULL))
        return ndpy_scalar_from_python(value, dtype, &input.scalar) < 0 ? -1 : blend(x, input);

    /* A handle of our own, which nothing that runs meanwhile can close. */
    ndpy_array *values = ndpy_read_value(value, dtype, device);
    if (values && ndpy_array_check_open(values) == 0)
        Py_SETREF(values, values->device == device && values->view.dtype == dtype
                              ? ndpy_array_wrap(&values->view, 0, Py_None)
                              : ndpy_array_copy(values, device, dtype, 'K', Py_None));
    else
        Py_CLEAR(values);
    if (!values)
        return -1;
    nd_view trimmed = ndpy_trim_leading_axes(values->view, x->slice.ndim - x->place);
    input.view = &trimmed;
    int result = can_blend(x, &trimmed) ? blend(x, input) : scatter(x, values);
    Py_DECREF(values);
    return result;
}

int ndpy_set_advanced(ndpy_array *self, ndpy_key key, PyObject *value) {
    indexer x;
    int result = begin(&x, self, key) < 0 ? -1 : store(&x, value);
    end(&x);
    return result;
}
