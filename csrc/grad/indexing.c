/* The rules of gathers and scatters, which have to reckon with repeated offsets: a gather's
 * gradients add up there, and of a scatter's values only the last has one. */
#include "grad/steps.h"

#include <string.h>

#include "model/scalar.h"

/* Slices of some storage, in the form that nd_engine_scatter takes. */
typedef struct {
    nd_term *slice;   /* has no storage */
    nd_term *offsets; /* a contiguous vector */
    nd_displacements by;
} slices;

static nd_term *with_leading_axis(nd_terms *terms, const nd_view *view) {
    nd_term *term = nd_term_of(terms, view);
    memcpy(term->shape + 1, view->shape, view->ndim * sizeof(int64_t));
    memcpy(term->strides + 1, view->strides, view->ndim * sizeof(int64_t));
    term->shape[0] = 1;
    term->strides[0] = 0;
    term->view.ndim++;
    return term;
}

/* A vector as a column that broadcasts along `count` more axes. */
static nd_term *as_column(nd_terms *terms, const nd_view *vector, int count) {
    nd_term *term = nd_term_of(terms, vector);
    for (; count > 0; count--) {
        term->shape[term->view.ndim] = 1;
        term->strides[term->view.ndim++] = 0;
    }
    return term;
}

static nd_term *new_rows(nd_terms *terms, const slices *s, nd_dtype dtype) {
    int64_t shape[ND_MAX_LOOPS + 1] = {s->offsets->shape[0]};
    memcpy(shape + 1, s->slice->shape, s->slice->view.ndim * sizeof(int64_t));
    return nd_term_new(terms, dtype, s->slice->view.ndim + 1, shape, NULL);
}

static nd_term *gather(nd_terms *terms, const slices *s, nd_storage *from) {
    nd_view slice = s->slice->view;
    slice.storage = from;
    nd_displacements by = s->by;
    by.offsets = &as_column(terms, &s->offsets->view, slice.ndim)->view;
    nd_term *rows = new_rows(terms, s, slice.dtype);
    ND_EMIT(terms, nd_engine_gather(&slice, &by, &rows->view));
    return rows;
}

static void scatter(nd_terms *terms, const slices *s, const nd_term *rows, nd_storage *to) {
    nd_view slice = s->slice->view;
    slice.storage = to;
    nd_displacements by = s->by;
    by.offsets = &s->offsets->view;
    ND_EMIT(terms, nd_engine_scatter(&rows->view, &by, &slice));
}

static nd_term *with_integer(nd_terms *terms, nd_opcode op, const nd_term *a, int64_t b) {
    nd_term *result = nd_term_new(terms, ND_INT64, a->view.ndim, a->shape, NULL);
    nd_input inputs[] = {{.view = &a->view}, {.scalar = {.i64 = b}}};
    ND_EMIT(terms, nd_engine_apply(op, ND_INT64, inputs, &result->view));
    return result;
}

static nd_term *counting(nd_terms *terms, const slices *s) {
    nd_term *result = nd_term_new(terms, ND_INT64, 1, s->offsets->shape, NULL);
    ND_EMIT(terms, nd_engine_count(0, (int64_t[]){1}, &result->view));
    return result;
}

/* For each offset, the position of the last that equals it: a scatter leaves just that. */
static nd_term *last_of_each(nd_terms *terms, const slices *s) {
    int64_t itemsize = nd_dtype_size(s->slice->view.dtype);
    int64_t least = s->by.reach.low / itemsize;
    int64_t length = (s->by.reach.high / itemsize - least) / s->by.grain + 1;
    nd_term *table = nd_term_new(terms, ND_INT64, 1, &length, NULL);
    nd_term *keys = with_integer(terms, ND_OP_SUBTRACT, s->offsets, least);
    slices cells = {
        .slice = nd_term_of(terms, &(nd_view){.dtype = ND_INT64}),
        .offsets = with_integer(terms, ND_OP_FLOOR_DIVIDE, keys, s->by.grain),
        .by = {.reach = {0, (length - 1) * (int64_t)sizeof(int64_t)}, .grain = 1},
    };
    scatter(terms, &cells, counting(terms, s), table->view.storage);
    nd_term *last = gather(terms, &cells, table->view.storage);
    nd_view_note_range(&last->view, 0, last->shape[0] - 1);
    return last;
}

nd_status nd_rule_scatter(nd_step *step) {
    const nd_step_operand *input = &step->in[0];
    if (nd_view_size(&input->place) == 0)
        return ND_OK;
    nd_terms terms;
    nd_terms_begin(&terms, step->device, nd_dtype_widened(step->call.dtype), &input->place);
    slices s = {nd_term_of(&terms, &step->out.place), nd_term_saved(&terms, &step->in[1]),
                step->call.by};
    s.offsets->view.ndim = 1;
    s.offsets->shape[0] = input->place.shape[0];
    s.offsets->strides[0] = sizeof(int64_t);
    if (input->source) {
        nd_term *rows = gather(&terms, &s, step->gradient);
        if (!s.by.distinct) {
            nd_term *wins = nd_term_new(&terms, ND_BOOL, 1, s.offsets->shape, NULL);
            nd_input pair[] = {{.view = &last_of_each(&terms, &s)->view},
                               {.view = &counting(&terms, &s)->view}};
            ND_EMIT(&terms, nd_engine_apply(ND_OP_EQUAL, ND_INT64, pair, &wins->view));
            wins = as_column(&terms, &wins->view, s.slice->view.ndim);
            rows = nd_term_apply(&terms, ND_OP_WHERE, nd_term_broadcast(&terms, wins, terms.loop),
                                 rows, nd_term_number(&terms, 0));
        }
        nd_rule_give(&terms, input, rows);
    }
    if (step->out.source) {
        nd_term *zeros = nd_term_new(&terms, step->out.place.dtype, 0, NULL, NULL);
        ND_EMIT(&terms, nd_engine_fill((nd_scalar){{0}}, &zeros->view));
        ND_EMIT(&terms, nd_mirror_own(step));
        scatter(&terms, &s, nd_term_broadcast(&terms, zeros, terms.loop), step->gradient);
    }
    return nd_terms_end(&terms);
}

/* Whether no element is in two slices, or twice in one. They can be, of a view that repeats. */
static bool are_apart(nd_terms *terms, const slices *s) {
    nd_term *all = with_leading_axis(terms, &s->slice->view);
    all->strides[0] = s->by.grain * nd_dtype_size(all->view.dtype);
    all->shape[0] = (s->by.reach.high - s->by.reach.low) / all->strides[0] + 1;
    nd_region region = nd_view_region(&all->view);
    return !nd_region_may_repeat(&region);
}

/* The term with just these axes, followed by `then`. */
static nd_term *pick_axes(nd_terms *terms, const nd_view *view, nd_axes axes, nd_axes then) {
    nd_term *term = nd_term_of(terms, view);
    term->view.ndim = 0;
    for (int round = 0; round < 2; round++, axes = then) {
        for (int axis = 0; axis < view->ndim; axis++) {
            if (!(axes >> axis & 1))
                continue;
            term->shape[term->view.ndim] = view->shape[axis];
            term->strides[term->view.ndim++] = view->strides[axis];
        }
    }
    return term;
}

/* Makes each element of the source a slice of its own. */
static void split_into_elements(nd_terms *terms, slices *s, const nd_view *source) {
    int64_t itemsize = nd_dtype_size(source->dtype);
    int64_t steps[ND_MAX_LOOPS];
    for (int axis = 0; axis < source->ndim; axis++) {
        steps[axis] = source->strides[axis] / itemsize;
        int64_t reach = (source->shape[axis] - 1) * source->strides[axis];
        *(reach < 0 ? &s->by.reach.low : &s->by.reach.high) += reach;
    }
    nd_term *within = nd_term_new(terms, ND_INT64, source->ndim, source->shape, NULL);
    nd_term *sum = nd_term_new(terms, ND_INT64, source->ndim, source->shape, NULL);
    nd_input inputs[] = {{.view = &within->view}, {.view = &s->offsets->view}};
    ND_EMIT(terms, nd_engine_count(0, steps, &within->view));
    ND_EMIT(terms, nd_engine_apply(ND_OP_ADD, ND_INT64, inputs, &sum->view));
    s->offsets = sum;
    s->slice->view.ndim = 0;
    s->by.grain = 1;
    s->by.distinct = false;
}

/* A contiguous term with its first `count` axes as one. */
static nd_term *merged(nd_term *term, int count) {
    int rest = term->view.ndim - count;
    int64_t length = nd_shape_size(count, term->shape);
    memmove(term->shape + 1, term->shape + count, rest * sizeof(int64_t));
    term->shape[0] = length;
    term->view.ndim = rest + 1;
    nd_strides_dense(rest + 1, term->shape, NULL, nd_dtype_size(term->view.dtype), term->strides);
    return term;
}

/* Finds the slices that a gather read, and returns their gradients as contiguous rows. */
static nd_term *find_slices(nd_terms *terms, const nd_step *step, const nd_view *gradient,
                            slices *s) {
    nd_term *source = nd_term_broadcast(terms, nd_term_of(terms, &step->in[0].place), gradient);
    s->offsets = nd_term_broadcast(terms, nd_term_saved(terms, &step->in[1]), gradient);
    s->by = step->call.by;
    nd_axes all = ((nd_axes)1 << gradient->ndim) - 1;
    nd_axes within = nd_view_broadcast_axes(&s->offsets->view);
    s->slice = pick_axes(terms, &source->view, within, 0);
    nd_term *across = pick_axes(terms, &source->view, all & ~within, 0);
    bool moves = false;
    for (int axis = 0; axis < across->view.ndim; axis++)
        moves |= across->strides[axis] != 0;
    if (moves || !are_apart(terms, s)) {
        split_into_elements(terms, s, &source->view);
        within = 0;
    }
    int count = __builtin_popcountll(all & ~within);
    const nd_view *offsets = &pick_axes(terms, &s->offsets->view, all & ~within, 0)->view;
    s->offsets = merged(nd_term_dense(terms, offsets, ND_INT64), count);
    const nd_view *rows = &pick_axes(terms, gradient, all & ~within, within)->view;
    return merged(nd_term_dense(terms, rows, gradient->dtype), count);
}

/* Adds `length` consecutive values to elements `stride` bytes apart. */
#define ADD_RUN(type)                                                                              \
    for (int64_t k = 0; k < length; k++)                                                           \
    *(type *)(to + k * stride) += ((const type *)from)[k]

static inline void add_run(char *to, int64_t stride, const char *from, int64_t length, int size) {
    if (size == sizeof(float))
        ADD_RUN(float);
    else
        ADD_RUN(double);
}

/* On the host the rows are simply added, one after another. */
static nd_status add_on_host(const slices *s, const nd_view *rows, nd_storage *target) {
    nd_storage *inputs[] = {rows->storage, s->offsets->view.storage};
    ND_TRY(nd_engine_compute(inputs, ND_COUNT(inputs), ND_FOR_READING));
    ND_TRY(nd_engine_compute(&target, 1, ND_FOR_WRITING));
    target->version++;
    const nd_view *slice = &s->slice->view;
    const int64_t *offsets = (const int64_t *)(inputs[1]->host + s->offsets->view.offset);
    int size = nd_dtype_size(slice->dtype);
    int last = slice->ndim - 1;
    int64_t length = last < 0 ? 1 : slice->shape[last];
    int64_t stride = last < 0 ? size : slice->strides[last];
    for (int64_t run = 0; run < nd_view_size(slice) / length; run++) {
        char *to = target->host + slice->offset;
        const char *from = rows->storage->host + rows->offset + run * length * size;
        int64_t rest = run;
        for (int axis = last - 1; axis >= 0; rest /= slice->shape[axis--])
            to += rest % slice->shape[axis] * slice->strides[axis];
        for (int64_t i = 0; i < rows->shape[0]; i++)
            add_run(to + offsets[i] * size, stride, from + i * rows->strides[0], length, size);
    }
    return ND_OK;
}

void nd_rule_gather(nd_terms *terms, const nd_step *step, const nd_view *gradient) {
    nd_step *source = step->in[0].source;
    slices s;
    nd_term *rows = find_slices(terms, step, gradient, &s);
    ND_EMIT(terms, nd_mirror_own(source));
    if (terms->device->is_host && !nd_dtype_is_half(gradient->dtype) && !nd_collector_current()) {
        ND_EMIT(terms, add_on_host(&s, &rows->view, source->gradient));
        return;
    }
    /* Elsewhere the last of equal offsets gets their total, since it is the one that is stored. */
    if (!s.by.distinct) {
        const nd_term *arguments[] = {rows, last_of_each(terms, &s)};
        ND_EMIT(terms, nd_collector_host.run_rule(NULL, arguments, 2, terms, &rows));
    }
    nd_term *sums = new_rows(terms, &s, gradient->dtype);
    nd_input inputs[] = {{.view = &gather(terms, &s, source->gradient)->view},
                         {.view = &rows->view}};
    ND_EMIT(terms, nd_engine_apply(ND_OP_ADD, terms->dtype, inputs, &sums->view));
    scatter(terms, &s, sums, source->gradient);
}
