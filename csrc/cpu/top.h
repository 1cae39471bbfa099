/* The few largest or smallest elements of each row, on the host. Needs no host lock. */
#pragma once

#include "model/dtype.h"

#define ND_MOST_TOP 1024

/* For each of `rows` rows of `length` consecutive elements, `k` consecutive places: of the best
 * first, where NaN is the largest, and of equal elements the earliest first.
 * 0 < k <= min(length, ND_MOST_TOP). */
typedef struct {
    const void *in;
    int64_t *places;
    int64_t rows, length, k;
    bool largest;
} nd_top;

/* `dtype` is float32, float64, int32 or int64. */
void nd_cpu_top(nd_dtype dtype, const nd_top *top);
