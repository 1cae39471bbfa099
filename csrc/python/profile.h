/* Profiles, plans and users' kernels. */
#pragma once

#include "python/array.h"

#include "model/trace.h"

/* Each adds its types and functions to the module. */
int ndpy_profile_init(PyObject *module);
int ndpy_explain_init(PyObject *module);
int ndpy_custom_init(PyObject *module);

/* (kind, operations, device, shape, dtype, bytes read, bytes written, reason, next operation). */
PyObject *ndpy_event_facts(const nd_event *event);

/* Reports a call of NumPy's `function` on `hosts` for the array `first`, which gave `result`,
 * unless that is NULL or the call is part of a fallback. */
void ndpy_report_routine(nd_span *span, PyObject *function, const ndpy_array *first,
                         PyObject *const *hosts, Py_ssize_t count, PyObject *result);

/* Counts a fallback, and reports it as lasting until the end of the C block. `name` is a str. */
#define NDPY_FALLBACK(name, device)                                                                \
    ND_BECAUSE(ND_WHY_FALLBACK);                                                                   \
    __attribute__((cleanup(ndpy_fallback_end), unused)) ndpy_fallback fallback =                   \
        ndpy_fallback_begin(name, device)

typedef struct {
    nd_span span;
    PyObject *name; /* borrowed; NULL outside a profile */
    nd_device *device;
} ndpy_fallback;

ndpy_fallback ndpy_fallback_begin(PyObject *name, nd_device *device);
void ndpy_fallback_end(ndpy_fallback *fallback);
