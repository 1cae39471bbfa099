/* How the events of a program reach a profile: kernels, compiles, transfers and fallbacks.
 *
 * With no profile open in any thread, a hook here tests `nd_traces` and does nothing else. No
 * function here runs user code or gives up the host lock. */
#pragma once

#include "model/device.h"

typedef enum {
    ND_EVENT_KERNEL,
    ND_EVENT_BLAS,
    ND_EVENT_ROUTINE, /* one of NumPy's, on the array's own memory */
    ND_EVENT_COMPILE,
    ND_EVENT_UPLOAD,
    ND_EVENT_DOWNLOAD,
    ND_EVENT_FALLBACK,
} nd_event_kind;

/* Why a kernel took in no more work. ndres/_reasons.py has the words for each. */
typedef enum {
    ND_WHY_NONE,
    /* What made pending work run. */
    ND_WHY_READ,
    ND_WHY_SYNC,
    ND_WHY_END,
    ND_WHY_INDEX,
    ND_WHY_SHARED,
    ND_WHY_IMPORT,
    ND_WHY_SMALL,
    ND_WHY_SCOPE,
    ND_WHY_TAPE,
    ND_WHY_MEMORY,
    ND_WHY_THREAD,
    ND_WHY_UNFUSED,
    ND_WHY_CUSTOM,
    ND_WHY_FALLBACK,
    ND_WHY_DISABLED,
    /* What divided one plan into several kernels. */
    ND_WHY_PRODUCT,
    ND_WHY_SHAPE,
    ND_WHY_AXES,
    ND_WHY_ROWS,
    ND_WHY_OVERLAP,
    ND_WHY_LIMIT,
    ND_WHY_UNRELATED,
    ND_WHY_ELSEWHERE,
    ND_WHY_COUNT,
} nd_why;

/* What it points to need only last for the call that is given it. */
typedef struct {
    nd_event_kind kind;
    const nd_device *device;
    const char *name; /* of its one operation, if `names` is NULL */
    const char *const *names;
    int name_count;
    int ndim;
    const int64_t *shape; /* NULL if it has neither a shape nor a dtype */
    nd_dtype dtype;
    int64_t bytes_read, bytes_written;
    nd_why why;
    const char *next; /* the operation that could not join it, if one tried */
    const char *source;
    /* Nanoseconds. `own` leaves out the events that ran inside this one. */
    int64_t start, whole, own;
} nd_event;

typedef struct {
    bool (*is_on)(void); /* for the calling thread */
    void (*record)(const nd_event *event);
} nd_trace_hooks;

extern nd_trace_hooks nd_trace;

/* How many profiles are open in all threads, and how many have ever been opened. */
extern int64_t nd_traces;
extern uint64_t nd_trace_epoch;

static inline bool nd_is_traced(void) {
    return __builtin_expect(nd_traces > 0, 0) && nd_trace.is_on();
}

int64_t nd_trace_clock(void);

/* The time of one event. A span that is never ended costs nothing. */
typedef struct {
    int64_t start, inner;
    int64_t whole, own; /* once it has stopped */
} nd_span;

nd_span nd_span_start(void);
void nd_span_stop(nd_span *span);

/* Outside a profile, its `start` is 0. */
static inline nd_span nd_span_if_traced(void) {
    return nd_is_traced() ? nd_span_start() : (nd_span){0};
}

/* Records an event with the times of a span that has stopped. */
void nd_span_report(const nd_span *span, nd_event event);

/* For a build that has succeeded. `name` may be NULL. */
void nd_trace_compile(nd_span *span, const nd_device *device, const char *name, const char *source);

/* Why this thread is running work now. */
nd_why nd_trace_cause(void);

bool nd_cause_begin(nd_why why);
void nd_cause_end(void);

static inline void nd_cause_leave(const bool *began) {
    if (__builtin_expect(*began, 0))
        nd_cause_end();
}

/* Gives the cause of all that runs until the end of the C block, unless a caller has given one. */
#define ND_BECAUSE(why)                                                                            \
    __attribute__((cleanup(nd_cause_leave), unused)) const bool has_cause =                        \
        __builtin_expect(nd_traces > 0, 0) && nd_cause_begin(why)
