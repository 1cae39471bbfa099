/* NDResource, the base of everything that a manager can own, and NDManager. */
#pragma once

#include "python/python.h"

#include "model/device.h"

typedef struct ndpy_resource ndpy_resource;

/* What differs between kinds of resource. */
typedef struct {
    /* Lets go of what the resource holds. Called at most once, when it is closed. */
    void (*close)(ndpy_resource *self);
} ndpy_resource_kind;

struct ndpy_resource {
    PyObject_HEAD
    const ndpy_resource_kind *kind;
};

extern PyTypeObject ndpy_ResourceType, ndpy_ManagerType;

/* Adds NDResource, NDManager and what goes with them to the module. */
int ndpy_resources_init(PyObject *module);

/* Sets every field of a new resource after its object header, and gives it to a manager:
 *
 *   `owner` is a manager          that one
 *   `owner` is another resource   the current manager; outside any block, that resource's
 *   `owner` is Py_None            the root, which never refuses: for temporaries
 *   anything else, or NULL        the current manager; outside any block, the root
 *
 * Raises if that manager is closed or capped; the resource can then still be deallocated. Keeps the
 * GIL and runs no user code. This is on the path of every operation. */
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
