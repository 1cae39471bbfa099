/* The small path: `a + b` on a few elements, without an operation, a plan or a kernel. */
#include <string.h>

#include "engine/submit.h"

/* Bytes times cost. Past this a kernel is worth tiles and threads. */
#define MOST_QUICK_WORK (256 << 10)

/* Narrow elements are so quickly done that more of them count as few. */
#define SMALL_BYTES (16 << 10)

/* The number of elements of a small, C-contiguous, non-empty view, or 0. */
static inline int64_t small_run(const nd_view *view) {
    int64_t size = 1;
    int64_t itemsize = nd_dtype_size(view->dtype);
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        if (view->shape[axis] != 1 && view->strides[axis] != size * itemsize)
            return 0;
        size *= view->shape[axis];
    }
    return size <= ND_SMALL_SIZE || size * itemsize <= SMALL_BYTES ? size : 0;
}

static inline int64_t small_target(const nd_view *out) {
    const nd_storage *storage = out->storage;
    if (!storage || !storage->device->is_host || storage->last_write || storage->pending_reads)
        return 0;
    return small_run(out);
}

/* Called once nothing else can decline. NULL if there is no memory; the long way reports that. */
static inline char *begin_write(const nd_view *out) {
    nd_storage *storage = out->storage;
    if (!storage->block && nd_storage_allocate(storage) != ND_OK)
        return NULL;
    storage->version++;
    storage->device->stats.kernels++;
    return storage->host + out->offset;
}

/* Whether a run of `count` elements is the same elements as `out` when broadcast to it. */
static inline bool lines_up(const nd_view *view, int64_t count, const nd_view *out) {
    return view->ndim <= out->ndim && small_run(view) == count &&
           nd_dims_equal(view->ndim, view->shape, out->shape + (out->ndim - view->ndim));
}

/* Whether the view has one element, perhaps repeated, and can be broadcast to `out`. */
static inline bool is_single(const nd_view *view, const nd_view *out) {
    int added = out->ndim - view->ndim;
    for (int axis = 0; added >= 0 && axis < view->ndim; axis++)
        if (view->shape[axis] != 1 &&
            (view->strides[axis] != 0 || view->shape[axis] != out->shape[added + axis]))
            return false;
    return added >= 0;
}

static inline bool collides(const char *from, int64_t bytes, const nd_view *out, int64_t count) {
    if (!out->storage->host)
        return false;
    const char *to = out->storage->host + out->offset;
    int64_t out_bytes = count * nd_dtype_size(out->dtype);
    return from < to + out_bytes && to < from + bytes && (from != to || bytes != out_bytes);
}

bool nd_quick_apply(nd_opcode op, nd_dtype dtype, const nd_input *inputs, const nd_view *out) {
    int64_t count = small_target(out);
    if (!count || nd_dtype_is_half(dtype) || out->dtype != nd_op_result_dtype(op, dtype))
        return false;
    const void *from[ND_MAX_ARITY];
    unsigned uniform = 0;
    for (int i = 0; i < nd_ops[op].arity; i++) {
        const nd_view *view = inputs[i].view;
        if (!view) {
            from[i] = &inputs[i].scalar;
            uniform |= 1U << i;
            continue;
        }
        from[i] = nd_view_at_hand(view);
        if (!from[i] || view->dtype != nd_op_argument_dtype(op, dtype, i))
            return false;
        bool whole = lines_up(view, count, out);
        if (!whole && !is_single(view, out))
            return false;
        if (collides(from[i], (whole ? count : 1) * nd_dtype_size(view->dtype), out, count))
            return false;
        uniform |= (unsigned)!whole << i;
    }
    char *to = begin_write(out);
    if (to)
        out->storage->device->backend->apply(op, dtype, count, from, uniform, to);
    return to;
}

bool nd_quick_draw(nd_draw draw, nd_dtype dtype, const nd_input *inputs, const nd_view *out) {
    int64_t count = small_target(out);
    if (!count)
        return false;
    const void *from[ND_MAX_ARITY];
    unsigned uniform = 0;
    for (int i = 0; i < nd_draws[draw].arity; i++) {
        const nd_view *view = inputs[i].view;
        from[i] = view ? nd_view_at_hand(view) : (const void *)&inputs[i].scalar;
        uniform |= (unsigned)!view << i;
        if (view && (!from[i] || view->dtype != nd_draw_argument_dtype(draw, dtype, i) ||
                     !lines_up(view, count, out)))
            return false;
    }
    char *to = begin_write(out);
    if (to)
        out->storage->device->backend->draw(draw, out->dtype, count, from, uniform, to);
    return to;
}

static void fill(char *to, int64_t count, const nd_scalar *value, int size) {
    int64_t bytes = count * size;
    if (memcmp(value->bytes, value->bytes + 1, size - 1) == 0) {
        memset(to, value->bytes[0], bytes);
        return;
    }
    memcpy(to, value, size);
    for (int64_t filled = size; filled < bytes; filled *= 2)
        memcpy(to + filled, to, nd_min(filled, bytes - filled));
}

bool nd_quick_copy(const nd_view *from, const nd_view *to) {
    int64_t count = small_target(to);
    const char *source = nd_view_at_hand(from);
    if (!count || !source || from->dtype != to->dtype)
        return false;
    if (!lines_up(from, count, to)) {
        if (!is_single(from, to))
            return false;
        nd_scalar value;
        memcpy(&value, source, nd_dtype_size(from->dtype));
        return nd_quick_fill(value, to);
    }
    char *target = begin_write(to);
    if (target)
        memmove(target, source, count * nd_dtype_size(to->dtype));
    return target;
}

bool nd_quick_fill(nd_scalar value, const nd_view *out) {
    int64_t count = small_target(out);
    char *to = count ? begin_write(out) : NULL;
    if (to)
        fill(to, count, &value, nd_dtype_size(out->dtype));
    return to;
}

bool nd_quick_count(int64_t start, const int64_t *steps, const nd_view *out) {
    int64_t count = out->ndim == 1 && out->dtype == ND_INT64 ? small_target(out) : 0;
    int64_t *to = count ? (int64_t *)begin_write(out) : NULL;
    for (int64_t i = 0, step = to ? *steps : 0; to && i < count; i++)
        to[i] = start + i * step;
    return to;
}

bool nd_quick_reduce(nd_reduction reduction, nd_dtype dtype, const nd_view *in,
                     const nd_view *out) {
    const char *from = nd_view_at_hand(in);
    int64_t count = small_run(in);
    if (!from || !count || small_target(out) != 1 || out->storage->block)
        return false;
    nd_dtype result = nd_reductions[reduction].yields_position ? ND_INT64 : dtype;
    bool counts = reduction == ND_REDUCE_SUM && in->dtype == ND_BOOL && nd_dtype_is_integer(dtype);
    if ((in->dtype != dtype && !counts) || out->dtype != result || nd_dtype_is_half(dtype))
        return false;
    char *to = begin_write(out);
    if (to)
        out->storage->device->backend->reduce(reduction, dtype, in->dtype, count, from, to);
    return to;
}

/* Whether an argument's elements lie side by side in C order, or are all one. */
static bool is_simple(const nd_op *op, const nd_arg *arg, bool *uniform) {
    *uniform = nd_arg_elements(op, arg) == 1;
    return *uniform ||
           nd_is_c_contiguous(op->ndim, op->shape, arg->strides, nd_dtype_size(arg->dtype));
}

bool nd_quick_op(const nd_op *op) {
    nd_storage *target = op->out.storage;
    bool applies = op->work == ND_WORK_APPLY;
    int64_t cost = nd_dtype_size(op->dtype) * (applies ? nd_max(nd_ops[op->code].cost, 1) : 1);
    bool single;
    if (!target->device->is_host || op->size > MOST_QUICK_WORK / cost ||
        (applies ? nd_dtype_is_half(op->dtype) : op->work != ND_WORK_COPY) ||
        op->out.dtype != (applies ? nd_op_result_dtype(op->code, op->dtype) : op->dtype) ||
        !is_simple(op, &op->out, &single))
        return false;
    const void *from[ND_MAX_ARITY] = {NULL};
    unsigned uniform = 0;
    for (int i = 0; i < op->arity; i++) {
        const nd_arg *arg = &op->in[i];
        single = true;
        if (arg->kind == ND_ARG_SCALAR)
            from[i] = &arg->scalar;
        else if (arg->storage && arg->storage->host && !arg->storage->poison &&
                 is_simple(op, arg, &single))
            from[i] = arg->storage->host + arg->offset;
        if (!from[i] ||
            arg->dtype != (applies ? nd_op_argument_dtype(op->code, op->dtype, i) : op->dtype))
            return false;
        uniform |= (unsigned)single << i;
    }
    if (!from[0] || nd_storage_allocate(target) != ND_OK)
        return false;
    char *to = target->host + op->out.offset;
    int size = nd_dtype_size(op->dtype);
    if (applies) {
        target->device->backend->apply(op->code, op->dtype, op->size, from, uniform, to);
    } else if (uniform) {
        nd_scalar value;
        memcpy(&value, from[0], size);
        fill(to, op->size, &value, size);
    } else {
        memmove(to, from[0], op->size * size);
    }
    target->device->stats.kernels++;
    return true;
}
