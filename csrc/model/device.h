/* A device, and the interface that its back end implements. */
#pragma once

#include "model/kernel.h"
#include "model/sparse.h"

typedef struct nd_device nd_device;

/* Every entry is called with the host lock held, and gives it up around long work (base/host.h),
 * so several threads can be inside a back end at once. Only `finish` and `download` may check for
 * interrupts. Work may be queued, but takes effect in the order of the calls, so a block may be
 * reused or released as soon as the last call that names it has returned.
 *
 * ND_ERR_MEMORY from `run` and the four after it means that nothing was written and the call can
 * be made again. After any other failure the outputs are lost. */
typedef struct {
    /* `bytes` is positive. The memory is really there on return. Keeps the host lock. */
    nd_status (*allocate)(nd_device *device, int64_t bytes, void **block);
    /* For blocks from `allocate`, and from `wrap` with bytes == 0. Keeps the host lock. */
    void (*release)(nd_device *device, void *block, int64_t bytes);

    nd_status (*run)(nd_device *device, const nd_kernel *kernel);
    nd_status (*multiply)(nd_device *device, const nd_product *product);
    nd_status (*multiply_sparse)(nd_device *device, const nd_sparse_product *product);
    nd_status (*scatter)(nd_device *device, const nd_scatter *scatter);
    nd_status (*find_true)(nd_device *device, const nd_search *search);

    /* Optional short cut, for a few elements: `op` working in `dtype` (not a half type) on `count`
     * consecutive elements. Input i is a single value if bit i of `uniform` is set. `out` is either
     * one of the inputs or overlaps none. Gives the same bits as `run`, and keeps the host lock. */
    void (*apply)(nd_opcode op, nd_dtype dtype, int64_t count, const void *const *inputs,
                  unsigned uniform, void *out);
    /* Likewise: the reduction of `count` > 0 consecutive elements of dtype `from`, which is `dtype`
     * unless this is an integer sum of bools. */
    void (*reduce)(nd_reduction reduction, nd_dtype dtype, nd_dtype from, int64_t count,
                   const void *input, void *out);
    /* Likewise: a draw, in which a source has only the first of its consecutive positions. */
    void (*draw)(nd_draw draw, nd_dtype result, int64_t count, const void *const *inputs,
                 unsigned uniform, void *out);

    /* The rest is for devices other than the host. */

    /* Fails as `run` does, and with ND_ERR_VALUE for a routine that it does not have. */
    nd_status (*run_routine)(nd_device *device, const nd_routine *routine);

    /* Waits for all queued work. */
    nd_status (*finish)(nd_device *device);
    /* Both are done with the host memory on return. */
    nd_status (*upload)(nd_device *device, void *block, int64_t offset, const void *from,
                        int64_t bytes);
    nd_status (*download)(nd_device *device, void *block, int64_t offset, void *to, int64_t bytes);

    /* With `unified` memory: a block over the caller's memory, and host access to any block. `map`
     * waits for queued work, and gives the same address each time. Mapped blocks are unmapped
     * before any other call names them. `unmap` keeps the host lock. */
    nd_status (*wrap)(nd_device *device, void *address, int64_t bytes, void **block);
    nd_status (*map)(nd_device *device, void *block, int64_t bytes, char **address);
    void (*unmap)(nd_device *device, void *block, char *address);
} nd_backend;

/* A back end counts kernels, compiles and blas_calls; the layers that call it count the rest. */
typedef struct {
    int64_t kernels, compiles, blas_calls, fallbacks, allocations;
    int64_t bytes_to_device, bytes_to_host;
    int64_t live_bytes, cached_bytes, exported_bytes, peak_bytes;
} nd_stats;

/* Devices live as long as the process. */
struct nd_device {
    const nd_backend *backend;
    char name[24];         /* "cpu", "opencl:0" */
    char description[160]; /* the hardware and its driver, for people */
    bool is_host;          /* blocks are addresses */
    bool is_accelerator;   /* a GPU or the like, which can be the default device */
    bool unified;
    bool has_float64;
    int64_t memory_bytes;
    int64_t strength; /* ranks accelerators: compute units times clock */
    /* The planner keeps kernels of several operations under this many bytes of arguments. It counts
     * 64, plus 8 for each axis, 16 for each operand and 8 for each of its strides, and the size of
     * each scalar. */
    int max_argument_bytes;
    nd_stats stats;
    struct nd_pool *pool; /* memory/pool.c's, made at first use */
    int number;           /* engine/devices.c's: the place in the list of all devices */
};
