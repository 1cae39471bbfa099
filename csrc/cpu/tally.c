/* With few bins, each task counts in tables of its own and then adds those to the result. With many
 * there is one task, whose time goes into cache misses. */
#include "cpu/tally.h"

#include <string.h>

#include "base/threads.h"

#define PER_TASK 131072 /* values */
#define FEW_BINS 2048
#define CACHED_BINS 131072
#define TABLES 4 /* so that equal neighbours do not wait for each other */
#define AHEAD 32

typedef struct {
    nd_tally tally;
    bool wide;
} job;

static inline uint64_t value_at(const job *j, int64_t i) {
    return j->wide ? ((const int64_t *)j->tally.values)[i] : ((const int32_t *)j->tally.values)[i];
}

static void count_in_few(void *context, int worker, int64_t task) {
    const job j = *(const job *)context;
    uint64_t bins = j.tally.bins;
    uint32_t tables[FEW_BINS][TABLES];
    memset(tables, 0, bins * sizeof *tables);
    int64_t end = nd_min((task + 1) * PER_TASK, j.tally.count);
#pragma GCC unroll 4
    for (int64_t i = task * PER_TASK; i < end; i++) {
        uint64_t value = value_at(&j, i);
        if (value < bins)
            tables[value][i & (TABLES - 1)]++;
    }
    for (uint64_t bin = 0; bin < bins; bin++) {
        int64_t total = 0;
        for (int k = 0; k < TABLES; k++)
            total += tables[bin][k];
        __atomic_fetch_add(&j.tally.counters[bin], total, __ATOMIC_RELAXED);
    }
}

static void count_in_many(job j) {
    uint64_t bins = j.tally.bins;
    int64_t announced = bins > CACHED_BINS ? j.tally.count - AHEAD : 0;
    for (int64_t i = 0; i < j.tally.count; i++) {
        if (i < announced && value_at(&j, i + AHEAD) < bins)
            __builtin_prefetch(&j.tally.counters[value_at(&j, i + AHEAD)], 1);
        uint64_t value = value_at(&j, i);
        if (value < bins)
            j.tally.counters[value]++;
    }
}

void nd_cpu_tally(nd_dtype dtype, const nd_tally *tally) {
    job j = {*tally, dtype == ND_INT64};
    memset(tally->counters, 0, tally->bins * sizeof *tally->counters);
    int64_t tasks = nd_ceil_div(tally->count, PER_TASK);
    if (tally->bins <= FEW_BINS && tally->count >= 16 * tally->bins)
        nd_threads_share(nd_threads_count(), tasks, count_in_few, &j);
    else
        count_in_many(j);
}
