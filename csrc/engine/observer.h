/* How a layer above sees the engine's calls, in order to record gradients.
 *
 * While an observer is on, each call that computes on views goes to it, and it makes the same call
 * again with itself switched off. Any other way to a storage's values leads through
 * nd_engine_compute, which asks `may_compute`, so work that has no hook here is refused and never
 * overlooked. */
#pragma once

#include "engine/engine.h"

typedef struct {
    /* Whether the calling thread or task is observed. Keeps the host lock. */
    bool (*is_on)(void);

    /* As the nd_engine functions of these names. */
    nd_status (*apply)(nd_opcode op, nd_dtype dtype, const nd_input *inputs, const nd_view *out);
    nd_status (*fill)(nd_scalar value, const nd_view *out);
    nd_status (*copy)(const nd_view *from, const nd_view *to);
    nd_status (*reduce)(nd_reduction reduction, nd_dtype dtype, const nd_view *in, nd_axes axes,
                        const nd_view *out);
    nd_status (*multiply)(nd_dtype dtype, const nd_view *a, const nd_view *b, const nd_view *out);
    nd_status (*gather)(const nd_view *source, const nd_displacements *by, const nd_view *out);
    nd_status (*scatter)(const nd_view *values, const nd_displacements *by, const nd_view *target);

    /* Keeps the host lock. */
    nd_status (*may_compute)(nd_storage *const *storages, int count);

    /* For storage that has `links`, whether or not the caller is observed. */
    nd_status (*before_export)(nd_storage *storage);
} nd_observer_hooks;

extern nd_observer_hooks nd_observer;

/* How many there are in all threads. With none, this count is all that a call looks at. */
extern int64_t nd_observers;

static inline bool nd_is_observed(void) {
    return __builtin_expect(nd_observers > 0, 0) && nd_observer.is_on();
}
