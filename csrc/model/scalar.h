/* Making and reading single elements of any dtype. */
#pragma once

#include "model/dtype.h"

/* Integers wrap; any other dtype rounds. */
nd_scalar nd_scalar_from_integer(nd_dtype dtype, int64_t value);

/* `dtype` is bool or inexact. A real dtype ignores `imaginary`. */
nd_scalar nd_scalar_from_complex(nd_dtype dtype, double real, double imaginary);

static inline nd_scalar nd_scalar_from_double(nd_dtype dtype, double value) {
    return nd_scalar_from_complex(dtype, value, 0);
}

/* `dtype` is bool or an integer; uint64 wraps. */
int64_t nd_scalar_to_integer(nd_dtype dtype, nd_scalar value);

/* The real part. */
double nd_scalar_to_double(nd_dtype dtype, nd_scalar value);

/* The range of bool or an integer dtype. */
int64_t nd_integer_lowest(nd_dtype dtype);
uint64_t nd_integer_highest(nd_dtype dtype);
