/* The host's routines that reorder sparse entries, on NDArrays that are on `cpu`. */
#include "python/operations.h"

#include "base/host.h"
#include "cpu/sparse/order.h"
#include "python/sparse.h"

#define MOST_VECTORS 8
#define ENTRIES_WITHOUT_LOCK 50000

/* The inputs of a call and then its outputs, held so that no other thread can free them. */
typedef struct {
    int count;
    PyObject *first;
    nd_dtype dtype;
    nd_storage *storages[MOST_VECTORS];
    int64_t offsets[MOST_VECTORS], lengths[MOST_VECTORS];
    PyObject *outputs; /* a list */
} vectors;

static int hold(vectors *v, PyObject *object) {
    ndpy_array *array = (ndpy_array *)object;
    if (ndpy_is_array(object) && ndpy_array_check_open(array) < 0)
        return -1;
    if (ndpy_is_array(object) && v->count == 0) {
        v->first = object;
        v->dtype = array->view.dtype;
    }
    if (!ndpy_is_array(object) || !array->device->is_host || array->view.ndim != 1 ||
        !nd_view_is_c_contiguous(&array->view) || array->view.dtype != v->dtype ||
        (v->dtype != ND_INT64 && (v->dtype != ND_INT32 || array->view.shape[0] > INT32_MAX))) {
        PyErr_SetString(PyExc_ValueError,
                        "index vectors must be contiguous, on cpu, and all int32 or all int64");
        return -1;
    }
    nd_handle_take(array->view.storage);
    v->storages[v->count] = array->view.storage;
    v->offsets[v->count] = array->view.offset;
    v->lengths[v->count++] = array->view.shape[0];
    return 0;
}

static int add_output(vectors *v, int64_t length) {
    if (!v->outputs && !(v->outputs = PyList_New(0)))
        return -1;
    PyObject *array =
        (PyObject *)ndpy_array_new(v->storages[0]->device, v->dtype, 1, &length, NULL, v->first);
    int result = array && hold(v, array) == 0 ? PyList_Append(v->outputs, array) : -1;
    if (result == 0)
        v->storages[v->count - 1]->version++;
    Py_XDECREF(array);
    return result;
}

static int compute(vectors *v) {
    return ndpy_check(nd_engine_compute(v->storages, v->count, ND_FOR_READING));
}

static void *address(const vectors *v, int i) {
    return v->lengths[i] > 0 ? v->storages[i]->host + v->offsets[i] : NULL;
}

static PyObject *finish(vectors *v, int result) {
    for (int i = 0; i < v->count; i++)
        nd_handle_drop(v->storages[i]);
    if (result < 0)
        Py_CLEAR(v->outputs);
    return v->outputs;
}

static int fail_lengths(void) {
    PyErr_SetString(PyExc_ValueError, "the lengths of a sparse array's index vectors do not agree");
    return -1;
}

/* The keys and what is carried are held. */
static int group(vectors *v, int64_t groups) {
    nd_grouping g = {v->dtype == ND_INT64, v->lengths[0], groups, .carried = v->count - 1};
    if (groups < (g.entries > 0))
        return fail_lengths();
    if (add_output(v, groups + 1) < 0)
        return -1;
    for (int i = 1; i <= g.carried; i++)
        if (v->lengths[i] != g.entries ? fail_lengths() : add_output(v, g.entries))
            return -1;
    if (compute(v) < 0)
        return -1;
    g.keys = address(v, 0);
    g.bounds = address(v, g.carried + 1);
    for (int i = 0; i < g.carried; i++) {
        g.from[i] = address(v, i + 1);
        g.to[i] = address(v, i + g.carried + 2);
    }
    bool unlocks = g.entries >= ENTRIES_WITHOUT_LOCK;
    void *token = unlocks ? nd_host.unlock() : NULL;
    nd_cpu_group_entries(&g);
    if (unlocks)
        nd_host.lock(token);
    return 0;
}

static PyObject *group_entries(PyObject *module, PyObject *args) {
    PyObject *given[1 + ND_MOST_CARRIED] = {0};
    long long groups;
    if (!PyArg_ParseTuple(args, "OL|OO", &given[0], &groups, &given[1], &given[2]))
        return NULL;
    vectors v = {0};
    int result = hold(&v, given[0]);
    for (int i = 1; i < ND_COUNT(given) && given[i] && result == 0; i++)
        result = hold(&v, given[i]);
    return finish(&v, result < 0 ? -1 : group(&v, groups));
}

enum { A_BOUNDS, A_KEYS, B_BOUNDS, B_KEYS, BOUNDS, KEYS, A_PLACES, B_PLACES };

static int merge(vectors *v) {
    const int64_t *lengths = v->lengths;
    if (lengths[A_BOUNDS] != lengths[B_BOUNDS] || !lengths[A_BOUNDS] || !lengths[A_KEYS] ||
        !lengths[B_KEYS])
        return fail_lengths();
    int64_t entries = lengths[A_KEYS] + lengths[B_KEYS];
    for (int output = BOUNDS; output <= B_PLACES; output++)
        if (add_output(v, output == BOUNDS ? lengths[A_BOUNDS] : entries) < 0)
            return -1;
    if (compute(v) < 0)
        return -1;
    nd_merging m = {
        .wide = v->dtype == ND_INT64,
        .rows = lengths[BOUNDS] - 1,
        .a = {address(v, A_BOUNDS), address(v, A_KEYS), lengths[A_KEYS], address(v, A_PLACES)},
        .b = {address(v, B_BOUNDS), address(v, B_KEYS), lengths[B_KEYS], address(v, B_PLACES)},
        .bounds = address(v, BOUNDS),
        .keys = address(v, KEYS),
    };
    bool unlocks = entries >= ENTRIES_WITHOUT_LOCK;
    void *token = unlocks ? nd_host.unlock() : NULL;
    nd_cpu_merge_rows(&m);
    if (unlocks)
        nd_host.lock(token);
    return 0;
}

static PyObject *merge_rows(PyObject *module, PyObject *args) {
    PyObject *given[BOUNDS];
    if (!PyArg_ParseTuple(args, "OOOO", &given[0], &given[1], &given[2], &given[3]))
        return NULL;
    vectors v = {0};
    int result = 0;
    for (int i = 0; i < ND_COUNT(given) && result == 0; i++)
        result = hold(&v, given[i]);
    return finish(&v, result < 0 ? -1 : merge(&v));
}

static PyMethodDef functions[] = {
    {"_group_entries", group_entries, METH_VARARGS,
     "_group_entries(keys, count, *carried): the bounds of the groups of equal keys, and up to two "
     "vectors in that order"},
    {"_merge_rows", merge_rows, METH_VARARGS,
     "_merge_rows(a_bounds, a_keys, b_bounds, b_keys): the bounds and keys of the union, and where "
     "its entries are in each"},
    {0},
};

int ndpy_sparse_order_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
