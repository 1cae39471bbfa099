/* Tracks, saved values and steps: making them, and sweeping away those that nothing can reach. */
#include "grad/steps.h"

#include <stdlib.h>
#include <string.h>

#define FEWEST_BETWEEN_SWEEPS 64

void nd_link_remove(nd_link *link) {
    if (!link->storage)
        return;
    nd_link **place = &link->storage->links;
    while (*place != link)
        place = &(*place)->next;
    *place = link->next;
    link->storage = NULL;
}

nd_track *nd_track_find(const nd_collector *collector, const nd_storage *storage) {
    nd_link *link = storage->links;
    while (link && link->owner != collector)
        link = link->next;
    return (nd_track *)link;
}

nd_status nd_track_make(nd_collector *collector, nd_storage *storage, nd_track **result) {
    if ((*result = nd_track_find(collector, storage)))
        return ND_OK;
    nd_track *track = malloc(sizeof *track);
    if (!track)
        return nd_fail_no_memory();
    *track = (nd_track){.link = {storage, storage->links, collector}, .next = collector->tracks};
    storage->links = &track->link;
    *result = collector->tracks = track;
    return ND_OK;
}

static const nd_mark *find_mark(const nd_storage *storage, const nd_view *view) {
    for (const nd_link *link = storage->links; link; link = link->next) {
        if (link->owner)
            continue;
        const nd_mark *mark = (const nd_mark *)link;
        if (!view || nd_view_size(view) == 0)
            return mark;
        nd_region marked = nd_view_region(mark->view);
        nd_region region = nd_view_region(view);
        if (nd_regions_may_overlap(&marked, &region))
            return mark;
    }
    return NULL;
}

bool nd_storage_is_marked(const nd_storage *storage, const nd_view *view) {
    return find_mark(storage, view);
}

/* Whether the track's storage has a gradient for another reason than that it is marked. */
static bool is_computed(const nd_collector *collector, const nd_track *track) {
    return track && track->step &&
           (track->step != track->leaf || track->leaf->out.source || collector->watches);
}

bool nd_collector_follows(const nd_collector *collector, const nd_storage *storage,
                          const nd_view *view) {
    return is_computed(collector, nd_track_find(collector, storage)) ||
           (!collector->watches && find_mark(storage, view));
}

nd_status nd_step_new(const nd_storage *target, nd_dtype dtype, int dims, nd_step **result) {
    nd_step *step = malloc(sizeof *step + dims * sizeof(int64_t));
    if (!step)
        return nd_fail_no_memory();
    memset(step, 0, sizeof *step);
    step->device = target->device;
    step->nbytes = target->nbytes;
    step->out.place.dtype = dtype;
    *result = step;
    return ND_OK;
}

void nd_step_join(nd_step *step, nd_collector *collector, nd_track *track) {
    step->older = collector->newest;
    collector->newest = track->step = step;
    collector->added++;
    track->version = track->link.storage->version;
}

static nd_status add_leaf(nd_collector *collector, nd_storage *storage, nd_dtype dtype) {
    nd_track *track;
    nd_step *leaf;
    ND_TRY(nd_track_make(collector, storage, &track));
    ND_TRY(nd_step_new(storage, dtype, 0, &leaf));
    leaf->out.source = track->step; /* a result that is marked still passes its gradient on */
    leaf->track = track;
    track->leaf = leaf;
    nd_step_join(leaf, collector, track);
    return ND_OK;
}

nd_status nd_collector_watch(nd_collector *collector, const nd_view *view) {
    if (!collector->recording || !collector->watches || nd_track_find(collector, view->storage))
        return nd_fail(ND_ERR_GRADIENT, "this collector cannot watch this array");
    return add_leaf(collector, view->storage, view->dtype);
}

nd_status nd_fail_retyped(nd_dtype own, nd_dtype other) {
    return nd_fail(ND_ERR_GRADIENT, "there is no gradient rule for seeing a tracked %s array as %s",
                   nd_dtypes[own].name, nd_dtypes[other].name);
}

nd_status nd_collector_source(nd_collector *collector, nd_storage *storage, const nd_view *view,
                              nd_step **result) {
    *result = NULL;
    if (!storage->links)
        return ND_OK;
    nd_track *track = nd_track_find(collector, storage);
    const nd_mark *mark = collector->watches ? NULL : find_mark(storage, view);
    bool computed = is_computed(collector, track);
    if (!computed && !mark)
        return ND_OK;
    if (computed && track->version != storage->version)
        return nd_fail(ND_ERR_GRADIENT,
                       "a tracked array was changed or exported outside its GradientCollector, so "
                       "the gradient of its values is not known");
    if (mark && computed && mark->view->dtype != track->step->out.place.dtype)
        return nd_fail_retyped(track->step->out.place.dtype, mark->view->dtype);
    if (mark && !(track && track->leaf))
        ND_TRY(add_leaf(collector, storage, mark->view->dtype));
    *result = nd_track_find(collector, storage)->step;
    if (*result && view && view->dtype != (*result)->out.place.dtype)
        return nd_fail_retyped((*result)->out.place.dtype, view->dtype);
    return ND_OK;
}

nd_status nd_saved_take(nd_collector *collector, nd_storage *storage, nd_saved **result) {
    nd_track *track;
    ND_TRY(nd_track_make(collector, storage, &track));
    if (!track->saved || track->saved->version != storage->version) {
        nd_saved *saved = malloc(sizeof *saved);
        if (!saved)
            return nd_fail_no_memory();
        *saved = (nd_saved){storage, storage->version, 0, track};
        nd_handle_take(storage);
        storage->savers++;
        if (track->saved)
            track->saved->track = NULL;
        track->saved = saved;
    }
    *result = track->saved;
    track->saved->users++;
    return ND_OK;
}

void nd_saved_release(nd_saved *saved) {
    if (!saved || --saved->users > 0)
        return;
    nd_storage *storage = saved->storage;
    if (saved->track)
        saved->track->saved = NULL;
    free(saved);
    storage->savers--;
    nd_handle_drop(storage);
}

void nd_step_free(nd_step *step) {
    for (int i = 0; i < step->call.count; i++)
        nd_saved_release(step->in[i].saved);
    nd_saved_release(step->out.saved);
    if (step->total)
        nd_handle_drop(step->total);
    if (step->call.rule)
        nd_collector_host.release_rule(step->call.rule);
    free(step);
}

/* Marks the steps that arrays are at, and frees the tracks that are of no more use. */
static void sweep_tracks(nd_collector *collector, bool all) {
    for (nd_track **place = &collector->tracks, *track; (track = *place);) {
        const nd_storage *storage = track->link.storage;
        if (all || !storage || storage->handles == (track->saved != NULL)) {
            if (track->leaf)
                track->leaf->track = NULL;
            track->step = track->leaf = NULL;
        }
        if (track->step)
            track->step->reached = true;
        if (track->leaf)
            track->leaf->reached = true;
        if (!all && (track->step || track->leaf || track->saved)) {
            place = &track->next;
            continue;
        }
        if (track->saved)
            track->saved->track = NULL;
        *place = track->next;
        nd_link_remove(&track->link);
        free(track);
    }
}

void nd_collector_sweep(nd_collector *collector, bool all) {
    sweep_tracks(collector, all);
    nd_step *dead = NULL;
    int64_t live = 0;
    for (nd_step **place = &collector->newest, *step; (step = *place);) {
        if (!step->reached) {
            *place = step->older;
            step->older = dead;
            dead = step;
            continue;
        }
        for (int i = 0; i <= step->call.count; i++) {
            nd_step *source = i < step->call.count ? step->in[i].source : step->out.source;
            if (source)
                source->reached = true;
        }
        step->reached = false;
        place = &step->older;
        live++;
    }
    collector->swept_at = collector->added + nd_max(live, FEWEST_BETWEEN_SWEEPS);
    /* Only now, with the record whole again, may user code run. */
    while (dead) {
        nd_step *step = dead;
        dead = step->older;
        nd_step_free(step);
    }
}
