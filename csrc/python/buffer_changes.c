/* Changing and comparing many elements of a DataBuffer, and making it longer.
 *
 * Each method first reads all its arguments, which can run any code, then checks, and only then
 * writes. The writes are the engine's copies, which cast, cross devices, allow any overlap and keep
 * their place among pending work. */
#include "python/buffer.h"

#include "engine/devices.h"
#include "python/operations.h"
#include "python/sharing.h"

#define LEAST_GROWTH 16

/* Evenly spaced elements of a vector. All counts are of elements. */
typedef struct {
    int64_t count, stride, offset;
} series;

static bool series_fits(series part, const ndpy_array *vector) {
    return ndpy_elements_fit(1, &part.count, &part.stride, part.offset, vector->view.shape[0]);
}

/* `part` lies within the vector's storage. `dims` becomes the view's shape and stride. */
static nd_view view_of_series(const ndpy_array *vector, series part, int64_t dims[2]) {
    nd_view view = vector->view;
    dims[0] = part.count;
    dims[1] = view.strides[0] * (part.count > 1 ? part.stride : 1);
    view.offset += part.count > 0 ? part.offset * view.strides[0] : 0;
    view.shape = &dims[0];
    view.strides = &dims[1];
    return view;
}

static int copy_series(ndpy_array *from, series source, ndpy_array *to, series target) {
    if (ndpy_array_check_open(from) < 0 || ndpy_array_check_writable(to) < 0)
        return -1;
    int64_t from_dims[2], to_dims[2];
    nd_view from_view = view_of_series(from, source, from_dims);
    nd_view to_view = view_of_series(to, target, to_dims);
    return ndpy_check(nd_engine_copy(&from_view, &to_view));
}

static int copy_whole(ndpy_array *from, ndpy_array *to, int64_t offset) {
    int64_t count = from->view.shape[0];
    return copy_series(from, (series){count, 1, 0}, to, (series){count, 1, offset});
}

/* Takes over the reference to `array`. */
static ndpy_array *flatten(ndpy_array *array) {
    if (array && array->view.ndim == 1)
        return array;
    if (array && !nd_view_is_c_contiguous(&array->view))
        Py_SETREF(array, ndpy_array_copy(array, array->device, array->view.dtype, 'C', Py_None));
    ndpy_array *vector = NULL;
    if (array && ndpy_array_check_open(array) == 0) {
        nd_view view = array->view;
        int64_t length = nd_view_size(&view), itemsize = nd_dtype_size(view.dtype);
        view = (nd_view){view.storage, view.dtype, 1, view.offset, &length, &itemsize};
        vector = ndpy_array_wrap(&view, NDPY_READ_ONLY, Py_None);
    }
    Py_XDECREF(array);
    return vector;
}

/* `values` as a vector, on whichever device they are. Python's numbers go straight to `dtype`, so
 * they are exact or out of range. */
static ndpy_array *read_vector(PyObject *values, nd_dtype dtype) {
    bool is_ours = ndpy_view_of(values);
    /* NumPy would take bytes for one string. */
    PyObject *readable =
        PyBytes_Check(values) ? PyMemoryView_FromObject(values) : Py_NewRef(values);
    if (!readable)
        return NULL;
    ndpy_array *array = ndpy_import(
        readable, is_ours || PyArray_Check(values) ? ND_NO_DTYPE : dtype,
        is_ours ? ((ndpy_array *)values)->device : nd_device_cpu(), NDPY_COPY_IF_NEEDED, Py_None);
    Py_DECREF(readable);
    return flatten(array);
}

static ndpy_array *read_source(PyObject *values, ndpy_array *target) {
    if (ndpy_array_check_writable(target) < 0)
        return NULL;
    ndpy_array *source = read_vector(values, target->view.dtype);
    if (source && ndpy_warn_of_cast(source->view.dtype, target->view.dtype) < 0)
        Py_CLEAR(source);
    return source;
}

static int parse_optional(PyObject *value, int64_t *integer) {
    return value ? ndpy_parse_integer(value, integer) : 0;
}

static int parse_count(PyObject *value, int64_t *count) {
    if (ndpy_parse_integer(value, count) < 0)
        return -1;
    if (*count >= 0)
        return 0;
    PyErr_Format(PyExc_ValueError, "a number of elements cannot be negative: %lld",
                 (long long)*count);
    return -1;
}

static int check_series(series part, const ndpy_array *vector, const char *which) {
    if (series_fits(part, vector))
        return 0;
    PyErr_Format(PyExc_ValueError,
                 "%lld elements from offset %lld at stride %lld do not fit in the %s's %lld",
                 (long long)part.count, (long long)part.offset, (long long)part.stride, which,
                 (long long)vector->view.shape[0]);
    return -1;
}

static PyObject *none_unless_failed(int result) {
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *set_data(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"set_data", 1, 2, {"values", "offset"}};
    ndpy_array *target = (ndpy_array *)self, *source;
    PyObject *values[2];
    int64_t offset = 0;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        parse_optional(values[1], &offset) < 0 || !(source = read_source(values[0], target)))
        return NULL;
    int result = check_series((series){source->view.shape[0], 1, offset}, target, "buffer");
    if (result == 0)
        result = copy_whole(source, target, offset);
    Py_DECREF(source);
    return none_unless_failed(result);
}

static PyObject *copy_at_stride(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "copy_at_stride", 2, 6, {"src", "n", "stride", "src_stride", "offset", "src_offset"}};
    ndpy_array *target = (ndpy_array *)self;
    PyObject *values[6];
    series to = {.stride = 1}, from = {.stride = 1};
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        parse_count(values[1], &to.count) < 0 || parse_optional(values[2], &to.stride) < 0 ||
        parse_optional(values[3], &from.stride) < 0 || parse_optional(values[4], &to.offset) < 0 ||
        parse_optional(values[5], &from.offset) < 0)
        return NULL;
    from.count = to.count;
    if (to.stride == 0 && to.count > 1)
        return PyErr_Format(PyExc_ValueError, "stride 0 would put every element in one place");
    ndpy_array *source = read_source(values[0], target);
    bool failed = !source || check_series(to, target, "buffer") < 0 ||
                  check_series(from, source, "source") < 0 ||
                  copy_series(source, from, target, to) < 0;
    Py_XDECREF(source);
    return failed ? NULL : Py_NewRef(Py_None);
}

/* A tuple with an item for each source; None if `value` is NULL. */
static PyObject *read_setting(PyObject *value, const char *name, Py_ssize_t count) {
    PyObject *items = value ? PySequence_Tuple(value) : Py_NewRef(Py_None);
    if (value && items && PyTuple_GET_SIZE(items) != count)
        Py_SETREF(items, PyErr_Format(PyExc_ValueError, "%zd %s were given for %zd buffers",
                                      PyTuple_GET_SIZE(items), name, count));
    return items;
}

static int parse_setting(PyObject *items, Py_ssize_t index, int64_t *integer) {
    return items == Py_None ? 0 : ndpy_parse_integer(PyTuple_GET_ITEM(items, index), integer);
}

static bool may_share_memory(nd_storage *a, nd_storage *b) {
    return a == b || (nd_storage_is_shared(a) && nd_storage_is_shared(b));
}

/* source[part.offset::part.stride]. It is a copy if an earlier part's store could change it. */
static ndpy_array *take_part(ndpy_array *source, series part, ndpy_array *target, bool is_first) {
    int64_t length = source->view.shape[0];
    if (part.offset < 0 || part.offset > length || part.stride < 1)
        return (ndpy_array *)PyErr_Format(
            PyExc_ValueError,
            "cannot read from offset %lld at stride %lld of %lld elements: an offset lies within "
            "its buffer, and a stride is positive",
            (long long)part.offset, (long long)part.stride, (long long)length);
    if (ndpy_array_check_open(source) < 0 || ndpy_array_check_open(target) < 0)
        return NULL;
    part.count = part.offset == length ? 0 : (length - part.offset - 1) / part.stride + 1;
    int64_t dims[2];
    nd_view view = view_of_series(source, part, dims);
    ndpy_array *taken = ndpy_array_wrap(&view, NDPY_READ_ONLY, Py_None);
    if (taken && !is_first && may_share_memory(view.storage, target->view.storage))
        Py_SETREF(taken, ndpy_array_copy(taken, taken->device, view.dtype, 'C', Py_None));
    return taken;
}

/* A list of vectors. */
static PyObject *read_parts(ndpy_array *target, PyObject *const *sources, Py_ssize_t count,
                            PyObject *offsets, PyObject *strides) {
    PyObject *parts = PyList_New(0);
    for (Py_ssize_t i = 0; parts && i < count; i++) {
        series part = {.stride = 1};
        ndpy_array *source = NULL;
        if (parse_setting(offsets, i, &part.offset) == 0 &&
            parse_setting(strides, i, &part.stride) == 0)
            source = read_source(sources[i], target);
        PyObject *taken = source ? (PyObject *)take_part(source, part, target, i == 0) : NULL;
        if (!taken || PyList_Append(parts, taken) < 0)
            Py_CLEAR(parts);
        Py_XDECREF(taken);
        Py_XDECREF(source);
    }
    return parts;
}

static int store_parts(ndpy_array *target, ndpy_array *const *parts, Py_ssize_t count) {
    int64_t total = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        if (__builtin_add_overflow(total, parts[i]->view.shape[0], &total))
            total = INT64_MAX;
    if (total != target->view.shape[0]) {
        PyErr_Format(PyExc_ValueError,
                     "cannot assign %lld elements to a buffer of %lld; set_data() and view() "
                     "change a part of one",
                     (long long)total, (long long)target->view.shape[0]);
        return -1;
    }
    int64_t offset = 0;
    for (Py_ssize_t i = 0; i < count; offset += parts[i++]->view.shape[0])
        if (copy_whole(parts[i], target, offset) < 0)
            return -1;
    return 0;
}

static PyObject *assign(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"assign", 0, 0, {"offsets", "strides"}};
    ndpy_array *target = (ndpy_array *)self;
    PyObject *values[2];
    if (ndpy_parse(&signature, args + nargs, 0, kwnames, values) < 0 ||
        ndpy_array_check_writable(target) < 0)
        return NULL;
    PyObject *offsets = read_setting(values[0], "offsets", nargs);
    PyObject *strides = offsets ? read_setting(values[1], "strides", nargs) : NULL;
    PyObject *listed = strides ? read_parts(target, args, nargs, offsets, strides) : NULL;
    PyObject *parts = listed ? PyList_AsTuple(listed) : NULL;
    int result =
        parts ? store_parts(target, (ndpy_array **)PySequence_Fast_ITEMS(parts), nargs) : -1;
    Py_XDECREF(parts);
    Py_XDECREF(listed);
    Py_XDECREF(strides);
    Py_XDECREF(offsets);
    return none_unless_failed(result);
}

static bool owns_its_memory(const nd_storage *storage) {
    return !storage->owner || storage->mode == ND_MODE_PINNED || storage->mode == ND_MODE_UNIFIED ||
           storage->mode == ND_MODE_MMAP;
}

/* `spared` is a temporary of the caller's, which may stay on the old storage, or NULL. */
static int check_movable(ndpy_buffer *self, const ndpy_array *spared) {
    if (ndpy_array_check_writable(&self->handle) < 0)
        return -1;
    const nd_storage *storage = self->handle.view.storage;
    const char *obstacle = NULL;
    if (self->underlying)
        obstacle = "it is a view";
    else if (!owns_its_memory(storage))
        obstacle = "its memory is a named file or belongs to another object";
    else if (storage->exports > 0)
        obstacle = "a NumPy array or a memoryview is using its memory";
    else if (storage->handles > 1 + (spared && spared->view.storage == storage))
        obstacle = "a view or an array is using its memory";
    if (obstacle)
        PyErr_Format(PyExc_BufferError, "the buffer cannot grow beyond %lld elements: %s",
                     (long long)self->capacity, obstacle);
    return obstacle ? -1 : 0;
}

static int move_to(ndpy_buffer *self, ndpy_array *larger, const ndpy_array *spared) {
    ndpy_array *handle = &self->handle;
    if (check_movable(self, spared) < 0)
        return -1;
    nd_storage *old = handle->view.storage;
    uint64_t version = old->version;
    int64_t length = handle->view.shape[0], capacity = self->capacity;
    if (capacity >= larger->view.shape[0])
        return 0; /* another thread has seen to it */
    if (copy_whole(handle, larger, 0) < 0 || check_movable(self, spared) < 0 ||
        ndpy_array_check_open(larger) < 0)
        return -1;
    if (self->capacity != capacity || handle->view.shape[0] != length || old->version != version) {
        PyErr_SetString(PyExc_BufferError, "the buffer was changed while it was growing");
        return -1;
    }
    handle->view.storage = larger->view.storage;
    handle->view.offset = 0;
    self->capacity = larger->view.shape[0];
    nd_handle_take(handle->view.storage);
    nd_handle_drop(old);
    return 0;
}

static int grow(ndpy_buffer *self, int64_t capacity, const ndpy_array *spared) {
    if (check_movable(self, spared) < 0)
        return -1;
    const nd_view *view = &self->handle.view;
    ndpy_placement placement = ndpy_placement_like(view->storage);
    placement.scope = nd_member_owner(&self->handle.resource.member);
    ndpy_array *larger = ndpy_vector_allocate(placement, view->dtype, capacity, false);
    int result = larger ? move_to(self, larger, spared) : -1;
    Py_XDECREF(larger);
    return result;
}

static PyObject *reserve(PyObject *object, PyObject *value) {
    ndpy_buffer *self = (ndpy_buffer *)object;
    int64_t capacity;
    if (parse_count(value, &capacity) < 0 || ndpy_array_check_open(&self->handle) < 0)
        return NULL;
    return none_unless_failed(capacity > self->capacity ? grow(self, capacity, NULL) : 0);
}

static int64_t room_in(const ndpy_buffer *self) {
    return self->capacity - self->handle.view.shape[0];
}

static PyObject *can_insert(PyObject *object, PyObject *value) {
    ndpy_buffer *self = (ndpy_buffer *)object;
    int64_t count;
    if (parse_count(value, &count) < 0 || ndpy_array_check_open(&self->handle) < 0)
        return NULL;
    return PyBool_FromLong(!(self->handle.flags & NDPY_READ_ONLY) && count <= room_in(self));
}

/* On return there is room, for as long as the GIL is kept. */
static int make_room(ndpy_buffer *self, int64_t count, const ndpy_array *spared) {
    while (count > room_in(self)) {
        int64_t capacity;
        if (__builtin_add_overflow(
                self->capacity, nd_max(count - room_in(self), nd_max(self->capacity, LEAST_GROWTH)),
                &capacity))
            capacity = INT64_MAX;
        if (grow(self, capacity, spared) < 0)
            return -1;
    }
    return ndpy_array_check_writable(&self->handle);
}

/* `source` is a vector, or NULL for the one element `scalar`. */
static int extend(ndpy_buffer *self, ndpy_array *source, nd_scalar scalar) {
    ndpy_array *handle = &self->handle;
    int64_t count = source ? source->view.shape[0] : 1;
    if (make_room(self, count, source && Py_REFCNT(source) == 1 ? source : NULL) < 0)
        return -1;
    /* The places are taken first, so that threads that append at once get different ones. */
    int64_t start = handle->view.shape[0], dims[2];
    handle->view.shape[0] += count;
    nd_view last = view_of_series(handle, (series){count, 1, start}, dims);
    int result =
        source ? copy_whole(source, handle, start) : ndpy_check(nd_engine_fill(scalar, &last));
    if (result < 0 && handle->view.shape[0] == start + count)
        handle->view.shape[0] = start;
    return result;
}

static PyObject *append(PyObject *self, PyObject *values) {
    ndpy_array *target = (ndpy_array *)self;
    nd_operand_type type;
    nd_scalar scalar = {{0}};
    ndpy_array *source = NULL;
    if (ndpy_scalar_type(values, &type)
            ? ndpy_scalar_from_python(values, target->view.dtype, &scalar) < 0
            : !(source = read_source(values, target)))
        return NULL;
    int result = extend((ndpy_buffer *)self, source, scalar);
    Py_XDECREF(source);
    return none_unless_failed(result);
}

static int vectors_differ(ndpy_array *a, ndpy_array *b) {
    if (a->view.dtype != b->view.dtype || a->view.shape[0] != b->view.shape[0])
        return 1;
    ndpy_array *beside =
        ndpy_import((PyObject *)b, ND_NO_DTYPE, a->device, NDPY_COPY_IF_NEEDED, Py_None);
    PyObject *differs =
        ndpy_chain(ND_OP_NOT_EQUAL, Py_NewRef(a), (PyObject *)beside, NDPY_TEMPORARY);
    if (differs)
        Py_SETREF(differs, ndpy_reduce_all(ND_REDUCE_SUM, ND_BOOL, (ndpy_array *)differs));
    int result = differs ? PyObject_IsTrue(differs) : -1;
    Py_XDECREF(differs);
    return result;
}

static PyObject *content_equals(PyObject *self, PyObject *other) {
    ndpy_array *a = read_vector(self, ND_NO_DTYPE);
    ndpy_array *b = a ? read_vector(other, ND_NO_DTYPE) : NULL;
    int differs = b ? vectors_differ(a, b) : -1;
    Py_XDECREF(a);
    Py_XDECREF(b);
    return differs < 0 ? NULL : PyBool_FromLong(!differs);
}

static PyMethodDef methods[] = {
    NDPY_FUNCTION("set_data", set_data,
                  "set_data($self, /, values, offset=0)\n--\n\n"
                  "Store values from any device, flattened in C order, from `offset` on."),
    NDPY_FUNCTION("assign", assign,
                  "assign($self, /, *buffers, offsets=None, strides=None)\n--\n\n"
                  "Replace all elements with those of `buffers`, one after another.\n\n"
                  "Each gives `buffer[offset::stride]`, and all are read before any is stored."),
    NDPY_FUNCTION("copy_at_stride", copy_at_stride,
                  "copy_at_stride($self, /, src, n, stride=1, src_stride=1, offset=0, "
                  "src_offset=0)\n--\n\n"
                  "Store `src[src_offset + i * src_stride]` at `offset + i * stride`, for each i "
                  "below `n`."),
    {"can_insert", can_insert, METH_O,
     "can_insert($self, n, /)\n--\n\nWhether `n` more elements can be appended without moving."},
    {"reserve", reserve, METH_O,
     "reserve($self, n, /)\n--\n\n"
     "Make the capacity at least `n`. BufferError if that would leave a view or an export behind."},
    {"append", append, METH_O,
     "append($self, values, /)\n--\n\n"
     "Add a number, or many, at the end. The capacity at least doubles when it runs out."},
    {"content_equals", content_equals, METH_O,
     "content_equals($self, other, /)\n--\n\n"
     "Whether `other`, on any device, has the same length, dtype and values."},
    {0},
};

int ndpy_buffer_changes_init(void) {
    return ndpy_add_methods(&ndpy_BufferType, methods);
}
