#include "engine/cycle.h"

#include "engine/chosen.h"
#include "model/trace.h"

static bool touches(const nd_op *op, const nd_reserve *reserve) {
    for (int i = 0; i < op->arity; i++)
        if (op->in[i].storage && op->in[i].storage->tenancy.reserve == reserve)
            return true;
    return op->out.storage->tenancy.reserve == reserve;
}

static bool is_result(const nd_op *op, const void *reserve) {
    return op->out.storage->handles > 0 && touches(op, reserve);
}

nd_status nd_engine_end_cycle(const nd_reserve *reserve) {
    ND_BECAUSE(ND_WHY_SCOPE);
    for (nd_tape *tape = nd_tapes; tape; tape = tape->next)
        if (tape->count > 0 && nd_tape_is_this_threads(tape))
            ND_TRY(nd_compute_chosen(tape, is_result, reserve));
    return ND_OK;
}
