/* Users' own OpenCL kernels, and what nd.explain and nd.profile ask of a device. */
#pragma once

#include "model/device.h"
#include "ocl/text.h"

/* Waits for the queue without the host lock, and cannot be interrupted. A failure is left for the
 * next call to find. */
void nd_ocl_drain(nd_device *base);

/* launch.c: the source that running `kernel` builds; none if the driver copies or fills. */
void nd_ocl_source(nd_device *base, const nd_kernel *kernel, nd_text *source);

typedef struct {
    nd_device *device;
    void *kernel; /* a cl_kernel */
    int parameter_count;
    int64_t max_group;
    int64_t required_group[3]; /* zeros if the source leaves it open */
    int64_t local_bytes_free;  /* for its arguments */
} nd_ocl_custom;

/* Gives up the host lock. After ND_ERR_DEVICE, `log` has whatever the compiler said. */
nd_status nd_ocl_custom_build(nd_device *base, const char *source, const char *name,
                              const char *options, nd_ocl_custom *custom, nd_text *log);

/* Harmless for one that is all zeros. Queued launches keep the kernel alive. */
void nd_ocl_custom_release(nd_ocl_custom *custom);

#define ND_OCL_NAME_BYTES 1024

typedef struct {
    char name[ND_OCL_NAME_BYTES];
    char type[ND_OCL_NAME_BYTES]; /* as the source spells it, without qualifiers: "float4*" */
    const char *space;            /* "global", "constant", "local" or "private" */
    bool is_const;
} nd_ocl_parameter;

nd_status nd_ocl_custom_parameter(const nd_ocl_custom *custom, int index,
                                  nd_ocl_parameter *parameter);

/* As clSetKernelArg takes it: `value` is NULL for local memory. */
typedef struct {
    size_t size;
    const void *value;
} nd_ocl_custom_argument;

typedef struct {
    int ndim;
    size_t global[3];
    size_t local[3]; /* zeros leave it to the driver */
} nd_ocl_range;

/* There is an argument for each parameter. After ND_ERR_VALUE nothing has been enqueued. */
nd_status nd_ocl_custom_launch(const nd_ocl_custom *custom, const nd_ocl_custom_argument *arguments,
                               const nd_ocl_range *range);
