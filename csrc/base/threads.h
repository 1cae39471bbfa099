/* The process's pool of worker threads. Needs no host lock. */
#pragma once

#include "base/util.h"

#define ND_MAX_THREADS 256

/* NDRES_NUM_THREADS, else the processors that this process may run on. Starts nothing. */
int nd_threads_count(void);

/* Caps the threads of the calling thread's later jobs, itself included. */
void nd_threads_limit(int count);

/* `worker` is below the number asked for, and no two calls with one `worker` run at once. */
typedef void nd_task(void *context, int worker, int64_t task);

/* Runs tasks 0 to count - 1 on at most `workers` threads, and returns when all are done. The caller
 * is worker 0, and works alone if the pool is busy or its threads cannot be started. */
void nd_threads_share(int workers, int64_t count, nd_task *task, void *context);
