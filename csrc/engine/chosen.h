/* Computing those pending results that a test picks out. */
#pragma once

#include "engine/tape.h"

typedef bool nd_op_test(const nd_op *op, const void *argument);

/* Computes the results of the operations that pass. A lost value is passed over: it is reported
 * when it is read. */
nd_status nd_compute_chosen(nd_tape *tape, nd_op_test *test, const void *argument);

/* Runs the work that has been recorded since nd_trace_epoch became `epoch`, by this thread or by
 * all. A value that its readers have computed for themselves stays pending. */
nd_status nd_engine_compute_since(uint64_t epoch, bool all_threads);
