/* Matrix products. Floats go to NumPy's matmul loop, which calls its BLAS. That has no integer
 * products, so those are kernels like any other: a sum over k of a * b. */
#include "cpu/run.h"

#include "base/host.h"
#include "base/threads.h"
#include "cpu/blas.h"
#include "cpu/loops.h"
#include "memory/scratch.h"

/* In multiplications. */
#define WORK_WITHOUT_LOCK 200000
#define WORK_PER_TASK 50000
#define WORK_FOR_KERNEL 2000
#define SMALL_MATRIX (64 * 64 * 64) /* BLAS does not use its own threads up to here */
#define WORK_PER_PART 200000
#define WORK_PER_READ 8 /* of an operand's element, which is all there is to a thin product */
#define DEEP 8          /* times the longer side, for each part of a product that is cut along k */
#define SIDE_UNIT 16    /* BLAS is slower on what is left over of this */

typedef struct {
    const nd_product *product;
    nd_host_loop loop;
    /* A line is a row of one result, and a task is one band of columns in consecutive lines. */
    int64_t lines, lines_per_task;
    int64_t bands, band_width;
    /* Or, for one matrix, a task is a slab along k. All but the first leave their sums in `extra`.
     */
    int64_t slabs, slab_depth;
    char *extra;
} job;

/* Multiplies some lines from `first` on, up to `end` at most, and returns how many. */
static int64_t multiply_lines(const job *j, int64_t first, int64_t end, int64_t column) {
    const nd_product *p = j->product;
    const nd_operand *operands[] = {&p->a, &p->b, &p->c};
    int m = p->ndim - 3, n = p->ndim - 2, k = p->ndim - 1;
    char *starts[3];
    for (int i = 0; i < 3; i++) {
        starts[i] =
            (char *)operands[i]->block + operands[i]->offset + column * operands[i]->strides[n];
        int64_t rest = first;
        for (int axis = m; axis >= 0; axis--) {
            starts[i] += rest % p->shape[axis] * operands[i]->strides[axis];
            rest /= p->shape[axis];
        }
    }
    int64_t rows = nd_min(end - first, p->shape[m] - first % p->shape[m]);
    int batch = m > 0 ? m - 1 : 0;
    int64_t matrices = 1;
    if (m > 0 && rows == p->shape[m])
        matrices = nd_min((end - first) / rows, p->shape[batch] - first / rows % p->shape[batch]);
    const intptr_t sizes[] = {matrices, rows, p->shape[k],
                              nd_min(j->band_width, p->shape[n] - column)};
    const intptr_t strides[] = {
        p->a.strides[batch], p->b.strides[batch], p->c.strides[batch],
        p->a.strides[m],     p->a.strides[k],     p->b.strides[k],
        p->b.strides[n],     p->c.strides[m],     p->c.strides[n],
    };
    j->loop.run(starts, sizes, strides, j->loop.data);
    return matrices * rows;
}

static void run_task(void *context, int worker, int64_t task) {
    const job *j = context;
    int64_t column = task % j->bands * j->band_width;
    task /= j->bands;
    int64_t end = nd_min((task + 1) * j->lines_per_task, j->lines);
    for (int64_t line = task * j->lines_per_task; line < end;)
        line += multiply_lines(j, line, end, column);
}

static int64_t result_bytes(const job *j) {
    return j->lines * j->band_width * nd_dtype_size(j->product->c.dtype);
}

static void run_slab(void *context, int worker, int64_t slab) {
    job part = *(const job *)context;
    nd_product product = *part.product;
    int k = product.ndim - 1;
    int64_t first = slab * part.slab_depth;
    product.shape[k] = nd_min(part.slab_depth, product.shape[k] - first);
    product.a.offset += first * product.a.strides[k];
    product.b.offset += first * product.b.strides[k];
    if (slab > 0) {
        product.c.block = part.extra;
        product.c.offset = (slab - 1) * result_bytes(&part);
    }
    part.product = &product;
    multiply_lines(&part, 0, part.lines, 0);
}

static void run_slabs(job *j, nd_map_loop *add) {
    nd_threads_share(nd_threads_count(), j->slabs, run_slab, j);
    char *total = (char *)j->product->c.block + j->product->c.offset;
    for (int64_t slab = 1; slab < j->slabs; slab++)
        add(j->lines * j->band_width, total, total, j->extra + (slab - 1) * result_bytes(j), NULL,
            0);
}

static nd_status multiply_as_kernel(nd_device *device, const nd_product *product) {
    uint8_t dtype = product->c.dtype;
    const nd_operand *operands[] = {&product->a, &product->b, &product->c};
    const nd_node nodes[] = {
        {.kind = ND_NODE_LOAD, .dtype = dtype, .slot = 0},
        {.kind = ND_NODE_LOAD, .dtype = dtype, .slot = 1},
        {.kind = ND_NODE_APPLY, .op = ND_OP_MULTIPLY, .dtype = dtype, .arity = 2, .args = {0, 1}},
        {ND_NODE_REDUCE, ND_REDUCE_SUM, dtype, .arity = 1, .per_row = 1, .stage = 1, .args = {2}},
        {ND_NODE_STORE, 0, dtype, .arity = 1, .per_row = 1, .stage = 1, .slot = 2, .args = {3}},
    };
    nd_kernel kernel = {.node_count = ND_COUNT(nodes), .operand_count = ND_COUNT(operands)};
    for (int i = 0; i < kernel.node_count; i++)
        kernel.nodes[i] = nodes[i];
    for (int i = 0; i < kernel.operand_count; i++) {
        kernel.operands[i] = *operands[i];
        kernel.operands[i].stored = operands[i] == &product->c;
        kernel.operands[i].loaded = !kernel.operands[i].stored;
    }
    for (int axis = 0; axis < product->ndim; axis++) {
        if (product->shape[axis] == 1)
            continue;
        for (int i = 0; i < kernel.operand_count; i++)
            kernel.operands[i].strides[kernel.ndim] = operands[i]->strides[axis];
        kernel.shape[kernel.ndim++] = product->shape[axis];
    }
    kernel.kept = kernel.ndim - 1;
    return nd_cpu_run(device, &kernel);
}

/* NumPy's loop does half the work for a matrix times its own transpose, if it gets it whole. */
static bool is_symmetric(const nd_product *p) {
    int m = p->ndim - 3, n = p->ndim - 2, k = p->ndim - 1;
    return p->a.block == p->b.block && p->a.offset == p->b.offset && p->shape[m] == p->shape[n] &&
           p->a.strides[m] == p->b.strides[n] && p->a.strides[k] == p->b.strides[k];
}

static int64_t part_of(int64_t length, int64_t parts) {
    return nd_min(length, nd_ceil_div(length, parts * SIDE_UNIT) * SIDE_UNIT);
}

/* Cuts large matrices into a part for each of BLAS's threads. The cuts do not depend on the pool's
 * size, since BLAS rounds by the shape that it is given. False if BLAS had better do this itself.
 */
static bool cut_for_pool(job *j) {
    const int64_t *last = j->product->shape + j->product->ndim - 3;
    int64_t m = last[0], n = last[1], matrices = j->lines / m;
    int64_t threads = nd_blas_threads(&j->loop);
    if (threads < 2)
        return false;
    if (matrices % threads == 0 || matrices >= 4 * threads) {
        j->lines_per_task = m;
        return true;
    }
    double work = (double)last[2] * (double)(m * n + WORK_PER_READ * (m + n));
    int64_t parts =
        work < (double)threads * WORK_PER_PART ? (int64_t)work / WORK_PER_PART : threads;
    if (matrices == 1 && parts > 1 && last[2] >= DEEP * parts * nd_max(m, n)) {
        j->slab_depth = part_of(last[2], parts);
        j->slabs = nd_ceil_div(last[2], j->slab_depth);
        return true;
    }
    /* Each part packs its own copies of a's rows and of b's columns, so the squarest is best. */
    int64_t height = m, width = n;
    for (int64_t down = parts; down > 0; down--) {
        int64_t rows = part_of(m, down), columns = part_of(n, parts / down);
        if (rows * columns + WORK_PER_READ * (rows + columns) <
            height * width + WORK_PER_READ * (height + width)) {
            height = rows;
            width = columns;
        }
    }
    bool too_few = parts > 1 && 2 * nd_ceil_div(m, height) * nd_ceil_div(n, width) <= parts;
    if (too_few || is_symmetric(j->product))
        return false;
    j->lines_per_task = height;
    j->band_width = width;
    j->bands = nd_ceil_div(n, width);
    return true;
}

nd_status nd_cpu_multiply(nd_device *device, const nd_product *product) {
    nd_dtype dtype = product->c.dtype;
    const int64_t *last = product->shape + product->ndim - 3;
    job j = {.product = product, .lines = nd_shape_size(product->ndim - 2, product->shape)};
    int64_t line_work = last[1] * last[2];
    double work = (double)j.lines * (double)line_work;
    /* NumPy's loop is the better one for bool, since it stops at the first true term. */
    if (nd_dtype_is_integer(dtype) && work >= WORK_FOR_KERNEL && last[2] > 1)
        return multiply_as_kernel(device, product);
    if (!nd_host.find_loop("matmul", dtype, &j.loop))
        return nd_fail(ND_ERR_TYPE, "NumPy has no matmul loop for dtype %s", nd_dtypes[dtype].name);

    bool is_large =
        nd_dtype_is_inexact(dtype) && (double)last[0] * (double)line_work > SMALL_MATRIX;
    j.bands = j.slabs = 1;
    j.band_width = last[1];
    j.lines_per_task = is_large ? j.lines : nd_ceil_div(WORK_PER_TASK, line_work);
    if (nd_dtype_is_inexact(dtype))
        j.lines_per_task = nd_ceil_div(j.lines_per_task, last[0]) * last[0];
    bool holds = is_large && cut_for_pool(&j);

    nd_scratch extra;
    ND_TRY(nd_scratch_take(device, (j.slabs - 1) * result_bytes(&j), &extra));
    j.extra = extra.block;
    nd_map_loop *add = nd_loops_for_op(ND_OP_ADD, dtype);

    if (holds)
        nd_blas_hold();
    bool unlocks = work >= WORK_WITHOUT_LOCK;
    void *token = unlocks ? nd_host.unlock() : NULL;
    int64_t tasks = nd_ceil_div(j.lines, j.lines_per_task) * j.bands;
    if (j.slabs > 1)
        run_slabs(&j, add);
    else
        nd_threads_share(nd_threads_count(), tasks, run_task, &j);
    if (unlocks)
        nd_host.lock(token);
    if (holds)
        nd_blas_release();
    nd_scratch_give(&extra);
    return ND_OK;
}
