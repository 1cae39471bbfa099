/* The rules of element-wise operations, copies, reductions and products, and those of the host. */
#include "grad/formulas.h"
#include "grad/steps.h"

#define OUTPUT (1U << ND_MOST_INPUTS)

unsigned nd_rule_needs(const nd_call *call, unsigned tracked) {
    unsigned names = 0;
    switch (call->kind) {
    case ND_STEP_APPLY:
        for (int i = 0; i < call->count; i++)
            names |= tracked >> i & 1 ? nd_formula_needs(call->code, i) : 0;
        return (names & ((1U << ND_MAX_ARITY) - 1)) | (names >> ND_NAME_RESULT & 1 ? OUTPUT : 0);
    case ND_STEP_REDUCE:
        if (!tracked || call->code == ND_REDUCE_SUM)
            return 0;
        return call->code == ND_REDUCE_PROD ? 1 : 1 | OUTPUT;
    case ND_STEP_MULTIPLY:
        return (tracked & 1) << 1 | tracked >> 1;
    case ND_STEP_GATHER:
    case ND_STEP_SCATTER:
        return 2;
    case ND_STEP_RULE:
        return (1U << call->count) - 2;
    default:
        return 0;
    }
}

nd_term *nd_term_saved(nd_terms *terms, const nd_step_operand *operand) {
    if (operand->is_number)
        return nd_term_number(terms, operand->number);
    nd_view value = operand->value;
    value.storage = operand->saved->storage;
    return nd_term_of(terms, &value);
}

void nd_rule_give(nd_terms *terms, const nd_step_operand *input, nd_term *gradient) {
    if (!input->source)
        return;
    const nd_view *loop = terms->loop;
    terms->loop = &gradient->view;
    nd_term *place = nd_term_broadcast(terms, nd_term_of(terms, &input->place), terms->loop);
    nd_term *sum =
        nd_term_reduce(terms, ND_REDUCE_SUM, gradient, nd_view_broadcast_axes(&place->view));
    nd_device *device = terms->device;
    terms->device = input->source->device;
    if (terms->status == ND_OK && sum->view.storage->device != terms->device)
        sum = nd_term_dense(terms, &sum->view, sum->view.dtype);
    if (nd_view_size(terms->loop) > 0)
        ND_EMIT(terms, nd_mirror_add(input->source, &place->view, &sum->view));
    terms->device = device;
    terms->loop = loop;
}

static nd_status of_argument(const nd_step *step, int argument, const nd_view *gradient) {
    unsigned needs = nd_formula_needs(step->call.code, argument);
    if (!needs)
        return ND_OK;
    nd_terms terms;
    nd_terms_begin(&terms, step->device, nd_dtype_widened(step->call.dtype), gradient);
    nd_term *names[ND_NAME_COUNT] = {[ND_NAME_GRADIENT] = nd_term_of(&terms, gradient)};
    for (int name = 0; name <= ND_NAME_RESULT; name++) {
        if (!(needs >> name & 1))
            continue;
        names[name] = nd_term_saved(&terms, name == ND_NAME_RESULT ? &step->out : &step->in[name]);
        if (!names[name]->is_number)
            nd_term_broadcast(&terms, names[name], gradient);
    }
    const nd_step_operand *input = &step->in[argument];
    nd_term *place = nd_term_broadcast(&terms, nd_term_of(&terms, &input->place), gradient);
    nd_term *sum = nd_formula_evaluate(&terms, step->call.code, argument, names,
                                       nd_view_broadcast_axes(&place->view));
    if (!sum->is_number) /* which can only be zero */
        ND_EMIT(&terms, nd_mirror_add(input->source, &place->view, &sum->view));
    return nd_terms_end(&terms);
}

/* Sees a term of a reduction's result with the input's shape. */
static nd_term *spread(nd_terms *terms, nd_term *term, nd_axes axes) {
    const nd_view *in = terms->loop;
    for (int axis = in->ndim - 1, own = term->view.ndim - 1; own < axis; axis--) {
        bool reduced = axes >> axis & 1;
        term->shape[axis] = reduced ? 1 : term->shape[own];
        term->strides[axis] = reduced ? 0 : term->strides[own--];
    }
    term->view.ndim = in->ndim;
    return nd_term_broadcast(terms, term, in);
}

#define APPLY(op, a, b) nd_term_apply(terms, ND_OP_##op, a, b, NULL)
#define CHOOSE(a, b, c) nd_term_apply(terms, ND_OP_WHERE, a, b, c)
#define SUM(a) nd_term_reduce(terms, ND_REDUCE_SUM, a, axes)

/* Equal extremes share the gradient evenly. So do NaNs, where one is the result. */
static nd_term *of_extreme(nd_terms *terms, nd_term *g, nd_term *x, nd_term *y, nd_axes axes) {
    nd_term *chosen = APPLY(LOGICAL_OR, APPLY(EQUAL, x, y), APPLY(ISNAN, x, NULL));
    return CHOOSE(chosen, APPLY(DIVIDE, g, SUM(chosen)), nd_term_number(terms, 0));
}

/* The product of the others, without dividing by a zero. Where exactly one of the others is zero it
 * is that element that stands in the product, for the sake of second derivatives. */
static nd_term *of_product(nd_terms *terms, nd_term *g, nd_term *x, nd_axes axes) {
    nd_term *zero = nd_term_number(terms, 0);
    nd_term *one = nd_term_number(terms, 1);
    nd_term *is_zero = APPLY(EQUAL, x, zero);
    nd_term *nonzero = CHOOSE(is_zero, one, x);
    nd_term *zeros = CHOOSE(is_zero, x, zero);
    nd_term *others = APPLY(SUBTRACT, SUM(is_zero), is_zero);
    nd_term *vanishing =
        CHOOSE(APPLY(EQUAL, others, one), APPLY(SUBTRACT, SUM(zeros), zeros), zero);
    nd_term *factor = CHOOSE(APPLY(EQUAL, others, zero), one, vanishing);
    nd_term *product = APPLY(MULTIPLY, g, nd_term_reduce(terms, ND_REDUCE_PROD, nonzero, axes));
    return APPLY(MULTIPLY, APPLY(DIVIDE, product, nonzero), factor);
}

static void of_reduction(nd_terms *terms, const nd_step *step, const nd_view *gradient) {
    const nd_step_operand *input = &step->in[0];
    terms->loop = &input->place;
    nd_axes axes = step->call.axes & (((nd_axes)1 << input->place.ndim) - 1);
    nd_term *g = spread(terms, nd_term_of(terms, gradient), axes);
    if (step->call.code == ND_REDUCE_PROD)
        g = of_product(terms, g, nd_term_saved(terms, input), axes);
    else if (step->call.code != ND_REDUCE_SUM)
        g = of_extreme(terms, g, nd_term_saved(terms, input),
                       spread(terms, nd_term_saved(terms, &step->out), axes), axes);
    nd_rule_give(terms, input, g);
}

static nd_term *transposed(nd_term *term) {
    int last = term->view.ndim - 1;
    int64_t *rows[] = {term->shape, term->strides};
    for (int i = 0; i < 2; i++) {
        int64_t moved = rows[i][last];
        rows[i][last] = rows[i][last - 1];
        rows[i][last - 1] = moved;
    }
    return term;
}

/* A stack of matrices as one tall matrix. */
static nd_term *stacked(nd_terms *terms, const nd_term *given) {
    nd_term *term = nd_term_dense(terms, &given->view, given->view.dtype);
    int64_t columns = term->shape[term->view.ndim - 1];
    term->shape[0] = nd_view_size(&term->view) / columns;
    term->shape[1] = columns;
    term->view.ndim = 2;
    nd_strides_dense(2, term->shape, NULL, nd_dtype_size(term->view.dtype), term->strides);
    return term;
}

/* Gives `input` the product, made in the order in which the input lies, so that it needs no copy.
 * Changes the layout of both terms. */
static void give_product(nd_terms *terms, const nd_step_operand *input, nd_term *a, nd_term *b) {
    const nd_view *place = &input->place;
    int last = place->ndim - 1;
    bool flipped = place->shape[last] > 1 && place->shape[last - 1] > 1 &&
                   nd_abs(place->strides[last]) > nd_abs(place->strides[last - 1]);
    const nd_view *left = flipped ? &transposed(b)->view : &a->view;
    const nd_view *right = flipped ? &transposed(a)->view : &b->view;
    const nd_view *longer = left->ndim > right->ndim ? left : right;
    const nd_view *shorter = longer == left ? right : left;
    int ndim = longer->ndim;
    int64_t shape[ND_MAX_LOOPS];
    for (int axis = 0, added = ndim - shorter->ndim; axis < ndim - 2; axis++)
        shape[axis] = nd_max(longer->shape[axis], axis < added ? 1 : shorter->shape[axis - added]);
    shape[ndim - 2] = left->shape[left->ndim - 2];
    shape[ndim - 1] = right->shape[right->ndim - 1];
    nd_term *product = nd_term_new(terms, terms->dtype, ndim, shape, NULL);
    ND_EMIT(terms, nd_engine_multiply(terms->dtype, left, right, &product->view));
    nd_rule_give(terms, input, flipped ? transposed(product) : product);
}

static void of_matmul(nd_terms *terms, const nd_step *step, const nd_view *gradient) {
    if (step->in[0].source)
        give_product(terms, &step->in[0], nd_term_of(terms, gradient),
                     transposed(nd_term_saved(terms, &step->in[1])));
    if (!step->in[1].source)
        return;
    nd_term *a = nd_term_saved(terms, &step->in[0]);
    nd_term *g = nd_term_of(terms, gradient);
    /* For one matrix that a whole batch was multiplied by, the product itself sums the batch. */
    if (step->in[1].place.ndim == 2 && a->view.ndim > 2) {
        a = stacked(terms, a);
        g = stacked(terms, g);
    }
    give_product(terms, &step->in[1], transposed(a), g);
}

/* The end of an export counts as a write, but a rule's arguments are read-only. */
static void forgive_exports(const nd_storage *storage, uint64_t version) {
    for (nd_link *link = storage ? storage->links : NULL; link; link = link->next)
        if (link->owner && ((nd_track *)link)->version == version)
            ((nd_track *)link)->version = storage->version;
}

static void of_host_rule(nd_terms *terms, const nd_step *step, const nd_view *gradient) {
    const nd_term *arguments[ND_MOST_INPUTS] = {nd_term_of(terms, gradient)};
    uint64_t versions[ND_MOST_INPUTS];
    for (int i = 1; i < step->call.count; i++) {
        arguments[i] = nd_term_saved(terms, &step->in[i]);
        versions[i] = step->in[i].saved->version;
    }
    nd_term *result = NULL;
    ND_EMIT(terms, nd_collector_host.run_rule(step->call.rule, arguments, step->call.count, terms,
                                              &result));
    for (int i = 1; i < step->call.count; i++)
        forgive_exports(arguments[i]->view.storage, versions[i]);
    if (terms->status != ND_OK)
        return;
    terms->device = result->view.storage->device;
    nd_rule_give(terms, &step->in[0], result);
}

nd_status nd_rule_run(const nd_step *step, const nd_view *gradient) {
    bool has_inputs = false;
    for (int i = 0; i < step->call.count; i++)
        has_inputs |= step->in[i].source && nd_view_size(&step->in[i].place) > 0;
    if (!has_inputs || nd_view_size(gradient) == 0)
        return ND_OK;
    if (step->call.kind == ND_STEP_APPLY) {
        for (int i = 0; i < step->call.count; i++)
            if (step->in[i].source)
                ND_TRY(of_argument(step, i, gradient));
        return ND_OK;
    }
    nd_terms terms;
    nd_terms_begin(&terms, step->device, nd_dtype_widened(step->call.dtype), gradient);
    if (step->call.kind == ND_STEP_COPY)
        nd_rule_give(&terms, &step->in[0], nd_term_of(&terms, gradient));
    else if (step->call.kind == ND_STEP_REDUCE)
        of_reduction(&terms, step, gradient);
    else if (step->call.kind == ND_STEP_MULTIPLY)
        of_matmul(&terms, step, gradient);
    else if (step->call.kind == ND_STEP_GATHER)
        nd_rule_gather(&terms, step, gradient);
    else
        of_host_rule(&terms, step, gradient);
    return nd_terms_end(&terms);
}
