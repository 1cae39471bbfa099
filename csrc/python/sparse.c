/* What ndres.sparse needs from C. Nothing stops a program from calling these functions, so they
 * check all that a kernel relies on. */
#include "python/operations.h"

#include "engine/sparse.h"

static bool is_dense_vector(const nd_view *view) {
    return view->ndim == 1 && nd_view_is_c_contiguous(view);
}

/* Whether a back end takes these inputs as they are. */
static bool suits_kernel(const nd_device *device, nd_sparse_form form, const nd_view *const *views,
                         int64_t target_rows, int64_t source_rows) {
    const nd_view *values = views[ND_SPARSE_VALUES];
    const nd_view *targets = views[ND_SPARSE_TARGETS];
    const nd_view *sources = views[ND_SPARSE_SOURCES];
    const nd_view *dense = views[ND_SPARSE_DENSE];
    if (!is_dense_vector(values) || !is_dense_vector(targets) || !is_dense_vector(sources) ||
        dense->ndim < 1 || dense->ndim > 2 || !nd_view_is_c_contiguous(dense))
        return false;
    int64_t entries = values->shape[0];
    return targets->shape[0] == (form == ND_SPARSE_BY_TARGET ? target_rows + 1 : entries) &&
           sources->shape[0] == (form == ND_SPARSE_BY_SOURCE ? source_rows + 1 : entries) &&
           dense->shape[0] == source_rows && targets->dtype == sources->dtype &&
           (targets->dtype == ND_INT32 || targets->dtype == ND_INT64) &&
           values->dtype == dense->dtype && nd_sparse_takes(dense->dtype) &&
           (device->has_float64 || !nd_dtype_is_double(dense->dtype)) &&
           (device->is_host || form == ND_SPARSE_BY_TARGET);
}

static PyObject *multiply_sparse(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    const int inputs = ND_SPARSE_OPERANDS - 1;
    if (nargs != inputs + 3)
        return PyErr_Format(PyExc_TypeError, "_multiply_sparse takes %d arguments", inputs + 3);
    int64_t form;
    int64_t shape[2];
    if (ndpy_parse_integer(args[inputs], &form) < 0 ||
        ndpy_parse_integer(args[inputs + 1], &shape[0]) < 0 ||
        ndpy_parse_integer(args[inputs + 2], &shape[1]) < 0)
        return NULL;
    const nd_view *views[ND_SPARSE_OPERANDS];
    for (int i = 0; i < inputs; i++) {
        if (!ndpy_is_array(args[i]))
            Py_RETURN_NONE;
        views[i + 1] = &((ndpy_array *)args[i])->view;
    }
    PyObject *first;
    nd_device *device = ndpy_common_device(args, inputs, &first);
    if (!device)
        return NULL;
    if (form < 0 || form > ND_SPARSE_UNGROUPED ||
        !suits_kernel(device, form, views, shape[0], shape[1]))
        Py_RETURN_NONE;

    const nd_view *dense = views[ND_SPARSE_DENSE];
    shape[1] = dense->shape[dense->ndim - 1];
    ndpy_array *out = ndpy_array_new(device, dense->dtype, dense->ndim, shape, NULL, first);
    if (!out)
        return NULL;
    views[ND_SPARSE_OUT] = &out->view;
    return (PyObject *)ndpy_array_if_ok(out, nd_engine_multiply_sparse(form, views));
}

static PyObject *content_stamp(PyObject *module, PyObject *object) {
    ndpy_array *array = ndpy_operand(object, NULL);
    if (!array)
        return NULL;
    nd_storage *storage = array->view.storage;
    PyObject *stamp = nd_storage_is_shared(storage) || storage->borrowed
                          ? Py_NewRef(Py_None)
                          : PyLong_FromUnsignedLongLong(storage->version);
    Py_DECREF(array);
    return stamp;
}

static PyMethodDef functions[] = {
    {"_multiply_sparse", (PyCFunction)(void (*)(void))multiply_sparse, METH_FASTCALL,
     "_multiply_sparse(values, targets, sources, dense, form, target_rows, source_rows): the "
     "product, or None if no kernel takes these operands as they are"},
    {"_content_stamp", content_stamp, METH_O,
     "_content_stamp(x): a number that changes with x's content, or None if that can change "
     "unseen"},
    {0},
};

int ndpy_sparse_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
