#include "python/workspace.h"

#include "engine/cycle.h"
#include "python/arguments.h"
#include "python/buffer.h"

typedef struct {
    ndpy_manager manager;
    int64_t cycles;
    bool entered;
    bool ending; /* the reserve counts the next cycle already, but the block is not over */
} workspace;

nd_reserve *ndpy_reserve_above(nd_scope *scope) {
    while (scope && !ndpy_manager_of(scope)->reserve)
        scope = nd_scope_parent(scope);
    return scope && !scope->closed ? ndpy_manager_of(scope)->reserve : NULL;
}

/* Finding the current manager can call into Python, which must not see an exception. */
static nd_reserve *find_current_reserve(void) {
    ndpy_manager *current = PyErr_Occurred() ? NULL : ndpy_current_manager();
    return current ? ndpy_reserve_above(&current->scope) : NULL;
}

void ndpy_follow_owner(ndpy_resource *resource) {
    const nd_view *view = ndpy_view_of((PyObject *)resource);
    nd_tenancy *tenancy = view && view->storage ? &view->storage->tenancy : NULL;
    if (tenancy && tenancy->resident &&
        tenancy->reserve != ndpy_reserve_above(nd_member_owner(&resource->member)))
        nd_tenancy_leave(tenancy);
}

static ndpy_manager *cycle_at(nd_member *member) {
    return member ? (ndpy_manager *)ndpy_resource_of(member) : NULL;
}

nd_scope *ndpy_workspace_inlet(ndpy_manager *self) {
    ndpy_manager *cycle = cycle_at(nd_scope_last(&self->scope));
    if (cycle && cycle->cycle == self->reserve->cycle)
        return &cycle->scope;
    if (!(cycle = ndpy_manager_new(&ndpy_ManagerType, self->device, &self->scope)))
        return NULL;
    cycle->cycle = self->reserve->cycle;
    nd_scope_hold_briefly(&cycle->scope);
    Py_DECREF(cycle);
    return &cycle->scope;
}

static PyObject *workspace_enter(PyObject *object, PyObject *unused) {
    workspace *self = (workspace *)object;
    if (ndpy_resource_check_open(&self->manager.resource) < 0)
        return NULL;
    if (self->entered || self->ending)
        return PyErr_Format(PyExc_ValueError,
                            "%R is in a cycle already. Nested blocks, threads and tasks each need "
                            "a workspace of their own, or can join the cycle with `with ws.use():`",
                            object);
    self->entered = true;
    if (ndpy_current_push(&self->manager, self) == 0)
        return Py_NewRef(object);
    self->entered = false;
    return NULL;
}

static void close_cycles(workspace *self, uint64_t last, ndpy_first_error *error) {
    ndpy_manager *oldest;
    while ((oldest = cycle_at(nd_scope_first(&self->manager.scope))) && oldest->cycle <= last) {
        Py_INCREF(oldest);
        Py_XDECREF(ndpy_resource_close((PyObject *)oldest, NULL));
        ndpy_defer_error(error);
        Py_DECREF(oldest);
    }
}

/* The workspace stays current to the end, since the kernels that run here need scratch space. */
static PyObject *workspace_exit(PyObject *object, NDPY_PARAMETERS) {
    workspace *self = (workspace *)object;
    if (!self->entered)
        Py_RETURN_NONE;
    nd_reserve *reserve = self->manager.reserve;
    self->entered = false;
    self->ending = true;
    reserve->cycle++;
    uint64_t last_to_end = nd_max((int64_t)reserve->cycle - self->cycles, 0);

    ndpy_first_error error = {0};
    close_cycles(self, last_to_end, &error);
    bool failed = error.type || (nargs > 0 && args[0] != Py_None);
    if (!failed && !reserve->closed && ndpy_check(nd_engine_end_cycle(reserve)) < 0)
        ndpy_defer_error(&error);
    nd_reserve_evict(reserve, last_to_end);
    if (ndpy_current_remove(&self->manager, self) < 0)
        ndpy_defer_error(&error);
    self->ending = false;
    nd_storage_collect();
    return ndpy_raise_deferred(&error) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *workspace_call(PyObject *type, PyObject *const *args, size_t nargsf,
                                PyObject *kwnames) {
    static const ndpy_signature signature = {
        "Workspace", 0, 2, {"max_size", "cycles", "device", "name", "parent"}};
    PyObject *values[5];
    int64_t limit = ND_NO_LIMIT;
    int64_t cycles = 1;
    if (ndpy_parse(&signature, args, PyVectorcall_NARGS(nargsf), kwnames, values) < 0 ||
        (values[0] && ndpy_parse_integer(values[0], &limit) < 0) ||
        (values[1] && ndpy_parse_integer(values[1], &cycles) < 0))
        return NULL;
    if (limit < 0)
        return PyErr_Format(PyExc_ValueError, "max_size cannot be negative; None sets no limit");
    if (cycles < 1)
        return PyErr_Format(PyExc_ValueError, "cycles must be at least 1");
    workspace *self =
        (workspace *)ndpy_manager_make(&ndpy_WorkspaceType, values[2], values[3], values[4]);
    if (!self)
        return NULL;
    self->cycles = cycles;
    self->entered = self->ending = false;
    self->manager.reserve = nd_reserve_new(limit);
    if (self->manager.reserve)
        return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static PyObject *workspace_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    return PyVectorcall_Call((PyObject *)type, args, keywords);
}

static void workspace_dealloc(PyObject *self) {
    nd_reserve *reserve = ((ndpy_manager *)self)->reserve;
    if (reserve) {
        nd_reserve_close(reserve);
        nd_reserve_release(reserve);
    }
    ndpy_ManagerType.tp_dealloc(self);
}

static const nd_reserve *reserve_of(PyObject *self) {
    return ((ndpy_manager *)self)->reserve;
}

static PyObject *get_generation(PyObject *self, void *unused) {
    return PyLong_FromUnsignedLongLong(reserve_of(self)->cycle - !((workspace *)self)->entered);
}

static PyObject *get_cycles(PyObject *self, void *unused) {
    return PyLong_FromLongLong(((workspace *)self)->cycles);
}

static PyObject *get_max_size(PyObject *self, void *unused) {
    int64_t limit = reserve_of(self)->limit;
    return limit == ND_NO_LIMIT ? Py_NewRef(Py_None) : PyLong_FromLongLong(limit);
}

static PyObject *get_reserved_bytes(PyObject *self, void *unused) {
    return PyLong_FromLongLong(nd_reserve_idle_bytes(reserve_of(self), NULL));
}

static PyMethodDef methods[] = {
    {"__enter__", workspace_enter, METH_NOARGS, NULL},
    NDPY_FUNCTION("__exit__", workspace_exit, NULL),
    {0},
};

static PyGetSetDef attributes[] = {
    {"generation", get_generation, NULL, "How often it has been entered.", NULL},
    {"cycles", get_cycles, NULL, "For how many cycles an array lives.", NULL},
    {"max_size", get_max_size, NULL, "The most bytes that it may have in use, or None.", NULL},
    {"reserved_bytes", get_reserved_bytes, NULL,
     "The bytes that it keeps for later, and that nothing uses now.", NULL},
    {0},
};

PyTypeObject ndpy_WorkspaceType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres.Workspace",
    .tp_doc = "Workspace(max_size=None, cycles=1, *, device=None, name=None, parent=None)\n--\n\n"
              "A manager for the body of a loop, which keeps its memory between cycles.\n\n"
              "Each `with workspace:` is a cycle, and an array lives for `cycles` of them.\n"
              "Past `max_size` bytes in use it raises MemoryError. close() gives the memory back.",
    .tp_basicsize = sizeof(workspace),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_base = &ndpy_ManagerType,
    .tp_new = workspace_new,
    .tp_vectorcall = workspace_call,
    .tp_dealloc = workspace_dealloc,
    .tp_methods = methods,
    .tp_getset = attributes,
};

static const nd_tenancy *tenancy_of(PyObject *buffer) {
    ndpy_array *handle = (ndpy_array *)buffer;
    return ndpy_array_check_open(handle) < 0 ? NULL : &handle->view.storage->tenancy;
}

static PyObject *get_in_workspace(PyObject *buffer, void *unused) {
    const nd_tenancy *tenancy = tenancy_of(buffer);
    return tenancy ? PyBool_FromLong(tenancy->resident) : NULL;
}

static PyObject *get_buffer_generation(PyObject *buffer, void *unused) {
    const nd_tenancy *tenancy = tenancy_of(buffer);
    return tenancy ? PyLong_FromUnsignedLongLong(tenancy->generation) : NULL;
}

static PyGetSetDef buffer_attributes[] = {
    {"in_workspace", get_in_workspace, NULL, "Whether its memory is a Workspace's.", NULL},
    {"generation", get_buffer_generation, NULL,
     "The generation of its Workspace in which its memory was made; 0 outside one.", NULL},
    {0},
};

int ndpy_workspace_init(PyObject *module) {
    nd_reserve_find_current = find_current_reserve;
    if (PyModule_AddType(module, &ndpy_WorkspaceType) < 0)
        return -1;
    return ndpy_add_attributes(&ndpy_BufferType, buffer_attributes);
}
