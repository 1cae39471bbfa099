#include "engine/draft.h"

#include <stdlib.h>
#include <string.h>

/* Compile time grows faster than a kernel's length, and fusing more gains nothing by then. */
#define MOST_COST 1500
#define MOST_STAGES 3

/* Rows that one worker may take through several stages. */
#define TINY_ROW 64
#define SHORT_ROW 16384
#define LONG_ROW (1 << 20)
#define MANY_ROWS 1024

static nd_draft *spare;

nd_status nd_draft_take(const nd_op *first, nd_draft **result) {
    nd_draft *draft = spare;
    if (draft)
        spare = draft->next_spare;
    else
        draft = malloc(sizeof *draft);
    if (!draft)
        return nd_fail_no_memory();
    draft->device = first->out.storage->device;
    draft->ndim = first->ndim;
    for (int axis = 0; axis < first->ndim; axis++)
        draft->shape[axis] = first->shape[axis];
    draft->reduced = 0;
    draft->in_order = false;
    draft->roots = NULL;
    draft->left_out = NULL;
    draft->count = (struct nd_draft_counts){0};
    *result = draft;
    return ND_OK;
}

void nd_draft_give(nd_draft *draft) {
    for (int i = 0; i < draft->count.accesses; i++)
        if (draft->accesses[i].storage)
            nd_storage_release(draft->accesses[i].storage);
    draft->next_spare = spare;
    spare = draft;
}

bool nd_draft_touches(const nd_draft *draft, const nd_storage *storage, bool or_reads) {
    for (int i = 0; i < draft->count.accesses; i++)
        if (draft->accesses[i].storage == storage && (or_reads || draft->accesses[i].writer))
            return true;
    return false;
}

/* One attempt to add a root. After a failure the functions below go on returning node 0. */
typedef struct {
    nd_draft *draft;
    nd_join verdict;
    int older_accesses;
    bool shares; /* the root uses something that the draft had already */
} joiner;

static int refuse(joiner *join, nd_join verdict) {
    if (join->verdict == ND_JOIN_DONE)
        join->verdict = verdict;
    return 0;
}

/* Adds a node, or finds its twin, which can only be after their last argument. */
static int add_node(joiner *join, nd_node node) {
    nd_draft *draft = join->draft;
    if (join->verdict != ND_JOIN_DONE)
        return 0;
    int after = node.arity ? 0 : draft->count.nodes;
    for (int i = 0; i < node.arity; i++) {
        after = (int)nd_max(after, node.args[i] + 1);
        node.stage = (uint8_t)nd_max(node.stage, draft->nodes[node.args[i]].stage);
    }
    node.stage += node.kind == ND_NODE_REDUCE;
    for (int i = after; i < draft->count.nodes; i++)
        if (memcmp(&draft->nodes[i], &node, sizeof node) == 0)
            return i;
    if (draft->count.nodes >= ND_MAX_NODES - ND_MAX_OPERANDS) /* the stores come on top */
        return refuse(join, ND_JOIN_FULL);
    draft->count.reductions += node.kind == ND_NODE_REDUCE;
    draft->count.cost += (int)nd_max(nd_node_cost(&node), 1);
    draft->nodes[draft->count.nodes] = node;
    return draft->count.nodes++;
}

static int cast(joiner *join, int value, nd_dtype dtype) {
    if (join->verdict != ND_JOIN_DONE || join->draft->nodes[value].dtype == dtype)
        return value;
    return add_node(join,
                    (nd_node){.kind = ND_NODE_CAST, .dtype = dtype, .arity = 1, .args = {value}});
}

/* Equal values are not merged: the kernel would then depend on them. */
static int scalar(joiner *join, const nd_arg *arg) {
    nd_draft *draft = join->draft;
    for (int i = 0; i < draft->count.nodes; i++)
        if (draft->nodes[i].kind == ND_NODE_SCALAR && draft->scalars[draft->nodes[i].slot] == arg)
            return i;
    if (draft->count.scalars == ND_MAX_SCALARS)
        return refuse(join, ND_JOIN_FULL);
    int slot = draft->count.scalars++;
    draft->scalars[slot] = arg;
    draft->count.scalar_bytes += nd_dtype_size(arg->dtype);
    return add_node(join, (nd_node){.kind = ND_NODE_SCALAR, .dtype = arg->dtype, .slot = slot});
}

/* Where an argument of an operation is at each index of the draft's loop. */
static nd_region place(const nd_draft *draft, const nd_op *op, const nd_arg *arg,
                       const nd_mapping *mapping, int64_t *strides) {
    nd_region region = {draft->ndim, draft->shape, strides, arg->offset, nd_dtype_size(arg->dtype)};
    for (int axis = 0; axis < op->ndim; axis++)
        region.offset += mapping->start[axis] * arg->strides[axis];
    for (int k = 0; k < draft->ndim; k++)
        strides[k] = mapping->axis[k] < 0 ? 0 : mapping->step[k] * arg->strides[mapping->axis[k]];
    return region;
}

/* Finds or adds the access to these elements. NULL if that would break the rule about memory. */
static nd_access_entry *find_access(joiner *join, const nd_arg *arg, const nd_region *region,
                                    bool writing) {
    nd_draft *draft = join->draft;
    nd_access_entry *found = NULL;
    for (int i = 0; i < draft->count.accesses; i++) {
        nd_access_entry *access = &draft->accesses[i];
        if (access->storage != arg->storage || (!arg->storage && access->arg != arg))
            continue;
        nd_region other = {draft->ndim, draft->shape, access->strides, access->offset,
                           nd_dtype_size(access->dtype)};
        bool gathered = access->gathered || arg->gathered;
        if (!gathered && access->dtype == arg->dtype && access->offset == region->offset &&
            nd_dims_equal(draft->ndim, access->strides, region->strides)) {
            found = access;
            join->shares |= i < join->older_accesses;
        } else if ((writing || access->writer) &&
                   (gathered || nd_regions_may_overlap(region, &other))) {
            refuse(join, ND_JOIN_HAZARD);
            return NULL;
        }
    }
    if (found)
        return found;
    if (draft->count.accesses == ND_MAX_ACCESSES) {
        refuse(join, ND_JOIN_FULL);
        return NULL;
    }
    found = &draft->accesses[draft->count.accesses++];
    found->storage = arg->storage;
    found->arg = arg;
    found->dtype = arg->dtype;
    found->gathered = arg->gathered;
    found->reach = arg->gathered ? arg->reach : (nd_extent){0, 0};
    found->load = found->value = -1;
    found->writer = NULL;
    found->offset = region->offset;
    for (int k = 0; k < draft->ndim; k++)
        found->strides[k] = region->strides[k];
    return found;
}

static int load(joiner *join, const nd_arg *arg, const nd_region *region) {
    nd_access_entry *access = find_access(join, arg, region, false);
    if (!access)
        return 0;
    if (access->writer)
        return access->value;
    /* An older access without a writer has its load, so a failed join leaves none half-made. */
    if (access->load < 0)
        access->load = add_node(join, (nd_node){.kind = arg->storage ? ND_NODE_LOAD : ND_NODE_INDEX,
                                                .dtype = arg->dtype,
                                                .slot = access - join->draft->accesses});
    return access->load;
}

static int evaluate(joiner *join, const nd_op *op, const nd_mapping *mapping);

static int evaluate_input(joiner *join, const nd_op *op, const nd_arg *arg,
                          const nd_mapping *mapping) {
    if (arg->kind == ND_ARG_SCALAR)
        return scalar(join, arg);
    int64_t strides[ND_MAX_LOOPS];
    nd_region region = place(join->draft, op, arg, mapping, strides);
    if (!nd_arg_is_inlined(arg))
        return load(join, arg, &region);
    nd_mapping inner;
    if (!nd_op_locate(arg->source, &region, &inner))
        return refuse(join, ND_JOIN_FULL); /* the remedy is the same: store the sources */
    return evaluate(join, arg->source, &inner);
}

static int gather(joiner *join, const nd_op *op, const nd_mapping *mapping) {
    int offset = evaluate_input(join, op, &op->in[1], mapping);
    int64_t strides[ND_MAX_LOOPS];
    nd_region region = place(join->draft, op, &op->in[0], mapping, strides);
    nd_access_entry *access = find_access(join, &op->in[0], &region, false);
    if (!access)
        return 0;
    access->load = add_node(join, (nd_node){.kind = ND_NODE_GATHER,
                                            .dtype = op->dtype,
                                            .arity = 1,
                                            .slot = access - join->draft->accesses,
                                            .args = {offset}});
    return access->load;
}

/* Half types are widened for the operation, and its result is rounded back. */
static nd_opcode widened_opcode(const nd_op *op) {
    if (op->code == ND_OP_NEXTAFTER && nd_dtype_is_half(op->dtype))
        return op->dtype == ND_FLOAT16 ? ND_OP_NEXT_FLOAT16 : ND_OP_NEXT_BFLOAT16;
    return op->code;
}

static int draw(joiner *join, const nd_op *op, const int *inputs) {
    nd_node node = {.kind = ND_NODE_DRAW, .op = op->code, .dtype = op->out.dtype};
    for (node.arity = 0; node.arity < op->arity; node.arity++)
        node.args[node.arity] =
            cast(join, inputs[node.arity], nd_draw_argument_dtype(op->code, op->dtype, node.arity));
    return add_node(join, node);
}

/* The node for the result of `op`. Recursion is bounded by ND_MAX_TREE. */
static int evaluate(joiner *join, const nd_op *op, const nd_mapping *mapping) {
    if (op->work == ND_WORK_GATHER)
        return gather(join, op, mapping);
    int inputs[ND_MAX_ARITY] = {0};
    for (int i = 0; i < op->arity && join->verdict == ND_JOIN_DONE; i++) {
        int twin = op->in[i].twin;
        inputs[i] = twin < i ? inputs[twin] : evaluate_input(join, op, &op->in[i], mapping);
    }
    if (op->work == ND_WORK_DRAW)
        return draw(join, op, inputs);
    if (op->work == ND_WORK_COPY)
        return cast(join, cast(join, inputs[0], op->dtype), op->out.dtype);

    bool reduces = op->work == ND_WORK_REDUCE;
    nd_node node = {.kind = reduces ? ND_NODE_REDUCE : ND_NODE_APPLY, .arity = op->arity};
    for (int i = 0; i < op->arity; i++) {
        nd_dtype dtype = reduces ? op->dtype : nd_op_argument_dtype(op->code, op->dtype, i);
        node.args[i] = cast(join, cast(join, inputs[i], dtype), nd_dtype_widened(dtype));
    }
    nd_dtype result = op->dtype;
    if (!reduces)
        result = nd_op_result_dtype(op->code, op->dtype);
    else if (nd_reductions[op->code].yields_position)
        result = ND_INT64;
    node.op = reduces ? op->code : (int)widened_opcode(op);
    node.dtype = nd_dtype_widened(result);
    return cast(join, cast(join, add_node(join, node), result), op->out.dtype);
}

/* Lays the root's axes on the loop's, leaving out `skipped`. False if the lengths differ. */
static bool lay_on_loop(const nd_draft *draft, const nd_op *root, nd_axes skipped,
                        nd_mapping *mapping) {
    int axis = 0;
    for (int k = 0; k < draft->ndim; k++) {
        mapping->axis[k] = -1;
        if (skipped >> k & 1)
            continue;
        if (axis == root->ndim || root->shape[axis] != draft->shape[k])
            return false;
        mapping->step[k] = 1;
        mapping->start[axis] = 0;
        mapping->axis[k] = (int8_t)axis++;
    }
    return axis == root->ndim;
}

/* Whether the largest operand is contiguous along the row rather than across rows. */
static bool row_is_innermost(const nd_draft *draft) {
    int most_axes = 0;
    bool innermost = true;
    for (int i = 0; i < draft->count.accesses; i++) {
        const int64_t *strides = draft->accesses[i].strides;
        int axes = 0;
        int finest = -1;
        for (int k = 0; k < draft->ndim; k++) {
            axes += strides[k] != 0;
            if (strides[k] && (finest < 0 || nd_abs(strides[k]) < nd_abs(strides[finest])))
                finest = k;
        }
        if (axes > most_axes) {
            most_axes = axes;
            innermost = draft->reduced >> finest & 1;
        }
    }
    return innermost;
}

/* Visiting rows twice pays while a row stays in cache and there are enough rows to share out. */
static bool worth_staging(const nd_draft *draft) {
    int64_t row = 1;
    int64_t rows = 1;
    for (int k = 0; k < draft->ndim; k++)
        *(draft->reduced >> k & 1 ? &row : &rows) *= draft->shape[k];
    if (row_is_innermost(draft))
        return row <= SHORT_ROW ||
               (row <= LONG_ROW && rows >= (draft->device->is_accelerator ? MANY_ROWS : 16));
    return row <= TINY_ROW || (row <= SHORT_ROW && rows >= MANY_ROWS);
}

/* Whether the kernel would be within all limits if it were closed with `target` stored. */
static bool fits(const nd_draft *draft, const nd_access_entry *target, int position) {
    int operands = 0;
    for (int i = 0; i < draft->count.accesses; i++) {
        const nd_access_entry *access = &draft->accesses[i];
        operands += access->load >= 0 || access == target ||
                    (access->writer && nd_root_is_stored(access->writer, position));
    }
    int rank = (int)nd_max(draft->ndim, 1);
    int bytes = 64 + 8 * rank + operands * (16 + 8 * rank) + draft->count.scalar_bytes;
    return operands <= ND_MAX_OPERANDS && bytes <= draft->device->max_argument_bytes &&
           draft->count.reductions <= ND_MAX_REDUCTIONS && draft->count.cost <= MOST_COST;
}

/* The verdict on a root whose nodes and accesses are in place. */
static nd_join judge(const joiner *join, const nd_op *root, const nd_access_entry *target,
                     int value, bool per_row, int position) {
    nd_draft *draft = join->draft;
    if (!draft->roots && !nd_op_has_inlined_source(root))
        return ND_JOIN_DONE;
    /* Unrelated work saves only a launch and makes a kernel that is unlikely to come again, unless
     * a later root may draw on both. */
    bool may_meet = !draft->reduced && !root->reduced && root->marks.last_use >= position;
    if (draft->roots && !join->shares && !may_meet)
        return ND_JOIN_UNRELATED;
    int stage = draft->nodes[value].stage;
    bool staged = !per_row && stage > (root->reduced != 0);
    if (staged && (stage > MOST_STAGES || !worth_staging(draft)))
        return ND_JOIN_ROWS;
    return fits(draft, target, position) ? ND_JOIN_DONE : ND_JOIN_FULL;
}

nd_join nd_draft_join(nd_draft *draft, nd_op *root, int position) {
    nd_mapping mapping;
    bool per_row = !lay_on_loop(draft, root, 0, &mapping);
    if (per_row && (root->reduced || !lay_on_loop(draft, root, draft->reduced, &mapping)))
        return ND_JOIN_SHAPE;
    if (root->reduced && draft->reduced && root->reduced != draft->reduced)
        return ND_JOIN_AXES;

    struct nd_draft_counts before = draft->count;
    joiner join = {draft, ND_JOIN_DONE, before.accesses, false};
    int value = evaluate(&join, root, &mapping);
    int64_t strides[ND_MAX_LOOPS];
    nd_region region = place(draft, root, &root->out, &mapping, strides);
    nd_access_entry *target = find_access(&join, &root->out, &region, true);
    if (join.verdict == ND_JOIN_DONE)
        join.verdict = judge(&join, root, target, value, per_row, position);
    if (join.verdict != ND_JOIN_DONE || !target) {
        draft->count = before;
        return join.verdict;
    }
    for (int i = before.accesses; i < draft->count.accesses; i++)
        if (draft->accesses[i].storage)
            nd_storage_retain(draft->accesses[i].storage);
    target->value = value;
    target->writer = root;
    draft->reduced |= root->reduced;
    draft->in_order |= root->reduced && nd_reductions[root->code].yields_position;
    root->marks.sibling = draft->roots;
    draft->roots = root;
    return ND_JOIN_DONE;
}
