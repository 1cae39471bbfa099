/* NDResource, the base of everything that a manager can own, and NDManager. */
#pragma once

#include "python/frames.h"

#include "memory/scope.h"
#include "model/device.h"

typedef struct ndpy_resource ndpy_resource;

/* What differs between kinds of resource. */
typedef struct {
    /* Lets go of what the resource holds. Called at most once, when it is closed. */
    void (*close)(ndpy_resource *self);
    /* What its resource_arrays() lists is attached, lent and closed along with it. */
    bool has_parts;
} ndpy_resource_kind;

/* What most resources never need. */
typedef struct {
    PyObject *name;     /* an exact str, or NULL */
    uint64_t uid;       /* 0 until it is asked for */
    ndpy_place origin;  /* where it was made, if tracing was on */
    ndpy_place closing; /* where its own close() was called; none if a manager closed it */
    bool closes_alone;  /* its manager, or a resource that lists it, is calling its close() */
} ndpy_details;

struct ndpy_resource {
    PyObject_HEAD
    const ndpy_resource_kind *kind;
    nd_member member;
    PyObject *weak_references;
    ndpy_details *details;
};

extern PyTypeObject ndpy_ResourceType, ndpy_ManagerType, ndpy_WorkspaceType;

/* Adds NDResource, NDManager and what goes with them to the module. */
int ndpy_resources_init(PyObject *module);

/* Sets every field of a new resource after its object header, and gives it to a manager:
 *
 *   `owner` is a manager          that one
 *   `owner` is another resource   the current manager; outside any block, that resource's
 *   `owner` is Py_None            the root, which never refuses: for temporaries
 *   anything else, or NULL        the current manager; outside any block, the root
 *
 * Raises if that manager is closed or capped; the resource can then still be deallocated. A cap
 * lets in the temporaries of ndres's own functions that return no array. Keeps the GIL and runs no
 * user code. This is on the path of every operation. */
int ndpy_resource_begin(ndpy_resource *self, const ndpy_resource_kind *kind, PyObject *owner);

/* The first step of tp_dealloc: leaves the manager, clears weak references and releases the fields
 * above. It does not call `kind->close`. */
void ndpy_resource_end(ndpy_resource *self);

/* The manager that holds the resource now, as a borrowed reference. */
PyObject *ndpy_resource_manager(ndpy_resource *self);

/* Raises ClosedError for a closed resource, saying who closed it and where. Returns NULL. */
void *ndpy_raise_closed(ndpy_resource *self);

/* The device on which a creation function makes its result: `device` if not NULL, else that of
 * `self` if that is a manager, else the current one. */
nd_device *ndpy_creation_device(PyObject *self, PyObject *device);

/* The current manager's device, or NULL outside any block. Sets no exception. */
nd_device *ndpy_current_device(void);

static inline bool ndpy_is_resource(PyObject *object) {
    return PyObject_TypeCheck(object, &ndpy_ResourceType);
}

static inline ndpy_resource *ndpy_resource_of(nd_member *member) {
    return (ndpy_resource *)((char *)member - offsetof(ndpy_resource, member));
}

static inline bool ndpy_resource_is_closed(const ndpy_resource *self) {
    return nd_member_is_closed(&self->member);
}

static inline int ndpy_resource_check_open(ndpy_resource *self) {
    if (!ndpy_resource_is_closed(self))
        return 0;
    ndpy_raise_closed(self);
    return -1;
}

/* Made at first use. NULL, with no exception, if there is no memory. */
ndpy_details *ndpy_resource_details(ndpy_resource *self);

/* `name` is a str, None or NULL. */
int ndpy_resource_set_name(ndpy_resource *self, PyObject *name);

/* Its type, name and shape, for a message: "NDArray 'weights' (2, 3) float32". */
PyObject *ndpy_resource_describe(ndpy_resource *self);

/* Adds the identity of `object` to a set; 1 if it was not there. Runs no user code. */
int ndpy_see(PyObject *seen, const void *object);

/* Appends to a list of resources their parts and the parts of those, each once. Runs user code. */
int ndpy_add_parts(PyObject *resources);

/* closing.c */

/* For work that has to complete: the exception to raise once it has. */
typedef struct {
    PyObject *type, *value, *traceback;
} ndpy_first_error;

/* Takes the exception that is set, if one is. Any after the first is reported as unraisable. */
void ndpy_defer_error(ndpy_first_error *error);

/* Raises the first, if there was one. */
int ndpy_raise_deferred(ndpy_first_error *error);

/* The method close(). Closing always completes; these raise only afterwards, with the first
 * exception from a method that the user has overridden. */
PyObject *ndpy_resource_close(PyObject *self, PyObject *unused);

/* Closes those in a list of resources that have come back to a closed owner. */
int ndpy_close_due(PyObject *resources);

/* transfer.c */

int ndpy_transfer_init(void);

/* resource.temp_attach(manager) for every resource in a list, to which their parts are added. The
 * result is for ndpy_loan_end. */
PyObject *ndpy_lend(PyObject *resources, PyObject *manager);
int ndpy_loan_end(PyObject *loan);
