#include "cpu/indexing.h"

#include <string.h>

#include "base/host.h"
#include "base/threads.h"
#include "cpu/loops.h"

#define WORTH_A_TASK 32768 /* elements */
#define MOST_TASKS 256
#define CACHED_BYTES (1 << 20)
#define AHEAD 32 /* elements */

/* Shares `count` tasks out, without the host lock if there are `elements` enough. */
static void share(int64_t elements, int64_t count, nd_task *task, void *context) {
    if (elements < WORTH_A_TASK) {
        task(context, 0, 0);
        return;
    }
    void *token = nd_host.unlock();
    nd_threads_share(nd_threads_count(), count, task, context);
    nd_host.lock(token);
}

static int64_t tasks_for(int64_t elements) {
    return nd_max(1, nd_min(elements / WORTH_A_TASK, MOST_TASKS));
}

typedef struct {
    const nd_scatter *scatter;
    int64_t per_task;
} scatter_job;

/* With a constant `size`, each move is one instruction. */
static inline __attribute__((always_inline)) void scatter_runs(const nd_scatter *s, char *target,
                                                               const char *values, int64_t first,
                                                               int64_t end, int size) {
    const int64_t *offsets = (const int64_t *)((char *)s->offsets.block + s->offsets.offset);
    int64_t length = s->shape[s->ndim - 1];
    int64_t to_stride = s->target.strides[s->ndim - 1];
    int64_t from_stride = s->values.strides[s->ndim - 1];
    int64_t unit = s->offset_bytes;
    int64_t step = s->values_step;
    if (length == 1) {
        /* Stores retire in order, so misses overlap only if they are announced. */
        bool misses = s->target.reach.high - s->target.reach.low > CACHED_BYTES;
        for (; misses && first < end - AHEAD; first++) {
            __builtin_prefetch(target + offsets[first + AHEAD] * unit, 1);
            memcpy(target + offsets[first] * unit, values + first * step, size);
        }
#pragma GCC unroll 4
        for (int64_t i = first; i < end; i++)
            memcpy(target + offsets[i] * unit, values + i * step, size);
        return;
    }
    bool dense = to_stride == size && from_stride == size && length * size >= 32;
    for (int64_t i = first; i < end; i++) {
        char *to = target + offsets[i] * unit;
        const char *from = values + i * step;
        if (dense)
            memcpy(to, from, length * size);
        for (int64_t k = 0; k < length && !dense; k++)
            memcpy(to + k * to_stride, from + k * from_stride, size);
    }
}

/* Slices meet only at equal indices, so the outer axes can go outside the loop over offsets. */
static void scatter_task(void *context, int worker, int64_t task) {
    const scatter_job *job = context;
    const nd_scatter *s = job->scatter;
    int64_t first = task * job->per_task;
    int64_t end = nd_min(first + job->per_task, s->count);
    int64_t runs = nd_shape_size(s->ndim - 1, s->shape);
    for (int64_t run = 0; run < runs; run++) {
        char *target = (char *)s->target.block + s->target.offset;
        const char *values = (char *)s->values.block + s->values.offset;
        int64_t rest = run;
        for (int axis = s->ndim - 2; axis >= 0; rest /= s->shape[axis--]) {
            target += rest % s->shape[axis] * s->target.strides[axis];
            values += rest % s->shape[axis] * s->values.strides[axis];
        }
        switch (nd_dtype_size(s->target.dtype)) {
        case 1:
            scatter_runs(s, target, values, first, end, 1);
            break;
        case 2:
            scatter_runs(s, target, values, first, end, 2);
            break;
        case 4:
            scatter_runs(s, target, values, first, end, 4);
            break;
        default:
            scatter_runs(s, target, values, first, end, 8);
        }
    }
}

nd_status nd_cpu_scatter(nd_device *device, const nd_scatter *scatter) {
    int64_t elements = scatter->count * nd_shape_size(scatter->ndim, scatter->shape);
    int64_t tasks = scatter->distinct ? nd_min(tasks_for(elements), scatter->count) : 1;
    scatter_job job = {scatter, nd_ceil_div(scatter->count, tasks)};
    share(elements, tasks, scatter_task, &job);
    device->stats.kernels++;
    return ND_OK;
}

typedef struct {
    const uint8_t *mask;
    int64_t *positions;
    int64_t length, per_task;
    int64_t starts[MOST_TASKS + 1]; /* of each task's positions */
} search_job;

int64_t nd_cpu_count_true(const uint8_t *mask, int64_t length) {
    int64_t count;
    nd_cpu_loops.typed[ND_INT64]->count.fold(1, length, &count, mask);
    return count;
}

static void count_task(void *context, int worker, int64_t task) {
    search_job *job = context;
    int64_t first = nd_min(task * job->per_task, job->length);
    job->starts[task + 1] =
        nd_cpu_count_true(job->mask + first, nd_min(job->per_task, job->length - first));
}

typedef int64_t two_positions __attribute__((vector_size(16)));

/* For four elements, given as bits: which are true, and how many. */
static const two_positions true_places[16][2] = {
    {{0}},    {{0}},         {{1}},         {{0, 1}},         {{2}},    {{0, 2}},
    {{1, 2}}, {{0, 1}, {2}}, {{3}},         {{0, 3}},         {{1, 3}}, {{0, 1}, {3}},
    {{2, 3}}, {{0, 2}, {3}}, {{1, 2}, {3}}, {{0, 1}, {2, 3}},
};
static const uint8_t true_counts[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};

/* Bit k is set if byte k is not 0. */
static inline unsigned bits_of_eight(const uint8_t *bytes) {
    const uint64_t low = 0x7f7f7f7f7f7f7f7fU;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return ((((word & low) + low) | word) & ~low) * 0x0002040810204081U >> 56;
}

/* Writes four positions and advances past the true ones: a random mask would defeat a branch. */
static inline int64_t *write_four(int64_t *next, unsigned bits, two_positions first) {
    two_positions four[] = {true_places[bits][0] + first, true_places[bits][1] + first};
    memcpy(next, &four[0], sizeof *four);
    memcpy(next + 2, &four[1], sizeof *four);
    return next + true_counts[bits];
}

static void write_task(void *context, int worker, int64_t task) {
    const search_job *job = context;
    const uint8_t *mask = job->mask;
    int64_t *next = job->positions + job->starts[task];
    const int64_t *full = job->positions + job->starts[task + 1];
    int64_t i = task * job->per_task;
    int64_t end = nd_min(i + job->per_task, job->length);
    for (two_positions first = {i, i}; end - i >= 8 && full - next >= 8; i += 8, first += 8) {
        unsigned bits = bits_of_eight(mask + i);
        if (bits)
            next = write_four(write_four(next, bits & 15, first), bits >> 4, first + 4);
    }
    for (; i < end && next < full; i++) {
        if (end - i >= 8 && !bits_of_eight(mask + i)) {
            i += 7;
            continue;
        }
        *next = i;
        next += mask[i] != 0;
    }
    while (next < full) /* the mask has changed since it was counted */
        *next++ = 0;
}

nd_status nd_cpu_find_true(nd_device *device, const nd_search *search) {
    int64_t tasks = tasks_for(search->length);
    search_job job;
    job.mask = (uint8_t *)search->mask.block + search->mask.offset;
    job.positions = (int64_t *)((char *)search->positions.block + search->positions.offset);
    job.length = search->length;
    job.per_task = nd_ceil_div(search->length, tasks);
    job.starts[0] = 0;
    job.starts[1] = search->count;
    if (tasks > 1)
        share(search->length, tasks, count_task, &job);
    for (int64_t task = 0; task < tasks; task++)
        job.starts[task + 1] = nd_min(job.starts[task] + job.starts[task + 1], search->count);
    job.starts[tasks] = search->count;
    share(search->length, tasks, write_task, &job);
    device->stats.kernels++;
    return ND_OK;
}
