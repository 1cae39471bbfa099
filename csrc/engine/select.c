/* Which pending operations a request needs. Dependencies are by whole storage: finer ones would
 * only let a little more work stay pending. */
#include "engine/plan.h"

static uint64_t current_pass;

static nd_storage_marks *marks_of(nd_storage *storage) {
    nd_storage_marks *marks = &storage->marks;
    if (marks->pass != current_pass)
        *marks = (nd_storage_marks){
            .pass = current_pass, .next_write = ND_NEVER, .live = storage->handles > 0};
    return marks;
}

/* Backwards: a write is dead if nothing sees its value before the whole storage is overwritten. */
static void drop_dead_work(nd_tape *tape) {
    current_pass++;
    for (nd_op *op = tape->last, *previous; op; op = previous) {
        previous = op->previous;
        nd_storage_marks *target = marks_of(op->out.storage);
        if (!target->live) {
            nd_tape_drop(tape, op);
            continue;
        }
        target->live = !op->covers;
        for (int i = 0; i < op->arity; i++)
            if (op->in[i].storage)
                marks_of(op->in[i].storage)->live = true;
    }
    tape->has_dead_work = false;
}

/* Forwards: numbers the operations and finds each input's source. */
static void link_sources(nd_tape *tape) {
    current_pass++;
    int position = 0;
    for (nd_op *op = tape->first; op; op = op->next) {
        for (int i = 0; i < op->arity; i++)
            op->in[i].source = op->in[i].storage ? marks_of(op->in[i].storage)->write : NULL;
        op->marks = (nd_op_marks){.position = position++};
        marks_of(op->out.storage)->write = op;
    }
}

/* Selects the visible results that hold orphaned storage, or a selected result that nobody can see
 * and that would otherwise be stored for their sake. Returns whether it found more of them. */
static bool want_orphans(nd_tape *tape, const nd_request *request) {
    bool found = false;
    for (nd_op *op = tape->first; op; op = op->next) {
        bool holds = op->previous_write && op->previous_write->marks.related;
        for (int i = 0; i < op->arity; i++) {
            const nd_storage *storage = op->in[i].storage;
            const nd_op *source = op->in[i].source;
            holds |= storage && storage->orphaned && storage->stamp >= request->since;
            if (source && !source->marks.forced)
                holds |=
                    source->marks.related || (source->marks.selected && !nd_op_is_visible(source));
        }
        op->marks.related = holds;
        if (holds && !op->marks.forced && nd_op_is_visible(op) &&
            op->out.storage->nbytes <= request->largest_result)
            found = op->marks.selected = op->marks.forced = true;
    }
    return found;
}

/* Selects the operations that the request names. */
static void want(nd_tape *tape, const nd_request *request) {
    if (request->want == ND_WANT_STORAGE) {
        for (int i = 0; i < request->count; i++) {
            const nd_storage *storage = request->storages[i];
            if (storage->last_write && storage->tape == tape)
                storage->last_write->marks.selected = storage->last_write->marks.forced = true;
        }
    } else if (request->want == ND_WANT_EVERYTHING) {
        for (nd_op *op = tape->first; op; op = op->next)
            op->marks.selected = op->marks.forced = nd_op_is_visible(op);
    } else if (request->want == ND_WANT_ROOM) {
        int cut = nd_plan_choose_cut(tape);
        for (nd_op *op = tape->first; op; op = op->next)
            op->marks.selected = op->marks.position < cut;
    }
}

/* Backwards: adds what a selected operation reads, and every earlier access to what it writes.
 * Returns how many operations are left out. */
static int add_dependencies(nd_tape *tape, const nd_request *request) {
    current_pass++;
    if (request->want == ND_WANT_STORAGE && request->access == ND_FOR_WRITING)
        for (int i = 0; i < request->count; i++)
            marks_of(request->storages[i])->next_write = tape->count;

    int left_out = 0;
    for (nd_op *op = tape->last; op; op = op->previous) {
        nd_storage_marks *target = marks_of(op->out.storage);
        op->marks.deadline = ND_NEVER;
        for (int i = 0; i < op->arity; i++)
            if (op->in[i].storage)
                op->marks.deadline =
                    (int)nd_min(op->marks.deadline, marks_of(op->in[i].storage)->next_write);
        op->marks.selected |= op->marks.deadline != ND_NEVER || target->next_write != ND_NEVER;
        left_out += !op->marks.selected;
        if (!op->marks.selected)
            continue;
        target->next_write = op->marks.position;
        for (int i = 0; i < op->arity; i++)
            if (op->in[i].source)
                op->in[i].source->marks.selected = true;
    }
    return left_out;
}

/* Selects visible results that come from the same pass over the same data as the selected ones. */
static void add_companions(nd_tape *tape) {
    current_pass++;
    for (nd_op *op = tape->first; op; op = op->next) {
        if (!op->marks.selected || op->work == ND_WORK_PRODUCT)
            continue;
        marks_of(op->out.storage)->read_size = op->size;
        for (int i = 0; i < op->arity; i++)
            if (op->in[i].storage && nd_arg_elements(op, &op->in[i]) == op->size)
                marks_of(op->in[i].storage)->read_size = op->size;
    }
    for (nd_op *op = tape->first; op; op = op->next) {
        if (op->marks.selected)
            continue;
        op->marks.blocked = op->work == ND_WORK_PRODUCT;
        for (int i = 0; i < op->arity; i++) {
            const nd_arg *arg = &op->in[i];
            const nd_op *source = arg->source;
            if (source && !source->marks.selected)
                op->marks.blocked |= source->marks.blocked || source->size > op->size;
            if (arg->storage && nd_arg_elements(op, arg) == op->size)
                op->marks.related |= marks_of(arg->storage)->read_size == op->size ||
                                     (source && source->marks.related);
        }
        op->marks.selected = op->marks.related && !op->marks.blocked && nd_op_is_visible(op);
    }
}

/* Forwards: leaves out what found no memory in this run, and whatever must come after it. */
static void leave_out_stuck(nd_tape *tape, uint64_t run) {
    current_pass++;
    for (nd_op *op = tape->first; op; op = op->next) {
        bool blocked = op->stuck_in == run || marks_of(op->out.storage)->blocked;
        for (int i = 0; i < op->arity; i++)
            blocked |= op->in[i].source && op->in[i].source->marks.blocked;
        op->marks.blocked = blocked;
        if (!blocked)
            continue;
        op->marks.selected = op->marks.forced = false;
        marks_of(op->out.storage)->blocked = true;
        for (int i = 0; i < op->arity; i++)
            if (op->in[i].storage)
                marks_of(op->in[i].storage)->blocked = true;
    }
}

void nd_plan_select(nd_tape *tape, const nd_request *request, uint64_t run) {
    drop_dead_work(tape);
    link_sources(tape);
    want(tape, request);
    while (request->want == ND_WANT_ORPHANS && want_orphans(tape, request))
        add_dependencies(tape, request);
    if (add_dependencies(tape, request) > 0 && request->companions) {
        add_companions(tape);
        add_dependencies(tape, request);
    }
    if (request->lenient)
        leave_out_stuck(tape, run);
}
