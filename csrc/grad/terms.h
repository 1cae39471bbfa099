/* Terms: the temporaries of one rule, made by ordinary engine calls.
 *
 * The first failure is remembered and turns every later call into one that does nothing, so that a
 * rule reads as its formula and looks at the status once. Functions never return NULL. */
#pragma once

#include "engine/engine.h"

#define ND_MOST_TERMS 40

/* An array, or else a number. An array holds a handle if it has storage. */
typedef struct {
    nd_view view;
    bool is_number;
    double number;
    int64_t shape[ND_MAX_LOOPS], strides[ND_MAX_LOOPS];
} nd_term;

typedef struct {
    nd_status status;
    nd_device *device;
    nd_dtype dtype;      /* what arithmetic works in */
    const nd_view *loop; /* gives element-wise terms their shape, and their order of axes */
    int count;
    nd_term terms[ND_MOST_TERMS];
} nd_terms;

/* Makes a call that gives a status, unless one has failed. */
#define ND_EMIT(terms, call) ((terms)->status = (terms)->status == ND_OK ? (call) : (terms)->status)

void nd_terms_begin(nd_terms *terms, nd_device *device, nd_dtype dtype, const nd_view *loop);

/* Drops the handles, which leaves the terms for the planner to fuse away. May run user code. */
nd_status nd_terms_end(nd_terms *terms);

nd_term *nd_term_number(nd_terms *terms, double number);

/* The view as it is. Its layout may be changed afterwards. */
nd_term *nd_term_of(nd_terms *terms, const nd_view *view);

/* New dense storage. `order` is as for nd_strides_dense. */
nd_term *nd_term_new(nd_terms *terms, nd_dtype dtype, int ndim, const int64_t *shape,
                     const int *order);

/* The view itself if it is C-contiguous in `dtype` on the terms' device, and else such a copy. */
nd_term *nd_term_dense(nd_terms *terms, const nd_view *view, nd_dtype dtype);

/* Changes the term's own layout, so that it has the shape of `like`. */
nd_term *nd_term_broadcast(nd_terms *terms, nd_term *term, const nd_view *like);

/* The rest is for numbers and for arrays of the loop's shape. Along an axis on which no operand
 * varies, a result is computed once and broadcast. */

nd_term *nd_term_copy(nd_terms *terms, const nd_view *view);
nd_term *nd_term_apply(nd_terms *terms, nd_opcode op, const nd_term *a, const nd_term *b,
                       const nd_term *c);
nd_term *nd_term_reduce(nd_terms *terms, nd_reduction reduction, nd_term *term, nd_axes axes);

/* The axes longer than 1 along which the view repeats one element. */
nd_axes nd_view_broadcast_axes(const nd_view *view);
