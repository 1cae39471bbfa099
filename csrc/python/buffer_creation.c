/* The ways to make a DataBuffer, and the ways between buffers and arrays. A new buffer is first an
 * array that the root owns, and is then given that array's storage. */
#include "engine/devices.h"
#include "python/arguments.h"
#include "python/buffer.h"
#include "python/dtypes.h"
#include "python/manager.h"
#include "python/sharing.h"

int ndpy_parse_window(PyObject *offset_value, PyObject *length_value, int64_t available,
                      int64_t *offset, int64_t *length) {
    *offset = 0;
    if (offset_value && ndpy_parse_integer(offset_value, offset) < 0)
        return -1;
    *length = nd_max(available - *offset, 0);
    if (length_value && ndpy_parse_integer(length_value, length) < 0)
        return -1;
    if (*offset >= 0 && *offset <= available && *length >= 0 && *length <= available - *offset)
        return 0;
    PyErr_Format(PyExc_ValueError, "offset %lld and length %lld do not fit in %lld elements",
                 (long long)*offset, (long long)*length, (long long)available);
    return -1;
}

/* Takes over the reference to `array`, which is C-contiguous, or NULL after a failure. */
static PyObject *buffer_from(ndpy_array *array, PyObject *manager) {
    ndpy_buffer *buffer = NULL;
    if (array && ndpy_array_check_open(array) == 0)
        buffer = ndpy_buffer_on(array, array->view.offset, nd_view_size(&array->view), manager);
    Py_XDECREF(array);
    return (PyObject *)buffer;
}

/* `manager` is optional. Checked before any work is done for it. */
static int check_manager(PyObject *manager) {
    if (!manager)
        return 0;
    return ndpy_parse_manager(manager) ? ndpy_manager_check_accepts((ndpy_manager *)manager) : -1;
}

static PyObject *allocate(int64_t length, nd_dtype dtype, bool zero, nd_device *device,
                          PyObject *manager) {
    ndpy_array *array = ndpy_array_new(device, dtype, 1, &length, NULL, Py_None);
    if (!array)
        return NULL;
    nd_storage *storage = array->view.storage;
    nd_storage_retain(storage);
    nd_status status = nd_engine_allocate(storage);
    nd_storage_release(storage);
    if (status == ND_OK && zero)
        status = nd_engine_fill((nd_scalar){{0}}, &array->view);
    return buffer_from(ndpy_array_if_ok(array, status), manager);
}

PyObject *ndpy_buffer_call(PyObject *type, PyObject *const *args, size_t nargsf,
                           PyObject *kwnames) {
    static const ndpy_signature signature = {
        "DataBuffer", 2, 2, {"length", "dtype", "zero", "device", "manager"}};
    PyObject *values[5];
    int64_t length;
    nd_dtype dtype;
    bool zero;
    if (ndpy_parse(&signature, args, PyVectorcall_NARGS(nargsf), kwnames, values) < 0 ||
        ndpy_parse_integer(values[0], &length) < 0 ||
        ndpy_parse_dtype(values[1], ND_FLOAT64, &dtype) < 0 ||
        ndpy_parse_flag(values[2], true, &zero) < 0 || check_manager(values[4]) < 0)
        return NULL;
    nd_device *device = ndpy_creation_device(values[4], values[3]);
    return device ? allocate(length, dtype, zero, device, values[4]) : NULL;
}

static ndpy_array *parse_buffer(PyObject *value) {
    if (ndpy_is_buffer(value))
        return ndpy_array_check_open((ndpy_array *)value) < 0 ? NULL : (ndpy_array *)value;
    PyErr_Format(PyExc_TypeError, "expected a DataBuffer, not %s", Py_TYPE(value)->tp_name);
    return NULL;
}

static PyObject *like(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"like", 1, 1, {"buffer", "zero", "device", "manager"}};
    PyObject *values[4];
    bool zero;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_flag(values[1], true, &zero) < 0 || check_manager(values[3]) < 0)
        return NULL;
    ndpy_array *model = parse_buffer(values[0]);
    nd_device *device = model ? ndpy_import_device(values[3], values[2], values[0]) : NULL;
    if (!device)
        return NULL;
    return allocate(model->view.shape[0], model->view.dtype, zero, device,
                    values[3] ? values[3] : values[0]);
}

static PyObject *from_data(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "from_data", 1, 2, {"values", "dtype", "copy", "device", "manager"}};
    PyObject *values[5];
    nd_dtype dtype;
    bool copy;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_dtype(values[1], ND_NO_DTYPE, &dtype) < 0 ||
        ndpy_parse_flag(values[2], true, &copy) < 0 || check_manager(values[4]) < 0)
        return NULL;
    nd_device *device = ndpy_import_device(values[4], values[3], values[0]);
    if (!device)
        return NULL;
    ndpy_array *array =
        ndpy_import(values[0], dtype, device, copy ? NDPY_COPY_ALWAYS : NDPY_COPY_NEVER, Py_None);
    if (array && !nd_view_is_c_contiguous(&array->view)) {
        if (!copy)
            PyErr_SetString(PyExc_ValueError, "copy=False, but a copy cannot be avoided: the "
                                              "values are not C-contiguous");
        Py_SETREF(array,
                  copy ? ndpy_array_copy(array, device, array->view.dtype, 'C', Py_None) : NULL);
    }
    return buffer_from(array, values[4] ? values[4] : values[0]);
}

/* A NumPy array on some elements of a memoryview. */
static PyObject *read_bytes(PyObject *bytes, nd_dtype dtype, PyObject *offset_value,
                            PyObject *length_value) {
    Py_ssize_t nbytes = PyMemoryView_GET_BUFFER(bytes)->len;
    int itemsize = nd_dtype_size(dtype);
    int64_t offset, length;
    if (!length_value && nbytes % itemsize != 0)
        return PyErr_Format(PyExc_ValueError, "%zd bytes are no whole number of %s elements",
                            nbytes, nd_dtypes[dtype].name);
    if (ndpy_parse_window(offset_value, length_value, nbytes / itemsize, &offset, &length) < 0)
        return NULL;
    PyArray_Descr *descr = (PyArray_Descr *)Py_NewRef(ndpy_descr(dtype));
    return PyArray_FromBuffer(bytes, descr, length, offset * itemsize);
}

static PyObject *from_bytes(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "from_bytes", 2, 4, {"obj", "dtype", "offset", "length", "manager"}};
    PyObject *values[5];
    nd_dtype dtype;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_dtype(values[1], ND_FLOAT64, &dtype) < 0 || check_manager(values[4]) < 0)
        return NULL;
    PyObject *bytes = PyMemoryView_FromObject(values[0]);
    PyObject *host = bytes ? read_bytes(bytes, dtype, values[2], values[3]) : NULL;
    ndpy_array *array = NULL;
    if (host && !PyArray_ISALIGNED((PyArrayObject *)host))
        PyErr_Format(PyExc_ValueError,
                     "the bytes are not aligned for %s: copy them, with "
                     "DataBuffer.from_data(np.frombuffer(...))",
                     nd_dtypes[dtype].name);
    else if (host)
        array = ndpy_import(host, dtype, nd_device_cpu(), NDPY_COPY_NEVER, Py_None);
    Py_XDECREF(host);
    Py_XDECREF(bytes);
    return buffer_from(array, values[4]);
}

/* Whether the elements lie in [0, length). All counts are of elements, and may be anything. */
static bool fits(const nd_shape *shape, const int64_t *strides, int64_t offset, int64_t length) {
    if (offset < 0 || offset > length)
        return false;
    if (nd_shape_size(shape->ndim, shape->sizes) == 0)
        return true;
    int64_t low = offset, high = offset;
    for (int axis = 0; axis < shape->ndim; axis++) {
        int64_t span;
        if (__builtin_mul_overflow(shape->sizes[axis] - 1, strides[axis], &span))
            return false;
        int64_t *end = span < 0 ? &low : &high;
        if (__builtin_add_overflow(*end, span, end))
            return false;
    }
    return low >= 0 && high < length;
}

static int parse_strides(PyObject *value, const nd_shape *shape, nd_shape *strides) {
    strides->ndim = shape->ndim;
    if (!value)
        nd_strides_dense(shape->ndim, shape->sizes, NULL, 1, strides->sizes);
    else if (ndpy_parse_shape(value, strides) < 0)
        return -1;
    if (strides->ndim == shape->ndim)
        return 0;
    PyErr_Format(PyExc_ValueError, "%d strides were given for %d axes", strides->ndim, shape->ndim);
    return -1;
}

static PyObject *from_buffer(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "from_buffer", 2, 4, {"buffer", "shape", "strides", "offset"}};
    PyObject *values[4];
    nd_shape shape, strides;
    int64_t offset = 0, nbytes;
    ndpy_array *source;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 || !(source = parse_buffer(values[0])) ||
        ndpy_parse_shape(values[1], &shape) < 0 ||
        ndpy_check(nd_shape_bytes(shape.ndim, shape.sizes, source->view.dtype, &nbytes)) < 0 ||
        parse_strides(values[2], &shape, &strides) < 0 ||
        (values[3] && ndpy_parse_integer(values[3], &offset) < 0) ||
        ndpy_array_check_open(source) < 0)
        return NULL;
    int64_t length = source->view.shape[0], itemsize = nd_dtype_size(source->view.dtype);
    if (!fits(&shape, strides.sizes, offset, length)) {
        char shape_text[ND_SHAPE_TEXT], strides_text[ND_SHAPE_TEXT];
        return PyErr_Format(PyExc_ValueError,
                            "shape %s with strides %s and offset %lld reaches outside a buffer of "
                            "length %lld (strides and offsets count elements)",
                            nd_shape_text(shape.ndim, shape.sizes, shape_text),
                            nd_shape_text(shape.ndim, strides.sizes, strides_text),
                            (long long)offset, (long long)length);
    }
    /* A stride that is never taken has passed unchecked, and might overflow as bytes. */
    for (int axis = 0; axis < shape.ndim; axis++) {
        int64_t stride = strides.sizes[axis];
        strides.sizes[axis] = (stride > length || stride < -length ? 1 : stride) * itemsize;
    }
    nd_view view = source->view;
    view.ndim = shape.ndim;
    view.shape = shape.sizes;
    view.strides = strides.sizes;
    view.offset += offset * itemsize;
    nd_region region = nd_view_region(&view);
    unsigned flags = source->flags | (nd_region_may_repeat(&region) ? NDPY_READ_ONLY : 0);
    return (PyObject *)ndpy_array_wrap(&view, flags, values[0]);
}

static PyObject *get_buffer(PyObject *self, void *unused) {
    ndpy_array *array = (ndpy_array *)self;
    if (ndpy_array_check_open(array) < 0)
        return NULL;
    nd_region region = nd_view_region(&array->view);
    nd_extent extent = nd_view_size(&array->view) ? nd_region_extent(&region) : (nd_extent){0, 0};
    return (PyObject *)ndpy_buffer_on(array, extent.low,
                                      (extent.high - extent.low) / region.itemsize, self);
}

#define CLASS_METHOD(name, function, doc)                                                          \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS | METH_CLASS, \
            doc                                                                                    \
    }

static PyMethodDef buffer_methods[] = {
    CLASS_METHOD(
        "from_data", from_data,
        "from_data($type, /, values, dtype=None, *, copy=True, device=None, manager=None)\n--\n\n"
        "A buffer of whatever nd.array takes, flattened in C order.\n\n"
        "With copy=False it shares their memory, or raises ValueError."),
    CLASS_METHOD("from_bytes", from_bytes,
                 "from_bytes($type, /, obj, dtype, offset=0, length=None, *, manager=None)\n--\n\n"
                 "A buffer on `cpu` over the memory of a bytes-like object, without a copy.\n\n"
                 "`offset` and `length` count elements."),
    CLASS_METHOD("like", like,
                 "like($type, /, buffer, *, zero=True, device=None, manager=None)\n--\n\n"
                 "A new buffer with the length, dtype and device of another."),
    {0},
};

static PyMethodDef array_methods[] = {
    CLASS_METHOD("from_buffer", from_buffer,
                 "from_buffer($type, /, buffer, shape, strides=None, offset=0)\n--\n\n"
                 "An array on the memory of a DataBuffer.\n\n"
                 "`strides` and `offset` count elements. The array is read-only if an\n"
                 "element may appear in it twice."),
    {0},
};

static PyGetSetDef array_attributes[] = {
    {"buffer", get_buffer, NULL,
     "A DataBuffer on its memory, from its lowest element to its highest.", NULL},
    {0},
};

int ndpy_buffer_creation_init(void) {
    if (ndpy_add_methods(&ndpy_BufferType, buffer_methods) < 0 ||
        ndpy_add_methods(&ndpy_ArrayType, array_methods) < 0)
        return -1;
    return ndpy_add_attributes(&ndpy_ArrayType, array_attributes);
}
