/* The kernel shapes for GPUs, in which neighbouring work-items touch neighbouring elements.
 *
 * Without reductions, a grid strides over all indices. With them, a team of work-items shares each
 * row, and a group has as many teams as fit. The size of a team is an argument, so one program
 * serves rows of any length. Every work-item reaches every barrier: those past the last row stand
 * in on that row, with nothing to do. */
#include "ocl/writer.h"

/* Takes the index along `axis` off the low end of the flat index `rest`. */
static void peel_index(nd_writer *writer, int axis, bool is_outermost) {
    nd_code *code = &writer->code;
    if (is_outermost) {
        nd_code_add(code, "ix i%d = rest;\n", axis);
        return;
    }
    const char *count = writer->finishing ? "size" : "tiles";
    nd_code_add(code, "ix i%d = rest;\n", axis);
    if (writer->device->cpu_shapes)
        nd_code_add(code, "rest /= A.%s%d;\n", count, axis);
    else
        nd_code_add(code,
                    "rest = (mul_hi((%1$s)rest, (%1$s)A.per_tiles%2$d_0) + rest) >> "
                    "A.per_tiles%2$d_1;\n",
                    writer->form->wide ? "ulong" : "uint", axis);
    nd_code_add(code, "i%d -= rest * A.%s%d;\n", axis, count, axis);
}

/* Opens a loop over the `depth` indices that a work-item takes at once, and in it a block that has
 * the indices of the axes, if `step` is not past the end. */
typedef void step_opener(nd_writer *writer);
#define STEP_BRACES 2

static void open_steps(nd_writer *writer, step_opener *open_step) {
    nd_code_add(&writer->code, "#pragma unroll\nfor (int step = 0; step < %d; step++) {\n",
                writer->form->depth);
    open_step(writer);
}

/* Makes all the loads of those indices, and then opens the loop that computes them. */
static void load_and_open_steps(nd_writer *writer, int pass, step_opener *open_step) {
    if (writer->form->depth > 1) {
        nd_declare_early_loads(writer, pass);
        open_steps(writer, open_step);
        nd_write_early_loads(writer, pass);
        nd_writer_close(writer, STEP_BRACES);
    }
    open_steps(writer, open_step);
}

static void open_grid_step(nd_writer *writer) {
    const nd_ocl_form *form = writer->form;
    nd_code *code = &writer->code;
    bool patched = form->partner != ND_NO_AXIS;
    nd_code_add(code, "ix flat = start + step * items;\nix rest = flat / %d;\n",
                patched ? ND_OCL_PATCH * ND_OCL_PATCH : 1);
    for (int axis = form->ndim - 1; axis >= 0; axis--)
        peel_index(writer, axis, axis == 0);
    if (patched)
        nd_code_add(code,
                    "i%1$d = i%1$d * %3$d + flat %% %3$d;\n"
                    "i%2$d = i%2$d * %3$d + flat / %3$d %% %3$d;\n"
                    "if (flat < A.rows && i%1$d < A.size%1$d && i%2$d < A.size%2$d) {\n",
                    form->lane, form->partner, ND_OCL_PATCH);
    else
        nd_code_add(code, "if (flat < A.rows) {\n");
}

void nd_write_grid(nd_writer *writer) {
    writer->width = 1;
    nd_code_add(&writer->code,
                "ix items = get_local_size(0);\n"
                "for (ix start = get_group_id(0) * items * %1$d + get_local_id(0); start < A.rows;"
                " start += get_global_size(0) * %1$d) {\n",
                writer->form->depth);
    load_and_open_steps(writer, 0, open_grid_step);
    nd_write_elements(writer, 0);
    nd_writer_close(writer, 1 + STEP_BRACES);
}

static void open_team_step(nd_writer *writer) {
    const nd_ocl_form *form = writer->form;
    nd_code_add(&writer->code, "ix position = start + step * A.team;\n"
                               "if (position < end) {\nix rest = position;\n");
    for (int axis = form->ndim - 1; axis >= form->kept; axis--)
        peel_index(writer, axis, axis == form->kept);
}

static int open_team_loop(nd_writer *writer, int pass) {
    if (writer->finishing) {
        nd_code_add(&writer->code, "for (ix part = member; part < end; part += A.team) {\n");
        return 1;
    }
    nd_code_add(&writer->code, "for (ix start = first; start < end; start += %d * A.team) {\n",
                writer->form->depth);
    load_and_open_steps(writer, pass, open_team_step);
    writer->position = (nd_value){"position", nd_writer_position_dtype(writer), 1};
    return 1 + STEP_BRACES;
}

/* The place in local memory of the work-item `item`, an expression. */
static nd_partial shared_partial(nd_writer *writer, int i, const char *item) {
    nd_partial shared = nd_writer_accumulator(writer, i);
    shared.value.text = nd_code_phrase(&writer->code, "shared_value%d[%s]", i, item);
    shared.position.text = nd_code_phrase(&writer->code, "shared_position%d[%s]", i, item);
    return shared;
}

static void copy_partial(nd_writer *writer, int i, nd_partial to, nd_partial from) {
    nd_code_add(&writer->code, "%s = %s;\n", to.value.text, from.value.text);
    if (nd_reductions[writer->kernel->nodes[i].op].yields_position)
        nd_code_add(&writer->code, "%s = %s;\n", to.position.text, from.position.text);
}

static void publish(nd_writer *writer, int i) {
    copy_partial(writer, i, shared_partial(writer, i, "item"), nd_writer_accumulator(writer, i));
}

static void merge_neighbour(nd_writer *writer, int i) {
    nd_write_merge(writer, i, shared_partial(writer, i, "item + reach * gap"));
    publish(writer, i);
}

static void take_result(nd_writer *writer, int i) {
    copy_partial(writer, i, nd_writer_accumulator(writer, i),
                 shared_partial(writer, i, "item - member * gap"));
}

/* The last barrier also puts the team's loads of per-row operands before its leader's stores. */
static void join_team(nd_writer *writer, int stage) {
    nd_code *code = &writer->code;
    bool any = false;
    for (int i = 0; i < writer->kernel->node_count; i++)
        any |= nd_node_reduces_at(&writer->kernel->nodes[i], stage);
    if (!any || writer->device->cpu_shapes)
        return;
    nd_writer_each_reduction(writer, stage, publish);
    nd_code_add(code, "int reach = A.team;\n"
                      "do {\nreach /= 2;\nbarrier(CLK_LOCAL_MEM_FENCE);\nif (member < reach) {\n");
    nd_writer_each_reduction(writer, stage, merge_neighbour);
    nd_code_add(code, "}\n} while (reach > 1);\n"
                      "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n");
    nd_writer_each_reduction(writer, stage, take_result);
}

static void declare_shared(nd_writer *writer) {
    nd_code *code = &writer->code;
    int size = nd_ocl_group_limit(writer->device, writer->kernel);
    for (int i = 0; i < writer->kernel->node_count; i++) {
        const nd_node *node = &writer->kernel->nodes[i];
        if (node->kind != ND_NODE_REDUCE)
            continue;
        nd_partial shared = shared_partial(writer, i, nd_code_phrase(code, "%d", size));
        nd_code_add(code, "local %s %s;\n", nd_ocl_type_name(shared.value.dtype),
                    shared.value.text);
        if (nd_reductions[node->op].yields_position)
            nd_code_add(code, "local %s %s;\n", nd_ocl_type_name(shared.position.dtype),
                        shared.position.text);
    }
}

void nd_write_teams(nd_writer *writer) {
    static const nd_row_shape shape = {open_team_loop, join_team, "member == 0 && row < A.rows"};
    const nd_ocl_form *form = writer->form;
    nd_code *code = &writer->code;
    writer->width = 1;
    writer->strip = 0;
    if (!writer->device->cpu_shapes)
        declare_shared(writer);

    /* Members of a team are `gap` work-items apart. Sizes are powers of two. */
    nd_code_add(code, "int item = get_local_id(0);\n"
                      "int team_bits = 31 - clz(A.team);\n"
                      "int teams = (int)get_local_size(0) >> team_bits;\n");
    if (nd_ocl_form_is_across(form))
        nd_code_add(code, "int gap = teams, member = item >> (31 - clz(teams));\n"
                          "ix row = item & (teams - 1);\n");
    else
        nd_code_add(code, "int gap = 1, member = item & (A.team - 1);\n"
                          "ix row = item >> team_bits;\n");
    if (writer->finishing)
        nd_code_add(code, "row += (ix)get_group_id(0) * teams;\n"
                          "ix end = row < A.rows ? A.parts : 0;\n");
    else
        nd_code_add(code, "ix group = get_group_id(0), part = group %% A.parts;\n"
                          "row += group / A.parts * teams;\n"
                          "ix first = part * A.span + member;\n"
                          "ix end = row < A.rows ? min((part + 1) * A.span, A.length) : 0;\n");
    nd_code_add(code, "ix rest = min(row, A.rows - 1);\n");
    for (int place = form->kept - 1; place >= 0; place--)
        peel_index(writer, nd_writer_row_axis(writer, place), place == 0);
    nd_write_row(writer, &shape);
}
