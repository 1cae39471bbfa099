/* Blocks come in size classes, sixteen to each doubling, so a block is at most a sixteenth larger
 * than what was asked for. Each class keeps a stack of free blocks.
 *
 * The cache grows only on a miss, so that is where it is bounded: the classes that have gone
 * longest without use are released until all blocks together are within half as much again as the
 * most that was ever in use. A loop keeps its blocks, and a program whose sizes drift does not
 * hoard the old ones. */
#include "memory/pool.h"

#include <inttypes.h>
#include <stdlib.h>

#define GRAIN 64 /* the step between the smallest classes */
#define CLASSES (16 * 54)
#define LARGEST_BLOCK ((int64_t)1 << 62)
#define SMALL_CACHE ((int64_t)16 << 20) /* not worth trimming */

typedef struct {
    void **blocks;
    int count, capacity;
    uint64_t last_use;
} size_class;

typedef struct nd_pool {
    int64_t limit;
    int64_t used, most_used; /* whole blocks, where stats.live_bytes counts what was asked for */
    uint64_t clock;
    size_class classes[CLASSES];
} nd_pool;

static int class_of(int64_t bytes) {
    uint64_t grains = (uint64_t)(bytes - 1) / GRAIN;
    if (grains < 32)
        return (int)grains;
    int shift = 59 - __builtin_clzll(grains);
    return 16 * shift + (int)(grains >> shift);
}

static int64_t class_bytes(int index) {
    int shift = index < 32 ? 0 : index / 16 - 1;
    return ((int64_t)(index - 16 * shift + 1) << shift) * GRAIN;
}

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
    size_class *classes = device->pool->classes;
    while (device->stats.cached_bytes > nd_max(target, 0)) {
        int oldest = -1;
        for (int i = 0; i < CLASSES; i++)
            if (classes[i].count && (oldest < 0 || classes[i].last_use < classes[oldest].last_use))
                oldest = i;
        size_class *stack = &classes[oldest];
        int64_t bytes = class_bytes(oldest);
        while (stack->count && device->stats.cached_bytes > target) {
            device->backend->release(device, stack->blocks[--stack->count], bytes);
            device->stats.cached_bytes -= bytes;
        }
    }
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

nd_status nd_pool_take(nd_device *device, int64_t bytes, void **block) {
    ND_TRY(open_pool(device));
    if (bytes > LARGEST_BLOCK)
        return nd_fail(ND_ERR_MEMORY, "cannot allocate %" PRId64 " bytes", bytes);
    nd_pool *pool = device->pool;
    int index = class_of(bytes);
    int64_t whole = class_bytes(index);
    size_class *stack = &pool->classes[index];
    if (stack->count > 0) {
        *block = stack->blocks[--stack->count];
        device->stats.cached_bytes -= whole;
    } else {
        ND_TRY(allocate(device, bytes, whole, block));
    }
    pool->used += whole;
    pool->most_used = nd_max(pool->most_used, pool->used);
    device->stats.live_bytes += bytes;
    device->stats.peak_bytes = nd_max(device->stats.peak_bytes, device->stats.live_bytes);
    return ND_OK;
}

static bool make_room(size_class *stack) {
    if (stack->count < stack->capacity)
        return true;
    int capacity = 2 * stack->capacity + 8;
    void **blocks = realloc(stack->blocks, capacity * sizeof *blocks);
    if (!blocks)
        return false;
    stack->blocks = blocks;
    stack->capacity = capacity;
    return true;
}

void nd_pool_give(nd_device *device, void *block, int64_t bytes) {
    nd_pool *pool = device->pool;
    int index = class_of(bytes);
    int64_t whole = class_bytes(index);
    size_class *stack = &pool->classes[index];
    bool over_limit = pool->used + device->stats.cached_bytes > pool->limit;
    pool->used -= whole;
    device->stats.live_bytes -= bytes;
    if (over_limit || !make_room(stack)) {
        device->backend->release(device, block, whole);
        return;
    }
    stack->blocks[stack->count++] = block;
    stack->last_use = ++pool->clock;
    device->stats.cached_bytes += whole;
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
