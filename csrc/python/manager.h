/* NDManager: a resource that is a scope. For the files that implement resource.h and sharing.h. */
#pragma once

#include "python/resource.h"

#include "memory/reserve.h"

/* Names only other managers and a str, so it is part of no cycle and needs no garbage collector. */
typedef struct ndpy_manager {
    ndpy_resource resource;
    nd_scope scope;
    nd_device *device;                   /* NULL in the root, which stands for the default device */
    uint64_t began;                      /* nd_storage_clock() when it was made */
    struct ndpy_manager *closing_within; /* whose closing goes on once this one is empty */
    nd_reserve *reserve;                 /* if it is a workspace */
    uint64_t cycle; /* its number, if it is a cycle of a workspace (workspace.h); else 0 */
    int64_t tally;  /* only during a census */
    bool is_kept;   /* only while keep() decides what to move */
} ndpy_manager;

extern ndpy_manager *ndpy_root;

int ndpy_manager_init(PyObject *module);

static inline bool ndpy_is_manager(PyObject *object) {
    return Py_IS_TYPE(object, &ndpy_ManagerType) || Py_IS_TYPE(object, &ndpy_WorkspaceType);
}

static inline ndpy_manager *ndpy_manager_of(nd_scope *scope) {
    return (ndpy_manager *)((char *)scope - offsetof(ndpy_manager, scope));
}

/* The manager that users know a scope by: for a cycle, its workspace. */
static inline ndpy_manager *ndpy_manager_known_as(nd_scope *scope) {
    return ndpy_manager_of(ndpy_manager_of(scope)->cycle ? nd_scope_parent(scope) : scope);
}

/* The same for the nearest scope that is open, from `scope` up. */
static inline ndpy_manager *ndpy_manager_nearest_open(nd_scope *scope) {
    while (scope->closed || ndpy_manager_of(scope)->cycle)
        scope = nd_scope_parent(scope);
    return ndpy_manager_of(scope);
}

nd_scope *ndpy_workspace_inlet(ndpy_manager *self);

/* The scope that takes new members for an open manager, valid until the next nd_scope_collect.
 * Runs no user code. NULL if there is no memory. */
static inline nd_scope *ndpy_manager_inlet(ndpy_manager *manager) {
    return manager->reserve ? ndpy_workspace_inlet(manager) : &manager->scope;
}

/* A manager of either type, as a member of `above`. A workspace's own fields are not set. */
ndpy_manager *ndpy_manager_new(PyTypeObject *type, nd_device *device, nd_scope *above);

/* The same from a user's arguments, any of which may be NULL. */
PyObject *ndpy_manager_make(PyTypeObject *type, PyObject *device, PyObject *name, PyObject *parent);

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
