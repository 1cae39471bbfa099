/* Arrays and buffers as NumPy sees them: the buffer protocol, __array__ and to_numpy.
 *
 * An export cannot be revoked, so it is an object of its own, which holds the storage and not the
 * array. It is the base of the NumPy array or memoryview, and ends when it is deallocated. Every
 * `ndpy_array` in this file may also be the handle of a DataBuffer. */
#include "engine/devices.h"
#include "model/trace.h"
#include "python/arguments.h"
#include "python/buffer.h"
#include "python/dtypes.h"
#include "python/sharing.h"

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "shapes pass to and from NumPy as they are");

typedef struct {
    PyObject_VAR_HEAD
    nd_storage *storage;
    char *data;
    nd_dtype dtype;
    bool read_only;
    int ndim;
    Py_ssize_t dims[]; /* the shape, then the strides */
} export_object;

static PyTypeObject ExportType;

static const char *const formats[ND_DTYPE_COUNT] = {
    [ND_BOOL] = "?",
    [ND_INT8] = "b",
    [ND_INT16] = "h",
    [ND_INT32] = "i",
    [ND_INT64] = sizeof(long) == 8 ? "l" : "q",
    [ND_UINT8] = "B",
    [ND_UINT16] = "H",
    [ND_UINT32] = "I",
    [ND_UINT64] = sizeof(long) == 8 ? "L" : "Q",
    [ND_FLOAT16] = "e",
    [ND_FLOAT32] = "f",
    [ND_FLOAT64] = "d",
    [ND_COMPLEX64] = "Zf",
    [ND_COMPLEX128] = "Zd",
};

static export_object *begin_export(ndpy_array *array) {
    static _Alignas(16) char no_memory[16];
    const nd_view *view = &array->view;
    if (ndpy_array_check_open(array) < 0)
        return NULL;
    export_object *export = PyObject_NewVar(export_object, &ExportType, 2 * view->ndim);
    if (!export)
        return NULL;
    export->storage = NULL;
    export->dtype = view->dtype;
    export->read_only = array->flags & NDPY_READ_ONLY;
    export->ndim = view->ndim;
    memcpy(export->dims, view->shape, view->ndim * sizeof(int64_t));
    memcpy(export->dims + view->ndim, view->strides, view->ndim * sizeof(int64_t));

    nd_storage *storage = view->storage;
    bool is_empty = nd_view_size(view) == 0;
    nd_handle_take(storage);
    if (ndpy_check(nd_export_begin(storage)) == 0) {
        export->storage = storage;
        export->data = is_empty ? no_memory : storage->host + view->offset;
    } else {
        Py_CLEAR(export);
    }
    nd_handle_drop(storage);
    return export;
}

static void export_dealloc(PyObject *self) {
    nd_storage *storage = ((export_object *)self)->storage;
    PyObject_Free(self);
    if (storage)
        nd_export_end(storage);
}

static bool asks_for(int flags, int request) {
    return (flags & request) == request;
}

static const char *obstacle_to_request(const Py_buffer *buffer, int flags) {
    if (asks_for(flags, PyBUF_WRITABLE) && buffer->readonly)
        return "the array is read-only";
    if ((asks_for(flags, PyBUF_C_CONTIGUOUS) || !asks_for(flags, PyBUF_STRIDES)) &&
        !PyBuffer_IsContiguous(buffer, 'C'))
        return "the array is not C-contiguous";
    if (asks_for(flags, PyBUF_F_CONTIGUOUS) && !PyBuffer_IsContiguous(buffer, 'F'))
        return "the array is not Fortran-contiguous";
    if (asks_for(flags, PyBUF_ANY_CONTIGUOUS) && !PyBuffer_IsContiguous(buffer, 'A'))
        return "the array is not contiguous";
    if (asks_for(flags, PyBUF_FORMAT) && !buffer->format)
        return "the buffer protocol has no format for bfloat16: use np.asarray";
    return NULL;
}

static int export_get_buffer(PyObject *self, Py_buffer *buffer, int flags) {
    export_object *export = (export_object *)self;
    int itemsize = nd_dtype_size(export->dtype);
    *buffer = (Py_buffer){
        .buf = export->data,
        .len = nd_shape_size(export->ndim, (int64_t *)export->dims) * itemsize,
        .itemsize = itemsize,
        .readonly = export->read_only,
        .ndim = export->ndim,
        .format = (char *)formats[export->dtype],
        .shape = export->ndim ? export->dims : NULL,
        .strides = export->ndim ? export->dims + export->ndim : NULL,
    };
    const char *obstacle = obstacle_to_request(buffer, flags);
    if (obstacle) {
        PyErr_SetString(PyExc_BufferError, obstacle);
        return -1;
    }
    if (!asks_for(flags, PyBUF_FORMAT))
        buffer->format = NULL;
    if (!asks_for(flags, PyBUF_STRIDES))
        buffer->strides = NULL;
    if (!asks_for(flags, PyBUF_ND)) {
        buffer->ndim = 1;
        buffer->shape = NULL;
    }
    buffer->obj = Py_NewRef(self);
    return 0;
}

static PyBufferProcs export_buffer_procs = {.bf_getbuffer = export_get_buffer};

static PyTypeObject ExportType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._core.Export",
    .tp_doc = "Keeps the memory of an ndres array valid for as long as it lives.",
    .tp_basicsize = sizeof(export_object),
    .tp_itemsize = sizeof(Py_ssize_t),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = export_dealloc,
    .tp_as_buffer = &export_buffer_procs,
};

nd_storage *ndpy_exported_storage(PyObject *base) {
    if (Py_IS_TYPE(base, &ExportType))
        return ((export_object *)base)->storage;
    return ndpy_view_of(base) ? ((ndpy_array *)base)->pinned : NULL;
}

/* NumPy asks for a buffer first and, on any failure, goes on to __array__ without a word. What a
 * signal handler raised in the first request would be lost, so the second raises it again. */
static _Thread_local struct {
    const ndpy_array *array;
    PyObject *type, *value;
} interrupted;

static void forget_interrupt(void) {
    interrupted.array = NULL;
    Py_CLEAR(interrupted.type);
    Py_CLEAR(interrupted.value);
}

static void remember_interrupt(const ndpy_array *array) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    forget_interrupt();
    interrupted.array = array;
    interrupted.type = Py_XNewRef(type);
    interrupted.value = Py_XNewRef(value);
    PyErr_Restore(type, value, traceback);
}

/* np.ndarray(shape, buffer=x) asks like this. It releases the buffer at once, and keeps only x. */
static bool outlives_its_request(int flags) {
    return asks_for(flags, PyBUF_ANY_CONTIGUOUS) && !asks_for(flags, PyBUF_FORMAT);
}

static int pin(ndpy_array *array, nd_storage *storage) {
    if (ndpy_check(nd_export_begin(storage)) < 0)
        return -1;
    if (array->pinned)
        nd_export_end(storage);
    array->pinned = storage;
    return 0;
}

/* A mapping slows the device, so it has to be asked for: by copy=False, or by the mode. */
static bool exports_unasked(const ndpy_array *array) {
    return array->device->is_host || array->view.storage->mode == ND_MODE_UNIFIED;
}

/* NumPy takes any buffer to be the array's own memory, so a download would pass for one under
 * copy=False. */
static int array_get_buffer(PyObject *self, Py_buffer *buffer, int flags) {
    ndpy_array *array = (ndpy_array *)self;
    buffer->obj = NULL;
    forget_interrupt();
    if (ndpy_array_check_open(array) < 0)
        return -1;
    if (!exports_unasked(array)) {
        PyErr_Format(PyExc_BufferError,
                     "memory on %s has no buffer interface: use np.asarray or to_numpy()",
                     array->device->name);
        return -1;
    }
    uint64_t interrupts = ndpy_interrupts;
    export_object *export = begin_export(array);
    if (!export) {
        if (interrupts != ndpy_interrupts)
            remember_interrupt(array);
        return -1;
    }
    int result = export_get_buffer((PyObject *)export, buffer, flags);
    if (result == 0 && outlives_its_request(flags) && (result = pin(array, export->storage)) < 0)
        PyBuffer_Release(buffer);
    Py_DECREF(export);
    return result;
}

/* Never called, since the buffer names the export. Without it, np.frombuffer would take the memory
 * to be safe for as long as the array lives. */
static void array_release_buffer(PyObject *self, Py_buffer *buffer) {}

PyBufferProcs ndpy_array_buffer_procs = {array_get_buffer, array_release_buffer};

static PyArrayObject *new_numpy(nd_dtype dtype, int ndim, const void *shape, const void *strides,
                                void *data, int flags) {
    PyArray_Descr *descr = (PyArray_Descr *)Py_NewRef(ndpy_descr(dtype));
    return (PyArrayObject *)PyArray_NewFromDescr(&PyArray_Type, descr, ndim, shape, strides, data,
                                                 flags, NULL);
}

static PyArrayObject *share_with_numpy(ndpy_array *array) {
    export_object *export = begin_export(array);
    if (!export)
        return NULL;
    PyArrayObject *result =
        new_numpy(export->dtype, export->ndim, export->dims, export->dims + export->ndim,
                  export->data, export->read_only ? 0 : NPY_ARRAY_WRITEABLE);
    if (!result)
        Py_DECREF(export);
    else if (PyArray_SetBaseObject(result, (PyObject *)export) < 0)
        Py_CLEAR(result);
    return result;
}

PyArrayObject *ndpy_download(const nd_view *view) {
    ND_BECAUSE(ND_WHY_READ);
    int order[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK];
    ndpy_order_like(view, 'K', order);
    nd_strides_dense(view->ndim, view->shape, order, nd_dtype_size(view->dtype), strides);
    PyArrayObject *result = new_numpy(view->dtype, view->ndim, view->shape, strides, NULL, 0);
    if (!result || nd_view_size(view) == 0)
        return result;
    /* The reference held here makes the target shared, so the copy is not left pending. */
    nd_held target;
    if (ndpy_hold_numpy(result, nd_device_cpu(), &target) < 0) {
        Py_DECREF(result);
        return NULL;
    }
    if (ndpy_check(nd_engine_copy(view, &target.view)) < 0)
        Py_CLEAR(result);
    nd_held_drop(&target);
    return result;
}

PyArrayObject *ndpy_export(ndpy_array *array, ndpy_copy_mode copy) {
    if (ndpy_array_check_open(array) < 0)
        return NULL;
    nd_device *device = array->device;
    if (copy == NDPY_COPY_NEVER && !nd_storage_is_addressable(array->view.storage)) {
        bool lent = array->view.storage->cl_exports > 0;
        PyErr_Format(PyExc_ValueError, "copy=False, but a copy cannot be avoided: %s %s",
                     device->name,
                     lent ? "shares this memory with PyOpenCL" : "has memory of its own");
        return NULL;
    }
    if (copy == NDPY_COPY_NEVER || (copy == NDPY_COPY_IF_NEEDED && exports_unasked(array)))
        return share_with_numpy(array);
    PyArrayObject *result = ndpy_download(&array->view);
    /* The caller may think that it has a view, and a write to this would be lost. */
    if (result && copy == NDPY_COPY_IF_NEEDED)
        PyArray_CLEARFLAGS(result, NPY_ARRAY_WRITEABLE);
    return result;
}

/* Takes over the reference to `descr`. */
static PyObject *export_as(ndpy_array *array, PyArray_Descr *descr, ndpy_copy_mode copy) {
    if (copy == NDPY_COPY_NEVER) {
        Py_DECREF(descr);
        return PyErr_Format(PyExc_ValueError,
                            "copy=False, but a copy cannot be avoided: dtypes differ");
    }
    PyArrayObject *plain = ndpy_export(array, NDPY_COPY_IF_NEEDED);
    PyObject *result = plain ? PyObject_CallMethod((PyObject *)plain, "astype", "O", descr) : NULL;
    Py_XDECREF(plain);
    Py_DECREF(descr);
    return result;
}

static PyObject *array_array(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"__array__", 0, 2, {"dtype", "copy"}};
    ndpy_array *array = (ndpy_array *)self;
    if (interrupted.array == array) {
        PyErr_SetObject(interrupted.type, interrupted.value);
        forget_interrupt();
        return NULL;
    }
    PyObject *values[2];
    ndpy_copy_mode copy;
    PyArray_Descr *descr = NULL;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_copy(values[1], &copy) < 0 ||
        (values[0] && !PyArray_DescrConverter(values[0], &descr)))
        return NULL;
    if (descr && !PyArray_EquivTypes(descr, ndpy_descr(array->view.dtype)))
        return export_as(array, descr, copy);
    Py_XDECREF(descr);
    return (PyObject *)ndpy_export(array, copy);
}

static PyObject *array_to_numpy(PyObject *self, PyObject *unused) {
    return (PyObject *)ndpy_export((ndpy_array *)self, NDPY_COPY_ALWAYS);
}

PyMethodDef ndpy_export_methods[] = {
    NDPY_FUNCTION("__array__", array_array,
                  "__array__($self, /, dtype=None, copy=None)\n--\n\n"
                  "A NumPy array: a view on `cpu`, and a read-only copy on other devices.\n\n"
                  "copy=False also gives a view on a unified OpenCL device."),
    {"to_numpy", array_to_numpy, METH_NOARGS,
     "to_numpy($self, /)\n--\n\nA writable NumPy array with a copy of the values."},
    {0},
};

int ndpy_export_init(void) {
    if (PyType_Ready(&ExportType) < 0 || ndpy_add_methods(&ndpy_ArrayType, ndpy_export_methods) < 0)
        return -1;
    return ndpy_add_methods(&ndpy_BufferType, ndpy_export_methods);
}
