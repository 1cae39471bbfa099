/* NDManager: a resource that is a scope. For the files that implement resource.h and sharing.h. */
#pragma once

#include "python/resource.h"

/* Names only other managers and a str, so it is part of no cycle and needs no garbage collector. */
typedef struct ndpy_manager {
    ndpy_resource resource;
    nd_scope scope;
    nd_device *device;                   /* NULL in the root, which stands for the default device */
    uint64_t began;                      /* nd_storage_clock() when it was made */
    struct ndpy_manager *closing_within; /* whose closing goes on once this one is empty */
    bool is_kept;                        /* only while keep() decides what to move */
} ndpy_manager;

extern ndpy_manager *ndpy_root;

int ndpy_manager_init(PyObject *module);

static inline bool ndpy_is_manager(PyObject *object) {
    return Py_IS_TYPE(object, &ndpy_ManagerType);
}

static inline ndpy_manager *ndpy_manager_of(nd_scope *scope) {
    return (ndpy_manager *)((char *)scope - offsetof(ndpy_manager, scope));
}

/* `value` as a borrowed manager, or TypeError. */
ndpy_manager *ndpy_parse_manager(PyObject *value);

/* Raises if the manager is closed or capped. */
int ndpy_manager_check_accepts(ndpy_manager *manager);

/* keep.c: the method keep(). */
PyObject *ndpy_manager_keep(PyObject *self, PyObject *object);

/* current.c */

int ndpy_current_init(void);

/* The open manager that takes new results, borrowed; NULL outside any block. Runs no user code. */
ndpy_manager *ndpy_current_manager(void);

/* Begins and ends a block in which `manager` is current. `block` tells apart its blocks. */
int ndpy_current_push(ndpy_manager *manager, const void *block);
int ndpy_current_remove(ndpy_manager *manager, const void *block);
