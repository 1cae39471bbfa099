/* The NDManager type: making one, and its blocks. Closing is in closing.c, and what it holds in
 * census.c. */
#include "python/manager.h"

#include "engine/devices.h"
#include "memory/storage.h"
#include "python/arguments.h"
#include "python/device.h"

ndpy_manager *ndpy_root;

static const ndpy_resource_kind manager_kind = {0};

static void retain_scope(nd_scope *scope) {
    Py_INCREF(ndpy_manager_of(scope));
}

static void release_scope(nd_scope *scope) {
    Py_DECREF(ndpy_manager_of(scope));
}

ndpy_manager *ndpy_parse_manager(PyObject *value) {
    if (ndpy_is_manager(value))
        return (ndpy_manager *)value;
    PyErr_Format(PyExc_TypeError, "expected an NDManager, not %s", Py_TYPE(value)->tp_name);
    return NULL;
}

int ndpy_manager_check_accepts(ndpy_manager *manager) {
    if (ndpy_resource_check_open(&manager->resource) < 0)
        return -1;
    if (!manager->scope.capped)
        return 0;
    PyObject *description = ndpy_resource_describe(&manager->resource);
    if (description)
        PyErr_Format(PyExc_ValueError,
                     "%U is capped, and takes no new resources. Work in one of its sub-managers: "
                     "`with m.sub_manager():`.",
                     description);
    Py_XDECREF(description);
    return -1;
}

static nd_device *device_of(ndpy_manager *manager) {
    nd_device *device = manager->device;
    return device || ndpy_check(nd_device_default(&device)) == 0 ? device : NULL;
}

nd_device *ndpy_creation_device(PyObject *self, PyObject *device) {
    if (!device && self && ndpy_is_manager(self))
        return device_of((ndpy_manager *)self);
    return ndpy_parse_device(device);
}

static ndpy_manager *allocate_manager(PyTypeObject *type, nd_device *device) {
    ndpy_manager *manager = PyObject_New(ndpy_manager, type);
    if (!manager)
        return NULL;
    *manager = (ndpy_manager){
        .resource = {.ob_base = manager->resource.ob_base, .kind = &manager_kind},
        .device = device,
        .began = nd_storage_clock(),
    };
    return manager;
}

ndpy_manager *ndpy_manager_new(PyTypeObject *type, nd_device *device, nd_scope *above) {
    ndpy_manager *manager = allocate_manager(type, device);
    if (!manager)
        return NULL;
    nd_scope_init(&manager->scope, &manager->resource.member);
    nd_member_join(&manager->resource.member, above);
    return manager;
}

/* `parent` is NULL for the current manager. A cap does not keep sub-managers out. */
PyObject *ndpy_manager_make(PyTypeObject *type, PyObject *device_argument, PyObject *name,
                            PyObject *parent) {
    if (parent && !ndpy_parse_manager(parent))
        return NULL;
    nd_device *device = ndpy_creation_device(parent, device_argument);
    if (!device || (parent && ndpy_resource_check_open((ndpy_resource *)parent) < 0))
        return NULL;
    ndpy_manager *above = parent ? (ndpy_manager *)parent : ndpy_current_manager();
    nd_scope *scope = ndpy_manager_inlet(above ? above : ndpy_root);
    ndpy_manager *manager = scope ? ndpy_manager_new(type, device, scope) : NULL;
    if (manager && ndpy_resource_set_name(&manager->resource, name) < 0)
        Py_CLEAR(manager);
    return (PyObject *)manager;
}

static PyObject *manager_call(PyObject *type, PyObject *const *args, size_t nargsf,
                              PyObject *kwnames) {
    static const ndpy_signature signature = {"NDManager", 0, 3, {"device", "name", "parent"}};
    PyObject *values[3];
    if (ndpy_parse(&signature, args, PyVectorcall_NARGS(nargsf), kwnames, values) < 0)
        return NULL;
    return ndpy_manager_make(&ndpy_ManagerType, values[0], values[1], values[2]);
}

static PyObject *manager_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    return PyVectorcall_Call((PyObject *)type, args, keywords);
}

static PyObject *manager_sub_manager(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"sub_manager", 0, 2, {"device", "name"}};
    PyObject *values[2];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    return ndpy_manager_make(&ndpy_ManagerType, values[0], values[1], self);
}

static PyObject *manager_repr(PyObject *self) {
    ndpy_manager *manager = (ndpy_manager *)self;
    PyObject *text = ndpy_resource_describe(&manager->resource);
    if (!text)
        return NULL;
    const char *state = manager->scope.closed   ? ", closed"
                        : manager->scope.capped ? ", capped"
                                                : "";
    Py_SETREF(text, PyUnicode_FromFormat("<%U%s%s%s>", text, manager->device ? " on " : "",
                                         manager->device ? manager->device->name : "", state));
    return text;
}

static PyObject *begin_block(ndpy_manager *manager, const void *block) {
    if (ndpy_resource_check_open(&manager->resource) < 0 || ndpy_current_push(manager, block) < 0)
        return NULL;
    return Py_NewRef(manager);
}

static PyObject *manager_enter(PyObject *self, PyObject *unused) {
    return begin_block((ndpy_manager *)self, self);
}

static PyObject *manager_exit(PyObject *self, NDPY_PARAMETERS) {
    /* An entry that could not be removed does no harm once its manager is closed. */
    if (ndpy_current_remove((ndpy_manager *)self, self) < 0)
        PyErr_Clear();
    return ndpy_resource_close(self, NULL);
}

/* What use() returns. */
typedef struct {
    PyObject_HEAD
    ndpy_manager *manager;
} use_object;

static PyObject *use_enter(PyObject *self, PyObject *unused) {
    return begin_block(((use_object *)self)->manager, self);
}

static PyObject *use_exit(PyObject *self, NDPY_PARAMETERS) {
    if (ndpy_current_remove(((use_object *)self)->manager, self) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static void use_dealloc(PyObject *self) {
    Py_DECREF(((use_object *)self)->manager);
    PyObject_Free(self);
}

static PyMethodDef use_methods[] = {
    {"__enter__", use_enter, METH_NOARGS, NULL},
    NDPY_FUNCTION("__exit__", use_exit, NULL),
    {0},
};

static PyTypeObject UseType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._core.Use",
    .tp_basicsize = sizeof(use_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = use_dealloc,
    .tp_methods = use_methods,
};

static PyObject *manager_use(PyObject *self, PyObject *unused) {
    if (ndpy_resource_check_open((ndpy_resource *)self) < 0)
        return NULL;
    use_object *use = PyObject_New(use_object, &UseType);
    if (use)
        use->manager = (ndpy_manager *)Py_NewRef(self);
    return (PyObject *)use;
}

static PyObject *manager_cap(PyObject *self, PyObject *unused) {
    ndpy_manager *manager = (ndpy_manager *)self;
    if (ndpy_resource_check_open(&manager->resource) < 0)
        return NULL;
    if (manager == ndpy_root)
        return PyErr_Format(PyExc_ValueError, "the root manager cannot be capped");
    manager->scope.capped = true;
    Py_RETURN_NONE;
}

static PyObject *get_device(PyObject *self, void *unused) {
    nd_device *device = device_of((ndpy_manager *)self);
    return device ? ndpy_device_object(device) : NULL;
}

static PyObject *get_parent(PyObject *self, void *unused) {
    return Py_NewRef(ndpy_resource_manager((ndpy_resource *)self));
}

static PyObject *get_capped(PyObject *self, void *unused) {
    return PyBool_FromLong(((ndpy_manager *)self)->scope.capped);
}

static PyMethodDef methods[] = {
    {"__enter__", manager_enter, METH_NOARGS, NULL},
    NDPY_FUNCTION("__exit__", manager_exit, NULL),
    NDPY_FUNCTION("sub_manager", manager_sub_manager,
                  "sub_manager($self, /, device=None, name=None)\n--\n\n"
                  "A new manager that this one owns, on the same device unless one is given."),
    {"use", manager_use, METH_NOARGS,
     "use($self, /)\n--\n\n"
     "A context manager that makes this manager current, and leaves it open."},
    {"keep", ndpy_manager_keep, METH_O,
     "keep($self, obj, /)\n--\n\n"
     "Move what this manager owns inside `obj` to its parent, and return `obj`.\n\n"
     "Looks through containers, attributes and closures."},
    {"cap", manager_cap, METH_NOARGS,
     "cap($self, /)\n--\n\n"
     "From now on, raise ValueError when something is created in or attached to\n"
     "this manager. Sub-managers and loans still work."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"device", get_device, NULL, "The device on which it creates arrays.", NULL},
    {"parent", get_parent, NULL, "The manager that holds this one; None for the root.", NULL},
    {"capped", get_capped, NULL, "Whether cap() has been called.", NULL},
    {0},
};

PyTypeObject ndpy_ManagerType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres.NDManager",
    .tp_doc = "NDManager(device=None, name=None, parent=None)\n--\n\n"
              "A scope that owns arrays and other resources, and releases them when it closes.\n\n"
              "`with manager:` makes it and its device current, and closes it at the end.\n"
              "It is a child of `parent`, or else of the current manager.",
    .tp_basicsize = sizeof(ndpy_manager),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_base = &ndpy_ResourceType,
    .tp_new = manager_new,
    .tp_vectorcall = manager_call,
    .tp_repr = manager_repr,
    .tp_methods = methods,
    .tp_getset = attributes,
};

int ndpy_manager_init(PyObject *module) {
    nd_scope_host = (nd_scope_hooks){retain_scope, release_scope};
    if (PyType_Ready(&UseType) < 0 || PyModule_AddType(module, &ndpy_ManagerType) < 0 ||
        !(ndpy_root = allocate_manager(&ndpy_ManagerType, NULL)))
        return -1;
    nd_scope_init_root(&ndpy_root->scope, &ndpy_root->resource.member);
    PyObject *name = PyUnicode_FromString("root");
    int result = name ? ndpy_resource_set_name(&ndpy_root->resource, name) : -1;
    Py_XDECREF(name);
    return result;
}
