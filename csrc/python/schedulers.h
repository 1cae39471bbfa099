/* What it takes to run under a task scheduler, for ndres/_dask. */
#pragma once

#include "python/python.h"

int ndpy_schedulers_init(PyObject *module);

/* Whether the calling code is Dask's own. The arrays that it makes go into graphs, which outlive
 * the block that they were built in. Runs no user code. */
bool ndpy_caller_is_dask(void);
