/* Data from and to NumPy, and from whatever NumPy can read. */
#pragma once

#include "python/array.h"

#include "engine/held.h"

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

/* The rest is for the files that implement this header, and for DataBuffer. */

/* sharing.c */

/* None, True or False, as NumPy reads `copy=`. NULL is None. */
int ndpy_parse_copy(PyObject *value, ndpy_copy_mode *copy);

/* Whether kernels can work on the array where it is: dtype, byte order, alignment and strides. */
bool ndpy_is_addressable(PyArrayObject *host);

/* A view of the memory of an addressable array that is not empty. It is on the original storage if
 * `host` is an export from `device`, and else on new storage that keeps `host` alive. */
int ndpy_hold_numpy(PyArrayObject *host, nd_device *device, nd_held *held);

/* The device that exported the memory of `host`, or NULL. Sets no exception. */
nd_device *ndpy_exporting_device(PyArrayObject *host);

/* import.c */

int ndpy_import_init(PyObject *module);

/* Refuses the NumPy arrays that have no counterpart here, whatever their dtype. */
int ndpy_check_importable(PyArrayObject *host);

/* Whether `device` can work on the memory of `host` without a copy. */
bool ndpy_can_share(PyArrayObject *host, nd_device *device);

/* As ndpy_creation_device, but an array or buffer stays where it is unless told otherwise. */
nd_device *ndpy_import_device(PyObject *self, PyObject *device, PyObject *object);

/* export.c */

int ndpy_export_init(void);

/* `__array__` and `to_numpy`, which serve DataBuffer too. */
extern PyMethodDef ndpy_export_methods[];

/* A new NumPy array with the values of `view`, in order "K". */
PyArrayObject *ndpy_download(const nd_view *view);

/* The storage that `base` keeps exported, if it is such an object; else NULL. */
nd_storage *ndpy_exported_storage(PyObject *base);

/* borrow.c */

int ndpy_borrow_init(void);
