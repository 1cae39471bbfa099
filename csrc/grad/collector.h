/* Reverse-mode gradients: what the layer above calls.
 *
 * A collector observes the engine's calls (engine/observer.h). It follows whole storages, and the
 * gradient of a storage is another storage with the same layout, so views need no rules: a view of
 * a value has the same view of its gradient. Collectors nest. Whatever one of them does is seen by
 * the next one out, its backward pass included, which gives derivatives of higher order.
 *
 * Functions may give up the host lock and run user code, unless they say otherwise. */
#pragma once

#include "grad/terms.h"

#define ND_MOST_SAVED 4

typedef struct nd_collector nd_collector;

typedef struct {
    /* The collector that the calling thread or task entered last, or NULL. Keeps the host lock. */
    nd_collector *(*innermost)(void);

    /* Rules that the host has attached. `run_rule` adds its result to the terms.
     *
     * The rule NULL takes values and an int64 vector of keys. Row k of its result, which has the
     * values' shape, is the sum of the values[i] whose keys[i] is k. */
    void (*retain_rule)(void *rule);
    void (*release_rule)(void *rule);
    nd_status (*run_rule)(void *rule, const nd_term *const *arguments, int count, nd_terms *terms,
                          nd_term **result);
} nd_collector_hooks;

extern nd_collector_hooks nd_collector_host;

/* Call once, before anything else. */
nd_status nd_collectors_start(void);

/* A collector, with one reference, inside the current one. It records until nd_collector_stop. One
 * that `watches` takes no notice of marks, and follows only what nd_collector_watch gives it. */
nd_status nd_collector_begin(bool watches, nd_collector **result);

/* If a backward pass has run, also lets go of the record. Otherwise that waits for one pass. */
void nd_collector_stop(nd_collector *collector);
void nd_collector_release(nd_collector *collector);

/* The innermost one that is recording the caller, or NULL. Keeps the host lock. */
nd_collector *nd_collector_current(void);

/* Adds the gradient of `result`, seeded by `seed` or else by ones, to what is marked or watched. */
nd_status nd_collector_backward(nd_collector *collector, const nd_view *result,
                                const nd_view *seed);

/* Follows a new float array. */
nd_status nd_collector_watch(nd_collector *collector, const nd_view *view);

/* The sum of the passes so far for a watched or marked view's storage, with a handle for the
 * caller. If there has been none: zeros if `create`, and else NULL. */
nd_status nd_collector_total(nd_collector *collector, const nd_view *view, bool create,
                             nd_storage **result);

/* Whether any collector that records the caller follows the view, or any part of the storage,
 * which may be NULL. Both keep the host lock. */
bool nd_storage_is_tracked(const nd_storage *storage);
bool nd_view_is_tracked(const nd_view *view);

/* nd_engine_copy, unseen by any collector. */
nd_status nd_copy_unobserved(const nd_view *from, const nd_view *to);

/* Says that `result` depends on `input`, whose gradient `rule` gives from that of `result` and from
 * the `saved` views. Does nothing unless the input is tracked. */
nd_status nd_attach_rule(const char *name, const nd_view *result, const nd_view *input, void *rule,
                         const nd_view *const *saved, int count);

/* Asks for the gradient of a float view without repeated elements. */
typedef struct {
    nd_link link;         /* has no owner, which tells it from a collector's */
    const nd_view *view;  /* whoever made the mark holds its storage until the mark ends */
    nd_storage *gradient; /* a handle on the newest total; NULL stands for zeros */
    uint64_t installed;   /* nd_storage_clock() when that was set */
} nd_mark;

/* Keeps the host lock. */
void nd_mark_begin(nd_mark *mark, const nd_view *view);
void nd_mark_end(nd_mark *mark);

/* The storage in which the mark's layout is its gradient now, with a handle for the caller. A
 * gradient that was installed before the clock read `since` has given way to zeros. */
nd_status nd_mark_gradient(nd_mark *mark, uint64_t since, nd_storage **result);
