#include "engine/op.h"

#include <stdlib.h>

#include "model/trace.h"

/* Operations of up to this many axes are all one size, and are reused. */
#define COMMON_RANK 4
#define MOST_SPARE 2048

static nd_op *spare;
static int spare_count;

nd_status nd_op_new(nd_work work, int code, nd_dtype dtype, int arity, int ndim, nd_op **result) {
    int64_t room = nd_max(ndim, COMMON_RANK);
    nd_op *op = spare;
    if (op && room == COMMON_RANK) {
        spare = op->next;
        spare_count--;
    } else {
        op = malloc(sizeof *op + (ND_MAX_ARITY + 2) * room * sizeof(int64_t));
        if (!op)
            return nd_fail_no_memory();
    }
    op->work = work;
    op->code = code;
    op->dtype = dtype;
    op->arity = arity;
    op->ndim = ndim;
    op->shape = op->dims;
    op->reduced = 0;
    op->covers = op->deferred = false;
    op->stuck_in = 0;
    op->epoch = nd_trace_epoch;
    op->out.gathered = false;
    op->out.strides = op->dims + room;
    for (int i = 0; i < arity; i++) {
        op->in[i].strides = op->dims + (2 + i) * room;
        op->in[i].gathered = false;
        op->in[i].twin = i;
        op->in[i].source = NULL;
    }
    *result = op;
    return ND_OK;
}

void nd_op_free(nd_op *op) {
    if (op->out.strides != op->dims + COMMON_RANK || spare_count == MOST_SPARE) {
        free(op);
        return;
    }
    op->next = spare;
    spare = op;
    spare_count++;
}

const char *nd_op_name(const nd_op *op) {
    switch (op->work) {
    case ND_WORK_APPLY:
        return nd_ops[op->code].name + (nd_ops[op->code].name[0] == '_');
    case ND_WORK_REDUCE:
        return nd_reductions[op->code].name;
    case ND_WORK_DRAW:
        return "a random draw";
    case ND_WORK_PRODUCT:
        return "matmul";
    case ND_WORK_GATHER:
        return "indexing";
    default:
        if (op->in[0].kind != ND_ARG_MEMORY)
            return op->in[0].kind == ND_ARG_SCALAR ? "fill" : "arange";
        return op->in[0].dtype == op->out.dtype ? "copy" : "astype";
    }
}

bool nd_op_reads(const nd_op *op, const nd_storage *storage) {
    for (int i = 0; i < op->arity; i++)
        if (op->in[i].storage == storage)
            return true;
    return false;
}

bool nd_op_needs_fallback(const nd_op *op) {
    if (op->out.storage->device->has_float64)
        return false;
    bool doubles = nd_dtype_is_double(op->dtype) || nd_dtype_is_double(op->out.dtype);
    for (int i = 0; i < op->arity; i++)
        doubles |= nd_dtype_is_double(op->in[i].dtype);
    return doubles;
}

int64_t nd_arg_elements(const nd_op *op, const nd_arg *arg) {
    int64_t count = 1;
    for (int axis = 0; axis < op->ndim; axis++)
        if (arg->strides[axis] != 0 || arg->gathered)
            count *= op->shape[axis];
    return count;
}

bool nd_args_identical(const nd_op *op, const nd_arg *a, const nd_arg *b) {
    return a->storage && a->storage == b->storage && !a->gathered && !b->gathered &&
           a->dtype == b->dtype && a->offset == b->offset &&
           nd_dims_equal(op->ndim, a->strides, b->strides);
}

static void split_axis(nd_op *op, int axis, int64_t inner) {
    int64_t *rows[ND_MAX_ARITY + 2] = {op->shape, op->out.strides};
    int count = 2;
    for (int i = 0; i < op->arity; i++)
        if (op->in[i].kind != ND_ARG_SCALAR)
            rows[count++] = op->in[i].strides;
    for (int i = 0; i < count; i++) {
        for (int moved = op->ndim; moved > axis; moved--)
            rows[i][moved] = rows[i][moved - 1];
        rows[i][axis] = i == 0 ? rows[i][axis] / inner : rows[i][axis] * inner;
    }
    op->shape[axis + 1] = inner;
    nd_axes before = ((nd_axes)2 << axis) - 1;
    op->reduced = (op->reduced & before) | (op->reduced >> axis << (axis + 1));
    op->ndim++;
}

/* Makes one split if `arg` calls for it. */
static bool follow_source(nd_op *op, const nd_arg *arg) {
    const nd_op *source = arg->storage && !arg->gathered ? arg->storage->last_write : NULL;
    if (!source || source->ndim < 2 || !source->covers || source->work > ND_WORK_APPLY)
        return false;
    for (int axis = 0; axis < op->ndim; axis++) {
        for (int theirs = 0; theirs < source->ndim; theirs++) {
            int64_t inner = source->shape[theirs];
            if (arg->strides[axis] == source->out.strides[theirs] && op->shape[axis] > inner &&
                op->shape[axis] % inner == 0) {
                split_axis(op, axis, inner);
                return true;
            }
        }
    }
    return false;
}

void nd_op_follow_sources(nd_op *op) {
    for (int i = 0; i < op->arity;)
        i += op->ndim >= COMMON_RANK || !follow_source(op, &op->in[i]);
}

bool nd_op_locate(const nd_op *source, const nd_region *read, nd_mapping *mapping) {
    const int64_t *shape = source->shape;
    const int64_t *strides = source->out.strides;
    int64_t lowest[ND_MAX_LOOPS];
    int64_t highest[ND_MAX_LOOPS];
    for (int axis = 0; axis < source->ndim; axis++) {
        int64_t start = read->offset ? read->offset / strides[axis] % shape[axis] : 0;
        mapping->start[axis] = lowest[axis] = highest[axis] = start;
    }
    for (int k = 0; k < read->ndim; k++) {
        int64_t stride = read->strides[k];
        mapping->axis[k] = -1;
        if (stride == 0)
            continue;
        /* The output is dense, so exactly one axis has a stride in this range. */
        int axis = 0;
        while (axis < source->ndim &&
               (nd_abs(stride) < strides[axis] || nd_abs(stride) >= strides[axis] * shape[axis]))
            axis++;
        if (axis == source->ndim)
            return false;
        int64_t step = stride == strides[axis] ? 1 : stride / strides[axis];
        (step < 0 ? lowest : highest)[axis] += step * (read->shape[k] - 1);
        if (step * strides[axis] != stride || lowest[axis] < 0 || highest[axis] >= shape[axis])
            return false;
        mapping->axis[k] = (int8_t)axis;
        mapping->step[k] = step;
    }
    return true;
}
