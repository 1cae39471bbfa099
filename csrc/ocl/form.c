/* Choosing a kernel's form. Lengths count only by bucket (under 4, under a full vector, or more)
 * and strides only by class, so that other sizes find the same program. */
#include "ocl/form.h"

#include <string.h>

#define NARROW_WIDTH 4
#define LARGEST_GROUP 256
#define BYTES_ON_THEIR_WAY 24 /* for each work-item of a GPU */
#define LARGEST_UNROLLED_COST 160
#define NARROW_INDEX_LIMIT ((int64_t)1 << 30) /* leaves room to step past the end */

int nd_ocl_kernel_cost(const nd_kernel *kernel) {
    int cost = 0;
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        if (nd_node_cost(node) > 0 && !node->per_row)
            cost += nd_node_cost(node);
        else
            cost += node->kind == ND_NODE_CAST || node->kind == ND_NODE_REDUCE;
    }
    return cost;
}

int nd_ocl_partial_bytes(const nd_kernel *kernel, int count) {
    int bytes = 0;
    for (int i = 0; i < count; i++) {
        const nd_node *node = &kernel->nodes[i];
        if (node->kind == ND_NODE_REDUCE)
            bytes += nd_dtype_size(kernel->nodes[node->args[0]].dtype) +
                     (nd_reductions[node->op].yields_position ? (int)sizeof(int64_t) : 0);
    }
    return bytes;
}

int nd_ocl_group_limit(const nd_ocl_device *device, const nd_kernel *kernel) {
    if (device->cpu_shapes)
        return 1;
    int64_t bytes = nd_ocl_partial_bytes(kernel, kernel->node_count);
    int limit = LARGEST_GROUP;
    /* Drivers keep some local memory for themselves. */
    while (limit > 1 && (limit > device->max_group || limit * bytes > device->local_bytes / 2))
        limit /= 2;
    return limit;
}

static nd_ocl_step step_of(const nd_kernel *kernel, int slot, int axis) {
    const nd_operand *operand = &kernel->operands[slot];
    if (kernel->shape[axis] == 1)
        return ND_STEP_UNIT; /* any class would do, so all one-element kernels take this one */
    if (operand->strides[axis] == 0)
        return ND_STEP_NONE;
    bool in_memory = operand->loaded || operand->stored;
    bool dense = in_memory && operand->strides[axis] == nd_dtype_size(operand->dtype);
    return dense ? ND_STEP_UNIT : ND_STEP_ANY;
}

void nd_ocl_mark_varying(const nd_kernel *kernel, int axis, bool *varies) {
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        varies[i] = nd_node_has_operand(node) && step_of(kernel, node->slot, axis) != ND_STEP_NONE;
        for (int k = 0; k < node->arity; k++)
            varies[i] |= varies[node->args[k]];
        if (node->kind == ND_NODE_REDUCE)
            varies[i] = axis < kernel->kept;
    }
}

/* Whether the node is no operation on complex numbers, or one that vectors of them have. */
static bool has_vector_version(const nd_kernel *kernel, const nd_node *node) {
    if (node->kind != ND_NODE_APPLY && node->kind != ND_NODE_REDUCE)
        return true;
    if (!nd_dtype_is_complex(kernel->nodes[node->args[node->arity - 1]].dtype))
        return true;
    switch (node->kind == ND_NODE_APPLY ? node->op : nd_reductions[node->op].combine) {
    case ND_OP_ADD:
    case ND_OP_SUBTRACT:
    case ND_OP_MULTIPLY:
    case ND_OP_DIVIDE:
    case ND_OP_NEGATIVE:
    case ND_OP_POSITIVE:
    case ND_OP_ABS:
    case ND_OP_SQUARE:
    case ND_OP_ABS_SQUARED:
    case ND_OP_EXP:
    case ND_OP_CONJ:
    case ND_OP_COMPLEX:
    case ND_OP_WHERE:
    case ND_OP_EQUAL:
    case ND_OP_NOT_EQUAL:
    case ND_OP_ISNAN:
        return true;
    default:
        return false;
    }
}

/* Two or more registers' worth, which hides the latency of long chains. */
static int full_width(const nd_kernel *kernel) {
    int width = 16;
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        if (!has_vector_version(kernel, node))
            return 1;
        if (nd_dtype_is_complex(node->dtype) || (nd_dtype_size(node->dtype) == 8 && !node->per_row))
            width = 8;
    }
    return width;
}

/* The time of one index, in additions, with `width` lanes along `axis`. */
static double lane_cost(const nd_kernel *kernel, int axis, int width, int full, int compute) {
    double cost = width == full ? 2 * compute : compute;
    if (axis >= kernel->kept && width < full)
        cost += 4; /* so short a run hardly pays for starting a loop and joining the lanes */
    bool varies[ND_MAX_NODES];
    nd_ocl_mark_varying(kernel, axis, varies);
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        if (!nd_node_has_operand(node) || node->kind == ND_NODE_INDEX || node->per_row)
            continue;
        bool by_lane = step_of(kernel, node->slot, axis) == ND_STEP_ANY ||
                       (node->kind == ND_NODE_GATHER && varies[node->args[0]]);
        cost += by_lane ? 1.5 * width : 1;
    }
    return cost / width;
}

/* Candidates are the last kept axis and the last reduced one, and those that come before them as
 * long as the axes between are too short to fill a vector. */
static void choose_lane(const nd_kernel *kernel, int full, nd_ocl_form *form) {
    int compute = nd_ocl_kernel_cost(kernel);
    double best = 0;
    bool candidate = true;
    for (int axis = kernel->ndim - 1; axis >= 0; axis--) {
        if (!candidate && axis != kernel->kept - 1)
            continue;
        int64_t length = kernel->shape[axis];
        int width = length >= full ? full : length >= NARROW_WIDTH ? NARROW_WIDTH : 1;
        double cost = lane_cost(kernel, axis, width, full, compute);
        if (form->width == 0 || cost < best) {
            best = cost;
            form->lane = (uint8_t)axis;
            form->width = (uint8_t)width;
        }
        candidate = width < full;
    }
}

int nd_ocl_transposed_axis(const nd_kernel *kernel, const nd_ocl_form *form) {
    for (int i = 0; i < kernel->operand_count; i++)
        for (int axis = 0; axis < kernel->kept && form->steps[i] == ND_STEP_ANY; axis++)
            if (step_of(kernel, i, axis) == ND_STEP_UNIT)
                return axis;
    return ND_NO_AXIS;
}

static bool needs_wide_indices(const nd_kernel *kernel, const nd_ocl_form *form) {
    int64_t padding = form->partner == ND_NO_AXIS ? 1 : 4;
    if (nd_shape_size(kernel->ndim, kernel->shape) > NARROW_INDEX_LIMIT / padding)
        return true;
    for (int i = 0; i < kernel->operand_count; i++) {
        const nd_operand *operand = &kernel->operands[i];
        int64_t reach = 0;
        for (int axis = 0; axis < kernel->ndim && (operand->loaded || operand->stored); axis++)
            reach += nd_abs(operand->strides[axis]) * (kernel->shape[axis] - 1);
        if (reach > NARROW_INDEX_LIMIT * nd_dtype_size(nd_dtype_real(operand->dtype)))
            return true;
    }
    return false;
}

static int choose_depth(const nd_kernel *kernel) {
    int bytes = 0;
    for (int i = 0; i < kernel->node_count; i++)
        if (kernel->nodes[i].kind == ND_NODE_LOAD && !kernel->nodes[i].per_row)
            bytes += nd_dtype_size(kernel->nodes[i].dtype);
    int cost = nd_ocl_kernel_cost(kernel);
    int deepest = bytes == 0 ? 1 : bytes < 4 ? 8 : 4;
    int depth = 1;
    while (depth < deepest && depth * bytes < BYTES_ON_THEIR_WAY &&
           2 * depth * cost <= LARGEST_UNROLLED_COST)
        depth *= 2;
    return depth;
}

void nd_ocl_form_choose(const nd_ocl_device *device, const nd_kernel *kernel, nd_ocl_form *form) {
    memset(form, 0, sizeof *form);
    form->ndim = (uint8_t)kernel->ndim;
    form->kept = (uint8_t)kernel->kept;
    form->partner = ND_NO_AXIS;
    choose_lane(kernel, device->cpu_shapes ? full_width(kernel) : 1, form);
    for (int i = 0; i < kernel->operand_count; i++)
        form->steps[i] = step_of(kernel, i, form->lane);

    bool finds_position = false;
    form->splittable = nd_ocl_form_reduces(form) && !kernel->staged;
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        form->splittable &= node->stage <= 1;
        finds_position |= node->kind == ND_NODE_REDUCE && nd_reductions[node->op].yields_position;
    }

    if (device->cpu_shapes) {
        int64_t length = nd_shape_size(kernel->ndim - kernel->kept, kernel->shape + kernel->kept);
        form->wide = finds_position && length > NARROW_INDEX_LIMIT;
        return;
    }
    int partner = nd_ocl_transposed_axis(kernel, form);
    if (!nd_ocl_form_reduces(form) && partner != ND_NO_AXIS &&
        nd_min(kernel->shape[partner], kernel->shape[form->lane]) >= ND_OCL_PATCH)
        form->partner = (uint8_t)partner;
    form->wide = needs_wide_indices(kernel, form);
    form->depth = (uint8_t)choose_depth(kernel);
}
