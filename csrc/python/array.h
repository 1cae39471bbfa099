/* NDArray: a resource that is a handle on a view of some storage. */
#pragma once

#include "python/resource.h"

#include "engine/engine.h"

#define NDPY_INLINE_RANK 4

typedef enum {
    NDPY_READ_ONLY = 1,
    /* Stands for a NumPy scalar: read-only, and `+=` makes a new array. */
    NDPY_SCALAR = 2 | NDPY_READ_ONLY,
} ndpy_array_flags;

static inline bool ndpy_flags_scalar(unsigned flags) {
    return (flags & NDPY_SCALAR) == NDPY_SCALAR;
}

/* Nothing in `view` ever changes, except that closing takes its storage away. */
typedef struct {
    ndpy_resource resource;
    nd_view view;
    nd_device *device;
    unsigned flags;
    nd_storage *pinned; /* an export that ends only when the object dies, or NULL */
    int64_t dims[2 * NDPY_INLINE_RANK];
} ndpy_array;

extern PyTypeObject ndpy_ArrayType;

int ndpy_array_init(PyObject *module);

static inline bool ndpy_is_array(PyObject *object) {
    return Py_IS_TYPE(object, &ndpy_ArrayType); /* the type is final */
}

/* Raises ClosedError if it is closed. The answer holds until user code runs or the GIL is let go.
 */
static inline int ndpy_array_check_open(ndpy_array *array) {
    if (array->view.storage)
        return 0;
    ndpy_raise_closed(&array->resource);
    return -1;
}

/* Raises ClosedError, or ValueError if it is read-only. */
int ndpy_array_check_writable(ndpy_array *array);

/* The next two keep the GIL and run no user code. `owner` is as for ndpy_resource_begin. */

/* A new handle on `view`, which is copied. */
ndpy_array *ndpy_array_wrap(const nd_view *view, unsigned flags, PyObject *owner);

/* An array on new storage that has no memory yet. `order` is as for nd_strides_dense. */
ndpy_array *ndpy_array_new(nd_device *device, nd_dtype dtype, int ndim, const int64_t *shape,
                           const int *order, PyObject *owner);

/* The nesting of axes that the letter 'K', 'A', 'C' or 'F' means for a new array like `view`. */
void ndpy_order_like(const nd_view *view, char letter, int *order);

/* Whether the view already is as one of those letters asks. */
bool ndpy_has_order(const nd_view *view, char order);

/* A copy on any device, with any dtype. `order` is 'K', 'A', 'C' or 'F'. */
ndpy_array *ndpy_array_copy(ndpy_array *array, nd_device *device, nd_dtype dtype, char order,
                            PyObject *owner);

/* Hands over `array` if `status` is ND_OK; else releases it and raises. */
static inline ndpy_array *ndpy_array_if_ok(ndpy_array *array, nd_status status) {
    if (status == ND_OK)
        return array;
    ndpy_raise(status);
    Py_DECREF(array);
    return NULL;
}
