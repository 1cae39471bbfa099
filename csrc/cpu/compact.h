/* x[mask] in one pass, on the host. Needs no host lock. */
#pragma once

#include "base/util.h"

/* Of `length` consecutive items of `size` bytes, those whose byte of `mask` is not 0 go to `to`,
 * which has room for `count` > 0 of them. Should the mask have another number, nothing outside the
 * arrays is touched. */
typedef struct {
    const uint8_t *mask;
    const char *from;
    char *to;
    int64_t length, count;
    int size; /* 1, 2, 4, 8 or 16 */
} nd_compaction;

void nd_cpu_compact(const nd_compaction *compaction);
