/* Each device's cache of blocks, and the one place that counts their bytes.
 * Nothing here gives up the host lock. */
#pragma once

#include "model/device.h"

#define ND_NO_LIMIT INT64_MAX

/* The device on which a request was last refused, for whoever words the error. */
extern _Thread_local nd_device *nd_pool_shortage;

/* A block of at least `bytes` > 0, with any content. ND_ERR_MEMORY past the limit, or when the
 * device has no more although the cache was emptied. Back ends use memory/scratch.h instead. */
nd_status nd_pool_take(nd_device *device, int64_t bytes, void **block);

/* `bytes` is what the block was taken with. */
void nd_pool_give(nd_device *device, void *block, int64_t bytes);

/* The same, for a block that must not be used again. */
void nd_pool_discard(nd_device *device, void *block, int64_t bytes);

/* Counts a block that was taken with `before` bytes as taken with `after`, of the same class. */
void nd_pool_recount(nd_device *device, int64_t before, int64_t after);

/* The most bytes that were live since the last call. `peak_bytes` and the cache stay as they are.
 */
int64_t nd_pool_take_recent_peak(nd_device *device);

/* Releases every cached block, and starts `peak_bytes` again from what is live. */
void nd_pool_trim(nd_device *device);

/* Caps the cached bytes of each device, from its next release of a block. */
void nd_pool_limit_caches(int64_t bytes);

/* Caps the bytes of live and cached blocks together. */
nd_status nd_pool_set_limit(nd_device *device, int64_t bytes);
