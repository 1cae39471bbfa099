#include "memory/storage.h"

#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/pages.h"

#define MOST_SPARE 256

static nd_storage *spare;
static int spare_count;
static nd_storage *awaiting_owner_release;
static uint64_t ticks;

/* Stands in when there is no memory for the real reason. */
static char unknown_reason[] = "an earlier operation failed";

uint64_t nd_storage_clock(void) {
    return ++ticks;
}

nd_status nd_storage_new_in(nd_reserve *reserve, nd_device *device, int64_t nbytes,
                            nd_storage **result) {
    nd_storage *storage = spare;
    if (storage) {
        spare = storage->next;
        spare_count--;
    } else {
        storage = calloc(1, sizeof *storage);
        if (!storage)
            return nd_fail_no_memory();
    }
    /* Spare structs are kept with every other field zero. */
    storage->device = device;
    storage->nbytes = nbytes;
    storage->refs = 1;
    storage->stamp = ++ticks;
    if (reserve)
        nd_tenancy_begin(&storage->tenancy, reserve);
    *result = storage;
    return ND_OK;
}

static void recycle(nd_storage *storage) {
    if (spare_count == MOST_SPARE) {
        free(storage);
        return;
    }
    storage->block = storage->host = storage->poison = storage->owner = NULL;
    storage->address_taken = storage->borrowed = storage->adopted = storage->was_lent = false;
    storage->mode = ND_MODE_PLAIN;
    storage->version = 0;
    storage->range.known = false;
    storage->next = spare;
    spare = storage;
    spare_count++;
}

nd_status nd_storage_wrap(nd_device *device, void *address, int64_t nbytes, void *owner,
                          nd_storage **result) {
    nd_storage *storage;
    ND_TRY(nd_storage_new_in(NULL, device, nbytes, &storage));
    nd_status status = ND_OK;
    storage->owner = owner;
    if (device->is_host) {
        storage->block = storage->host = nbytes ? address : NULL;
    } else if (nbytes) {
        status = device->backend->wrap(device, address, nbytes, &storage->block);
        if (status == ND_OK)
            status = nd_storage_map(storage);
    }
    if (status == ND_OK) {
        *result = storage;
        return ND_OK;
    }
    if (storage->block)
        device->backend->release(device, storage->block, 0);
    storage->refs = 0;
    recycle(storage);
    return status;
}

nd_status nd_storage_allocate(nd_storage *storage) {
    if (storage->block || storage->nbytes == 0)
        return ND_OK;
    void *block;
    ND_TRY(nd_tenancy_take(&storage->tenancy, storage->device, storage->nbytes, &block));
    storage->block = block;
    if (storage->device->is_host)
        storage->host = block;
    return ND_OK;
}

bool nd_storage_try_zero(nd_storage *storage) {
    return storage->device->is_host && storage->block && !storage->owner &&
           nd_pages_try_zero(storage->host, storage->nbytes);
}

void nd_storage_deallocate(nd_storage *storage) {
    nd_device *device = storage->device;
    if (!storage->block)
        return;
    nd_storage_unmap(storage);
    if (storage->owner) {
        if (!device->is_host)
            device->backend->release(device, storage->block, 0);
    } else if (storage->was_lent) {
        nd_pool_discard(device, storage->block, storage->nbytes);
    } else {
        nd_tenancy_give(&storage->tenancy, device, storage->block, storage->nbytes);
    }
    storage->block = storage->host = NULL;
}

void nd_storage_destroy(nd_storage *storage) {
    nd_storage_deallocate(storage);
    if (storage->tenancy.reserve)
        nd_tenancy_end(&storage->tenancy);
    for (; storage->links; storage->links = storage->links->next)
        storage->links->storage = NULL;
    if (storage->poison && storage->poison != unknown_reason)
        free(storage->poison);
    if (storage->owner) {
        storage->next = awaiting_owner_release;
        awaiting_owner_release = storage;
    } else {
        recycle(storage);
    }
}

void nd_storage_collect(void) {
    while (awaiting_owner_release) {
        nd_storage *storage = awaiting_owner_release;
        void *owner = storage->owner;
        awaiting_owner_release = storage->next;
        recycle(storage);
        nd_host.release_owner(owner);
    }
}

bool nd_storage_try_adopt(nd_storage *storage) {
    storage->adopted = nd_host.owner_is_private(storage->owner);
    return storage->adopted;
}

void nd_view_note_range(const nd_view *view, int64_t least, int64_t most) {
    nd_storage *storage = view->storage;
    nd_region region = nd_view_region(view);
    if (!storage || nd_view_size(view) * region.itemsize != storage->nbytes ||
        nd_region_may_repeat(&region) || storage->owner || nd_storage_is_shared(storage))
        return;
    storage->range.known = true;
    storage->range.version = storage->version;
    storage->range.dtype = view->dtype;
    storage->range.least = least;
    storage->range.most = most;
}

bool nd_view_range(const nd_view *view, int64_t *least, int64_t *most) {
    nd_storage *storage = view->storage;
    *least = storage->range.least;
    *most = storage->range.most;
    return storage->range.known && storage->range.version == storage->version &&
           storage->range.dtype == view->dtype && !nd_storage_is_shared(storage);
}

void nd_storage_poison(nd_storage *storage, const char *reason) {
    if (storage->poison)
        return;
    storage->poison = strdup(reason);
    if (!storage->poison)
        storage->poison = unknown_reason;
}

nd_status nd_storage_check(const nd_storage *storage) {
    if (!storage->poison)
        return ND_OK;
    return nd_fail(ND_ERR_DEVICE, "this array's values were lost: %s", storage->poison);
}

void nd_storage_unmap(nd_storage *storage) {
    nd_device *device = storage->device;
    if (device->is_host || !storage->host)
        return;
    device->backend->unmap(device, storage->block, storage->host);
    storage->host = NULL;
}

nd_status nd_storage_map(nd_storage *storage) {
    nd_device *device = storage->device;
    bool wanted = storage->exports || storage->address_taken || storage->owner;
    if (storage->host || !storage->block || !wanted || !nd_storage_is_addressable(storage))
        return ND_OK;
    if (storage->adopted && !storage->exports && !storage->address_taken)
        return ND_OK;
    char *address;
    ND_TRY(device->backend->map(device, storage->block, storage->nbytes, &address));
    if (storage->host) /* another thread mapped it while this one waited */
        device->backend->unmap(device, storage->block, address);
    storage->host = address;
    return ND_OK;
}
