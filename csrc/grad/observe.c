/* Turns the engine's calls into steps, and refuses those that would lose a gradient. */
#include "grad/steps.h"

#include <stdio.h>
#include <string.h>

#include "engine/observer.h"
#include "grad/formulas.h"
#include "model/scalar.h"

#define USE_STOP_GRADIENT "Do it after the block, or on nd.stop_gradient(x)"

/* A call with its operands. The output comes after the inputs, and a number has no view. */
typedef struct {
    nd_call call;
    nd_input operands[ND_MOST_INPUTS + 1];
} event;

static nd_status observe(const event *given);

const char *nd_call_name(const nd_call *call) {
    switch (call->kind) {
    case ND_STEP_APPLY:
        return nd_ops[call->code].name + (nd_ops[call->code].name[0] == '_');
    case ND_STEP_REDUCE:
        return nd_reductions[call->code].name;
    case ND_STEP_MULTIPLY:
        return "matmul";
    case ND_STEP_GATHER:
        return "indexing";
    case ND_STEP_RULE:
        return call->name;
    default:
        return "a copy";
    }
}

static nd_status perform(const event *e) {
    const nd_call *call = &e->call;
    const nd_view *first = e->operands[0].view;
    const nd_view *out = e->operands[call->count].view;
    switch (call->kind) {
    case ND_STEP_FILL:
        return nd_engine_fill(e->operands[0].scalar, out);
    case ND_STEP_COPY:
        return nd_engine_copy(first, out);
    case ND_STEP_APPLY:
        return nd_engine_apply(call->code, call->dtype, e->operands, out);
    case ND_STEP_REDUCE:
        return nd_engine_reduce(call->code, call->dtype, first, call->axes, out);
    case ND_STEP_MULTIPLY:
        return nd_engine_multiply(call->dtype, first, e->operands[1].view, out);
    case ND_STEP_GATHER:
        return nd_engine_gather(first, &call->by, out);
    case ND_STEP_SCATTER:
        return nd_engine_scatter(first, &call->by, out);
    default:
        return nd_is_observed() ? observe(e) : ND_OK;
    }
}

static nd_status fail_export(void) {
    return nd_fail(ND_ERR_GRADIENT,
                   "the values of a tracked array cannot leave ndres inside a GradientCollector, "
                   "since no gradient would come back: NumPy, and functions that run through it, "
                   "have no gradient rules. " USE_STOP_GRADIENT);
}

/* Whether others can change the memory unseen, now or once it is no longer borrowed. */
static bool is_foreign(nd_storage *storage) {
    return nd_storage_is_shared(storage) || (storage->owner && !storage->adopted);
}

static bool gives_floats(const nd_call *call, const nd_view *out) {
    nd_dtype dtype =
        call->kind == ND_STEP_APPLY ? nd_op_result_dtype(call->code, call->dtype) : call->dtype;
    bool position = call->kind == ND_STEP_REDUCE && nd_reductions[call->code].yields_position;
    return nd_dtype_is_inexact(dtype) && nd_dtype_is_inexact(out->dtype) && !position;
}

/* Finds the steps that the inputs come from, with a bit in `tracked` for each that has one. */
static nd_status find_sources(nd_collector *collector, const event *e, const nd_view *out,
                              nd_step **sources, unsigned *tracked) {
    const nd_call *call = &e->call;
    int count = call->kind == ND_STEP_RULE ? 1 : call->count;
    for (int i = 0; i < count; i++) {
        const nd_view *view = e->operands[i].view;
        if (!view || !view->storage->links)
            continue;
        if (call->kind == ND_STEP_COPY && view->dtype == out->dtype && is_foreign(out->storage) &&
            nd_collector_follows(collector, view->storage, view))
            return fail_export(); /* of its bytes, too */
        /* Integers made from a float's bits could become floats again, so those are refused too. */
        bool is_condition = call->kind == ND_STEP_APPLY &&
                            nd_op_argument_dtype(call->code, call->dtype, i) == ND_BOOL;
        bool is_float = nd_dtype_is_inexact(view->dtype);
        if (is_float && (is_condition || !gives_floats(call, out)))
            continue;
        /* A gather reads beyond its view. */
        bool displaced = call->kind == ND_STEP_GATHER && i == 0;
        ND_TRY(nd_collector_source(collector, view->storage, displaced ? NULL : view, &sources[i]));
        if (sources[i] && sources[i]->out.place.dtype != view->dtype)
            return nd_fail_retyped(sources[i]->out.place.dtype, view->dtype);
        sources[i] = is_float ? sources[i] : NULL;
        *tracked |= (unsigned)(sources[i] != NULL) << i;
    }
    if (!*tracked)
        return ND_OK;
    if (nd_dtype_is_complex(call->dtype) || nd_dtype_is_complex(out->dtype))
        return nd_fail(ND_ERR_GRADIENT,
                       "there are no gradient rules for complex values, and %s would make them of "
                       "a tracked array. " USE_STOP_GRADIENT,
                       nd_call_name(call));
    if (call->kind == ND_STEP_APPLY && !nd_formula_exists(call->code))
        return nd_fail(ND_ERR_GRADIENT, "%s has no gradient rule. " USE_STOP_GRADIENT,
                       nd_call_name(call));
    return is_foreign(out->storage) ? fail_export() : ND_OK;
}

/* Finds the step whose values the call leaves partly in place, and says whether it changes any
 * tracked ones. */
static nd_status find_previous(nd_collector *collector, const event *e, bool tracked,
                               nd_step **previous, bool *changes) {
    const nd_view *out = e->operands[e->call.count].view;
    nd_track *track = nd_track_find(collector, out->storage);
    bool displaced = e->call.kind == ND_STEP_SCATTER;
    bool writes = e->call.kind != ND_STEP_RULE && nd_view_size(out) > 0;
    /* A marked array that has not been used yet is only being given its values. */
    *changes = writes && track && track->step &&
               nd_collector_follows(collector, out->storage, displaced ? NULL : out);
    if (!tracked && !*changes)
        return ND_OK;
    if (displaced || !writes || !nd_view_covers(out, out->storage->nbytes))
        ND_TRY(nd_collector_source(collector, out->storage, NULL, previous));
    const nd_step *old = *previous ? *previous : track ? track->leaf : NULL;
    if (old && old->out.place.dtype != out->dtype)
        return nd_fail(ND_ERR_GRADIENT, "there is no gradient rule for writing %s over tracked %s",
                       nd_dtypes[out->dtype].name, nd_dtypes[old->out.place.dtype].name);
    return ND_OK;
}

static void set_operand(nd_step_operand *operand, const nd_view *view, int64_t **dims) {
    int ndim = view->ndim;
    operand->place = (nd_view){NULL, view->dtype, ndim, view->offset, *dims, *dims + ndim};
    operand->value = operand->place;
    operand->value.strides += ndim;
    for (int axis = 0; axis < ndim; axis++) {
        operand->place.shape[axis] = view->shape[axis];
        operand->place.strides[axis] = operand->value.strides[axis] = view->strides[axis];
    }
    *dims += 3 * ndim;
}

static nd_status make_step(const event *e, nd_step *const *sources, nd_step **result) {
    const nd_call *call = &e->call;
    const nd_view *out = e->operands[call->count].view;
    int room = 0;
    for (int i = 0; i <= call->count; i++)
        room += e->operands[i].view ? 3 * e->operands[i].view->ndim : 0;
    ND_TRY(nd_step_new(out->storage, out->dtype, room, result));
    nd_step *step = *result;
    int64_t *dims = step->dims;
    step->call = *call;
    step->call.by.offsets = NULL;
    if (call->rule)
        nd_collector_host.retain_rule(call->rule);
    for (int i = 0; i < call->count; i++) {
        nd_step_operand *operand = &step->in[i];
        operand->source = sources[i];
        operand->is_number = !e->operands[i].view;
        if (operand->is_number)
            operand->number = nd_scalar_to_double(nd_op_argument_dtype(call->code, call->dtype, i),
                                                  e->operands[i].scalar);
        else
            set_operand(operand, e->operands[i].view, &dims);
    }
    set_operand(&step->out, out, &dims);
    return ND_OK;
}

static nd_status save_copy(nd_collector *collector, nd_step_operand *operand, const nd_view *view) {
    nd_terms terms;
    nd_terms_begin(&terms, view->storage->device, view->dtype, view);
    nd_term *copy = nd_term_copy(&terms, view);
    operand->value.offset = 0;
    memcpy(operand->value.strides, copy->strides, view->ndim * sizeof(int64_t));
    ND_EMIT(&terms, nd_saved_take(collector, copy->view.storage, &operand->saved));
    return nd_terms_end(&terms);
}

static nd_status save_and_perform(nd_collector *collector, const event *e, nd_step *step,
                                  unsigned needs) {
    const nd_view *out = e->operands[e->call.count].view;
    for (int i = 0; i < e->call.count; i++) {
        const nd_view *view = e->operands[i].view;
        if (!view || !(needs >> i & 1))
            continue;
        bool overwritten = view->storage == out->storage && e->call.kind != ND_STEP_RULE;
        ND_TRY(overwritten || is_foreign(view->storage)
                   ? save_copy(collector, &step->in[i], view)
                   : nd_saved_take(collector, view->storage, &step->in[i].saved));
    }
    ND_TRY(perform(e));
    return needs >> ND_MOST_INPUTS ? nd_saved_take(collector, out->storage, &step->out.saved)
                                   : ND_OK;
}

/* The operands are held. */
static nd_status record(nd_collector *collector, const event *e) {
    const nd_view *out = e->operands[e->call.count].view;
    if (!out)
        __builtin_unreachable();
    nd_step *sources[ND_MOST_INPUTS] = {0};
    nd_step *previous = NULL;
    unsigned tracked = 0;
    bool changes;
    ND_TRY(find_sources(collector, e, out, sources, &tracked));
    ND_TRY(find_previous(collector, e, tracked, &previous, &changes));
    nd_track *track = nd_track_find(collector, out->storage);
    if (!tracked && !changes) {
        bool was_current = track && track->version == out->storage->version;
        ND_TRY(perform(e));
        if (was_current)
            track->version = out->storage->version;
        return ND_OK;
    }
    nd_step *step;
    ND_TRY(nd_track_make(collector, out->storage, &track));
    ND_TRY(make_step(e, sources, &step));
    step->out.source = previous;
    step->changes_mark =
        !collector->watches && e->call.kind != ND_STEP_RULE && nd_view_size(out) > 0 &&
        nd_storage_is_marked(out->storage, e->call.kind == ND_STEP_SCATTER ? NULL : out);
    nd_status status = save_and_perform(collector, e, step, nd_rule_needs(&e->call, tracked));
    if (status == ND_OK && (tracked || previous || track->leaf || step->changes_mark)) {
        nd_step_join(step, collector, track);
        return ND_OK;
    }
    if (status == ND_OK) /* constants have replaced all of it */
        track->step = NULL;
    nd_step_free(step);
    return status;
}

/* Holds a handle on every operand, so that closing one meanwhile takes nothing away. */
static nd_status hold_and_record(nd_collector *collector, event e) {
    nd_view views[ND_MOST_INPUTS + 1];
    int count = 0;
    for (int i = 0; i <= e.call.count; i++) {
        if (!e.operands[i].view)
            continue;
        views[count] = *e.operands[i].view;
        nd_handle_take(views[count].storage);
        e.operands[i].view = &views[count++];
    }
    nd_status status = record(collector, &e);
    for (int i = 0; i < count; i++)
        nd_handle_drop(views[i].storage);
    return status;
}

static nd_status observe(const event *given) {
    bool linked = false;
    for (int i = 0; i <= given->call.count; i++) {
        const nd_view *view = given->operands[i].view;
        if (view && !view->storage)
            return nd_fail(ND_ERR_CLOSED, "an array was closed while it was being used");
        linked |= view && view->storage->links;
    }
    nd_collector *collector = nd_collector_current();
    nd_level before = nd_collector_enter(collector);
    nd_status status = linked ? hold_and_record(collector, *given) : perform(given);
    nd_collector_leave(collector, before);
    return status;
}

static nd_status on_apply(nd_opcode op, nd_dtype dtype, const nd_input *inputs,
                          const nd_view *out) {
    event e = {.call = {ND_STEP_APPLY, op, dtype, .count = nd_ops[op].arity}};
    memcpy(e.operands, inputs, e.call.count * sizeof *inputs);
    e.operands[e.call.count].view = out;
    return observe(&e);
}

static nd_status on_fill(nd_scalar value, const nd_view *out) {
    return observe(&(event){{ND_STEP_FILL, .dtype = out->dtype}, {{out, value}}});
}

static nd_status on_copy(const nd_view *from, const nd_view *to) {
    return observe(
        &(event){{ND_STEP_COPY, .dtype = to->dtype, .count = 1}, {{.view = from}, {.view = to}}});
}

static nd_status on_reduce(nd_reduction reduction, nd_dtype dtype, const nd_view *in, nd_axes axes,
                           const nd_view *out) {
    return observe(&(event){{ND_STEP_REDUCE, reduction, dtype, 1, .axes = axes},
                            {{.view = in}, {.view = out}}});
}

static nd_status on_multiply(nd_dtype dtype, const nd_view *a, const nd_view *b,
                             const nd_view *out) {
    return observe(&(event){{ND_STEP_MULTIPLY, .dtype = dtype, .count = 2},
                            {{.view = a}, {.view = b}, {.view = out}}});
}

static nd_status on_indexing(nd_step_kind kind, const nd_view *in, const nd_displacements *by,
                             const nd_view *out) {
    return observe(&(event){{kind, .dtype = out->dtype, .count = 2, .by = *by},
                            {{.view = in}, {.view = by->offsets}, {.view = out}}});
}

static nd_status on_gather(const nd_view *source, const nd_displacements *by, const nd_view *out) {
    return on_indexing(ND_STEP_GATHER, source, by, out);
}

static nd_status on_scatter(const nd_view *values, const nd_displacements *by,
                            const nd_view *target) {
    return on_indexing(ND_STEP_SCATTER, values, by, target);
}

nd_status nd_attach_rule(const char *name, const nd_view *result, const nd_view *input, void *rule,
                         const nd_view *const *saved, int count) {
    if (!nd_view_is_tracked(input))
        return ND_OK;
    event e = {.call = {ND_STEP_RULE, .dtype = result->dtype, .count = 1 + count, .rule = rule}};
    snprintf(e.call.name, sizeof e.call.name, "%s", name);
    e.operands[0].view = input;
    for (int i = 0; i < count; i++)
        e.operands[1 + i].view = saved[i];
    e.operands[1 + count].view = result;
    return observe(&e);
}

static bool is_on(void) {
    return nd_collector_current();
}

static nd_status may_compute(nd_storage *const *storages, int count) {
    for (int i = 0; i < count; i++)
        if (nd_storage_is_tracked(storages[i]))
            return nd_fail(ND_ERR_GRADIENT, "this operation has no gradient rule, and an operand "
                                            "is tracked. " USE_STOP_GRADIENT);
    return ND_OK;
}

/* Moves a saved value, which is current, to a copy that nobody else can reach. */
static nd_status move_to_copy(nd_saved *saved) {
    nd_storage *storage = saved->storage;
    nd_storage *copy;
    ND_TRY(nd_storage_new(storage->device, storage->nbytes, &copy));
    copy->handles = 1;
    int64_t dims[2];
    nd_view from = nd_storage_vector(storage, ND_UINT8, dims);
    nd_view to = nd_storage_vector(copy, ND_UINT8, dims);
    nd_status status = nd_copy_unobserved(&from, &to);
    if (status == ND_OK) {
        storage->savers--;
        copy->savers++;
        saved->storage = copy;
        saved->version = copy->version;
    }
    nd_handle_drop(status == ND_OK ? storage : copy);
    return status;
}

static nd_status before_export(nd_storage *storage) {
    if (nd_storage_is_tracked(storage))
        return fail_export();
    for (nd_link *link = storage->links; link;) {
        nd_saved *saved = link->owner ? ((nd_track *)link)->saved : NULL;
        if (!saved || saved->version != storage->version) {
            link = link->next;
            continue;
        }
        saved->track->saved = NULL;
        saved->track = NULL;
        saved->users++;
        nd_status status = move_to_copy(saved);
        nd_saved_release(saved);
        ND_TRY(status);
        link = storage->links; /* they may have changed meanwhile */
    }
    return ND_OK;
}

void nd_observer_install(void) {
    nd_observer =
        (nd_observer_hooks){is_on,       on_apply,  on_fill,    on_copy,     on_reduce,
                            on_multiply, on_gather, on_scatter, may_compute, before_export};
}
