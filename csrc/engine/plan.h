/* Running part of a tape. A plan is made and carried out in three steps:
 *
 *   select.c     drops dead work, and selects the operations that the request depends on
 *   classify.c   divides them into roots, which have a place in one kernel, and those inlined into
 *                every kernel that reads them
 *   plan.c       places the roots in kernels (draft.c), and launches each as it is closed
 *
 * Every step is a few passes along the tape. The tape is valid after each kernel, so a plan can be
 * given up between any two. */
#pragma once

#include "engine/engine.h"
#include "engine/tape.h"

/* Bounds the expression of a root, and with it the depth of recursion over one. */
#define ND_MAX_TREE 48

typedef enum {
    ND_WANT_STORAGE,    /* the content of `storages`, for `access` */
    ND_WANT_EVERYTHING, /* whatever a user can see */
    ND_WANT_ORPHANS,    /* that orphaned storage with a stamp from `since` on be let go */
    ND_WANT_ROOM,       /* a shorter tape */
    ND_WANT_NOTHING,    /* only that dead work be dropped */
} nd_want;

typedef struct {
    nd_want want;
    nd_storage *const *storages;
    int count;
    nd_access access;
    uint64_t since;
    int64_t largest_result;     /* bytes that it is worth storing to let orphans go */
    bool companions;            /* also run what can share a pass over memory with the rest */
    bool lenient;               /* leave pending what finds no memory, and go on with the rest */
    bool interruptible;         /* signal handlers run between kernels */
    struct nd_preview *preview; /* is shown the kernels, which are not run */
} nd_request;

/* Waits for the tape, and runs what is requested. A kernel that fails other than for memory
 * poisons its outputs, and is no failure of the run. */
nd_status nd_plan_run(nd_tape *tape, nd_request request);

/* For preview.c, on a tape that it has begun to run: plans a request that has a `preview`. */
nd_status nd_plan_preview(nd_tape *tape, const nd_request *request);

/* Sets each operation's position, `selected`, `forced` and `deadline`, and each input's `source`.
 * Operations stuck in `run` are not selected, nor what has to wait for them. */
void nd_plan_select(nd_tape *tape, const nd_request *request, uint64_t run);

/* The position before which a full tape is run. Needs positions and sources. */
int nd_plan_choose_cut(nd_tape *tape);

/* Sets the marks that say how each selected operation is computed. */
void nd_plan_classify(nd_tape *tape);
