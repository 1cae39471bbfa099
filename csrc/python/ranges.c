/* arange and linspace, which are formulas in the index and so fuse, and eye. */
#include "python/operations.h"

#include <math.h>

#include "model/scalar.h"
#include "python/gradients.h"

/* A vector of start + index * step. */
static ndpy_array *counted(nd_device *device, nd_dtype dtype, int64_t length, int64_t start,
                           int64_t step, PyObject *owner) {
    ndpy_array *array = ndpy_array_new(device, dtype, 1, &length, NULL, owner);
    return array ? ndpy_array_if_ok(array, nd_engine_count(start, &step, &array->view)) : NULL;
}

/* A new array of `dtype` with the values of `temporary`, whose reference it takes. */
static PyObject *finished(PyObject *temporary, nd_dtype dtype, PyObject *owner) {
    ndpy_array *array = (ndpy_array *)temporary;
    if (array)
        Py_SETREF(array, ndpy_array_copy(array, array->device, dtype, 'C', owner));
    return (PyObject *)array;
}

/* A bound as a Python int, float or complex, and the kind of the widest so far. */
static PyObject *read_number(PyObject *given, long otherwise, nd_kind *kind) {
    if (!given)
        return PyLong_FromLong(otherwise);
    if (ndpy_refuse_tracked(given, "a range") < 0)
        return NULL;
    bool wrapped = (ndpy_is_array(given) && ((ndpy_array *)given)->view.ndim == 0) ||
                   PyArray_CheckScalar(given);
    PyObject *number = wrapped ? PyObject_CallMethod(given, "item", NULL) : Py_NewRef(given);
    nd_operand_type type;
    if (number && !ndpy_scalar_type(number, &type)) {
        PyErr_Format(PyExc_TypeError, "expected a number, not %s", Py_TYPE(number)->tp_name);
        Py_CLEAR(number);
    }
    if (number)
        *kind = (nd_kind)nd_max(*kind, nd_dtype_kind(type.dtype));
    return number;
}

static int arange_length(PyObject *const *bounds, int64_t *length) {
    PyObject *span = PyNumber_Subtract(bounds[1], bounds[0]);
    PyObject *ratio = span ? PyNumber_TrueDivide(span, bounds[2]) : NULL;
    double steps = ratio ? PyFloat_AsDouble(ratio) : -1;
    /* A step so large that the ratio underflows still leaves the first element. */
    bool underflow = ratio && steps == 0 && !signbit(steps) && PyObject_IsTrue(span) == 1;
    Py_XDECREF(span);
    Py_XDECREF(ratio);
    if (PyErr_Occurred())
        return -1;
    if (!(steps < 0x1p63)) {
        PyErr_SetString(PyExc_ValueError, "arange: cannot compute a length that an array can have");
        return -1;
    }
    *length = steps > 0 ? (int64_t)ceil(steps) : underflow;
    return 0;
}

/* Like NumPy: the first two elements are rounded to the dtype, and their difference is the step. */
static PyObject *arange_inexact(nd_device *device, nd_dtype dtype, int64_t length,
                                const nd_scalar *leading, PyObject *owner) {
    nd_dtype wide = nd_dtype_real(nd_dtype_widened(dtype));
    ndpy_options options = {NULL, wide, Py_None};
    double first = nd_scalar_to_double(dtype, leading[0]);
    double second = nd_scalar_to_double(dtype, leading[1]);
    double step = nd_scalar_to_double(wide, nd_scalar_from_double(wide, second - first));
    PyObject *values = (PyObject *)counted(device, wide, length, 0, 1, Py_None);
    values = ndpy_chain(ND_OP_MULTIPLY, values, PyFloat_FromDouble(step), options);
    values = ndpy_chain(ND_OP_ADD, values, PyFloat_FromDouble(first), options);
    ndpy_array *result = (ndpy_array *)finished(values, dtype, owner);
    if (!result || length < 2 ||
        nd_scalar_to_double(wide, nd_scalar_from_double(wide, first + step)) == second)
        return (PyObject *)result;
    nd_view element = {result->view.storage, dtype, 0, nd_dtype_size(dtype), NULL, NULL};
    return (PyObject *)ndpy_array_if_ok(result, nd_engine_fill(leading[1], &element));
}

static PyObject *arange_of(PyObject *const *bounds, nd_device *device, nd_dtype dtype,
                           PyObject *owner) {
    int64_t length;
    nd_scalar leading[2] = {{{0}}};
    if (arange_length(bounds, &length) < 0 ||
        (length > 0 && ndpy_scalar_from_python(bounds[0], dtype, &leading[0]) < 0))
        return NULL;
    leading[1] = leading[0];
    if (length > 1) {
        PyObject *second = PyNumber_Add(bounds[0], bounds[2]);
        int status = second ? ndpy_scalar_from_python(second, dtype, &leading[1]) : -1;
        Py_XDECREF(second);
        if (status < 0)
            return NULL;
    }
    if (nd_dtype_is_inexact(dtype))
        return arange_inexact(device, dtype, length, leading, owner);
    if (dtype == ND_BOOL && length > 2)
        return PyErr_Format(PyExc_TypeError, "arange() of bool has at most 2 elements");
    int64_t first = nd_scalar_to_integer(dtype, leading[0]);
    int64_t step = nd_scalar_to_integer(dtype, leading[1]) - first;
    __int128 end = first + (__int128)(length - 1) * step;
    if (dtype == ND_INT64 && length > 2 && end != (int64_t)end)
        return PyErr_Format(PyExc_OverflowError, "arange() goes beyond int64; give a dtype");
    ndpy_array *array = counted(device, dtype, length, first, step, owner);
    int64_t last;
    if (array && !__builtin_mul_overflow(length - 1, step, &last) &&
        !__builtin_add_overflow(first, last, &last) &&
        nd_min(first, last) >= nd_integer_lowest(dtype) &&
        (uint64_t)nd_max(nd_max(first, last), 0) <= nd_integer_highest(dtype))
        nd_view_note_range(&array->view, nd_min(first, last), nd_max(first, last));
    return (PyObject *)array;
}

static PyObject *arange(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "arange", 0, 4, {"start", "stop", "step", "dtype", "device"}};
    PyObject *values[5];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    if (!values[1]) {
        values[1] = values[0];
        values[0] = NULL;
    }
    if (!values[1])
        return PyErr_Format(PyExc_TypeError, "arange() is missing its argument 'stop'");
    nd_device *device = ndpy_creation_device(self, values[4]);
    nd_kind kind = ND_KIND_SIGNED;
    PyObject *bounds[3] = {NULL};
    for (int i = 0; i < 3 && device && (i == 0 || bounds[i - 1]); i++)
        bounds[i] = read_number(values[i], i / 2, &kind);
    nd_dtype dtype;
    PyObject *result = NULL;
    if (bounds[2] &&
        ndpy_parse_dtype(values[3], kind == ND_KIND_SIGNED ? ND_INT64 : ndpy_default_float(device),
                         &dtype) == 0)
        result = arange_of(bounds, device, dtype, self);
    for (int i = 0; i < 3; i++)
        Py_XDECREF(bounds[i]);
    return result;
}

/* The dtype that linspace works in: bounds such as a float32 `x.min()` are not widened. */
static nd_dtype linspace_dtype(PyObject *const *bounds, nd_kind kind, bool has_float64) {
    nd_operand_type types[3] = {{kind == ND_KIND_COMPLEX ? ND_COMPLEX128 : ND_FLOAT64, true}};
    for (int i = 0; i < 2; i++) {
        if (ndpy_is_array(bounds[i]))
            types[i + 1].dtype = ((ndpy_array *)bounds[i])->view.dtype;
        else if (PyArray_Check(bounds[i]))
            types[i + 1].dtype = ndpy_dtype_of(PyArray_DESCR((PyArrayObject *)bounds[i]));
        else
            ndpy_scalar_type(bounds[i], &types[i + 1]);
        if (types[i + 1].dtype == ND_NO_DTYPE)
            types[i + 1] = types[0];
    }
    return nd_promote_all(types, 3, has_float64);
}

/* `number`, whose reference it takes, rounded to `dtype`. */
static PyObject *rounded(PyObject *number, nd_dtype dtype) {
    nd_scalar scalar;
    int status = number ? ndpy_scalar_from_python(number, dtype, &scalar) : -1;
    Py_XDECREF(number);
    return status < 0 ? NULL : ndpy_scalar_to_python(dtype, scalar);
}

/* start + index * (stop - start) / intervals in `wide`, with NumPy's rounding. */
static PyObject *spaced(PyObject *index, PyObject *start, PyObject *stop, int64_t intervals,
                        nd_dtype wide) {
    ndpy_options options = {NULL, wide, Py_None};
    PyObject *divisor = PyLong_FromLongLong(nd_max(intervals, 1));
    PyObject *span = divisor ? rounded(PyNumber_Subtract(stop, start), wide) : NULL;
    PyObject *step = span ? rounded(PyNumber_TrueDivide(span, divisor), wide) : NULL;
    PyObject *values = NULL;
    if (step && PyObject_IsTrue(step) == 1) {
        values = ndpy_chain(ND_OP_MULTIPLY, Py_NewRef(index), Py_NewRef(step), options);
    } else if (step) { /* it has underflowed */
        values = ndpy_chain(ND_OP_DIVIDE, Py_NewRef(index), Py_NewRef(divisor), options);
        values = ndpy_chain(ND_OP_MULTIPLY, values, Py_NewRef(span), options);
    }
    Py_XDECREF(divisor);
    Py_XDECREF(span);
    Py_XDECREF(step);
    return ndpy_chain(ND_OP_ADD, values, Py_NewRef(start), options);
}

static PyObject *linspace_of(PyObject *start, PyObject *stop, int64_t count, bool endpoint,
                             nd_device *device, nd_dtype wide) {
    PyObject *index = (PyObject *)counted(device, ND_INT64, count, 0, 1, Py_None);
    PyObject *values = index ? spaced(index, start, stop, count - endpoint, wide) : NULL;
    if (values && endpoint && count > 1) {
        PyObject *last = ndpy_chain(ND_OP_EQUAL, Py_NewRef(index), PyLong_FromLongLong(count - 1),
                                    NDPY_TEMPORARY);
        PyObject *operands[] = {last, stop, values};
        Py_SETREF(values, last ? ndpy_apply(ND_OP_WHERE, operands, NDPY_TEMPORARY) : NULL);
        Py_XDECREF(last);
    }
    Py_XDECREF(index);
    return values;
}

static PyObject *linspace(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "linspace", 2, 4, {"start", "stop", "num", "endpoint", "dtype", "device"}};
    PyObject *values[6];
    int64_t count = 50;
    bool endpoint;
    nd_dtype dtype;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        (values[2] && ndpy_parse_integer(values[2], &count) < 0) ||
        ndpy_parse_flag(values[3], true, &endpoint) < 0 ||
        ndpy_parse_dtype(values[4], ND_NO_DTYPE, &dtype) < 0)
        return NULL;
    if (count < 0)
        return PyErr_Format(PyExc_ValueError, "the number of samples, %lld, must be non-negative",
                            (long long)count);
    nd_device *device = ndpy_creation_device(self, values[5]);
    nd_kind kind = ND_KIND_FLOAT;
    PyObject *start = device ? read_number(values[0], 0, &kind) : NULL;
    PyObject *stop = start ? read_number(values[1], 0, &kind) : NULL;
    PyObject *result = NULL;
    if (stop) {
        nd_dtype wide =
            linspace_dtype(values, kind, device->has_float64 || nd_dtype_is_double(dtype));
        result = linspace_of(start, stop, count, endpoint, device, wide);
        if (nd_dtype_is_integer(dtype))
            result = ndpy_chain(ND_OP_FLOOR, result, NULL, NDPY_TEMPORARY);
        result = finished(result, dtype == ND_NO_DTYPE ? wide : dtype, self);
    }
    Py_XDECREF(start);
    Py_XDECREF(stop);
    return result;
}

static PyObject *eye(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"eye", 1, 4, {"N", "M", "k", "dtype", "device"}};
    PyObject *values[5];
    int64_t shape[2];
    int64_t diagonal = 0;
    nd_dtype dtype;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_integer(values[0], &shape[0]) < 0 ||
        ndpy_parse_integer(values[1] ? values[1] : values[0], &shape[1]) < 0 ||
        (values[2] && (diagonal = PyNumber_AsSsize_t(values[2], NULL)) == -1 && PyErr_Occurred()))
        return NULL;
    diagonal = nd_max(-shape[0], nd_min(diagonal, shape[1])); /* any further out is as empty */
    nd_device *device = ndpy_creation_device(self, values[4]);
    if (!device || ndpy_parse_dtype(values[3], ndpy_default_float(device), &dtype) < 0)
        return NULL;
    ndpy_array *matrix = ndpy_array_new(device, dtype, 2, shape, NULL, self);
    if (!matrix ||
        !ndpy_array_if_ok(matrix, nd_engine_fill(nd_scalar_from_integer(dtype, 0), &matrix->view)))
        return NULL;
    int64_t row = nd_max(-diagonal, 0);
    int64_t column = nd_max(diagonal, 0);
    int64_t length = nd_min(shape[0] - row, shape[1] - column);
    const int64_t *strides = matrix->view.strides;
    int64_t stride = strides[0] + strides[1];
    nd_view ones = {
        matrix->view.storage, dtype, 1, row * strides[0] + column * strides[1], &length, &stride};
    return (PyObject *)ndpy_array_if_ok(matrix,
                                        nd_engine_fill(nd_scalar_from_integer(dtype, 1), &ones));
}

static PyMethodDef functions[] = {
    NDPY_FUNCTION("arange", arange,
                  "arange($self, /, start, stop=None, step=1, dtype=None, *, device=None)\n--\n\n"
                  "Values from start up to, not including, stop; with one argument, from 0."),
    NDPY_FUNCTION("linspace", linspace,
                  "linspace($self, /, start, stop, num=50, endpoint=True, *, dtype=None, "
                  "device=None)\n--\n\nEvenly spaced values from start to stop."),
    NDPY_FUNCTION("eye", eye,
                  "eye($self, /, N, M=None, k=0, dtype=None, *, device=None)\n--\n\n"
                  "A matrix with ones on the k-th diagonal and zeros elsewhere."),
    {0},
};

int ndpy_ranges_init(PyObject *module) {
    return ndpy_add_creation_functions(module, functions);
}
