/* The backward pass. It looks at every step before it emits anything, and adds to the totals only
 * at the end, so a pass that is refused changes no gradient. */
#include "grad/steps.h"

#include "model/scalar.h"

static nd_status check_saved(const nd_step *step, const nd_step_operand *operand) {
    const nd_saved *saved = operand->saved;
    if (!saved ||
        (saved->version == saved->storage->version && !nd_storage_is_shared(saved->storage)))
        return ND_OK;
    char text[ND_SHAPE_TEXT];
    return nd_fail(ND_ERR_GRADIENT,
                   "the gradient of %s needs its %s, a %s array of shape %s, whose memory was "
                   "overwritten before backward(). Write to a copy, or use an operation that is "
                   "not in place",
                   nd_call_name(&step->call), operand == &step->out ? "result" : "operand",
                   nd_dtypes[operand->place.dtype].name,
                   nd_shape_text(operand->place.ndim, operand->place.shape, text));
}

static nd_status fail_unreached(void) {
    return nd_fail(ND_ERR_GRADIENT,
                   "the result does not depend on any marked array: set requires_grad = True "
                   "first, and compute the result inside the GradientCollector's block");
}

/* Marks the steps that `first` depends on. */
static nd_status survey(const nd_collector *collector, nd_step *first) {
    bool found = false;
    first->reached = true;
    for (nd_step *step = first; step; step = step->older) {
        if (!step->reached)
            continue;
        if (step->changes_mark)
            return nd_fail(ND_ERR_GRADIENT,
                           "a marked array was overwritten inside the GradientCollector and then "
                           "used, so it is unclear which of its values the gradient is for. Write "
                           "to a copy, or update it after the block");
        for (int i = 0; i <= step->call.count; i++) {
            const nd_step_operand *operand = i < step->call.count ? &step->in[i] : &step->out;
            ND_TRY(check_saved(step, operand));
            if (operand->source)
                operand->source->reached = true;
        }
        const nd_storage *storage = step->track ? step->track->link.storage : NULL;
        found |= storage && (collector->watches || nd_storage_is_marked(storage, NULL));
    }
    return found ? ND_OK : fail_unreached();
}

static nd_status add_seed(nd_step *step, const nd_view *result, const nd_view *seed) {
    nd_terms terms;
    nd_terms_begin(&terms, step->device, nd_dtype_widened(result->dtype), result);
    nd_term *start = seed ? nd_term_dense(&terms, seed, result->dtype)
                          : nd_term_new(&terms, result->dtype, 0, NULL, NULL);
    if (!seed)
        ND_EMIT(&terms, nd_engine_fill(nd_scalar_from_integer(result->dtype, 1), &start->view));
    nd_step_operand input = {.place = *result, .source = step};
    input.place.storage = NULL;
    nd_rule_give(&terms, &input, nd_term_broadcast(&terms, start, result));
    return nd_terms_end(&terms);
}

static void drop_gradient(nd_step *step) {
    nd_storage *gradient = step->gradient;
    step->gradient = NULL;
    if (gradient)
        nd_handle_drop(gradient);
}

/* Adds what is left of the step's gradient to that of the storage as it was before. */
static nd_status pass_on(const nd_step *step) {
    int64_t dims[2];
    nd_view whole = nd_storage_vector(step->gradient, step->out.place.dtype, dims);
    return step->out.source ? nd_mirror_add(step->out.source, &whole, &whole) : ND_OK;
}

/* For a write to a part: takes that part's gradient out and hands the rest on, all in place, so
 * that a loop of small writes does not cost the whole array each time. */
static nd_status run_partial_write(nd_step *step) {
    nd_view part = step->out.place;
    ND_TRY(nd_mirror_own(step));
    part.storage = step->gradient;
    nd_terms terms;
    nd_terms_begin(&terms, step->device, part.dtype, &part);
    nd_term *taken = nd_term_new(&terms, part.dtype, part.ndim, part.shape, NULL);
    ND_EMIT(&terms, nd_engine_copy(&part, &taken->view));
    ND_EMIT(&terms, nd_engine_fill((nd_scalar){{0}}, &part));
    ND_EMIT(&terms, pass_on(step));
    drop_gradient(step);
    ND_EMIT(&terms, nd_rule_run(step, &taken->view));
    return nd_terms_end(&terms);
}

/* False if nothing was in the part before that has a gradient, as when `concatenate` fills a new
 * array piece by piece: the gradient of the whole can then be shared. Looks at a few writes. */
static bool overlaps_previous(const nd_step *step) {
    nd_region part = nd_view_region(&step->out.place);
    int looked = 0;
    for (const nd_step *old = step->out.source; old; old = old->out.source) {
        nd_region written = nd_view_region(&old->out.place);
        nd_step_kind kind = old->call.kind;
        if (kind == ND_STEP_LEAF || kind == ND_STEP_SCATTER || ++looked > 8 ||
            nd_regions_may_overlap(&part, &written))
            return true;
    }
    return false;
}

static nd_status run_step(nd_step *step) {
    nd_step_kind kind = step->call.kind;
    if (kind == ND_STEP_LEAF)
        return pass_on(step);
    nd_view gradient = step->out.place;
    gradient.storage = step->gradient;
    if (kind != ND_STEP_SCATTER && kind != ND_STEP_RULE && overlaps_previous(step))
        return run_partial_write(step);
    ND_TRY(kind == ND_STEP_SCATTER ? nd_rule_scatter(step) : nd_rule_run(step, &gradient));
    ND_TRY(pass_on(step));
    drop_gradient(step);
    return ND_OK;
}

static nd_status add_to_total(nd_step *leaf) {
    if (!leaf->gradient)
        return ND_OK;
    if (!leaf->total)
        ND_TRY(nd_mirror_own(leaf));
    if (!leaf->total) {
        leaf->total = leaf->gradient;
        leaf->gradient = NULL;
        return ND_OK;
    }
    int64_t dims[2];
    nd_view total = nd_storage_vector(leaf->total, leaf->out.place.dtype, dims);
    nd_view more = nd_storage_vector(leaf->gradient, total.dtype, dims);
    return nd_engine_apply(ND_OP_ADD, total.dtype, (nd_input[]){{.view = &total}, {.view = &more}},
                           &total);
}

static nd_status run_pass(nd_collector *collector, const nd_view *result, const nd_view *seed) {
    nd_step *first;
    ND_TRY(nd_collector_source(collector, result->storage, result, &first));
    if (!first)
        return fail_unreached();
    nd_status status = survey(collector, first);
    if (status == ND_OK)
        status = add_seed(first, result, seed);
    for (nd_step *step = first; step && status == ND_OK; step = step->older)
        if (step->gradient)
            status = run_step(step);
    for (nd_step *step = first; step; step = step->older) {
        if (status == ND_OK && step->reached && step->track)
            status = add_to_total(step);
        if (status == ND_OK && step->reached && step->track && !collector->watches)
            nd_leaf_install(step);
        drop_gradient(step);
        step->reached = false;
    }
    collector->has_passed |= status == ND_OK;
    collector->swept_at = 0;
    return status;
}

nd_status nd_collector_backward(nd_collector *collector, const nd_view *result,
                                const nd_view *seed) {
    if (collector->in_pass)
        return nd_fail(ND_ERR_GRADIENT, "this GradientCollector is in a backward pass already");
    if (!collector->recording && collector->has_passed)
        return nd_fail(ND_ERR_GRADIENT, "this GradientCollector has let go of its record: for "
                                        "several passes, call backward() inside its block");
    nd_view views[] = {*result, seed ? *seed : *result};
    nd_handle_take(views[0].storage);
    nd_handle_take(views[1].storage);
    nd_level before = nd_collector_enter(collector);
    collector->in_pass = true;
    nd_status status = run_pass(collector, &views[0], seed ? &views[1] : NULL);
    collector->in_pass = false;
    nd_collector_leave(collector, before);
    nd_handle_drop(views[0].storage);
    nd_handle_drop(views[1].storage);
    return status;
}
