/* A view held through a handle that no manager owns, so that no user can close it. */
#pragma once

#include "engine/engine.h"

typedef struct {
    nd_view view;
    int64_t shape[ND_MAX_LOOPS];
    int64_t strides[ND_MAX_LOOPS];
} nd_held;

/* After either of the first two, whatever the status, call nd_held_drop. */
nd_status nd_held_view(nd_held *held, const nd_view *view);

/* New dense storage with the shape of `like`, and its order of axes unless `c_order`. */
nd_status nd_held_temporary(nd_held *held, nd_device *device, nd_dtype dtype, const nd_view *like,
                            bool c_order);

/* May run user code. */
void nd_held_drop(nd_held *held);
