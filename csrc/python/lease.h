/* A lease: one NumPy array that the user has promised to leave alone for now. */
#pragma once

#include "python/manager.h"
#include "python/sharing.h"

typedef struct ndpy_lease {
    struct ndpy_lease *next; /* among all that are in force */
    PyArrayObject *given;    /* read-only meanwhile; NULL if the lease is not in force */
    PyArrayObject *host;     /* a view of it, whose layout and flags nobody else can change */
    nd_held held;           /* the same elements on the device, also if the user closes the array */
    bool is_copy;           /* `held` is other memory than `host` */
    uint64_t first_version; /* of held's storage */
} ndpy_lease;

/* Gives the array that stands for `given`, owned by `manager`. `self` is all zero before, and stays
 * where it is until the end. */
PyObject *ndpy_lease_begin(ndpy_lease *self, PyArrayObject *given, ndpy_manager *manager);

/* Copies of overlapping arrays would not see each other's writes. So if the device needs copies,
 * and the NumPy array at `index` of the tuple `items` overlaps others in it, this leases memory
 * that covers them all, of which they then become views. Otherwise it does nothing. */
int ndpy_lease_cover(ndpy_lease *self, PyObject *items, Py_ssize_t index, ndpy_manager *manager);

/* Brings the NumPy array up to date and makes it writable again. Always ends the lease. */
void ndpy_lease_end(ndpy_lease *self, ndpy_first_error *error);
