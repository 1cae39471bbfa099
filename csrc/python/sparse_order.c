/* The host's routines that reorder sparse entries, on NDArrays that are on `cpu`. */
#include "python/operations.h"

#include "cpu/sparse/order.h"
#include "python/sparse.h"

#define MOST_VECTORS 9

typedef enum { INDEX, VALUES } role;

typedef struct {
    nd_storage *storage;
    int64_t offset, length;
} vector;

/* The inputs of a call and then its outputs, held so that no other thread can free them. After a
 * failure the functions below do nothing, and give a vector that is absent. */
typedef struct {
    bool failed;
    int count;
    vector vectors[MOST_VECTORS];
    nd_dtype dtypes[2]; /* by role */
    PyObject *owner;    /* of the outputs: the first input */
    PyObject *outputs;  /* a list */
} call;

static const vector absent;

static call begin(void) {
    PyObject *outputs = PyList_New(0);
    return (call){!outputs, .dtypes = {ND_NO_DTYPE, ND_NO_DTYPE}, .outputs = outputs};
}

static bool require(call *c, bool holds) {
    if (!holds && !c->failed)
        PyErr_SetString(PyExc_ValueError,
                        "the parts of a sparse array do not agree in length, dtype or device");
    c->failed |= !holds;
    return !c->failed;
}

static bool suits(const ndpy_array *array, role role) {
    const nd_view *view = &array->view;
    if (!array->device->is_host || view->ndim != 1 || !nd_view_is_c_contiguous(view))
        return false;
    if (role == VALUES)
        return nd_dtype_size(view->dtype) >= 4;
    return view->dtype == ND_INT64 || (view->dtype == ND_INT32 && view->shape[0] <= INT32_MAX);
}

static vector hold(call *c, PyObject *object, role role) {
    ndpy_array *array = (ndpy_array *)object;
    if (!object || !require(c, ndpy_is_array(object)))
        return absent;
    c->failed = ndpy_array_check_open(array) < 0;
    if (c->dtypes[role] == ND_NO_DTYPE)
        c->dtypes[role] = array->view.dtype;
    if (c->failed || !require(c, suits(array, role) && array->view.dtype == c->dtypes[role]))
        return absent;
    c->owner = c->owner ? c->owner : object;
    nd_handle_take(array->view.storage);
    return c->vectors[c->count++] =
               (vector){array->view.storage, array->view.offset, array->view.shape[0]};
}

static vector add_output(call *c, int64_t length, role role) {
    if (!require(c, c->owner && length >= 0))
        return absent;
    nd_device *device = ((ndpy_array *)c->owner)->device;
    PyObject *array =
        (PyObject *)ndpy_array_new(device, c->dtypes[role], 1, &length, NULL, c->owner);
    c->failed = !array || PyList_Append(c->outputs, array) < 0;
    vector made = hold(c, array, role);
    if (made.storage)
        made.storage->version++;
    Py_XDECREF(array);
    return made;
}

static bool compute(call *c) {
    nd_storage *storages[MOST_VECTORS];
    for (int i = 0; i < c->count; i++)
        storages[i] = c->vectors[i].storage;
    c->failed = c->failed || ndpy_check(nd_engine_compute(storages, c->count, ND_FOR_READING)) < 0;
    return !c->failed;
}

static PyObject *finish(call *c) {
    for (int i = 0; i < c->count; i++)
        nd_handle_drop(c->vectors[i].storage);
    if (c->failed)
        Py_CLEAR(c->outputs);
    return c->outputs;
}

static bool is_wide(const call *c) {
    return c->dtypes[INDEX] == ND_INT64;
}

static void *address(vector v) {
    return v.length > 0 ? v.storage->host + v.offset : NULL;
}

typedef struct {
    vector bounds, keys, values;
} parts;

static parts hold_parts(call *c, PyObject *const *given) {
    parts p = {.bounds = hold(c, given[0], INDEX)};
    p.keys = hold(c, given[1], INDEX);
    p.values = hold(c, given[2], VALUES);
    require(c, p.bounds.length > 0 && p.keys.length == p.values.length);
    return p;
}

static nd_groups groups_of(parts p, int64_t entries) {
    return (nd_groups){entries, p.bounds.length - 1, address(p.bounds), address(p.keys),
                       address(p.values)};
}

static PyObject *expand_bounds(PyObject *module, PyObject *args) {
    PyObject *bounds;
    long long entries;
    if (!PyArg_ParseTuple(args, "OL", &bounds, &entries))
        return NULL;
    call c = begin();
    parts p = {.bounds = hold(&c, bounds, INDEX)};
    require(&c, p.bounds.length > (entries > 0));
    p.keys = add_output(&c, entries, INDEX);
    if (compute(&c)) {
        nd_groups groups = groups_of(p, entries);
        nd_cpu_expand_bounds(&groups, is_wide(&c));
    }
    return finish(&c);
}

static PyObject *group_entries(PyObject *module, PyObject *args) {
    PyObject *given[3] = {0};
    long long count;
    if (!PyArg_ParseTuple(args, "OL|OO", &given[0], &count, &given[1], &given[2]))
        return NULL;
    call c = begin();
    vector by = hold(&c, given[0], INDEX);
    parts from = {.values = hold(&c, given[1], VALUES)};
    from.keys = hold(&c, given[2], INDEX);
    require(&c, count >= (by.length > 0) && count < INT64_MAX);
    parts to = {.bounds = add_output(&c, c.failed ? 0 : count + 1, INDEX)};
    if (given[1] && require(&c, from.values.length == by.length))
        to.values = add_output(&c, by.length, VALUES);
    if (given[2] && require(&c, from.keys.length == by.length))
        to.keys = add_output(&c, by.length, INDEX);
    if (compute(&c)) {
        nd_groups groups[] = {groups_of(from, by.length), groups_of(to, by.length)};
        nd_cpu_group_entries(address(by), &groups[0], &groups[1], is_wide(&c),
                             given[1] ? nd_dtype_size(c.dtypes[VALUES]) : 0);
    }
    return finish(&c);
}

static PyObject *merge_groups(PyObject *module, PyObject *args) {
    PyObject *given[6];
    int subtracts;
    if (!PyArg_ParseTuple(args, "OOOOOOp", &given[0], &given[1], &given[2], &given[3], &given[4],
                          &given[5], &subtracts))
        return NULL;
    call c = begin();
    parts a = hold_parts(&c, given);
    parts b = hold_parts(&c, given + 3);
    int64_t entries = a.keys.length + b.keys.length;
    require(&c, a.bounds.length == b.bounds.length);
    parts to = {.bounds = add_output(&c, a.bounds.length, INDEX)};
    to.keys = add_output(&c, entries, INDEX);
    to.values = add_output(&c, entries, VALUES);
    if (compute(&c)) {
        nd_groups groups[] = {groups_of(a, a.keys.length), groups_of(b, b.keys.length),
                              groups_of(to, entries)};
        nd_cpu_merge_groups(&groups[0], &groups[1], &groups[2], is_wide(&c), c.dtypes[VALUES],
                            subtracts ? ND_OP_SUBTRACT : ND_OP_ADD);
    }
    return finish(&c);
}

static PyObject *sum_diagonal(PyObject *module, PyObject *args) {
    PyObject *given[3];
    long long offset;
    if (!PyArg_ParseTuple(args, "OOOL", &given[0], &given[1], &given[2], &offset))
        return NULL;
    call c = begin();
    parts p = hold_parts(&c, given);
    require(&c, offset >= 0 && offset <= INT64_MAX - p.bounds.length);
    vector sums = add_output(&c, p.bounds.length - 1, VALUES);
    if (compute(&c)) {
        nd_groups groups = groups_of(p, p.keys.length);
        nd_cpu_sum_diagonal(&groups, offset, address(sums), is_wide(&c), c.dtypes[VALUES]);
    }
    return finish(&c);
}

static PyMethodDef functions[] = {
    {"_expand_bounds", expand_bounds, METH_VARARGS,
     "_expand_bounds(bounds, entries): in a list, the group of each entry"},
    {"_group_entries", group_entries, METH_VARARGS,
     "_group_entries(by, count[, values[, keys]]): the bounds of the groups that are equal in "
     "`by`, "
     "and the other vectors in that order"},
    {"_merge_groups", merge_groups, METH_VARARGS,
     "_merge_groups(*a, *b, subtracts): the sum or difference. Each is bounds, keys and values, of "
     "which the result has room to spare"},
    {"_sum_diagonal", sum_diagonal, METH_VARARGS,
     "_sum_diagonal(bounds, keys, values, offset): in a list, the sum for each group i of the "
     "values whose key is i + offset"},
    {0},
};

int ndpy_sparse_order_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
