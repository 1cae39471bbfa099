/* The DataBuffer type: its life, views, facts and elements. Stores go by way of an array. */
#include "python/buffer.h"

#include "python/arguments.h"
#include "python/device.h"
#include "python/dtypes.h"
#include "python/sharing.h"
#include "python/strings.h"

static ndpy_array *handle_of(PyObject *self) {
    return &((ndpy_buffer *)self)->handle;
}

static int64_t length_of(PyObject *self) {
    return handle_of(self)->view.shape[0];
}

static int itemsize_of(PyObject *self) {
    return nd_dtype_size(handle_of(self)->view.dtype);
}

static void drop_storage(ndpy_array *handle) {
    nd_storage *storage = handle->view.storage;
    handle->view.storage = NULL;
    if (storage)
        nd_handle_drop(storage);
}

static void buffer_close(ndpy_resource *self) {
    ndpy_array *handle = (ndpy_array *)self;
    handle->view.storage->stamp = nd_storage_clock();
    drop_storage(handle);
}

static const ndpy_resource_kind buffer_kind = {.close = buffer_close};

ndpy_buffer *ndpy_buffer_on(const ndpy_array *source, int64_t offset, int64_t length,
                            PyObject *owner) {
    ndpy_buffer *buffer = (ndpy_buffer *)ndpy_BufferType.tp_alloc(&ndpy_BufferType, 0);
    if (!buffer)
        return NULL;
    ndpy_array *handle = &buffer->handle;
    if (ndpy_resource_begin(&handle->resource, &buffer_kind, owner) < 0) {
        Py_DECREF(buffer);
        return NULL;
    }
    handle->dims[0] = length;
    handle->dims[1] = nd_dtype_size(source->view.dtype);
    handle->view = (nd_view){.storage = source->view.storage,
                             .dtype = source->view.dtype,
                             .ndim = 1,
                             .offset = offset,
                             .shape = &handle->dims[0],
                             .strides = &handle->dims[1]};
    handle->device = source->device;
    handle->flags = source->flags & NDPY_READ_ONLY;
    buffer->capacity = length;
    nd_handle_take(handle->view.storage);
    return buffer;
}

PyObject *ndpy_buffer_from(ndpy_array *array, PyObject *owner) {
    ndpy_buffer *buffer = NULL;
    if (array && ndpy_array_check_open(array) == 0)
        buffer = ndpy_buffer_on(array, array->view.offset, nd_view_size(&array->view), owner);
    Py_XDECREF(array);
    return (PyObject *)buffer;
}

ndpy_array *ndpy_vector_over(nd_storage *storage, nd_dtype dtype, int64_t length, unsigned flags) {
    int64_t itemsize = nd_dtype_size(dtype);
    nd_view view = {
        .storage = storage, .dtype = dtype, .ndim = 1, .shape = &length, .strides = &itemsize};
    ndpy_array *array = ndpy_array_wrap(&view, flags, Py_None);
    nd_storage_release(storage);
    return array;
}

static void buffer_dealloc(PyObject *object) {
    ndpy_buffer *self = (ndpy_buffer *)object;
    ndpy_resource_end(&self->handle.resource);
    drop_storage(&self->handle);
    if (self->handle.pinned)
        nd_export_end(self->handle.pinned);
    /* In a loop, since views can be nested to any depth. */
    ndpy_buffer *parent = self->underlying;
    while (parent && Py_REFCNT(parent) == 1) {
        ndpy_buffer *next = parent->underlying;
        parent->underlying = NULL;
        Py_DECREF(parent);
        parent = next;
    }
    Py_XDECREF(parent);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *buffer_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    return PyVectorcall_Call((PyObject *)type, args, keywords);
}

static PyObject *buffer_repr(PyObject *self) {
    ndpy_array *handle = handle_of(self);
    PyObject *text = ndpy_resource_describe(&handle->resource);
    const nd_storage *storage = handle->view.storage;
    const char *state = !storage ? "closed" : storage->mode ? ndpy_mode_name(storage) : "";
    if (text)
        Py_SETREF(text, PyUnicode_FromFormat("<%U on %s%s%s>", text, handle->device->name,
                                             state[0] ? ", " : "", state));
    return text;
}

static PyObject *buffer_view(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"view", 0, 2, {"offset", "length"}};
    ndpy_array *handle = handle_of(self);
    PyObject *values[2];
    int64_t offset, length;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_window(values[0], values[1], length_of(self), &offset, &length) < 0 ||
        ndpy_array_check_open(handle) < 0)
        return NULL;
    ndpy_buffer *view =
        ndpy_buffer_on(handle, handle->view.offset + offset * itemsize_of(self), length, self);
    if (view)
        view->underlying = (ndpy_buffer *)Py_NewRef(self);
    return (PyObject *)view;
}

static PyObject *as_array(PyObject *self, PyObject *owner) {
    ndpy_array *handle = handle_of(self);
    if (ndpy_array_check_open(handle) < 0)
        return NULL;
    return (PyObject *)ndpy_array_wrap(&handle->view, handle->flags, owner);
}

static Py_ssize_t buffer_length(PyObject *self) {
    return ndpy_array_check_open(handle_of(self)) < 0 ? -1 : length_of(self);
}

/* `index` counts from the start. */
static PyObject *buffer_item(PyObject *self, Py_ssize_t index) {
    ndpy_array *handle = handle_of(self);
    if (ndpy_array_check_open(handle) < 0)
        return NULL;
    if (index < 0 || index >= length_of(self))
        return PyErr_Format(PyExc_IndexError, "index out of range for a buffer of length %lld",
                            (long long)length_of(self));
    nd_view element = handle->view;
    element.ndim = 0;
    element.offset += index * itemsize_of(self);
    nd_scalar value;
    if (ndpy_check(nd_engine_read(&element, &value)) < 0)
        return NULL;
    return ndpy_scalar_to_python(element.dtype, value);
}

static int check_key(PyObject *key) {
    if (PySlice_Check(key) || (PyIndex_Check(key) && !PyBool_Check(key)))
        return 0;
    PyErr_Format(PyExc_TypeError, "a buffer's index is an integer or a slice, not %s",
                 Py_TYPE(key)->tp_name);
    return -1;
}

static PyObject *buffer_subscript(PyObject *self, PyObject *key) {
    if (check_key(key) < 0)
        return NULL;
    if (PySlice_Check(key)) {
        PyObject *array = as_array(self, self);
        PyObject *slice = array ? PyObject_GetItem(array, key) : NULL;
        Py_XDECREF(array);
        return slice;
    }
    Py_ssize_t index = PyNumber_AsSsize_t(key, PyExc_IndexError);
    if (index == -1 && PyErr_Occurred())
        return NULL;
    return buffer_item(self, index < 0 ? index + length_of(self) : index);
}

static int store(PyObject *self, PyObject *key, PyObject *value) {
    PyObject *array = as_array(self, Py_None);
    bool is_beside = ndpy_is_buffer(value) && handle_of(value)->device == handle_of(self)->device;
    /* An array would read a buffer by way of the host. */
    PyObject *source = !array ? NULL : is_beside ? as_array(value, Py_None) : Py_NewRef(value);
    int result = source ? PyObject_SetItem(array, key, source) : -1;
    Py_XDECREF(source);
    Py_XDECREF(array);
    return result;
}

static int buffer_assign(PyObject *self, PyObject *key, PyObject *value) {
    if (!value) {
        PyErr_SetString(PyExc_TypeError, "cannot delete elements of a buffer");
        return -1;
    }
    return check_key(key) < 0 ? -1 : store(self, key, value);
}

static PyObject *buffer_fill(PyObject *self, PyObject *value) {
    if (store(self, Py_Ellipsis, value) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *buffer_tolist(PyObject *self, PyObject *unused) {
    PyArrayObject *values = ndpy_export(handle_of(self), NDPY_COPY_IF_NEEDED);
    PyObject *list = values ? PyArray_ToList(values) : NULL;
    Py_XDECREF(values);
    return list;
}

static PyObject *get_capacity(PyObject *self, void *unused) {
    return PyLong_FromLongLong(((ndpy_buffer *)self)->capacity);
}

static PyObject *get_mode(PyObject *self, void *unused) {
    ndpy_array *handle = handle_of(self);
    if (ndpy_array_check_open(handle) < 0)
        return NULL;
    return PyUnicode_FromString(ndpy_mode_name(handle->view.storage));
}

static PyObject *get_dtype(PyObject *self, void *unused) {
    return Py_NewRef(ndpy_descr(handle_of(self)->view.dtype));
}

static PyObject *get_itemsize(PyObject *self, void *unused) {
    return PyLong_FromLong(itemsize_of(self));
}

static PyObject *get_nbytes(PyObject *self, void *unused) {
    return PyLong_FromLongLong(length_of(self) * itemsize_of(self));
}

static PyObject *get_offset(PyObject *self, void *unused) {
    return PyLong_FromLongLong(handle_of(self)->view.offset / itemsize_of(self));
}

static PyObject *get_device(PyObject *self, void *unused) {
    return ndpy_device_object(handle_of(self)->device);
}

static PyObject *get_readonly(PyObject *self, void *unused) {
    return PyBool_FromLong(handle_of(self)->flags & NDPY_READ_ONLY);
}

static PyObject *get_storage_id(PyObject *self, void *unused) {
    ndpy_array *handle = handle_of(self);
    return ndpy_array_check_open(handle) < 0 ? NULL : PyLong_FromVoidPtr(handle->view.storage);
}

static PyObject *get_address(PyObject *self, void *unused) {
    ndpy_array *handle = handle_of(self);
    if (ndpy_array_check_open(handle) < 0)
        return NULL;
    nd_storage *storage = handle->view.storage;
    PyObject *address = NULL;
    nd_handle_take(storage);
    if (ndpy_check(nd_export_begin(storage)) == 0) {
        storage->address_taken = true;
        address = PyLong_FromVoidPtr(storage->host ? storage->host + handle->view.offset : NULL);
        nd_export_end(storage);
    }
    nd_handle_drop(storage);
    return address;
}

static PyObject *get_underlying(PyObject *self, void *unused) {
    ndpy_buffer *underlying = ((ndpy_buffer *)self)->underlying;
    return Py_NewRef(underlying ? (PyObject *)underlying : Py_None);
}

static PyObject *get_original(PyObject *self, void *unused) {
    ndpy_buffer *buffer = (ndpy_buffer *)self;
    while (buffer->underlying)
        buffer = buffer->underlying;
    return Py_NewRef(buffer);
}

static PyMethodDef methods[] = {
    NDPY_FUNCTION("view", buffer_view,
                  "view($self, /, offset=0, length=None)\n--\n\n"
                  "A buffer on `length` of these elements, by default all from `offset` on."),
    {"fill", buffer_fill, METH_O, "fill($self, value, /)\n--\n\nSet every element to `value`."},
    {"tolist", buffer_tolist, METH_NOARGS,
     "tolist($self, /)\n--\n\nThe elements as a list of Python numbers."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"dtype", get_dtype, NULL, "The type of its elements.", NULL},
    {"itemsize", get_itemsize, NULL, "The bytes of one element.", NULL},
    {"nbytes", get_nbytes, NULL, "The bytes of all its elements.", NULL},
    {"capacity", get_capacity, NULL, "How long it can grow without moving.", NULL},
    {"mode", get_mode, NULL,
     "Its kind of memory: \"host\", \"pinned\", \"device\", \"unified\" or \"mmap\".", NULL},
    {"offset", get_offset, NULL, "How many elements into its storage it begins.", NULL},
    {"device", get_device, NULL, "The device that holds it.", NULL},
    {"readonly", get_readonly, NULL, "Whether writing to it is refused.", NULL},
    {"storage_id", get_storage_id, NULL, "The same number for all views of one storage.", NULL},
    {"address", get_address, NULL,
     "The host address of its first element.\n\n"
     "Once this has been read, operations on the storage are no longer fused.",
     NULL},
    {"underlying", get_underlying, NULL, "The buffer that it is a view of, or None.", NULL},
    {"original", get_original, NULL, "The first buffer in its chain of views.", NULL},
    {0},
};

static PySequenceMethods as_sequence = {.sq_length = buffer_length, .sq_item = buffer_item};
static PyMappingMethods as_mapping = {buffer_length, buffer_subscript, buffer_assign};

PyTypeObject ndpy_BufferType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres.DataBuffer",
    .tp_doc = "DataBuffer(length, dtype, *, zero=True, device=None, mode=None, path=None, "
              "manager=None)\n--\n\n"
              "Flat typed storage. Lengths, offsets and strides count elements.\n\n"
              "An integer index gives a Python number, and a slice gives an NDArray view.\n"
              "`mode` is \"host\", \"pinned\", \"device\", \"unified\" or \"mmap\"; the last "
              "maps a\nnew file at `path`, or else a temporary one.",
    .tp_basicsize = sizeof(ndpy_buffer),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_base = &ndpy_ResourceType,
    .tp_new = buffer_new,
    .tp_vectorcall = ndpy_buffer_call,
    .tp_dealloc = buffer_dealloc,
    .tp_repr = buffer_repr,
    .tp_hash = PyObject_HashNotImplemented,
    .tp_as_sequence = &as_sequence,
    .tp_as_mapping = &as_mapping,
    .tp_as_buffer = &ndpy_array_buffer_procs,
    .tp_methods = methods,
    .tp_getset = attributes,
};

int ndpy_buffer_init(PyObject *module) {
    if (PyModule_AddType(module, &ndpy_BufferType) < 0 || ndpy_buffer_creation_init() < 0 ||
        ndpy_buffer_modes_init() < 0 || ndpy_buffer_files_init() < 0 ||
        ndpy_buffer_pointers_init() < 0 || ndpy_buffer_changes_init() < 0)
        return -1;
    return ndpy_strings_init(module);
}
