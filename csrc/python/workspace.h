/* Workspace: a manager that is entered again and again, and has a reserve (memory/reserve.h).
 *
 * Its own members are only its cycles: managers that users never see, one for each cycle that has
 * members. A cycle is closed as any manager is, so loans, keep and errors need no rules of their
 * own. Whatever is given to the workspace joins the cycle that is under way, or else the next. */
#pragma once

#include "python/manager.h"

#include "memory/storage.h"

/* Adds Workspace to the module, and `in_workspace` and `generation` to DataBuffer. */
int ndpy_workspace_init(PyObject *module);

/* The reserve of the nearest workspace that is `scope` or above it, if that is open. */
nd_reserve *ndpy_reserve_above(nd_scope *scope);

/* The reserve for the storage of a new resource that was begun with `owner`, or NULL. */
static inline nd_reserve *ndpy_reserve_for(ndpy_resource *resource, PyObject *owner) {
    if (!nd_reserves_open)
        return NULL;
    return owner == Py_None ? nd_reserve_current() : ndpy_reserve_above(resource->member.scope);
}

/* After a change of owner: the block of an array or buffer leaves a workspace along with it. */
void ndpy_follow_owner(ndpy_resource *resource);
