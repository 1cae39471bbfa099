/* The routines for which `cpu` has loops of its own, since NumPy's are slow or missing. Each
 * gives a new array, or None for operands that it leaves to NumPy. */
#include "python/composing.h"

#include "base/host.h"
#include "cpu/bisect.h"
#include "cpu/compact.h"
#include "cpu/scan.h"
#include "cpu/tally.h"
#include "cpu/top.h"
#include "engine/observer.h"
#include "engine/watch.h"

#define WORK_WITHOUT_LOCK 32768 /* elements */

/* One run. It holds handles, so that no other thread can take the memory away. */
typedef struct {
    nd_storage *storages[3]; /* the output's, and two inputs', which may be one */
    const void *in, *table;
    void *out;
    void *token; /* of the host lock, if that has been given up */
    nd_span span;
    nd_event event;
} visit;

static void end(visit *v) {
    if (v->token)
        nd_host.lock(v->token);
    if (v->span.start) {
        nd_span_stop(&v->span);
        nd_span_report(&v->span, v->event);
    }
    for (int i = 0; i < ND_COUNT(v->storages); i++)
        nd_handle_drop(v->storages[i]);
}

/* The inputs are dense and not empty, and `output` is new. `table` may be NULL. */
static int begin(visit *v, const char *name, ndpy_array *input, ndpy_array *table,
                 ndpy_array *output) {
    ndpy_array *arrays[] = {output, input, table ? table : input};
    for (int i = 0; i < ND_COUNT(arrays); i++)
        if (ndpy_array_check_open(arrays[i]) < 0)
            return -1;
    for (int i = 0; i < ND_COUNT(arrays); i++) {
        v->storages[i] = arrays[i]->view.storage;
        nd_handle_take(v->storages[i]);
    }
    v->token = NULL;
    v->span.start = 0;
    ND_BECAUSE(ND_WHY_UNFUSED);
    if (ndpy_check(nd_engine_compute(v->storages, ND_COUNT(arrays), ND_FOR_READING)) < 0) {
        end(v);
        return -1;
    }
    v->storages[0]->version++;
    input->device->stats.kernels++;
    v->out = v->storages[0]->host;
    v->in = v->storages[1]->host + input->view.offset;
    v->table = v->storages[2]->host + arrays[2]->view.offset;
    if (nd_is_traced()) {
        v->event = nd_describe_loop(name, &input->view, table ? &table->view : NULL, &output->view);
        v->span = nd_span_start();
    }
    v->token = nd_view_size(&input->view) >= WORK_WITHOUT_LOCK ? nd_host.unlock() : NULL;
    return 0;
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
    if (result && begin(&v, op == ND_OP_ADD ? "cumsum" : "a scan", input, NULL, result) == 0) {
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
    if (!has_work(x) || !can_fold(op, x->view.dtype) || !ndpy_has_order(&x->view, 'A') ||
        nd_is_observed())
        Py_RETURN_NONE;
    ndpy_array *result = ndpy_array_new(x->device, x->view.dtype, 0, NULL, NULL, args[1]);
    visit v;
    if (!result || begin(&v, nd_ops[op].name, x, NULL, result) < 0) {
        Py_XDECREF(result);
        return NULL;
    }
    nd_cpu_fold(op, x->view.dtype, nd_view_size(&x->view), v.in, v.out);
    end(&v);
    result->flags = NDPY_SCALAR;
    return (PyObject *)result;
}

/* The least of the dtypes that the searches have which keeps the order of `dtype`, if there is one.
 */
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
    if (places && begin(&v, "top_k", input, NULL, places) == 0) {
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

static PyObject *bisect(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    nd_bisection search;
    if (ndpy_expect(args, nargs, 3, 0) < 0 || ndpy_expect(args, nargs, 3, 1) < 0 ||
        ndpy_parse_flag(args[2], false, &search.after_equal) < 0)
        return NULL;
    ndpy_array *x = (ndpy_array *)args[0];
    ndpy_array *given = (ndpy_array *)args[1];
    nd_dtype dtype = comparable(x->view.dtype);
    search.length = nd_view_size(&x->view);
    search.count = nd_view_size(&given->view);
    bool copies_vector = dtype != x->view.dtype || !nd_view_is_c_contiguous(&x->view);
    if (!has_work(x) || !has_work(given) || given->view.dtype != x->view.dtype ||
        dtype == ND_NO_DTYPE || (copies_vector && search.length > search.count))
        Py_RETURN_NONE;
    ndpy_array *sorted = dense(x, dtype, 'C');
    ndpy_array *wanted = sorted ? dense(given, dtype, 'C') : NULL;
    ndpy_array *places = wanted ? ndpy_array_new(x->device, ND_INT64, given->view.ndim,
                                                 given->view.shape, NULL, args[0])
                                : NULL;
    visit v;
    if (places && begin(&v, "searchsorted", wanted, sorted, places) == 0) {
        search.sorted = v.table;
        search.wanted = v.in;
        search.places = v.out;
        nd_cpu_bisect(dtype, &search);
        end(&v);
    } else {
        Py_CLEAR(places);
    }
    Py_XDECREF(sorted);
    Py_XDECREF(wanted);
    return (PyObject *)places;
}

static PyObject *tally(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    nd_tally tally;
    if (ndpy_expect(args, nargs, 2, 0) < 0 || ndpy_parse_integer(args[1], &tally.bins) < 0)
        return NULL;
    ndpy_array *x = (ndpy_array *)args[0];
    nd_dtype dtype = x->view.dtype;
    if (!has_work(x) || tally.bins < 1 || (dtype != ND_INT32 && dtype != ND_INT64))
        Py_RETURN_NONE;
    tally.count = nd_view_size(&x->view);
    ndpy_array *values = dense(x, dtype, 'K');
    ndpy_array *counters =
        values ? ndpy_array_new(x->device, ND_INT64, 1, &tally.bins, NULL, args[0]) : NULL;
    visit v;
    if (counters && begin(&v, "bincount", values, NULL, counters) == 0) {
        tally.values = v.in;
        tally.counters = v.out;
        nd_cpu_tally(dtype, &tally);
        end(&v);
    } else {
        Py_CLEAR(counters);
    }
    Py_XDECREF(values);
    return (PyObject *)counters;
}

bool ndpy_can_compact(const ndpy_array *x, const ndpy_array *mask) {
    const nd_view *view = &x->view;
    /* A pending source is left to a gather, which may fuse with it. */
    return has_work(x) && nd_view_at_hand(view) && !nd_is_observed() && mask->device->is_host &&
           mask->view.dtype == ND_BOOL && mask->view.ndim == view->ndim &&
           nd_dims_equal(view->ndim, view->shape, mask->view.shape) &&
           nd_view_is_c_contiguous(view) && nd_view_is_c_contiguous(&mask->view);
}

PyObject *ndpy_compact(ndpy_array *x, ndpy_array *mask) {
    nd_compaction work = {.length = nd_view_size(&x->view), .size = nd_dtype_size(x->view.dtype)};
    if (ndpy_count_true(mask, &work.count) < 0)
        return NULL;
    ndpy_array *kept =
        ndpy_array_new(x->device, x->view.dtype, 1, &work.count, NULL, (PyObject *)x);
    if (!kept || work.count == 0)
        return (PyObject *)kept;
    visit v;
    if (begin(&v, "indexing with a mask", x, mask, kept) < 0) {
        Py_DECREF(kept);
        return NULL;
    }
    work.from = v.in;
    work.mask = v.table;
    work.to = v.out;
    nd_cpu_compact(&work);
    end(&v);
    return (PyObject *)kept;
}

static PyMethodDef functions[] = {
    NDPY_POSITIONAL("_scan", scan, "_scan(name, x, axis): the running results of an operation"),
    NDPY_POSITIONAL("_fold", fold, "_fold(name, x): an operation's reduction of all elements"),
    NDPY_POSITIONAL("_bisect", bisect, "_bisect(vector, wanted, after_equal): as searchsorted"),
    NDPY_POSITIONAL("_tally", tally, "_tally(x, bins): how often each of range(bins) occurs"),
    NDPY_POSITIONAL("_top", top, "_top(x, k, largest): the indices of each row's top k, in order"),
    {0},
};

int ndpy_host_routines_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
