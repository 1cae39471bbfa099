/* Where to cut a full tape.
 *
 * A tape fills up in a loop. Cutting wherever that happens would split an iteration at a new place
 * each time, and every such place makes kernels that were never compiled. So the place is chosen by
 * content: where the fewest bytes of intermediate results cross, and among equals by a hash of the
 * operations before it. In a loop that is the same point of the body every time. */
#include "engine/plan.h"

static uint64_t signature(const nd_op *op) {
    uint64_t hash = 0;
    for (int i = 0; i < 8 && op; i++, op = op->previous)
        hash = nd_hash_mix(hash, (uint64_t)op->work << 32 | op->code << 8 | op->dtype);
    return hash;
}

/* The bytes that would have to be stored only because of a cut after this write. */
static int64_t intermediate_bytes(const nd_op *op) {
    return op->covers && !op->out.storage->block ? op->out.storage->nbytes : 0;
}

int nd_plan_choose_cut(nd_tape *tape) {
    for (nd_op *op = tape->first; op; op = op->next)
        for (int i = 0; i < op->arity; i++)
            if (op->in[i].source)
                op->in[i].source->marks.last_reader = op->marks.position;

    /* The newest operations are left out: their readers are still to come. */
    int earliest = tape->count / 4;
    int latest = tape->count - tape->count / 8;
    int best = latest;
    double crossing = 0; /* no overflow, whatever sizes are pending */
    double best_crossing = -1;
    uint64_t best_hash = 0;
    for (nd_op *op = tape->first; op && op->marks.position < latest; op = op->next) {
        for (int i = 0; i < op->arity; i++) {
            nd_op *source = op->in[i].source;
            if (source && source->marks.last_reader == op->marks.position) {
                crossing -= (double)intermediate_bytes(source);
                source->marks.last_reader = 0;
            }
        }
        if (op->marks.last_reader)
            crossing += (double)intermediate_bytes(op);
        if (op->marks.position < earliest || (best_crossing >= 0 && crossing > best_crossing))
            continue;
        uint64_t hash = signature(op);
        if (crossing != best_crossing || hash <= best_hash) {
            best = op->marks.position + 1;
            best_crossing = crossing;
            best_hash = hash;
        }
    }
    for (nd_op *op = tape->first; op; op = op->next)
        op->marks.last_reader = 0;
    return best;
}
