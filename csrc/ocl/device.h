/* An OpenCL device, and the entries of its back end. The host lock guards every field, and makes
 * setting a kernel's arguments and enqueueing it one step. */
#pragma once

#include "model/device.h"
#include "ocl/loader.h"
#include "ocl/tuning.h"

#define ND_OCL_VECTOR_BYTES 128 /* the size and alignment of the widest OpenCL type */

typedef struct {
    nd_device base;
    cl_device_id id;
    bool cpu_shapes;  /* kernels are shaped for a CPU driver, not for a GPU */
    bool use_clblast; /* unless it is missing */
    bool exact_divide;
    int64_t vendor; /* its PCI number */
    int compute_units;
    int native_floats; /* in one vector register */
    int max_group;     /* work-items along one dimension */
    int64_t local_bytes, largest_buffer, parameter_bytes;

    cl_context context;
    cl_command_queue queue;            /* in order; all work goes here */
    cl_command_queue allocation_queue; /* lets an allocation be forced without waiting for work */
    cl_event checkpoint;               /* the last that queue.c put into the queue */
    int64_t backlog;                   /* work enqueued since then */
    struct nd_ocl_cache *cache;        /* programs.c's */
    struct nd_ocl_pinned *pinned;      /* memory.c's list */
    char *ring;                        /* staging.c's pinned memory */
    bool ring_is_taken;

    bool has_gemm_choices;
    nd_gemm_choice gemm_choices[ND_DTYPE_COUNT]; /* tuning.c's */
    unsigned clblast_informed;                   /* of them: bit 1 << nd_dtype */
} nd_ocl_device;

static inline nd_ocl_device *nd_ocl_device_of(nd_device *device) {
    return (nd_ocl_device *)device;
}

/* queue.c */

/* Begins every entry that can fail: refuses a forked child, and makes the context at first use. */
nd_status nd_ocl_open(nd_ocl_device *device);

/* Follows every command that is not waited for; `work` is roughly its number of additions. Waits,
 * without the host lock, if the device has fallen far behind. */
nd_status nd_ocl_enqueued(nd_ocl_device *device, double work);

nd_status nd_ocl_finish(nd_device *base);

/* memory.c */
nd_status nd_ocl_allocate(nd_device *base, int64_t bytes, void **block);
void nd_ocl_release(nd_device *base, void *block, int64_t bytes);
nd_status nd_ocl_upload(nd_device *base, void *block, int64_t offset, const void *from,
                        int64_t bytes);
nd_status nd_ocl_download(nd_device *base, void *block, int64_t offset, void *to, int64_t bytes);
nd_status nd_ocl_wrap(nd_device *base, void *address, int64_t bytes, void **block);
nd_status nd_ocl_map(nd_device *base, void *block, int64_t bytes, char **address);
void nd_ocl_unmap(nd_device *base, void *block, char *address);

/* Whether the address is in memory from nd_ocl_pin. */
bool nd_ocl_is_pinned(const nd_ocl_device *device, const char *address);

/* Enqueues an upload from a copy of the bytes, so that it neither waits nor gives up the host lock.
 */
nd_status nd_ocl_queue_upload(nd_ocl_device *device, cl_mem buffer, int64_t offset,
                              const void *from, int64_t bytes);

/* launch.c */
nd_status nd_ocl_run(nd_device *base, const nd_kernel *kernel);

/* product.c */
nd_status nd_ocl_multiply(nd_device *base, const nd_product *product);

/* routines.c */
nd_status nd_ocl_run_routine(nd_device *base, const nd_routine *routine);
