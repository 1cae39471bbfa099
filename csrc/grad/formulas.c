/* Each derivative is parsed once, into a tree of the table's own operations. */
#include "grad/formulas.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define MOST_NODES 1024

typedef struct node {
    enum { NUMBER, NAME, OPERATION } kind;
    int code; /* the name, or the nd_opcode */
    double number;
    unsigned needs;
    const struct node *operands[ND_MAX_ARITY];
} node;

static const char *const texts[ND_OP_COUNT] = {
#define ND_OP(id, name, numpy_name, arity, rule, cost, b, i, f, c, ...) #__VA_ARGS__,
#include "model/ops.def"
};

static const node *formulas[ND_OP_COUNT][ND_MAX_ARITY];
static node nodes[MOST_NODES];

typedef struct {
    const char *text;
    int count; /* of nodes */
    bool failed;
} parser;

/* From the loosest to the tightest, with each operator before those that are its prefixes. */
static const struct {
    const char *text;
    int level;
    nd_opcode op;
} operators[] = {
    {"||", 0, ND_OP_LOGICAL_OR},    {"&&", 1, ND_OP_LOGICAL_AND}, {"==", 2, ND_OP_EQUAL},
    {"!=", 2, ND_OP_NOT_EQUAL},     {"<=", 2, ND_OP_LESS_EQUAL},  {"<", 2, ND_OP_LESS},
    {">=", 2, ND_OP_GREATER_EQUAL}, {">", 2, ND_OP_GREATER},      {"+", 3, ND_OP_ADD},
    {"-", 3, ND_OP_SUBTRACT},       {"*", 4, ND_OP_MULTIPLY},     {"/", 4, ND_OP_DIVIDE},
};

static bool accept(parser *p, const char *token) {
    p->text += strspn(p->text, " ");
    size_t length = strlen(token);
    if (strncmp(p->text, token, length) != 0 || (isalpha(*token) && isalnum(p->text[length])))
        return false;
    p->text += length;
    return true;
}

static void expect(parser *p, const char *token) {
    p->failed |= !accept(p, token);
}

static const node *add_node(parser *p, node made) {
    for (int i = 0; i < ND_MAX_ARITY; i++)
        made.needs |= made.operands[i] ? made.operands[i]->needs : 0;
    p->failed |= p->count == MOST_NODES - 1;
    nodes[p->count] = made;
    p->count += !p->failed;
    return &nodes[p->count - !p->failed];
}

static const node *parse_choice(parser *p);

static const node *parse_call(parser *p) {
    size_t length = strcspn(p->text, "(");
    node call = {.kind = OPERATION};
    while (call.code < ND_OP_COUNT &&
           !(strlen(nd_ops[call.code].name) == length && accept(p, nd_ops[call.code].name)))
        call.code++;
    p->failed |= call.code == ND_OP_COUNT;
    for (int i = 0; !p->failed && i < nd_ops[call.code].arity; i++) {
        expect(p, i ? "," : "(");
        call.operands[i] = parse_choice(p);
    }
    expect(p, ")");
    return add_node(p, call);
}

static const node *parse_operand(parser *p) {
    static const char *const names[ND_NAME_COUNT] = {"a", "b", "c", "y", "g"};
    if (accept(p, "-"))
        return add_node(p, (node){OPERATION, ND_OP_NEGATIVE, .operands = {parse_operand(p)}});
    if (accept(p, "(")) {
        const node *inner = parse_choice(p);
        expect(p, ")");
        return inner;
    }
    if (accept(p, "pi"))
        return add_node(p, (node){NUMBER, .number = M_PI});
    for (int name = 0; name < ND_NAME_COUNT; name++)
        if (accept(p, names[name]))
            return add_node(p, (node){NAME, name, .needs = 1U << name});
    if (!isdigit(*p->text))
        return parse_call(p);
    double number = 0;
    while (isdigit(*p->text))
        number = 10 * number + (*p->text++ - '0');
    return add_node(p, (node){NUMBER, .number = number});
}

static const node *parse_operators(parser *p, int level) {
    const node *left = parse_operand(p);
    for (int i = 0; i < ND_COUNT(operators) && !p->failed; i++) {
        if (operators[i].level < level || !accept(p, operators[i].text))
            continue;
        const node *right = parse_operators(p, operators[i].level + 1);
        left = add_node(p, (node){OPERATION, operators[i].op, .operands = {left, right}});
        i = -1;
    }
    return left;
}

static const node *parse_choice(parser *p) {
    const node *condition = parse_operators(p, 0);
    if (!accept(p, "?"))
        return condition;
    const node *chosen = parse_choice(p);
    expect(p, ":");
    return add_node(
        p, (node){OPERATION, ND_OP_WHERE, .operands = {condition, chosen, parse_choice(p)}});
}

nd_status nd_formulas_start(void) {
    parser p = {0};
    for (int op = 0; op < ND_OP_COUNT; op++) {
        p.text = texts[op];
        if (!accept(&p, "D"))
            continue;
        for (int i = 0; i < nd_ops[op].arity; i++) {
            expect(&p, i ? "," : "(");
            formulas[op][i] = parse_choice(&p);
        }
        expect(&p, ")");
        if (p.failed)
            return nd_fail(ND_ERR_GRADIENT, "cannot read the derivative of %s: %s", nd_ops[op].name,
                           texts[op]);
    }
    return ND_OK;
}

bool nd_formula_exists(nd_opcode op) {
    return formulas[op][0];
}

unsigned nd_formula_needs(nd_opcode op, int argument) {
    return formulas[op][argument]->needs;
}

/* Whether the value is the same all along these axes. */
static bool is_constant_along(const node *self, nd_term *const *names, nd_axes axes) {
    for (int name = 0; name < ND_NAME_COUNT; name++)
        if (self->needs >> name & 1 && !names[name]->is_number &&
            axes & ~nd_view_broadcast_axes(&names[name]->view))
            return false;
    return true;
}

/* Sums as early as it can: signs, and factors that are the same in each addend, are applied to the
 * sum and not to every element. */
static nd_term *evaluate(nd_terms *terms, const node *self, nd_term *const *names, nd_axes axes) {
    if (self->kind == NUMBER)
        return nd_term_number(terms, self->number);
    if (self->kind == NAME)
        return nd_term_reduce(terms, ND_REDUCE_SUM, names[self->code], axes);
    const node *const *operands = self->operands;
    bool scales = self->code == ND_OP_MULTIPLY || self->code == ND_OP_DIVIDE;
    bool passes =
        self->code == ND_OP_NEGATIVE || (scales && operands[0]->needs >> ND_NAME_GRADIENT & 1 &&
                                         is_constant_along(operands[1], names, axes));
    nd_term *values[ND_MAX_ARITY] = {evaluate(terms, operands[0], names, passes ? axes : 0)};
    /* A choice that is known already, unless it is of a number, which cannot be summed. */
    if (self->code == ND_OP_WHERE && values[0]->is_number) {
        const node *chosen = operands[values[0]->number != 0 ? 1 : 2];
        if (chosen->needs >> ND_NAME_GRADIENT & 1)
            return evaluate(terms, chosen, names, axes);
    }
    for (int i = 1; i < nd_ops[self->code].arity; i++)
        values[i] = evaluate(terms, operands[i], names, 0);
    nd_term *result = nd_term_apply(terms, self->code, values[0], values[1], values[2]);
    return passes ? result : nd_term_reduce(terms, ND_REDUCE_SUM, result, axes);
}

nd_term *nd_formula_evaluate(nd_terms *terms, nd_opcode op, int argument, nd_term *const *names,
                             nd_axes axes) {
    return evaluate(terms, formulas[op][argument], names, axes);
}
