/* Adding to gradients. A gradient is shared between steps for as long as nothing is added to it,
 * and what adds to the whole of one makes a new one, so that both are left to the planner to fuse.
 * Only a gradient with one handle is written in place. */
#include "grad/steps.h"

#include <string.h>

#include "model/scalar.h"

static bool may_repeat(const nd_view *view) {
    nd_region region = nd_view_region(view);
    return nd_region_may_repeat(&region);
}

bool nd_view_covers(const nd_view *view, int64_t nbytes) {
    return nd_view_size(view) * nd_dtype_size(view->dtype) == nbytes && !may_repeat(view);
}

nd_view nd_storage_vector(nd_storage *storage, nd_dtype dtype, int64_t *dims) {
    dims[1] = nd_dtype_size(dtype);
    dims[0] = storage->nbytes / dims[1];
    return (nd_view){storage, dtype, 1, 0, &dims[0], &dims[1]};
}

static nd_status new_storage(nd_device *device, int64_t nbytes, nd_storage **result) {
    ND_TRY(nd_storage_new(device, nbytes, result));
    (*result)->handles = 1;
    return ND_OK;
}

/* Takes the handle on `made`, and on success puts it in the place of the one in `*result`. */
static nd_status replace(nd_storage **result, nd_storage *made, nd_status status) {
    nd_storage *spare = status == ND_OK ? *result : made;
    if (status == ND_OK)
        *result = made;
    if (spare)
        nd_handle_drop(spare);
    return status;
}

/* Replaces `*result` with a copy of `from`, or if that is NULL with zeros. */
static nd_status renew(nd_device *device, int64_t nbytes, nd_dtype dtype, nd_storage *from,
                       nd_storage **result) {
    nd_storage *made;
    ND_TRY(new_storage(device, nbytes, &made));
    int64_t dims[2];
    nd_view to = nd_storage_vector(made, dtype, dims);
    nd_view old = to;
    old.storage = from;
    return replace(result, made,
                   from ? nd_engine_copy(&old, &to)
                        : nd_engine_fill(nd_scalar_from_integer(dtype, 0), &to));
}

nd_status nd_mirror_zeros(const nd_storage *like, nd_dtype dtype, nd_storage **result) {
    *result = NULL;
    return renew(like->device, like->nbytes, dtype, NULL, result);
}

nd_status nd_mirror_own(nd_step *step) {
    nd_storage *gradient = step->gradient;
    if (gradient && gradient->handles == 1)
        return ND_OK;
    return renew(step->device, step->nbytes, step->out.place.dtype, gradient, &step->gradient);
}

/* Whether the value's storage could be the gradient as it is. */
static bool lies_alike(const nd_step *step, const nd_view *place, const nd_view *value) {
    const nd_storage *storage = value->storage;
    bool alike = value->dtype == place->dtype && value->offset == place->offset &&
                 storage->nbytes == step->nbytes && !storage->owner &&
                 !nd_storage_is_shared(value->storage);
    for (int axis = 0; axis < place->ndim; axis++)
        alike &= place->shape[axis] == 1 || place->strides[axis] == value->strides[axis];
    return alike;
}

static nd_status add(const nd_view *old, const nd_view *value, const nd_view *out) {
    return nd_engine_apply(ND_OP_ADD, nd_dtype_widened(out->dtype),
                           (nd_input[]){{.view = old}, {.view = value}}, out);
}

static nd_status add_to_whole(nd_step *step, nd_view place, const nd_view *value) {
    if (!step->gradient && lies_alike(step, &place, value)) {
        nd_handle_take(step->gradient = value->storage);
        return ND_OK;
    }
    nd_view old = place;
    old.storage = step->gradient;
    ND_TRY(new_storage(step->device, step->nbytes, &place.storage));
    return replace(&step->gradient, place.storage,
                   old.storage ? add(&old, value, &place) : nd_engine_copy(value, &place));
}

/* The two share their shape. A place with repeated elements, as of sliding windows, is cut along
 * its shortest axis until the pieces have none. */
static nd_status add_in_place(nd_view place, nd_view value) {
    if (!may_repeat(&place))
        return add(&place, &value, &place);
    int shortest = -1;
    for (int axis = 0; axis < place.ndim; axis++)
        if (place.shape[axis] > 1 && (shortest < 0 || place.shape[axis] < place.shape[shortest]))
            shortest = axis;
    int64_t length = place.shape[shortest];
    nd_status status = ND_OK;
    place.shape[shortest] = 1;
    for (int64_t i = 0; i < length && status == ND_OK; i++) {
        status = add_in_place(place, value);
        place.offset += place.strides[shortest];
        value.offset += value.strides[shortest];
    }
    place.shape[shortest] = length;
    return status;
}

nd_status nd_mirror_add(nd_step *step, const nd_view *place, const nd_view *value) {
    int64_t shape[ND_MAX_LOOPS];
    nd_axes summed = nd_view_broadcast_axes(place);
    for (int axis = 0; axis < place->ndim; axis++)
        shape[axis] = summed >> axis & 1 ? 1 : place->shape[axis];
    nd_view to = *place;
    nd_view from = *value;
    to.shape = from.shape = shape;
    if (nd_view_covers(&to, step->nbytes))
        return add_to_whole(step, to, &from);
    ND_TRY(nd_mirror_own(step));
    to.storage = step->gradient;
    return add_in_place(to, from);
}
