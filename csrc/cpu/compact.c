/* Tasks first count their parts of the mask, which tells each where its items go. */
#include "cpu/compact.h"

#include <string.h>

#include "base/threads.h"
#include "cpu/indexing.h"

#define WORTH_A_TASK 65536 /* items */
#define MOST_TASKS 256

typedef struct {
    nd_compaction work;
    int64_t per_task;
    int64_t starts[MOST_TASKS + 1]; /* of each task's items in the result */
} job;

static void count_task(void *context, int worker, int64_t task) {
    job *j = context;
    int64_t first = task * j->per_task;
    j->starts[task + 1] =
        nd_cpu_count_true(j->work.mask + first, nd_min(j->per_task, j->work.length - first));
}

/* Writes every item and advances past the true ones: a random mask would defeat a branch. */
static inline __attribute__((always_inline)) void move(const job *j, int64_t task, int64_t size) {
    const uint8_t *mask = j->work.mask;
    const char *from = j->work.from;
    char *to = j->work.to;
    int64_t next = j->starts[task];
    int64_t full = j->starts[task + 1];
    int64_t i = task * j->per_task;
    int64_t end = nd_min(i + j->per_task, j->work.length);
    while (i < end && next < full) {
        uint64_t eight = 1;
        if (end - i >= 8)
            memcpy(&eight, mask + i, sizeof eight);
        if (eight && (end - i < 8 || full - next < 8)) {
            memcpy(to + next * size, from + i * size, size);
            next += mask[i++] != 0;
            continue;
        }
        if (eight == 0x0101010101010101U) {
            memcpy(to + next * size, from + i * size, 8 * size);
            next += 8;
        } else if (eight) {
            for (int64_t k = i; k < i + 8; k++) {
                memcpy(to + next * size, from + k * size, size);
                next += mask[k] != 0;
            }
        }
        i += 8;
    }
}

static void move_task(void *context, int worker, int64_t task) {
    const job *j = context;
    switch (j->work.size) {
    case 1:
        move(j, task, 1);
        break;
    case 2:
        move(j, task, 2);
        break;
    case 4:
        move(j, task, 4);
        break;
    case 8:
        move(j, task, 8);
        break;
    default:
        move(j, task, 16);
    }
}

void nd_cpu_compact(const nd_compaction *compaction) {
    job j;
    j.work = *compaction;
    j.per_task = nd_max(WORTH_A_TASK, nd_ceil_div(j.work.length, MOST_TASKS));
    int64_t tasks = nd_ceil_div(j.work.length, j.per_task);
    j.starts[0] = 0;
    nd_threads_share(nd_threads_count(), tasks - 1, count_task, &j);
    for (int64_t task = 1; task < tasks; task++)
        j.starts[task] = nd_min(j.starts[task - 1] + j.starts[task], j.work.count);
    j.starts[tasks] = j.work.count;
    nd_threads_share(nd_threads_count(), tasks, move_task, &j);
}
