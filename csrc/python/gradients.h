/* GradientCollector, and `requires_grad` and `grad` on arrays. */
#pragma once

#include "python/array.h"

/* collector.c */

int ndpy_gradients_init(PyObject *module);

/* nd_storage_clock() when this thread or task began its latest collector, or 0. */
uint64_t ndpy_latest_collector(void);

/* marks.c */

int ndpy_marks_init(PyObject *module);

/* For an array that is closed or freed, and whose storage has `links`. May run user code. */
void ndpy_unmark(ndpy_array *array, nd_storage *storage);

bool ndpy_is_tracked(PyObject *object);

/* `clip` for a tracked array. Each bound, and `out`, may be NULL. */
PyObject *ndpy_clip_tracked(ndpy_array *array, PyObject *const *bounds, PyObject *out);

/* RuntimeError, which names `function`, if `object` is a tracked array. */
int ndpy_refuse_tracked(PyObject *object, const char *function);

/* Before an element becomes a Python float. Users may do that to a tracked array, but one of
 * ndres's own functions would lose the gradient unseen. */
int ndpy_check_readable(PyObject *array);
