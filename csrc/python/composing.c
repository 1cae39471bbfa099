/* The argument handling with which every function that is composed in Python begins and ends. It is
 * in C because it would otherwise cost more than the work on thousands of elements. */
#include "python/composing.h"

#include "python/device.h"
#include "python/sharing.h"

int ndpy_expect(PyObject *const *args, Py_ssize_t nargs, int expected, int array) {
    if (nargs == expected && (array < 0 || ndpy_is_array(args[array])))
        return 0;
    if (nargs == expected)
        PyErr_Format(PyExc_TypeError, "expected an NDArray, not %s", Py_TYPE(args[array])->tp_name);
    else
        PyErr_Format(PyExc_TypeError, "expected %d arguments, not %zd", expected, nargs);
    return -1;
}

/* As nd.asarray makes it, except that what stands for a scalar stays as it is. */
static ndpy_array *as_array(PyObject *value) {
    if (ndpy_is_array(value))
        return (ndpy_array *)Py_NewRef(value);
    nd_device *device = ndpy_import_device(NULL, NULL, value);
    return device ? ndpy_import(value, ND_NO_DTYPE, device, NDPY_COPY_IF_NEEDED, NULL) : NULL;
}

ndpy_array *ndpy_beside(PyObject *value, ndpy_array *other) {
    if (!ndpy_is_array(value))
        return ndpy_import(value, ND_NO_DTYPE, other->device, NDPY_COPY_IF_NEEDED,
                           (PyObject *)other);
    PyObject *first;
    return ndpy_common_device((PyObject *[]){(PyObject *)other, value}, 2, &first)
               ? (ndpy_array *)Py_NewRef(value)
               : NULL;
}

int ndpy_as_pair(PyObject *a, PyObject *b, ndpy_array **pair) {
    bool follows = !ndpy_is_array(a) && ndpy_is_array(b);
    pair[0] = follows ? ndpy_beside(a, (ndpy_array *)b) : as_array(a);
    pair[1] = pair[0] ? ndpy_beside(b, pair[0]) : NULL;
    if (pair[1])
        return 0;
    Py_XDECREF(pair[0]);
    return -1;
}

ndpy_array *ndpy_cast(ndpy_array *array, nd_dtype dtype) {
    if (ndpy_array_check_open(array) < 0)
        return NULL;
    if (array->view.dtype == dtype)
        return (ndpy_array *)Py_NewRef(array);
    if (ndpy_warn_of_cast(array->view.dtype, dtype) < 0)
        return NULL;
    ndpy_array *copy = ndpy_array_copy(array, array->device, dtype, 'K', (PyObject *)array);
    if (copy && ndpy_flags_scalar(array->flags))
        copy->flags = NDPY_SCALAR;
    return copy;
}

ndpy_array *ndpy_flattened(ndpy_array *array) {
    nd_view view = array->view;
    int64_t size = nd_view_size(&view);
    int64_t stride = nd_dtype_size(view.dtype);
    if (view.ndim == 1)
        return ndpy_array_check_open(array) < 0 ? NULL : (ndpy_array *)Py_NewRef(array);
    if (nd_strides_reshape(view.ndim, view.shape, view.strides, stride, 1, &size, &stride))
        return (ndpy_array *)ndpy_array_view(
            array, &(nd_view){NULL, view.dtype, 1, view.offset, &size, &stride}, 0);
    ndpy_array *dense = ndpy_array_copy(array, array->device, view.dtype, 'C', (PyObject *)array);
    if (dense)
        Py_SETREF(dense, ndpy_flattened(dense));
    return dense;
}

ndpy_array *ndpy_flat_if_none(PyObject *value, PyObject *given, int *axis) {
    ndpy_array *array = as_array(value);
    *axis = 0;
    if (array && (!given || array->view.ndim == 0))
        Py_SETREF(array, ndpy_flattened(array));
    if (array && given && ndpy_parse_axis(given, array->view.ndim, axis) < 0)
        Py_CLEAR(array);
    return array;
}

PyObject *ndpy_as_scalar(ndpy_array *array) {
    if (!array || array->view.ndim > 0)
        return (PyObject *)array;
    Py_SETREF(array, ndpy_array_check_open(array) < 0
                         ? NULL
                         : ndpy_array_wrap(&array->view, NDPY_SCALAR, (PyObject *)array));
    return (PyObject *)array;
}

static PyObject *unless_none(PyObject *value) {
    return value == Py_None ? NULL : value;
}

static PyObject *beside(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    return ndpy_expect(args, nargs, 2, 1) < 0
               ? NULL
               : (PyObject *)ndpy_beside(args[0], (ndpy_array *)args[1]);
}

static PyObject *as_arrays(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    ndpy_array *first = NULL;
    for (Py_ssize_t i = 0; i < nargs && !first; i++)
        first = ndpy_is_array(args[i]) ? (ndpy_array *)args[i] : NULL;
    PyObject *arrays = PyList_New(0);
    for (Py_ssize_t i = 0; arrays && i < nargs; i++) {
        ndpy_array *array = first ? ndpy_beside(args[i], first) : as_array(args[i]);
        if (!array || PyList_Append(arrays, (PyObject *)array) < 0)
            Py_CLEAR(arrays);
        Py_XDECREF(array);
    }
    return arrays;
}

static PyObject *cast(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    nd_dtype dtype;
    if (ndpy_expect(args, nargs, 2, 0) < 0 || ndpy_parse_dtype(args[1], ND_NO_DTYPE, &dtype) < 0)
        return NULL;
    return (PyObject *)ndpy_cast((ndpy_array *)args[0], dtype);
}

static PyObject *widened(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (ndpy_expect(args, nargs, 1, 0) < 0)
        return NULL;
    ndpy_array *array = (ndpy_array *)args[0];
    return (PyObject *)ndpy_cast(array, nd_dtype_widened(array->view.dtype));
}

static PyObject *as_inexact(PyObject *module, PyObject *value) {
    ndpy_array *array = as_array(value);
    if (array && !nd_dtype_is_inexact(array->view.dtype))
        Py_SETREF(array, ndpy_cast(array, ndpy_default_float(array->device)));
    return (PyObject *)array;
}

static int read_type(PyObject *operand, nd_operand_type *type) {
    type->weak = false;
    if (ndpy_is_array(operand)) {
        type->dtype = ((ndpy_array *)operand)->view.dtype;
        return 0;
    }
    if (ndpy_scalar_type(operand, type))
        return 0;
    if (PyArray_Check(operand))
        operand = (PyObject *)PyArray_DESCR((PyArrayObject *)operand);
    return ndpy_parse_dtype(operand, ND_NO_DTYPE, &type->dtype);
}

static PyObject *common_dtype(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs < 2)
        return PyErr_Format(PyExc_TypeError, "expected a device and at least one operand");
    nd_device *device = ndpy_parse_device(args[0]);
    nd_operand_type types[2 * ND_DTYPE_COUNT];
    unsigned seen[2] = {0};
    int count = 0;
    for (Py_ssize_t i = 1; device && i < nargs; i++) {
        nd_operand_type type;
        if (read_type(args[i], &type) < 0)
            return NULL;
        if (!(seen[type.weak] >> type.dtype & 1))
            types[count++] = type;
        seen[type.weak] |= 1U << type.dtype;
    }
    return device ? Py_NewRef(ndpy_descr(nd_promote_all(types, count, device->has_float64))) : NULL;
}

static PyObject *flat_if_none(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    int axis;
    if (ndpy_expect(args, nargs, 2, -1) < 0)
        return NULL;
    ndpy_array *array = ndpy_flat_if_none(args[0], unless_none(args[1]), &axis);
    return array ? Py_BuildValue("Ni", array, axis) : NULL;
}

static PyObject *axes_of(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    int64_t ndim;
    nd_shape list;
    nd_axes set;
    if (ndpy_expect(args, nargs, 2, -1) < 0 || ndpy_parse_integer(args[1], &ndim) < 0)
        return NULL;
    if (ndim < 0 || ndim > ND_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "an array has at most %d dimensions", ND_MAX_RANK);
    for (list.ndim = 0; list.ndim < ndim; list.ndim++)
        list.sizes[list.ndim] = list.ndim;
    if (args[0] != Py_None && ndpy_parse_axis_list(args[0], (int)ndim, &list, &set) < 0)
        return NULL;
    return ndpy_tuple_of(list.ndim, list.sizes);
}

static PyObject *deliver(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (ndpy_expect(args, nargs, 2, 0) < 0)
        return NULL;
    if (args[1] == Py_None)
        return ndpy_as_scalar((ndpy_array *)Py_NewRef(args[0]));
    return ndpy_deliver(Py_NewRef(args[0]), args[1], true, "the function");
}

static PyObject *positions(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    int64_t count;
    nd_dtype dtype;
    if (ndpy_expect(args, nargs, nargs == 3 ? 3 : 2, 0) < 0 ||
        ndpy_parse_integer(args[1], &count) < 0 ||
        ndpy_parse_dtype(nargs == 3 ? unless_none(args[2]) : NULL, ND_INT64, &dtype) < 0)
        return NULL;
    count = nd_max(count, 0);
    ndpy_array *all =
        ndpy_array_new(((ndpy_array *)args[0])->device, dtype, 1, &count, NULL, *args);
    if (all)
        all = ndpy_array_if_ok(all, nd_engine_count(0, (int64_t[]){1}, &all->view));
    if (all && dtype == ND_INT64)
        nd_view_note_range(&all->view, 0, count - 1);
    return (PyObject *)all;
}

static PyObject *on_host(PyObject *module, PyObject *object) {
    return PyBool_FromLong(ndpy_is_array(object) && ((ndpy_array *)object)->device->is_host);
}

static PyMethodDef functions[] = {
    NDPY_POSITIONAL("_beside", beside, "_beside(x, other): x as an array on the other's device"),
    NDPY_POSITIONAL("_as_arrays", as_arrays,
                    "_as_arrays(*operands): all on the device of the first that is an NDArray"),
    NDPY_POSITIONAL("_cast", cast, "_cast(x, dtype): x itself if it has that dtype"),
    NDPY_POSITIONAL("_widened", widened, "_widened(x): a half type as float32"),
    {"_as_inexact", as_inexact, METH_O, "_as_inexact(x): integers as the default float"},
    NDPY_POSITIONAL("_common_dtype", common_dtype,
                    "_common_dtype(device, *operands): how arrays, dtypes and numbers promote"),
    NDPY_POSITIONAL("_flat_if_none", flat_if_none,
                    "_flat_if_none(x, axis): an array and an axis; None means the flattened array"),
    NDPY_POSITIONAL("_axes_of", axes_of, "_axes_of(axis, ndim): distinct axes, none negative"),
    NDPY_POSITIONAL("_deliver", deliver, "_deliver(x, out): the result of a function with `out`"),
    NDPY_POSITIONAL("_positions", positions,
                    "_positions(like, count, dtype=int64): arange, as a result of `like`"),
    {"_on_host", on_host, METH_O, "_on_host(x): whether x is an NDArray on cpu"},
    {0},
};

int ndpy_composing_init(PyObject *module) {
    if (ndpy_numpy_calls_init(module) < 0 || ndpy_products_init(module) < 0 ||
        ndpy_rearranging_init(module) < 0 || ndpy_host_routines_init(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
