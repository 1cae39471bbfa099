/* A loan records its lender; its borrower is the lender of the next newer loan, or the holder.
 *
 * A scope that loses its last user is queued, not released: releasing one may run user code, and
 * may free its parent in turn, for as many levels as there are. */
#include "memory/scope.h"

#include <stdlib.h>

typedef struct nd_loan {
    nd_scope *lender;
    uint64_t ticket;
    struct nd_loan *older;
} nd_loan;

nd_scope_hooks nd_scope_host;

static nd_scope *to_collect;

static void use(nd_scope *scope) {
    if (scope->users++ == 0 && !scope->awaits_collection)
        nd_scope_host.retain(scope);
}

static void stop_using(nd_scope *scope) {
    if (--scope->users > 0 || scope->awaits_collection)
        return;
    scope->awaits_collection = true;
    scope->next_to_collect = to_collect;
    to_collect = scope;
}

void nd_scope_hold_briefly(nd_scope *scope) {
    use(scope);
    stop_using(scope);
}

void nd_scope_collect(void) {
    static bool collecting;
    if (!to_collect || collecting)
        return;
    collecting = true;
    while (to_collect) {
        nd_scope *scope = to_collect;
        to_collect = scope->next_to_collect;
        scope->awaits_collection = false;
        if (scope->users == 0)
            nd_scope_host.release(scope);
    }
    collecting = false;
}

void nd_scope_init(nd_scope *scope, nd_member *self) {
    *scope = (nd_scope){.ring = {.older = &scope->ring, .newer = &scope->ring}, .self = self};
}

void nd_scope_init_root(nd_scope *scope, nd_member *self) {
    nd_scope_init(scope, self);
    *self = (nd_member){.older = self, .newer = self};
    use(scope);
}

static void add_to_search(nd_scope *scope, uint64_t search, nd_scope **waiting) {
    if (!scope || scope->last_search == search)
        return;
    scope->last_search = search;
    scope->next_to_search = *waiting;
    *waiting = scope;
}

bool nd_scope_depends_on(nd_scope *scope, const nd_scope *other) {
    static uint64_t searches;
    if (other->users == 0)
        return scope == other;
    uint64_t search = ++searches;
    nd_scope *waiting = NULL;
    add_to_search(scope, search, &waiting);
    while (waiting && waiting != other) {
        nd_member *self = waiting->self;
        waiting = waiting->next_to_search;
        add_to_search(self->scope, search, &waiting);
        for (nd_loan *loan = self->loans; loan; loan = loan->older)
            add_to_search(loan->lender, search, &waiting);
    }
    return waiting != NULL;
}

static void link_newest(nd_member *member, nd_scope *scope) {
    member->scope = scope;
    member->older = scope->ring.older;
    member->newer = &scope->ring;
    member->older->newer = member;
    scope->ring.older = member;
}

static void unlink_member(nd_member *member) {
    member->older->newer = member->newer;
    member->newer->older = member->older;
    member->older = member->newer = NULL;
}

static void change_holder(nd_member *member, nd_scope *scope) {
    use(scope);
    stop_using(member->scope);
    unlink_member(member);
    link_newest(member, scope);
}

static void drop_loan(nd_loan **place) {
    nd_loan *loan = *place;
    *place = loan->older;
    stop_using(loan->lender);
    free(loan);
}

static void cancel_loans(nd_member *member) {
    while (member->loans)
        drop_loan(&member->loans);
}

/* Takes out the scope that lent through `loan`, which borrowed through the next older one. */
static void skip_lender(nd_loan *loan) {
    nd_scope *skipped = loan->lender;
    loan->lender = loan->older->lender;
    loan->older->lender = skipped;
    drop_loan(&loan->older);
}

/* To the nearest open lender, or else to its owner, although that is closed. */
static void give_back(nd_member *member) {
    while (member->loans->lender->closed && member->loans->older)
        drop_loan(&member->loans);
    change_holder(member, member->loans->lender);
    drop_loan(&member->loans);
}

nd_member *nd_scope_next_to_close(nd_scope *scope) {
    while (scope->ring.older != &scope->ring) {
        nd_member *member = scope->ring.older;
        if (member->loans)
            give_back(member);
        if (member->scope->closed)
            return member;
    }
    return NULL;
}

void nd_member_join(nd_member *member, nd_scope *scope) {
    member->loans = NULL;
    link_newest(member, scope);
    use(scope);
}

void nd_member_leave(nd_member *member) {
    if (!nd_member_is_closed(member))
        nd_member_close(member);
    if (member->scope)
        stop_using(member->scope);
    member->scope = NULL;
}

static nd_loan *oldest_loan(const nd_member *member) {
    nd_loan *loan = member->loans;
    while (loan->older)
        loan = loan->older;
    return loan;
}

nd_scope *nd_member_owner(const nd_member *member) {
    return member->loans ? oldest_loan(member)->lender : member->scope;
}

void nd_member_close(nd_member *member) {
    cancel_loans(member);
    unlink_member(member);
}

void nd_member_move(nd_member *member, nd_scope *scope) {
    cancel_loans(member);
    change_holder(member, scope);
}

void nd_member_change_owner(nd_member *member, nd_scope *scope) {
    if (!member->loans || member->scope == scope) {
        nd_member_move(member, scope);
        return;
    }
    nd_loan *loan = oldest_loan(member);
    use(scope);
    stop_using(loan->lender);
    loan->lender = scope;
}

nd_status nd_member_lend(nd_member *member, nd_scope *scope, uint64_t ticket) {
    if (member->scope == scope)
        return ND_OK;
    for (nd_loan *loan = member->loans; loan; loan = loan->older) {
        /* Else a member that is handed from each scope to the next would collect them all. */
        while (loan->lender->closed && loan->older)
            skip_lender(loan);
        if (loan->lender == scope)
            return ND_OK;
    }
    nd_loan *loan = malloc(sizeof *loan);
    if (!loan)
        return nd_fail_no_memory();
    *loan = (nd_loan){.lender = member->scope, .ticket = ticket, .older = member->loans};
    use(loan->lender);
    member->loans = loan;
    change_holder(member, scope);
    return ND_OK;
}

void nd_member_end_loan(nd_member *member, uint64_t ticket) {
    if (member->loans && member->loans->ticket == ticket) {
        give_back(member);
        return;
    }
    for (nd_loan *loan = member->loans; loan && loan->older; loan = loan->older)
        if (loan->older->ticket == ticket)
            skip_lender(loan);
}
