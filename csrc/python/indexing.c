/* x[key] and x[key] = value. Integers, slices, None and ... give a view here; keys with arrays go
 * on to advanced.c. */
#include "python/indexing.h"

#include "engine/devices.h"
#include "python/sharing.h"

bool ndpy_is_integer_key(PyObject *item) {
    if (PyLong_CheckExact(item))
        return true;
    if (ndpy_is_array(item)) {
        const ndpy_array *array = (ndpy_array *)item;
        return array->view.ndim == 0 && nd_dtype_is_integer(array->view.dtype);
    }
    if (PyArray_Check(item))
        return PyArray_NDIM((PyArrayObject *)item) == 0 && PyArray_ISINTEGER((PyArrayObject *)item);
    return PyIndex_Check(item) && !PyBool_Check(item) && !PyArray_IsScalar(item, Bool) &&
           !PySequence_Check(item);
}

/* Counts the axes that the key uses up, and checks the rank of what is left. */
static ndpy_key_kind survey(const nd_view *view, PyObject *const *items, Py_ssize_t count,
                            int *used) {
    Py_ssize_t integers = 0;
    Py_ssize_t slices = 0;
    Py_ssize_t added = 0;
    Py_ssize_t ellipses = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (PySlice_Check(items[i]))
            slices++;
        else if (items[i] == Py_None)
            added++;
        else if (items[i] == Py_Ellipsis)
            ellipses++;
        else if (ndpy_is_integer_key(items[i]))
            integers++;
        else
            return NDPY_KEY_ADVANCED;
    }
    *used = (int)nd_min(integers + slices, ND_MAX_RANK + 1);
    if (ellipses > 1)
        PyErr_SetString(PyExc_IndexError, "an index can only have a single ellipsis ('...')");
    else if (*used > view->ndim)
        PyErr_Format(PyExc_IndexError,
                     "too many indices for array: array is %d-dimensional, but %zd were indexed",
                     view->ndim, integers + slices);
    else if (view->ndim - integers + added > ND_MAX_RANK)
        PyErr_Format(PyExc_IndexError, "an array has at most %d dimensions", ND_MAX_RANK);
    else
        return NDPY_KEY_BASIC;
    return NDPY_KEY_FAILED;
}

static void keep_axis(ndpy_selection *s, int64_t length, int64_t stride) {
    s->shape[s->view.ndim] = length;
    s->strides[s->view.ndim++] = stride;
}

static int take_slice(ndpy_selection *s, PyObject *slice, int64_t length, int64_t stride) {
    Py_ssize_t start;
    Py_ssize_t stop;
    Py_ssize_t step;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0)
        return -1;
    length = PySlice_AdjustIndices(length, &start, &stop, step);
    s->view.offset += length > 0 ? start * stride : 0;
    keep_axis(s, length, length > 1 ? step * stride : stride);
    return 0;
}

static int take_integer(ndpy_selection *s, PyObject *item, int axis, int64_t length,
                        int64_t stride) {
    int64_t index = PyNumber_AsSsize_t(item, PyExc_IndexError);
    if ((index == -1 && PyErr_Occurred()) || ndpy_normalize_index(&index, length, axis) < 0)
        return -1;
    s->view.offset += index * stride;
    return 0;
}

ndpy_key_kind ndpy_select(const nd_view *view, ndpy_key key, ndpy_selection *s, int *places) {
    PyObject *const *items = key.items;
    Py_ssize_t count = key.count;
    int used;
    ndpy_key_kind kind = survey(view, items, count, &used);
    if (kind != NDPY_KEY_BASIC)
        return kind;
    s->view = (nd_view){NULL, view->dtype, 0, view->offset, s->shape, s->strides};
    int axis = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (places)
            places[i] = s->view.ndim;
        if (items[i] == Py_None) {
            keep_axis(s, 1, 0);
        } else if (items[i] == Py_Ellipsis) {
            for (int end = axis + view->ndim - used; axis < end; axis++)
                keep_axis(s, view->shape[axis], view->strides[axis]);
        } else {
            int64_t length = view->shape[axis];
            int64_t stride = view->strides[axis];
            if ((PySlice_Check(items[i]) ? take_slice(s, items[i], length, stride)
                                         : take_integer(s, items[i], axis, length, stride)) < 0)
                return NDPY_KEY_FAILED;
            axis++;
        }
    }
    for (; axis < view->ndim; axis++)
        keep_axis(s, view->shape[axis], view->strides[axis]);
    s->is_element = s->view.ndim == 0 && count == used;
    return NDPY_KEY_BASIC;
}

static ndpy_key items_of(PyObject *const *key) {
    if (PyTuple_Check(*key))
        return (ndpy_key){&PyTuple_GET_ITEM(*key, 0), PyTuple_GET_SIZE(*key)};
    return (ndpy_key){key, 1};
}

/* A snapshot, so that `a[0], a[1] = a[1], a[0]` swaps. */
static PyObject *element_of(ndpy_array *self, nd_view *element, unsigned flags) {
    if (ndpy_array_check_open(self) < 0)
        return NULL;
    element->storage = self->view.storage;
    ndpy_array *copy =
        ndpy_array_new(self->device, element->dtype, 0, NULL, NULL, (PyObject *)self);
    if (!copy)
        return NULL;
    copy->flags = flags;
    return (PyObject *)ndpy_array_if_ok(copy, nd_engine_copy(element, &copy->view));
}

/* Unlike a scalar, a 0-d array in a key makes the result a copy. */
static bool has_array(ndpy_key key) {
    for (Py_ssize_t i = 0; i < key.count; i++) {
        PyObject *item = key.items[i];
        if (PyLong_CheckExact(item) || PySlice_Check(item))
            continue;
        if (ndpy_is_array(item) ? !ndpy_flags_scalar(((ndpy_array *)item)->flags)
                                : PyArray_Check(item))
            return true;
    }
    return false;
}

static PyObject *copy_of(ndpy_array *self, nd_view *selection) {
    if (ndpy_array_check_open(self) < 0)
        return NULL;
    selection->storage = self->view.storage;
    ndpy_array *array = ndpy_array_wrap(selection, 0, Py_None);
    if (array)
        Py_SETREF(array,
                  ndpy_array_copy(array, self->device, selection->dtype, 'K', (PyObject *)self));
    return (PyObject *)array;
}

static PyObject *get_item(PyObject *object, PyObject *key) {
    ndpy_array *self = (ndpy_array *)object;
    ndpy_selection s;
    if (ndpy_array_check_open(self) < 0)
        return NULL;
    ndpy_key_kind kind = ndpy_select(&self->view, items_of(&key), &s, NULL);
    if (kind == NDPY_KEY_FAILED)
        return NULL;
    if (kind == NDPY_KEY_ADVANCED)
        return ndpy_get_advanced(self, items_of(&key));
    if (s.is_element)
        return element_of(self, &s.view, NDPY_SCALAR);
    if (s.view.ndim == 0 && ndpy_flags_scalar(self->flags)) /* scalar[...] is a new array */
        return element_of(self, &s.view, 0);
    return has_array(items_of(&key)) ? copy_of(self, &s.view) : ndpy_array_view(self, &s.view, 0);
}

ndpy_array *ndpy_read_value(PyObject *value, nd_dtype dtype, nd_device *device) {
    ndpy_array *array = (ndpy_array *)value;
    if (!ndpy_is_array(value))
        array = ndpy_import(value, PyArray_Check(value) ? ND_NO_DTYPE : dtype, nd_device_cpu(),
                            NDPY_COPY_IF_NEEDED, Py_None);
    else if (array->device == device)
        array = ndpy_operand(value, device);
    else
        return (ndpy_array *)PyErr_Format(
            PyExc_ValueError, "the value is on %s and the target on %s; move it with to_device()",
            array->device->name, device->name);
    if (array && ndpy_warn_of_cast(array->view.dtype, dtype) < 0)
        Py_CLEAR(array);
    return array;
}

nd_view ndpy_trim_leading_axes(nd_view view, int ndim) {
    for (; view.ndim > ndim && view.shape[0] == 1; view.ndim--) {
        view.shape++;
        view.strides++;
    }
    return view;
}

static int store(const nd_view *view, PyObject *value) {
    nd_operand_type type;
    if (ndpy_scalar_type(value, &type)) {
        nd_scalar scalar;
        return ndpy_scalar_from_python(value, view->dtype, &scalar) < 0
                   ? -1
                   : ndpy_check(nd_engine_fill(scalar, view));
    }
    ndpy_array *source = ndpy_read_value(value, view->dtype, view->storage->device);
    if (!source)
        return -1;
    nd_view from = ndpy_trim_leading_axes(source->view, view->ndim);
    int result = ndpy_check(nd_engine_copy(&from, view));
    Py_DECREF(source);
    return result;
}

int ndpy_store(const nd_view *view, PyObject *value) {
    nd_view held = *view;
    nd_handle_take(held.storage); /* reading the value may run code that closes the array */
    int result = store(&held, value);
    nd_handle_drop(held.storage);
    return result;
}

/* The one store that a scalar takes. The Array API has no scalars, and SciPy mends the results of
 * reductions by `r[bad] = nan`. */
static bool is_masked_scalar(const ndpy_array *self, PyObject *key) {
    return ndpy_flags_scalar(self->flags) && self->view.storage && ndpy_is_array(key) &&
           ((ndpy_array *)key)->view.dtype == ND_BOOL;
}

static int set_item(PyObject *object, PyObject *key, PyObject *value) {
    ndpy_array *self = (ndpy_array *)object;
    ndpy_selection s;
    if (!value) {
        PyErr_SetString(PyExc_ValueError, "cannot delete array elements");
        return -1;
    }
    if (is_masked_scalar(self, key)) {
        PyObject *writable = (PyObject *)ndpy_array_wrap(&self->view, 0, Py_None);
        int result = writable ? PyObject_SetItem(writable, key, value) : -1;
        Py_XDECREF(writable);
        return result;
    }
    if (ndpy_array_check_writable(self) < 0)
        return -1;
    ndpy_key_kind kind = ndpy_select(&self->view, items_of(&key), &s, NULL);
    if (kind == NDPY_KEY_ADVANCED)
        return ndpy_set_advanced(self, items_of(&key), value);
    if (kind == NDPY_KEY_FAILED || ndpy_array_check_open(self) < 0)
        return -1;
    s.view.storage = self->view.storage;
    return ndpy_store(&s.view, value);
}

static Py_ssize_t length(PyObject *self) {
    const nd_view *view = &((ndpy_array *)self)->view;
    if (view->ndim > 0)
        return view->shape[0];
    PyErr_SetString(PyExc_TypeError, "len() of unsized object");
    return -1;
}

static PyObject *get_row(PyObject *self, Py_ssize_t index) {
    PyObject *key = PyLong_FromSsize_t(index);
    PyObject *row = key ? get_item(self, key) : NULL;
    Py_XDECREF(key);
    return row;
}

static int contains(PyObject *self, PyObject *value) {
    if (ndpy_should_defer(value))
        return 0;
    PyObject *equal = ndpy_apply(ND_OP_EQUAL, (PyObject *[]){self, value}, NDPY_TEMPORARY);
    if (equal)
        Py_SETREF(equal, ndpy_reduce_all(ND_REDUCE_SUM, ND_BOOL, (ndpy_array *)equal));
    int found = equal ? PyObject_IsTrue(equal) : -1;
    Py_XDECREF(equal);
    return found;
}

PyMappingMethods ndpy_array_mapping = {length, get_item, set_item};
PySequenceMethods ndpy_array_sequence = {
    .sq_length = length, .sq_item = get_row, .sq_contains = contains};
