/* Counting by value, on the host. Needs no host lock. */
#pragma once

#include "model/dtype.h"

/* Sets each of `bins` counters to how many of `count` consecutive values are its number. Values
 * that are no counter's number are passed over. */
typedef struct {
    const void *values;
    int64_t *counters;
    int64_t count, bins;
} nd_tally;

/* `dtype` is int32 or int64. */
void nd_cpu_tally(nd_dtype dtype, const nd_tally *tally);
