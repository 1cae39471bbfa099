/* dot, inner, vdot and vecdot. They come down to matmul or to a sum of products, and for operands
 * of many axes to tensordot. */
#include "python/composing.h"

#include "python/sparse.h"

typedef PyObject *product(ndpy_array *x, ndpy_array *y, PyObject *option);

static product dot;

static PyObject *of_pair(product *function, PyObject *a, PyObject *b, PyObject *option) {
    if (function == dot && (ndpy_is_sparse(a) || ndpy_is_sparse(b)))
        return ndpy_call_sparse("dot", a, b, option);
    ndpy_array *pair[2];
    if (ndpy_as_pair(a, b, pair) < 0)
        return NULL;
    PyObject *result = function(pair[0], pair[1], option);
    Py_DECREF(pair[0]);
    Py_DECREF(pair[1]);
    return result;
}

/* Takes the reference to `array`, which may be NULL, as the next one does. */
static ndpy_array *conjugated(ndpy_array *array) {
    if (!array || !nd_dtype_is_complex(array->view.dtype))
        return array;
    return (ndpy_array *)ndpy_chain(ND_OP_CONJ, (PyObject *)array, NULL, NDPY_RESULT);
}

static ndpy_array *with_axis_last(ndpy_array *array, int axis) {
    nd_view view = array->view;
    if (axis == view.ndim - 1)
        return array;
    int64_t shape[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK];
    for (int k = 0; k < view.ndim; k++) {
        int old = k == view.ndim - 1 ? axis : k + (k >= axis);
        shape[k] = view.shape[old];
        strides[k] = view.strides[old];
    }
    view.shape = shape;
    view.strides = strides;
    Py_SETREF(array, (ndpy_array *)ndpy_array_view(array, &view, 0));
    return array;
}

/* Sums over the last axis of `x`, and that of `y` which is `from_end` before its end. */
static PyObject *contract(ndpy_array *x, ndpy_array *y, int from_end) {
    PyObject *operands[] = {(PyObject *)x, (PyObject *)y, NULL};
    if (x->view.ndim == 0 || y->view.ndim == 0)
        return ndpy_apply(ND_OP_MULTIPLY, operands, NDPY_RESULT);
    PyObject *result = NULL;
    if (y->view.ndim > 2) {
        operands[2] = Py_BuildValue("ii", -1, -from_end);
        if (operands[2])
            result = ndpy_call_python("ndres._products", "tensordot", operands, 3, NULL);
        Py_XDECREF(operands[2]);
        return result;
    }
    Py_INCREF(y);
    y = from_end == 1 ? with_axis_last(y, 0) : y;
    result = y ? ndpy_matmul((PyObject *)x, (PyObject *)y, NULL) : NULL;
    Py_XDECREF(y);
    return result;
}

static PyObject *dot(ndpy_array *x, ndpy_array *y, PyObject *out) {
    if (out && x->view.ndim > 0 && y->view.ndim > 0 && y->view.ndim <= 2)
        return ndpy_matmul((PyObject *)x, (PyObject *)y, out);
    return ndpy_deliver(contract(x, y, 2), out, true, "dot");
}

static PyObject *inner(ndpy_array *x, ndpy_array *y, PyObject *unused) {
    return contract(x, y, 1);
}

static PyObject *vdot(ndpy_array *x, ndpy_array *y, PyObject *unused) {
    ndpy_array *left = conjugated(ndpy_flattened(x));
    ndpy_array *right = left ? ndpy_flattened(y) : NULL;
    PyObject *result = right ? ndpy_matmul((PyObject *)left, (PyObject *)right, NULL) : NULL;
    Py_XDECREF(left);
    Py_XDECREF(right);
    return result;
}

/* Takes the reference to `terms`, which may be NULL, and sums along its last axis. */
static PyObject *sum_rows(ndpy_array *terms, nd_dtype dtype, PyObject *owner) {
    if (!terms)
        return NULL;
    const nd_view *view = &terms->view;
    int ndim = view->ndim - 1;
    int order[ND_MAX_RANK];
    nd_strides_order(ndim, view->shape, 1, (const int64_t *[]){view->strides}, order);
    ndpy_array *sums = ndpy_array_new(terms->device, dtype, ndim, view->shape, order, owner);
    if (sums) {
        sums->flags = ndim == 0 ? NDPY_SCALAR : 0;
        sums = ndpy_array_if_ok(sums, nd_engine_reduce(ND_REDUCE_SUM, view->dtype, view,
                                                       (nd_axes)1 << ndim, &sums->view));
    }
    Py_DECREF(terms);
    return (PyObject *)sums;
}

/* BLAS is the quicker for rows in cache, if there is no pending work to fuse with. Longer rows are
 * left to the kernel for its threads and its pairwise sums. */
static bool suits_blas(const ndpy_array *rows, nd_dtype dtype) {
    const nd_view *view = &rows->view;
    int64_t length = view->shape[view->ndim - 1];
    return nd_view_at_hand(view) && view->dtype == dtype &&
           (dtype == ND_FLOAT32 || dtype == ND_FLOAT64) && length >= 32 && length <= 16384 &&
           view->ndim < ND_MAX_RANK && nd_view_is_c_contiguous(view);
}

/* Sees the last axis of a contiguous view as a matrix of that many rows and columns. */
static nd_view as_matrices(const nd_view *view, int64_t rows, int64_t columns, int batch,
                           int64_t (*dims)[ND_MAX_RANK]) {
    for (int axis = 0; axis < batch; axis++)
        dims[0][axis] = view->shape[axis];
    dims[0][batch] = rows;
    dims[0][batch + 1] = columns;
    nd_strides_dense(batch + 2, dims[0], NULL, nd_dtype_size(view->dtype), dims[1]);
    return (nd_view){view->storage, view->dtype, batch + 2, view->offset, dims[0], dims[1]};
}

static PyObject *dot_rows(ndpy_array *x, ndpy_array *y, const nd_shape *shape) {
    nd_dtype dtype = x->view.dtype;
    int64_t length = x->view.shape[x->view.ndim - 1];
    ndpy_array *sums =
        ndpy_array_new(x->device, dtype, shape->ndim, shape->sizes, NULL, (PyObject *)x);
    if (!sums)
        return NULL;
    sums->flags = shape->ndim == 0 ? NDPY_SCALAR : 0;
    int64_t dims[6][ND_MAX_RANK];
    nd_view a = as_matrices(&x->view, 1, length, x->view.ndim - 1, dims);
    nd_view b = as_matrices(&y->view, length, 1, y->view.ndim - 1, dims + 2);
    nd_view out = as_matrices(&sums->view, 1, 1, shape->ndim, dims + 4);
    return (PyObject *)ndpy_array_if_ok(sums, nd_engine_multiply(dtype, &a, &b, &out));
}

static PyObject *vecdot(ndpy_array *x, ndpy_array *y, PyObject *given_axis) {
    int64_t axis = -1;
    int axes[2];
    if ((given_axis && ndpy_parse_integer(given_axis, &axis) < 0) ||
        ndpy_normalize_axis(axis, x->view.ndim, &axes[0]) < 0 ||
        ndpy_normalize_axis(axis, y->view.ndim, &axes[1]) < 0)
        return NULL;
    if (x->view.shape[axes[0]] != y->view.shape[axes[1]])
        return PyErr_Format(PyExc_ValueError, "vecdot: the vectors have lengths %lld and %lld",
                            (long long)x->view.shape[axes[0]], (long long)y->view.shape[axes[1]]);
    nd_operand_type types[] = {{x->view.dtype, false}, {y->view.dtype, false}};
    nd_dtype dtype = nd_promote_all(types, 2, x->device->has_float64);
    nd_shape shape = {0};
    if (axes[0] == x->view.ndim - 1 && axes[1] == y->view.ndim - 1 && suits_blas(x, dtype) &&
        suits_blas(y, dtype) && nd_shape_broadcast(&shape, axes[0], x->view.shape) &&
        nd_shape_broadcast(&shape, axes[1], y->view.shape))
        return dot_rows(x, y, &shape);
    ndpy_array *left = conjugated(with_axis_last((ndpy_array *)Py_NewRef(x), axes[0]));
    ndpy_array *right = left ? with_axis_last((ndpy_array *)Py_NewRef(y), axes[1]) : NULL;
    PyObject *terms = ndpy_chain(ND_OP_MULTIPLY, (PyObject *)left, (PyObject *)right,
                                 (ndpy_options){NULL, nd_dtype_widened(dtype), Py_None});
    return sum_rows((ndpy_array *)terms, dtype, (PyObject *)x);
}

static PyObject *dot_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"dot", 1, 2, {"b", "out"}};
    PyObject *values[2];
    return ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0
               ? NULL
               : of_pair(dot, (PyObject *)self, values[0], values[1]);
}

#define DEFINE(name, positional, ...)                                                              \
    static PyObject *name##_function(PyObject *module, NDPY_PARAMETERS) {                          \
        static const ndpy_signature signature = {#name, 2, positional, {__VA_ARGS__}};             \
        PyObject *values[3] = {0};                                                                 \
        return ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0                                  \
                   ? NULL                                                                          \
                   : of_pair(name, values[0], values[1], values[2]);                               \
    }

DEFINE(dot, 3, "a", "b", "out")
DEFINE(inner, 2, "a", "b")
DEFINE(vdot, 2, "a", "b")
DEFINE(vecdot, 2, "x1", "x2", "axis")

#define DOT_DOC                                                                                    \
    "b, out=None)\n--\n\nThe sum of products over the last axis of `a` and the last but one of "   \
    "`b`."

static PyMethodDef functions[] = {
    NDPY_FUNCTION("dot", dot_function, "dot(a, /, " DOT_DOC),
    NDPY_FUNCTION("inner", inner_function,
                  "inner(a, b, /)\n--\n\nThe sum of products over the last axes."),
    NDPY_FUNCTION(
        "vdot", vdot_function,
        "vdot(a, b, /)\n--\n\nThe dot product of the flattened arrays, the first conjugated."),
    NDPY_FUNCTION(
        "vecdot", vecdot_function,
        "vecdot(x1, x2, /, *, axis=-1)\n--\n\n"
        "The dot products along an axis, the first conjugated; the other axes are broadcast."),
    {0},
};

static PyMethodDef methods[] = {
    NDPY_FUNCTION("dot", dot_method, "dot($self, /, " DOT_DOC),
    {0},
};

int ndpy_products_init(PyObject *module) {
    return ndpy_add_methods(&ndpy_ArrayType, methods) < 0
               ? -1
               : PyModule_AddFunctions(module, functions);
}
