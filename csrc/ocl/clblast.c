/* Any CLBlast call may compile, and none may overlap another, so each is made inside
 * nd_ocl_compiler_enter. */
#include "ocl/clblast.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memory/scratch.h"

#define LARGE_MATRIX_WORK ((double)(1 << 27)) /* fills a device without the help of a batch */

enum {
#define ND_CL_CONSTANT(name, value) name = (value),
#define ND_CL_FUNCTION(result, name, parameters)
#include "ocl/clblast.def"
};

static struct {
#define ND_CL_CONSTANT(name, value)
#define ND_CL_FUNCTION(result, name, parameters) result(*name) parameters;
#include "ocl/clblast.def"
} api;

static bool loaded;
static char problem[400];

const char *nd_clblast_load(void) {
    if (loaded || problem[0])
        return loaded ? NULL : problem;
    void *library = dlopen("libclblast.so.1", RTLD_NOW | RTLD_LOCAL);
    loaded = library != NULL;
#define ND_CL_CONSTANT(name, value)
#define ND_CL_FUNCTION(result, name, parameters)                                                   \
    loaded = loaded && (api.name = dlsym(library, #name));
#include "ocl/clblast.def"
    if (!loaded)
        snprintf(problem, sizeof problem,
                 "CLBlast cannot be loaded (%.200s), so matrix products use ndres's own kernel; "
                 "install it (Debian and Ubuntu: libclblast1; conda-forge: clblast)",
                 dlerror());
    return loaded ? NULL : problem;
}

const char *nd_clblast_version(void) {
    static char path[PATH_MAX];
    Dl_info origin;
    if (nd_clblast_load() || !dladdr((void *)api.CLBlastClearCache, &origin) ||
        !realpath(origin.dli_fname, path))
        return "no CLBlast";
    return strrchr(path, '/') + 1;
}

void nd_clblast_shutdown(void) {
    /* Also waits for a build on another thread, which would crash as the process exits. */
    void *token = nd_ocl_compiler_enter();
    if (loaded)
        api.CLBlastClearCache();
    nd_ocl_compiler_leave(token);
}

static bool is_row_major(const nd_matrices *x, int64_t columns) {
    return x->column_stride == 1 && x->row_stride >= columns;
}

static nd_clblast_transpose transpose_of(const nd_matrices *x, int64_t columns) {
    return is_row_major(x, columns) ? CLBlastTransposeNo : CLBlastTransposeYes;
}

static size_t leading(const nd_matrices *x, int64_t columns) {
    return is_row_major(x, columns) ? x->row_stride : x->column_stride;
}

/* CLBlast reads whole vectors from the start of a buffer, which may lie over anybody's memory. */
static bool is_aligned(cl_mem buffer) {
    void *address = NULL;
    nd_cl.clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof address, &address, NULL);
    return (uintptr_t)address % ND_OCL_VECTOR_BYTES == 0;
}

/* CLBlast turns sizes and offsets into int with no check. */
static bool is_addressable(const nd_matrices *x, int64_t batch, int64_t rows, int64_t columns) {
    double end = (double)x->offset + (double)(batch - 1) * (double)x->batch_stride +
                 (double)(rows * x->row_stride + columns * x->column_stride);
    bool lines_are_apart = is_row_major(x, columns) || x->column_stride >= rows;
    return lines_are_apart && x->batch_stride >= 0 && end < INT32_MAX && is_aligned(x->buffer);
}

static double padded_size(int64_t rows, int64_t columns) {
    return (double)(rows + ND_GEMM_LARGEST_TILE) * (double)(columns + ND_GEMM_LARGEST_TILE);
}

static bool is_one_by_one(const nd_gemm *g) {
    return g->batch == 1 || (double)g->m * (double)g->n * (double)g->k >= LARGE_MATRIX_WORK;
}

int64_t nd_clblast_calls(const nd_gemm *g) {
    return is_one_by_one(g) ? g->batch : 1;
}

bool nd_clblast_accepts(const nd_ocl_device *device, const nd_gemm *g) {
    if (!device->use_clblast || !nd_dtype_is_inexact(g->dtype))
        return false;
    if (device->cpu_shapes && !is_one_by_one(g))
        return false; /* on a CPU its batched routine is four times slower than our kernel */
    double temporaries =
        (padded_size(g->m, g->k) + padded_size(g->k, g->n) + padded_size(g->m, g->n)) *
        (is_one_by_one(g) ? 1 : (double)g->batch);
    return is_addressable(&g->a, g->batch, g->m, g->k) &&
           is_addressable(&g->b, g->batch, g->k, g->n) &&
           is_addressable(&g->c, g->batch, g->m, g->n) && temporaries < INT32_MAX &&
           temporaries * nd_dtype_size(g->dtype) < (double)device->largest_buffer &&
           !nd_clblast_load();
}

static nd_clblast_status override(cl_device_id id, nd_dtype dtype, const int *parameters) {
    static const nd_clblast_precision precisions[ND_DTYPE_COUNT] = {
        [ND_FLOAT32] = CLBlastPrecisionSingle,
        [ND_FLOAT64] = CLBlastPrecisionDouble,
        [ND_COMPLEX64] = CLBlastPrecisionComplexSingle,
        [ND_COMPLEX128] = CLBlastPrecisionComplexDouble,
    };
    const char *names[2 + ND_GEMM_PARAMETER_COUNT] = {"GEMMK", "KREG"};
    size_t values[2 + ND_GEMM_PARAMETER_COUNT] = {0, 1};
    for (int i = 0; i < ND_GEMM_PARAMETER_COUNT; i++) {
        names[2 + i] = nd_gemm_parameter_names[i];
        values[2 + i] = parameters[i];
    }
    int last = ND_COUNT(names) - 1;
    nd_clblast_status status =
        api.CLBlastOverrideParameters(id, "Xgemm", precisions[dtype], last, names, values);
    return status ? status
                  : api.CLBlastOverrideParameters(id, "GemmRoutine", precisions[dtype], 1,
                                                  &names[last], &values[last]);
}

#define SHAPE(g)                                                                                   \
    CLBlastLayoutRowMajor, transpose_of(&(g)->a, (g)->k), transpose_of(&(g)->b, (g)->n), (g)->m,   \
        (g)->n, (g)->k
#define PLACE(x, columns, i) (x).offset + (i) * (x).batch_stride, leading(&(x), columns)
#define MATRIX(x, columns, i) (x).buffer, PLACE(x, columns, i)
#define BY_DTYPE(dtype, CALL)                                                                      \
    ((dtype) == ND_FLOAT32     ? CALL(S, 1.0F, 0.0F)                                               \
     : (dtype) == ND_FLOAT64   ? CALL(D, 1.0, 0.0)                                                 \
     : (dtype) == ND_COMPLEX64 ? CALL(C, ((nd_cl_float2){{1, 0}}), ((nd_cl_float2){{0, 0}}))       \
                               : CALL(Z, ((nd_cl_double2){{1, 0}}), ((nd_cl_double2){{0, 0}})))

/* Member `i` of the batch. Whether CLBlast copies a matrix depends on its offset. */
static nd_clblast_status temporary_bytes(cl_command_queue queue, const nd_gemm *g, int64_t i,
                                         size_t *bytes) {
#define CALL(letter, one, zero)                                                                    \
    api.CLBlast##letter##GemmTempBufferSize(SHAPE(g), PLACE(g->a, g->k, i), PLACE(g->b, g->n, i),  \
                                            PLACE(g->c, g->n, i), &queue, bytes)
    return BY_DTYPE(g->dtype, CALL);
#undef CALL
}

static nd_clblast_status multiply_one(cl_command_queue queue, const nd_gemm *g, int64_t i,
                                      cl_mem temporary) {
#define CALL(letter, one, zero)                                                                    \
    api.CLBlast##letter##gemmWithTempBuffer(SHAPE(g), one, MATRIX(g->a, g->k, i),                  \
                                            MATRIX(g->b, g->n, i), zero, MATRIX(g->c, g->n, i),    \
                                            &queue, NULL, temporary)
    return BY_DTYPE(g->dtype, CALL);
#undef CALL
}

/* This routine takes no temporary from its caller. */
static nd_clblast_status multiply_batch(cl_command_queue queue, const nd_gemm *g) {
#define CALL(letter, one, zero)                                                                    \
    api.CLBlast##letter##gemmStridedBatched(                                                       \
        SHAPE(g), one, MATRIX(g->a, g->k, 0), g->a.batch_stride, MATRIX(g->b, g->n, 0),            \
        g->b.batch_stride, zero, MATRIX(g->c, g->n, 0), g->c.batch_stride, g->batch, &queue, NULL)
    return BY_DTYPE(g->dtype, CALL);
#undef CALL
}

static nd_status prepare(nd_ocl_device *device, const nd_gemm *g, size_t *bytes) {
    nd_gemm_choice choice = nd_gemm_choice_of(&device->base, g->dtype);
    bool is_news = choice.parameters[0] && !(device->clblast_informed >> g->dtype & 1U);
    void *token = nd_ocl_compiler_enter();
    nd_clblast_status status = is_news ? override(device->id, g->dtype, choice.parameters) : 0;
    *bytes = 0;
    if (!status && is_one_by_one(g))
        status = temporary_bytes(device->queue, g, g->batch - 1, bytes);
    nd_ocl_compiler_leave(token);
    device->clblast_informed |= (unsigned)!status << g->dtype;
    return nd_ocl_check(status, "preparing CLBlast");
}

nd_status nd_clblast_multiply(nd_ocl_device *device, const nd_gemm *g) {
    size_t bytes;
    ND_TRY(prepare(device, g, &bytes));
    nd_scratch temporary;
    ND_TRY(nd_scratch_take(&device->base, (int64_t)bytes, &temporary));

    nd_clblast_status status = 0;
    void *token = nd_ocl_compiler_enter();
    for (int64_t i = 0; i < nd_clblast_calls(g) && !status; i++)
        status = is_one_by_one(g) ? multiply_one(device->queue, g, i, temporary.block)
                                  : multiply_batch(device->queue, g);
    nd_ocl_compiler_leave(token);

    nd_scratch_give(&temporary);
    return nd_ocl_check_memory(status, "CLBlast's gemm");
}
