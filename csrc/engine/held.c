#include "engine/held.h"

#include <string.h>

#include "engine/submit.h"

nd_status nd_held_view(nd_held *held, const nd_view *view) {
    held->view = *view;
    if (!view->storage)
        return nd_fail_closed();
    held->view.shape = memcpy(held->shape, view->shape, view->ndim * sizeof(int64_t));
    held->view.strides = memcpy(held->strides, view->strides, view->ndim * sizeof(int64_t));
    nd_handle_take(view->storage);
    return ND_OK;
}

nd_status nd_held_temporary(nd_held *held, nd_device *device, nd_dtype dtype, const nd_view *like,
                            bool c_order) {
    held->view = (nd_view){NULL, dtype, like->ndim, 0, held->shape, held->strides};
    for (int axis = 0; axis < like->ndim; axis++)
        held->shape[axis] = like->shape[axis];
    int64_t nbytes;
    ND_TRY(nd_shape_bytes(like->ndim, like->shape, dtype, &nbytes));
    int order[ND_MAX_LOOPS];
    const int64_t *strides = like->strides;
    nd_strides_order(like->ndim, like->shape, c_order ? 0 : 1, &strides, order);
    nd_strides_dense(like->ndim, like->shape, order, nd_dtype_size(dtype), held->strides);
    ND_TRY(nd_storage_new(device, nbytes, &held->view.storage));
    held->view.storage->handles = 1;
    return ND_OK;
}

void nd_held_drop(nd_held *held) {
    nd_storage *storage = held->view.storage;
    held->view.storage = NULL;
    if (storage)
        nd_handle_drop(storage);
}
