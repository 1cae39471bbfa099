/* DataBuffer: a resource that is a flat, typed handle on some storage. */
#pragma once

#include "python/array.h"

/* It begins as an array of one axis does, so that what reads or exports a handle serves both. It is
 * not an NDArray, and goes to no function of array.h but the checks.
 *
 * Unlike an array, it can change: its length grows within `capacity`, and it moves to larger
 * storage while it is the only handle on the old. */
typedef struct ndpy_buffer {
    ndpy_array handle;
    struct ndpy_buffer *underlying; /* the buffer that it is a view of, or NULL */
    int64_t capacity;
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

/* Takes over the reference to `array`, which is C-contiguous, or NULL after a failure. */
PyObject *ndpy_buffer_from(ndpy_array *array, PyObject *owner);

/* A vector that the root owns, from the start of `storage`. Takes over the reference to that. */
ndpy_array *ndpy_vector_over(nd_storage *storage, nd_dtype dtype, int64_t length, unsigned flags);

#define NDPY_CLASS_METHOD(name, function, doc)                                                     \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS | METH_CLASS, \
            doc                                                                                    \
    }

/* Each adds the members that its file defines. */
int ndpy_buffer_creation_init(void);
int ndpy_buffer_modes_init(void);
int ndpy_buffer_files_init(void);
int ndpy_buffer_pointers_init(void);
int ndpy_buffer_changes_init(void);

/* buffer_creation.c */

/* The type's tp_vectorcall. */
PyObject *ndpy_buffer_call(PyObject *type, PyObject *const *args, size_t nargsf, PyObject *kwnames);

/* Raises unless `manager` is NULL or takes new resources. */
int ndpy_check_optional_manager(PyObject *manager);

/* Whether the elements lie in [0, length). All counts are of elements, and may be anything. */
bool ndpy_elements_fit(int ndim, const int64_t *shape, const int64_t *strides, int64_t offset,
                       int64_t length);

/* An optional offset and length that must lie within `available` elements. */
int ndpy_parse_window(PyObject *offset_value, PyObject *length_value, int64_t available,
                      int64_t *offset, int64_t *length);

/* buffer_modes.c */

typedef struct {
    nd_mode mode;
    nd_device *device; /* for pinned memory, the one that it is pinned for */
    nd_scope *scope; /* whose workspace gives the block, if it has one; NULL is the current scope */
} ndpy_placement;

extern nd_mode ndpy_default_mode;

const char *ndpy_mode_name(const nd_storage *storage);

/* Where more memory like that of `storage` would go. */
ndpy_placement ndpy_placement_like(const nd_storage *storage);

/* Changes a placement by three optional arguments, of which the last two have been checked. */
int ndpy_parse_placement(PyObject *mode, PyObject *device, PyObject *manager,
                         ndpy_placement *placement);

/* The device that computes on memory placed so. */
nd_device *ndpy_placement_home(ndpy_placement placement);

/* A vector that the root owns, and that has its memory. */
ndpy_array *ndpy_vector_allocate(ndpy_placement placement, nd_dtype dtype, int64_t length,
                                 bool zero);

/* Host memory from outside the pools, and how to give it back. */
typedef struct ndpy_host_memory {
    void (*release)(const struct ndpy_host_memory *memory);
    char *address;
    int64_t bytes;
    nd_device *device; /* whose driver it is from, if any */
    void *block;       /* for `release` */
} ndpy_host_memory;

/* Storage over the memory, which it releases in the end, or now if this fails. */
nd_storage *ndpy_storage_over(ndpy_host_memory memory, nd_device *device, nd_mode mode);

/* buffer_files.c */

/* Storage over a new temporary file of `bytes` > 0, which are zero. */
nd_storage *ndpy_map_temporary_file(int64_t bytes);

/* A buffer of zeros on a new file. A failure leaves no file. */
PyObject *ndpy_buffer_on_new_file(PyObject *path, nd_dtype dtype, int64_t length, PyObject *owner);
