/* Scopes: who holds what, and who has lent it to whom.
 *
 * An open member is in the list of exactly one scope, its holder. A member on loan also has a
 * stack of lenders, at the bottom of which is its owner. A closed member is in no list, but
 * remembers the scope in which it was closed. Every scope but the root is itself a member.
 *
 * Scopes do not keep their members alive. Members keep alive every scope that they name, so no
 * scope may come to name itself, through any number of holders and lenders (nd_scope_depends_on).
 *
 * Only nd_scope_collect runs user code. */
#pragma once

#include "base/status.h"
#include "base/util.h"

typedef struct nd_scope nd_scope;

typedef struct nd_member {
    struct nd_member *older, *newer; /* NULL once it is closed */
    nd_scope *scope;
    struct nd_loan *loans; /* newest first */
} nd_member;

struct nd_scope {
    nd_member ring;  /* stands between the newest member and the oldest */
    nd_member *self; /* the scope's own place in its parent */
    int64_t users;   /* the members and loans that name it */
    bool closed;     /* takes no more members; set before those that it has are closed */
    bool capped;

    bool awaits_collection;
    nd_scope *next_to_collect;
    uint64_t last_search;
    nd_scope *next_to_search;
};

/* A scope lives inside an object of the host, and has one reference to it while it has users. */
typedef struct {
    void (*retain)(nd_scope *scope);
    void (*release)(nd_scope *scope);
} nd_scope_hooks;

extern nd_scope_hooks nd_scope_host;

void nd_scope_init(nd_scope *scope, nd_member *self);

/* Makes `self` the place of a scope that has no parent and is never collected. */
void nd_scope_init_root(nd_scope *scope, nd_member *self);

/* Releases the scopes that have lost their last user. Call it after any change. */
void nd_scope_collect(void);

/* Keeps a scope that has no users yet until the next nd_scope_collect. */
void nd_scope_hold_briefly(nd_scope *scope);

/* NULL for the root. */
static inline nd_scope *nd_scope_parent(const nd_scope *scope) {
    return scope->self->scope;
}

/* Whether `scope` is `other`, or is below it now, or may be once loans have been given back. */
bool nd_scope_depends_on(nd_scope *scope, const nd_scope *other);

/* The members of a scope, oldest first; NULL after the last. */
static inline nd_member *nd_scope_next(const nd_scope *scope, const nd_member *member) {
    return member->newer == &scope->ring ? NULL : member->newer;
}

static inline nd_member *nd_scope_first(const nd_scope *scope) {
    return nd_scope_next(scope, &scope->ring);
}

static inline nd_member *nd_scope_last(const nd_scope *scope) {
    return scope->ring.older == &scope->ring ? NULL : scope->ring.older;
}

/* For a closed scope: gives loans back, newest first, up to the first member that has to be closed.
 * The caller closes or moves that one before asking again. NULL once the scope is empty. */
nd_member *nd_scope_next_to_close(nd_scope *scope);

static inline bool nd_member_is_closed(const nd_member *member) {
    return !member->newer;
}

/* Whether it is still open only because the closing of its scope has not reached it yet. */
static inline bool nd_member_is_due(const nd_member *member) {
    return !nd_member_is_closed(member) && !member->loans && member->scope && member->scope->closed;
}

/* The first and the last thing to happen to a member. One that is all zero may leave too. */
void nd_member_join(nd_member *member, nd_scope *scope);
void nd_member_leave(nd_member *member);

/* The rest is for open members. */

nd_scope *nd_member_owner(const nd_member *member);

/* Both cancel its loans. */
void nd_member_close(nd_member *member);
void nd_member_move(nd_member *member, nd_scope *scope);

/* Leaves it with its borrower, if it has one. */
void nd_member_change_owner(nd_member *member, nd_scope *scope);

/* Does nothing if `scope` holds it or has lent it. `ticket` names the loan for the next call. */
nd_status nd_member_lend(nd_member *member, nd_scope *scope, uint64_t ticket);

/* Ends that loan, if it still stands. With no open lender left, the member is then due. */
void nd_member_end_loan(nd_member *member, uint64_t ticket);
