/* Decides whether an operation waits on the thread's tape or runs now, and keeps tapes bounded. */
#include "engine/submit.h"

#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "engine/launch.h"
#include "engine/plan.h"
#include "engine/watch.h"

#define MOST_OPERATIONS 1024

/* Results that nobody reads make every plan longer, so in the end they are computed. */
#define MOST_PASSED_OVER 32768
#define FEW_OPERATIONS 32

/* A loop over elements would never get back to the small path while their array is pending. */
#define LONGEST_SMALL_RUN 32

/* Pending work may keep this much memory alive, or a few times its largest operand if that is more.
 */
#define MOST_ORPHANED ((int64_t)64 << 20)

static bool fusion = true;

void nd_engine_start(void) {
    const char *setting = getenv("NDRES_FUSION");
    fusion = !setting || strcmp(setting, "0") != 0;
    nd_tapes_start();
}

static bool touches_shared(const nd_op *op) {
    for (int i = 0; i < op->arity; i++)
        if (op->in[i].storage && nd_storage_is_shared(op->in[i].storage))
            return true;
    return nd_storage_is_shared(op->out.storage);
}

/* A tape, other than `except`, that must run before `op` can. */
static nd_tape *conflicting_tape(const nd_op *op, const nd_tape *except, nd_storage **storage) {
    for (int i = 0; i <= op->arity; i++) {
        *storage = i < op->arity ? op->in[i].storage : op->out.storage;
        nd_tape *tape = *storage ? nd_tape_touching(*storage, i == op->arity, except) : NULL;
        if (tape)
            return tape;
    }
    return NULL;
}

static nd_status compute_for(const nd_op *op, nd_storage *storage) {
    return nd_engine_compute(&storage, 1,
                             storage == op->out.storage ? ND_FOR_WRITING : ND_FOR_READING);
}

static nd_status run_now(nd_op *op, nd_why why) {
    ND_BECAUSE(why);
    nd_storage *inputs[ND_MAX_ARITY];
    int count = 0;
    for (int i = 0; i < op->arity; i++)
        if (op->in[i].storage)
            inputs[count++] = op->in[i].storage;
    ND_TRY(nd_engine_compute(inputs, count, ND_FOR_READING));
    nd_storage *storage;
    while (conflicting_tape(op, NULL, &storage))
        ND_TRY(compute_for(op, storage));
    op->out.storage->version++;
    nd_status status = nd_launch_alone(op);
    if (status != ND_ERR_MEMORY || nd_orphaned_bytes == 0)
        return status;
    nd_engine_settle(0);
    return nd_launch_alone(op);
}

static nd_status make_room(nd_tape *tape) {
    if (tape->count >= MOST_OPERATIONS ||
        (tape->count > FEW_OPERATIONS && tape->passed_over > MOST_PASSED_OVER))
        ND_TRY(nd_plan_run(
            tape, (nd_request){.want = ND_WANT_ROOM, .lenient = true, .interruptible = true}));
    if (nd_orphaned_bytes > MOST_ORPHANED && nd_orphaned_bytes / 4 > tape->largest_block &&
        tape->count > 0)
        ND_TRY(nd_plan_run(tape, (nd_request){.want = ND_WANT_ORPHANS,
                                              .largest_result = nd_orphaned_bytes / 2,
                                              .lenient = true,
                                              .interruptible = true}));
    return ND_OK;
}

/* On return the tape can take `op`, for as long as the host lock is kept. */
static nd_status claim(nd_tape *tape, const nd_op *op) {
    ND_TRY(make_room(tape));
    for (;;) {
        nd_tape_wait(tape);
        nd_storage *storage;
        if (!conflicting_tape(op, tape, &storage))
            return ND_OK;
        ND_BECAUSE(ND_WHY_THREAD);
        ND_TRY(compute_for(op, storage));
    }
}

static bool is_small_and_ready(const nd_op *op) {
    nd_storage *storage;
    return op->size <= ND_SMALL_SIZE && op->out.storage->device->is_host &&
           !conflicting_tape(op, NULL, &storage);
}

/* Sets `*kept` if the tape has taken the operation. */
static nd_status route(nd_op *op, bool *kept) {
    nd_device *device = op->out.storage->device;
    if (nd_op_needs_fallback(op)) {
        ND_TRY(nd_host.permit_fallback("float64 arithmetic", device->name));
        device->stats.fallbacks++;
        return run_now(op, ND_WHY_FALLBACK);
    }
    if (!fusion || is_small_and_ready(op))
        return run_now(op, fusion ? ND_WHY_SMALL : ND_WHY_DISABLED);
    nd_tape *tape;
    ND_TRY(nd_tape_of_thread(device, &tape));
    bool small = device->is_host && op->size <= ND_SMALL_SIZE;
    tape->small_run = small ? (int)nd_min(tape->small_run + 1, LONGEST_SMALL_RUN) : 0;
    if (tape->small_run == LONGEST_SMALL_RUN)
        return run_now(op, ND_WHY_SMALL);
    ND_TRY(claim(tape, op));
    if (touches_shared(op))
        return run_now(op, nd_why_shared(op));
    /* A tape stays full only of work that found no memory, which must not hold up the rest. */
    if (tape->count >= MOST_OPERATIONS)
        return run_now(op, ND_WHY_TAPE);
    if (op->work != ND_WORK_PRODUCT)
        nd_op_follow_sources(op);
    op->out.storage->version++;
    nd_tape_append(tape, op);
    *kept = true;
    return ND_OK;
}

nd_status nd_submit(nd_op *op) {
    bool kept = false;
    nd_status status = route(op, &kept);
    if (!kept)
        nd_op_free(op);
    return status;
}
