/* Where elements would go in a sorted vector, on the host. Needs no host lock. */
#pragma once

#include "model/dtype.h"

/* For each of `count` consecutive elements of `wanted`, how many of the `length` > 0 of `sorted`
 * come before it. NaN is the largest. */
typedef struct {
    const void *sorted, *wanted;
    int64_t *places;
    int64_t length, count;
    bool after_equal;
} nd_bisection;

/* `dtype` is float32, float64, int32 or int64. */
void nd_cpu_bisect(nd_dtype dtype, const nd_bisection *bisection);
