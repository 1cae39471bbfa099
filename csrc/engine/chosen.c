/* The results are gathered first, since computing them changes the tape. */
#include "engine/chosen.h"

#include <stdlib.h>

#include "engine/engine.h"

nd_status nd_compute_chosen(nd_tape *tape, nd_op_test *test, const void *argument) {
    nd_tape_wait(tape);
    nd_storage **results = malloc((tape->count + 1) * sizeof *results);
    if (!results)
        return nd_fail_no_memory();
    int count = 0;
    for (const nd_op *op = tape->first; op; op = op->next) {
        nd_storage *target = op->out.storage;
        if (!target->poison && test(op, argument)) {
            nd_storage_retain(target);
            results[count++] = target;
        }
    }
    nd_status status = nd_engine_sync(results, count, ND_FOR_READING);
    for (int i = 0; i < count; i++)
        nd_storage_release(results[i]);
    free(results);
    return status;
}

static bool is_recent(const nd_op *op, const void *epoch) {
    return op->epoch >= *(const uint64_t *)epoch && !op->deferred && nd_op_is_visible(op);
}

static bool is_recent_and_unread(const nd_op *op, const void *epoch) {
    return is_recent(op, epoch) && !op->out.storage->pending_reads;
}

nd_status nd_engine_compute_since(uint64_t epoch, bool all_threads) {
    for (nd_tape *tape = nd_tapes; tape; tape = tape->next) {
        if (tape->count == 0 || !(all_threads || nd_tape_is_this_threads(tape)))
            continue;
        /* Asking first for the results that nothing reads gives the plan that reading them would:
         * a large, cheap value on the way to them is not stored. */
        ND_TRY(nd_compute_chosen(tape, is_recent_and_unread, &epoch));
        ND_TRY(nd_compute_chosen(tape, is_recent, &epoch));
    }
    return ND_OK;
}
