/* Data from and to NumPy, and from whatever NumPy can read. */
#pragma once

#include "python/array.h"

typedef enum { NDPY_COPY_NEVER, NDPY_COPY_IF_NEEDED, NDPY_COPY_ALWAYS } ndpy_copy_mode;

/* Adds `array` and `asarray` to the module and to NDManager, `borrow` to NDManager, and the buffer
 * protocol, `__array__` and `to_numpy` to NDArray. */
int ndpy_sharing_init(PyObject *module);

/* `object` as an array on `device`, as nd.asarray makes it. With ND_NO_DTYPE the dtype is
 * inferred. `owner` is as for ndpy_resource_begin. */
ndpy_array *ndpy_import(PyObject *object, nd_dtype dtype, nd_device *device, ndpy_copy_mode copy,
                        PyObject *owner);

/* A NumPy array of the same values, as `array.__array__(copy=...)` gives it. */
PyArrayObject *ndpy_export(ndpy_array *array, ndpy_copy_mode copy);

/* NDArray's tp_as_buffer. */
extern PyBufferProcs ndpy_array_buffer_procs;

/* For nd_host.owner_is_private and nd_host.release_owner. */
bool ndpy_owner_is_private(void *owner);
void ndpy_release_owner(void *owner);
