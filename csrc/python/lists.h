/* Python's lists, tuples and numbers on their way into an array. */
#pragma once

#include "python/python.h"

#include "model/layout.h"

typedef union {
    double real;
    int64_t integer;
} ndpy_list_item;

static inline bool ndpy_is_list(PyObject *object) {
    return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

static inline bool ndpy_is_python_number(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_Check(object) || PyComplex_CheckExact(object);
}

/* The next two read a float or an int, or regular nested lists of only one of them, several times
 * as fast as NumPy. They run no user code. */

/* The shape and dtype that the first elements suggest; ND_NO_DTYPE if they suggest none. */
nd_dtype ndpy_guess_layout(PyObject *object, nd_shape *shape);

/* Fills `items` in C order. False if the guess was wrong. */
bool ndpy_read_numbers(PyObject *object, const nd_shape *shape, nd_dtype dtype,
                       ndpy_list_item *items);

/* `object`, or a copy of its nested lists with NumPy arrays in the place of ours. Refuses masked
 * arrays among them, and lists nested too deeply. */
PyObject *ndpy_export_nested(PyObject *object);

/* Whether something in `object` is in double precision by its own dtype, and not by default. */
int ndpy_holds_doubles(PyObject *object);
