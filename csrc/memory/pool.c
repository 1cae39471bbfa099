/* The cache grows only on a miss, so that is where it is bounded: the classes that have gone
 * longest without use are released until all blocks together are within half as much again as the
 * most that was ever in use. A loop keeps its blocks, and a program whose sizes drift does not
 * hoard the old ones. */
#include "memory/pool.h"

#include <inttypes.h>
#include <stdlib.h>

#include "memory/shelf.h"

#define SMALL_CACHE ((int64_t)16 << 20) /* not worth trimming */

typedef struct nd_pool {
    int64_t limit;
    int64_t used, most_used; /* whole blocks, where stats.live_bytes counts what was asked for */
    int64_t recent_peak;     /* of stats.live_bytes */
    nd_shelf cache;
} nd_pool;

_Thread_local nd_device *nd_pool_shortage;

static int64_t cache_limit = ND_NO_LIMIT;

static nd_status open_pool(nd_device *device) {
    if (device->pool)
        return ND_OK;
    device->pool = calloc(1, sizeof *device->pool);
    if (!device->pool)
        return nd_fail_no_memory();
    device->pool->limit = ND_NO_LIMIT;
    return ND_OK;
}

static void shrink_cache(nd_device *device, int64_t target) {
    nd_shelf *cache = &device->pool->cache;
    while (cache->bytes > nd_max(target, 0)) {
        int size = nd_shelf_oldest(cache);
        while (cache->stacks[size].count && cache->bytes > target)
            device->backend->release(device, nd_shelf_pop(cache, size), nd_size_class_bytes(size));
    }
    device->stats.cached_bytes = cache->bytes;
}

static nd_status allocate(nd_device *device, int64_t asked, int64_t bytes, void **block) {
    nd_pool *pool = device->pool;
    if (bytes > pool->limit - pool->used)
        return nd_fail(ND_ERR_MEMORY,
                       "cannot allocate %" PRId64 " bytes on %s: %" PRId64
                       " are in use, and the memory limit is %" PRId64,
                       asked, device->name, pool->used, pool->limit);
    int64_t used = pool->used + bytes;
    int64_t most = nd_max(pool->most_used, used);
    shrink_cache(device, nd_min(pool->limit - used, nd_max(most - used + most / 2, SMALL_CACHE)));

    nd_status status = device->backend->allocate(device, bytes, block);
    if (status == ND_ERR_MEMORY && device->stats.cached_bytes > 0) {
        shrink_cache(device, 0);
        status = device->backend->allocate(device, bytes, block);
    }
    if (status == ND_ERR_MEMORY)
        return nd_fail(status,
                       "cannot allocate %" PRId64 " bytes on %s with %" PRId64 " in use: %s", asked,
                       device->name, pool->used, nd_message());
    device->stats.allocations += status == ND_OK;
    return status;
}

void nd_pool_recount(nd_device *device, int64_t before, int64_t after) {
    device->stats.live_bytes += after - before;
    device->stats.peak_bytes = nd_max(device->stats.peak_bytes, device->stats.live_bytes);
    device->pool->recent_peak = nd_max(device->pool->recent_peak, device->stats.live_bytes);
}

int64_t nd_pool_take_recent_peak(nd_device *device) {
    if (!device->pool)
        return 0;
    int64_t peak = device->pool->recent_peak;
    device->pool->recent_peak = device->stats.live_bytes;
    return peak;
}

nd_status nd_pool_take(nd_device *device, int64_t bytes, void **block) {
    ND_TRY(open_pool(device));
    if (bytes > ND_LARGEST_BLOCK)
        return nd_fail(ND_ERR_MEMORY, "cannot allocate %" PRId64 " bytes", bytes);
    nd_pool *pool = device->pool;
    int size = nd_size_class(bytes);
    int64_t whole = nd_size_class_bytes(size);
    void *found = nd_shelf_pop(&pool->cache, size);
    nd_status status = found ? ND_OK : allocate(device, bytes, whole, &found);
    if (status != ND_OK) {
        nd_pool_shortage = device;
        return status;
    }
    *block = found;
    pool->used += whole;
    pool->most_used = nd_max(pool->most_used, pool->used);
    device->stats.cached_bytes = pool->cache.bytes;
    nd_pool_recount(device, 0, bytes);
    return ND_OK;
}

static void put_back(nd_device *device, void *block, int64_t bytes, bool reusable) {
    nd_pool *pool = device->pool;
    int size = nd_size_class(bytes);
    int64_t whole = nd_size_class_bytes(size);
    bool over_limit = pool->used + pool->cache.bytes > pool->limit;
    pool->used -= whole;
    if (!reusable || over_limit || whole > cache_limit || !nd_shelf_push(&pool->cache, size, block))
        device->backend->release(device, block, whole);
    device->stats.live_bytes -= bytes;
    shrink_cache(device, cache_limit);
}

void nd_pool_give(nd_device *device, void *block, int64_t bytes) {
    put_back(device, block, bytes, true);
}

void nd_pool_discard(nd_device *device, void *block, int64_t bytes) {
    put_back(device, block, bytes, false);
}

void nd_pool_limit_caches(int64_t bytes) {
    cache_limit = bytes;
}

void nd_pool_trim(nd_device *device) {
    if (!device->pool)
        return;
    shrink_cache(device, 0);
    device->pool->most_used = device->pool->used;
    device->stats.peak_bytes = device->stats.live_bytes;
}

nd_status nd_pool_set_limit(nd_device *device, int64_t bytes) {
    ND_TRY(open_pool(device));
    device->pool->limit = bytes;
    shrink_cache(device, bytes - device->pool->used);
    return ND_OK;
}
