/* Looking at pending work on behalf of nd.explain. */
#pragma once

#include "engine/draft.h"
#include "model/trace.h"

/* Is shown the kernels of a plan, in order. It keeps the host lock and runs no user code. */
typedef struct nd_preview {
    /* `kernel` is NULL for a matrix product, and its operands have no blocks. */
    void (*show)(struct nd_preview *self, const nd_event *event, const nd_kernel *kernel);
} nd_preview;

/* Makes the plans that nd_engine_sync would for reading, and runs none of them. Pending work stays
 * as it was, and will be planned as it would have been. The caller holds a handle on each storage.
 */
nd_status nd_engine_preview(nd_storage *const *storages, int count, nd_preview *preview);

/* For plan.c, in place of a launch. Both return ND_OK. */
nd_status nd_preview_draft(nd_preview *preview, const nd_draft *draft);
nd_status nd_preview_product(nd_preview *preview, const nd_op *op);
