/* What the files of indexing share. */
#pragma once

#include "python/operations.h"

/* What stands between the brackets, as a list. */
typedef struct {
    PyObject *const *items;
    Py_ssize_t count;
} ndpy_key;

typedef struct {
    nd_view view; /* without storage */
    int64_t shape[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK];
    bool is_element; /* integers alone, one for each axis */
} ndpy_selection;

typedef enum { NDPY_KEY_FAILED = -1, NDPY_KEY_BASIC, NDPY_KEY_ADVANCED } ndpy_key_kind;

/* indexing.c */

bool ndpy_is_integer_key(PyObject *item);

/* Applies a basic key. `places`, if given, gets the axis of the result at which each item begins.
 */
ndpy_key_kind ndpy_select(const nd_view *view, ndpy_key key, ndpy_selection *selection,
                          int *places);

/* A value to store in `dtype` on `device`, as an array that is on that device or on `cpu`. */
ndpy_array *ndpy_read_value(PyObject *value, nd_dtype dtype, nd_device *device);

/* A stored value may have more axes than its target, if they have length 1. */
nd_view ndpy_trim_leading_axes(nd_view view, int ndim);

/* advanced.c */

PyObject *ndpy_get_advanced(ndpy_array *self, ndpy_key key);
int ndpy_set_advanced(ndpy_array *self, ndpy_key key, PyObject *value);

/* offsets.c: from index arrays and masks to displacements that cannot leave the array. */

typedef struct {
    ndpy_array *sum; /* a reference; NULL before the first index */
    nd_displacements by;
    int itemsize;
    nd_device *device;
} ndpy_offsets;

/* A new reference to the array, or else to a temporary copy of it on `device`. */
ndpy_array *ndpy_on_device(ndpy_array *array, nd_device *device);

/* The flat positions of a mask's true elements, on `device`. Waits for its values. */
ndpy_array *ndpy_find_true(ndpy_array *given, nd_device *device, PyObject *owner);

/* Adds an array of indices along an axis of that length and stride. IndexError, naming `axis`, if
 * one is out of range: this waits for their values. */
int ndpy_offsets_add_index(ndpy_offsets *offsets, ndpy_array *index, int64_t length, int64_t stride,
                           int axis);

/* Adds the true elements of a mask over axes of its shape and these strides. Waits for its values.
 */
int ndpy_offsets_add_mask(ndpy_offsets *offsets, ndpy_array *mask, const int64_t *strides);
