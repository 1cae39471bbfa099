/* What the functions that are composed of primitives share, whether written in C or in Python. */
#pragma once

#include "python/operations.h"

/* The table entry of a function that takes no keywords. */
#define NDPY_POSITIONAL(name, function, doc)                                                       \
    { name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL, doc }

/* Each adds its functions to the module, and its methods to NDArray. */
int ndpy_composing_init(PyObject *module);
int ndpy_numpy_calls_init(PyObject *module);
int ndpy_products_init(PyObject *module);
int ndpy_rearranging_init(PyObject *module);
int ndpy_host_routines_init(PyObject *module);

/* composing.c */

/* TypeError unless there are `expected` arguments, of which the one at `array` is an NDArray. */
int ndpy_expect(PyObject *const *args, Py_ssize_t nargs, int expected, int array);

/* `value` as an array on the device of `other`; if it is new, it is owned as a result of that. */
ndpy_array *ndpy_beside(PyObject *value, ndpy_array *other);

/* Both as arrays, on the device of the first that is one. On failure there is no reference. */
int ndpy_as_pair(PyObject *a, PyObject *b, ndpy_array **pair);

/* The array itself if it has that dtype, and else a copy that is owned as a result of it. */
ndpy_array *ndpy_cast(ndpy_array *array, nd_dtype dtype);

/* The elements in C order along one axis: a view where possible. */
ndpy_array *ndpy_flattened(ndpy_array *array);

/* `value` as an array, flattened if `given` is NULL or it has no axis; and the axis that is meant.
 */
ndpy_array *ndpy_flat_if_none(PyObject *value, PyObject *given, int *axis);

/* Takes the reference to `array`, which may be NULL. One with no axes stands for a NumPy scalar. */
PyObject *ndpy_as_scalar(ndpy_array *array);

/* offsets.c: how many elements of a C-contiguous mask are true. Waits for its values. */
int ndpy_count_true(ndpy_array *mask, int64_t *count);

/* host_routines.c: x[mask] in one pass, where the first allows it. */
bool ndpy_can_compact(const ndpy_array *x, const ndpy_array *mask);
PyObject *ndpy_compact(ndpy_array *x, ndpy_array *mask);
