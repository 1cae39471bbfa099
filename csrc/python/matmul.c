/* matmul, with NumPy's rules for vectors and batches. */
#include "python/operations.h"

#include "python/sparse.h"

/* An operand or the result, seen with both matrix axes. */
typedef struct {
    nd_view view;
    int64_t shape[ND_MAX_LOOPS];
    int64_t strides[ND_MAX_LOOPS];
} matrices;

/* Sees `view` with a new axis of length 1 for its rows, its columns, both or neither. */
static void as_matrices(matrices *result, const nd_view *view, bool add_rows, bool add_columns) {
    int ndim = view->ndim + add_rows + add_columns;
    result->view =
        (nd_view){view->storage, view->dtype, ndim, view->offset, result->shape, result->strides};
    for (int axis = 0, own = 0; axis < ndim; axis++) {
        bool added = (axis == ndim - 2 && add_rows) || (axis == ndim - 1 && add_columns);
        result->shape[axis] = added ? 1 : view->shape[own];
        result->strides[axis] = added ? nd_dtype_size(view->dtype) : view->strides[own++];
    }
}

static PyObject *fail_shapes(const char *problem, const nd_view *a, const nd_view *b) {
    char texts[2][ND_SHAPE_TEXT];
    return PyErr_Format(PyExc_ValueError, "matmul: shapes %s and %s %s",
                        nd_shape_text(a->ndim, a->shape, texts[0]),
                        nd_shape_text(b->ndim, b->shape, texts[1]), problem);
}

static PyObject *multiply(ndpy_array *left, ndpy_array *right, PyObject *owner) {
    const nd_view *a = &left->view;
    const nd_view *b = &right->view;
    if (a->ndim == 0 || b->ndim == 0)
        return fail_shapes("do not have enough dimensions; use * for scalars", a, b);
    if (a->shape[a->ndim - 1] != b->shape[nd_max(b->ndim - 2, 0)])
        return fail_shapes("have a mismatch in their inner dimension", a, b);
    nd_shape shape = {0};
    if (!nd_shape_broadcast(&shape, (int)nd_max(a->ndim - 2, 0), a->shape) ||
        !nd_shape_broadcast(&shape, (int)nd_max(b->ndim - 2, 0), b->shape))
        return fail_shapes("have batch dimensions that could not be broadcast together", a, b);
    if (a->ndim > 1)
        shape.sizes[shape.ndim++] = a->shape[a->ndim - 2];
    if (b->ndim > 1)
        shape.sizes[shape.ndim++] = b->shape[b->ndim - 1];

    nd_operand_type types[] = {{a->dtype, false}, {b->dtype, false}};
    nd_dtype dtype = nd_promote_all(types, 2, left->device->has_float64);
    ndpy_array *result = ndpy_array_new(left->device, dtype, shape.ndim, shape.sizes, NULL, owner);
    if (!result)
        return NULL;
    result->flags = shape.ndim == 0 ? NDPY_SCALAR : 0;
    matrices all[3];
    as_matrices(&all[0], a, a->ndim == 1, false);
    as_matrices(&all[1], b, false, b->ndim == 1);
    as_matrices(&all[2], &result->view, a->ndim == 1, b->ndim == 1);
    return (PyObject *)ndpy_array_if_ok(
        result, nd_engine_multiply(dtype, &all[0].view, &all[1].view, &all[2].view));
}

PyObject *ndpy_matmul(PyObject *a, PyObject *b, PyObject *out) {
    PyObject *first;
    nd_device *device = ndpy_common_device((PyObject *[]){a, b, out}, 3, &first);
    ndpy_array *left = device ? ndpy_operand(a, device) : NULL;
    ndpy_array *right = left ? ndpy_operand(b, device) : NULL;
    PyObject *result = right ? multiply(left, right, out ? Py_None : first) : NULL;
    Py_XDECREF(left);
    Py_XDECREF(right);
    return ndpy_deliver(result, out, true, "matmul");
}

static PyObject *matmul(PyObject *module, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"matmul", 2, 3, {"x1", "x2", "out"}};
    PyObject *values[3];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    PyObject *out = ndpy_unwrap_out(values[2]);
    if (ndpy_is_sparse(values[0]) || ndpy_is_sparse(values[1]))
        return ndpy_call_sparse("matmul", values[0], values[1], out);
    return ndpy_matmul(values[0], values[1], out);
}

static PyMethodDef functions[] = {
    NDPY_FUNCTION("matmul", matmul,
                  "matmul(x1, x2, /, out=None)\n--\n\n"
                  "The matrix product over the last two axes; the others are broadcast."),
    {0},
};

int ndpy_matmul_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
