/* Storage: a counted block of one device's memory, and views of it.
 *
 * `refs` counts everything that keeps the struct alive. `handles` counts those among them through
 * which a user can still see the content: arrays, buffers and exports. Take and drop handles with
 * nd_handle_take and nd_handle_drop (engine/engine.h), since pending work depends on them. */
#pragma once

#include "memory/reserve.h"

/* The planner's notes during one pass over a tape. Stale unless `pass` is the current one. */
typedef struct {
    uint64_t pass;
    struct nd_op *write;
    int64_t read_size;
    int next_write;
    bool live, blocked;
} nd_storage_marks;

/* A weak reference. Its `storage` becomes NULL when that is destroyed. */
typedef struct nd_link {
    struct nd_storage *storage;
    struct nd_link *next;
    void *owner;
} nd_link;

/* The kind of memory that a DataBuffer asked for, or was given. */
typedef enum {
    ND_MODE_PLAIN, /* whatever the device gives */
    ND_MODE_HOST,
    ND_MODE_PINNED,
    ND_MODE_DEVICE,
    ND_MODE_UNIFIED, /* the host can address it, whether or not the device is unified */
    ND_MODE_MMAP,    /* a temporary file */
    ND_MODE_FILE,    /* the user's file */
    ND_MODE_CL_MEM,  /* the user's OpenCL buffer, which is never mapped */
} nd_mode;

typedef struct nd_storage {
    nd_device *device;
    void *block; /* NULL until something needs the memory, and for no bytes */
    char *host;  /* the block's address: always on the host, elsewhere while it is mapped */
    int64_t nbytes;
    int64_t refs, handles;
    uint64_t version; /* rises with each write that is recorded */
    uint64_t stamp;   /* nd_storage_clock() when it was made, or a handle on it was last closed */
    char *poison;     /* why the content is lost, if it is */

    nd_tenancy tenancy;   /* the workspace that the block comes from, if any */
    uint64_t last_census; /* which has counted it already */

    /* Bounds of its elements as integers of `dtype`, as of one version. They spare an index its
     * check, and with it a wait for the device; see nd_view_range. */
    struct {
        bool known;
        uint64_t version;
        nd_dtype dtype;
        int64_t least, most;
    } range;

    /* Who else can reach the memory; see nd_storage_is_shared. */
    void *owner; /* the host's object that foreign memory belongs to */
    int64_t exports;
    int64_t cl_exports; /* those among them that are of the cl_mem, which then is never mapped */
    bool was_lent;      /* as a cl_mem, which others may have retained: it is never reused */
    bool address_taken;
    bool borrowed; /* foreign, but the user has promised to leave it alone for now */
    bool adopted;  /* foreign, but its owner is ours alone */
    nd_mode mode;

    /* Kept by gradient collectors. */
    nd_link *links;
    int64_t savers; /* the handles among `handles` that only a backward pass may read through */

    /* Kept by the engine. */
    bool orphaned;            /* has memory that only pending reads keep alive */
    int pending_reads;        /* on all tapes, by operations that write elsewhere */
    struct nd_op *last_write; /* the newest pending write */
    struct nd_tape *tape;     /* the tape of all pending accesses; NULL if there are several */
    nd_storage_marks marks;
    struct nd_storage *next; /* in the free list, or among those whose owner awaits release */
} nd_storage;

/* Elements of a storage. `shape` and `strides` belong to whoever made the view. The view of a
 * closed handle has no storage. */
typedef struct {
    nd_storage *storage;
    nd_dtype dtype;
    int ndim;
    int64_t offset;
    int64_t *shape;
    int64_t *strides;
} nd_view;

static inline int64_t nd_view_size(const nd_view *view) {
    return nd_shape_size(view->ndim, view->shape);
}

static inline nd_region nd_view_region(const nd_view *view) {
    return (nd_region){view->ndim, view->shape, view->strides, view->offset,
                       nd_dtype_size(view->dtype)};
}

static inline bool nd_view_is_c_contiguous(const nd_view *view) {
    return nd_is_c_contiguous(view->ndim, view->shape, view->strides, nd_dtype_size(view->dtype));
}

/* Storage with one reference and no memory yet. That will come from `reserve`, if not NULL. */
nd_status nd_storage_new_in(nd_reserve *reserve, nd_device *device, int64_t nbytes,
                            nd_storage **result);

/* The same, in the workspace that the caller is in. */
static inline nd_status nd_storage_new(nd_device *device, int64_t nbytes, nd_storage **result) {
    return nd_storage_new_in(nd_reserve_current(), device, nbytes, result);
}

/* Storage with one reference over foreign memory, on the host or a unified device. On success it
 * has taken over a reference to `owner`, which is not NULL. */
nd_status nd_storage_wrap(nd_device *device, void *address, int64_t nbytes, void *owner,
                          nd_storage **result);

/* Gives the storage its memory, if it has none. */
nd_status nd_storage_allocate(nd_storage *storage);

/* For storage that has just been given memory and is to be all zeros: true if it now is, at no
 * cost, because the block is pages that nothing has touched. Otherwise the caller writes them. */
bool nd_storage_try_zero(nd_storage *storage);

/* Takes the memory away again. */
void nd_storage_deallocate(nd_storage *storage);

void nd_storage_destroy(nd_storage *storage);

static inline void nd_storage_retain(nd_storage *storage) {
    storage->refs++;
}

/* Runs no user code: the owner of foreign memory is let go by the next nd_storage_collect. */
static inline void nd_storage_release(nd_storage *storage) {
    if (--storage->refs == 0)
        nd_storage_destroy(storage);
}

/* Lets go of the owners of destroyed storage. May run user code. */
void nd_storage_collect(void);

/* A count that rises with every call. */
uint64_t nd_storage_clock(void);

/* Whether foreign memory has become ours alone; remembers a yes. */
bool nd_storage_try_adopt(nd_storage *storage);

/* Whether code outside ndres may read or write the memory unseen. Work on shared storage is never
 * left pending. */
static inline bool nd_storage_is_shared(nd_storage *storage) {
    if (storage->exports > 0 || storage->address_taken)
        return true;
    return storage->owner && !storage->borrowed && !storage->adopted &&
           !nd_storage_try_adopt(storage);
}

/* Whether the host can be given the address of the memory. */
static inline bool nd_storage_is_addressable(const nd_storage *storage) {
    if (storage->cl_exports > 0)
        return false;
    return storage->mode == ND_MODE_UNIFIED ||
           (storage->device->unified && storage->mode != ND_MODE_CL_MEM);
}

/* Remembers bounds of the elements of an integer view, if it is all of its storage. */
void nd_view_note_range(const nd_view *view, int64_t least, int64_t most);

/* False unless bounds are known that still hold. The view has its storage. */
bool nd_view_range(const nd_view *view, int64_t *least, int64_t *most);

/* Marks the content as lost, for the reason given. The first reason stays. */
void nd_storage_poison(nd_storage *storage, const char *reason);

/* ND_ERR_DEVICE if the content is lost. */
nd_status nd_storage_check(const nd_storage *storage);

/* On a unified device, host access and device access take turns. `nd_storage_unmap` gives the
 * device its turn, and `nd_storage_map` ends it if the host has a use for the memory. */
void nd_storage_unmap(nd_storage *storage);
nd_status nd_storage_map(nd_storage *storage);
