/* The `cpu` device, and the entries of its back end that need no planning. */
#include "cpu/cpu.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/threads.h"
#include "cpu/draws.h"
#include "cpu/indexing.h"
#include "cpu/loops.h"
#include "cpu/run.h"
#include "cpu/sparse.h"

static nd_status allocate(nd_device *device, int64_t bytes, void **block) {
    *block = nd_pages_allocate(bytes, 64);
    return *block ? ND_OK : nd_fail_no_memory();
}

static void release(nd_device *device, void *block, int64_t bytes) {
    nd_pages_release(block, bytes);
}

static nd_status run(nd_device *device, const nd_kernel *kernel) {
    ND_TRY(nd_cpu_run(device, kernel));
    device->stats.kernels++;
    return ND_OK;
}

static nd_status multiply(nd_device *device, const nd_product *product) {
    ND_TRY(nd_cpu_multiply(device, product));
    if (nd_dtype_is_inexact(product->c.dtype))
        device->stats.blas_calls++;
    else
        device->stats.kernels++;
    return ND_OK;
}

static void apply(nd_opcode op, nd_dtype dtype, int64_t count, const void *const *inputs,
                  unsigned uniform, void *out) {
    if (count == 0)
        return;
    int arity = nd_ops[op].arity;
    unsigned every = (1U << arity) - 1;
    uniform &= every;
    bool repeats = uniform == every;
    nd_map_loop *loop = nd_loops_for_op(op, dtype);
    loop(repeats ? 1 : count, out, inputs[0], inputs[arity > 1], inputs[arity - 1],
         repeats ? 0 : uniform);
    if (repeats && count > 1) {
        int size = nd_dtype_size(nd_op_result_dtype(op, dtype));
        nd_loops_for_size(size)->gather(&(nd_patch){out, 1, count - 1, 0, 0}, (char *)out + size);
    }
}

static void reduce(nd_reduction reduction, nd_dtype dtype, nd_dtype from, int64_t count,
                   const void *input, void *out) {
    const nd_reduction_info *info = &nd_reductions[reduction];
    nd_scalar result;
    if (dtype == ND_BOOL && info->yields_position) {
        /* One byte decides: the first that differs from the identity. */
        const uint8_t *bytes = input;
        bool identity = nd_reduction_identity(reduction, dtype).u8;
        int64_t first = 0;
        while (first < count && (bytes[first] != 0) == identity)
            first++;
        *(int64_t *)out = first < count ? first : 0;
        return;
    }
    const nd_typed_loops *typed = nd_cpu_loops.typed[dtype];
    const nd_reduction_loops *loops = from == dtype ? &typed->reduce[reduction] : &typed->count;
    loops->fold(1, count, info->yields_position ? &result : out, input);
    if (info->yields_position)
        loops->seek(1, count, (nd_leaders){NULL, out}, input, &result, 0);
}

static const nd_backend backend = {
    .allocate = allocate,
    .release = release,
    .run = run,
    .multiply = multiply,
    .multiply_sparse = nd_cpu_multiply_sparse,
    .scatter = nd_cpu_scatter,
    .find_true = nd_cpu_find_true,
    .apply = apply,
    .reduce = reduce,
    .draw = nd_cpu_draw,
};

void nd_cpu_describe(nd_device *device) {
    nd_loops_choose();
    device->backend = &backend;
    strcpy(device->name, "cpu");
    int threads = nd_threads_count();
    snprintf(device->description, sizeof device->description, "tile interpreter, %s, %d thread%s",
             nd_cpu_loops.name, threads, threads == 1 ? "" : "s");
    device->is_host = device->unified = device->has_float64 = true;
    device->memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    device->max_argument_bytes = INT32_MAX;
}
