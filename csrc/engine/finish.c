/* From a draft to a kernel description: only the stores that are needed, only the nodes that they
 * need, and a loop in the form that model/kernel.h promises. */
#include "engine/draft.h"

static bool is_stored(const nd_access_entry *access, int position) {
    return access->writer && nd_root_is_stored(access->writer, position);
}

static void mark_needed(const nd_draft *draft, int position, bool *needed) {
    for (int i = 0; i < draft->count.nodes; i++)
        needed[i] = false;
    for (int i = 0; i < draft->count.accesses; i++)
        if (is_stored(&draft->accesses[i], position))
            needed[draft->accesses[i].value] = true;
    for (int i = draft->count.nodes - 1; i >= 0; i--)
        for (int k = 0; needed[i] && k < draft->nodes[i].arity; k++)
            needed[draft->nodes[i].args[k]] = true;
}

/* The kernel's operands so far, as accesses of the draft. */
typedef struct {
    const nd_access_entry *accesses[ND_MAX_OPERANDS];
    int count;
} operand_list;

static int operand_for(nd_draft *draft, operand_list *list, const nd_access_entry *access) {
    for (int slot = 0; slot < list->count; slot++)
        if (list->accesses[slot] == access)
            return slot;
    nd_operand *operand = &draft->kernel.operands[list->count];
    operand->block = NULL;
    operand->offset = access->offset;
    operand->dtype = access->dtype;
    operand->reach = access->reach;
    operand->loaded = operand->stored = false;
    draft->storages[list->count] = access->storage;
    list->accesses[list->count] = access;
    return list->count++;
}

/* Returns whether the kernel has a reduction. */
static bool copy_nodes(nd_draft *draft, int position, operand_list *list) {
    nd_kernel *kernel = &draft->kernel;
    bool needed[ND_MAX_NODES];
    uint16_t renamed[ND_MAX_NODES];
    bool reduces = false;
    mark_needed(draft, position, needed);
    kernel->node_count = kernel->scalar_count = 0;
    for (int i = 0; i < draft->count.nodes; i++) {
        if (!needed[i])
            continue;
        nd_node node = draft->nodes[i];
        for (int k = 0; k < node.arity; k++)
            node.args[k] = renamed[node.args[k]];
        if (node.kind == ND_NODE_SCALAR) {
            kernel->scalars[kernel->scalar_count] = draft->scalars[node.slot]->scalar;
            node.slot = kernel->scalar_count++;
        } else if (nd_node_has_operand(&node)) {
            node.slot = operand_for(draft, list, &draft->accesses[node.slot]);
            kernel->operands[node.slot].loaded = node.kind != ND_NODE_INDEX;
        }
        reduces |= node.kind == ND_NODE_REDUCE;
        renamed[i] = kernel->node_count;
        kernel->nodes[kernel->node_count++] = node;
    }
    for (int i = 0; i < draft->count.accesses; i++) {
        const nd_access_entry *access = &draft->accesses[i];
        if (!is_stored(access, position))
            continue;
        int slot = operand_for(draft, list, access);
        kernel->operands[slot].stored = true;
        kernel->nodes[kernel->node_count++] = (nd_node){.kind = ND_NODE_STORE,
                                                        .dtype = access->dtype,
                                                        .arity = 1,
                                                        .stage = draft->nodes[access->value].stage,
                                                        .slot = slot,
                                                        .args = {renamed[access->value]}};
    }
    kernel->operand_count = list->count;
    return reduces;
}

/* Whether axis `a` belongs outside axis `b`, which it now follows. Operands vote. */
static bool goes_outside(const nd_draft *draft, const operand_list *list, int a, int b) {
    bool a_reduced = draft->reduced >> a & 1;
    bool b_reduced = draft->reduced >> b & 1;
    if (a_reduced != b_reduced)
        return b_reduced;
    if (a_reduced && draft->in_order)
        return false;
    int votes = 0;
    for (int i = 0; i < list->count; i++) {
        const int64_t *strides = list->accesses[i]->strides;
        if (list->accesses[i]->storage && strides[a] && strides[b])
            votes += nd_abs(strides[a]) > nd_abs(strides[b]) ? 1 : -1;
    }
    return votes > 0;
}

static bool continues(const nd_draft *draft, const operand_list *list, int outer, int inner) {
    if ((draft->reduced >> outer ^ draft->reduced >> inner) & 1)
        return false;
    for (int i = 0; i < list->count; i++) {
        const int64_t *strides = list->accesses[i]->strides;
        if (strides[outer] != strides[inner] * draft->shape[inner])
            return false;
    }
    return true;
}

static void shape_loop(nd_draft *draft, const operand_list *list, bool reduces) {
    nd_kernel *kernel = &draft->kernel;
    int order[ND_MAX_LOOPS];
    int count = 0;
    for (int axis = 0; axis < draft->ndim; axis++) {
        /* With its reductions gone, a kernel may have nothing left that moves along the row. */
        bool used = reduces;
        for (int i = 0; i < list->count; i++)
            used |= list->accesses[i]->strides[axis] != 0;
        if (!used)
            continue;
        int place = count++;
        for (; place > 0 && goes_outside(draft, list, axis, order[place - 1]); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }

    kernel->ndim = kernel->kept = 0;
    for (int place = 0; place < count; place++) {
        int axis = order[place];
        if (place == 0 || !continues(draft, list, order[place - 1], axis)) {
            kernel->shape[kernel->ndim++] = 1;
            kernel->kept += !(reduces && draft->reduced >> axis & 1);
        }
        kernel->shape[kernel->ndim - 1] *= draft->shape[axis];
        for (int i = 0; i < list->count; i++)
            kernel->operands[i].strides[kernel->ndim - 1] = list->accesses[i]->strides[axis];
    }
    if (kernel->ndim == 0) {
        kernel->ndim = kernel->kept = 1;
        kernel->shape[0] = 1;
        for (int i = 0; i < list->count; i++)
            kernel->operands[i].strides[0] = nd_dtype_size(kernel->operands[i].dtype);
    }
}

static void mark_rows(nd_kernel *kernel) {
    for (int i = 0; i < kernel->node_count; i++) {
        nd_node *node = &kernel->nodes[i];
        bool per_row = true;
        for (int axis = kernel->kept; nd_node_has_operand(node) && axis < kernel->ndim; axis++)
            per_row &= kernel->operands[node->slot].strides[axis] == 0;
        for (int k = 0; node->kind != ND_NODE_REDUCE && k < node->arity; k++)
            per_row &= kernel->nodes[node->args[k]].per_row;
        node->per_row = per_row;
        kernel->staged |= node->stage > (node->kind == ND_NODE_REDUCE) &&
                          (!per_row || node->kind == ND_NODE_REDUCE);
    }
}

void nd_draft_finish(nd_draft *draft, int position) {
    operand_list list;
    list.count = 0;
    bool reduces = copy_nodes(draft, position, &list);
    shape_loop(draft, &list, reduces);
    draft->kernel.staged = false;
    if (reduces)
        mark_rows(&draft->kernel);
}
