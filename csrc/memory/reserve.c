/* A request is served only from its own size class, so a cycle that repeats the last one finds
 * every block that it needs. A reserve learns how many blocks of each class a cycle wants, and
 * keeps no more idle ones than that, however many kept results come back at once.
 *
 * It grows only on a miss, so that is where it is bounded: by its limit, and by letting go of sizes
 * that the loop has drifted away from. */
#include "memory/reserve.h"

#include <inttypes.h>
#include <stdlib.h>

#include "memory/shelf.h"

/* Sizes that recent cycles did not use may take this many times the most that was ever in use. */
#define HOARD 4
#define SMALL_HOARD ((int64_t)16 << 20)

typedef struct {
    int64_t used;     /* by residents */
    int64_t departed; /* blocks that have left in `cycle` */
    int64_t wanted;   /* the most that those two have come to */
    uint64_t cycle;   /* the last one that used the class */
} demand;

/* A reserve's blocks on one device. */
typedef struct nd_stock {
    nd_device *device;
    int64_t used, most_used; /* bytes that residents have asked for */
    struct nd_stock *next;
    nd_shelf idle;
    demand demands[ND_SIZE_CLASSES];
} nd_stock;

int64_t nd_reserves_open;
nd_reserve *(*nd_reserve_find_current)(void);

nd_reserve *nd_reserve_new(int64_t limit) {
    nd_reserve *reserve = malloc(sizeof *reserve);
    if (!reserve)
        return NULL;
    *reserve = (nd_reserve){.limit = limit, .cycle = 1, .refs = 1};
    reserve->residents.older = reserve->residents.newer = &reserve->residents;
    nd_reserves_open++;
    return reserve;
}

static nd_stock *find_stock(const nd_reserve *reserve, const nd_device *device) {
    nd_stock *stock = reserve->stocks;
    while (stock && stock->device != device)
        stock = stock->next;
    return stock;
}

static nd_stock *open_stock(nd_reserve *reserve, nd_device *device) {
    nd_stock *stock = find_stock(reserve, device);
    if (stock || !(stock = calloc(1, sizeof *stock)))
        return stock;
    stock->device = device;
    stock->next = reserve->stocks;
    reserve->stocks = stock;
    return stock;
}

static void note_demand(nd_stock *stock, int size, uint64_t cycle, int used, int departed) {
    demand *seen = &stock->demands[size];
    seen->departed = (seen->cycle == cycle ? seen->departed : 0) + departed;
    seen->used += used;
    seen->cycle = cycle;
    seen->wanted = nd_max(seen->wanted, seen->used + seen->departed);
}

/* Gives idle blocks to the pool, down to `target` bytes, of classes not used since `cycle`. */
static void shed(nd_stock *stock, int64_t target, uint64_t cycle) {
    while (stock->idle.bytes > nd_max(target, 0)) {
        int size = nd_shelf_oldest(&stock->idle);
        if (stock->demands[size].cycle >= cycle)
            return;
        while (stock->idle.stacks[size].count && stock->idle.bytes > target)
            nd_pool_give(stock->device, nd_shelf_pop(&stock->idle, size),
                         nd_size_class_bytes(size));
    }
}

/* For idle blocks, which are counted whole, so that rounding alone never costs a loop a block. */
static int64_t room_for_idle(const nd_reserve *reserve, const nd_stock *stock) {
    int64_t limit = nd_min(reserve->limit, ND_LARGEST_BLOCK);
    return limit + limit / 16 - stock->used;
}

static nd_status grow(const nd_reserve *reserve, nd_stock *stock, int64_t bytes, void **block) {
    shed(stock, room_for_idle(reserve, stock) - bytes, UINT64_MAX);
    shed(stock, nd_max(HOARD * stock->most_used, SMALL_HOARD), reserve->cycle - 1);
    nd_status status = nd_pool_take(stock->device, bytes, block);
    if (status != ND_ERR_MEMORY || stock->idle.bytes == 0)
        return status;
    shed(stock, 0, UINT64_MAX);
    return nd_pool_take(stock->device, bytes, block);
}

nd_status nd_reserve_take(nd_tenancy *tenancy, nd_device *device, int64_t bytes, void **block) {
    nd_reserve *reserve = tenancy->reserve;
    if (reserve->closed || bytes > ND_LARGEST_BLOCK)
        return nd_pool_take(device, bytes, block);
    nd_stock *stock = open_stock(reserve, device);
    if (!stock)
        return nd_fail_no_memory();
    if (tenancy->resident && bytes > reserve->limit - stock->used) {
        nd_pool_shortage = device;
        return nd_fail(ND_ERR_MEMORY,
                       "cannot allocate %" PRId64 " bytes on %s: the workspace has %" PRId64
                       " in use, and its max_size is %" PRId64,
                       bytes, device->name, stock->used, reserve->limit);
    }
    int size = nd_size_class(bytes);
    *block = nd_shelf_pop(&stock->idle, size);
    if (*block)
        nd_pool_recount(device, nd_size_class_bytes(size), bytes);
    else
        ND_TRY(grow(reserve, stock, bytes, block));
    note_demand(stock, size, reserve->cycle, tenancy->resident, !tenancy->resident);
    if (tenancy->resident) {
        tenancy->stock = stock;
        tenancy->bytes = bytes;
        stock->used += bytes;
        stock->most_used = nd_max(stock->most_used, stock->used);
    }
    return ND_OK;
}

static void stop_counting(nd_tenancy *tenancy, bool departs) {
    nd_stock *stock = tenancy->stock;
    note_demand(stock, nd_size_class(tenancy->bytes), tenancy->reserve->cycle, -1, departs);
    stock->used -= tenancy->bytes;
    tenancy->stock = NULL;
}

void nd_reserve_give(nd_tenancy *tenancy, nd_device *device, void *block, int64_t bytes) {
    nd_stock *stock = find_stock(tenancy->reserve, device);
    int size = nd_size_class(bytes);
    bool fits = stock && stock->idle.stacks[size].count < stock->demands[size].wanted;
    if (tenancy->stock)
        stop_counting(tenancy, false);
    else if (fits)
        fits = stock->idle.bytes + bytes <= room_for_idle(tenancy->reserve, stock);
    if (fits && nd_shelf_push(&stock->idle, size, block))
        nd_pool_recount(device, bytes, nd_size_class_bytes(size));
    else
        nd_pool_give(device, block, bytes);
}

void nd_tenancy_begin(nd_tenancy *tenancy, nd_reserve *reserve) {
    reserve->refs++;
    tenancy->reserve = reserve;
    tenancy->resident = true;
    tenancy->generation = reserve->cycle;
    tenancy->older = reserve->residents.older;
    tenancy->newer = &reserve->residents;
    tenancy->older->newer = tenancy->newer->older = tenancy;
}

void nd_tenancy_leave(nd_tenancy *tenancy) {
    if (tenancy->stock)
        stop_counting(tenancy, true);
    tenancy->older->newer = tenancy->newer;
    tenancy->newer->older = tenancy->older;
    *tenancy = (nd_tenancy){.reserve = tenancy->reserve};
}

void nd_tenancy_end(nd_tenancy *tenancy) {
    if (tenancy->resident)
        nd_tenancy_leave(tenancy);
    nd_reserve_release(tenancy->reserve);
    tenancy->reserve = NULL;
}

void nd_reserve_evict(nd_reserve *reserve, uint64_t last) {
    nd_tenancy *oldest = reserve->residents.newer;
    while (oldest != &reserve->residents && oldest->generation <= last) {
        nd_tenancy *next = oldest->newer;
        nd_tenancy_leave(oldest);
        oldest = next;
    }
}

void nd_reserve_close(nd_reserve *reserve) {
    nd_reserves_open -= !reserve->closed;
    reserve->closed = true;
    nd_reserve_evict(reserve, UINT64_MAX);
    while (reserve->stocks) {
        nd_stock *stock = reserve->stocks;
        reserve->stocks = stock->next;
        shed(stock, 0, UINT64_MAX);
        nd_shelf_end(&stock->idle);
        free(stock);
    }
}

void nd_reserve_release(nd_reserve *reserve) {
    if (--reserve->refs == 0)
        free(reserve);
}

int64_t nd_reserve_idle_bytes(const nd_reserve *reserve, const nd_device *device) {
    int64_t bytes = 0;
    for (const nd_stock *stock = reserve->stocks; stock; stock = stock->next)
        bytes += !device || stock->device == device ? stock->idle.bytes : 0;
    return bytes;
}
