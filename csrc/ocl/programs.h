/* Each device's cache of built programs. */
#pragma once

#include "ocl/device.h"
#include "ocl/text.h"

/* Valid until the host lock is next given up. */
typedef struct {
    cl_kernel run;
    cl_kernel finish; /* NULL if the source has no kernel of that name */
    int max_group;    /* work-items that both can have in a group */
} nd_ocl_program;

typedef struct {
    const void *bytes;
    size_t size;
} nd_ocl_key;

/* NULL if it has to be built. */
const nd_ocl_program *nd_ocl_program_find(nd_ocl_device *device, nd_ocl_key key);

/* Gives up the host lock. Without `uses_double`, every constant in the source is a float. */
nd_status nd_ocl_program_build(nd_ocl_device *device, nd_ocl_key key, const nd_text *source,
                               bool uses_double, const nd_ocl_program **program);

/* One argument of a kernel, as clSetKernelArg takes it. */
typedef struct {
    size_t size;
    const void *value;
} nd_ocl_argument;

/* Enqueues and counts one launch. */
nd_status nd_ocl_program_launch(nd_ocl_device *device, cl_kernel kernel,
                                const nd_ocl_argument *arguments, int count, int64_t groups,
                                int group_size);
