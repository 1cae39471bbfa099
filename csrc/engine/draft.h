/* A draft: a kernel that roots can still join.
 *
 * Its loop is the shape of its first root. A later root joins if it has that shape, or the shape of
 * the rows of a reduction that is already there. What makes this safe is one rule about memory: a
 * place that the kernel stores to is touched through one access only, so at one index only. A root
 * that reads it there is handed the stored value instead. */
#pragma once

#include "engine/op.h"

#define ND_MAX_ACCESSES 192

/* Elements that the kernel touches, with strides over the draft's loop. */
typedef struct {
    nd_storage *storage; /* a reference, or NULL for an index */
    const nd_arg *arg;   /* through which it was first reached */
    nd_dtype dtype;
    bool gathered;
    nd_extent reach;
    int load;      /* the node that reads it, or -1 */
    int value;     /* the node that is stored to it, or -1 */
    nd_op *writer; /* the root whose result that is */
    int64_t offset;
    int64_t strides[ND_MAX_LOOPS];
} nd_access_entry;

typedef enum {
    ND_JOIN_DONE,
    ND_JOIN_SHAPE,
    ND_JOIN_AXES,      /* it reduces along others */
    ND_JOIN_UNRELATED, /* there is nothing to gain */
    ND_JOIN_ROWS,      /* they are not worth visiting again */
    ND_JOIN_HAZARD,
    ND_JOIN_FULL,
} nd_join;

typedef struct nd_draft {
    nd_device *device;
    int ndim;
    int64_t shape[ND_MAX_LOOPS];
    nd_axes reduced;
    bool in_order; /* a reduction yields positions, so the row's axes keep their order */
    nd_op *roots;  /* newest first, linked by marks.sibling */

    /* For profiles: the last root that went elsewhere, and why. ND_JOIN_DONE if it never tried. */
    const nd_op *left_out;
    nd_join verdict;

    struct nd_draft_counts {
        int nodes, accesses, scalars, reductions, scalar_bytes, cost;
    } count;
    nd_node nodes[ND_MAX_NODES];
    const nd_arg *scalars[ND_MAX_SCALARS];
    nd_access_entry accesses[ND_MAX_ACCESSES];

    /* Made by nd_draft_finish. */
    nd_kernel kernel;
    nd_storage *storages[ND_MAX_OPERANDS];

    struct nd_draft *next_spare;
} nd_draft;

/* An empty draft with the loop of `first`. */
nd_status nd_draft_take(const nd_op *first, nd_draft **draft);
void nd_draft_give(nd_draft *draft);

/* Adds a root, with the sources that are inlined into it, or leaves the draft as it was. An empty
 * draft always takes a root that has no inlined source. `position` is that of the next root to be
 * placed. */
nd_join nd_draft_join(nd_draft *draft, nd_op *root, int position);

/* Whether the draft writes the storage or, if `or_reads`, reads it. */
bool nd_draft_touches(const nd_draft *draft, const nd_storage *storage, bool or_reads);

/* Whether a root's result has to reach memory, if roots from `position` on go elsewhere. */
static inline bool nd_root_is_stored(const nd_op *root, int position) {
    return root->marks.must_store || root->marks.loaded || root->marks.last_use >= position;
}

/* Fills in `kernel`, all but its operands' blocks, and `storages`. It may have no node at all. */
void nd_draft_finish(nd_draft *draft, int position);
