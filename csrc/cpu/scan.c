/* A scan along the last axis keeps its running value in a register. Along any other axis it is the
 * element-wise operation on each line and the results of the line before. Threads share out whole
 * scans, never parts of one. */
#include "cpu/scan.h"

#include <string.h>

#include "base/threads.h"
#include "cpu/loops.h"

#define WORTH_A_TASK 65536 /* elements */
#define WIDEST_LINE 2048   /* elements, which stay in cache until the next line needs them */
#define NARROW 8           /* lines shorter than this are scanned column by column */

typedef void scan_loop(int64_t length, int64_t step, const void *in, void *out);

#define DEFINE(name, T, next)                                                                      \
    static void name(int64_t length, int64_t step, const void *in, void *out) {                    \
        T a = *(T *)out = *(const T *)in;                                                          \
        for (int64_t i = step; i < length * step; i += step) {                                     \
            T b = ((const T *)in)[i];                                                              \
            ((T *)out)[i] = a = (next);                                                            \
        }                                                                                          \
    }

/* A new extreme is rare, so a branch is quicker than a chain of selections. NaN stays. */
#define DEFINE_ALL(T)                                                                              \
    DEFINE(add_##T, T, a + b)                                                                      \
    DEFINE(multiply_##T, T, (a) * (b))                                                             \
    DEFINE(maximum_##T, T, __builtin_expect(a > b, 1) || a != a ? a : b)                           \
    DEFINE(minimum_##T, T, __builtin_expect(a < b, 1) || a != a ? a : b)

DEFINE_ALL(int32_t)
DEFINE_ALL(int64_t)
DEFINE_ALL(uint64_t)
DEFINE_ALL(float)
DEFINE_ALL(double)

#define LOOPS(T)                                                                                   \
    { add_##T, multiply_##T, maximum_##T, minimum_##T }

static scan_loop *find_loop(nd_opcode op, nd_dtype dtype) {
    static const nd_opcode ops[] = {ND_OP_ADD, ND_OP_MULTIPLY, ND_OP_MAXIMUM, ND_OP_MINIMUM};
    static scan_loop *const loops[ND_DTYPE_COUNT][ND_COUNT(ops)] = {
        [ND_INT32] = LOOPS(int32_t), [ND_INT64] = LOOPS(int64_t),  [ND_UINT64] = LOOPS(uint64_t),
        [ND_FLOAT32] = LOOPS(float), [ND_FLOAT64] = LOOPS(double),
    };
    for (int i = 0; i < ND_COUNT(ops); i++)
        if (ops[i] == op)
            return loops[dtype][i];
    return NULL;
}

bool nd_cpu_can_scan(nd_opcode op, nd_dtype dtype) {
    return find_loop(op, dtype);
}

/* A strip is some neighbouring columns of one of the outer slices. */
typedef struct {
    nd_scan scan;
    scan_loop *along;
    nd_map_loop *across;
    int64_t size, width, strips_across, strips_per_task;
} job;

static void scan_strip(const job *j, int64_t strip) {
    const nd_scan *s = &j->scan;
    int64_t column = j->strips_across == 1 ? 0 : strip % j->strips_across * j->width;
    int64_t slice = j->strips_across == 1 ? strip : strip / j->strips_across;
    int64_t width = nd_min(j->width, s->inner - column);
    int64_t start = (slice * s->length * s->inner + column) * j->size;
    const char *in = (const char *)s->in + start;
    char *out = (char *)s->out + start;
    if (s->inner < NARROW) {
        for (int64_t i = 0; i < width; i++)
            j->along(s->length, s->inner, in + i * j->size, out + i * j->size);
        return;
    }
    int64_t down = s->inner * j->size;
    memmove(out, in, width * j->size);
    for (int64_t line = 1; line < s->length; line++, in += down, out += down)
        j->across(width, out + down, out, in + down, in + down, 0);
}

static void scan_task(void *context, int worker, int64_t task) {
    const job *j = context;
    int64_t end = nd_min((task + 1) * j->strips_per_task, j->scan.outer * j->strips_across);
    for (int64_t strip = task * j->strips_per_task; strip < end; strip++)
        scan_strip(j, strip);
}

void nd_cpu_scan(nd_opcode op, nd_dtype dtype, const nd_scan *scan) {
    job j = {*scan, find_loop(op, dtype), nd_loops_for_op(op, dtype), .size = nd_dtype_size(dtype)};
    j.strips_across = nd_ceil_div(scan->inner, WIDEST_LINE);
    j.width = nd_ceil_div(scan->inner, j.strips_across);
    j.strips_across = nd_ceil_div(scan->inner, j.width);
    j.strips_per_task = nd_ceil_div(WORTH_A_TASK, scan->length * j.width);
    int64_t tasks = nd_ceil_div(scan->outer * j.strips_across, j.strips_per_task);
    nd_threads_share(nd_threads_count(), tasks, scan_task, &j);
}

#define FOLD_BYTES 4096
#define MOST_FOLD_TASKS 64

/* Joins the elements block by block, and then the halves of the block. */
static void fold(nd_map_loop *loop, int64_t size, int64_t count, const char *in, char *out) {
    _Alignas(64) char block[FOLD_BYTES];
    int64_t width = nd_min(count, FOLD_BYTES / size);
    memcpy(block, in, width * size);
    for (int64_t done = width; done < count; done += width)
        loop(nd_min(width, count - done), block, block, in + done * size, block, 0);
    for (; width > 1; width -= width / 2)
        loop(width / 2, block, block, block + (width - width / 2) * size, block, 0);
    memcpy(out, block, size);
}

typedef struct {
    nd_map_loop *loop;
    int64_t size, count, per_task;
    const char *in;
    _Alignas(16) char results[MOST_FOLD_TASKS * sizeof(nd_scalar)];
} fold_job;

static void fold_task(void *context, int worker, int64_t task) {
    fold_job *j = context;
    int64_t first = task * j->per_task;
    fold(j->loop, j->size, nd_min(j->per_task, j->count - first), j->in + first * j->size,
         j->results + task * j->size);
}

void nd_cpu_fold(nd_opcode op, nd_dtype dtype, int64_t count, const void *in, void *out) {
    int64_t per_task = nd_max(WORTH_A_TASK, nd_ceil_div(count, MOST_FOLD_TASKS));
    fold_job j = {nd_loops_for_op(op, dtype), nd_dtype_size(dtype), count, per_task, .in = in};
    int64_t tasks = nd_ceil_div(count, per_task);
    nd_threads_share(nd_threads_count(), tasks, fold_task, &j);
    fold(j.loop, j.size, tasks, j.results, out);
}
