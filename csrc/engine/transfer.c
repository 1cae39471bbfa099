/* Copies between devices. Only a dense run of bytes can cross, so each side first arranges its
 * part; the host does the arranging where that moves no more data, as it compiles nothing. */
#include <string.h>

#include "engine/devices.h"
#include "engine/submit.h"
#include "engine/watch.h"

/* A gappy view is downloaded with its gaps if that is no more than this, or than twice its size. */
#define SMALL_TRANSFER (64 << 10)

static nd_extent extent_of(const nd_view *view) {
    nd_region region = nd_view_region(view);
    return nd_region_extent(&region);
}

static int64_t bytes_of(const nd_view *view) {
    return nd_view_size(view) * nd_dtype_size(view->dtype);
}

static bool is_dense(const nd_view *view) {
    nd_region region = nd_view_region(view);
    nd_extent extent = nd_region_extent(&region);
    return extent.high - extent.low == bytes_of(view) && !nd_region_may_repeat(&region);
}

static bool same_shape(const nd_view *a, const nd_view *b) {
    return a->ndim == b->ndim && nd_dims_equal(a->ndim, a->shape, b->shape);
}

static bool same_layout(const nd_view *a, const nd_view *b) {
    if (a->dtype != b->dtype || !same_shape(a, b))
        return false;
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] != 1 && a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

static nd_status download(nd_storage *storage, int64_t offset, void *to, int64_t bytes) {
    nd_device *device = storage->device;
    if (storage->host) {
        memmove(to, storage->host + offset, bytes);
        return ND_OK;
    }
    device->stats.bytes_to_host += bytes;
    return ND_WATCHED(device, device->backend->download(device, storage->block, offset, to, bytes),
                      nd_report_transfer, ND_EVENT_DOWNLOAD, bytes);
}

static nd_status upload(nd_storage *storage, int64_t offset, const void *from, int64_t bytes) {
    nd_device *device = storage->device;
    if (storage->host) {
        memmove(storage->host + offset, from, bytes);
        return ND_OK;
    }
    device->stats.bytes_to_device += bytes;
    return ND_WATCHED(device, device->backend->upload(device, storage->block, offset, from, bytes),
                      nd_report_transfer, ND_EVENT_UPLOAD, bytes);
}

/* Moves the bytes that `from` spans. The views have one layout, and one is on the host. */
static nd_status move(const nd_view *from, const nd_view *to) {
    ND_TRY(nd_engine_compute(&from->storage, 1, ND_FOR_READING));
    ND_TRY(nd_engine_compute(&to->storage, 1, ND_FOR_WRITING));
    nd_extent source = extent_of(from);
    int64_t target = extent_of(to).low;
    int64_t bytes = source.high - source.low;
    to->storage->version++;
    if (to->storage->device->is_host)
        return download(from->storage, source.low, to->storage->host + target, bytes);
    return upload(to->storage, target, from->storage->host + source.low, bytes);
}

/* New storage on the host with room for the view, gaps and all. */
static nd_status hold_mirror(nd_held *mirror, const nd_view *view) {
    nd_extent extent = extent_of(view);
    mirror->view = *view;
    mirror->view.storage = NULL;
    mirror->view.offset -= extent.low;
    ND_TRY(nd_storage_new(nd_device_cpu(), extent.high - extent.low, &mirror->view.storage));
    mirror->view.storage->handles = 1;
    return ND_OK;
}

/* Makes the array that a copy between devices stops at on its way. */
static nd_status hold_stop(nd_held *stop, const nd_view *from, const nd_view *to) {
    nd_device *source = from->storage->device;
    nd_device *target = to->storage->device;
    if (source->is_host) {
        if (same_shape(from, to) && is_dense(to))
            return hold_mirror(stop, to);
        return nd_held_temporary(stop, target, to->dtype, from, false);
    }
    nd_extent extent = extent_of(from);
    int64_t span = extent.high - extent.low;
    if (span <= SMALL_TRANSFER || span / 2 <= bytes_of(from) ||
        (!source->has_float64 && nd_dtype_is_double(from->dtype)))
        return hold_mirror(stop, from);
    return nd_held_temporary(stop, source, from->dtype, from, false);
}

/* The views are held. Each step of the recursion brings one side closer to a plain move. */
static nd_status copy(const nd_view *from, const nd_view *to) {
    nd_device *source = from->storage->device;
    nd_device *target = to->storage->device;
    if (source == target)
        return nd_record_copy(from, to);
    if ((source->is_host || target->is_host) && same_layout(from, to) && is_dense(to))
        return move(from, to);
    nd_held stop;
    nd_status status = hold_stop(&stop, from, to);
    if (status == ND_OK) {
        bool mirrors_source = !source->is_host && stop.view.storage->device->is_host;
        status = mirrors_source ? move(from, &stop.view) : copy(from, &stop.view);
    }
    if (status == ND_OK)
        status = copy(&stop.view, to);
    nd_held_drop(&stop);
    return status;
}

nd_status nd_engine_copy(const nd_view *from, const nd_view *to) {
    if (nd_is_observed())
        return nd_observer.copy(from, to);
    if (!from->storage || !to->storage)
        return nd_fail_closed();
    /* With nothing to move this only checks the shapes, which needs no device. */
    if (from->storage->device == to->storage->device || nd_view_size(to) == 0 ||
        nd_view_size(from) == 0)
        return nd_record_copy(from, to);
    nd_view source = *from;
    nd_view target = *to;
    int64_t shape[ND_MAX_LOOPS]; /* another thread may append to a buffer meanwhile */
    source.shape = memcpy(shape, from->shape, from->ndim * sizeof *shape);
    nd_handle_take(source.storage);
    nd_handle_take(target.storage);
    nd_status status = copy(&source, &target);
    nd_handle_drop(source.storage);
    nd_handle_drop(target.storage);
    return status;
}

nd_status nd_engine_read(const nd_view *view, nd_scalar *value) {
    nd_storage *storage = view->storage;
    if (!storage)
        return nd_fail_closed();
    nd_handle_take(storage);
    nd_status status = nd_engine_sync(&storage, 1, ND_FOR_READING);
    if (status == ND_OK)
        status = download(storage, view->offset, value, nd_dtype_size(view->dtype));
    nd_handle_drop(storage);
    return status;
}
