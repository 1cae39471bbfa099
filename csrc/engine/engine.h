/* The engine's interface: record operations on views, and ask for their results.
 *
 * Callers have checked dtypes and writability. Any of these functions may give up the host lock
 * and run user code, unless it says otherwise. Each takes what it needs from its views before it
 * does, and answers ND_ERR_CLOSED to a view without storage, so a view may point into a handle
 * that another thread can close. An operation that fails to be recorded has changed nothing. */
#pragma once

#include "memory/storage.h"

/* An input of an element-wise operation: a view, or else a scalar of the argument's dtype. */
typedef struct {
    const nd_view *view;
    nd_scalar scalar;
} nd_input;

/* The address of a view on `cpu` whose value is there now, or NULL. Keeps the host lock, and the
 * address is good for as long as the caller does. */
static inline char *nd_view_at_hand(const nd_view *view) {
    const nd_storage *storage = view->storage;
    if (!storage || !storage->host || storage->last_write || storage->poison ||
        !storage->device->is_host)
        return NULL;
    return storage->host + view->offset;
}

/* Reads NDRES_FUSION. Call once, before anything else. */
void nd_engine_start(void);

/* out = op(inputs), working in `dtype`. Inputs are broadcast to out's shape, and inputs and result
 * are cast as needed. All views are on one device, and may overlap in any way. */
nd_status nd_engine_apply(nd_opcode op, nd_dtype dtype, const nd_input *inputs, const nd_view *out);

/* Sets every element to `value`, which has out's dtype. */
nd_status nd_engine_fill(nd_scalar value, const nd_view *out);

/* out[index] = start + sum(index * steps), computed in int64 and then cast. */
nd_status nd_engine_count(int64_t start, const int64_t *steps, const nd_view *out);

/* A draw that works in `dtype`, into `out`, which is new, C-contiguous and of the result's dtype.
 * The inputs of a source are scalars: the position of the first element, the key and the stream.
 * Those of a sampler are as for nd_engine_apply, and its seeds have out's shape. */
nd_status nd_engine_draw(nd_draw draw, nd_dtype dtype, const nd_input *inputs, const nd_view *out);

/* Reduces `in`, cast to `dtype`, over `axes`. `out` has the shape of `in` without those axes, or
 * with length 1 along them. No elements sum to 0 and multiply to 1; the caller sees to the
 * other reductions of none. */
nd_status nd_engine_reduce(nd_reduction reduction, nd_dtype dtype, const nd_view *in, nd_axes axes,
                           const nd_view *out);

/* out = a @ b, for views of at least two axes whose batch axes broadcast to out's. `out` is new
 * and C-contiguous. */
nd_status nd_engine_multiply(nd_dtype dtype, const nd_view *a, const nd_view *b,
                             const nd_view *out);

/* How far each of some slices lies from a first one. Nobody but the caller may be able to reach
 * `offsets`, and the caller makes sure, by clamping, that they keep the slices within the storage.
 */
typedef struct {
    const nd_view *offsets; /* int64, counting elements */
    nd_extent reach;        /* the least and the most, in bytes */
    int64_t grain;          /* divides the difference of any two */
    bool distinct;
} nd_displacements;

/* out = source, displaced. Both the source and the offsets are broadcast to `out`, which is new and
 * has the source's dtype. */
nd_status nd_engine_gather(const nd_view *source, const nd_displacements *by, const nd_view *out);

/* Stores values[i] in `target` displaced by offsets[i], for each i in order. The offsets are a
 * contiguous vector, and `values` has one axis more than `target`, and its dtype. */
nd_status nd_engine_scatter(const nd_view *values, const nd_displacements *by,
                            const nd_view *target);

/* Fills a new int64 vector with the flat positions of the true elements of a C-contiguous mask. */
nd_status nd_engine_find_true(const nd_view *mask, const nd_view *positions);

/* Runs a routine on C-contiguous views that are not empty, of which it writes the first `outputs`.
 * The caller fills in all of `routine` but its operands and their lengths. */
nd_status nd_engine_routine(nd_routine *routine, const nd_view *const *views, int outputs);

/* Broadcasts and casts `from` into `to`, on the same device or between any two. To move data in or
 * out of the host's own memory, wrap that in storage on `cpu` (nd_storage_wrap). */
nd_status nd_engine_copy(const nd_view *from, const nd_view *to);

/* The value of a view's first element. */
nd_status nd_engine_read(const nd_view *view, nd_scalar *value);

typedef enum {
    ND_FOR_READING, /* pending writes have run */
    ND_FOR_WRITING, /* pending reads have run too */
} nd_access;

/* Runs what these storages depend on, and gives them memory. The caller holds a reference to each.
 * On return with ND_OK the host lock has been held since all was found done. Does not wait for a
 * device's queue. */
nd_status nd_engine_compute(nd_storage *const *storages, int count, nd_access access);

/* The same, for a caller that will compute nothing from the memory. Unlike nd_engine_compute, it
 * takes storage whose gradient is being recorded (engine/observer.h). */
nd_status nd_engine_sync(nd_storage *const *storages, int count, nd_access access);

/* Runs everything that this thread has pending. Does not wait for a device's queue. */
nd_status nd_engine_compute_all(void);

/* Waits for the device's queue. */
nd_status nd_engine_finish(nd_device *device);

/* Gives memory to new storage; if there is none, runs pending work that holds some. */
nd_status nd_engine_allocate(nd_storage *storage);

/* Keeps the host lock. */
static inline void nd_handle_take(nd_storage *storage) {
    storage->refs++;
    storage->handles++;
}

/* Also drops the work that nobody can see any more. Runs no kernel, but may run user code. */
void nd_handle_drop(nd_storage *storage);

/* Runs the pending work that alone keeps memory alive, for storage whose stamp is at least
 * `since`. Closing a scope is: stamp each storage, drop the handles, then settle from the time when
 * the scope began. Never fails and is never interrupted: what cannot run stays pending. */
void nd_engine_settle(uint64_t since);

/* For storage that has become shared although work on it could not be run: drops that work, and
 * poisons what it would have written, rather than let it read other values later. */
void nd_engine_give_up(nd_storage *storage, const char *reason);

/* Begins an export, which is a handle that makes the storage shared. On return nothing is pending
 * on it, and `storage->host` is its address. ND_ERR_BUFFER if the host cannot address the device.
 */
nd_status nd_export_begin(nd_storage *storage);
void nd_export_end(nd_storage *storage);
