/* DataBuffer: a resource that is a flat, typed handle on some storage. */
#pragma once

#include "python/array.h"

/* It begins as an array of one axis does, so that what reads or exports a handle serves both. It is
 * not an NDArray, and goes to no function of array.h but the inline checks. */
typedef struct ndpy_buffer {
    ndpy_array handle;
    struct ndpy_buffer *underlying; /* the buffer that it is a view of, or NULL */
} ndpy_buffer;

extern PyTypeObject ndpy_BufferType;

/* Adds DataBuffer to the module, and `buffer` and `from_buffer` to NDArray. */
int ndpy_buffer_init(PyObject *module);

static inline bool ndpy_is_buffer(PyObject *object) {
    return Py_IS_TYPE(object, &ndpy_BufferType); /* the type is final */
}

/* The view of an array or a buffer, closed or not; NULL for any other object. */
static inline const nd_view *ndpy_view_of(PyObject *object) {
    return ndpy_is_array(object) || ndpy_is_buffer(object) ? &((ndpy_array *)object)->view : NULL;
}

/* A buffer of `length` elements from byte `offset` of the storage of `source`, which is open, with
 * its dtype. Keeps the GIL and runs no user code. `owner` is as for ndpy_resource_begin. */
ndpy_buffer *ndpy_buffer_on(const ndpy_array *source, int64_t offset, int64_t length,
                            PyObject *owner);

/* buffer_creation.c */

/* The type's tp_vectorcall. */
PyObject *ndpy_buffer_call(PyObject *type, PyObject *const *args, size_t nargsf, PyObject *kwnames);

/* Adds the other ways to make a buffer, and the way back to an array. */
int ndpy_buffer_creation_init(void);

/* An optional offset and length that must lie within `available` elements. */
int ndpy_parse_window(PyObject *offset_value, PyObject *length_value, int64_t available,
                      int64_t *offset, int64_t *length);
