/* The axes that merge are the last of the kept ones or of the reduced ones, so rows and the order
 * along them stay as they were. */
#include "cpu/merge.h"

#include <string.h>

static bool steps_evenly(const nd_kernel *kernel, int slot, int first, int end) {
    const int64_t *strides = kernel->operands[slot].strides;
    for (int axis = first; axis + 1 < end; axis++)
        if (strides[axis] != strides[axis + 1] * kernel->shape[axis + 1])
            return false;
    return true;
}

/* Only a load can become a gather, and that takes one more node and one more operand. */
static bool can_merge(const nd_kernel *kernel, int first, int end) {
    int tables = 0;
    for (const nd_node *node = kernel->nodes; node < kernel->nodes + kernel->node_count; node++) {
        if (!nd_node_has_operand(node) || steps_evenly(kernel, node->slot, first, end))
            continue;
        if (node->kind != ND_NODE_LOAD)
            return false;
        tables++;
    }
    return nd_shape_size(end - first, kernel->shape + first) <= ND_MERGED_LENGTH &&
           kernel->node_count + tables <= ND_MAX_NODES &&
           kernel->operand_count + tables <= ND_MAX_OPERANDS;
}

/* The last of the merged axes stands for them all. */
static void drop_axes(int64_t *entries, int ndim, int first, int end) {
    memmove(entries + first, entries + end - 1, (ndim - end + 1) * sizeof *entries);
}

static int add_table(const nd_kernel *kernel, nd_merged *merged, int slot, int first, int end) {
    const nd_operand *operand = &kernel->operands[slot];
    int table = merged->kernel.operand_count++;
    int64_t *offsets = merged->offsets[table];
    nd_extent reach = {0, 0};
    int64_t count = 1;
    offsets[0] = 0;
    for (int axis = end - 1; axis >= first; count *= kernel->shape[axis--]) {
        int64_t step = operand->strides[axis] / nd_dtype_size(operand->dtype);
        for (int64_t i = count; i < count * kernel->shape[axis]; i++)
            offsets[i] = offsets[i - count] + step;
        *(step < 0 ? &reach.low : &reach.high) +=
            operand->strides[axis] * (kernel->shape[axis] - 1);
    }
    merged->kernel.operands[slot].strides[first] = 0;
    merged->kernel.operands[slot].reach = reach;
    merged->kernel.operands[table] =
        (nd_operand){.block = offsets, .dtype = ND_INT64, .loaded = true};
    merged->kernel.operands[table].strides[first] = sizeof *offsets;
    return table;
}

static void copy_nodes(const nd_kernel *kernel, nd_merged *merged, int first, int end) {
    nd_kernel *out = &merged->kernel;
    uint16_t places[ND_MAX_NODES];
    out->node_count = 0;
    for (int i = 0; i < kernel->node_count; i++) {
        nd_node node = kernel->nodes[i];
        for (int k = 0; k < node.arity; k++)
            node.args[k] = places[node.args[k]];
        if (node.kind == ND_NODE_LOAD && !steps_evenly(kernel, node.slot, first, end)) {
            node.kind = ND_NODE_GATHER;
            node.args[node.arity++] = out->node_count;
            out->nodes[out->node_count++] = (nd_node){
                .kind = ND_NODE_LOAD,
                .dtype = ND_INT64,
                .per_row = end < kernel->ndim,
                .slot = add_table(kernel, merged, node.slot, first, end),
            };
        }
        places[i] = out->node_count;
        out->nodes[out->node_count++] = node;
    }
}

bool nd_merge_axes(const nd_kernel *kernel, nd_merged *merged) {
    int64_t rows = nd_shape_size(kernel->kept, kernel->shape);
    bool among_kept =
        rows >= nd_shape_size(kernel->ndim - kernel->kept, kernel->shape + kernel->kept);
    int end = among_kept ? kernel->kept : kernel->ndim;
    int first = end - 1;
    while (first > (among_kept ? 0 : kernel->kept) && can_merge(kernel, first - 1, end))
        first--;
    if (end - first < 3)
        return false;

    nd_kernel *out = &merged->kernel;
    *out = *kernel;
    out->ndim -= end - first - 1;
    out->kept -= among_kept ? end - first - 1 : 0;
    drop_axes(out->shape, kernel->ndim, first, end);
    out->shape[first] = nd_shape_size(end - first, kernel->shape + first);
    for (int i = 0; i < kernel->operand_count; i++)
        drop_axes(out->operands[i].strides, kernel->ndim, first, end);
    copy_nodes(kernel, merged, first, end);
    return true;
}
