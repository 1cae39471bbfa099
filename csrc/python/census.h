/* What managers hold: for arrays(), live_bytes and dump(), memory_report() and MemoryError. */
#pragma once

#include "python/python.h"

/* Whether a new resource remembers the line that made it. */
extern bool ndpy_tracing;

/* Adds those members to NDManager, and trace_memory to the module. */
int ndpy_census_init(PyObject *module);

/* Raises MemoryError with the thread's message and, if a device was short, with what holds its
 * memory. Runs no user code. */
void ndpy_raise_memory_error(void);
