/* NDResource: joining and leaving a manager, and the facts that every resource has.
 *
 * A manager's list holds no references, so a resource leaves it before anything else in its
 * deallocation. A subclass written in Python clears its attributes even earlier, which can run user
 * code: whoever walks a list passes over members whose reference count is zero. */
#include "python/arguments.h"
#include "python/buffer.h"
#include "python/census.h"
#include "python/manager.h"
#include "python/schedulers.h"

static ndpy_manager *implied_manager(PyObject *owner) {
    ndpy_manager *current = ndpy_current_manager();
    if (current)
        return current;
    if (owner && (ndpy_is_array(owner) || ndpy_is_resource(owner)))
        return ndpy_manager_nearest_open(((ndpy_resource *)owner)->member.scope);
    return ndpy_root;
}

static ndpy_manager *choose_manager(PyObject *owner) {
    if (owner == Py_None)
        return ndpy_root;
    if (owner && ndpy_is_manager(owner))
        return (ndpy_manager *)owner;
    ndpy_manager *implied = implied_manager(owner);
    return implied == ndpy_root || ndpy_caller_is_dask() ? ndpy_root : implied;
}

static nd_scope *admitting_scope(ndpy_manager *manager) {
    bool refuses =
        manager->scope.closed || (manager->scope.capped && !ndpy_caller_leaves_no_array());
    return refuses && ndpy_manager_check_accepts(manager) < 0 ? NULL : ndpy_manager_inlet(manager);
}

int ndpy_resource_begin(ndpy_resource *self, const ndpy_resource_kind *kind, PyObject *owner) {
    self->kind = kind;
    self->weak_references = NULL;
    self->details = NULL;
    nd_scope *scope = admitting_scope(choose_manager(owner));
    if (!scope) {
        self->member = (nd_member){0};
        return -1;
    }
    nd_member_join(&self->member, scope);
    if (ndpy_tracing && ndpy_resource_details(self))
        self->details->origin = ndpy_users_place();
    return 0;
}

void ndpy_resource_end(ndpy_resource *self) {
    nd_member_leave(&self->member);
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    if (self->details) {
        Py_XDECREF(self->details->name);
        Py_XDECREF(self->details->origin.code);
        Py_XDECREF(self->details->closing.code);
        PyMem_Free(self->details);
        self->details = NULL;
    }
    nd_scope_collect();
}

PyObject *ndpy_resource_manager(ndpy_resource *self) {
    return self->member.scope ? (PyObject *)ndpy_manager_known_as(self->member.scope) : Py_None;
}

ndpy_details *ndpy_resource_details(ndpy_resource *self) {
    if (!self->details)
        self->details = PyMem_Calloc(1, sizeof *self->details);
    return self->details;
}

static PyObject *name_of(ndpy_resource *self) {
    return self->details ? self->details->name : NULL;
}

int ndpy_resource_set_name(ndpy_resource *self, PyObject *name) {
    if (!name || name == Py_None) {
        if (self->details)
            Py_CLEAR(self->details->name);
        return 0;
    }
    if (!PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "a name is a str or None, not %s", Py_TYPE(name)->tp_name);
        return -1;
    }
    if (!ndpy_resource_details(self)) {
        PyErr_NoMemory();
        return -1;
    }
    PyObject *exact = PyUnicode_FromObject(name);
    if (!exact)
        return -1;
    Py_XSETREF(self->details->name, exact);
    return 0;
}

/* 0 if there is no memory to remember one. */
static unsigned long long uid_of(ndpy_resource *self) {
    static uint64_t last_uid;
    if (!ndpy_resource_details(self))
        return 0;
    if (!self->details->uid)
        self->details->uid = ++last_uid;
    return self->details->uid;
}

PyObject *ndpy_resource_describe(ndpy_resource *self) {
    const char *type = Py_TYPE(self)->tp_name;
    if (strrchr(type, '.'))
        type = strrchr(type, '.') + 1;
    char layout[ND_SHAPE_TEXT + 32] = "";
    const nd_view *view = ndpy_view_of((PyObject *)self);
    if (view) {
        char shape[ND_SHAPE_TEXT];
        snprintf(layout, sizeof layout, " %s %s", nd_shape_text(view->ndim, view->shape, shape),
                 nd_dtypes[view->dtype].name);
    }
    if (name_of(self))
        return PyUnicode_FromFormat("%s %R%s", type, name_of(self), layout);
    if (layout[0])
        return PyUnicode_FromFormat("%s%s", type, layout);
    return PyUnicode_FromFormat("%s #%llu", type, uid_of(self));
}

int ndpy_see(PyObject *seen, const void *object) {
    PyObject *identity = PyLong_FromVoidPtr((void *)object);
    if (!identity)
        return -1;
    Py_ssize_t before = PySet_GET_SIZE(seen);
    int result = PySet_Add(seen, identity);
    Py_DECREF(identity);
    return result < 0 ? -1 : PySet_GET_SIZE(seen) > before;
}

static int add_parts_of(PyObject *whole, PyObject *resources, PyObject *seen) {
    PyObject *listed = PyObject_CallMethod(whole, "resource_arrays", NULL);
    PyObject *parts = listed ? PySequence_List(listed) : NULL;
    int result = parts ? 0 : -1;
    for (Py_ssize_t i = 0; result >= 0 && i < PyList_GET_SIZE(parts); i++) {
        PyObject *part = PyList_GET_ITEM(parts, i);
        if (!ndpy_is_resource(part)) {
            PyErr_Format(PyExc_TypeError, "%s.resource_arrays() must list ndres resources, not %s",
                         Py_TYPE(whole)->tp_name, Py_TYPE(part)->tp_name);
            result = -1;
        } else if ((result = ndpy_see(seen, part)) > 0) {
            result = PyList_Append(resources, part);
        }
    }
    Py_XDECREF(parts);
    Py_XDECREF(listed);
    return result < 0 ? -1 : 0;
}

int ndpy_add_parts(PyObject *resources) {
    PyObject *seen = NULL;
    int result = 0;
    for (Py_ssize_t i = 0; result >= 0 && i < PyList_GET_SIZE(resources); i++) {
        ndpy_resource *whole = (ndpy_resource *)PyList_GET_ITEM(resources, i);
        if (!whole->kind->has_parts || ndpy_resource_is_closed(whole))
            continue;
        if (!seen) {
            if (!(seen = PySet_New(NULL)))
                return -1;
            for (Py_ssize_t j = 0; result >= 0 && j < PyList_GET_SIZE(resources); j++)
                result = ndpy_see(seen, PyList_GET_ITEM(resources, j));
        }
        if (result >= 0)
            result = add_parts_of((PyObject *)whole, resources, seen);
    }
    Py_XDECREF(seen);
    return result < 0 ? -1 : 0;
}

static const ndpy_resource_kind composite_kind = {.has_parts = true};

/* The types written in C inherit these two slots, and have no use for them. */
static bool is_composite(PyTypeObject *type) {
    return type == &ndpy_ResourceType || PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE);
}

static PyObject *resource_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    if (!is_composite(type))
        return PyErr_Format(PyExc_TypeError, "cannot create '%s' instances", type->tp_name);
    PyObject *self = type->tp_alloc(type, 0);
    if (self && ndpy_resource_begin((ndpy_resource *)self, &composite_kind, Py_None) < 0)
        Py_CLEAR(self);
    /* A subclass's __del__ sees the object even if it is refused, so it starts out in the root. */
    nd_scope *scope = self ? admitting_scope(choose_manager(NULL)) : NULL;
    if (scope)
        nd_member_move(&((ndpy_resource *)self)->member, scope);
    else
        Py_CLEAR(self);
    return self;
}

static int resource_init(PyObject *object, PyObject *args, PyObject *keywords) {
    static char *names[] = {"name", "manager", NULL};
    ndpy_resource *self = (ndpy_resource *)object;
    PyObject *name = NULL, *owner = Py_None;
    if (!is_composite(Py_TYPE(object)))
        return 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OO:NDResource", names, &name, &owner) ||
        (name && ndpy_resource_set_name(self, name) < 0))
        return -1;
    if (owner == Py_None)
        return 0;
    ndpy_manager *manager = ndpy_parse_manager(owner);
    if (!manager || ndpy_resource_check_open(self) < 0 || ndpy_manager_check_accepts(manager) < 0)
        return -1;
    nd_scope *scope = ndpy_manager_inlet(manager);
    if (!scope)
        return -1;
    nd_member_move(&self->member, scope);
    nd_scope_collect();
    return 0;
}

static void resource_dealloc(PyObject *self) {
    ndpy_resource_end((ndpy_resource *)self);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *resource_describe(PyObject *self, PyObject *unused) {
    return ndpy_resource_describe((ndpy_resource *)self);
}

static PyObject *resource_repr(PyObject *self) {
    PyObject *description = resource_describe(self, NULL);
    if (!description)
        return NULL;
    bool closed = ndpy_resource_is_closed((ndpy_resource *)self);
    Py_SETREF(description, PyUnicode_FromFormat("<%U%s>", description, closed ? ", closed" : ""));
    return description;
}

static PyObject *resource_enter(PyObject *self, PyObject *unused) {
    return ndpy_resource_check_open((ndpy_resource *)self) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *resource_exit(PyObject *self, NDPY_PARAMETERS) {
    PyObject *result = PyObject_CallMethod(self, "close", NULL);
    if (!result)
        return NULL;
    Py_DECREF(result);
    Py_RETURN_NONE;
}

static PyObject *resource_arrays(PyObject *self, PyObject *unused) {
    if (ndpy_resource_check_open((ndpy_resource *)self) < 0)
        return NULL;
    return ndpy_is_array(self) ? Py_BuildValue("[O]", self) : PyList_New(0);
}

/* Lets a subclass be copied and pickled by its attributes. The copy is a new resource. */
static PyObject *resource_new_arguments(PyObject *self, PyObject *unused) {
    if (!is_composite(Py_TYPE(self)))
        return PyErr_Format(PyExc_TypeError, "cannot pickle '%s' object", Py_TYPE(self)->tp_name);
    return ndpy_resource_check_open((ndpy_resource *)self) < 0 ? NULL : PyTuple_New(0);
}

static PyObject *get_manager(PyObject *self, void *unused) {
    return Py_NewRef(ndpy_resource_manager((ndpy_resource *)self));
}

static PyObject *get_closed(PyObject *self, void *unused) {
    return PyBool_FromLong(ndpy_resource_is_closed((ndpy_resource *)self));
}

static PyObject *get_name(PyObject *self, void *unused) {
    PyObject *name = name_of((ndpy_resource *)self);
    return Py_NewRef(name ? name : Py_None);
}

static int set_name(PyObject *self, PyObject *name, void *unused) {
    return ndpy_resource_set_name((ndpy_resource *)self, name);
}

static PyObject *get_uid(PyObject *self, void *unused) {
    unsigned long long uid = uid_of((ndpy_resource *)self);
    return uid ? PyLong_FromUnsignedLongLong(uid) : PyErr_NoMemory();
}

static PyMethodDef methods[] = {
    {"close", ndpy_resource_close, METH_NOARGS,
     "close($self, /)\n--\n\nRelease the resource now. Closing twice is harmless."},
    {"resource_arrays", resource_arrays, METH_NOARGS,
     "resource_arrays($self, /)\n--\n\n"
     "The arrays that make up the resource. A subclass overrides this to list its own."},
    {"__enter__", resource_enter, METH_NOARGS, NULL},
    NDPY_FUNCTION("__exit__", resource_exit, NULL),
    {"__getnewargs__", resource_new_arguments, METH_NOARGS, NULL},
    {"_check_open", resource_enter, METH_NOARGS, NULL},
    {"_describe", resource_describe, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"manager", get_manager, NULL, "The manager that holds it, or held it last.", NULL},
    {"closed", get_closed, NULL, "Whether it has been closed.", NULL},
    {"name", get_name, set_name, "A name for messages and dumps, or None.", NULL},
    {"uid", get_uid, NULL, "A number that no other resource of this process has.", NULL},
    {0},
};

PyTypeObject ndpy_ResourceType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres.NDResource",
    .tp_doc = "NDResource(*, name=None, manager=None)\n--\n\n"
              "Something that a manager can own.\n\n"
              "Subclass it and override resource_arrays() to attach, lend and close\n"
              "several arrays as one.",
    .tp_basicsize = sizeof(ndpy_resource),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_weaklistoffset = offsetof(ndpy_resource, weak_references),
    .tp_new = resource_new,
    .tp_init = resource_init,
    .tp_dealloc = resource_dealloc,
    .tp_repr = resource_repr,
    .tp_methods = methods,
    .tp_getset = attributes,
};

int ndpy_resources_init(PyObject *module) {
    if (PyModule_AddType(module, &ndpy_ResourceType) < 0 || ndpy_transfer_init() < 0 ||
        ndpy_current_init() < 0 || ndpy_manager_init(module) < 0)
        return -1;
    return ndpy_census_init(module);
}
