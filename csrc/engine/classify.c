/* Which selected operations are inlined, and which are roots.
 *
 * An inlined operation is computed again in each kernel that reads it, at whatever indices that
 * kernel asks for, which is how slices and broadcasts of pending values fuse. A root is computed
 * once, over its own shape. That need not cost memory either: its store is left out if all of its
 * readers end up in the same kernel. */
#include "engine/plan.h"

/* The most that an expression may cost and still be computed more than once ... */
#define COST_TO_REPEAT 6    /* if reading its inputs is no more work than reading its result */
#define COST_TO_EXPAND 16   /* if its result is much larger than its inputs */
#define COST_TO_BROADCAST 2 /* for each element of a larger reader */

#define GATHER_COST 8

/* So that running a full tape makes room on it. */
#define MOST_STAYING 64

static bool can_inline(const nd_op *op) {
    return op->covers && op->work <= ND_WORK_APPLY && !nd_op_reads(op, op->out.storage);
}

static bool can_trace(const nd_op *reader, const nd_arg *arg) {
    if (reader->work == ND_WORK_PRODUCT || arg->gathered || arg->dtype != arg->source->out.dtype)
        return false;
    nd_region read = nd_arg_region(reader, arg);
    nd_mapping mapping;
    return nd_op_locate(arg->source, &read, &mapping);
}

/* Tells the sources of `op` how it reads them. */
static void note_reads(const nd_op *op) {
    for (int i = 0; i < op->arity; i++) {
        nd_op *source = op->in[i].source;
        if (!source || !source->marks.selected || op->in[i].twin != i)
            continue;
        nd_op_marks *marks = &source->marks;
        if (!op->marks.selected) {
            marks->read_later = true;
            continue;
        }
        marks->uses++;
        marks->last_reader = op->marks.position;
        marks->broadcast |= op->size > source->size;
        marks->needs_memory |= !can_inline(source) || !can_trace(op, &op->in[i]);
    }
}

/* Sums up the expression that `op` is with its inlined sources. */
static void measure(nd_op *op) {
    nd_op_marks *marks = &op->marks;
    marks->tree_size = 1;
    marks->tree_cost = op->work == ND_WORK_APPLY ? nd_ops[op->code].cost : 0;
    if (op->work == ND_WORK_DRAW)
        marks->tree_cost = nd_draws[op->code].cost;
    for (int i = 0; i < op->arity; i++) {
        const nd_arg *arg = &op->in[i];
        if (!arg->storage || op->in[i].twin != i)
            continue;
        int64_t bytes = 0;
        if (arg->source && arg->source->marks.inlined) {
            const nd_op_marks *inner = &arg->source->marks;
            marks->tree_size += inner->tree_size;
            marks->tree_cost += inner->tree_cost;
            marks->deadline = (int)nd_min(marks->deadline, inner->deadline);
            bytes = inner->footprint;
        } else {
            bytes = nd_arg_elements(op, arg) * nd_dtype_size(arg->dtype);
        }
        marks->tree_cost += arg->gathered ? GATHER_COST : arg->dtype != op->dtype;
        marks->footprint += nd_min(bytes, INT64_MAX - marks->footprint);
    }
}

static bool expands_cheaply(const nd_op *op) {
    return op->marks.tree_cost <= COST_TO_EXPAND &&
           op->marks.footprint <= op->out.storage->nbytes / 4;
}

static bool worth_repeating(const nd_op *op) {
    int64_t bytes = op->out.storage->nbytes;
    return expands_cheaply(op) ||
           (op->marks.tree_cost <= COST_TO_REPEAT && op->marks.footprint - bytes / 4 <= bytes);
}

static bool should_inline(const nd_op *op) {
    const nd_op_marks *marks = &op->marks;
    if (marks->forced || marks->needs_memory || !can_inline(op))
        return false;
    if (op->next_write) /* kernels are ordered by what they touch, and it would touch nothing */
        return false;
    if (marks->last_reader > marks->deadline || marks->tree_size > ND_MAX_TREE / ND_MAX_ARITY)
        return false;
    if (marks->broadcast && marks->tree_cost > COST_TO_BROADCAST)
        return false;
    if (op->out.storage->handles > op->out.storage->savers)
        return marks->deadline == ND_NEVER && !op->deferred && expands_cheaply(op);
    if (marks->read_later || op->out.storage->savers > 0)
        return marks->deadline == ND_NEVER && worth_repeating(op);
    return marks->uses == 1 || worth_repeating(op);
}

void nd_plan_classify(nd_tape *tape) {
    for (nd_op *op = tape->first; op; op = op->next)
        note_reads(op);

    int staying = 0;
    for (nd_op *op = tape->first; op; op = op->next) {
        nd_op_marks *marks = &op->marks;
        if (!marks->selected)
            continue;
        measure(op);
        bool outlives_plan = nd_op_is_visible(op) || marks->read_later;
        marks->inlined = should_inline(op) && !(outlives_plan && staying >= MOST_STAYING);
        marks->stays = marks->inlined && outlives_plan;
        staying += marks->stays ? marks->tree_size : 0;
        marks->must_store = outlives_plan || marks->forced || !op->covers ||
                            (op->next_write && !op->next_write->covers);
        op->deferred |= marks->stays && marks->uses > 0 && nd_op_is_visible(op);
    }

    for (nd_op *op = tape->last; op; op = op->previous) {
        if (!op->marks.selected)
            continue;
        int use = op->marks.inlined ? op->marks.last_use : op->marks.position;
        for (int i = 0; i < op->arity; i++) {
            if (!op->in[i].source)
                continue;
            nd_op_marks *inner = &op->in[i].source->marks;
            inner->last_use = (int)nd_max(inner->last_use, use);
            inner->stays |= op->marks.stays && inner->inlined;
            inner->must_store |= op->marks.stays;
        }
    }
}
