/* There is one Device object for each device, made at first use and never freed. */
#include "python/device.h"

#include "engine/devices.h"
#include "memory/pool.h"
#include "python/arguments.h"
#include "python/array.h"
#include "python/dtypes.h"

typedef struct {
    PyObject_HEAD
    nd_device *device;
    PyObject *name;
} device_object;

static PyTypeObject DeviceType;

PyObject *ndpy_device_object(nd_device *device) {
    static device_object *objects[ND_MAX_DEVICES];
    if (!objects[device->number]) {
        PyObject *name = PyUnicode_FromString(device->name);
        device_object *object = name ? PyObject_New(device_object, &DeviceType) : NULL;
        if (!object) {
            Py_XDECREF(name);
            return NULL;
        }
        object->device = device;
        object->name = name;
        objects[device->number] = object;
    }
    return Py_NewRef(objects[device->number]);
}

static nd_device *device_in(PyObject *self) {
    return ((device_object *)self)->device;
}

static nd_device *find_by_name(PyObject *value) {
    Py_ssize_t length;
    const char *name = PyUnicode_AsUTF8AndSize(value, &length);
    if (!name)
        return NULL;
    if (strlen(name) != (size_t)length) {
        PyErr_Format(PyExc_ValueError, "unknown device %R", value);
        return NULL;
    }
    nd_device *device;
    return ndpy_check(nd_device_find(name, &device)) < 0 ? NULL : device;
}

nd_device *ndpy_parse_device(PyObject *value) {
    if (!value || value == Py_None) {
        nd_device *device = ndpy_current_device();
        return device || ndpy_check(nd_device_default(&device)) == 0 ? device : NULL;
    }
    if (Py_IS_TYPE(value, &DeviceType))
        return device_in(value);
    if (PyUnicode_Check(value))
        return find_by_name(value);
    PyErr_Format(PyExc_TypeError,
                 "a device is a Device or a name such as 'cpu' or 'opencl', not %s",
                 Py_TYPE(value)->tp_name);
    return NULL;
}

static PyObject *device_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"name", NULL};
    PyObject *name;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:Device", names, &name))
        return NULL;
    nd_device *device = ndpy_parse_device(name);
    return device ? ndpy_device_object(device) : NULL;
}

static PyObject *device_str(PyObject *self) {
    return Py_NewRef(((device_object *)self)->name);
}

static PyObject *device_repr(PyObject *self) {
    return PyUnicode_FromFormat("Device('%s')", device_in(self)->name);
}

static Py_hash_t device_hash(PyObject *self) {
    return PyObject_Hash(((device_object *)self)->name);
}

/* An array made with device="opencl" compares equal to that, too. */
static bool answers_to(PyObject *self, PyObject *name) {
    if (PyUnicode_Compare(((device_object *)self)->name, name) == 0)
        return true;
    nd_device *found;
    return !device_in(self)->is_host && PyUnicode_CompareWithASCIIString(name, "opencl") == 0 &&
           nd_device_find("opencl", &found) == ND_OK && found == device_in(self);
}

static PyObject *device_compare(PyObject *self, PyObject *other, int op) {
    if ((op != Py_EQ && op != Py_NE) || !PyUnicode_Check(other))
        Py_RETURN_NOTIMPLEMENTED;
    return PyBool_FromLong(answers_to(self, other) == (op == Py_EQ));
}

static PyObject *device_reduce(PyObject *self, PyObject *unused) {
    return Py_BuildValue("O(O)", &DeviceType, ((device_object *)self)->name);
}

/* The root owns it, which no cap and no closing concerns; its block is the current workspace's. */
static PyObject *device_temp_space(PyObject *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"temp_space", 2, 3, {"shape", "dtype", "host"}};
    PyObject *values[3];
    nd_shape shape;
    nd_dtype dtype;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_shape(values[0], &shape) < 0 ||
        ndpy_parse_dtype(values[1], ndpy_default_float(device_in(self)), &dtype) < 0)
        return NULL;
    bool on_host;
    if (ndpy_parse_flag(values[2], false, &on_host) < 0)
        return NULL;
    nd_device *device = on_host ? nd_device_cpu() : device_in(self);
    ndpy_array *array = ndpy_array_new(device, dtype, shape.ndim, shape.sizes, NULL, Py_None);
    if (!array)
        return NULL;
    nd_storage *storage = array->view.storage;
    nd_storage_retain(storage);
    nd_status status = nd_engine_allocate(storage);
    nd_storage_release(storage);
    return (PyObject *)ndpy_array_if_ok(array, status);
}

static PyObject *get_name(PyObject *self, void *unused) {
    return device_str(self);
}

static PyObject *decode(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, strlen(text), "replace") : Py_NewRef(Py_None);
}

static PyObject *get_description(PyObject *self, void *unused) {
    return decode(device_in(self)->description);
}

static PyObject *get_has_float64(PyObject *self, void *unused) {
    return PyBool_FromLong(device_in(self)->has_float64);
}

static PyObject *get_unified(PyObject *self, void *unused) {
    return PyBool_FromLong(device_in(self)->is_host || device_in(self)->unified);
}

static PyObject *get_memory_bytes(PyObject *self, void *unused) {
    return PyLong_FromLongLong(device_in(self)->memory_bytes);
}

static PyMethodDef methods[] = {
    NDPY_FUNCTION("temp_space", device_temp_space,
                  "temp_space($self, /, shape, dtype, host=False)\n--\n\n"
                  "Scratch space for a `with` block: an array of arbitrary values, on this\n"
                  "device or on the host, whose memory is reused after the block."),
    {"__reduce__", device_reduce, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"name", get_name, NULL, "'cpu' or 'opencl:N'.", NULL},
    {"description", get_description, NULL, "The hardware and its driver.", NULL},
    {"has_float64", get_has_float64, NULL, "Whether it computes in float64 itself.", NULL},
    {"unified", get_unified, NULL, "Whether it can share memory with NumPy.", NULL},
    {"memory_bytes", get_memory_bytes, NULL, "The size of its memory.", NULL},
    {0},
};

static PyTypeObject DeviceType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres.Device",
    .tp_doc = "Device(name)\n--\n\n"
              "Where arrays live and are computed: 'cpu', 'opencl' or 'opencl:N'.\n\n"
              "A device equals its name, and the name works wherever the device does.",
    .tp_basicsize = sizeof(device_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = device_new,
    .tp_str = device_str,
    .tp_repr = device_repr,
    .tp_hash = device_hash,
    .tp_richcompare = device_compare,
    .tp_methods = methods,
    .tp_getset = attributes,
};

static PyObject *device_list(int (*find)(nd_device *const **devices)) {
    nd_device *const *devices;
    int count = find(&devices);
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *object = ndpy_device_object(devices[i]);
        if (object)
            PyList_SET_ITEM(list, i, object);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *list_devices(PyObject *module, PyObject *unused) {
    return device_list(nd_device_list);
}

static PyObject *list_known_devices(PyObject *module, PyObject *unused) {
    return device_list(nd_device_list_known);
}

static PyObject *default_device(PyObject *module, PyObject *unused) {
    nd_device *device;
    return ndpy_check(nd_device_default(&device)) < 0 ? NULL : ndpy_device_object(device);
}

static nd_device *parse_only_device(const char *function, NDPY_PARAMETERS) {
    const ndpy_signature signature = {function, 0, 1, {"device"}};
    PyObject *value;
    return ndpy_parse(&signature, NDPY_ARGUMENTS, &value) < 0 ? NULL : ndpy_parse_device(value);
}

static PyObject *stats(PyObject *module, NDPY_PARAMETERS) {
    nd_device *device = parse_only_device("stats", NDPY_ARGUMENTS);
    if (!device)
        return NULL;
#define ITEM(field) #field, (long long)device->stats.field
    return Py_BuildValue("{sLsLsLsLsLsLsLsLsLsLsL}", ITEM(kernels), ITEM(compiles),
                         ITEM(blas_calls), ITEM(fallbacks), ITEM(allocations),
                         ITEM(bytes_to_device), ITEM(bytes_to_host), ITEM(live_bytes),
                         ITEM(cached_bytes), ITEM(exported_bytes), ITEM(peak_bytes));
#undef ITEM
}

static PyObject *set_memory_limit(PyObject *module, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"set_memory_limit", 1, 2, {"nbytes", "device"}};
    PyObject *values[2];
    int64_t limit = ND_NO_LIMIT;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        (values[0] && values[0] != Py_None && ndpy_parse_integer(values[0], &limit) < 0))
        return NULL;
    if (limit < 0)
        return PyErr_Format(PyExc_ValueError, "a memory limit cannot be negative; None lifts it");
    nd_device *device = ndpy_parse_device(values[1]);
    if (!device || ndpy_check(nd_pool_set_limit(device, limit)) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *trim(PyObject *module, NDPY_PARAMETERS) {
    nd_device *device = parse_only_device("trim", NDPY_ARGUMENTS);
    if (!device)
        return NULL;
    nd_pool_trim(device);
    Py_RETURN_NONE;
}

static PyObject *take_recent_peak(PyObject *module, PyObject *name) {
    nd_device *device = ndpy_parse_device(name);
    return device ? PyLong_FromLongLong(nd_pool_take_recent_peak(device)) : NULL;
}

static PyObject *opencl_problem(PyObject *module, PyObject *unused) {
    return decode(nd_device_opencl_problem());
}

static PyObject *clblast_problem(PyObject *module, PyObject *unused) {
    return decode(nd_device_clblast_problem());
}

static PyMethodDef functions[] = {
    {"devices", list_devices, METH_NOARGS,
     "devices()\n--\n\nA list of all devices: `cpu`, then those of OpenCL."},
    {"default_device", default_device, METH_NOARGS,
     "default_device()\n--\n\n"
     "The device used outside any manager: the one that NDRES_DEVICE names, else\n"
     "the strongest OpenCL GPU or accelerator, else `cpu`."},
    NDPY_FUNCTION("stats", stats,
                  "stats(device=None)\n--\n\n"
                  "A dict of the counters of a device, by default the current one.\n\n"
                  "Reading them runs no pending work."),
    NDPY_FUNCTION("set_memory_limit", set_memory_limit,
                  "set_memory_limit(nbytes, device=None)\n--\n\n"
                  "Cap the live and cached bytes of a device together. None lifts the cap."),
    NDPY_FUNCTION("trim", trim,
                  "trim(device=None)\n--\n\n"
                  "Give a device's cached blocks back to the system, and restart `peak_bytes`."),
    {"_known_devices", list_known_devices, METH_NOARGS, NULL},
    {"_take_recent_peak", take_recent_peak, METH_O, NULL},
    {"_opencl_problem", opencl_problem, METH_NOARGS, NULL},
    {"_clblast_problem", clblast_problem, METH_NOARGS, NULL},
    {0},
};

int ndpy_device_init(PyObject *module) {
    if (PyModule_AddType(module, &DeviceType) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
