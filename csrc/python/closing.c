/* Closing resources and managers, and explaining afterwards who did.
 *
 * Letting go of a resource can run user code, which may close, move or free anything. So nothing
 * is remembered across such a step but strong references: a manager is marked closed, which keeps
 * new members out, and is then asked for its newest member until it has none. */
#include "python/manager.h"

#include "engine/engine.h"
#include "model/trace.h"

/* One call of close(), however many resources it reaches. */
typedef struct {
    uint64_t since; /* the storage that it concerns has at least this stamp */
    ndpy_first_error error;
} closing;

static closing begin_closing(void) {
    return (closing){.since = nd_storage_clock()};
}

void ndpy_defer_error(ndpy_first_error *error) {
    if (!error->type)
        PyErr_Fetch(&error->type, &error->value, &error->traceback);
    else if (PyErr_Occurred())
        PyErr_WriteUnraisable(NULL);
}

int ndpy_raise_deferred(ndpy_first_error *error) {
    if (!error->type)
        return 0;
    PyErr_Restore(error->type, error->value, error->traceback);
    return -1;
}

static int finish_closing(closing *state) {
    ND_BECAUSE(ND_WHY_SCOPE);
    nd_engine_settle(state->since);
    nd_storage_collect();
    nd_scope_collect();
    return ndpy_raise_deferred(&state->error);
}

static void close_single(ndpy_resource *resource) {
    nd_member_close(&resource->member);
    if (resource->kind->close)
        resource->kind->close(resource);
}

/* A subclass may have overridden close(), to release something of its own. When that reaches the
 * inherited method, the resource closes alone: the caller decides about its parts, and settles. */
static void call_close(ndpy_resource *resource, closing *state) {
    ndpy_details *details = ndpy_resource_details(resource);
    if (!details || details->closes_alone)
        return;
    details->closes_alone = true;
    PyObject *result = PyObject_CallMethod((PyObject *)resource, "close", NULL);
    details->closes_alone = false;
    if (!result)
        ndpy_defer_error(&state->error);
    Py_XDECREF(result);
}

static void close_as_due(ndpy_resource *resource, closing *state) {
    if (resource->kind->has_parts)
        call_close(resource, state);
    if (nd_member_is_due(&resource->member))
        close_single(resource);
}

/* Returns a new reference to `manager`. */
static ndpy_manager *shut(ndpy_manager *manager, ndpy_manager *within, closing *state) {
    manager->scope.closed = true;
    manager->closing_within = within;
    nd_member_close(&manager->resource.member);
    if (manager->reserve)
        nd_reserve_close(manager->reserve);
    if (manager->began < state->since)
        state->since = manager->began;
    return (ndpy_manager *)Py_NewRef(manager);
}

static void close_manager(ndpy_manager *top, closing *state) {
    ndpy_manager *manager = shut(top, NULL, state);
    while (manager) {
        nd_member *member = nd_scope_next_to_close(&manager->scope);
        if (!member) {
            ndpy_manager *emptied = manager;
            manager = emptied->closing_within;
            Py_DECREF(emptied);
            continue;
        }
        PyObject *resource = (PyObject *)ndpy_resource_of(member);
        if (Py_REFCNT(resource) == 0) {
            nd_member_close(member);
        } else if (ndpy_is_manager(resource)) {
            manager = shut((ndpy_manager *)resource, manager, state);
        } else {
            Py_INCREF(resource);
            close_as_due((ndpy_resource *)resource, state);
            Py_DECREF(resource);
        }
    }
}

/* The frame of the user's line that is closing something, as a new reference, or NULL. */
static PyFrameObject *closing_frame(void) {
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frame &&
           (ndpy_frame_is_in(frame, "contextlib") || ndpy_frame_is_in(frame, "ndres._resources")))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    if (!frame)
        PyErr_Clear();
    return frame;
}

static void close_from(PyFrameObject *frame, ndpy_resource *resource, closing *state) {
    if (ndpy_resource_is_closed(resource) || resource == &ndpy_root->resource)
        return;
    if (frame && ndpy_resource_details(resource))
        resource->details->closing = ndpy_place_of(frame);
    if (ndpy_is_manager((PyObject *)resource))
        close_manager((ndpy_manager *)resource, state);
    else
        close_single(resource);
}

static void close_with_parts(PyFrameObject *frame, ndpy_resource *whole, closing *state) {
    PyObject *resources = Py_BuildValue("[O]", whole);
    if (!resources || ndpy_add_parts(resources) < 0)
        ndpy_defer_error(&state->error);
    close_from(frame, whole, state);
    for (Py_ssize_t i = 1; resources && i < PyList_GET_SIZE(resources); i++) {
        ndpy_resource *part = (ndpy_resource *)PyList_GET_ITEM(resources, i);
        if (part->kind->has_parts && !ndpy_resource_is_closed(part))
            call_close(part, state);
        close_from(frame, part, state);
    }
    Py_XDECREF(resources);
}

PyObject *ndpy_resource_close(PyObject *object, PyObject *unused) {
    ndpy_resource *self = (ndpy_resource *)object;
    if (ndpy_resource_is_closed(self))
        Py_RETURN_NONE;
    if (self->details && self->details->closes_alone) {
        close_single(self);
        Py_RETURN_NONE;
    }
    PyFrameObject *frame = closing_frame();
    closing state = begin_closing();
    if (self->kind->has_parts)
        close_with_parts(frame, self, &state);
    else
        close_from(frame, self, &state);
    Py_XDECREF(frame);
    if (finish_closing(&state) < 0)
        return NULL;
    Py_RETURN_NONE;
}

int ndpy_close_due(PyObject *resources) {
    closing state = begin_closing();
    for (Py_ssize_t i = PyList_GET_SIZE(resources) - 1; i >= 0; i--) {
        ndpy_resource *resource = (ndpy_resource *)PyList_GET_ITEM(resources, i);
        if (!nd_member_is_due(&resource->member))
            continue;
        if (ndpy_is_manager((PyObject *)resource))
            close_manager((ndpy_manager *)resource, &state);
        else
            close_as_due(resource, &state);
    }
    return finish_closing(&state);
}

/* The resource whose close() reached `self`: itself, or a manager above it. */
static ndpy_resource *first_closed(ndpy_resource *self) {
    while (!(self->details && self->details->closing.code) && self->member.scope &&
           self->member.scope->closed)
        self = &ndpy_manager_of(self->member.scope)->resource;
    return self;
}

static PyObject *describe_line(const ndpy_resource *closed) {
    if (!closed->details || !closed->details->closing.code)
        return PyUnicode_FromString("");
    PyObject *line = ndpy_place_text(&closed->details->closing);
    if (!line)
        return NULL;
    PyObject *named = ndpy_call_python("ndres._formats", "format_line", &line, 1, NULL);
    PyErr_Clear(); /* as at exit, when nothing can be imported */
    Py_SETREF(line, PyUnicode_FromFormat(" at %S", named ? named : line));
    Py_XDECREF(named);
    return line;
}

/* Its number, if the resource is a cycle of a workspace; else 0. */
static unsigned long long cycle_of(ndpy_resource *resource) {
    return ndpy_is_manager((PyObject *)resource) ? ((ndpy_manager *)resource)->cycle : 0;
}

static PyObject *describe_closer(ndpy_resource *self, ndpy_resource *first) {
    if (first == self)
        return PyUnicode_FromString("");
    unsigned long long cycle = cycle_of(first);
    if (cycle)
        first = (ndpy_resource *)ndpy_resource_manager(first);
    ndpy_resource *manager = (ndpy_resource *)ndpy_resource_manager(self);
    PyObject *inner = ndpy_resource_describe(manager);
    PyObject *outer = inner ? ndpy_resource_describe(first) : NULL;
    PyObject *text = NULL;
    if (outer && manager == first)
        text = PyUnicode_FromFormat(" by %U", inner);
    else if (outer)
        text = PyUnicode_FromFormat(" by %U, itself closed by %U", inner, outer);
    if (text && cycle)
        Py_SETREF(text, PyUnicode_FromFormat("%U with the rest of generation %llu", text, cycle));
    Py_XDECREF(inner);
    Py_XDECREF(outer);
    return text;
}

static const char *advice_for(ndpy_resource *self, ndpy_resource *first) {
    if (cycle_of(first))
        return "To use it in a later cycle, call keep(...) of the workspace on it before then, or "
               "give the workspace more `cycles`.";
    if (first != self)
        return "To use it after its manager m has closed, call m.keep(...) on it before then, or "
               "attach() it to a manager that lives longer.";
    if (Py_IS_TYPE(self, &ndpy_WorkspaceType))
        return "A workspace needs no close() between its cycles.";
    if (ndpy_is_manager((PyObject *)self))
        return "`with m:` closes m at its end; `with m.use():` keeps it open.";
    return "To keep it, do not call close() on it or on a resource that lists it, nor use either "
           "in a `with` statement.";
}

void *ndpy_raise_closed(ndpy_resource *self) {
    ndpy_resource *first = first_closed(self);
    PyObject *what = ndpy_resource_describe(self);
    PyObject *who = what ? describe_closer(self, first) : NULL;
    PyObject *where = who ? describe_line(first) : NULL;
    if (where)
        PyErr_Format(ndpy_ClosedError, "%U was closed%U%U. %s", what, who, where,
                     advice_for(self, first));
    Py_XDECREF(what);
    Py_XDECREF(who);
    Py_XDECREF(where);
    return NULL;
}
