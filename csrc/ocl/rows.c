/* The source of one row of a kernel with reductions: a pass along it for each stage.
 *
 * A floating-point sum adds a short block of terms plainly, then adds the block to a total by
 * Kahan's method. So its error does not grow with the row, and it costs little more than one
 * addition a term. */
#include "ocl/writer.h"

#define BLOCK_TERMS 16

static bool yields_position(const nd_node *node) {
    return nd_reductions[node->op].yields_position;
}

static bool is_compensated(const nd_node *node) {
    return node->op == ND_REDUCE_SUM && nd_dtype_is_inexact(node->dtype);
}

static nd_value row_variable(nd_writer *writer, const char *name, int i) {
    const nd_node *nodes = writer->kernel->nodes;
    return nd_writer_variable(writer, name, i, nodes[nodes[i].args[0]].dtype, true);
}

nd_partial nd_writer_accumulator(nd_writer *writer, int node) {
    return (nd_partial){
        row_variable(writer, "acc", node),
        nd_writer_variable(writer, "at", node, nd_writer_position_dtype(writer), true)};
}

static void assign(nd_writer *writer, nd_value variable, nd_value value) {
    nd_code_add(&writer->code, "%s = %s;\n", variable.text,
                nd_value_widen(&writer->code, value, variable.width).text);
}

static void declare(nd_writer *writer, const char *name, int i, nd_dtype dtype, bool varies) {
    nd_code *code = &writer->code;
    nd_code_add(code, "%s %s%d", nd_code_type(code, dtype, varies ? writer->width : 1), name, i);
    if (varies && writer->strip)
        nd_code_add(code, "[%d]", writer->strip);
    nd_code_add(code, ";\n");
}

static void declare_row_variables(nd_writer *writer) {
    for (int i = 0; i < writer->kernel->node_count; i++) {
        const nd_node *node = &writer->kernel->nodes[i];
        if (node->per_row && node->kind != ND_NODE_STORE)
            declare(writer, "v", i, node->dtype, writer->varies[i]);
        if (node->kind != ND_NODE_REDUCE)
            continue;
        declare(writer, "acc", i, writer->kernel->nodes[node->args[0]].dtype, true);
        if (yields_position(node))
            declare(writer, "at", i, nd_writer_position_dtype(writer), true);
        if (is_compensated(node)) {
            declare(writer, "total", i, node->dtype, true);
            declare(writer, "excess", i, node->dtype, true);
        }
    }
}

static nd_value identity_of(nd_writer *writer, int i) {
    const nd_node *node = &writer->kernel->nodes[i];
    nd_dtype dtype = writer->kernel->nodes[node->args[0]].dtype;
    return nd_value_constant(&writer->code, dtype, nd_reduction_identity(node->op, dtype));
}

/* Position 0 is the right answer if no element beats the identity. */
static void start(nd_writer *writer, int i) {
    const nd_node *node = &writer->kernel->nodes[i];
    nd_partial sofar = nd_writer_accumulator(writer, i);
    assign(writer, sofar.value, identity_of(writer, i));
    if (yields_position(node))
        assign(writer, sofar.position, (nd_value){"0", sofar.position.dtype, 1});
    if (is_compensated(node)) {
        assign(writer, row_variable(writer, "total", i), sofar.value);
        assign(writer, row_variable(writer, "excess", i), sofar.value);
    }
}

static nd_value combine(nd_writer *writer, int i, nd_value a, nd_value b) {
    nd_opcode op = nd_reductions[writer->kernel->nodes[i].op].combine;
    return nd_value_apply(&writer->code, op, (nd_value[]){a, b});
}

/* Whether `challenger` is more extreme than `holder`, or the only NaN of the two. */
static nd_value beats(nd_writer *writer, int i, nd_value challenger, nd_value holder) {
    nd_code *code = &writer->code;
    nd_value changes = ND_APPLY(code, NOT_EQUAL, combine(writer, i, holder, challenger), holder);
    return ND_APPLY(code, LOGICAL_AND, changes, ND_APPLY(code, EQUAL, holder, holder));
}

/* `later`: `other` comes after all that the accumulator has seen, so it loses a tie. */
static void accumulate(nd_writer *writer, int i, nd_partial other, bool later) {
    nd_code *code = &writer->code;
    nd_partial sofar = nd_writer_accumulator(writer, i);
    nd_code_add(code, "{\n%s term = %s;\n", nd_code_type(code, sofar.value.dtype, writer->width),
                nd_value_widen(code, other.value, writer->width).text);
    nd_value term = {"term", sofar.value.dtype, writer->width};
    if (yields_position(&writer->kernel->nodes[i])) {
        nd_value wins = beats(writer, i, term, sofar.value);
        if (!later) {
            nd_value holds = ND_APPLY(code, LOGICAL_NOT, beats(writer, i, sofar.value, term));
            nd_value earlier = ND_APPLY(code, LESS, other.position, sofar.position);
            wins = ND_APPLY(code, LOGICAL_OR, wins, ND_APPLY(code, LOGICAL_AND, holds, earlier));
        }
        assign(writer, sofar.position, ND_APPLY(code, WHERE, wins, other.position, sofar.position));
    }
    assign(writer, sofar.value, combine(writer, i, sofar.value, term));
    nd_writer_close(writer, 1);
}

void nd_write_merge(nd_writer *writer, int node, nd_partial other) {
    accumulate(writer, node, other, false);
}

/* Where the partial result of reduction `i` for this row and `part` lies in the scratch buffer. */
static nd_place partial_place(nd_writer *writer, int i, bool of_position) {
    nd_code *code = &writer->code;
    nd_dtype dtype = nd_writer_accumulator(writer, i).value.dtype;
    int before = nd_ocl_partial_bytes(writer->kernel, i);
    if (of_position) {
        before += nd_dtype_size(dtype);
        dtype = nd_writer_position_dtype(writer);
    }
    const char *slot = "part";
    for (int place = 0; place < writer->form->kept; place++) {
        int axis = nd_writer_row_axis(writer, place);
        slot = nd_code_phrase(code, "(%s) * A.size%d + i%d", slot, axis, axis);
    }
    return (nd_place){
        .pointer = nd_code_phrase(code, "(global %s *)(partials + %d * A.slots)",
                                  nd_ocl_type_name(nd_dtype_real(dtype)), before),
        .index = slot,
        .dtype = dtype,
        .width = writer->varies[i] ? writer->width : 1,
    };
}

static void take_term(nd_writer *writer, int i) {
    nd_code *code = &writer->code;
    if (writer->finishing) {
        nd_write_merge(writer, i,
                       (nd_partial){nd_place_load(code, partial_place(writer, i, false)),
                                    nd_place_load(code, partial_place(writer, i, true))});
        return;
    }
    nd_value term = nd_writer_value(writer, writer->kernel->nodes[i].args[0]);
    if (writer->width > 1 && !writer->varies[i])
        term = nd_writer_fresh_lanes(writer, term, identity_of(writer, i));
    accumulate(writer, i, (nd_partial){term, writer->position}, true);
}

static void call_on_sum(nd_writer *writer, int i, const char *function) {
    if (!is_compensated(&writer->kernel->nodes[i]))
        return;
    nd_value block = nd_writer_accumulator(writer, i).value;
    nd_code_add(&writer->code, "%s(&%s, &%s, &%s);\n",
                nd_code_helper(&writer->code, ND_HELPERS_SUM, function, block.dtype, block.width),
                block.text, row_variable(writer, "total", i).text,
                row_variable(writer, "excess", i).text);
}

static void end_block(nd_writer *writer, int i) {
    call_on_sum(writer, i, "end_block");
}

static void end_sum(nd_writer *writer, int i) {
    call_on_sum(writer, i, "end_sum");
}

/* After the join, all lanes that were on one row agree. */
static nd_value joined(nd_writer *writer, int i, nd_value value) {
    if (writer->varies[i] || value.width == 1)
        return value;
    return nd_value_first_lane(&writer->code, value);
}

static void conclude(nd_writer *writer, int i) {
    const nd_node *node = &writer->kernel->nodes[i];
    nd_partial sofar = nd_writer_accumulator(writer, i);
    nd_value result = joined(writer, i, yields_position(node) ? sofar.position : sofar.value);
    assign(writer, nd_writer_value(writer, i), nd_value_cast(&writer->code, result, node->dtype));
}

static void store_partial(nd_writer *writer, int i) {
    nd_partial sofar = nd_writer_accumulator(writer, i);
    nd_write_store(writer, partial_place(writer, i, false), joined(writer, i, sofar.value));
    if (yields_position(&writer->kernel->nodes[i]))
        nd_write_store(writer, partial_place(writer, i, true), joined(writer, i, sofar.position));
}

void nd_writer_each_reduction(nd_writer *writer, int stage, void (*write)(nd_writer *, int)) {
    for (int i = 0; i < writer->kernel->node_count; i++)
        if (nd_node_reduces_at(&writer->kernel->nodes[i], stage))
            write(writer, i);
}

static void open_strip(nd_writer *writer) {
    if (writer->strip) {
        nd_write_lane_loop(writer, "strip", "strip_end");
        nd_code_add(&writer->code, "ix j = (ulong)(next - strip) / %d;\n", writer->width);
    } else {
        nd_code_add(&writer->code, "{\n");
    }
}

static void write_pass(nd_writer *writer, const nd_row_shape *shape, int pass) {
    nd_code_add(&writer->code, "terms = 0;\n");
    int braces = shape->open_loops(writer, pass);
    open_strip(writer);
    if (!writer->finishing)
        nd_write_elements(writer, pass);
    nd_writer_each_reduction(writer, pass + 1, take_term);
    nd_code_add(&writer->code, "}\nif (++terms == %d) {\nterms = 0;\n", BLOCK_TERMS);
    open_strip(writer);
    nd_writer_each_reduction(writer, pass + 1, end_block);
    nd_writer_close(writer, 2 + braces);
}

static void write_stage(nd_writer *writer, int stage) {
    nd_writer_each_reduction(writer, stage, conclude);
    nd_write_row_values(writer, stage);
    nd_writer_each_reduction(writer, stage + 1, start);
}

void nd_write_row(nd_writer *writer, const nd_row_shape *shape) {
    nd_code *code = &writer->code;
    declare_row_variables(writer);
    nd_code_add(code, "int terms;\n");
    open_strip(writer);
    write_stage(writer, 0);
    for (int pass = 0; pass <= writer->last_pass; pass++) {
        nd_writer_close(writer, 1);
        write_pass(writer, shape, pass);
        open_strip(writer);
        nd_writer_each_reduction(writer, pass + 1, end_sum);
        shape->join(writer, pass + 1);
        if (pass < writer->last_pass)
            write_stage(writer, pass + 1);
    }
    nd_code_add(code, "if (%s) {\n", shape->leader);
    if (writer->form->splittable && !writer->finishing) {
        nd_code_add(code, "if (A.parts > 1) {\n");
        nd_writer_each_reduction(writer, 1, store_partial);
        nd_code_add(code, "} else ");
    }
    nd_code_add(code, "{\n");
    write_stage(writer, writer->last_pass + 1);
    nd_write_row_stores(writer);
    nd_writer_close(writer, 3);
}
