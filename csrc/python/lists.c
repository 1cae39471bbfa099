/* User code can change a list in the middle of a walk, so its length is read at every step, and an
 * item is held while anything but its type is looked at. */
#include "python/lists.h"

#include "python/buffer.h"
#include "python/dtypes.h"
#include "python/sharing.h"

#define MOST_GUESSED ((int64_t)1 << 28) /* elements; memory is set aside on the strength of it */

nd_dtype ndpy_guess_layout(PyObject *object, nd_shape *shape) {
    int64_t size = 1;
    for (shape->ndim = 0; ndpy_is_list(object); object = PySequence_Fast_GET_ITEM(object, 0)) {
        int64_t length = PySequence_Fast_GET_SIZE(object);
        if (length == 0 || length > MOST_GUESSED / size || shape->ndim == ND_MAX_RANK)
            return ND_NO_DTYPE;
        shape->sizes[shape->ndim++] = length;
        size *= length;
    }
    return PyFloat_CheckExact(object)  ? ND_FLOAT64
           : PyLong_CheckExact(object) ? ND_INT64
                                       : ND_NO_DTYPE;
}

static bool read_number(PyObject *object, nd_dtype dtype, ndpy_list_item *item) {
    if (!Py_IS_TYPE(object, dtype == ND_FLOAT64 ? &PyFloat_Type : &PyLong_Type))
        return false;
    int overflow = 0;
    if (dtype == ND_FLOAT64)
        item->real = PyFloat_AS_DOUBLE(object);
    else
        item->integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
}

static bool read_axis(PyObject *list, const nd_shape *shape, int axis, nd_dtype dtype,
                      ndpy_list_item **next) {
    if (!ndpy_is_list(list) || PySequence_Fast_GET_SIZE(list) != shape->sizes[axis])
        return false;
    PyObject **objects = PySequence_Fast_ITEMS(list);
    bool is_last = axis == shape->ndim - 1;
    for (int64_t i = 0; i < shape->sizes[axis]; i++)
        if (is_last ? !read_number(objects[i], dtype, (*next)++)
                    : !read_axis(objects[i], shape, axis + 1, dtype, next))
            return false;
    return true;
}

bool ndpy_read_numbers(PyObject *object, const nd_shape *shape, nd_dtype dtype,
                       ndpy_list_item *items) {
    return shape->ndim ? read_axis(object, shape, 0, dtype, &items)
                       : read_number(object, dtype, items);
}

static bool is_nested(PyObject *object) {
    return PyList_Check(object) || PyTuple_Check(object);
}

static PyObject *export_nested(PyObject *object, int depth);

/* Puts `exported`, whose reference it takes over, into a copy of `list` that is made at need. */
static int replace_item(PyObject *list, PyObject **copy, Py_ssize_t index, PyObject *exported) {
    if (!*copy && !(*copy = PySequence_List(list))) {
        Py_DECREF(exported);
        return -1;
    }
    return PyList_SetItem(*copy, index, exported);
}

static PyObject *export_items(PyObject *list, int depth) {
    PyObject *copy = NULL;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(list); i++) {
        PyObject *item = PySequence_Fast_GET_ITEM(list, i);
        if (ndpy_is_python_number(item))
            continue;
        Py_INCREF(item);
        PyObject *exported = export_nested(item, depth + 1);
        int result = exported ? 0 : -1;
        if (exported == item)
            Py_DECREF(exported);
        else if (exported)
            result = replace_item(list, &copy, i, exported);
        Py_DECREF(item);
        if (result < 0) {
            Py_XDECREF(copy);
            return NULL;
        }
    }
    return copy ? copy : Py_NewRef(list);
}

/* Left to itself, NumPy would read a 0-d array of ours twice, the second time as a Python number,
 * and would drop a mask. */
static PyObject *export_nested(PyObject *object, int depth) {
    if (ndpy_view_of(object))
        return (PyObject *)ndpy_export((ndpy_array *)object, NDPY_COPY_IF_NEEDED);
    if (PyArray_Check(object) && ndpy_check_importable((PyArrayObject *)object) < 0)
        return NULL;
    if (!is_nested(object))
        return Py_NewRef(object);
    if (depth == ND_MAX_RANK)
        return PyErr_Format(PyExc_ValueError,
                            "an array has at most %d dimensions, but these lists nest deeper",
                            ND_MAX_RANK);
    return export_items(object, depth);
}

PyObject *ndpy_export_nested(PyObject *object) {
    return export_nested(object, 0);
}

static int holds_doubles(PyObject *object, int depth) {
    if (ndpy_is_python_number(object) || depth > ND_MAX_RANK)
        return 0;
    if (!is_nested(object)) {
        PyArray_Descr *descr = PyArray_DescrFromObject(object, NULL);
        int result = descr ? nd_dtype_is_double(ndpy_dtype_of(descr)) : -1;
        Py_XDECREF(descr);
        return result;
    }
    int result = 0;
    for (Py_ssize_t i = 0; result == 0 && i < PySequence_Fast_GET_SIZE(object); i++) {
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(object, i));
        result = holds_doubles(item, depth + 1);
        Py_DECREF(item);
    }
    return result;
}

int ndpy_holds_doubles(PyObject *object) {
    return holds_doubles(object, 0);
}
