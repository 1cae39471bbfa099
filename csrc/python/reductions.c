/* sum, prod, min, max, any, all, argmin and argmax, and mean, var and std, which are made of them.
 */
#include "python/operations.h"

#include "model/scalar.h"
#include "python/gradients.h"

/* One call: what is reduced, and where the result goes. */
typedef struct {
    const char *name;
    ndpy_array *input;
    nd_axes axes;
    bool keepdims;
    int64_t count; /* elements that make one result */
    PyObject *out;
} request;

static int read_request(request *r, PyObject *axis, PyObject *keepdims) {
    const nd_view *view = &r->input->view;
    /* NumPy lets an axis of 0 or -1 stand for a 0-d array's only element. */
    int ndim = view->ndim == 0 && axis && PyLong_Check(axis) ? 1 : view->ndim;
    if (ndpy_parse_axes(axis, ndim, &r->axes) < 0 ||
        ndpy_parse_flag(keepdims, false, &r->keepdims) < 0)
        return -1;
    r->count = 1;
    for (int k = 0; k < view->ndim; k++)
        r->count *= r->axes >> k & 1 ? view->shape[k] : 1;
    return ndpy_array_check_open(r->input);
}

/* An array for the result, whose axes nest as the input's do unless `c_order`. */
static ndpy_array *new_result(const request *r, nd_dtype dtype, bool c_order, PyObject *owner) {
    const nd_view *view = &r->input->view;
    int64_t shape[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK];
    int order[ND_MAX_RANK];
    int ndim = 0;
    for (int axis = 0; axis < view->ndim; axis++) {
        bool reduced = r->axes >> axis & 1;
        shape[ndim] = reduced ? 1 : view->shape[axis];
        strides[ndim] = view->strides[axis];
        ndim += !reduced || r->keepdims;
    }
    nd_strides_order(ndim, shape, c_order ? 0 : 1, (const int64_t *[]){strides}, order);
    ndpy_array *result = ndpy_array_new(r->input->device, dtype, ndim, shape, order, owner);
    if (result && ndim == 0)
        result->flags = NDPY_SCALAR;
    return result;
}

static PyObject *owner_of_result(const request *r) {
    return r->out ? Py_None : (PyObject *)r->input;
}

static ndpy_array *reduce(const request *r, nd_reduction reduction, nd_dtype dtype,
                          PyObject *owner) {
    bool position = nd_reductions[reduction].yields_position;
    ndpy_array *result = new_result(r, position ? ND_INT64 : dtype, position, owner);
    if (!result)
        return NULL;
    return ndpy_array_if_ok(
        result, nd_engine_reduce(reduction, dtype, &r->input->view, r->axes, &result->view));
}

PyObject *ndpy_reduce_all(nd_reduction reduction, nd_dtype dtype, ndpy_array *array) {
    request r = {.input = array};
    return read_request(&r, NULL, NULL) < 0 ? NULL
                                            : (PyObject *)reduce(&r, reduction, dtype, Py_None);
}

static PyObject *finish(const request *r, ndpy_array *result) {
    return ndpy_deliver((PyObject *)result, r->out, false, r->name);
}

/* The dtype of `out`, in which NumPy accumulates when no dtype is given. */
static nd_dtype dtype_of_output(PyObject *out) {
    if (out && ndpy_is_array(out))
        return ((ndpy_array *)out)->view.dtype;
    return out && PyArray_Check(out) ? ndpy_dtype_of(PyArray_DESCR((PyArrayObject *)out))
                                     : ND_NO_DTYPE;
}

static PyObject *accumulate(nd_reduction reduction, ndpy_array *self, NDPY_PARAMETERS) {
    const char *name = nd_reductions[reduction].name;
    ndpy_signature signature = {name, 0, 4, {"axis", "dtype", "out", "keepdims"}};
    PyObject *values[4];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    request r = {name, self, .out = values[2]};
    nd_dtype dtype = self->view.dtype;
    if (!nd_dtype_is_inexact(dtype))
        dtype = nd_dtype_kind(dtype) == ND_KIND_UNSIGNED ? ND_UINT64 : ND_INT64;
    if (dtype_of_output(r.out) != ND_NO_DTYPE)
        dtype = nd_dtype_promote(self->view.dtype, dtype_of_output(r.out));
    if (ndpy_parse_dtype(values[1], dtype, &dtype) < 0 ||
        ndpy_warn_of_cast(self->view.dtype, dtype) < 0 ||
        read_request(&r, values[0], values[3]) < 0)
        return NULL;
    return finish(&r, reduce(&r, reduction, dtype, owner_of_result(&r)));
}

/* Those that pick an element. With `logical` they work in bool, and are `any` and `all`. */
static PyObject *pick(const char *name, nd_reduction reduction, bool logical, ndpy_array *self,
                      NDPY_PARAMETERS) {
    ndpy_signature signature = {name, 0, 3, {"axis", "out", "keepdims"}};
    PyObject *values[3];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    bool position = nd_reductions[reduction].yields_position;
    if (position && values[0] && !PyIndex_Check(values[0]))
        return PyErr_Format(PyExc_TypeError, "%s() takes one axis or None, not %R", name,
                            values[0]);
    request r = {name, self, .out = values[1]};
    if (read_request(&r, values[0], values[2]) < 0)
        return NULL;
    if (r.count == 0 && position)
        return PyErr_Format(PyExc_ValueError, "attempt to get %s of an empty sequence", name);
    if (r.count == 0 && !logical)
        return PyErr_Format(PyExc_ValueError,
                            "zero-size array to reduction operation %s which has no identity",
                            nd_ops[nd_reductions[reduction].combine].name);
    if (r.count == 0)
        reduction = reduction == ND_REDUCE_MIN ? ND_REDUCE_PROD : ND_REDUCE_SUM;
    nd_dtype dtype = logical ? ND_BOOL : self->view.dtype;
    return finish(&r, reduce(&r, reduction, dtype, owner_of_result(&r)));
}

/* sum(input) / divisor, then its root if asked, accumulated in `dtype` and rounded to `result`. */
static ndpy_array *average(const request *r, nd_dtype dtype, double divisor, bool root,
                           nd_dtype result_dtype, PyObject *owner) {
    ndpy_array *total = reduce(r, ND_REDUCE_SUM, dtype, Py_None);
    if (!total)
        return NULL;
    if (!nd_dtype_is_inexact(dtype))
        dtype = ndpy_default_float(total->device);
    ndpy_array *quotient =
        new_result(r, root ? dtype : result_dtype, false, root ? Py_None : owner);
    nd_input inputs[] = {{.view = &total->view}, {NULL, nd_scalar_from_double(dtype, divisor)}};
    if (quotient)
        quotient = ndpy_array_if_ok(quotient,
                                    nd_engine_apply(ND_OP_DIVIDE, dtype, inputs, &quotient->view));
    Py_DECREF(total);
    if (!quotient || !root)
        return quotient;
    ndpy_array *result = new_result(r, result_dtype, false, owner);
    inputs[0].view = &quotient->view;
    if (result)
        result =
            ndpy_array_if_ok(result, nd_engine_apply(ND_OP_SQRT, dtype, inputs, &result->view));
    Py_DECREF(quotient);
    return result;
}

static int read_average_dtype(ndpy_array *self, PyObject *given, nd_dtype *dtype) {
    nd_dtype own = self->view.dtype;
    return ndpy_parse_dtype(
        given, nd_dtype_is_inexact(own) ? own : ndpy_default_float(self->device), dtype);
}

static PyObject *mean_of(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"mean", 0, 4, {"axis", "dtype", "out", "keepdims"}};
    PyObject *values[4];
    nd_dtype dtype;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    request r = {"mean", self, .out = values[2]};
    if (read_average_dtype(self, values[1], &dtype) < 0 ||
        ndpy_warn_of_cast(self->view.dtype, dtype) < 0 ||
        read_request(&r, values[0], values[3]) < 0)
        return NULL;
    return finish(&r, average(&r, nd_dtype_widened(dtype), (double)r.count, false, dtype,
                              owner_of_result(&r)));
}

/* Two passes, since the mean of squares less the square of the mean cancels. */
static PyObject *spread(const char *name, bool root, ndpy_array *self, NDPY_PARAMETERS) {
    ndpy_signature signature = {
        name, 0, 5, {"axis", "dtype", "out", "ddof", "keepdims", "correction"}};
    PyObject *values[6];
    nd_dtype dtype;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    if (values[3] && values[5])
        return PyErr_Format(PyExc_ValueError, "%s() takes ddof or correction, not both", name);
    PyObject *given = values[3] ? values[3] : values[5];
    if (given && ndpy_refuse_tracked(given, name) < 0)
        return NULL;
    double correction = given ? PyFloat_AsDouble(given) : 0;
    request r = {name, self, .out = values[2]};
    if (PyErr_Occurred() || read_average_dtype(self, values[1], &dtype) < 0 ||
        read_request(&r, values[0], values[4]) < 0)
        return NULL;
    PyObject *owner = owner_of_result(&r);
    nd_dtype wide = nd_dtype_widened(dtype);
    if (nd_dtype_is_complex(self->view.dtype))
        wide = nd_dtype_promote(wide, ND_COMPLEX64);

    request centring = r;
    centring.keepdims = true;
    PyObject *mean = (PyObject *)average(&centring, wide, (double)r.count, false, wide, Py_None);
    PyObject *offset = ndpy_chain(ND_OP_SUBTRACT, Py_NewRef(self), mean, NDPY_TEMPORARY);
    r.input = (ndpy_array *)ndpy_chain(ND_OP_ABS_SQUARED, offset, NULL, NDPY_TEMPORARY);
    if (!r.input)
        return NULL;
    double freedom = (double)r.count > correction ? (double)r.count - correction : 0;
    ndpy_array *result = average(&r, nd_dtype_real(wide), freedom, root,
                                 values[1] ? dtype : nd_dtype_real(dtype), owner);
    Py_DECREF(r.input);
    return finish(&r, result);
}

/* name, its parameters, what it gives, and the call that does it */
#define REDUCTIONS(X)                                                                              \
    X(sum, ACCUMULATING, "The sum", accumulate(ND_REDUCE_SUM, self, NDPY_ARGUMENTS))               \
    X(prod, ACCUMULATING, "The product", accumulate(ND_REDUCE_PROD, self, NDPY_ARGUMENTS))         \
    X(min, PICKING, "The least element", pick("min", ND_REDUCE_MIN, false, self, NDPY_ARGUMENTS))  \
    X(max, PICKING, "The greatest element",                                                        \
      pick("max", ND_REDUCE_MAX, false, self, NDPY_ARGUMENTS))                                     \
    X(all, PICKING, "Whether every element is true",                                               \
      pick("all", ND_REDUCE_MIN, true, self, NDPY_ARGUMENTS))                                      \
    X(any, PICKING, "Whether some element is true",                                                \
      pick("any", ND_REDUCE_MAX, true, self, NDPY_ARGUMENTS))                                      \
    X(argmin, PICKING, "The position of the first least element",                                  \
      pick("argmin", ND_REDUCE_ARGMIN, false, self, NDPY_ARGUMENTS))                               \
    X(argmax, PICKING, "The position of the first greatest element",                               \
      pick("argmax", ND_REDUCE_ARGMAX, false, self, NDPY_ARGUMENTS))                               \
    X(mean, ACCUMULATING, "The mean", mean_of(self, NDPY_ARGUMENTS))                               \
    X(var, SPREADING, "The variance", spread("var", false, self, NDPY_ARGUMENTS))                  \
    X(std, SPREADING, "The standard deviation", spread("std", true, self, NDPY_ARGUMENTS))

#define ACCUMULATING "axis=None, dtype=None, out=None, keepdims=False)\n--\n\n"
#define PICKING "axis=None, out=None, keepdims=False)\n--\n\n"
#define SPREADING                                                                                  \
    "axis=None, dtype=None, out=None, ddof=0, keepdims=False, *, correction=None)\n--\n\n"
#define OVER_AXES ", along the given axes or over the whole array."

#define DEFINE(name, parameters, what, call)                                                       \
    static PyObject *name##_method(ndpy_array *self, NDPY_PARAMETERS) {                            \
        if (ndpy_has_rare_keyword(kwnames))                                                        \
            return ndpy_call_numpy(#name, (PyObject *)self, NDPY_ARGUMENTS);                       \
        return call;                                                                               \
    }                                                                                              \
    NDPY_DEFINE_FUNCTION(name)
#define AS_FUNCTION(name, parameters, what, call)                                                  \
    NDPY_FUNCTION(#name, name##_function, #name "(x, /, " parameters what OVER_AXES),
#define AS_METHOD(name, parameters, what, call)                                                    \
    NDPY_FUNCTION(#name, name##_method, #name "($self, /, " parameters what OVER_AXES),

REDUCTIONS(DEFINE)

static PyMethodDef functions[] = {REDUCTIONS(AS_FUNCTION){0}};
static PyMethodDef methods[] = {REDUCTIONS(AS_METHOD){0}};

int ndpy_reductions_init(PyObject *module) {
    return ndpy_add_methods(&ndpy_ArrayType, methods) < 0
               ? -1
               : PyModule_AddFunctions(module, functions);
}
