/* Element-wise functions that are a few rows of the table put together, or one with a twist. */
#include "python/operations.h"

#include <math.h>

#include "model/scalar.h"
#include "python/gradients.h"

static PyObject *where(PyObject *module, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"where", 3, 3, {"condition", "x", "y"}};
    PyObject *values[3];
    if (nargs == 1 && !kwnames)
        return ndpy_call_python("ndres._selecting", "nonzero", NDPY_ARGUMENTS);
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    ndpy_array *result = (ndpy_array *)ndpy_apply(ND_OP_WHERE, values, NDPY_RESULT);
    if (result)
        result->flags = 0; /* unlike a ufunc, NumPy's where never gives a scalar */
    return (PyObject *)result;
}

/* Whether `bound` is a Python integer beyond the end of the dtype's range that `side` names. */
static bool bounds_nothing(PyObject *bound, nd_dtype dtype, int side) {
    if (!PyLong_CheckExact(bound) || !nd_dtype_is_integer(dtype))
        return false;
    nd_scalar unused;
    if (ndpy_scalar_from_python(bound, dtype, &unused) == 0)
        return false;
    PyErr_Clear();
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(bound, &overflow);
    return (overflow ? overflow : value) * side > 0;
}

/* Replaces the bounds with references to arrays or scalars, and promotes all three. */
static int read_bounds(ndpy_array *self, PyObject **bounds, nd_dtype *dtype) {
    nd_operand_type types[3] = {{self->view.dtype, false}};
    int count = 1;
    int result = 0;
    for (int i = 0; i < 2; i++) {
        if (!bounds[i] || result < 0 || bounds_nothing(bounds[i], self->view.dtype, i ? 1 : -1)) {
            bounds[i] = NULL;
        } else if (ndpy_scalar_type(bounds[i], &types[count])) {
            Py_INCREF(bounds[i]);
            count++;
        } else {
            ndpy_array *bound = ndpy_operand(bounds[i], self->device);
            bounds[i] = (PyObject *)bound;
            if (bound)
                types[count++] = (nd_operand_type){bound->view.dtype, false};
            result = bound ? 0 : -1;
        }
    }
    *dtype = nd_promote_all(types, count, self->device->has_float64);
    return result;
}

static PyObject *copy_result(ndpy_array *self, PyObject *out, const char *function) {
    if (out)
        return ndpy_deliver(Py_NewRef(self), out, true, function);
    ndpy_array *copy = ndpy_array_copy(self, self->device, self->view.dtype, 'K', (PyObject *)self);
    if (copy && copy->view.ndim == 0)
        copy->flags = NDPY_SCALAR;
    return (PyObject *)copy;
}

static PyObject *clip_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"clip", 0, 3, {"min", "max", "out", "a_min", "a_max"}};
    PyObject *values[5];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    PyObject *bounds[] = {values[0] ? values[0] : values[3], values[1] ? values[1] : values[4]};
    if (ndpy_is_tracked((PyObject *)self))
        return ndpy_clip_tracked(self, bounds, values[2]);
    ndpy_options last = {values[2], ND_NO_DTYPE, (PyObject *)self};
    if (read_bounds(self, bounds, &last.dtype) < 0) {
        Py_XDECREF(bounds[0]);
        return NULL;
    }
    if (!bounds[0] && !bounds[1])
        return ndpy_chain(ND_OP_MAXIMUM, Py_NewRef(self), Py_NewRef(self), last);
    PyObject *result = Py_NewRef(self);
    if (bounds[0])
        result = ndpy_chain(ND_OP_MAXIMUM, result, bounds[0],
                            bounds[1] ? (ndpy_options){NULL, last.dtype, Py_None} : last);
    return bounds[1] ? ndpy_chain(ND_OP_MINIMUM, result, bounds[1], last) : result;
}

/* As NumPy does it: scale by a power of ten, round to even, scale back. */
static PyObject *round_scaled(ndpy_array *self, int64_t decimals, ndpy_options last) {
    double scale = pow(10, (double)nd_abs(decimals));
    /* Integers go through float64 on any device, since float32 would change their other digits. */
    ndpy_options first = NDPY_TEMPORARY;
    if (nd_dtype_is_integer(self->view.dtype))
        first.dtype = ND_FLOAT64;
    PyObject *result = ndpy_chain(decimals > 0 ? ND_OP_MULTIPLY : ND_OP_DIVIDE, Py_NewRef(self),
                                  PyFloat_FromDouble(scale), first);
    result = ndpy_chain(ND_OP_RINT, result, NULL, NDPY_TEMPORARY);
    return ndpy_chain(decimals > 0 ? ND_OP_DIVIDE : ND_OP_MULTIPLY, result,
                      PyFloat_FromDouble(scale), last);
}

/* Part by part, since a complex division by the scale would round differently. */
static PyObject *round_parts(ndpy_array *self, int64_t decimals, ndpy_options last) {
    ndpy_array *result =
        ndpy_array_copy(self, self->device, self->view.dtype, 'K', last.out ? Py_None : last.owner);
    for (int k = 0; k < 2 && result; k++) {
        nd_view view = result->view;
        view.dtype = nd_dtype_real(view.dtype);
        view.offset += k * (int64_t)nd_dtype_size(view.dtype);
        ndpy_array *part =
            ndpy_array_check_open(result) < 0 ? NULL : ndpy_array_wrap(&view, 0, Py_None);
        ndpy_options in_place = {(PyObject *)part, ND_NO_DTYPE, Py_None};
        PyObject *done = part ? round_scaled(part, decimals, in_place) : NULL;
        if (!done)
            Py_CLEAR(result);
        Py_XDECREF(done);
        Py_XDECREF(part);
    }
    if (result && result->view.ndim == 0)
        result->flags = NDPY_SCALAR;
    return ndpy_deliver((PyObject *)result, last.out, true, "round");
}

static PyObject *round_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"round", 0, 2, {"decimals", "out"}};
    PyObject *values[2];
    int64_t decimals = 0;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        (values[0] && ndpy_parse_integer(values[0], &decimals) < 0))
        return NULL;
    ndpy_options last = {values[1], ND_NO_DTYPE, (PyObject *)self};
    if (nd_dtype_is_complex(self->view.dtype) && decimals != 0)
        return round_parts(self, decimals, last);
    if (!nd_dtype_is_integer(self->view.dtype))
        return decimals == 0 ? ndpy_chain(ND_OP_RINT, Py_NewRef(self), NULL, last)
                             : round_scaled(self, decimals, last);
    if (decimals >= 0)
        return copy_result(self, last.out, "round");
    ndpy_array *rounded = (ndpy_array *)round_scaled(self, decimals, NDPY_TEMPORARY);
    if (!rounded)
        return NULL;
    ndpy_array *result = ndpy_array_copy(rounded, self->device, self->view.dtype, 'K',
                                         last.out ? Py_None : last.owner);
    if (result)
        result->flags = rounded->flags;
    Py_DECREF(rounded);
    return ndpy_deliver((PyObject *)result, last.out, true, "round");
}

/* round(x) is an int for a scalar, as it is for NumPy's. */
static PyObject *builtin_round(ndpy_array *self, NDPY_PARAMETERS) {
    PyObject *result = round_method(self, NDPY_ARGUMENTS);
    if (result && self->view.ndim == 0 && (nargs == 0 || args[0] == Py_None))
        Py_SETREF(result, ndpy_array_to_int(result));
    return result;
}

static PyObject *conj_method(PyObject *self, PyObject *unused) {
    ndpy_array *array = (ndpy_array *)self;
    return array->view.dtype == ND_BOOL ? copy_result(array, NULL, "conj")
                                        : ndpy_apply(ND_OP_CONJ, &self, NDPY_RESULT);
}

NDPY_DEFINE_FUNCTION(clip)
NDPY_DEFINE_FUNCTION(round)

#define CLIP_DOC "min=None, max=None, out=None)\n--\n\nLimit the elements to a range; NaN stays."
#define ROUND_DOC "decimals=0, out=None)\n--\n\nRound to some decimals, halves to even."

static PyMethodDef functions[] = {
    NDPY_FUNCTION(
        "where", where,
        "where(condition, x=None, y=None, /)\n--\n\n"
        "Elements of x where the condition holds, else of y. Without them, its `nonzero`."),
    NDPY_FUNCTION("clip", clip_function, "clip(x, /, " CLIP_DOC),
    NDPY_FUNCTION("round", round_function, "round(x, /, " ROUND_DOC),
    {0},
};

static PyMethodDef methods[] = {
    NDPY_FUNCTION("clip", clip_method, "clip($self, /, " CLIP_DOC),
    NDPY_FUNCTION("round", round_method, "round($self, /, " ROUND_DOC),
    NDPY_FUNCTION("__round__", builtin_round, NULL),
    {"conj", conj_method, METH_NOARGS, "conj($self, /)\n--\n\nThe complex conjugate."},
    {"conjugate", conj_method, METH_NOARGS, "conjugate($self, /)\n--\n\nThe complex conjugate."},
    {0},
};

int ndpy_composites_init(PyObject *module) {
    return ndpy_add_methods(&ndpy_ArrayType, methods) < 0
               ? -1
               : PyModule_AddFunctions(module, functions);
}
