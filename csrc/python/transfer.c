/* attach, temp_attach and detach. Each gathers the resource's parts, which runs user code, then
 * checks all of them, and only then moves any: a refusal changes nothing. */
#include "python/workspace.h"

/* What temp_attach returns. Dropping it does not end the loan. */
typedef struct {
    PyObject_HEAD
    PyObject *resources; /* a list */
    uint64_t ticket;
} loan_object;

static PyTypeObject LoanType;

static int check_movable(PyObject *resources, ndpy_manager *target) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(resources); i++) {
        PyObject *resource = PyList_GET_ITEM(resources, i);
        if (ndpy_resource_check_open((ndpy_resource *)resource) < 0)
            return -1;
        if (ndpy_is_manager(resource) &&
            nd_scope_depends_on(&target->scope, &((ndpy_manager *)resource)->scope)) {
            PyErr_Format(PyExc_ValueError, "cannot put %R into itself or a manager below it",
                         resource);
            return -1;
        }
    }
    return 0;
}

static nd_member *member_at(PyObject *resources, Py_ssize_t index) {
    return &((ndpy_resource *)PyList_GET_ITEM(resources, index))->member;
}

static PyObject *resource_attach(PyObject *self, PyObject *manager) {
    ndpy_manager *target = ndpy_parse_manager(manager);
    PyObject *resources = target ? Py_BuildValue("[O]", self) : NULL;
    if (!resources)
        return NULL;
    bool allowed = ndpy_add_parts(resources) == 0 && ndpy_manager_check_accepts(target) == 0 &&
                   check_movable(resources, target) == 0;
    nd_scope *inlet = allowed ? ndpy_manager_inlet(target) : NULL;
    for (Py_ssize_t i = 0; inlet && i < PyList_GET_SIZE(resources); i++) {
        nd_member_move(member_at(resources, i), inlet);
        ndpy_follow_owner(ndpy_resource_of(member_at(resources, i)));
    }
    Py_DECREF(resources);
    nd_scope_collect();
    return inlet ? Py_NewRef(self) : NULL;
}

static PyObject *resource_detach(PyObject *self, PyObject *unused) {
    if (self == (PyObject *)ndpy_root)
        return Py_NewRef(self);
    return resource_attach(self, (PyObject *)ndpy_root);
}

static void give_all_back(loan_object *loan) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(loan->resources); i++)
        nd_member_end_loan(member_at(loan->resources, i), loan->ticket);
}

/* A loan from one cycle of a workspace to a later one would let an array outlive its own. */
static bool is_with(const nd_member *member, const ndpy_manager *manager) {
    return ndpy_manager_known_as(member->scope) == manager ||
           ndpy_manager_known_as(nd_member_owner(member)) == manager;
}

PyObject *ndpy_lend(PyObject *resources, PyObject *manager) {
    static uint64_t last_ticket;
    ndpy_manager *target = ndpy_parse_manager(manager);
    loan_object *loan = target ? PyObject_GC_New(loan_object, &LoanType) : NULL;
    if (!loan)
        return NULL;
    loan->resources = Py_NewRef(resources);
    loan->ticket = ++last_ticket;
    PyObject_GC_Track(loan);
    bool allowed = ndpy_add_parts(resources) == 0 &&
                   ndpy_resource_check_open(&target->resource) == 0 &&
                   check_movable(resources, target) == 0;
    nd_scope *inlet = allowed ? ndpy_manager_inlet(target) : NULL;
    if (!inlet) {
        Py_DECREF(loan);
        return NULL;
    }
    nd_status status = ND_OK;
    for (Py_ssize_t i = 0; status == ND_OK && i < PyList_GET_SIZE(resources); i++)
        if (!is_with(member_at(resources, i), target))
            status = nd_member_lend(member_at(resources, i), inlet, loan->ticket);
    if (status != ND_OK) {
        give_all_back(loan);
        ndpy_raise(status);
        Py_CLEAR(loan);
    }
    nd_scope_collect();
    return (PyObject *)loan;
}

int ndpy_loan_end(PyObject *self) {
    loan_object *loan = (loan_object *)self;
    give_all_back(loan);
    return ndpy_close_due(loan->resources);
}

static PyObject *resource_temp_attach(PyObject *self, PyObject *manager) {
    PyObject *resources = Py_BuildValue("[O]", self);
    PyObject *loan = resources ? ndpy_lend(resources, manager) : NULL;
    Py_XDECREF(resources);
    return loan;
}

static PyObject *loan_enter(PyObject *self, PyObject *unused) {
    return PySequence_GetItem(((loan_object *)self)->resources, 0);
}

static PyObject *loan_exit(PyObject *self, NDPY_PARAMETERS) {
    if (ndpy_loan_end(self) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static int loan_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((loan_object *)self)->resources);
    return 0;
}

static void loan_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(((loan_object *)self)->resources);
    PyObject_GC_Del(self);
}

static PyMethodDef loan_methods[] = {
    {"__enter__", loan_enter, METH_NOARGS, NULL},
    NDPY_FUNCTION("__exit__", loan_exit, NULL),
    {0},
};

static PyTypeObject LoanType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._core.Loan",
    .tp_basicsize = sizeof(loan_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = loan_traverse,
    .tp_dealloc = loan_dealloc,
    .tp_methods = loan_methods,
};

static PyMethodDef resource_methods[] = {
    {"attach", resource_attach, METH_O,
     "attach($self, manager, /)\n--\n\n"
     "Make `manager` the owner, and return the resource. No data moves."},
    {"temp_attach", resource_temp_attach, METH_O,
     "temp_attach($self, manager, /)\n--\n\n"
     "Lend the resource to `manager`, which gives it back when it closes.\n\n"
     "In a `with` statement, the loan also ends with the block."},
    {"detach", resource_detach, METH_NOARGS,
     "detach($self, /)\n--\n\n"
     "Take the resource out of every scope, and return it.\n\n"
     "It is then freed by close(), or with its last reference."},
    {0},
};

int ndpy_transfer_init(void) {
    if (PyType_Ready(&LoanType) < 0)
        return -1;
    return ndpy_add_methods(&ndpy_ResourceType, resource_methods);
}
