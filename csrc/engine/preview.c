#include "engine/preview.h"

#include <stdlib.h>

#include "engine/plan.h"
#include "engine/watch.h"

nd_status nd_preview_draft(nd_preview *preview, const nd_draft *draft) {
    const char *names[ND_MOST_NAMES];
    nd_event event = nd_describe_draft(draft, names);
    if (!draft->left_out)
        event.why = ND_WHY_NONE;
    if (draft->kernel.node_count > 0)
        preview->show(preview, &event, &draft->kernel);
    return ND_OK;
}

nd_status nd_preview_product(nd_preview *preview, const nd_op *op) {
    nd_event event = nd_describe_product(op);
    preview->show(preview, &event, NULL);
    return ND_OK;
}

/* Every plan sets the marks anew, so `deferred` is all that one leaves behind. */
static nd_status preview_tape(nd_tape *tape, nd_request request) {
    nd_tape_wait(tape);
    bool *deferred = malloc(tape->count + 1);
    if (!deferred)
        return nd_fail_no_memory();
    nd_tape_begin_run(tape);
    nd_plan_select(tape, &(nd_request){.want = ND_WANT_NOTHING}, 0);
    int count = 0;
    for (const nd_op *op = tape->first; op; op = op->next)
        deferred[count++] = op->deferred;
    nd_status status = nd_plan_preview(tape, &request);
    count = 0;
    for (nd_op *op = tape->first; op; op = op->next)
        op->deferred = deferred[count++];
    nd_tape_end_run(tape);
    free(deferred);
    return status;
}

nd_status nd_engine_preview(nd_storage *const *storages, int count, nd_preview *preview) {
    nd_request request = {.want = ND_WANT_STORAGE,
                          .storages = storages,
                          .count = count,
                          .access = ND_FOR_READING,
                          .companions = true,
                          .preview = preview};
    for (int i = 0; i < count; i++) {
        nd_tape *tape = nd_tape_touching(storages[i], false, NULL);
        for (int earlier = 0; tape && earlier < i; earlier++)
            if (nd_tape_touching(storages[earlier], false, NULL) == tape)
                tape = NULL;
        if (tape)
            ND_TRY(preview_tape(tape, request));
    }
    return ND_OK;
}
