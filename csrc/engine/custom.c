/* Such code may touch any element, so it never waits on a tape: it is enqueued behind all that it
 * depends on, and the device's one in-order queue does the rest. */
#include "engine/custom.h"

#include <stdlib.h>

#include "engine/observer.h"
#include "engine/watch.h"

/* The written storage goes in one plan with the rest, so that their pending work fuses. */
static nd_status compute_inputs(const nd_custom_input *inputs, int count) {
    nd_storage **storages = malloc((count + 1) * sizeof *storages);
    if (!storages)
        return nd_fail_no_memory();
    int written = 0;
    for (int i = 0; i < count; i++)
        if (inputs[i].storage && inputs[i].written)
            storages[written++] = inputs[i].storage;
    int all = written;
    for (int i = 0; i < count; i++)
        if (inputs[i].storage && !inputs[i].written)
            storages[all++] = inputs[i].storage;
    nd_status status = nd_engine_compute(storages, all, ND_FOR_READING);
    if (status == ND_OK)
        status = nd_engine_compute(storages, written, ND_FOR_WRITING);
    free(storages);
    return status;
}

static nd_status enqueue(const nd_ocl_custom *custom, const nd_custom_input *inputs,
                         const nd_ocl_range *range) {
    int count = custom->parameter_count;
    nd_ocl_custom_argument *arguments = malloc((count + 1) * sizeof *arguments);
    if (!arguments)
        return nd_fail_no_memory();
    for (int i = 0; i < count; i++) {
        nd_storage *storage = inputs[i].storage;
        arguments[i] = storage ? (nd_ocl_custom_argument){sizeof storage->block, &storage->block}
                               : (nd_ocl_custom_argument){inputs[i].bytes, inputs[i].value};
        if (storage)
            nd_storage_unmap(storage);
        if (storage && inputs[i].written)
            storage->version++;
    }
    nd_status status = nd_ocl_custom_launch(custom, arguments, range);
    free(arguments);
    for (int i = 0; i < count; i++) {
        nd_storage *storage = inputs[i].storage;
        if (storage && inputs[i].written && status == ND_ERR_DEVICE)
            nd_storage_poison(storage, nd_message());
        if (storage && nd_storage_map(storage) != ND_OK)
            nd_storage_poison(storage, nd_message());
    }
    return status;
}

static void report(const nd_watch *watch, const char *name, const nd_custom_input *inputs,
                   int count, const nd_ocl_range *range) {
    int64_t shape[3];
    for (int axis = 0; axis < range->ndim; axis++)
        shape[axis] = (int64_t)range->global[axis];
    nd_event event = {.device = watch->device,
                      .name = name,
                      .ndim = range->ndim,
                      .shape = shape,
                      .dtype = ND_NO_DTYPE,
                      .why = ND_WHY_CUSTOM};
    for (int i = 0; i < count; i++)
        if (inputs[i].storage)
            *(inputs[i].written ? &event.bytes_written : &event.bytes_read) += inputs[i].bytes;
    nd_span_report(&watch->span, event);
}

nd_status nd_engine_run_custom(const nd_ocl_custom *custom, const char *name,
                               const nd_custom_input *inputs, const nd_ocl_range *range) {
    ND_BECAUSE(ND_WHY_CUSTOM);
    int count = custom->parameter_count;
    ND_TRY(compute_inputs(inputs, count));
    return ND_WATCHED(custom->device, enqueue(custom, inputs, range), report, name, inputs, count,
                      range);
}

/* A buffer that is mapped for the host must not be used by kernels, and only ndres's own know to
 * unmap it first. */
static nd_status check_not_mapped(nd_storage *storage) {
    if (!nd_storage_is_addressable(storage))
        return ND_OK;
    bool foreign = storage->owner && !storage->adopted && !nd_storage_try_adopt(storage);
    if (storage->exports || storage->address_taken || foreign)
        return nd_fail(ND_ERR_BUFFER, "this memory is shared with the host, so it cannot be shared "
                                      "with OpenCL code as well: pass a copy");
    return ND_OK;
}

nd_status nd_cl_export_begin(nd_storage *storage) {
    ND_BECAUSE(ND_WHY_SHARED);
    nd_handle_take(storage);
    nd_status status = storage->links ? nd_observer.before_export(storage) : ND_OK;
    if (status == ND_OK)
        status = nd_engine_compute(&storage, 1, ND_FOR_WRITING);
    if (status == ND_OK)
        status = check_not_mapped(storage);
    if (status != ND_OK) {
        nd_handle_drop(storage);
        return status;
    }
    nd_storage_unmap(storage);
    storage->cl_exports++;
    storage->was_lent = true;
    if (storage->exports++ == 0)
        storage->device->stats.exported_bytes += storage->nbytes;
    return ND_OK;
}

void nd_cl_export_end(nd_storage *storage) {
    storage->cl_exports--;
    nd_export_end(storage);
}
