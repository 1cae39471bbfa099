/* One thread's state while it runs a program, in memory of its own. Needs no host lock. */
#pragma once

#include "cpu/total.h"

typedef struct {
    const nd_program *program;
    char *memory; /* the program's `worker_bytes` */
    nd_tile tile;
    int64_t counts[ND_FORM_COUNT]; /* elements of the tile in each form */
    int64_t index[ND_MAX_LOOPS];   /* of the tile, counted in tiles */
    nd_axes moved;                 /* since a segment last ran */
    char *addresses[];             /* by value */
} nd_worker;

/* A multiple of 64. */
int64_t nd_worker_bytes(const nd_program *program);

/* Sets up a worker in that many bytes, aligned to 64. */
void nd_worker_start(nd_worker *worker, const nd_program *program);

/* Does all the work of blocks `first` up to `end`. */
void nd_worker_run_blocks(nd_worker *worker, int64_t first, int64_t end);

/* The parts of that work, for programs with passes. */
void nd_worker_enter_block(nd_worker *worker, int64_t block);
void nd_worker_run_stage(nd_worker *worker, int stage);
/* Over the block's tiles `first` up to `end`. Leaves the results in the pass's totals. */
void nd_worker_run_pass(nd_worker *worker, int pass, int64_t first, int64_t end);
