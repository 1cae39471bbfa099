/* Between NumPy's dtype objects and nd_dtype, and between Python's numbers and nd_scalar. */
#pragma once

#include "python/python.h"

#include "model/device.h"

/* Adds `float32` and the rest to the module. */
int ndpy_dtypes_init(PyObject *module);

/* A borrowed reference. */
PyArray_Descr *ndpy_descr(nd_dtype dtype);

/* By kind and size, whatever the byte order. ND_NO_DTYPE, with no exception, if ndres has none. */
nd_dtype ndpy_dtype_of(PyArray_Descr *descr);

/* Anything that np.dtype accepts, or TypeError. NULL gives `otherwise`. */
int ndpy_parse_dtype(PyObject *value, nd_dtype otherwise, nd_dtype *dtype);

/* Whether `value` is a Python or NumPy number of a dtype that ndres has, and how it promotes. */
bool ndpy_scalar_type(PyObject *value, nd_operand_type *type);

/* Converts such a number as storing it in a NumPy array would: OverflowError for an integer out
 * of range, TypeError for a complex Python number and a real dtype. */
int ndpy_scalar_from_python(PyObject *value, nd_dtype dtype, nd_scalar *scalar);

/* float64, or float32 on a device without it. */
static inline nd_dtype ndpy_default_float(const nd_device *device) {
    return device->has_float64 ? ND_FLOAT64 : ND_FLOAT32;
}

/* Issues NumPy's ComplexWarning if this cast discards an imaginary part. */
int ndpy_warn_of_cast(nd_dtype from, nd_dtype to);

/* A Python bool, int, float or complex. */
PyObject *ndpy_scalar_to_python(nd_dtype dtype, nd_scalar scalar);
