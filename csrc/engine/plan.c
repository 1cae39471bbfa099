/* Places roots in kernels, in program order, and runs the kernels.
 *
 * A few drafts are open at a time, so that interleaved work on arrays of different shapes still
 * fuses. Open drafts never conflict with each other, so they can run in any order: a root that
 * conflicts with several joins at most one, and the others are closed, which is to say run. */
#include "engine/plan.h"

#include "base/host.h"
#include "engine/launch.h"
#include "engine/preview.h"

#define MOST_OPEN 4

typedef struct {
    nd_tape *tape;
    uint64_t run;
    int position;              /* of the root being placed */
    nd_draft *open[MOST_OPEN]; /* oldest first */
    int open_count;
    bool launched;  /* since the last look for interrupts */
    bool stale;     /* the marks no longer describe the tape */
    nd_op *retired; /* off the tape, but still the `source` of operations on it */
    nd_preview *preview;
} planner;

/* Takes a root that has run off the tape, with the inlined operations that only it still needed.
 * Doing this at once returns temporaries to the pool for the next kernel. */
static void retire(planner *plan, nd_op *op) {
    nd_op *spent[ND_MAX_ARITY];
    int count = 0;
    for (int i = 0; i < op->arity; i++) {
        nd_op *source = op->in[i].source;
        if (nd_arg_is_inlined(&op->in[i]) && op->in[i].twin == i && --source->marks.uses == 0 &&
            !source->marks.stays)
            spent[count++] = source;
    }
    if (!plan->preview) {
        nd_tape_remove(plan->tape, op);
        op->next = plan->retired;
        plan->retired = op;
    }
    for (int i = 0; i < count; i++)
        retire(plan, spent[i]); /* no deeper than ND_MAX_TREE */
}

/* Retires `roots`, a list of siblings, unless their launch found no memory. */
static nd_status conclude(planner *plan, nd_op *roots, nd_status status) {
    plan->launched = true;
    for (nd_op *root = roots; root; root = root->marks.sibling) {
        if (status == ND_ERR_MEMORY)
            root->stuck_in = plan->run;
        else
            retire(plan, root);
    }
    return status == ND_ERR_MEMORY ? status : ND_OK;
}

static nd_status close_draft(planner *plan, int index) {
    nd_draft *draft = plan->open[index];
    plan->open_count--;
    for (int i = index; i < plan->open_count; i++)
        plan->open[i] = plan->open[i + 1];
    nd_draft_finish(draft, plan->position);
    nd_status status =
        plan->preview ? nd_preview_draft(plan->preview, draft) : nd_launch_draft(draft);
    status = conclude(plan, draft->roots, status);
    nd_draft_give(draft);
    return status;
}

/* The arguments through which a root's expression reads memory. */
typedef struct {
    const nd_arg *args[ND_MAX_TREE * ND_MAX_ARITY + ND_MAX_ARITY];
    int count;
} leaf_list;

static void gather_leaves(const nd_op *op, leaf_list *leaves) {
    for (int i = 0; i < op->arity; i++) {
        if (!op->in[i].storage || op->in[i].twin != i)
            continue;
        if (nd_arg_is_inlined(&op->in[i]))
            gather_leaves(op->in[i].source, leaves);
        else
            leaves->args[leaves->count++] = &op->in[i];
    }
}

static bool conflicts(const nd_draft *draft, const nd_op *root, const leaf_list *leaves) {
    for (int i = 0; i < leaves->count; i++)
        if (nd_draft_touches(draft, leaves->args[i]->storage, false))
            return true;
    return nd_draft_touches(draft, root->out.storage, true);
}

static bool has_root(const nd_draft *draft, const nd_op *op) {
    const nd_op *root = draft ? draft->roots : NULL;
    while (root && root != op)
        root = root->marks.sibling;
    return root;
}

/* Now that `root` is in `home`, or in no draft: closes every other draft that must run first. */
static nd_status close_conflicts(planner *plan, const nd_op *root, const leaf_list *leaves,
                                 const nd_draft *home) {
    for (int i = 0; i < leaves->count; i++) {
        nd_op *source = leaves->args[i]->source;
        if (source && !has_root(home, source))
            source->marks.loaded = true;
    }
    for (int i = 0; i < plan->open_count;) {
        nd_draft *draft = plan->open[i];
        if (draft == home || !conflicts(draft, root, leaves)) {
            i++;
            continue;
        }
        if (draft->left_out != root)
            draft->verdict = ND_JOIN_DONE;
        draft->left_out = root;
        ND_TRY(close_draft(plan, i));
    }
    return ND_OK;
}

/* Tries the drafts that `root` depends on first, since there it saves a store and a load. */
static nd_draft *join_open(planner *plan, nd_op *root, const leaf_list *leaves) {
    for (int dependent = 1; dependent >= 0; dependent--) {
        for (int i = plan->open_count - 1; i >= 0; i--) {
            nd_draft *draft = plan->open[i];
            if (conflicts(draft, root, leaves) != dependent)
                continue;
            draft->verdict = nd_draft_join(draft, root, plan->position);
            draft->left_out = draft->verdict == ND_JOIN_DONE ? NULL : root;
            if (!draft->left_out)
                return draft;
        }
    }
    return NULL;
}

static nd_status place(planner *plan, nd_op *root);

static bool reads_storage(const nd_op *op, const nd_storage *storage) {
    leaf_list leaves;
    leaves.count = 0;
    gather_leaves(op, &leaves);
    for (int i = 0; i < leaves.count; i++)
        if (leaves.args[i]->storage == storage)
            return true;
    return false;
}

/* For a root that no kernel can take whole: makes roots of the sources that stand in its way. This
 * is how a store whose source overlaps its target gets its temporary. */
static nd_status uninline_sources(planner *plan, nd_op *root, nd_join reason) {
    bool overlapping[ND_MAX_ARITY] = {0};
    bool any = false;
    for (int i = 0; i < root->arity && reason == ND_JOIN_HAZARD; i++) {
        overlapping[i] =
            nd_arg_is_inlined(&root->in[i]) && reads_storage(root->in[i].source, root->out.storage);
        any |= overlapping[i];
    }
    for (int i = 0; i < root->arity; i++) {
        if (nd_arg_is_inlined(&root->in[i]) && (overlapping[i] || !any)) {
            nd_op *source = root->in[i].source;
            source->marks.inlined = false;
            /* A reader that has inlined it may yet fail to run, and then has to load it. */
            source->marks.must_store |= source->marks.uses > 1;
            ND_TRY(place(plan, source));
        }
    }
    return ND_OK;
}

/* Recursion goes to inlined sources only, so it is bounded by ND_MAX_TREE. */
static nd_status place(planner *plan, nd_op *root) {
    leaf_list leaves;
    leaves.count = 0;
    gather_leaves(root, &leaves);
    if (root->work == ND_WORK_PRODUCT) {
        ND_TRY(close_conflicts(plan, root, &leaves, NULL));
        return conclude(plan, root,
                        plan->preview ? nd_preview_product(plan->preview, root)
                                      : nd_launch_product(root));
    }
    nd_draft *home = join_open(plan, root, &leaves);
    if (home)
        return close_conflicts(plan, root, &leaves, home);

    ND_TRY(nd_draft_take(root, &home));
    nd_join verdict = nd_draft_join(home, root, plan->position);
    if (verdict != ND_JOIN_DONE) {
        nd_draft_give(home);
        ND_TRY(uninline_sources(plan, root, verdict));
        return place(plan, root);
    }
    nd_status status = close_conflicts(plan, root, &leaves, home);
    if (status == ND_OK && plan->open_count == MOST_OPEN)
        status = close_draft(plan, 0);
    if (status == ND_OK)
        plan->open[plan->open_count++] = home;
    else
        nd_draft_give(home);
    return status;
}

/* Signal handlers may use ndres, so the tape is set free while they run. If they touch it, the
 * plan is given up. */
static nd_status look_for_interrupt(planner *plan) {
    nd_tape *tape = plan->tape;
    uint64_t generation = tape->generation;
    plan->launched = false;
    tape->running = false;
    nd_status status = nd_host.check_interrupt();
    plan->stale = tape->running || tape->generation != generation;
    if (plan->stale)
        nd_tape_wait(tape);
    nd_tape_begin_run(tape);
    return status;
}

static nd_op *next_root(nd_op *op) {
    while (op && (!op->marks.selected || op->marks.inlined))
        op = op->next;
    return op;
}

static nd_status place_all(planner *plan, bool interruptible) {
    nd_op *root = next_root(plan->tape->first);
    while (root || plan->open_count) {
        if (plan->launched && interruptible) {
            ND_TRY(look_for_interrupt(plan));
            if (plan->stale)
                break;
        }
        if (root) {
            nd_op *following = next_root(root->next);
            plan->position = root->marks.position;
            ND_TRY(place(plan, root));
            root = following;
        } else {
            plan->position = ND_NEVER;
            ND_TRY(close_draft(plan, 0));
        }
    }
    return ND_OK;
}

static nd_status attempt(planner *plan, const nd_request *request) {
    nd_plan_select(plan->tape, request, plan->run);
    nd_plan_classify(plan->tape);
    plan->stale = plan->launched = false;
    nd_status status = place_all(plan, request->interruptible);
    while (plan->open_count)
        nd_draft_give(plan->open[--plan->open_count]);
    while (plan->retired) {
        nd_op *op = plan->retired;
        plan->retired = op->next;
        nd_op_free(op);
    }
    return status;
}

static bool is_stuck(const nd_tape *tape, uint64_t run, int *known) {
    int count = 0;
    for (const nd_op *op = tape->first; op; op = op->next)
        count += op->stuck_in == run;
    bool more = count > *known;
    *known = count;
    return more;
}

nd_status nd_plan_preview(nd_tape *tape, const nd_request *request) {
    return attempt(&(planner){.tape = tape, .preview = request->preview}, request);
}

nd_status nd_plan_run(nd_tape *tape, nd_request request) {
    static const nd_why causes[] = {[ND_WANT_STORAGE] = ND_WHY_READ,
                                    [ND_WANT_EVERYTHING] = ND_WHY_SYNC,
                                    [ND_WANT_ORPHANS] = ND_WHY_MEMORY,
                                    [ND_WANT_ROOM] = ND_WHY_TAPE,
                                    [ND_WANT_NOTHING] = ND_WHY_NONE};
    static uint64_t runs;
    ND_BECAUSE(causes[request.want]);
    nd_tape_wait(tape);
    nd_tape_begin_run(tape);
    planner plan = {.tape = tape, .run = ++runs};
    int stuck = 0;
    nd_status status;
    for (;;) {
        status = attempt(&plan, &request);
        if (status == ND_ERR_MEMORY && request.companions)
            request.companions = false;
        else if (status == ND_ERR_MEMORY ? !request.lenient || !is_stuck(tape, plan.run, &stuck)
                                         : status != ND_OK || !plan.stale)
            break;
    }
    if (tape->has_dead_work)
        nd_plan_select(tape, &(nd_request){.want = ND_WANT_NOTHING}, 0);
    tape->passed_over = request.want == ND_WANT_ROOM ? 0 : tape->passed_over + tape->count;
    nd_tape_end_run(tape);
    return status;
}
