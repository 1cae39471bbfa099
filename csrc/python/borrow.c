/* NDManager.borrow: a context manager that lends resources and leases NumPy arrays. Entering
 * begins all of them or none, and leaving ends all of them, whatever fails. */
#include "python/lease.h"

typedef struct {
    PyObject_HEAD
    ndpy_manager *manager;
    PyObject *items;    /* a tuple */
    PyObject *loan;     /* of the resources among them */
    ndpy_lease *leases; /* a cover and a lease for each item, inside the block; else NULL */
} borrow_object;

/* Ends all that has begun. An exception that is already set stays the one that is raised. */
static int end_block(borrow_object *self) {
    ndpy_first_error error = {0};
    ndpy_defer_error(&error);
    ndpy_lease *leases = self->leases;
    PyObject *loan = self->loan;
    self->leases = NULL;
    self->loan = NULL;
    for (Py_ssize_t i = 2 * PyTuple_GET_SIZE(self->items) - 1; leases && i >= 0; i--)
        if (leases[i].given)
            ndpy_lease_end(&leases[i], &error);
    PyMem_Free(leases);
    if (loan && ndpy_loan_end(loan) < 0)
        ndpy_defer_error(&error);
    Py_XDECREF(loan);
    return ndpy_raise_deferred(&error);
}

static PyObject *borrow_enter(PyObject *object, PyObject *unused) {
    borrow_object *self = (borrow_object *)object;
    Py_ssize_t count = PyTuple_GET_SIZE(self->items);
    if (self->leases)
        return PyErr_Format(PyExc_ValueError, "this borrow() has been entered already");
    ndpy_lease *leases = PyMem_Calloc(2 * count + 1, sizeof *leases);
    if (!leases)
        return PyErr_NoMemory();
    PyObject *results = PySequence_List(self->items), *resources = PyList_New(0), *loan = NULL;
    bool ok = results && resources;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyObject *item = PyTuple_GET_ITEM(self->items, i);
        if (!PyArray_Check(item)) {
            ok = PyList_Append(resources, item) == 0;
            continue;
        }
        PyObject *array = NULL;
        if (ndpy_lease_cover(&leases[2 * i], self->items, i, self->manager) == 0)
            array = ndpy_lease_begin(&leases[2 * i + 1], (PyArrayObject *)item, self->manager);
        ok = array && PyList_SetItem(results, i, array) == 0;
    }
    ok = ok && (loan = ndpy_lend(resources, (PyObject *)self->manager));
    PyObject *result = !ok          ? NULL
                       : count == 1 ? PySequence_GetItem(results, 0)
                                    : PyList_AsTuple(results);
    Py_XDECREF(results);
    Py_XDECREF(resources);
    self->leases = leases;
    self->loan = loan;
    if (!result)
        end_block(self);
    return result;
}

static PyObject *borrow_exit(PyObject *self, NDPY_PARAMETERS) {
    if (end_block((borrow_object *)self) < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* For a block that was entered by hand and never left. */
static void borrow_finalize(PyObject *self) {
    if (!((borrow_object *)self)->leases)
        return;
    ndpy_first_error pending = {0};
    ndpy_defer_error(&pending);
    if (end_block((borrow_object *)self) < 0)
        PyErr_WriteUnraisable(self);
    ndpy_raise_deferred(&pending);
}

static int borrow_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((borrow_object *)self)->items);
    Py_VISIT(((borrow_object *)self)->loan);
    return 0;
}

static void borrow_dealloc(PyObject *object) {
    borrow_object *self = (borrow_object *)object;
    if (PyObject_CallFinalizerFromDealloc(object) < 0)
        return;
    PyObject_GC_UnTrack(object);
    Py_DECREF(self->items);
    Py_DECREF(self->manager);
    PyObject_GC_Del(object);
}

static PyMethodDef borrow_methods[] = {
    {"__enter__", borrow_enter, METH_NOARGS, NULL},
    NDPY_FUNCTION("__exit__", borrow_exit, NULL),
    {0},
};

static PyTypeObject BorrowType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._core.Borrow",
    .tp_basicsize = sizeof(borrow_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = borrow_traverse,
    .tp_finalize = borrow_finalize,
    .tp_dealloc = borrow_dealloc,
    .tp_methods = borrow_methods,
};

static PyObject *manager_borrow(PyObject *manager, PyObject *items) {
    if (ndpy_resource_check_open((ndpy_resource *)manager) < 0)
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        if (!PyArray_Check(item) && !ndpy_is_resource(item))
            return PyErr_Format(PyExc_TypeError,
                                "borrow() takes ndres resources and NumPy arrays, not %s",
                                Py_TYPE(item)->tp_name);
    }
    borrow_object *self = PyObject_GC_New(borrow_object, &BorrowType);
    if (!self)
        return NULL;
    self->manager = (ndpy_manager *)Py_NewRef(manager);
    self->items = Py_NewRef(items);
    self->loan = NULL;
    self->leases = NULL;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static PyMethodDef manager_methods[] = {
    {"borrow", manager_borrow, METH_VARARGS,
     "borrow($self, /, *items)\n--\n\n"
     "A context manager that lends resources and NumPy arrays to this manager.\n\n"
     "It gives one result for one item, and else a tuple. A NumPy array comes as an\n"
     "NDArray on the same memory, with full fusion: do not touch that memory by any\n"
     "other name inside the block. Writes have reached it when the block ends."},
    {0},
};

int ndpy_borrow_init(void) {
    if (PyType_Ready(&BorrowType) < 0)
        return -1;
    return ndpy_add_methods(&ndpy_ManagerType, manager_methods);
}
