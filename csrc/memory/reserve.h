/* A reserve is the memory of a workspace: blocks that it has taken from the pools and keeps from
 * one cycle to the next. To a pool they are in use, so no trim and no other request gets them.
 *
 * Whatever needs one block, storage or scratch, has a tenancy, which begins long before the block
 * is taken. A resident tenancy counts against the reserve's limit. One that has left does not, but
 * still draws on the reserve and returns its block there, so that a loop which keeps one result and
 * drops the last goes on with the same two blocks.
 *
 * Nothing here gives up the host lock. */
#pragma once

#include "memory/pool.h"

typedef struct nd_reserve nd_reserve;

/* All zero outside any reserve, and then the block is the pool's. */
typedef struct nd_tenancy {
    nd_reserve *reserve;
    bool resident;
    /* The rest is for residents. */
    uint64_t generation; /* the cycle in which it began */
    struct nd_tenancy *older, *newer;
    struct nd_stock *stock; /* where its block is counted; NULL while it has none */
    int64_t bytes;
} nd_tenancy;

struct nd_reserve {
    int64_t limit;  /* for the residents' bytes on each device */
    uint64_t cycle; /* the one that is under way, or else the next; from 1 */
    bool closed;
    int64_t refs;
    nd_tenancy residents; /* stands between the newest and the oldest */
    struct nd_stock *stocks;
};

/* How many reserves are open. With none, nothing has to ask which is current. */
extern int64_t nd_reserves_open;

/* The host's: the reserve of the workspace that the caller is in, or NULL. Runs no user code. */
extern nd_reserve *(*nd_reserve_find_current)(void);

static inline nd_reserve *nd_reserve_current(void) {
    return nd_reserves_open ? nd_reserve_find_current() : NULL;
}

/* With one reference. NULL if there is no memory. */
nd_reserve *nd_reserve_new(int64_t limit);

/* Makes the residents that began in cycle `last` or before leave. */
void nd_reserve_evict(nd_reserve *reserve, uint64_t last);

/* Evicts all, and gives the idle blocks to the pools. Twice is harmless. */
void nd_reserve_close(nd_reserve *reserve);

void nd_reserve_release(nd_reserve *reserve);

/* The bytes of its idle blocks on one device or, for NULL, on all. */
int64_t nd_reserve_idle_bytes(const nd_reserve *reserve, const nd_device *device);

/* Begins a tenancy that is all zero, as a resident of an open reserve. */
void nd_tenancy_begin(nd_tenancy *tenancy, nd_reserve *reserve);

/* For a resident. */
void nd_tenancy_leave(nd_tenancy *tenancy);

/* For one that has a reserve and no block. It is all zero afterwards. */
void nd_tenancy_end(nd_tenancy *tenancy);

nd_status nd_reserve_take(nd_tenancy *tenancy, nd_device *device, int64_t bytes, void **block);
void nd_reserve_give(nd_tenancy *tenancy, nd_device *device, void *block, int64_t bytes);

/* As nd_pool_take and nd_pool_give, through the tenancy's reserve if it has one. */
static inline nd_status nd_tenancy_take(nd_tenancy *tenancy, nd_device *device, int64_t bytes,
                                        void **block) {
    return tenancy->reserve ? nd_reserve_take(tenancy, device, bytes, block)
                            : nd_pool_take(device, bytes, block);
}

static inline void nd_tenancy_give(nd_tenancy *tenancy, nd_device *device, void *block,
                                   int64_t bytes) {
    if (tenancy->reserve)
        nd_reserve_give(tenancy, device, block, bytes);
    else
        nd_pool_give(device, block, bytes);
}
