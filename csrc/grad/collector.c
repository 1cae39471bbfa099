/* The life of collectors and marks, and which collector sees a call. */
#include "grad/steps.h"

#include <stdlib.h>

#include "engine/observer.h"
#include "grad/formulas.h"

/* A call passes through all the collectors around it, by recursion. */
#define MOST_NESTED 16

nd_collector_hooks nd_collector_host;

/* While a collector handles a call, this takes the place of the host's innermost one. */
static _Thread_local nd_level level;

nd_status nd_collectors_start(void) {
    nd_observer_install();
    return nd_formulas_start();
}

static nd_collector *nearest_recording(nd_collector *collector) {
    while (collector && !collector->recording)
        collector = collector->outer;
    return collector;
}

nd_collector *nd_collector_current(void) {
    if (nd_observers == 0)
        return NULL;
    return nearest_recording(level.is_set ? level.collector : nd_collector_host.innermost());
}

nd_status nd_collector_begin(bool watches, nd_collector **result) {
    if (level.is_set)
        return nd_fail(ND_ERR_GRADIENT, "a GradientCollector cannot begin inside an operation that "
                                        "another is recording, as from a signal handler");
    int depth = 0;
    for (nd_collector *c = nd_collector_current(); c; c = nearest_recording(c->outer))
        if (++depth == MOST_NESTED)
            return nd_fail(ND_ERR_GRADIENT, "at most %d GradientCollectors can be nested", depth);
    nd_collector *collector = calloc(1, sizeof *collector);
    if (!collector)
        return nd_fail_no_memory();
    collector->outer = nd_collector_current();
    if (collector->outer)
        collector->outer->refs++;
    collector->refs = 1;
    collector->watches = watches;
    collector->recording = true;
    nd_observers++;
    *result = collector;
    return ND_OK;
}

/* Lets go of what is of no more use, unless a call is in progress: that does it as it leaves. */
static void tidy(nd_collector *collector) {
    bool is_over = !collector->recording && collector->has_passed;
    if (collector->visitors == 0 && (is_over || collector->added > collector->swept_at))
        nd_collector_sweep(collector, is_over);
}

void nd_collector_stop(nd_collector *collector) {
    nd_observers -= collector->recording;
    collector->recording = false;
    collector->swept_at = 0;
    tidy(collector);
}

void nd_collector_release(nd_collector *collector) {
    while (collector && --collector->refs == 0) {
        nd_collector *outer = collector->outer;
        collector->has_passed = true;
        nd_collector_stop(collector);
        free(collector);
        collector = outer;
    }
}

nd_level nd_collector_enter(nd_collector *collector) {
    nd_level before = level;
    level = (nd_level){true, collector->outer};
    collector->refs++;
    collector->visitors++;
    return before;
}

void nd_collector_leave(nd_collector *collector, nd_level before) {
    level = before;
    collector->visitors--;
    tidy(collector);
    nd_collector_release(collector);
}

static bool is_tracked(const nd_storage *storage, const nd_view *view) {
    if (!storage || !storage->links)
        return false;
    for (nd_collector *c = nd_collector_current(); c; c = nearest_recording(c->outer))
        if (nd_collector_follows(c, storage, view))
            return true;
    return false;
}

bool nd_storage_is_tracked(const nd_storage *storage) {
    return is_tracked(storage, NULL);
}

bool nd_view_is_tracked(const nd_view *view) {
    return is_tracked(view->storage, view);
}

nd_status nd_copy_unobserved(const nd_view *from, const nd_view *to) {
    nd_level before = level;
    level = (nd_level){true, NULL};
    nd_status status = nd_engine_copy(from, to);
    level = before;
    return status;
}

void nd_mark_begin(nd_mark *mark, const nd_view *view) {
    *mark = (nd_mark){.link = {view->storage, view->storage->links, NULL}, .view = view};
    view->storage->links = &mark->link;
}

void nd_mark_end(nd_mark *mark) {
    nd_storage *gradient = mark->gradient;
    nd_link_remove(&mark->link);
    mark->gradient = NULL;
    if (gradient)
        nd_handle_drop(gradient);
}

static void install(nd_mark *mark, nd_storage *gradient) {
    nd_storage *old = mark->gradient;
    if (gradient)
        nd_handle_take(gradient);
    mark->gradient = gradient;
    mark->installed = nd_storage_clock();
    if (old)
        nd_handle_drop(old);
}

/* Dropping a gradient can run code that ends a mark, so each search starts from the beginning. */
void nd_leaf_install(const nd_step *leaf) {
    uint64_t began = nd_storage_clock();
    for (;;) {
        const nd_storage *storage = leaf->track ? leaf->track->link.storage : NULL;
        nd_link *link = storage ? storage->links : NULL;
        while (link && (link->owner || ((nd_mark *)link)->installed > began))
            link = link->next;
        if (!link)
            return;
        install((nd_mark *)link, leaf->total);
    }
}

nd_status nd_collector_total(nd_collector *collector, const nd_view *view, bool create,
                             nd_storage **result) {
    nd_level before = nd_collector_enter(collector);
    nd_track *track = nd_track_find(collector, view->storage);
    nd_status status = ND_OK;
    if (create && !(track && track->leaf)) {
        nd_step *unused;
        status = nd_collector_source(collector, view->storage, NULL, &unused);
    }
    track = nd_track_find(collector, view->storage);
    nd_step *leaf = track ? track->leaf : NULL;
    *result = NULL;
    if (status == ND_OK && create && !(leaf && leaf->total))
        status = nd_mirror_zeros(view->storage, view->dtype, result);
    if (leaf && (leaf->total || *result)) {
        nd_storage *spare = leaf->total ? *result : NULL; /* another thread was quicker */
        leaf->total = leaf->total ? leaf->total : *result;
        nd_handle_take(*result = leaf->total);
        if (spare)
            nd_handle_drop(spare);
    }
    nd_collector_leave(collector, before);
    return status;
}

nd_status nd_mark_gradient(nd_mark *mark, uint64_t since, nd_storage **result) {
    nd_collector *collector = nd_collector_current();
    while (collector && collector->watches)
        collector = nearest_recording(collector->outer);
    nd_view view = *mark->view;
    nd_storage *current = mark->installed > since ? mark->gradient : NULL;
    *result = NULL;
    nd_handle_take(view.storage);
    if (current)
        nd_handle_take(current);
    /* A collector shows its own total, whatever other threads' have installed meanwhile. */
    nd_status status = ND_OK;
    if (collector)
        status = nd_collector_total(collector, &view, !current, result);
    else if (!current)
        status = nd_mirror_zeros(view.storage, view.dtype, result);
    if (status == ND_OK && !current && mark->link.storage)
        install(mark, *result);
    if (!*result)
        *result = current;
    else if (current)
        nd_handle_drop(current);
    nd_handle_drop(view.storage);
    return status;
}
