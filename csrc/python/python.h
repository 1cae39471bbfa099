/* Python's and NumPy's headers, as every file of this layer needs them, and shared plumbing.
 *
 * Functions here follow Python's convention: NULL or -1, with an exception set. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ndpy_numpy_api
#ifndef NDPY_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "base/status.h"
#include "base/util.h"

/* The parameters of a METH_FASTCALL | METH_KEYWORDS function after `self`, and its table entry. */
#define NDPY_PARAMETERS PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames
#define NDPY_ARGUMENTS args, nargs, kwnames
#define NDPY_FUNCTION(name, function, doc)                                                         \
    { name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS, doc }

/* errors.c */

extern PyObject *ndpy_ClosedError, *ndpy_DeviceError;

int ndpy_errors_init(PyObject *module);

/* Raises the exception for a status other than ND_OK. Returns NULL. */
void *ndpy_raise(nd_status status);

static inline int ndpy_check(nd_status status) {
    if (status == ND_OK)
        return 0;
    ndpy_raise(status);
    return -1;
}

/* A class from numpy.exceptions. */
PyObject *ndpy_numpy_exception(const char *name);

/* hooks.c: how often a signal handler has raised inside the engine. Work that failed while this
 * rose was only interrupted, and can be taken up again. */
extern uint64_t ndpy_interrupts;

/* module.c */

/* Adds methods or attributes to a type that is ready, so that each file lists its own. */
int ndpy_add_methods(PyTypeObject *type, PyMethodDef *methods);
int ndpy_add_attributes(PyTypeObject *type, PyGetSetDef *attributes);

/* Calls a function of one of the package's Python modules, such as "ndres._fallback". */
PyObject *ndpy_call_python(const char *module, const char *function, NDPY_PARAMETERS);
