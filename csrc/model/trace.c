/* Spans nest without pointing at each other: a thread sums the time of the events that it has
 * reported, and what that sum gains during a span belongs to the events inside it. */
#include "model/trace.h"

#include <time.h>

nd_trace_hooks nd_trace;
int64_t nd_traces;
uint64_t nd_trace_epoch;

static _Thread_local int64_t reported;
static _Thread_local nd_why cause;

int64_t nd_trace_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

nd_span nd_span_start(void) {
    return (nd_span){.inner = reported, .start = nd_trace_clock()};
}

void nd_span_stop(nd_span *span) {
    span->whole = nd_trace_clock() - span->start;
    span->own = nd_max(span->whole - (reported - span->inner), 0);
}

void nd_span_report(const nd_span *span, nd_event event) {
    event.start = span->start;
    event.whole = span->whole;
    event.own = span->own;
    nd_trace.record(&event);
    /* The time that recording took is no part of an outer event either. */
    reported = span->inner + nd_trace_clock() - span->start;
}

void nd_trace_compile(nd_span *span, const nd_device *device, const char *name,
                      const char *source) {
    if (!nd_is_traced())
        return;
    nd_span_stop(span);
    nd_span_report(
        span,
        (nd_event){.kind = ND_EVENT_COMPILE, .device = device, .name = name, .source = source});
}

nd_why nd_trace_cause(void) {
    return cause;
}

bool nd_cause_begin(nd_why why) {
    if (cause != ND_WHY_NONE)
        return false;
    cause = why;
    return true;
}

void nd_cause_end(void) {
    cause = ND_WHY_NONE;
}
