/* Matrix products. Thin and tiny ones are bound by memory, and run as generated reductions. Large
 * floating-point ones are BLAS calls, made by CLBlast or by the tiled kernels in
 * kernels/product_*.cl, whichever is the faster (tuning.h). The rest, for which CLBlast's seconds
 * of compilation would not pay or which it cannot take, always use the tiled kernels.
 *
 * A result of few tiles with a long inner axis, such as a covariance, would leave most of the
 * device idle. It is the sum of a batch of products, each over a part of that axis.
 *
 * The result overlaps no input and is wholly overwritten, so a product can always be made again. */
#include <stdlib.h>

#include "kernel_sources.h"
#include "memory/scratch.h"
#include "ocl/clblast.h"
#include "ocl/programs.h"
#include "ocl/values.h"

#define CLBLAST_SMALLEST_SIDE 32
#define CLBLAST_SMALLEST_WORK ((double)(1 << 24)) /* multiplications */
#define CPU_TILE_ROWS 96
#define CPU_ENOUGH_TILES 64
#define GPU_ENOUGH_TILES 512
#define SHORTEST_PART 1024 /* of the inner axis */
#define FEWEST_PARTS 8

enum { A, B, C, OPERANDS };

/* A product's loops over (batch..., m, n, k). */
typedef struct {
    int batch_axes;
    const int64_t *shape;
    nd_operand operands[OPERANDS];
} loops;

static void remove_axis(int axis, int ndim, int64_t *shape, nd_operand *operands) {
    for (; axis < ndim - 1; axis++) {
        shape[axis] = shape[axis + 1];
        for (int i = 0; i < OPERANDS; i++)
            operands[i].strides[axis] = operands[i].strides[axis + 1];
    }
}

static void add_node(nd_kernel *kernel, nd_node node) {
    node.dtype = kernel->operands[0].dtype;
    kernel->nodes[kernel->node_count++] = node;
}

/* Stores the last node, or its sum, into the last operand. */
static void add_sum_and_store(nd_kernel *kernel, bool sums) {
    nd_node node = {.op = ND_REDUCE_SUM, .arity = 1, .per_row = sums, .stage = sums};
    if (sums) {
        node.kind = ND_NODE_REDUCE;
        node.args[0] = kernel->node_count - 1;
        add_node(kernel, node);
    }
    node.kind = ND_NODE_STORE;
    node.op = 0;
    node.slot = kernel->operand_count - 1;
    node.args[0] = kernel->node_count - 1;
    add_node(kernel, node);
}

static nd_status multiply_by_reduction(nd_device *device, const loops *all) {
    nd_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return nd_fail_no_memory();
    kernel->ndim = all->batch_axes + 3;
    kernel->operand_count = OPERANDS;
    for (int axis = 0; axis < kernel->ndim; axis++)
        kernel->shape[axis] = all->shape[axis];
    for (int i = 0; i < OPERANDS; i++) {
        kernel->operands[i] = all->operands[i];
        kernel->operands[i].loaded = i != C;
        kernel->operands[i].stored = i == C;
    }
    bool sums = kernel->shape[kernel->ndim - 1] > 1;
    for (int axis = kernel->ndim - 1; axis >= 0 && kernel->ndim > 1; axis--)
        if (kernel->shape[axis] == 1)
            remove_axis(axis, kernel->ndim--, kernel->shape, kernel->operands);
    kernel->kept = kernel->ndim - sums;

    add_node(kernel, (nd_node){.kind = ND_NODE_LOAD, .slot = A});
    add_node(kernel, (nd_node){.kind = ND_NODE_LOAD, .slot = B});
    add_node(kernel,
             (nd_node){.kind = ND_NODE_APPLY, .op = ND_OP_MULTIPLY, .arity = 2, .args = {0, 1}});
    add_sum_and_store(kernel, sums);
    nd_status status = nd_ocl_run(device, kernel);
    free(kernel);
    return status;
}

/* CPU: the columns in a tile, two registers' worth. GPU: the side of a square group. */
static int tile_width(const nd_ocl_device *device, nd_dtype dtype) {
    if (device->cpu_shapes)
        return nd_dtype_size(nd_dtype_real(dtype)) == 8 ? 8 : 16;
    int side = 16;
    while (side * side > device->max_group)
        side /= 2;
    return side;
}

/* CPU: the vectors that are summed at once, which must fill eight registers to hide the latency of
 * a multiply-add. With AVX-512 a vector is only one register. */
static int cpu_sums(const nd_ocl_device *device) {
    return device->native_floats >= 16 ? 8 : 6;
}

static nd_status find_tiled_program(nd_ocl_device *device, nd_dtype dtype,
                                    const nd_ocl_program **program) {
    /* Wrapping products have the same bits signed or not. */
    if (nd_dtype_kind(dtype) == ND_KIND_SIGNED)
        dtype += ND_UINT8 - ND_INT8;
    nd_ocl_key key = {&dtype, sizeof dtype};
    *program = nd_ocl_program_find(device, key);
    if (*program)
        return ND_OK;
    nd_text source = {0};
    nd_text_add(&source,
                "%s#define R %s\n#define WIDTH %d\n#define TILE_ROWS %d\n#define IS_BOOL %d\n"
                "#define PARTS %d\n#define SUM %s\n#define SUMS %d\n%s%s",
                ND_SOURCE_PRELUDE, nd_ocl_type_name(nd_dtype_real(dtype)),
                tile_width(device, dtype), CPU_TILE_ROWS, dtype == ND_BOOL,
                nd_dtype_is_complex(dtype) ? 2 : 1, nd_dtype_size(dtype) < 4 ? "uint" : "R",
                cpu_sums(device), ND_SOURCE_PRODUCT,
                device->cpu_shapes ? ND_SOURCE_PRODUCT_CPU : ND_SOURCE_PRODUCT_GPU);
    nd_status status =
        nd_ocl_program_build(device, key, &source, nd_dtype_is_double(dtype), program);
    nd_text_free(&source);
    return status;
}

static int64_t row_tiles_of(const nd_ocl_device *device, const nd_gemm *g) {
    return nd_ceil_div(g->m, device->cpu_shapes ? CPU_TILE_ROWS : 4 * tile_width(device, g->dtype));
}

static int64_t column_tiles_of(const nd_ocl_device *device, const nd_gemm *g) {
    return nd_ceil_div(g->n, (int64_t)(device->cpu_shapes ? 1 : 4) * tile_width(device, g->dtype));
}

/* The last product of the batch has an inner axis that is shorter by `shortfall`. */
static nd_status multiply_by_tiles(nd_ocl_device *device, const nd_gemm *g, int64_t shortfall) {
    const nd_ocl_program *program;
    ND_TRY(find_tiled_program(device, g->dtype, &program));
    int width = tile_width(device, g->dtype);
    int64_t row_tiles = row_tiles_of(device, g);
    int64_t column_tiles = column_tiles_of(device, g);
    /* The struct `product` of kernels/product.cl. */
    int64_t record[] = {
        g->m,
        g->n,
        g->k,
        g->batch - 1,
        g->k - shortfall,
        row_tiles,
        column_tiles,
        g->a.offset,
        g->a.batch_stride,
        g->a.row_stride,
        g->a.column_stride,
        g->b.offset,
        g->b.batch_stride,
        g->b.row_stride,
        g->b.column_stride,
        g->c.offset,
        g->c.batch_stride,
        g->c.row_stride,
        g->c.column_stride,
    };
    nd_ocl_argument arguments[] = {{sizeof(cl_mem), &g->a.buffer},
                                   {sizeof(cl_mem), &g->b.buffer},
                                   {sizeof(cl_mem), &g->c.buffer},
                                   {sizeof record, record}};
    return nd_ocl_program_launch(device, program->run, arguments, ND_COUNT(arguments),
                                 g->batch * row_tiles * column_tiles,
                                 device->cpu_shapes ? 1 : width * width);
}

static int64_t parts_of(const nd_ocl_device *device, const nd_gemm *g) {
    int64_t enough = device->cpu_shapes ? CPU_ENOUGH_TILES : GPU_ENOUGH_TILES;
    int64_t tiles = row_tiles_of(device, g) * column_tiles_of(device, g);
    int64_t parts = nd_min(enough / tiles, g->k / SHORTEST_PART);
    return g->batch == 1 && parts >= FEWEST_PARTS ? parts : 1;
}

/* c is the sum of the consecutive matrices in `terms`. */
static nd_status add_up(nd_device *device, const nd_gemm *g, cl_mem terms, int64_t count) {
    nd_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return nd_fail_no_memory();
    int64_t size = nd_dtype_size(g->dtype);
    kernel->ndim = kernel->operand_count = 2;
    kernel->kept = 1;
    kernel->shape[0] = g->m * g->n;
    kernel->shape[1] = count;
    kernel->operands[0] =
        (nd_operand){terms, 0, g->dtype, .loaded = true, .strides = {size, g->m * g->n * size}};
    kernel->operands[1] =
        (nd_operand){g->c.buffer, g->c.offset * size, g->dtype, .stored = true, .strides = {size}};
    add_node(kernel, (nd_node){.kind = ND_NODE_LOAD});
    add_sum_and_store(kernel, true);
    nd_status status = nd_ocl_run(device, kernel);
    free(kernel);
    return status;
}

static nd_status multiply_by_parts(nd_ocl_device *device, const nd_gemm *g) {
    int64_t length = nd_ceil_div(g->k, parts_of(device, g));
    int64_t count = nd_ceil_div(g->k, length);
    nd_scratch terms;
    ND_TRY(nd_scratch_take(&device->base, count * g->m * g->n * nd_dtype_size(g->dtype), &terms));
    nd_gemm parts = *g;
    parts.batch = count;
    parts.k = length;
    parts.a.batch_stride = length * g->a.column_stride;
    parts.b.batch_stride = length * g->b.row_stride;
    parts.c = (nd_matrices){terms.block, 0, g->m * g->n, g->n, 1};
    nd_status status = multiply_by_tiles(device, &parts, count * length - g->k);
    if (status == ND_OK)
        status = add_up(&device->base, g, terms.block, count);
    nd_scratch_give(&terms);
    return status;
}

static nd_status multiply_batch(nd_ocl_device *device, const nd_gemm *g) {
    double work = (double)g->batch * (double)g->m * (double)g->n * (double)g->k;
    bool large = nd_min(g->m, nd_min(g->n, g->k)) >= CLBLAST_SMALLEST_SIDE &&
                 work >= CLBLAST_SMALLEST_WORK && nd_clblast_accepts(device, g);
    nd_status status;
    if (parts_of(device, g) > 1)
        status = multiply_by_parts(device, g);
    else if (large && nd_gemm_choice_of(&device->base, g->dtype).by_clblast)
        status = nd_clblast_multiply(device, g);
    else
        status = multiply_by_tiles(device, g, 0);
    if (large && status == ND_OK)
        device->base.stats.blas_calls += nd_clblast_calls(g);
    if (status == ND_ERR_MEMORY) /* this way needs no temporaries */
        status = multiply_by_tiles(device, g, 0);
    return status == ND_OK ? nd_ocl_enqueued(device, work) : status;
}

/* The matrices along the batch axis `inner` (or -1), at the flat index `outer` of the others. */
static nd_matrices matrices_of(const loops *all, int which, int inner, int64_t outer) {
    const nd_operand *operand = &all->operands[which];
    const int64_t *mnk = operand->strides + all->batch_axes;
    int64_t size = nd_dtype_size(operand->dtype);
    int64_t offset = operand->offset;
    for (int axis = 0; axis < all->batch_axes; axis++) {
        if (axis == inner)
            continue;
        offset += outer % all->shape[axis] * operand->strides[axis];
        outer /= all->shape[axis];
    }
    return (nd_matrices){operand->block, offset / size,
                         inner < 0 ? 0 : operand->strides[inner] / size,
                         mnk[which == B ? 2 : 0] / size, mnk[which == A ? 2 : 1] / size};
}

static bool is_thin(const nd_ocl_device *device, int64_t batch, const int64_t *mnk) {
    if (device->cpu_shapes)
        return mnk[0] < 4 || mnk[1] < 4 || mnk[0] * mnk[1] < 64;
    bool too_few_tiles = batch > 1 && batch * mnk[0] * mnk[1] <= 4096 && mnk[2] > 4096;
    return mnk[0] < 16 || mnk[1] < 16 || too_few_tiles;
}

nd_status nd_ocl_multiply(nd_device *base, const nd_product *product) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    loops all = {product->ndim - 3, product->shape, {product->a, product->b, product->c}};
    const int64_t *mnk = all.shape + all.batch_axes;
    int64_t count = nd_shape_size(all.batch_axes, all.shape);
    if (is_thin(device, count, mnk))
        return multiply_by_reduction(base, &all);

    int inner = all.batch_axes - 1;
    for (int axis = 0; axis < all.batch_axes; axis++)
        if (all.shape[axis] > all.shape[inner])
            inner = axis;
    int64_t batch = inner < 0 ? 1 : all.shape[inner];
    for (int64_t outer = 0; outer < count / batch; outer++) {
        nd_gemm gemm = {.dtype = product->c.dtype, .batch = batch};
        gemm.m = mnk[0];
        gemm.n = mnk[1];
        gemm.k = mnk[2];
        gemm.a = matrices_of(&all, A, inner, outer);
        gemm.b = matrices_of(&all, B, inner, outer);
        gemm.c = matrices_of(&all, C, inner, outer);
        ND_TRY(multiply_batch(device, &gemm));
    }
    return ND_OK;
}
