/* NDManager.keep: finding the resources inside any object, and moving them up one level.
 *
 * The walk follows what the garbage collector follows. That covers every container, attributes,
 * slots and closures, and calls no property or iterator. It stops at what belongs to the whole
 * program and not to the object: classes, modules, frames and a function's globals. */
#include "python/array.h"
#include "python/workspace.h"

typedef struct {
    PyObject *seen;    /* a set of identities */
    PyObject *objects; /* a list of all that is in `seen`, which keeps the identities valid */
} walk;

static bool is_object_array(PyObject *object) {
    return PyArray_Check(object) && PyArray_TYPE((PyArrayObject *)object) == NPY_OBJECT;
}

static bool may_hold_resources(PyObject *object) {
    if (PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyUnicode_CheckExact(object) ||
        PyType_Check(object) || PyModule_Check(object) || PyFrame_Check(object))
        return false;
    return PyObject_IS_GC(object) || ndpy_is_resource(object) || is_object_array(object);
}

static int reach(PyObject *object, void *argument) {
    walk *state = argument;
    if (!object || !may_hold_resources(object))
        return 0;
    int is_new = ndpy_see(state->seen, object);
    return is_new > 0 ? PyList_Append(state->objects, object) : is_new;
}

static int reach_elements(PyObject *array, walk *state) {
    PyArrayIterObject *iterator = (PyArrayIterObject *)PyArray_IterNew(array);
    int result = iterator ? 0 : -1;
    while (result == 0 && PyArray_ITER_NOTDONE(iterator)) {
        PyObject *element;
        memcpy(&element, PyArray_ITER_DATA(iterator), sizeof element);
        result = reach(element, state);
        PyArray_ITER_NEXT(iterator);
    }
    Py_XDECREF(iterator);
    return result;
}

static int look_inside(PyObject *object, walk *state) {
    if (PyFunction_Check(object)) {
        PyFunctionObject *function = (PyFunctionObject *)object;
        PyObject *own[] = {function->func_closure, function->func_defaults,
                           function->func_kwdefaults, function->func_dict};
        for (int i = 0; i < ND_COUNT(own); i++)
            if (reach(own[i], state) < 0)
                return -1;
        return 0;
    }
    if (is_object_array(object) && reach_elements(object, state) < 0)
        return -1;
    traverseproc traverse = Py_TYPE(object)->tp_traverse;
    return PyObject_IS_GC(object) && traverse ? traverse(object, reach, state) : 0;
}

static int find_resources(PyObject *object, PyObject *resources) {
    walk state = {PySet_New(NULL), PyList_New(0)};
    int result = state.seen && state.objects ? reach(object, &state) : -1;
    for (Py_ssize_t i = 0; result == 0 && i < PyList_GET_SIZE(state.objects); i++) {
        PyObject *next = PyList_GET_ITEM(state.objects, i);
        result = look_inside(next, &state);
        if (result == 0 && ndpy_is_resource(next))
            result = PyList_Append(resources, next);
    }
    Py_XDECREF(state.seen);
    Py_XDECREF(state.objects);
    return result == 0 ? ndpy_add_parts(resources) : -1;
}

/* Whether closing `manager` would close the resource. What is below a sub-manager that is being
 * kept itself goes along inside that. */
static bool would_close(ndpy_manager *manager, ndpy_resource *resource) {
    if (ndpy_resource_is_closed(resource))
        return false;
    nd_scope *scope = nd_member_owner(&resource->member);
    while (scope && scope != &manager->scope && !scope->closed && !ndpy_manager_of(scope)->is_kept)
        scope = nd_member_owner(scope->self);
    return scope == &manager->scope;
}

static void mark_managers(ndpy_manager *manager, PyObject *const *resources, Py_ssize_t count,
                          bool is_kept) {
    for (Py_ssize_t i = 0; i < count; i++)
        if (ndpy_is_manager(resources[i]) && resources[i] != (PyObject *)manager)
            ((ndpy_manager *)resources[i])->is_kept = is_kept;
}

static int move_up(ndpy_manager *manager, PyObject *const *resources, Py_ssize_t count) {
    if (ndpy_resource_check_open(&manager->resource) < 0)
        return -1;
    if (manager == ndpy_root)
        return 0;
    ndpy_manager *parent = ndpy_manager_nearest_open(nd_scope_parent(&manager->scope));
    nd_scope *inlet = ndpy_manager_inlet(parent);
    if (!inlet)
        return -1;
    bool refused = false;
    mark_managers(manager, resources, count, true);
    for (Py_ssize_t i = 0; i < count && !refused; i++) {
        ndpy_resource *resource = (ndpy_resource *)resources[i];
        if (!would_close(manager, resource))
            continue;
        refused = parent->scope.capped;
        if (!refused) {
            nd_member_change_owner(&resource->member, inlet);
            ndpy_follow_owner(resource);
        }
    }
    mark_managers(manager, resources, count, false);
    int result = refused ? ndpy_manager_check_accepts(parent) : 0;
    nd_scope_collect();
    return result;
}

PyObject *ndpy_manager_keep(PyObject *self, PyObject *object) {
    ndpy_manager *manager = (ndpy_manager *)self;
    if (ndpy_is_array(object))
        return move_up(manager, &object, 1) < 0 ? NULL : Py_NewRef(object);
    PyObject *resources = PyList_New(0);
    if (!resources)
        return NULL;
    int result = find_resources(object, resources);
    if (result == 0)
        result = move_up(manager, PySequence_Fast_ITEMS(resources), PyList_GET_SIZE(resources));
    Py_DECREF(resources);
    return result < 0 ? NULL : Py_NewRef(object);
}
