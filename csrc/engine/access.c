/* Asking for results, and the handles and exports through which they are seen. */
#include "engine/observer.h"
#include "engine/plan.h"
#include "engine/submit.h"
#include "model/trace.h"

nd_observer_hooks nd_observer;
int64_t nd_observers;

void nd_handle_drop(nd_storage *storage) {
    if (--storage->handles > 0) {
        storage->refs--;
        return;
    }
    if (storage->last_write || storage->pending_reads)
        nd_tape_abandon(storage);
    nd_storage_release(storage);
    nd_storage_collect();
}

static nd_tape *pending_tape(nd_storage *const *storages, int count, nd_access access) {
    for (int i = 0; i < count; i++) {
        nd_tape *tape = nd_tape_touching(storages[i], access == ND_FOR_WRITING, NULL);
        if (tape)
            return tape;
    }
    return NULL;
}

/* Runs a plan, and again if memory was short and other pending work could give some back. */
static nd_status run(nd_tape *tape, nd_request request) {
    nd_status status = nd_plan_run(tape, request);
    if (status == ND_ERR_MEMORY && nd_orphaned_bytes > 0) {
        nd_engine_settle(0);
        status = nd_plan_run(tape, request);
    }
    if (status == ND_OK) /* user code could overwrite a message */
        nd_storage_collect();
    return status;
}

/* One operation has nothing to fuse with, and may cost less than its plan. */
static bool run_only_operation(nd_tape *tape) {
    if (tape->count != 1 || tape->running || nd_is_traced() || !nd_quick_op(tape->first))
        return false;
    nd_tape_drop(tape, tape->first);
    nd_storage_collect();
    return true;
}

static nd_status compute(nd_storage *const *storages, int count, nd_access access) {
    nd_request request = {.want = ND_WANT_STORAGE,
                          .storages = storages,
                          .count = count,
                          .access = access,
                          .companions = true,
                          .interruptible = true};
    for (int checked = 0; checked < count;) {
        nd_tape *tape = pending_tape(storages + checked, 1, access);
        nd_storage *storage = storages[checked];
        if (tape && run_only_operation(tape)) {
            checked = 0;
        } else if (tape) {
            ND_TRY(run(tape, request));
            checked = 0;
        } else if (!storage->block && storage->nbytes > 0) {
            ND_TRY(nd_engine_allocate(storage));
            checked = pending_tape(storages, count, access) ? 0 : checked;
        } else {
            ND_TRY(nd_storage_check(storage));
            checked++;
        }
    }
    return ND_OK;
}

nd_status nd_engine_sync(nd_storage *const *storages, int count, nd_access access) {
    /* Handles keep the pending writes alive, should another thread close the arrays meanwhile. */
    for (int i = 0; i < count; i++)
        nd_handle_take(storages[i]);
    nd_status status = compute(storages, count, access);
    for (int i = 0; i < count; i++) {
        nd_storage *storage = storages[i];
        storage->refs--;
        if (--storage->handles == 0)
            nd_tape_abandon(storage);
    }
    return status;
}

nd_status nd_engine_compute(nd_storage *const *storages, int count, nd_access access) {
    if (nd_is_observed())
        ND_TRY(nd_observer.may_compute(storages, count));
    return nd_engine_sync(storages, count, access);
}

nd_status nd_engine_compute_all(void) {
    nd_request request = {.want = ND_WANT_EVERYTHING, .interruptible = true};
    for (nd_tape *tape = nd_tapes; tape; tape = tape->next)
        if (tape->count > 0 && nd_tape_is_this_threads(tape))
            ND_TRY(run(tape, request));
    return ND_OK;
}

nd_status nd_engine_finish(nd_device *device) {
    return device->is_host ? ND_OK : device->backend->finish(device);
}

nd_status nd_engine_allocate(nd_storage *storage) {
    nd_status status = nd_storage_allocate(storage);
    if (status != ND_ERR_MEMORY || nd_orphaned_bytes == 0)
        return status;
    nd_engine_settle(0);
    return nd_storage_allocate(storage);
}

void nd_engine_settle(uint64_t since) {
    nd_request request = {
        .want = ND_WANT_ORPHANS, .since = since, .largest_result = INT64_MAX, .lenient = true};
    for (nd_tape *tape = nd_tapes; tape; tape = tape->next)
        if (tape->count > 0 && (nd_orphaned_bytes > 0 || tape->has_dead_work))
            nd_plan_run(tape, request);
    nd_storage_collect();
}

void nd_engine_give_up(nd_storage *storage, const char *reason) {
    for (nd_tape *tape = nd_tapes; tape; tape = tape->next) {
        nd_tape_wait(tape);
        for (nd_op *op = tape->first, *next; op; op = next) {
            next = op->next;
            if (op->out.storage != storage && !nd_op_reads(op, storage))
                continue;
            nd_storage_poison(op->out.storage, reason);
            nd_tape_drop(tape, op);
        }
    }
}

nd_status nd_export_begin(nd_storage *storage) {
    nd_device *device = storage->device;
    if (!nd_storage_is_addressable(storage))
        return nd_fail(ND_ERR_BUFFER, "%s does not share this memory with the host", device->name);
    nd_handle_take(storage);
    nd_status status = storage->links ? nd_observer.before_export(storage) : ND_OK;
    if (status == ND_OK)
        status = nd_engine_compute(&storage, 1, ND_FOR_WRITING);
    if (status != ND_OK) {
        nd_handle_drop(storage);
        return status;
    }
    if (storage->exports++ == 0)
        device->stats.exported_bytes += storage->nbytes;
    status = nd_storage_map(storage);
    if (status != ND_OK)
        nd_export_end(storage);
    return status;
}

void nd_export_end(nd_storage *storage) {
    if (--storage->exports == 0) {
        storage->device->stats.exported_bytes -= storage->nbytes;
        storage->version++; /* it may have been written unseen */
    }
    nd_handle_drop(storage);
}
