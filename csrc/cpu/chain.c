/* Joins consecutive steps of cheap real arithmetic into chains.
 *
 * A chain takes a few vectors at a time through all of its steps, holding the running value in the
 * processor's registers. That saves most stores, and reads all operands from memory side by side.
 * The end of a tile that does not fill those vectors is done by going over some elements again, or,
 * where that would change the result, by the steps themselves.
 *
 * A comparison can join only with the one `where` that uses it, since a chain's truth values are as
 * wide as its numbers. */
#include "cpu/program.h"

typedef struct {
    uint8_t code;
    uint8_t swapped; /* the code for when the second argument is the one that is held */
} link_codes;

static const link_codes codes[ND_OP_COUNT + 1] = {
    [ND_OP_ADD] = {ND_LINK_ADD, ND_LINK_ADD},
    [ND_OP_SUBTRACT] = {ND_LINK_SUBTRACT, ND_LINK_SUBTRACT_FROM},
    [ND_OP_MULTIPLY] = {ND_LINK_MULTIPLY, ND_LINK_MULTIPLY},
    [ND_OP_DIVIDE] = {ND_LINK_DIVIDE, ND_LINK_DIVIDE_INTO},
    [ND_OP_MAXIMUM] = {ND_LINK_MAXIMUM, ND_LINK_NONE},
    [ND_OP_MINIMUM] = {ND_LINK_MINIMUM, ND_LINK_NONE},
    [ND_OP_EQUAL] = {ND_LINK_EQUAL, ND_LINK_EQUAL},
    [ND_OP_NOT_EQUAL] = {ND_LINK_NOT_EQUAL, ND_LINK_NOT_EQUAL},
    [ND_OP_LESS] = {ND_LINK_LESS, ND_LINK_GREATER},
    [ND_OP_LESS_EQUAL] = {ND_LINK_LESS_EQUAL, ND_LINK_GREATER_EQUAL},
    [ND_OP_GREATER] = {ND_LINK_GREATER, ND_LINK_LESS},
    [ND_OP_GREATER_EQUAL] = {ND_LINK_GREATER_EQUAL, ND_LINK_LESS_EQUAL},
    [ND_OP_NEGATIVE] = {ND_LINK_NEGATIVE, ND_LINK_NONE},
    [ND_OP_ABS] = {ND_LINK_ABS, ND_LINK_NONE},
    [ND_OP_SQUARE] = {ND_LINK_SQUARE, ND_LINK_NONE},
    [ND_OP_ABS_SQUARED] = {ND_LINK_SQUARE, ND_LINK_NONE},
    [ND_OP_SQRT] = {ND_LINK_SQRT, ND_LINK_NONE},
    [ND_OP_RECIPROCAL] = {ND_LINK_RECIPROCAL, ND_LINK_NONE},
    [ND_OP_WHERE] = {ND_LINK_WHERE, ND_LINK_NONE},
};

static bool is_elided(const nd_step *step) {
    return step->depends == 0;
}

static bool compares(const nd_step *step) {
    return step->op != ND_OP_COUNT && nd_ops[step->op].rule == ND_RULE_COMPARE;
}

static bool can_join(const nd_step *step, const nd_step *head, nd_axes moving) {
    link_codes known = codes[step->op];
    return known.code != ND_LINK_NONE && (known.swapped != ND_LINK_NONE || !(step->uniform & 1)) &&
           nd_dtype_kind(step->dtype) == ND_KIND_FLOAT && step->dtype == head->dtype &&
           step->form == head->form && !((step->depends ^ head->depends) & moving);
}

static bool stays_within(const nd_value *value, int end) {
    return value->place == ND_PLACE_REGISTER && !value->lasting && value->last_reader < end;
}

/* Whether the step makes or uses a truth value that would have to be a byte. */
static bool needs_bytes(const nd_program *program, int index, int first, int end) {
    const nd_step *step = &program->steps[index];
    if (step->op != ND_OP_WHERE && !compares(step))
        return false;
    const nd_value *truth = &program->values[compares(step) ? step->out : step->args[0]];
    return truth->maker < first || !compares(&program->steps[truth->maker]) ||
           truth->readers != 1 || !stays_within(truth, end) ||
           program->steps[truth->last_reader].op != ND_OP_WHERE;
}

static int find_end(const nd_program *program, int first, int limit, nd_axes moving) {
    const nd_step *steps = program->steps;
    int end = first;
    while (end < limit && (can_join(&steps[end], &steps[first], moving) ||
                           (end > first && is_elided(&steps[end]))))
        end++;
    /* Shortening the chain can part an earlier comparison from its use. */
    for (int i = end - 1; i >= first; i--)
        if (needs_bytes(program, i, first, end))
            end = i;
    return end;
}

static int follows(const nd_program *program, int value) {
    return program->values[value].brief || program->values[value].form == 0 ? 0 : -1;
}

static nd_chain_link *add_link(nd_program *program, int code, bool loads, int first, int other,
                               int out) {
    nd_chain_link *link = &program->links[program->link_count++];
    *link = (nd_chain_link){
        .entry = ND_LINK_ENTRY(code, program->values[other].form == 0, loads),
        .first = nd_program_address(program, first),
        .first_follows = follows(program, first),
        .other = nd_program_address(program, other),
        .other_follows = follows(program, other),
        .out = nd_program_address(program, out),
        .out_follows = follows(program, out),
        .saves = !program->values[out].streams,
    };
    return link;
}

static bool is_read_once_within(const nd_value *value) {
    return value->brief && value->readers == 1;
}

/* The code of one link that does both steps to the value `held`, if there is one. */
static int code_with_product(const nd_program *program, const nd_step *step, const nd_step *next,
                             int held) {
    if ((step->op != ND_OP_MULTIPLY && step->op != ND_OP_SQUARE) ||
        !is_read_once_within(&program->values[step->out]))
        return ND_LINK_NONE;
    bool in_order = next->args[0] == held && next->args[1] == step->out;
    bool reversed = next->args[1] == held && next->args[0] == step->out;
    if (next->op == ND_OP_ADD && (in_order || reversed))
        return ND_LINK_ADD_PRODUCT;
    return next->op == ND_OP_SUBTRACT && in_order ? ND_LINK_SUBTRACT_PRODUCT : ND_LINK_NONE;
}

/* Links `step`, or that and the next, given what the link `before` leaves held. Returns the last
 * step that it took in. */
static const nd_step *link_step(nd_program *program, const nd_step *step, const nd_step *end,
                                int held, nd_chain_link **before) {
    int code = step + 1 < end ? code_with_product(program, step, step + 1, held) : ND_LINK_NONE;
    bool adds_product = code != ND_LINK_NONE;
    link_codes known = codes[step->op];
    bool swaps = step->uniform & 1 ||
                 (known.swapped != ND_LINK_NONE && step->args[0] != held && step->args[1] == held);
    int first = step->args[swaps], other = step->args[!swaps];
    bool loads = !adds_product && first != held;
    if (!adds_product)
        code = swaps ? known.swapped : known.code;
    if (!loads && *before && is_read_once_within(&program->values[held]))
        (*before)->saves = false;
    step += adds_product;
    *before = add_link(program, code, loads, first, other, step->out);
    if (code == ND_LINK_WHERE)
        add_link(program, code, false, first, step->args[2], step->out);
    if (program->values[step->out].streams)
        add_link(program, ND_LINK_STREAM, false, first, first, step->out);
    return step;
}

static void make_chain(nd_program *program, int first, int end) {
    nd_step *head = &program->steps[first];
    const nd_step *past = &program->steps[end];
    head->chain_steps = end - first;
    head->first_link = program->link_count;
    head->repeatable = true;
    for (const nd_step *step = head; step < past; step++) {
        nd_value *out = &program->values[step->out];
        out->brief = stays_within(out, end);
        if (out->place == ND_PLACE_OPERAND && program->kernel->operands[out->home].loaded)
            head->repeatable = false;
    }
    int held = -1;
    nd_chain_link *before = NULL;
    for (const nd_step *step = head; step < past; step++) {
        if (is_elided(step))
            continue;
        step = link_step(program, step, past, held, &before);
        held = step->out;
    }
    program->links[program->link_count++] =
        (nd_chain_link){.entry = ND_LINK_ENTRY(ND_LINK_END, 0, 0)};
}

void nd_program_chain(nd_program *program, int segment, nd_axes moving) {
    int limit = program->segments[segment + 1];
    for (int first = program->segments[segment]; first < limit;) {
        const nd_step *head = &program->steps[first];
        int size = nd_dtype_size(head->dtype);
        bool fills_vectors =
            nd_program_count(program, head->form) * size >= nd_loops_short_chain_bytes();
        int end = fills_vectors ? find_end(program, first, limit, moving) : first;
        if (end > first)
            make_chain(program, first, end);
        first = (int)nd_max(end, first + 1);
    }
}
