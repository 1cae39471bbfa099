/* Matrix products by CLBlast, which is opened at first use. */
#pragma once

#include "ocl/device.h"

/* Offsets and strides count elements. */
typedef struct {
    cl_mem buffer;
    int64_t offset;
    int64_t batch_stride, row_stride, column_stride;
} nd_matrices;

/* c = a @ b, `batch` times. Each matrix is one that BLAS takes, and c's rows are dense. */
typedef struct {
    nd_dtype dtype;
    int64_t batch, m, n, k;
    nd_matrices a, b, c;
} nd_gemm;

/* NULL if CLBlast can be used; else why not, and the remedy. */
const char *nd_clblast_load(void);

/* The name of its file, which ends in its version; it has no call for that. */
const char *nd_clblast_version(void);

/* Whether CLBlast is there, and has a routine that this product does not overflow. */
bool nd_clblast_accepts(const nd_ocl_device *device, const nd_gemm *gemm);

/* One for the whole batch, or for each of its matrices if they are large. */
int64_t nd_clblast_calls(const nd_gemm *gemm);

/* Gives up the host lock. */
nd_status nd_clblast_multiply(nd_ocl_device *device, const nd_gemm *gemm);

void nd_clblast_shutdown(void);
