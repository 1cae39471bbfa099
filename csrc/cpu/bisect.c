/* Several searches go in step and without branches, so that their loads overlap and none is
 * mispredicted. They read within the vector whatever it holds. */
#include "cpu/bisect.h"

#include <math.h>

#include "base/threads.h"

#define PER_TASK 8192 /* searches */
#define IN_STEP 8

/* Searches for `lanes` elements. That and `after_equal` are constants wherever this is inlined. */
#define DEFINE_SEARCH(T)                                                                           \
    static inline __attribute__((always_inline)) void search_##T(                                  \
        const T *sorted, int64_t length, const T *wanted, int lanes, bool after_equal,             \
        int64_t *places) {                                                                         \
        int64_t low[IN_STEP] = {0};                                                                \
        for (int64_t step; length > 0; length -= step) {                                           \
            step = nd_max(length / 2, 1);                                                          \
            for (int k = 0; k < lanes; k++) {                                                      \
                T seen = sorted[low[k] + step - 1];                                                \
                low[k] += -(int64_t)(after_equal ? seen <= wanted[k] : seen < wanted[k]) & step;   \
            }                                                                                      \
        }                                                                                          \
        for (int k = 0; k < lanes; k++)                                                            \
            places[k] = low[k];                                                                    \
    }

/* `largest` is the last value before NaN, with which no comparison holds. */
#define DEFINE_TASK(T, largest)                                                                    \
    DEFINE_SEARCH(T)                                                                               \
    static void task_##T(void *context, int worker, int64_t task) {                                \
        const nd_bisection b = *(const nd_bisection *)context;                                     \
        const T *wanted = b.wanted;                                                                \
        int64_t i = task * PER_TASK;                                                               \
        int64_t end = nd_min(i + PER_TASK, b.count);                                               \
        for (; b.after_equal && end - i >= IN_STEP; i += IN_STEP)                                  \
            search_##T(b.sorted, b.length, wanted + i, IN_STEP, true, b.places + i);               \
        for (; end - i >= IN_STEP; i += IN_STEP)                                                   \
            search_##T(b.sorted, b.length, wanted + i, IN_STEP, false, b.places + i);              \
        for (; i < end; i++)                                                                       \
            search_##T(b.sorted, b.length, wanted + i, 1, b.after_equal, b.places + i);            \
        for (i = task * PER_TASK; i < end; i++) {                                                  \
            if (!isnan((double)wanted[i]))                                                         \
                continue;                                                                          \
            b.places[i] = b.length;                                                                \
            if (!b.after_equal)                                                                    \
                search_##T(b.sorted, b.length, &(T){largest}, 1, true, b.places + i);              \
        }                                                                                          \
    }

DEFINE_TASK(float, INFINITY)
DEFINE_TASK(double, INFINITY)
DEFINE_TASK(int32_t, INT32_MAX)
DEFINE_TASK(int64_t, INT64_MAX)

void nd_cpu_bisect(nd_dtype dtype, const nd_bisection *bisection) {
    static nd_task *const tasks[ND_DTYPE_COUNT] = {[ND_FLOAT32] = task_float,
                                                   [ND_FLOAT64] = task_double,
                                                   [ND_INT32] = task_int32_t,
                                                   [ND_INT64] = task_int64_t};
    nd_bisection job = *bisection;
    int64_t count = nd_ceil_div(job.count, PER_TASK);
    nd_threads_share(nd_threads_count(), count, tasks[dtype], &job);
}
