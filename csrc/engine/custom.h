/* OpenCL code that ndres did not write, working on its storage: users' kernels, and other
 * libraries.
 */
#pragma once

#include "engine/engine.h"
#include "ocl/custom.h"

/* A buffer if it has storage, local memory if it has neither that nor a value, else a value. */
typedef struct {
    nd_storage *storage;
    bool written;
    int64_t bytes;
    const void *value;
} nd_custom_input;

/* Runs what the kernel has to follow, and enqueues it. There is an input for each parameter, and
 * the caller holds a handle on each storage, which is on the kernel's device. */
nd_status nd_engine_run_custom(const nd_ocl_custom *custom, const char *name,
                               const nd_custom_input *inputs, const nd_ocl_range *range);

/* Begins an export of the storage's cl_mem, which is `storage->block` on return. Like any export it
 * is a handle and makes the storage shared, and until it ends the host cannot map the memory. */
nd_status nd_cl_export_begin(nd_storage *storage);
void nd_cl_export_end(nd_storage *storage);
