/* One pass over a row, with the best k so far in a heap whose root is the worst of them. Elements
 * are compared as integer keys, of which the larger is the better. */
#include "cpu/top.h"

#include <string.h>

#include "base/threads.h"

#define WORTH_A_TASK 32768 /* elements */

typedef struct {
    int64_t key, place;
} entry;

static inline bool is_worse(entry a, entry b) {
    return a.key < b.key || (a.key == b.key && a.place > b.place);
}

/* Puts `item` where it belongs in a heap that has a gap at `gap`. */
static inline void sink(entry *heap, int64_t count, int64_t gap, entry item) {
    for (int64_t child = 2 * gap + 1; child < count; child = 2 * gap + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], item))
            break;
        heap[gap] = heap[child];
        gap = child;
    }
    heap[gap] = item;
}

/* The two zeros are equal, and every NaN is the same and above infinity. */
static inline int64_t key_of_float(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t sign = bits >> 63;
    return value != value ? INT64_MAX : ((bits & INT64_MAX) ^ sign) - sign;
}

/* `dtype` and `largest` are constants wherever these two are inlined. */
static inline __attribute__((always_inline)) int64_t key_at(nd_dtype dtype, bool largest,
                                                            const void *row, int64_t i) {
    int64_t key = dtype == ND_FLOAT32   ? key_of_float(((const float *)row)[i])
                  : dtype == ND_FLOAT64 ? key_of_float(((const double *)row)[i])
                  : dtype == ND_INT32   ? ((const int32_t *)row)[i]
                                        : ((const int64_t *)row)[i];
    return largest ? key : ~key;
}

/* Whether element i certainly does not beat element `worst`: quicker than making its key. */
static inline __attribute__((always_inline)) bool
is_no_better(nd_dtype dtype, bool largest, const void *row, int64_t i, int64_t worst) {
#define COMPARE(T)                                                                                 \
    (largest ? ((const T *)row)[i] <= ((const T *)row)[worst]                                      \
             : ((const T *)row)[i] >= ((const T *)row)[worst])
    return dtype == ND_FLOAT32   ? COMPARE(float)
           : dtype == ND_FLOAT64 ? COMPARE(double)
           : dtype == ND_INT32   ? COMPARE(int32_t)
                                 : COMPARE(int64_t);
#undef COMPARE
}

static inline __attribute__((always_inline)) void
search_row(nd_dtype dtype, bool largest, const nd_top *top, const void *row, int64_t *places) {
    entry heap[ND_MOST_TOP];
    int64_t k = top->k;
    int64_t length = top->length;
    heap[0] = (entry){0};
    for (int64_t i = k - 1; i >= 0; i--)
        sink(heap, k, i, (entry){key_at(dtype, largest, row, i), i});
    for (int64_t i = k; i < length; i++) {
        int64_t worst = heap[0].place;
        while (i < length - 1 && is_no_better(dtype, largest, row, i, worst))
            i++;
        int64_t key = key_at(dtype, largest, row, i);
        if (key > heap[0].key)
            sink(heap, k, 0, (entry){key, i});
    }
    for (int64_t last = k - 1; last >= 0; last--) {
        places[last] = heap[0].place;
        sink(heap, last, 0, heap[last]);
    }
}

typedef struct {
    nd_top top;
    nd_dtype dtype;
    int64_t rows_per_task;
} job;

static inline __attribute__((always_inline)) void search_rows(nd_dtype dtype, const job *j,
                                                              int64_t task) {
    const nd_top *top = &j->top;
    int64_t end = nd_min((task + 1) * j->rows_per_task, top->rows);
    for (int64_t i = task * j->rows_per_task; i < end; i++) {
        const char *row = (const char *)top->in + i * top->length * nd_dtype_size(dtype);
        if (top->largest)
            search_row(dtype, true, top, row, top->places + i * top->k);
        else
            search_row(dtype, false, top, row, top->places + i * top->k);
    }
}

static void search_task(void *context, int worker, int64_t task) {
    const job *j = context;
    if (j->dtype == ND_FLOAT32)
        search_rows(ND_FLOAT32, j, task);
    else if (j->dtype == ND_FLOAT64)
        search_rows(ND_FLOAT64, j, task);
    else if (j->dtype == ND_INT32)
        search_rows(ND_INT32, j, task);
    else
        search_rows(ND_INT64, j, task);
}

void nd_cpu_top(nd_dtype dtype, const nd_top *top) {
    job j = {*top, dtype, nd_ceil_div(WORTH_A_TASK, top->length)};
    int64_t tasks = nd_ceil_div(top->rows, j.rows_per_task);
    nd_threads_share(nd_threads_count(), tasks, search_task, &j);
}
