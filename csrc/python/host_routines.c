/* The routines for which `cpu` has loops of its own, since NumPy's are slow or missing. Each
 * gives a new one, or None for operands that it leaves to NumPy. */
#include "python/composing.h"

#include "base/host.h"
#include "cpu/scan.h"
#include "cpu/top.h"

#define WORK_WITHOUT_LOCK 32768 /* elements */

/* One run. It holds handles, so that no other thread can take the memory away. */
typedef struct {
    nd_storage *input, *output;
    const void *in;
    void *out;
    void *token; /* of the host lock, if that has been given up */
} visit;

/* `input` is C-contiguous and not empty, and `output` is new. */
static int begin(visit *v, ndpy_array *input, ndpy_array *output) {
    if (ndpy_array_check_open(input) < 0 || ndpy_array_check_open(output) < 0)
        return -1;
    *v = (visit){.input = input->view.storage, .output = output->view.storage};
    nd_handle_take(v->input);
    nd_handle_take(v->output);
    nd_status status = nd_engine_compute(&v->output, 1, ND_FOR_WRITING);
    if (status == ND_OK)
        status = nd_engine_compute(&v->input, 1, ND_FOR_READING);
    if (ndpy_check(status) < 0) {
        nd_handle_drop(v->input);
        nd_handle_drop(v->output);
        return -1;
    }
    v->output->version++;
    input->device->stats.kernels++;
    v->in = v->input->host + input->view.offset;
    v->out = v->output->host;
    v->token = nd_view_size(&input->view) >= WORK_WITHOUT_LOCK ? nd_host.unlock() : NULL;
    return 0;
}

static void end(visit *v) {
    if (v->token)
        nd_host.lock(v->token);
    nd_handle_drop(v->input);
    nd_handle_drop(v->output);
}

static bool has_work(const ndpy_array *array) {
    return array->device->is_host && array->view.ndim > 0 && nd_view_size(&array->view) > 0;
}

/* A dense array of `dtype`, with the axes nested as in `array`, or in C order if `order` is 'C'. */
static ndpy_array *dense(ndpy_array *array, nd_dtype dtype, char order) {
    if (array->view.dtype == dtype && ndpy_has_order(&array->view, order == 'C' ? 'C' : 'A'))
        return (ndpy_array *)Py_NewRef(array);
    return ndpy_array_copy(array, array->device, dtype, order, Py_None);
}

static PyObject *scan_along(nd_opcode op, ndpy_array *x, int axis) {
    ndpy_array *input = dense(x, x->view.dtype, 'K');
    if (!input)
        return NULL;
    const nd_view *view = &input->view;
    int order[ND_MAX_RANK];
    ndpy_order_like(view, 'K', order);
    nd_scan scan = {.outer = 1, .length = view->shape[axis]};
    for (int k = 0; k < view->ndim && order[k] != axis; k++)
        scan.outer *= view->shape[order[k]];
    scan.inner = nd_view_size(view) / (scan.outer * scan.length);
    ndpy_array *result =
        ndpy_array_new(x->device, view->dtype, view->ndim, view->shape, order, (PyObject *)x);
    visit v;
    if (result && begin(&v, input, result) == 0) {
        scan.in = v.in;
        scan.out = v.out;
        nd_cpu_scan(op, view->dtype, &scan);
        end(&v);
    } else {
        Py_CLEAR(result);
    }
    Py_DECREF(input);
    return (PyObject *)result;
}

/* The row of a function of two arguments that has this name, or ND_OP_COUNT. */
static nd_opcode find_operation(const char *name) {
    nd_opcode op = 0;
    while (op < ND_OP_COUNT && !(nd_ops[op].arity == 2 && name[0] == nd_ops[op].name[0] &&
                                 strcmp(name, nd_ops[op].name) == 0))
        op++;
    return op;
}

static PyObject *scan(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    int axis;
    const char *name = ndpy_expect(args, nargs, 3, 1) < 0 ? NULL : PyUnicode_AsUTF8(args[0]);
    if (!name)
        return NULL;
    ndpy_array *x = (ndpy_array *)args[1];
    if (ndpy_parse_axis(args[2], x->view.ndim, &axis) < 0)
        return NULL;
    nd_opcode op = find_operation(name);
    return has_work(x) && nd_cpu_can_scan(op, x->view.dtype) ? scan_along(op, x, axis)
                                                             : Py_NewRef(Py_None);
}

static bool can_fold(nd_opcode op, nd_dtype dtype) {
    if (op == ND_OP_FMAX || op == ND_OP_FMIN)
        return dtype == ND_FLOAT32 || dtype == ND_FLOAT64;
    return (op == ND_OP_BITWISE_AND || op == ND_OP_BITWISE_OR || op == ND_OP_BITWISE_XOR) &&
           nd_dtype_is_integer(dtype);
}

static PyObject *fold(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    const char *name = ndpy_expect(args, nargs, 2, 1) < 0 ? NULL : PyUnicode_AsUTF8(args[0]);
    if (!name)
        return NULL;
    ndpy_array *x = (ndpy_array *)args[1];
    nd_opcode op = find_operation(name);
    if (!has_work(x) || !can_fold(op, x->view.dtype) || !ndpy_has_order(&x->view, 'A'))
        Py_RETURN_NONE;
    ndpy_array *result = ndpy_array_new(x->device, x->view.dtype, 0, NULL, NULL, args[1]);
    visit v;
    if (!result || begin(&v, x, result) < 0) {
        Py_XDECREF(result);
        return NULL;
    }
    nd_cpu_fold(op, x->view.dtype, nd_view_size(&x->view), v.in, v.out);
    end(&v);
    result->flags = NDPY_SCALAR;
    return (PyObject *)result;
}

/* The least of the dtypes that the search has which keeps the order of `dtype`, if there is one. */
static nd_dtype comparable(nd_dtype dtype) {
    if (dtype == ND_UINT64 || nd_dtype_is_complex(dtype))
        return ND_NO_DTYPE;
    return nd_dtype_is_inexact(dtype) ? nd_dtype_widened(dtype) : nd_dtype_promote(dtype, ND_INT32);
}

static PyObject *top(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    nd_top top;
    if (ndpy_expect(args, nargs, 3, 0) < 0 || ndpy_parse_integer(args[1], &top.k) < 0 ||
        ndpy_parse_flag(args[2], true, &top.largest) < 0)
        return NULL;
    ndpy_array *x = (ndpy_array *)args[0];
    nd_dtype dtype = comparable(x->view.dtype);
    int last = x->view.ndim - 1;
    if (!has_work(x) || dtype == ND_NO_DTYPE || top.k < 1 ||
        top.k > nd_min(x->view.shape[last], ND_MOST_TOP))
        Py_RETURN_NONE;
    top.length = x->view.shape[last];
    top.rows = nd_view_size(&x->view) / top.length;
    int64_t shape[ND_MAX_RANK];
    for (int axis = 0; axis <= last; axis++)
        shape[axis] = axis == last ? top.k : x->view.shape[axis];
    ndpy_array *input = dense(x, dtype, 'C');
    ndpy_array *places =
        input ? ndpy_array_new(x->device, ND_INT64, last + 1, shape, NULL, args[0]) : NULL;
    visit v;
    if (places && begin(&v, input, places) == 0) {
        top.in = v.in;
        top.places = v.out;
        nd_cpu_top(dtype, &top);
        end(&v);
        nd_view_note_range(&places->view, 0, top.length - 1);
    } else {
        Py_CLEAR(places);
    }
    Py_XDECREF(input);
    return (PyObject *)places;
}

static PyMethodDef functions[] = {
    NDPY_POSITIONAL("_scan", scan, "_scan(name, x, axis): the running results of an operation"),
    NDPY_POSITIONAL("_fold", fold, "_fold(name, x): an operation's reduction of all elements"),
    NDPY_POSITIONAL("_top", top, "_top(x, k, largest): the indices of each row's top k, in order"),
    {0},
};

int ndpy_host_routines_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
