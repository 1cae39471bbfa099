/* What only an OpenCL device offers: pinned memory, and exchange with other users of OpenCL.
 * Everything here keeps the host lock. */
#pragma once

#include "model/device.h"

/* memory.c: `bytes` > 0 of host memory that the driver can transfer without staging it. */
nd_status nd_ocl_pin(nd_device *base, int64_t bytes, void **block, char **address);
void nd_ocl_unpin(nd_device *base, void *block, char *address);

/* The device's cl_context and cl_command_queue, which last as long as the process. */
nd_status nd_ocl_handles(nd_device *base, void **context, void **queue);

typedef struct {
    nd_device *device;
    int64_t bytes;
    bool read_only;
} nd_ocl_foreign;

/* Checks that one of `devices` can work on somebody else's cl_mem, and describes it. */
nd_status nd_ocl_inspect(void *buffer, nd_device *const *devices, int count, nd_ocl_foreign *facts);

/* Makes such a buffer a block, which is released as a wrapped one is. */
void nd_ocl_retain(void *buffer);
