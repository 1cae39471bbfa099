/* Reading the arguments of a call. Any of these may run user code, such as __index__. */
#pragma once

#include "python/python.h"

#include "model/layout.h"

#define NDPY_MAX_PARAMETERS 10

typedef struct {
    const char *function;
    int required;   /* how many of the first parameters must be given */
    int positional; /* how many may be given without a keyword */
    const char *names[NDPY_MAX_PARAMETERS + 1];
} ndpy_signature;

/* Sorts a fast call's arguments into `values`, one borrowed reference for each name. An optional
 * parameter that is absent or None is NULL. */
int ndpy_parse(const ndpy_signature *signature, NDPY_PARAMETERS, PyObject **values);

/* Whether a call has one of NumPy's rarer keywords for ufuncs and reductions, such as `where`. */
bool ndpy_has_rare_keyword(PyObject *kwnames);

/* Truth of an optional argument. */
int ndpy_parse_flag(PyObject *value, bool otherwise, bool *flag);

int ndpy_parse_integer(PyObject *value, int64_t *integer);

/* An integer or a sequence of them, which may be negative. */
int ndpy_parse_shape(PyObject *value, nd_shape *shape);

/* Both raise NumPy's AxisError outside [-ndim, ndim). */
int ndpy_normalize_axis(int64_t given, int ndim, int *axis);
int ndpy_parse_axis(PyObject *value, int ndim, int *axis);

/* An axis or a sequence of distinct ones, as a list in the order given and as a set. */
int ndpy_parse_axis_list(PyObject *value, int ndim, nd_shape *list, nd_axes *axes);

/* The set alone; NULL is all axes. */
int ndpy_parse_axes(PyObject *value, int ndim, nd_axes *axes);

/* One of the letters in `allowed`; NULL gives the first. */
int ndpy_parse_order(PyObject *value, const char *allowed, char *order);

PyObject *ndpy_tuple_of(int count, const int64_t *values);

/* Counts a negative index from the end; IndexError if it is out of range for `axis`. */
int ndpy_normalize_index(int64_t *index, int64_t length, int axis);
