/* _Program, a user's kernel that is built for one device, and _ClExport, which lends a cl_mem.
 *
 * ndres/_kernels.py checks a call against the signature. Here it is only made sure that ndres's own
 * state is safe from the call. */
#include "python/profile.h"

#include "engine/custom.h"
#include "python/arguments.h"
#include "python/buffer.h"
#include "python/composing.h"
#include "python/device.h"
#include "python/dtypes.h"

typedef struct {
    PyObject_HEAD
    nd_ocl_custom custom;
    PyObject *name;
    char *roles; /* for each parameter: 'r'ead, 'w'ritten, 'l'ocal or 'v'alue */
    PyObject *parameters;
} program;

static int read_signature(program *self) {
    int count = self->custom.parameter_count;
    if (!(self->roles = PyMem_Malloc(count + 1)))
        return PyErr_NoMemory(), -1;
    if (!(self->parameters = PyList_New(0)))
        return -1;
    for (int i = 0; i < count; i++) {
        nd_ocl_parameter found;
        if (ndpy_check(nd_ocl_custom_parameter(&self->custom, i, &found)) < 0)
            return -1;
        if (strcmp(found.space, "private") == 0)
            self->roles[i] = 'v';
        else if (strcmp(found.space, "local") == 0)
            self->roles[i] = 'l';
        else
            self->roles[i] = found.is_const ? 'r' : 'w';
        PyObject *facts = Py_BuildValue("sssN", found.name, found.type, found.space,
                                        PyBool_FromLong(found.is_const));
        int result = facts ? PyList_Append(self->parameters, facts) : -1;
        Py_XDECREF(facts);
        if (result < 0)
            return -1;
    }
    return 0;
}

static int build(program *self, nd_device *device, const char *source, const char *options) {
    const char *name = PyUnicode_AsUTF8(self->name);
    if (!name)
        return -1;
    nd_text log = {0};
    nd_status status = nd_ocl_custom_build(device, source, name, options, &self->custom, &log);
    if (status == ND_ERR_DEVICE && log.length > 0) /* which may be longer than a message */
        PyErr_Format(ndpy_DeviceError, "%s:\n%s", nd_message(), log.data);
    else
        ndpy_check(status);
    nd_text_free(&log);
    return status == ND_OK ? read_signature(self) : -1;
}

static PyObject *program_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    const char *source, *options;
    PyObject *name, *place;
    if (!PyArg_ParseTuple(args, "sUsO", &source, &name, &options, &place))
        return NULL;
    nd_device *device = ndpy_parse_device(place);
    if (!device)
        return NULL;
    if (device->is_host)
        return PyErr_Format(ndpy_DeviceError,
                            "the kernel %R is OpenCL C, which the cpu device cannot run: put its "
                            "arrays on \"opencl\", where a driver such as PoCL can use the CPU",
                            name);
    program *self = (program *)type->tp_alloc(type, 0);
    if (self)
        self->name = Py_NewRef(name);
    if (self && build(self, device, source, options) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void program_dealloc(PyObject *object) {
    program *self = (program *)object;
    nd_ocl_custom_release(&self->custom);
    Py_XDECREF(self->name);
    Py_XDECREF(self->parameters);
    PyMem_Free(self->roles);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *program_describe(PyObject *object, PyObject *unused) {
    program *self = (program *)object;
    const nd_ocl_custom *custom = &self->custom;
    return Py_BuildValue("NLNL", PyList_AsTuple(self->parameters), (long long)custom->max_group,
                         ndpy_tuple_of(3, custom->required_group),
                         (long long)custom->local_bytes_free);
}

static int parse_range(PyObject *global, PyObject *local, nd_ocl_range *range) {
    nd_shape items;
    nd_shape group = {0};
    if (ndpy_parse_shape(global, &items) < 0 ||
        (local != Py_None && ndpy_parse_shape(local, &group) < 0))
        return -1;
    bool valid = items.ndim >= 1 && items.ndim <= 3;
    *range = (nd_ocl_range){.ndim = items.ndim};
    for (int axis = 0; valid && axis < items.ndim; axis++) {
        valid = items.sizes[axis] > 0 && group.sizes[axis] >= 0;
        range->global[axis] = items.sizes[axis];
        range->local[axis] = group.sizes[axis];
    }
    if (!valid)
        PyErr_SetString(PyExc_ValueError, "a global size is one to three positive numbers");
    return valid ? 0 : -1;
}

/* Takes a handle on an array's storage. Runs no user code unless it fails. */
static int read_input(const program *self, char role, PyObject *value, nd_custom_input *input) {
    const nd_view *view = ndpy_view_of(value);
    if (role == 'v' && PyBytes_Check(value)) {
        input->value = PyBytes_AS_STRING(value);
        input->bytes = PyBytes_GET_SIZE(value);
        return 0;
    }
    if (role == 'l' && PyLong_CheckExact(value)) {
        input->bytes = PyLong_AsLongLong(value);
        return PyErr_Occurred() ? -1 : 0;
    }
    ndpy_array *array = (ndpy_array *)value;
    if (role == 'v' || role == 'l' || !view || array->device != self->custom.device) {
        PyErr_SetString(PyExc_TypeError, "an argument does not suit its parameter");
        return -1;
    }
    input->written = role == 'w';
    if ((input->written ? ndpy_array_check_writable(array) : ndpy_array_check_open(array)) < 0)
        return -1;
    input->storage = view->storage;
    input->bytes = nd_view_size(view) * nd_dtype_size(view->dtype);
    nd_handle_take(input->storage);
    return 0;
}

static PyObject *program_launch(PyObject *object, PyObject *const *args, Py_ssize_t nargs) {
    program *self = (program *)object;
    int count = self->custom.parameter_count;
    nd_ocl_range range;
    if (nargs != count + 2)
        return PyErr_Format(PyExc_TypeError, "expected two sizes and %d arguments", count);
    if (parse_range(args[0], args[1], &range) < 0)
        return NULL;
    nd_custom_input *inputs = PyMem_Calloc(count + 1, sizeof *inputs);
    if (!inputs)
        return PyErr_NoMemory();
    int result = 0;
    for (int i = 0; i < count && result == 0; i++)
        result = read_input(self, self->roles[i], args[i + 2], &inputs[i]);
    if (result == 0)
        result = ndpy_check(
            nd_engine_run_custom(&self->custom, PyUnicode_AsUTF8(self->name), inputs, &range));
    for (int i = 0; i < count; i++)
        if (inputs[i].storage)
            nd_handle_drop(inputs[i].storage);
    PyMem_Free(inputs);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef program_methods[] = {
    {"describe", program_describe, METH_NOARGS,
     "Its parameters, its largest and its required work-group, and the free local bytes."},
    NDPY_POSITIONAL("launch", program_launch,
                    "launch(global_size, local_size, *arguments): an array is its whole block"),
    {0},
};

static PyTypeObject ProgramType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._core._Program",
    .tp_doc = "_Program(source, name, options, device, /)\n--\n\nA kernel, built for one device.",
    .tp_basicsize = sizeof(program),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = program_new,
    .tp_dealloc = program_dealloc,
    .tp_methods = program_methods,
};

/* An array or a buffer that is open. */
static const nd_view *parse_view(PyObject *value) {
    const nd_view *view = ndpy_view_of(value);
    if (!view)
        return (const nd_view *)PyErr_Format(PyExc_TypeError,
                                             "expected an NDArray or a DataBuffer, not %s",
                                             Py_TYPE(value)->tp_name);
    return ndpy_array_check_open((ndpy_array *)value) < 0 ? NULL : view;
}

static PyObject *fills_from_start(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs != 2)
        return PyErr_Format(PyExc_TypeError, "expected an array and a flag");
    const nd_view *view = parse_view(args[0]);
    if (!view)
        return NULL;
    /* A block over somebody's host memory is only aligned for its elements. */
    bool is_aligned = !view->storage->owner || view->storage->mode == ND_MODE_CL_MEM;
    return PyBool_FromLong(view->offset == 0 && nd_view_is_c_contiguous(view) &&
                           (is_aligned || args[1] != Py_True));
}

static PyObject *may_overlap(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs != 2)
        return PyErr_Format(PyExc_TypeError, "expected two arrays");
    const nd_view *a = parse_view(args[0]);
    const nd_view *b = a ? parse_view(args[1]) : NULL;
    if (!b)
        return NULL;
    const nd_storage *first = a->storage;
    const nd_storage *second = b->storage;
    if (!nd_view_size(a) || !nd_view_size(b) || (first != second && !(first->host && second->host)))
        Py_RETURN_FALSE;
    /* Two storages can wrap one block of the host's. */
    nd_region regions[] = {nd_view_region(a), nd_view_region(b)};
    regions[0].offset += (int64_t)((uintptr_t)first->host - (uintptr_t)second->host);
    return PyBool_FromLong(nd_regions_may_overlap(&regions[0], &regions[1]));
}

typedef struct {
    PyObject_HEAD
    nd_storage *storage;
} cl_export;

static PyObject *export_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    PyObject *value;
    cl_export *self = PyArg_ParseTuple(args, "O", &value) ? PyObject_New(cl_export, type) : NULL;
    if (!self)
        return NULL;
    self->storage = NULL;
    const nd_view *view = parse_view(value);
    nd_storage *storage = view ? view->storage : NULL;
    if (storage && storage->device->is_host)
        PyErr_SetString(ndpy_DeviceError, "memory on the cpu device has no cl_mem");
    else if (storage && ndpy_check(nd_cl_export_begin(storage)) == 0)
        self->storage = storage;
    if (!self->storage)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void export_dealloc(PyObject *self) {
    nd_storage *storage = ((cl_export *)self)->storage;
    PyObject_Free(self);
    if (storage)
        nd_cl_export_end(storage);
}

static PyObject *export_handle(PyObject *self, PyObject *unused) {
    return PyLong_FromVoidPtr(((cl_export *)self)->storage->block);
}

static PyObject *export_buffer(PyObject *self, PyObject *given) {
    nd_storage *storage = ((cl_export *)self)->storage;
    nd_dtype dtype;
    if (ndpy_parse_dtype(given, ND_UINT8, &dtype) < 0)
        return NULL;
    nd_storage_retain(storage);
    int64_t length = storage->nbytes / nd_dtype_size(dtype);
    return ndpy_buffer_from(ndpy_vector_over(storage, dtype, length, 0), NULL);
}

static PyMethodDef export_methods[] = {
    {"handle", export_handle, METH_NOARGS, "The cl_mem, as an integer."},
    {"buffer", export_buffer, METH_O, "buffer(dtype): a DataBuffer on all of the memory"},
    {0},
};

static PyTypeObject ExportType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._core._ClExport",
    .tp_doc =
        "_ClExport(x, /)\n--\n\nKeeps the cl_mem of an array valid and shared while it lives.",
    .tp_basicsize = sizeof(cl_export),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = export_new,
    .tp_dealloc = export_dealloc,
    .tp_methods = export_methods,
};

static PyMethodDef functions[] = {
    NDPY_POSITIONAL("_fills_from_start", fills_from_start,
                    "_fills_from_start(x, for_vectors): whether its block can stand for it"),
    NDPY_POSITIONAL("_may_overlap", may_overlap,
                    "_may_overlap(a, b): whether two arrays may share a byte"),
    {0},
};

int ndpy_custom_init(PyObject *module) {
    if (PyModule_AddType(module, &ProgramType) < 0 || PyModule_AddType(module, &ExportType) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
