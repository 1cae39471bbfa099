#include "grad/terms.h"

#include "engine/devices.h"
#include "model/scalar.h"

void nd_terms_begin(nd_terms *terms, nd_device *device, nd_dtype dtype, const nd_view *loop) {
    terms->status = ND_OK;
    terms->device = device;
    terms->dtype = dtype;
    terms->loop = loop;
    terms->count = 0;
}

nd_status nd_terms_end(nd_terms *terms) {
    while (terms->count > 0) {
        nd_storage *storage = terms->terms[--terms->count].view.storage;
        if (storage)
            nd_handle_drop(storage);
    }
    return terms->status;
}

/* The last place is for any number of terms after a failure, which have no storage. */
static nd_term *add_term(nd_terms *terms, nd_dtype dtype, int ndim, const int64_t *shape) {
    if (terms->count == ND_MOST_TERMS - 1)
        ND_EMIT(terms, nd_fail(ND_ERR_GRADIENT, "a gradient rule has too many terms"));
    nd_term *term = &terms->terms[terms->count];
    terms->count += terms->count < ND_MOST_TERMS - 1;
    term->view = (nd_view){NULL, dtype, ndim, 0, term->shape, term->strides};
    term->is_number = false;
    for (int axis = 0; axis < ndim; axis++)
        term->shape[axis] = shape[axis];
    return term;
}

nd_term *nd_term_number(nd_terms *terms, double number) {
    nd_term *term = add_term(terms, terms->dtype, 0, NULL);
    term->is_number = true;
    term->number = number;
    return term;
}

nd_term *nd_term_of(nd_terms *terms, const nd_view *view) {
    nd_term *term = add_term(terms, view->dtype, view->ndim, view->shape);
    for (int axis = 0; axis < view->ndim; axis++)
        term->strides[axis] = view->strides[axis];
    term->view.offset = view->offset;
    if (terms->status == ND_OK && view->storage) {
        term->view.storage = view->storage;
        nd_handle_take(view->storage);
    }
    return term;
}

nd_term *nd_term_new(nd_terms *terms, nd_dtype dtype, int ndim, const int64_t *shape,
                     const int *order) {
    nd_term *term = add_term(terms, dtype, ndim, shape);
    int64_t nbytes = 0;
    nd_strides_dense(ndim, shape, order, nd_dtype_size(dtype), term->strides);
    ND_EMIT(terms, nd_shape_bytes(ndim, shape, dtype, &nbytes));
    if (ND_EMIT(terms, nd_storage_new(terms->device, nbytes, &term->view.storage)) == ND_OK)
        term->view.storage->handles = 1;
    return term;
}

nd_term *nd_term_dense(nd_terms *terms, const nd_view *view, nd_dtype dtype) {
    if (terms->status != ND_OK || (view->dtype == dtype && nd_view_is_c_contiguous(view) &&
                                   view->storage->device == terms->device))
        return nd_term_of(terms, view);
    nd_term *copy = nd_term_new(terms, dtype, view->ndim, view->shape, NULL);
    ND_EMIT(terms, nd_engine_copy(view, &copy->view));
    return copy;
}

nd_term *nd_term_broadcast(nd_terms *terms, nd_term *term, const nd_view *like) {
    int64_t strides[ND_MAX_LOOPS] = {0};
    char texts[2][ND_SHAPE_TEXT];
    if (!nd_strides_broadcast(term->view.ndim, term->shape, term->strides, like->ndim, like->shape,
                              strides))
        ND_EMIT(terms, nd_fail(ND_ERR_VALUE, "a gradient does not fit: shapes %s and %s",
                               nd_shape_text(term->view.ndim, term->shape, texts[0]),
                               nd_shape_text(like->ndim, like->shape, texts[1])));
    term->view.ndim = like->ndim;
    for (int axis = 0; axis < like->ndim; axis++) {
        term->shape[axis] = like->shape[axis];
        term->strides[axis] = strides[axis];
    }
    return term;
}

nd_axes nd_view_broadcast_axes(const nd_view *view) {
    nd_axes axes = 0;
    for (int axis = 0; axis < view->ndim; axis++)
        axes |= (nd_axes)(view->strides[axis] == 0 && view->shape[axis] > 1) << axis;
    return axes;
}

/* New storage for the loop's shape with length 1 along `axes`. */
static nd_term *new_without(nd_terms *terms, nd_dtype dtype, nd_axes axes) {
    const nd_view *loop = terms->loop;
    int64_t shape[ND_MAX_LOOPS];
    int order[ND_MAX_LOOPS];
    for (int axis = 0; axis < loop->ndim; axis++)
        shape[axis] = axes >> axis & 1 ? 1 : loop->shape[axis];
    nd_strides_order(loop->ndim, shape, 1, (const int64_t *[]){loop->strides}, order);
    return nd_term_new(terms, dtype, loop->ndim, shape, order);
}

nd_term *nd_term_copy(nd_terms *terms, const nd_view *view) {
    nd_term *copy = new_without(terms, view->dtype, nd_view_broadcast_axes(view));
    nd_view from = *view;
    from.shape = copy->shape;
    ND_EMIT(terms, nd_engine_copy(&from, &copy->view));
    return nd_term_broadcast(terms, copy, terms->loop);
}

static nd_term *fold(nd_terms *terms, nd_opcode op, const nd_term *const *operands, int arity) {
    nd_dtype dtype = nd_ops[op].rule == ND_RULE_LOGICAL ? ND_BOOL : ND_FLOAT64;
    nd_scalar scalars[ND_MAX_ARITY];
    const void *inputs[ND_MAX_ARITY];
    for (int i = 0; i < arity; i++) {
        scalars[i] = nd_scalar_from_double(nd_op_argument_dtype(op, dtype, i), operands[i]->number);
        inputs[i] = &scalars[i];
    }
    nd_scalar result = {{0}};
    nd_device_cpu()->backend->apply(op, dtype, 1, inputs, 0, &result);
    return nd_term_number(terms, nd_scalar_to_double(nd_op_result_dtype(op, dtype), result));
}

nd_term *nd_term_apply(nd_terms *terms, nd_opcode op, const nd_term *a, const nd_term *b,
                       const nd_term *c) {
    if (op == ND_OP_POW && b->is_number && b->number == 2)
        op = ND_OP_SQUARE;
    const nd_term *operands[] = {a, b, c};
    nd_dtype dtype = nd_ops[op].rule == ND_RULE_LOGICAL ? ND_BOOL : terms->dtype;
    nd_axes constant_axes = ~(nd_axes)0;
    int arity = (int)nd_min(nd_ops[op].arity, ND_MAX_ARITY);
    for (int i = 0; i < arity; i++)
        if (!operands[i]->is_number)
            constant_axes &= nd_view_broadcast_axes(&operands[i]->view);
    if (constant_axes == ~(nd_axes)0)
        return fold(terms, op, operands, arity);

    nd_term *result = new_without(terms, nd_op_result_dtype(op, dtype), constant_axes);
    nd_view views[ND_MAX_ARITY];
    nd_input inputs[ND_MAX_ARITY];
    for (int i = 0; i < arity; i++) {
        views[i] = operands[i]->view;
        views[i].shape = result->shape;
        inputs[i].view = operands[i]->is_number ? NULL : &views[i];
        if (operands[i]->is_number)
            inputs[i].scalar =
                nd_scalar_from_double(nd_op_argument_dtype(op, dtype, i), operands[i]->number);
    }
    ND_EMIT(terms, nd_engine_apply(op, dtype, inputs, &result->view));
    return nd_term_broadcast(terms, result, terms->loop);
}

nd_term *nd_term_reduce(nd_terms *terms, nd_reduction reduction, nd_term *term, nd_axes axes) {
    if (axes == 0)
        return term;
    nd_term *result = new_without(terms, terms->dtype, axes);
    ND_EMIT(terms, nd_engine_reduce(reduction, terms->dtype, &term->view, axes, &result->view));
    return nd_term_broadcast(terms, result, terms->loop);
}
