/* What every operation does with its operands and its `out`. */
#include "python/operations.h"

#include "python/device.h"
#include "python/sharing.h"

nd_device *ndpy_common_device(PyObject *const *objects, int count, PyObject **first) {
    nd_device *device = NULL;
    *first = NULL;
    for (int i = 0; i < count; i++) {
        if (!objects[i] || !ndpy_is_array(objects[i]))
            continue;
        ndpy_array *array = (ndpy_array *)objects[i];
        if (ndpy_array_check_open(array) < 0)
            return NULL;
        if (!device) {
            device = array->device;
            *first = objects[i];
        } else if (array->device != device) {
            PyErr_Format(PyExc_ValueError,
                         "the arrays are on two devices, %s and %s; move one with to_device()",
                         device->name, array->device->name);
            return NULL;
        }
    }
    return device ? device : ndpy_parse_device(NULL);
}

ndpy_array *ndpy_operand(PyObject *object, nd_device *device) {
    if (ndpy_is_array(object))
        return ndpy_array_check_open((ndpy_array *)object) < 0 ? NULL
                                                               : (ndpy_array *)Py_NewRef(object);
    device = device ? device : ndpy_parse_device(NULL);
    return device ? ndpy_import(object, ND_NO_DTYPE, device, NDPY_COPY_IF_NEEDED, Py_None) : NULL;
}

bool ndpy_should_defer(PyObject *other) {
    if (ndpy_is_array(other) || PyFloat_CheckExact(other) || PyLong_Check(other) ||
        PyArray_CheckExact(other) || PyComplex_CheckExact(other) || PyList_Check(other) ||
        PyTuple_Check(other))
        return false;
    nd_operand_type type;
    if (ndpy_scalar_type(other, &type))
        return false;
    PyObject *protocol = PyObject_GetAttrString((PyObject *)Py_TYPE(other), "__array_ufunc__");
    if (!protocol) {
        PyErr_Clear();
        /* Objects that NumPy could only box, such as None or a string, are not operands. */
        return PyUnicode_Check(other) || PyBytes_Check(other) ||
               !(PySequence_Check(other) || PyObject_CheckBuffer(other) ||
                 PyObject_HasAttrString(other, "__array__")) ||
               PyObject_HasAttrString(other, "__array_priority__");
    }
    PyObject *numpys = PyObject_GetAttrString((PyObject *)&PyArray_Type, "__array_ufunc__");
    bool foreign = protocol != numpys;
    Py_DECREF(protocol);
    Py_XDECREF(numpys);
    return foreign;
}

PyObject *ndpy_unwrap_out(PyObject *out) {
    if (out && PyTuple_Check(out) && PyTuple_GET_SIZE(out) == 1)
        out = PyTuple_GET_ITEM(out, 0);
    return out == Py_None ? NULL : out;
}

int ndpy_check_output_cast(nd_dtype from, nd_dtype to, const char *function) {
    if (nd_dtype_casts_same_kind(from, to))
        return 0;
    PyErr_Format(PyExc_TypeError,
                 "cannot cast the output of %s from %s to %s with casting rule 'same_kind'",
                 function, nd_dtypes[from].name, nd_dtypes[to].name);
    return -1;
}

static int check_output(const nd_view *result, nd_dtype dtype, int ndim, const int64_t *shape,
                        bool same_kind, const char *function) {
    if (same_kind && dtype != ND_NO_DTYPE &&
        ndpy_check_output_cast(result->dtype, dtype, function) < 0)
        return -1;
    if (ndim == result->ndim && nd_dims_equal(ndim, shape, result->shape))
        return 0;
    char texts[2][ND_SHAPE_TEXT];
    PyErr_Format(PyExc_ValueError, "the output of %s has shape %s, but `out` has shape %s",
                 function, nd_shape_text(result->ndim, result->shape, texts[0]),
                 nd_shape_text(ndim, shape, texts[1]));
    return -1;
}

static int deliver(ndpy_array *result, PyObject *out, bool same_kind, const char *function) {
    if (ndpy_is_array(out)) {
        ndpy_array *target = (ndpy_array *)out;
        const nd_view *view = &target->view;
        if (ndpy_array_check_writable(target) < 0 ||
            check_output(&result->view, view->dtype, view->ndim, view->shape, same_kind, function))
            return -1;
        return ndpy_store(view, (PyObject *)result);
    }
    if (!PyArray_Check(out)) {
        PyErr_Format(PyExc_TypeError, "`out` must be an array, not %s", Py_TYPE(out)->tp_name);
        return -1;
    }
    PyArrayObject *target = (PyArrayObject *)out;
    if (ndpy_check_importable(target) < 0 ||
        check_output(&result->view, ndpy_dtype_of(PyArray_DESCR(target)), PyArray_NDIM(target),
                     (const int64_t *)PyArray_DIMS(target), same_kind, function) < 0)
        return -1;
    PyArrayObject *values = ndpy_export(result, NDPY_COPY_IF_NEEDED);
    int status = values ? PyArray_CopyInto(target, values) : -1;
    Py_XDECREF(values);
    return status;
}

PyObject *ndpy_deliver(PyObject *result, PyObject *out, bool same_kind, const char *function) {
    if (!result || !out)
        return result;
    int status = deliver((ndpy_array *)result, out, same_kind, function);
    Py_DECREF(result);
    return status < 0 ? NULL : Py_NewRef(out);
}

PyObject *ndpy_call_on_first(ndpy_method *method, const char *name, NDPY_PARAMETERS) {
    if (nargs == 0)
        return PyErr_Format(PyExc_TypeError, "%s() needs an array as its first argument", name);
    ndpy_array *array = ndpy_operand(args[0], NULL);
    PyObject *result = array ? method(array, args + 1, nargs - 1, kwnames) : NULL;
    Py_XDECREF(array);
    return result;
}

PyObject *ndpy_call_numpy(const char *name, PyObject *first, NDPY_PARAMETERS) {
    PyObject *bound[] = {PyUnicode_FromString(name), first};
    PyObject *function =
        bound[0] ? ndpy_call_python("ndres._fallback", "bind", bound, first ? 2 : 1, NULL) : NULL;
    PyObject *result = function ? PyObject_Vectorcall(function, args, nargs, kwnames) : NULL;
    Py_XDECREF(bound[0]);
    Py_XDECREF(function);
    return result;
}
