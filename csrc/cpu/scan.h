/* Running results along an axis, and folds that no kernel has, on the host. Needs no host lock. */
#pragma once

#include "model/ops.h"

/* Both arrays are C-contiguous, of shape (outer, length, inner), and not empty. They are the same
 * memory or do not overlap. */
typedef struct {
    const void *in;
    void *out;
    int64_t outer, length, inner;
} nd_scan;

/* Whether nd_cpu_scan has this operation for this dtype. */
bool nd_cpu_can_scan(nd_opcode op, nd_dtype dtype);

/* Joins elements strictly in order, so the bits are NumPy's for any number of threads. */
void nd_cpu_scan(nd_opcode op, nd_dtype dtype, const nd_scan *scan);

/* Joins `count` > 0 consecutive elements into one, in an order that depends on `count` alone. `op`
 * works in `dtype` and gives it, which is neither bool nor a half type. */
void nd_cpu_fold(nd_opcode op, nd_dtype dtype, int64_t count, const void *in, void *out);
