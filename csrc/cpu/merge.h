/* A tile spans only two axes, which is too little for an array such as (2, 2, ..., 2). */
#pragma once

#include "model/kernel.h"

#define ND_MERGED_LENGTH 1024

typedef struct {
    nd_kernel kernel;
    int64_t offsets[ND_MAX_OPERANDS][ND_MERGED_LENGTH];
} nd_merged;

/* Makes an equal kernel in which several axes are one. Operands that do not step evenly along that
 * axis are gathered, by tables of offsets. False if there is no such kernel. */
bool nd_merge_axes(const nd_kernel *kernel, nd_merged *merged);
