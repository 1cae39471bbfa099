/* The source of a kernel's nodes, other than its reductions. Every store that varies along the row
 * waits for the end of the last pass, so that all loads see the values from before the kernel. */
#include "ocl/writer.h"

#define WORTH_PARKING 8 /* additions that cost more than a store and a load */

/* Marks the nodes that vary along the row and that `pass` needs. */
static void mark_needed(const nd_writer *writer, int pass, bool *needed) {
    const nd_kernel *kernel = writer->kernel;
    for (int i = 0; i < kernel->node_count; i++)
        needed[i] = false;
    for (int i = kernel->node_count - 1; i >= 0; i--) {
        const nd_node *node = &kernel->nodes[i];
        if (node->kind == ND_NODE_STORE)
            needed[i] = pass == writer->last_pass;
        needed[i] &= !node->per_row;
        bool reloaded = i == writer->parked_node && pass > writer->parked_pass;
        if ((needed[i] && !reloaded) || nd_node_reduces_at(node, pass + 1))
            for (int k = 0; k < node->arity; k++)
                needed[node->args[k]] = true;
    }
}

/* An operand that nothing reads, and that holds one `dtype` for each index; -1 if there is none. */
static int parking_place(const nd_writer *writer, nd_dtype dtype) {
    for (int i = 0; i < writer->kernel->node_count; i++) {
        const nd_node *node = &writer->kernel->nodes[i];
        if (node->kind == ND_NODE_STORE && !node->per_row && node->dtype == dtype &&
            !writer->kernel->operands[node->slot].loaded &&
            writer->form->steps[node->slot] == ND_STEP_UNIT)
            return node->slot;
    }
    return -1;
}

static void choose_parked_node(nd_writer *writer) {
    const nd_kernel *kernel = writer->kernel;
    bool needed[ND_MAX_NODES];
    int first_pass[ND_MAX_NODES] = {0};
    for (int pass = writer->last_pass; pass >= 0; pass--) {
        mark_needed(writer, pass, needed);
        for (int i = 0; i < kernel->node_count; i++)
            if (needed[i] || pass == writer->last_pass)
                first_pass[i] = pass;
    }
    mark_needed(writer, writer->last_pass, needed);

    double costs[ND_MAX_NODES];
    double best = WORTH_PARKING;
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        costs[i] = nd_node_cost(node);
        for (int k = 0; k < node->arity; k++)
            costs[i] += kernel->nodes[node->args[k]].per_row ? 0 : costs[node->args[k]];
        if (!needed[i] || first_pass[i] == writer->last_pass || !writer->varies[i] ||
            costs[i] <= best || parking_place(writer, node->dtype) < 0)
            continue;
        best = costs[i];
        writer->parked_node = i;
        writer->parked_pass = first_pass[i];
        writer->parked_operand = parking_place(writer, node->dtype);
    }
}

void nd_writer_analyse(nd_writer *writer) {
    const nd_kernel *kernel = writer->kernel;
    nd_ocl_mark_varying(kernel, writer->form->lane, writer->varies);
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        if (node->kind == ND_NODE_REDUCE)
            writer->last_pass = (int)nd_max(writer->last_pass, node->stage - 1);
        if (node->kind == ND_NODE_STORE) {
            writer->blends |= kernel->operands[node->slot].loaded;
            if (!node->per_row)
                writer->last_pass = (int)nd_max(writer->last_pass, node->stage);
        }
    }
    /* A GPU computes faster than it stores. */
    writer->parked_node = -1;
    if (writer->device->cpu_shapes)
        choose_parked_node(writer);
    writer->blends |= writer->parked_node >= 0;
}

nd_value nd_writer_variable(nd_writer *writer, const char *name, int node, nd_dtype dtype,
                            bool varies) {
    bool in_array = varies && writer->strip && writer->kernel->nodes[node].per_row;
    const char *text = nd_code_phrase(&writer->code, "%s%d%s", name, node, in_array ? "[j]" : "");
    return (nd_value){text, dtype, varies ? writer->width : 1};
}

nd_value nd_writer_value(nd_writer *writer, int node) {
    nd_dtype dtype = writer->kernel->nodes[node].dtype;
    return nd_writer_variable(writer, "v", node, dtype, writer->varies[node]);
}

static const char *lane_stride(nd_writer *writer, int operand) {
    if (writer->form->steps[operand] != ND_STEP_ANY)
        return NULL;
    return nd_code_phrase(&writer->code, "A.stride%d_%d", operand, writer->form->lane);
}

/* The lane axis comes last, so that the sum of the other terms can leave its loop. */
static const char *element_index(nd_writer *writer, int operand, bool per_row) {
    const nd_ocl_form *form = writer->form;
    nd_code *code = &writer->code;
    const char *sum = "0";
    for (int axis = 0; axis < (per_row ? form->kept : form->ndim); axis++)
        if (axis != form->lane)
            sum = nd_code_phrase(code, "%s + i%d * A.stride%d_%d", sum, axis, operand, axis);
    if (form->steps[operand] == ND_STEP_NONE)
        return sum;
    const char *stride = lane_stride(writer, operand);
    return nd_code_phrase(code, "%s + i%d * %s", sum, form->lane, stride ? stride : "1");
}

static nd_place place_of(nd_writer *writer, int operand, nd_dtype dtype, bool per_row) {
    return (nd_place){
        .pointer = nd_code_phrase(&writer->code, "p%d", operand),
        .index = element_index(writer, operand, per_row),
        .stride = lane_stride(writer, operand),
        .dtype = dtype,
        .width = writer->form->steps[operand] == ND_STEP_NONE ? 1 : writer->width,
    };
}

static nd_value index_value(nd_writer *writer, const nd_node *node) {
    nd_code *code = &writer->code;
    nd_place place = place_of(writer, node->slot, ND_INT64, node->per_row);
    const char *text = nd_code_phrase(code, "A.offset%d + %s", node->slot, place.index);
    if (place.width > 1)
        text = nd_code_phrase(code, "%s + %s * %s", text,
                              nd_value_lanes(code, ND_INT64, place.width).text, place.stride);
    return (nd_value){text, ND_INT64, place.width};
}

static nd_value scalar_value(nd_writer *writer, int i) {
    nd_code *code = &writer->code;
    nd_dtype dtype = writer->kernel->nodes[i].dtype;
    const char *part = nd_ocl_type_name(nd_dtype_real(dtype));
    const char *text = nd_code_phrase(code, "as_%s(A.scalar%d)", part, i);
    if (nd_dtype_is_complex(dtype))
        text = nd_code_phrase(code, "(%s2)(%s, as_%s(A.imaginary%d))", part, text, part, i);
    return (nd_value){text, dtype, 1};
}

static nd_value gathered_value(nd_writer *writer, const nd_node *node, nd_value displacement) {
    nd_code *code = &writer->code;
    if (writer->blends && displacement.width > 1) {
        /* Lanes that are computed twice may hold anything, and must not be followed. */
        nd_value last = {nd_code_phrase(code, "%s.s%x", displacement.text, displacement.width - 1),
                         ND_INT64, 1};
        displacement = nd_writer_fresh_lanes(writer, displacement, last);
    }
    return nd_place_load_displaced(code, place_of(writer, node->slot, node->dtype, node->per_row),
                                   displacement);
}

static bool is_loaded_early(const nd_writer *writer, const nd_node *node) {
    return writer->form->depth > 1 && node->kind == ND_NODE_LOAD && !node->per_row;
}

/* A bool stays a byte until it is used, since looking at it would wait for it. */
static nd_value early_value(nd_writer *writer, int i) {
    nd_dtype dtype = writer->kernel->nodes[i].dtype;
    return (nd_value){nd_code_phrase(&writer->code, "early%d[step]", i),
                      dtype == ND_BOOL ? ND_UINT8 : dtype, 1};
}

void nd_declare_early_loads(nd_writer *writer, int pass) {
    bool needed[ND_MAX_NODES];
    mark_needed(writer, pass, needed);
    for (int i = 0; i < writer->kernel->node_count; i++)
        if (needed[i] && is_loaded_early(writer, &writer->kernel->nodes[i]))
            nd_code_add(&writer->code, "%s early%d[%d];\n",
                        nd_ocl_type_name(writer->kernel->nodes[i].dtype), i, writer->form->depth);
}

void nd_write_early_loads(nd_writer *writer, int pass) {
    bool needed[ND_MAX_NODES];
    mark_needed(writer, pass, needed);
    for (int i = 0; i < writer->kernel->node_count; i++) {
        const nd_node *node = &writer->kernel->nodes[i];
        if (!needed[i] || !is_loaded_early(writer, node))
            continue;
        nd_value early = early_value(writer, i);
        nd_place place = place_of(writer, node->slot, early.dtype, false);
        nd_code_add(&writer->code, "%s = %s;\n", early.text,
                    nd_place_load(&writer->code, place).text);
    }
}

static nd_value quotient_or_remainder(nd_writer *writer, int i, nd_value a, nd_value b) {
    nd_code *code = &writer->code;
    const char *name = nd_code_phrase(code, "%s_by", nd_ops[writer->kernel->nodes[i].op].name);
    a.text = nd_code_phrase(code, "%s(%s, %s, A.per_divisor%d_0, A.per_divisor%d_1)",
                            nd_code_helper(code, ND_HELPERS_UNIFORM, name, a.dtype, a.width),
                            a.text, b.text, i, i);
    return a;
}

/* The exponent is an argument, so the kernel has both ways, and all work-items take the same. */
static nd_value power_of_scalar(nd_code *code, nd_value a, nd_value b) {
    nd_value power = ND_APPLY(code, POW, a, b);
    power.text = nd_code_phrase(
        code, "(%s(%s) ? %s(%s, %s) : %s)",
        nd_code_helper(code, ND_HELPERS_UNIFORM, "is_small_exponent", a.dtype, a.width), b.text,
        nd_code_helper(code, ND_HELPERS_UNIFORM, "small_power", a.dtype, a.width), a.text, b.text,
        power.text);
    return power;
}

static nd_value applied_value(nd_writer *writer, int i, const nd_value *arguments) {
    const nd_node *nodes = writer->kernel->nodes;
    const nd_node *node = &nodes[i];
    if (nd_ocl_divides_by_scalar(writer->kernel, node))
        return quotient_or_remainder(writer, i, arguments[0], arguments[1]);
    if (node->op == ND_OP_POW && (node->dtype == ND_FLOAT32 || node->dtype == ND_FLOAT64) &&
        nodes[node->args[1]].kind == ND_NODE_SCALAR)
        return power_of_scalar(&writer->code, arguments[0], arguments[1]);
    return nd_value_apply(&writer->code, node->op, arguments);
}

static nd_value evaluate(nd_writer *writer, int i) {
    const nd_node *node = &writer->kernel->nodes[i];
    nd_value arguments[ND_MAX_ARITY] = {0};
    for (int k = 0; k < node->arity; k++)
        arguments[k] = nd_writer_value(writer, node->args[k]);
    switch (node->kind) {
    case ND_NODE_LOAD:
        if (is_loaded_early(writer, node))
            return nd_value_cast(&writer->code, early_value(writer, i), node->dtype);
        return nd_place_load(&writer->code,
                             place_of(writer, node->slot, node->dtype, node->per_row));
    case ND_NODE_GATHER:
        return gathered_value(writer, node, arguments[0]);
    case ND_NODE_SCALAR:
        return scalar_value(writer, i);
    case ND_NODE_INDEX:
        return index_value(writer, node);
    case ND_NODE_CAST:
        return nd_value_cast(&writer->code, arguments[0], node->dtype);
    case ND_NODE_DRAW:
        return nd_value_draw(&writer->code, node->op, node->dtype, arguments);
    default:
        return applied_value(writer, i, arguments);
    }
}

nd_value nd_writer_fresh_lanes(nd_writer *writer, nd_value value, nd_value otherwise) {
    nd_code *code = &writer->code;
    nd_value fresh = ND_APPLY(code, GREATER_EQUAL, nd_value_lanes(code, ND_INT8, writer->width),
                              {"(char)skip", ND_INT8, 1});
    /* WHERE has no instance for a half type, whose bits it can choose as an integer. */
    if (nd_dtype_is_half(value.dtype))
        value.dtype = otherwise.dtype = ND_UINT16;
    nd_value mixed = ND_APPLY(code, WHERE, fresh, value, otherwise);
    mixed.text = nd_code_phrase(code, "(skip ? %s : %s)", mixed.text,
                                nd_value_widen(code, value, writer->width).text);
    return mixed;
}

void nd_write_store(nd_writer *writer, nd_place place, nd_value value) {
    if (writer->blends && place.width > 1)
        value = nd_writer_fresh_lanes(writer, value, nd_place_load(&writer->code, place));
    nd_place_store(&writer->code, place, value);
}

static void write_store_node(nd_writer *writer, const nd_node *node) {
    nd_write_store(writer, place_of(writer, node->slot, node->dtype, node->per_row),
                   nd_writer_value(writer, node->args[0]));
}

static void write_element(nd_writer *writer, int i, int pass) {
    nd_code *code = &writer->code;
    nd_value variable = nd_writer_value(writer, i);
    bool parked = i == writer->parked_node;
    nd_place parking = {0};
    if (parked)
        parking = place_of(writer, writer->parked_operand, variable.dtype, false);
    nd_value value =
        parked && pass > writer->parked_pass ? nd_place_load(code, parking) : evaluate(writer, i);
    nd_code_add(code, "%s %s = %s;\n", nd_code_type(code, variable.dtype, variable.width),
                variable.text, value.text);
    if (parked && pass == writer->parked_pass)
        nd_write_store(writer, parking, variable);
}

void nd_write_elements(nd_writer *writer, int pass) {
    const nd_kernel *kernel = writer->kernel;
    bool needed[ND_MAX_NODES];
    mark_needed(writer, pass, needed);
    for (int i = 0; i < kernel->node_count; i++)
        if (needed[i] && kernel->nodes[i].kind != ND_NODE_STORE)
            write_element(writer, i, pass);
    for (int i = 0; i < kernel->node_count; i++)
        if (needed[i] && kernel->nodes[i].kind == ND_NODE_STORE)
            write_store_node(writer, &kernel->nodes[i]);
}

void nd_write_row_values(nd_writer *writer, int stage) {
    for (int i = 0; i < writer->kernel->node_count; i++) {
        const nd_node *node = &writer->kernel->nodes[i];
        if (node->per_row && node->stage == stage && node->kind != ND_NODE_REDUCE &&
            node->kind != ND_NODE_STORE)
            nd_code_add(&writer->code, "%s = %s;\n", nd_writer_value(writer, i).text,
                        evaluate(writer, i).text);
    }
}

void nd_write_row_stores(nd_writer *writer) {
    for (int i = 0; i < writer->kernel->node_count; i++)
        if (writer->kernel->nodes[i].kind == ND_NODE_STORE && writer->kernel->nodes[i].per_row)
            write_store_node(writer, &writer->kernel->nodes[i]);
}
