/* From a kernel's nodes to steps and values.
 *
 * A dense operand is read where it lies, at any time, so an operand that is both loaded and stored
 * is stored at the very end of the last segment that could read it. */
#include "cpu/program.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "model/scalar.h"

#define NONE UINT16_MAX
#define SHORTEST_COPIED_ROW 12
#define WORTH_KEEPING 8 /* the cost of an operation that a later pass had better not repeat */

typedef struct {
    nd_program *program;
    const nd_kernel *kernel;
    nd_axes all_axes, kept_axes;
    int segment;
    int64_t row_bytes;
    /* By node: its value, and that value spread to the form of a whole tile. */
    uint16_t values[ND_MAX_NODES], spreads[ND_MAX_NODES];
} translator;

static int add_value(translator *t, nd_place place, int home, nd_axes depends, int form, int size) {
    t->program->values[t->program->value_count] = (nd_value){
        .depends = depends | ND_AXIS_FRESH,
        .maker = -1,
        .last_reader = -1,
        .home = home,
        .place = place,
        .form = form,
        .size = size,
        .segment = t->segment,
    };
    return t->program->value_count++;
}

static nd_step *add_step(translator *t, nd_step_kind kind, nd_axes depends, int form, int first) {
    nd_step *step = &t->program->steps[t->program->step_count++];
    *step = (nd_step){
        .depends = depends | ND_AXIS_FRESH,
        .kind = kind,
        .form = form,
        .arity = 1,
        .op = ND_OP_COUNT,
        .args = {first, first, first},
    };
    return step;
}

static int add_result(translator *t, nd_step *step, int form, int size) {
    step->out = add_value(t, ND_PLACE_REGISTER, 0, step->depends, form, size);
    t->program->values[step->out].maker = (int)(step - t->program->steps);
    return step->out;
}

/* Sets the steps at which the operand lies, and tells whether that is densely. A form with one axis
 * is one row, whichever axis that is. */
static bool find_steps(const translator *t, int slot, int form, int64_t *down, int64_t *across) {
    const nd_tiling *tiling = &t->program->tiling;
    const nd_operand *operand = &t->kernel->operands[slot];
    int size = nd_dtype_size(operand->dtype);
    *down = 0;
    *across = size;
    if (form == 0)
        return true;
    *across = operand->strides[form == ND_FORM_DOWN ? tiling->down : tiling->across];
    if (form != (ND_FORM_DOWN | ND_FORM_ACROSS))
        return *across == size;
    *down = operand->strides[tiling->down];
    return tiling->counts[tiling->across] == 1 &&
           nd_patch_is_dense(tiling->height, tiling->width, *down, *across, size);
}

static int gather(translator *t, int slot, nd_step_kind kind) {
    const nd_value *operand = &t->program->values[slot];
    nd_step *step = add_step(t, kind, operand->depends, operand->form, slot);
    find_steps(t, slot, operand->form, &step->down, &step->across);
    step->move = nd_loops_for_size(operand->size)->gather;
    t->program->cost += 2;
    return add_result(t, step, operand->form, operand->size);
}

static int cast(translator *t, int from, nd_dtype from_dtype, nd_dtype dtype) {
    const nd_value *value = &t->program->values[from];
    nd_step *step = add_step(t, ND_STEP_MAP, value->depends, value->form, from);
    step->map = nd_cpu_loops.cast[from_dtype][dtype];
    t->program->cost += nd_dtype_is_half(from_dtype) || nd_dtype_is_half(dtype) ? 6 : 2;
    return add_result(t, step, value->form, nd_dtype_size(dtype));
}

static int load(translator *t, const nd_node *node) {
    int64_t down, across;
    bool dense = find_steps(t, node->slot, t->program->values[node->slot].form, &down, &across);
    int value = dense ? node->slot : gather(t, node->slot, ND_STEP_GATHER);
    t->program->cost += 2;
    return value;
}

/* A leaf or a cast is made when it is first used, so that it does not hold a register before.
 * Recursion goes through casts only, of which an expression has a bounded number. */
static int value_of(translator *t, int index) {
    const nd_node *node = &t->kernel->nodes[index];
    if (t->values[index] != NONE)
        return t->values[index];
    if (node->kind == ND_NODE_SCALAR)
        t->values[index] =
            add_value(t, ND_PLACE_SCALAR, node->slot, 0, 0, nd_dtype_size(node->dtype));
    else if (node->kind == ND_NODE_INDEX)
        t->values[index] = gather(t, node->slot, ND_STEP_INDEX);
    else if (node->kind == ND_NODE_CAST)
        t->values[index] =
            cast(t, value_of(t, node->args[0]), t->kernel->nodes[node->args[0]].dtype, node->dtype);
    else
        t->values[index] = load(t, node);
    return t->values[index];
}

static int value_in_form(translator *t, int index, int form) {
    int from = value_of(t, index);
    const nd_value *value = &t->program->values[from];
    if (value->form == form)
        return from;
    if (t->spreads[index] != NONE && t->program->values[t->spreads[index]].form == form)
        return t->spreads[index];
    bool repeats_rows = value->form == ND_FORM_ACROSS;
    nd_step *step =
        add_step(t, repeats_rows ? ND_STEP_GATHER : ND_STEP_SPREAD, value->depends, form, from);
    const nd_move_loops *loops = nd_loops_for_size(value->size);
    step->move = repeats_rows ? loops->gather : loops->spread;
    step->down = value->form == ND_FORM_DOWN ? value->size : 0;
    step->across = repeats_rows ? value->size : 0;
    t->program->cost++;
    return t->spreads[index] = add_result(t, step, form, value->size);
}

static int look_up(translator *t, const nd_node *node) {
    int offsets = value_of(t, node->args[0]);
    const nd_value *table = &t->program->values[node->slot];
    nd_axes depends = table->depends | t->program->values[offsets].depends;
    int form = nd_program_form(t->program, depends);
    int offsets_form = t->program->values[offsets].form;
    bool by_rows = offsets_form == 0 || (offsets_form == ND_FORM_DOWN && form != ND_FORM_DOWN &&
                                         t->program->tiling.width >= SHORTEST_COPIED_ROW);
    if (!by_rows)
        offsets = value_in_form(t, node->args[0], form);
    nd_step *step =
        add_step(t, by_rows ? ND_STEP_LOOK_UP_ROWS : ND_STEP_LOOK_UP, depends, form, node->slot);
    step->args[step->arity++] = offsets;
    step->uniform = offsets_form == 0 ? 2 : 0;
    step->moves = nd_loops_for_size(table->size);
    find_steps(t, node->slot, form, &step->down, &step->across);
    t->program->cost += by_rows ? 3 : 10;
    return add_result(t, step, form, table->size);
}

/* Multiplying is faster, and gives the same bits where the divisor is a power of two. */
static void avoid_division(translator *t, nd_step *step) {
    const nd_value *divisor = &t->program->values[step->args[1]];
    if (divisor->place != ND_PLACE_SCALAR || nd_dtype_kind(step->dtype) != ND_KIND_FLOAT)
        return;
    int exponent;
    double value = nd_scalar_to_double(step->dtype, t->kernel->scalars[divisor->home]);
    if (fabs(frexp(value, &exponent)) != 0.5 || nd_abs(exponent) > FLT_MAX_EXP - 2)
        return;
    t->program->reciprocals[divisor->home] = nd_scalar_from_double(step->dtype, 1 / value);
    step->op = ND_OP_MULTIPLY;
    step->args[1] = add_value(t, ND_PLACE_RECIPROCAL, divisor->home, 0, 0, divisor->size);
}

/* A step that runs a loop, which the caller sets, on the arguments of the node. */
static nd_step *add_map(translator *t, const nd_node *node) {
    nd_axes depends = 0;
    for (int i = 0; i < node->arity; i++)
        depends |= t->program->values[value_of(t, node->args[i])].depends;
    int form = nd_program_form(t->program, depends);
    int args[ND_MAX_ARITY] = {0};
    unsigned uniform = 0;
    for (int i = 0; i < node->arity; i++) {
        args[i] = t->values[node->args[i]];
        /* No vector loop takes a single condition. */
        bool is_condition = node->arity == 3 && i == 0;
        if (form != 0 && t->program->values[args[i]].form == 0 && !is_condition)
            uniform |= 1U << i;
        else
            args[i] = value_in_form(t, node->args[i], form);
    }
    nd_step *step = add_step(t, ND_STEP_MAP, depends, form, args[0]);
    for (int i = 1; i < node->arity; i++)
        step->args[i] = args[i];
    step->arity = node->arity;
    step->uniform = uniform;
    return step;
}

static int apply(translator *t, const nd_node *node) {
    nd_step *step = add_map(t, node);
    int form = step->form;
    step->op = node->op;
    step->dtype = t->kernel->nodes[node->args[node->arity - 1]].dtype;
    if (step->op == ND_OP_DIVIDE)
        avoid_division(t, step);
    step->map = nd_loops_for_op(step->op, step->dtype);
    if (form != 0)
        t->program->cost += nd_ops[node->op].cost * (nd_dtype_is_complex(step->dtype) ? 3 : 1);
    return add_result(t, step, form, nd_dtype_size(node->dtype));
}

/* A source is told where its positions lie, so that they are never written out. */
static nd_step *add_source(translator *t, const nd_node *node) {
    int slot = t->kernel->nodes[node->args[0]].slot;
    const nd_value *positions = &t->program->values[slot];
    nd_step *step = add_step(t, ND_STEP_SOURCE, positions->depends, positions->form, slot);
    for (; step->arity < node->arity; step->arity++)
        step->args[step->arity] = value_of(t, node->args[step->arity]);
    find_steps(t, slot, step->form, &step->down, &step->across);
    step->source = nd_loops_for_source(node->op, node->dtype);
    return step;
}

static int draw(translator *t, const nd_node *node) {
    nd_step *step = nd_draw_is_source(node->op) ? add_source(t, node) : add_map(t, node);
    if (step->kind == ND_STEP_MAP)
        step->map = nd_loops_for_sampler(node->op);
    t->program->cost += step->form ? 2 * nd_node_cost(node) : 0;
    return add_result(t, step, step->form, nd_dtype_size(node->dtype));
}

static int fold(translator *t, const nd_node *node, int in, const nd_reduction_loops *loops) {
    const nd_value *value = &t->program->values[in];
    int form = nd_program_form(t->program, t->kept_axes);
    nd_step *step = add_step(t, ND_STEP_FOLD, t->kept_axes, value->form, in);
    step->reduce = loops;
    bool yields_position = nd_reductions[node->op].yields_position;
    int folds =
        add_result(t, step, form, yields_position ? value->size : nd_dtype_size(node->dtype));
    if (!yields_position)
        return folds;
    step = add_step(t, ND_STEP_SEEK, t->kept_axes, value->form, in);
    step->reduce = loops;
    step->args[step->arity++] = folds;
    return add_result(t, step, form, sizeof(int64_t));
}

static int reduce(translator *t, const nd_node *node) {
    nd_program *program = t->program;
    const nd_reduction_info *info = &nd_reductions[node->op];
    nd_dtype dtype = t->kernel->nodes[node->args[0]].dtype;
    const nd_typed_loops *typed = nd_cpu_loops.typed[dtype];
    bool counts = nd_node_counts(t->kernel, node) && program->tiling.across >= t->kernel->kept;
    const nd_reduction_loops *loops = counts ? &typed->count : &typed->reduce[node->op];
    int form = nd_program_form(program, t->all_axes);
    int in = value_in_form(t, (counts ? &t->kernel->nodes[node->args[0]] : node)->args[0], form);
    if (dtype == ND_BOOL && info->yields_position)
        in = cast(t, in, ND_UINT8, ND_BOOL);
    program->cost += info->yields_position ? 4 : 2;
    if (program->tiling.whole_rows)
        return fold(t, node, in, loops);

    int total = program->total_count++;
    add_step(t, ND_STEP_ACCUMULATE, t->all_axes, form, in)->total = total;
    program->totals[total] = (nd_total){
        .loops = loops,
        .combine = nd_loops_for_op(info->combine, dtype),
        .identity = nd_reduction_identity(node->op, dtype),
        .size = nd_dtype_size(dtype),
        .pass = node->stage - 1,
        .value = add_value(t, ND_PLACE_TOTAL, total, t->kept_axes,
                           nd_program_form(program, t->kept_axes), nd_dtype_size(node->dtype)),
        .yields_position = info->yields_position,
        .pairwise = info->combine == ND_OP_ADD && nd_dtype_is_inexact(dtype),
    };
    return program->totals[total].value;
}

static int stored_value(translator *t, const nd_node *node) {
    int from = value_in_form(t, node->args[0], t->program->values[node->slot].form);
    /* Another store might overwrite the source first. */
    if (from < t->kernel->operand_count && t->kernel->operands[from].stored)
        return gather(t, from, ND_STEP_GATHER);
    return from;
}

static void store(translator *t, const nd_node *node, int from) {
    const nd_value *target = &t->program->values[node->slot];
    nd_step *step = add_step(t, ND_STEP_STORE, t->all_axes, target->form, from);
    step->out = node->slot;
    step->move = nd_loops_for_size(target->size)->scatter;
    step->dense = find_steps(t, node->slot, target->form, &step->down, &step->across);
    t->program->cost += 2;
}

static void translate_segment(translator *t, const bool *wanted) {
    const nd_kernel *kernel = t->kernel;
    const nd_node *late[ND_MAX_OPERANDS];
    int sources[ND_MAX_OPERANDS];
    int late_count = 0;
    memset(t->spreads, 0xff, kernel->node_count * sizeof *t->spreads);
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        if (wanted && !wanted[i])
            continue;
        if (node->kind == ND_NODE_APPLY) {
            t->values[i] = apply(t, node);
        } else if (node->kind == ND_NODE_DRAW) {
            t->values[i] = draw(t, node);
        } else if (node->kind == ND_NODE_GATHER) {
            t->values[i] = look_up(t, node);
        } else if (node->kind == ND_NODE_REDUCE) {
            t->values[i] = reduce(t, node);
        } else if (node->kind == ND_NODE_STORE && kernel->operands[node->slot].loaded) {
            sources[late_count] = stored_value(t, node);
            late[late_count++] = node;
        } else if (node->kind == ND_NODE_STORE) {
            store(t, node, stored_value(t, node));
        } else if (wanted && node->per_row) {
            value_of(t, i);
        }
    }
    for (int i = 0; i < late_count; i++)
        store(t, late[i], sources[i]);
    t->program->segments[++t->segment] = t->program->step_count;
}

/* The segment that must evaluate the node; -1 if any pass does that needs it. */
static int segment_of(const translator *t, const nd_node *node) {
    int passes = t->program->passes;
    if (node->kind == ND_NODE_REDUCE)
        return 2 * node->stage - 1;
    if (node->kind != ND_NODE_STORE)
        return node->per_row ? 2 * node->stage : -1;
    if (node->per_row)
        return 2 * passes;
    return 2 * (t->kernel->operands[node->slot].loaded ? passes - 1 : node->stage) + 1;
}

/* Whether the value that an earlier pass made of this node is still there, or can be made to be. */
static bool keep_for_later(translator *t, int index) {
    nd_program *program = t->program;
    const nd_node *node = &t->kernel->nodes[index];
    if (t->values[index] == NONE || nd_node_cost(node) == 0)
        return false;
    nd_value *value = &program->values[t->values[index]];
    if (value->place == ND_PLACE_ROW)
        return true;
    int64_t bytes =
        nd_program_pitch(program, value->form, value->size) * program->tiling.tiles_per_block;
    bool made_on_every_tile = ((value->depends | t->kept_axes) & t->all_axes) == t->all_axes;
    if (nd_node_cost(node) < WORTH_KEEPING || !made_on_every_tile || bytes > t->row_bytes)
        return false;
    t->row_bytes -= bytes;
    value->place = ND_PLACE_ROW;
    program->row_values[program->row_value_count++] = t->values[index];
    return true;
}

static void choose_nodes(translator *t, bool *wanted) {
    const nd_kernel *kernel = t->kernel;
    for (int i = 0; i < kernel->node_count; i++)
        wanted[i] = segment_of(t, &kernel->nodes[i]) == t->segment;
    for (int i = kernel->node_count - 1; i >= 0; i--) {
        const nd_node *node = &kernel->nodes[i];
        for (int k = 0; wanted[i] && k < node->arity; k++) {
            int arg = node->args[k];
            if (!kernel->nodes[arg].per_row && !wanted[arg] && !keep_for_later(t, arg)) {
                wanted[arg] = true;
                t->values[arg] = NONE;
            }
        }
    }
}

static void add_operands(translator *t) {
    for (int i = 0; i < t->kernel->operand_count; i++) {
        const nd_operand *operand = &t->kernel->operands[i];
        nd_axes depends = 0;
        for (int axis = 0; axis < t->kernel->ndim; axis++)
            depends |= (nd_axes)(operand->strides[axis] != 0) << axis;
        int size = operand->block ? nd_dtype_size(operand->dtype) : (int)sizeof(int64_t);
        add_value(t, ND_PLACE_OPERAND, i, depends, nd_program_form(t->program, depends), size);
        t->program->values[i].streams = t->program->tiling.streamed >> i & 1;
    }
}

void nd_program_translate(nd_program *program, int64_t row_bytes) {
    const nd_kernel *kernel = program->kernel;
    translator t;
    t.program = program;
    t.kernel = kernel;
    t.all_axes = nd_axes_between(0, kernel->ndim);
    t.kept_axes = nd_axes_between(0, kernel->kept);
    t.segment = 0;
    t.row_bytes = row_bytes;
    memset(t.values, 0xff, kernel->node_count * sizeof *t.values);
    program->step_count = program->value_count = program->total_count = 0;
    program->row_value_count = program->passes = program->segments[0] = 0;
    program->cost = 0;
    add_operands(&t);
    if (program->tiling.whole_rows) {
        translate_segment(&t, NULL);
        return;
    }
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        program->passes = (int)nd_max(program->passes, node->stage + !node->per_row);
    }
    while (t.segment <= 2 * program->passes) {
        bool wanted[ND_MAX_NODES];
        choose_nodes(&t, wanted);
        translate_segment(&t, wanted);
    }
}
