/* The ways to make a DataBuffer, and the ways between buffers and arrays. A new buffer is first a
 * temporary array, and is then given that array's storage. */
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

int ndpy_check_optional_manager(PyObject *manager) {
    if (!manager)
        return 0;
    return ndpy_parse_manager(manager) ? ndpy_manager_check_accepts((ndpy_manager *)manager) : -1;
}

PyObject *ndpy_buffer_call(PyObject *type, PyObject *const *args, size_t nargsf,
                           PyObject *kwnames) {
    static const ndpy_signature signature = {
        "DataBuffer", 2, 2, {"length", "dtype", "zero", "device", "manager", "mode", "path"}};
    PyObject *values[7];
    int64_t length;
    nd_dtype dtype;
    bool zero;
    if (ndpy_parse(&signature, args, PyVectorcall_NARGS(nargsf), kwnames, values) < 0 ||
        ndpy_parse_integer(values[0], &length) < 0 ||
        ndpy_parse_dtype(values[1], ND_FLOAT64, &dtype) < 0 ||
        ndpy_parse_flag(values[2], true, &zero) < 0 || ndpy_check_optional_manager(values[4]) < 0)
        return NULL;
    PyObject *device = values[3], *manager = values[4], *mode = values[5], *path = values[6];
    ndpy_placement placement = {.mode = path ? ND_MODE_MMAP : ndpy_default_mode,
                                .device = ndpy_creation_device(manager, device)};
    if (!placement.device || ndpy_parse_placement(mode, device, manager, &placement) < 0)
        return NULL;
    if (!path)
        return ndpy_buffer_from(ndpy_vector_allocate(placement, dtype, length, zero), manager);
    if (placement.mode != ND_MODE_MMAP)
        return PyErr_Format(PyExc_ValueError, "a buffer with a path has mode 'mmap', on cpu");
    return ndpy_buffer_on_new_file(path, dtype, length, manager);
}

static ndpy_array *parse_buffer(PyObject *value) {
    if (ndpy_is_buffer(value))
        return ndpy_array_check_open((ndpy_array *)value) < 0 ? NULL : (ndpy_array *)value;
    PyErr_Format(PyExc_TypeError, "expected a DataBuffer, not %s", Py_TYPE(value)->tp_name);
    return NULL;
}

static PyObject *like(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "like", 1, 1, {"buffer", "zero", "device", "manager", "mode"}};
    PyObject *values[5];
    bool zero;
    ndpy_array *model;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_flag(values[1], true, &zero) < 0 || ndpy_check_optional_manager(values[3]) < 0 ||
        !(model = parse_buffer(values[0])))
        return NULL;
    PyObject *device = values[2], *manager = values[3], *mode = values[4];
    ndpy_placement placement = ndpy_placement_like(model->view.storage);
    if (device || manager || mode)
        placement.device = ndpy_import_device(manager, device, values[0]);
    if (!placement.device || ndpy_parse_placement(mode, device, manager, &placement) < 0)
        return NULL;
    return ndpy_buffer_from(
        ndpy_vector_allocate(placement, model->view.dtype, model->view.shape[0], zero),
        manager ? manager : values[0]);
}

static ndpy_array *share_values(PyObject *values, nd_dtype dtype, nd_device *device) {
    ndpy_array *array = ndpy_import(values, dtype, device, NDPY_COPY_NEVER, Py_None);
    if (array && !nd_view_is_c_contiguous(&array->view)) {
        PyErr_SetString(PyExc_ValueError, "copy=False, but a copy cannot be avoided: the "
                                          "values are not C-contiguous");
        Py_CLEAR(array);
    }
    return array;
}

static ndpy_array *copy_values(PyObject *values, nd_dtype dtype, nd_device *device,
                               PyObject *owner) {
    ndpy_array *array = ndpy_import(values, dtype, device, NDPY_COPY_ALWAYS, owner);
    if (array && !nd_view_is_c_contiguous(&array->view))
        Py_SETREF(array, ndpy_array_copy(array, device, array->view.dtype, 'C', owner));
    return array;
}

static ndpy_array *place_values(PyObject *values, nd_dtype dtype, ndpy_placement placement) {
    ndpy_array *source =
        ndpy_import(values, dtype, ndpy_placement_home(placement), NDPY_COPY_IF_NEEDED, Py_None);
    if (!source)
        return NULL;
    const nd_view *from = &source->view;
    ndpy_array *vector = ndpy_vector_allocate(placement, from->dtype, nd_view_size(from), false);
    if (vector) {
        int64_t strides[ND_MAX_RANK];
        nd_strides_dense(from->ndim, from->shape, NULL, nd_dtype_size(from->dtype), strides);
        nd_view to = {vector->view.storage, from->dtype, from->ndim, 0, from->shape, strides};
        vector = ndpy_array_if_ok(vector, nd_engine_copy(from, &to));
    }
    Py_DECREF(source);
    return vector;
}

static PyObject *from_data(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "from_data", 1, 2, {"values", "dtype", "copy", "device", "manager", "mode"}};
    PyObject *values[6];
    nd_dtype dtype;
    bool copy;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_dtype(values[1], ND_NO_DTYPE, &dtype) < 0 ||
        ndpy_parse_flag(values[2], true, &copy) < 0 || ndpy_check_optional_manager(values[4]) < 0)
        return NULL;
    PyObject *data = values[0], *device = values[3], *manager = values[4], *mode = values[5];
    if (mode && !copy)
        return PyErr_Format(PyExc_ValueError, "copy=False, but a mode asks for new memory");
    ndpy_placement placement = {.mode = ndpy_default_mode,
                                .device = ndpy_import_device(manager, device, data)};
    if (!placement.device || ndpy_parse_placement(mode, device, manager, &placement) < 0)
        return NULL;
    ndpy_array *array;
    if (!copy)
        array = share_values(data, dtype, placement.device);
    else if (placement.mode == ND_MODE_PLAIN)
        array = copy_values(data, dtype, placement.device, manager ? manager : Py_None);
    else
        array = place_values(data, dtype, placement);
    return ndpy_buffer_from(array, manager ? manager : data);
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
        ndpy_parse_dtype(values[1], ND_FLOAT64, &dtype) < 0 ||
        ndpy_check_optional_manager(values[4]) < 0)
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
    return ndpy_buffer_from(array, values[4]);
}

bool ndpy_elements_fit(int ndim, const int64_t *shape, const int64_t *strides, int64_t offset,
                       int64_t length) {
    if (offset < 0 || offset > length)
        return false;
    if (nd_shape_size(ndim, shape) == 0)
        return true;
    int64_t low = offset, high = offset;
    for (int axis = 0; axis < ndim; axis++) {
        int64_t span;
        if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &span))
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
    if (!ndpy_elements_fit(shape.ndim, shape.sizes, strides.sizes, offset, length)) {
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

static PyMethodDef buffer_methods[] = {
    NDPY_CLASS_METHOD(
        "from_data", from_data,
        "from_data($type, /, values, dtype=None, *, copy=True, device=None, mode=None, "
        "manager=None)\n--\n\n"
        "A buffer of whatever nd.array takes, flattened in C order.\n\n"
        "With copy=False it shares their memory, or raises ValueError."),
    NDPY_CLASS_METHOD(
        "from_bytes", from_bytes,
        "from_bytes($type, /, obj, dtype, offset=0, length=None, *, manager=None)\n--\n\n"
        "A buffer on `cpu` over the memory of a bytes-like object, without a copy.\n\n"
        "`offset` and `length` count elements."),
    NDPY_CLASS_METHOD(
        "like", like,
        "like($type, /, buffer, *, zero=True, device=None, mode=None, manager=None)\n--\n\n"
        "A new buffer with the length, dtype, device and mode of another."),
    {0},
};

static PyMethodDef array_methods[] = {
    NDPY_CLASS_METHOD("from_buffer", from_buffer,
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
