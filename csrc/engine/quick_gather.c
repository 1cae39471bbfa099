/* The small path of a gather: x[i] on `cpu`, without an operation, a plan or a kernel. */
#include <string.h>

#include "engine/submit.h"

/* Up to here, moving whole slices and reading them back costs less than a plan that fuses. */
#define MOST_SLICE_BYTES (128 << 10)

/* Evenly spaced elements of the source. */
typedef struct {
    int64_t length, stride;
} run;

/* For each of `outer`, and each of `count` offsets, the elements of `inner` go to the output. */
typedef struct {
    run outer, inner;
    int64_t count;
} gather_loops;

/* False if the source's axes from `first` up to `end` cannot be taken as one. */
static bool find_run(const nd_view *source, const nd_view *out, int first, int end, run *result) {
    *result = (run){1, 0};
    for (int axis = end - 1; axis >= first; axis--) {
        if (source->shape[axis] != out->shape[axis])
            return false;
        if (result->length == 1)
            result->stride = source->strides[axis];
        else if (out->shape[axis] != 1 && source->strides[axis] != result->length * result->stride)
            return false;
        result->length *= out->shape[axis];
    }
    return true;
}

/* False unless the offsets, and they alone, run along some neighbouring axes. */
static bool find_loops(const nd_view *source, const nd_view *offsets, const nd_view *out,
                       gather_loops *loops) {
    if (source->ndim != out->ndim || offsets->ndim > out->ndim)
        return false;
    int first = out->ndim - offsets->ndim;
    int end = out->ndim;
    while (end > first && offsets->shape[end - first - 1] == 1)
        end--;
    for (int axis = first; axis < end; axis++)
        if (source->shape[axis] != 1 || offsets->shape[axis - first] != out->shape[axis])
            return false;
    loops->count = nd_view_size(offsets);
    return find_run(source, out, 0, first, &loops->outer) &&
           find_run(source, out, end, out->ndim, &loops->inner);
}

/* With a constant `size`, each move is one instruction. */
static inline __attribute__((always_inline)) void move(gather_loops loops, const char *from,
                                                       const int64_t *offsets, char *to, int size) {
    int64_t bytes = loops.inner.length * size;
    int64_t singles = bytes == size ? loops.count : 0;
    bool dense = loops.inner.stride == size && bytes >= 32;
    for (int64_t row = 0; row < loops.outer.length; row++, from += loops.outer.stride) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < singles; i++, to += size)
            memcpy(to, from + offsets[i] * size, size);
        for (int64_t i = 0; i < loops.count - singles; i++, to += bytes) {
            const char *slice = from + offsets[i] * size;
            if (dense)
                memcpy(to, slice, bytes);
            for (int64_t k = 0; k < loops.inner.length && !dense; k++)
                memcpy(to + k * size, slice + k * loops.inner.stride, size);
        }
    }
}

bool nd_quick_gather(const nd_view *source, const nd_view *offsets, const nd_view *out) {
    int size = nd_dtype_size(out->dtype);
    int64_t elements = nd_view_size(out);
    const char *from = nd_view_at_hand(source);
    const int64_t *by = (const int64_t *)nd_view_at_hand(offsets);
    gather_loops loops;
    if (elements == 0 || elements > nd_max(ND_SMALL_SIZE, MOST_SLICE_BYTES / size) || !from ||
        !by || !out->storage || !nd_view_is_c_contiguous(offsets) ||
        !nd_view_is_c_contiguous(out) || !find_loops(source, offsets, out, &loops))
        return false;
    bool moves_slices = loops.inner.stride == size && loops.inner.length * size >= 64;
    if ((elements > ND_SMALL_SIZE && !moves_slices) || nd_storage_allocate(out->storage) != ND_OK)
        return false;
    out->storage->version++;
    out->storage->device->stats.kernels++;
    char *to = out->storage->host + out->offset;
    switch (size) {
    case 1:
        move(loops, from, by, to, 1);
        break;
    case 2:
        move(loops, from, by, to, 2);
        break;
    case 4:
        move(loops, from, by, to, 4);
        break;
    case 8:
        move(loops, from, by, to, 8);
        break;
    default:
        move(loops, from, by, to, 16);
    }
    return true;
}
