/* Tapes: each thread's pending operations on each device, in program order.
 *
 * Operations on different tapes never conflict, because recording first runs any that would. So a
 * tape can always be run by itself, by any thread. While it is `running` the host lock may be
 * given up, and other threads neither add to it nor take from it: they wait. */
#pragma once

#include <stdatomic.h>

#include "engine/op.h"

typedef struct nd_tape {
    nd_device *device;
    nd_op *first, *last;
    int count;
    int64_t largest_block; /* bytes, among the operands since the tape was last empty */
    int64_t passed_over;   /* operations that plans have looked at and left, since it was cut */
    int small_run;         /* how many of the latest operations were small */
    uint64_t generation;   /* changes whenever the operations or their marks do */
    bool has_dead_work;    /* which could not be dropped because the tape was running */
    atomic_bool running;
    atomic_bool has_thread;
    struct nd_tape *next; /* in nd_tapes */
} nd_tape;

/* Every tape. They are never freed: a new thread takes over those of one that has ended. */
extern nd_tape *nd_tapes;

/* Bytes of memory that nothing but pending reads keep alive. */
extern int64_t nd_orphaned_bytes;

void nd_tapes_start(void);

nd_status nd_tape_of_thread(nd_device *device, nd_tape **tape);
bool nd_tape_is_this_threads(const nd_tape *tape);

/* The tape takes `op`, and references to its storage. */
void nd_tape_append(nd_tape *tape, nd_op *op);

/* Takes `op` off and releases its storage. The caller frees it. */
void nd_tape_remove(nd_tape *tape, nd_op *op);

/* The same, and frees it. */
void nd_tape_drop(nd_tape *tape, nd_op *op);

/* For storage without handles: drops its pending writes if nothing reads them, and so on back. */
void nd_tape_abandon(nd_storage *storage);

/* A tape other than `except` that writes the storage or, if `or_reads`, reads it. */
nd_tape *nd_tape_touching(const nd_storage *storage, bool or_reads, const nd_tape *except);

/* Returns when the tape is not running. Gives up the host lock only if it is. */
void nd_tape_wait(nd_tape *tape);

void nd_tape_begin_run(nd_tape *tape);
void nd_tape_end_run(nd_tape *tape);
