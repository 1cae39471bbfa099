/* From calls on views to operations: broadcasting, empty arrays, overlap and shared operands. */
#include "engine/submit.h"

#include "engine/watch.h"
#include "model/scalar.h"

/* A shared operand up to this size is copied, so that the operation can wait and fuse. */
#define MOST_SNAPSHOT_BYTES (64 << 10)

/* An operation before its unit axes are dropped. `loop` is the view whose shape it runs over. */
typedef struct {
    nd_work work;
    int code;
    nd_dtype dtype;
    int arity;
    const nd_input *inputs;
    const int64_t *steps; /* the first input is an index with these strides */
    const nd_view *loop;
    nd_axes reduced;
    const nd_extent *reach; /* of the first input, if it is gathered from */
} call;

static nd_status fail_broadcast(const nd_view *from, const nd_view *to) {
    char texts[2][ND_SHAPE_TEXT];
    return nd_fail(ND_ERR_VALUE, "could not broadcast an array from shape %s into shape %s",
                   nd_shape_text(from->ndim, from->shape, texts[0]),
                   nd_shape_text(to->ndim, to->shape, texts[1]));
}

static void squeeze(const nd_view *loop, const int64_t *values, int64_t *result) {
    for (int axis = 0; axis < loop->ndim; axis++)
        if (loop->shape[axis] != 1)
            *result++ = values[axis];
}

static void set_memory(nd_arg *arg, const nd_view *view, const nd_view *loop,
                       const int64_t *strides) {
    arg->kind = ND_ARG_MEMORY;
    arg->dtype = view->dtype;
    arg->storage = view->storage;
    arg->offset = view->offset;
    squeeze(loop, strides, arg->strides);
}

static nd_status set_input(nd_op *op, const call *what, int i) {
    nd_arg *arg = &op->in[i];
    const nd_view *view = what->inputs[i].view;
    if (view) {
        int64_t strides[ND_MAX_LOOPS];
        if (!nd_strides_broadcast(view->ndim, view->shape, view->strides, what->loop->ndim,
                                  what->loop->shape, strides))
            return fail_broadcast(view, what->loop);
        set_memory(arg, view, what->loop, strides);
        arg->gathered = what->reach && i == 0;
        if (arg->gathered)
            arg->reach = *what->reach;
        for (int earlier = i - 1; earlier >= 0; earlier--)
            if (nd_args_identical(op, &op->in[earlier], arg))
                arg->twin = earlier;
        return ND_OK;
    }
    arg->storage = NULL;
    arg->scalar = what->inputs[i].scalar;
    if (what->steps && i == 0) {
        arg->kind = ND_ARG_INDEX;
        arg->dtype = ND_INT64;
        arg->offset = arg->scalar.i64;
        squeeze(what->loop, what->steps, arg->strides);
    } else if (what->work == ND_WORK_DRAW) {
        arg->kind = ND_ARG_SCALAR;
        arg->dtype = nd_draw_argument_dtype(op->code, op->dtype, i);
    } else {
        arg->kind = ND_ARG_SCALAR;
        arg->dtype =
            what->work == ND_WORK_APPLY ? nd_op_argument_dtype(op->code, op->dtype, i) : op->dtype;
    }
    return ND_OK;
}

static void set_output(nd_op *op, const call *what, const nd_view *out) {
    const nd_view *loop = what->loop;
    int64_t strides[ND_MAX_LOOPS];
    int64_t bytes = nd_dtype_size(out->dtype);
    bool forwards = out->offset == 0;
    for (int axis = 0, kept = 0, squeezed = 0; axis < loop->ndim; axis++) {
        bool reduced = what->reduced >> axis & 1;
        strides[axis] = reduced ? 0 : out->strides[kept];
        kept += !reduced || out->ndim == loop->ndim;
        if (loop->shape[axis] == 1)
            continue;
        op->reduced |= (nd_axes)reduced << squeezed++;
        bytes *= reduced ? 1 : loop->shape[axis];
        forwards &= strides[axis] >= 0;
    }
    set_memory(&op->out, out, loop, strides);
    /* Elements of a writable view do not repeat, so as many bytes as the storage is all of it. */
    op->covers = forwards && bytes == out->storage->nbytes;
}

static nd_status make_op(const call *what, const nd_view *out, nd_op **result) {
    int ndim = 0;
    for (int axis = 0; axis < what->loop->ndim; axis++)
        ndim += what->loop->shape[axis] != 1;
    nd_op *op;
    ND_TRY(nd_op_new(what->work, what->code, what->dtype, what->arity, ndim, &op));
    squeeze(what->loop, what->loop->shape, op->shape);
    op->size = nd_shape_size(ndim, op->shape);
    set_output(op, what, out);
    for (int i = 0; i < what->arity; i++) {
        nd_status status = set_input(op, what, i);
        if (status != ND_OK) {
            nd_op_free(op);
            return status;
        }
    }
    *result = op;
    return ND_OK;
}

typedef enum { APART, IDENTICAL, TANGLED } overlap;

/* Two storages can wrap one block of the host's, so those are compared by address. */
static overlap overlap_with_output(const nd_op *op, const nd_arg *arg) {
    const nd_storage *target = op->out.storage;
    if (!arg->storage || (arg->storage != target && !(arg->storage->host && target->host)))
        return APART;
    if (nd_args_identical(op, arg, &op->out))
        return IDENTICAL;
    nd_region read = nd_arg_region(op, arg);
    nd_region written = nd_arg_region(op, &op->out);
    if (arg->storage != target)
        read.offset += (int64_t)((uintptr_t)arg->storage->host - (uintptr_t)target->host);
    return nd_regions_may_overlap(&read, &written) ? TANGLED : APART;
}

static nd_status record(const call *what, const nd_view *out);

static nd_status record_through_temporary(const call *what, const nd_view *out) {
    nd_held temporary;
    nd_status status = nd_held_temporary(&temporary, out->storage->device, out->dtype, out, false);
    if (status == ND_OK)
        status = record(what, &temporary.view);
    if (status == ND_OK)
        status = nd_record_copy(&temporary.view, out);
    nd_held_drop(&temporary);
    return status;
}

static bool wants_snapshot(const nd_op *op, const nd_view *view) {
    if (!view || !nd_storage_is_shared(view->storage) || nd_storage_is_shared(op->out.storage))
        return false;
    /* A small operation runs now anyway, unless it has something pending to wait for. */
    bool waits = op->size > ND_SMALL_SIZE;
    for (int k = 0; k < op->arity; k++)
        waits |= op->in[k].storage && op->in[k].storage->last_write;
    /* A copy that is no larger than its source is the snapshot. */
    if (!waits || (op->work == ND_WORK_COPY && op->size == nd_view_size(view)))
        return false;
    return nd_view_size(view) <= MOST_SNAPSHOT_BYTES / nd_dtype_size(view->dtype);
}

static nd_status record_with_snapshot(const call *what, const nd_view *shared, const nd_view *out) {
    nd_held copy;
    nd_status status =
        nd_held_temporary(&copy, shared->storage->device, shared->dtype, shared, false);
    if (status == ND_OK)
        status = nd_record_copy(shared, &copy.view);
    if (status == ND_OK) {
        nd_input inputs[ND_MAX_ARITY];
        for (int i = 0; i < what->arity; i++)
            inputs[i] =
                what->inputs[i].view == shared ? (nd_input){.view = &copy.view} : what->inputs[i];
        call again = *what;
        again.inputs = inputs;
        status = record(&again, out);
    }
    nd_held_drop(&copy);
    return status;
}

/* The views are held. Recurses once for a temporary and once for each snapshot. */
static nd_status record(const call *what, const nd_view *out) {
    nd_op *op;
    ND_TRY(make_op(what, out, &op));
    bool tangled = false;
    bool idle = op->size == 0;
    const nd_view *snapshot = NULL;
    for (int i = 0; i < op->arity && !idle; i++) {
        overlap relation = overlap_with_output(op, &op->in[i]);
        tangled |= relation == TANGLED;
        idle = relation == IDENTICAL && op->work == ND_WORK_COPY && op->dtype == out->dtype;
        if (!op->in[i].gathered && wants_snapshot(op, what->inputs[i].view))
            snapshot = what->inputs[i].view;
    }
    if (!idle && !tangled && !snapshot)
        return nd_submit(op);
    nd_op_free(op);
    if (idle)
        return ND_OK;
    return tangled ? record_through_temporary(what, out)
                   : record_with_snapshot(what, snapshot, out);
}

/* Holds a handle on every operand, so that closing one meanwhile takes nothing away. */
static nd_status hold_and_record(call what, const nd_view *out) {
    nd_view views[ND_MAX_ARITY + 1];
    nd_input inputs[ND_MAX_ARITY];
    int count = 0;
    views[count++] = *out;
    for (int i = 0; i < what.arity; i++) {
        inputs[i] = what.inputs[i];
        if (inputs[i].view) {
            views[count] = *inputs[i].view;
            inputs[i].view = &views[count++];
        }
    }
    for (int i = 0; i < count; i++)
        if (!views[i].storage)
            return nd_fail_closed();
    for (int i = 0; i < count; i++)
        nd_handle_take(views[i].storage);
    what.inputs = inputs;
    nd_status status = record(&what, &views[0]);
    for (int i = 0; i < count; i++)
        nd_handle_drop(views[i].storage);
    return status;
}

nd_status nd_engine_apply(nd_opcode op, nd_dtype dtype, const nd_input *inputs,
                          const nd_view *out) {
    if (nd_is_observed())
        return nd_observer.apply(op, dtype, inputs, out);
    if (ND_SMALL(nd_quick_apply(op, dtype, inputs, out), nd_ops[op].name, inputs, nd_ops[op].arity,
                 out))
        return ND_OK;
    return hold_and_record(
        (call){ND_WORK_APPLY, op, dtype, nd_ops[op].arity, inputs, NULL, out, 0, NULL}, out);
}

nd_status nd_record_copy(const nd_view *from, const nd_view *to) {
    if (ND_SMALL(nd_quick_copy(from, to), "copy", &(nd_input){.view = from}, 1, to))
        return ND_OK;
    nd_input input = {.view = from};
    return hold_and_record((call){ND_WORK_COPY, 0, to->dtype, 1, &input, NULL, to, 0, NULL}, to);
}

nd_status nd_engine_fill(nd_scalar value, const nd_view *out) {
    if (nd_is_observed())
        return nd_observer.fill(value, out);
    if (ND_SMALL(nd_quick_fill(value, out), "fill", NULL, 0, out))
        return ND_OK;
    nd_input input = {.scalar = value};
    return hold_and_record((call){ND_WORK_COPY, 0, out->dtype, 1, &input, NULL, out, 0, NULL}, out);
}

nd_status nd_engine_count(int64_t start, const int64_t *steps, const nd_view *out) {
    if (ND_SMALL(nd_quick_count(start, steps, out), "arange", NULL, 0, out))
        return ND_OK;
    nd_input input = {.scalar = {.i64 = start}};
    return hold_and_record((call){ND_WORK_COPY, 0, out->dtype, 1, &input, steps, out, 0, NULL},
                           out);
}

nd_status nd_engine_draw(nd_draw draw, nd_dtype dtype, const nd_input *inputs, const nd_view *out) {
    /* No draw has a derivative, and only a real result could be mistaken for having one. */
    bool watched = nd_is_observed() && nd_draws[draw].result == 'r';
    for (int i = 0; watched && i < nd_draws[draw].arity; i++)
        if (inputs[i].view && inputs[i].view->storage)
            ND_TRY(nd_observer.may_compute(&inputs[i].view->storage, 1));
    if (ND_SMALL(nd_quick_draw(draw, dtype, inputs, out), "a random draw", inputs,
                 nd_draws[draw].arity, out))
        return ND_OK;
    int64_t steps[ND_MAX_LOOPS];
    for (int axis = 0; axis < out->ndim; axis++)
        steps[axis] = out->strides[axis] / nd_dtype_size(out->dtype);
    call what = {ND_WORK_DRAW, draw, dtype, nd_draws[draw].arity, inputs, NULL, out, 0, NULL};
    what.steps = nd_draw_is_source(draw) ? steps : NULL;
    return hold_and_record(what, out);
}

nd_status nd_engine_reduce(nd_reduction reduction, nd_dtype dtype, const nd_view *in, nd_axes axes,
                           const nd_view *out) {
    if (nd_is_observed())
        return nd_observer.reduce(reduction, dtype, in, axes, out);
    if (ND_SMALL(nd_quick_reduce(reduction, dtype, in, out), nd_reductions[reduction].name,
                 &(nd_input){.view = in}, 1, out))
        return ND_OK;
    int64_t row = 1;
    for (int axis = 0; axis < in->ndim; axis++)
        row *= axes >> axis & 1 ? in->shape[axis] : 1;
    bool position = nd_reductions[reduction].yields_position;
    if (row == 0 || (row == 1 && position)) {
        bool one = nd_reductions[reduction].combine == ND_OP_MULTIPLY;
        return nd_engine_fill(nd_scalar_from_integer(out->dtype, one), out);
    }
    /* Counting in fewer bits fills vectors better. Only `cpu` needs no new kernel for each. */
    if (reduction == ND_REDUCE_SUM && in->dtype == ND_BOOL && dtype == ND_INT64 && row <= INT32_MAX)
        dtype =
            row <= UINT16_MAX && in->storage && in->storage->device->is_host ? ND_UINT16 : ND_INT32;
    nd_input inputs[] = {{.view = in}, {.view = NULL}};
    call what = {ND_WORK_REDUCE, reduction, dtype, 1, inputs, NULL, in, axes, NULL};
    if (row == 1 && reduction == ND_REDUCE_SUM && nd_dtype_is_inexact(dtype)) /* 0 + -0 is 0 */
        what = (call){ND_WORK_APPLY, ND_OP_ADD, dtype, 2, inputs, NULL, in, axes, NULL};
    else if (row == 1)
        what.work = ND_WORK_COPY;
    return hold_and_record(what, out);
}

nd_status nd_engine_gather(const nd_view *source, const nd_displacements *by, const nd_view *out) {
    if (nd_is_observed())
        return nd_observer.gather(source, by, out);
    if (ND_SMALL(nd_quick_gather(source, by->offsets, out), "indexing", &(nd_input){.view = out}, 1,
                 out))
        return ND_OK;
    nd_input inputs[] = {{.view = source}, {.view = by->offsets}};
    return hold_and_record(
        (call){ND_WORK_GATHER, 0, source->dtype, 2, inputs, NULL, out, 0, &by->reach}, out);
}
