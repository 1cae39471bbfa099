/* What ndres.sparse needs from C. Nothing stops a program from calling these functions, so they
 * check all that a kernel relies on. */
#include "python/operations.h"

#include "engine/sparse.h"
#include "python/sparse.h"

#define INPUTS (ND_SPARSE_OPERANDS - 1)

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

/* `arrays` are the inputs, and `rows` has the numbers of target and source rows. */
static PyObject *multiply(PyObject *const *arrays, nd_sparse_form form, const int64_t *rows) {
    PyObject *first;
    nd_device *device = ndpy_common_device(arrays, INPUTS, &first);
    if (!device)
        return NULL;
    const nd_view *views[ND_SPARSE_OPERANDS];
    for (int i = 0; i < INPUTS; i++) {
        if (!ndpy_is_array(arrays[i]))
            Py_RETURN_NONE;
        views[i + 1] = &((ndpy_array *)arrays[i])->view;
    }
    if (!suits_kernel(device, form, views, rows[0], rows[1]))
        Py_RETURN_NONE;
    const nd_view *dense = views[ND_SPARSE_DENSE];
    int64_t shape[] = {rows[0], dense->shape[dense->ndim - 1]};
    ndpy_array *out = ndpy_array_new(device, dense->dtype, dense->ndim, shape, NULL, first);
    if (!out)
        return NULL;
    views[ND_SPARSE_OUT] = &out->view;
    return (PyObject *)ndpy_array_if_ok(out, nd_engine_multiply_sparse(form, views));
}

static PyObject *multiply_sparse(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs != INPUTS + 3)
        return PyErr_Format(PyExc_TypeError, "_multiply_sparse takes %d arguments", INPUTS + 3);
    int64_t numbers[3];
    for (int i = 0; i < ND_COUNT(numbers); i++)
        if (ndpy_parse_integer(args[INPUTS + i], &numbers[i]) < 0)
            return NULL;
    if (numbers[0] < 0 || numbers[0] > ND_SPARSE_UNGROUPED)
        return PyErr_Format(PyExc_ValueError, "there is no such form of sparse product");
    PyObject *dense = args[INPUTS - 1];
    if (!PyArray_CheckExact(dense) || !ndpy_is_array(args[0]) ||
        !((ndpy_array *)args[0])->device->is_host)
        return multiply(args, numbers[0], numbers + 1);
    /* On the host this copies nothing, so it costs little if the kernel then declines. */
    PyObject *imported = (PyObject *)ndpy_operand(dense, ((ndpy_array *)args[0])->device);
    if (!imported)
        return NULL;
    PyObject *result =
        multiply((PyObject *[]){args[0], args[1], args[2], imported}, numbers[0], numbers + 1);
    Py_DECREF(imported);
    return result;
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
    return PyModule_AddFunctions(module, functions) < 0 ? -1 : ndpy_sparse_order_init(module);
}
