/* Stores through indices, the search of a mask, and routines. None fuses, so none waits on a tape.
 */
#include "engine/launch.h"
#include "engine/submit.h"
#include "model/trace.h"

static const nd_dtype unsigned_of_size[] = {
    [1] = ND_UINT8, [2] = ND_UINT16, [4] = ND_UINT32, [8] = ND_UINT64};

/* The outputs come first. */
static nd_status compute_operands(nd_storage *const *storages, int count, int outputs) {
    ND_BECAUSE(ND_WHY_UNFUSED);
    ND_TRY(nd_engine_compute(storages + outputs, count - outputs, ND_FOR_READING));
    ND_TRY(nd_engine_compute(storages, outputs, ND_FOR_WRITING));
    for (int i = 0; i < outputs; i++)
        storages[i]->version++;
    return ND_OK;
}

static void add_axis(nd_scatter *scatter, int64_t length, int64_t target, int64_t values) {
    int last = scatter->ndim - 1;
    if (last >= 0 && scatter->target.strides[last] == length * target &&
        scatter->values.strides[last] == length * values)
        length *= scatter->shape[last];
    else
        last = scatter->ndim++;
    scatter->shape[last] = length;
    scatter->target.strides[last] = target;
    scatter->values.strides[last] = values;
}

/* The views are held, and `values` does not overlap the target. */
static nd_status scatter_apart(const nd_view *values, const nd_displacements *by,
                               const nd_view *target) {
    int size = nd_dtype_size(target->dtype);
    int part = (int)nd_min(size, 8);
    nd_dtype dtype = unsigned_of_size[part];
    nd_scatter scatter = {
        .count = values->shape[0],
        .target = {.offset = target->offset, .dtype = dtype, .stored = true, .reach = by->reach},
        .values = {.offset = values->offset, .dtype = dtype, .loaded = true},
        .values_step = values->strides[0],
        .offsets = {.offset = by->offsets->offset, .dtype = ND_INT64, .loaded = true},
        .offset_bytes = size,
        .grain = by->grain,
        .distinct = by->distinct,
    };
    for (int axis = 0; axis < target->ndim; axis++)
        if (target->shape[axis] > 1)
            add_axis(&scatter, target->shape[axis], target->strides[axis],
                     values->strides[axis + 1]);
    if (size > part || scatter.ndim == 0)
        add_axis(&scatter, size / part, part, part);
    nd_storage *storages[] = {target->storage, values->storage, by->offsets->storage};
    ND_TRY(compute_operands(storages, ND_COUNT(storages), 1));
    return nd_launch_scatter(&scatter, storages);
}

static bool may_share_bytes(const nd_storage *a, const nd_storage *b) {
    uintptr_t from_a = (uintptr_t)a->host;
    uintptr_t from_b = (uintptr_t)b->host;
    return a == b ||
           (from_a && from_b && from_a < from_b + b->nbytes && from_b < from_a + a->nbytes);
}

static nd_status hold_values(nd_held *held, const nd_view *values, const nd_storage *target) {
    if (!values->storage || !may_share_bytes(values->storage, target))
        return nd_held_view(held, values);
    ND_TRY(nd_held_temporary(held, target->device, values->dtype, values, true));
    return nd_record_copy(values, &held->view);
}

nd_status nd_engine_scatter(const nd_view *values, const nd_displacements *by,
                            const nd_view *target) {
    if (nd_is_observed())
        return nd_observer.scatter(values, by, target);
    if (nd_view_size(values) == 0)
        return ND_OK;
    nd_held to;
    nd_held from;
    from.view.storage = NULL;
    nd_status status = nd_held_view(&to, target);
    if (status == ND_OK)
        status = hold_values(&from, values, to.view.storage);
    if (status == ND_OK)
        status = scatter_apart(&from.view, by, &to.view);
    nd_held_drop(&from);
    nd_held_drop(&to);
    return status;
}

nd_status nd_engine_find_true(const nd_view *mask, const nd_view *positions) {
    nd_search search = {
        .length = nd_view_size(mask),
        .count = nd_view_size(positions),
        .mask = {.offset = mask->offset, .dtype = ND_BOOL, .loaded = true},
        .positions = {.offset = positions->offset, .dtype = ND_INT64, .stored = true},
    };
    if (search.count == 0)
        return ND_OK;
    nd_storage *storages[] = {positions->storage, mask->storage};
    if (!storages[0] || !storages[1])
        return nd_fail_closed();
    /* The result too, since another thread may close its manager while it is being written. */
    for (int i = 0; i < ND_COUNT(storages); i++)
        nd_handle_take(storages[i]);
    nd_status status = compute_operands(storages, ND_COUNT(storages), 1);
    if (status == ND_OK)
        status = nd_launch_search(&search, storages);
    for (int i = 0; i < ND_COUNT(storages); i++)
        nd_handle_drop(storages[i]);
    return status;
}

nd_status nd_engine_routine(nd_routine *routine, const nd_view *const *views, int outputs) {
    int count = routine->operand_count;
    nd_storage *storages[ND_ROUTINE_OPERANDS] = {0};
    for (int i = 0; i < count; i++) {
        storages[i] = views[i]->storage;
        if (!storages[i])
            return nd_fail_closed();
        routine->lengths[i] = nd_view_size(views[i]);
        routine->operands[i] = (nd_operand){.offset = views[i]->offset,
                                            .dtype = views[i]->dtype,
                                            .loaded = true,
                                            .stored = i < outputs};
    }
    for (int i = 0; i < count; i++)
        nd_handle_take(storages[i]);
    nd_status status = compute_operands(storages, count, outputs);
    if (status == ND_OK)
        status = nd_launch_routine(routine, storages);
    for (int i = 0; i < count; i++)
        nd_handle_drop(storages[i]);
    return status;
}
