/* Timing and describing the engine's launches for a profile (model/trace.h).
 *
 * A launch is timed from an idle device to an idle device. Those waits give up the host lock, as a
 * back end may, but are never interrupted: a signal handler could not use a tape that is running.
 */
#pragma once

#include "engine/draft.h"
#include "engine/engine.h"
#include "model/trace.h"

typedef struct {
    nd_span span;
    nd_device *device;
    int64_t blas_calls; /* before it */
} nd_watch;

/* Returns true. */
bool nd_watch_begin(nd_watch *watch, nd_device *device);
void nd_watch_stop(nd_watch *watch);

/* The status of `call`. If that is ND_OK in a profile, `report(&watch, ...)` follows. */
#define ND_WATCHED(device, call, report, ...)                                                      \
    ({                                                                                             \
        nd_watch watch;                                                                            \
        bool is_watched = nd_is_traced() && nd_watch_begin(&watch, device);                        \
        nd_status watched_status = (call);                                                         \
        if (is_watched && watched_status == ND_OK) {                                               \
            nd_watch_stop(&watch);                                                                 \
            report(&watch, __VA_ARGS__);                                                           \
        }                                                                                          \
        watched_status;                                                                            \
    })

void nd_report_draft(const nd_watch *watch, const nd_draft *draft);
void nd_report_product(const nd_watch *watch, const nd_op *op);
void nd_report_scatter(const nd_watch *watch, const nd_scatter *scatter);
void nd_report_search(const nd_watch *watch, const nd_search *search);
void nd_report_sparse(const nd_watch *watch, const nd_sparse_product *product);
void nd_report_routine(const nd_watch *watch, const nd_routine *routine);
void nd_report_transfer(const nd_watch *watch, nd_event_kind kind, int64_t bytes);

/* Whether `call`, to a function of the small path, has done the work. The other arguments are those
 * of nd_report_small. */
#define ND_SMALL(call, ...)                                                                        \
    (nd_is_traced() ? ({                                                                           \
        nd_span span = nd_span_start();                                                            \
        (call) && nd_report_small(&span, __VA_ARGS__);                                             \
    })                                                                                             \
                    : (call))

/* Returns true. */
bool nd_report_small(nd_span *span, const char *name, const nd_input *inputs, int count,
                     const nd_view *out);

/* More than a tape holds. */
#define ND_MOST_NAMES 1100

/* A finished draft as an event without times, whose `names` are kept in `names`. */
nd_event nd_describe_draft(const nd_draft *draft, const char *names[ND_MOST_NAMES]);
nd_event nd_describe_product(const nd_op *op);

/* One of the host's own loops over `in`, whose shape it points to. `table` may be NULL. */
nd_event nd_describe_loop(const char *name, const nd_view *in, const nd_view *table,
                          const nd_view *out);

/* Why an operation that touches shared memory runs at once. */
nd_why nd_why_shared(const nd_op *op);
