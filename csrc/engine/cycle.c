#include "engine/cycle.h"

#include <stdlib.h>

#include "engine/tape.h"
#include "model/trace.h"

static bool touches(const nd_op *op, const nd_reserve *reserve) {
    for (int i = 0; i < op->arity; i++)
        if (op->in[i].storage && op->in[i].storage->tenancy.reserve == reserve)
            return true;
    return op->out.storage->tenancy.reserve == reserve;
}

static nd_status compute_results(nd_tape *tape, const nd_reserve *reserve) {
    nd_tape_wait(tape);
    nd_storage **results = malloc((tape->count + 1) * sizeof *results);
    if (!results)
        return nd_fail_no_memory();
    int count = 0;
    for (const nd_op *op = tape->first; op; op = op->next) {
        nd_storage *target = op->out.storage;
        /* A lost value is reported when it is read, not in every cycle. */
        if (target->handles > 0 && !target->poison && touches(op, reserve)) {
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

nd_status nd_engine_end_cycle(const nd_reserve *reserve) {
    ND_BECAUSE(ND_WHY_SCOPE);
    for (nd_tape *tape = nd_tapes; tape; tape = tape->next)
        if (tape->count > 0 && nd_tape_is_this_threads(tape))
            ND_TRY(compute_results(tape, reserve));
    return ND_OK;
}
