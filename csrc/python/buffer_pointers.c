/* Buffers on other people's memory: a host address, or a cl_mem.
 *
 * The owner of such storage is a tuple or a capsule, which is never adopted, so it stays shared.
 * The engine finds overlap between host blocks by address, but on a device only within one storage.
 * So all buffers on one cl_mem have the same. */
#include "python/buffer.h"

#include "engine/devices.h"
#include "ocl/interop.h"
#include "python/arguments.h"
#include "python/device.h"
#include "python/dtypes.h"

#define CAPSULE_NAME "ndres.cl_mem"

typedef struct guest {
    struct guest *next;
    nd_storage *storage;
    PyObject *owners; /* a dict of the users' own, by identity */
} guest;

static guest *guests;

static void release_guest(PyObject *capsule) {
    guest *self = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    guest **place = &guests;
    while (*place != self)
        place = &(*place)->next;
    *place = self->next;
    Py_XDECREF(self->owners);
    PyMem_Free(self);
}

/* With a new reference to its storage. Destroyed storage has no block. */
static guest *find_guest(void *block) {
    for (guest *other = guests; other; other = other->next) {
        if (other->storage && other->storage->block == block) {
            nd_storage_retain(other->storage);
            return other;
        }
    }
    return NULL;
}

static guest *add_guest(void *block, const nd_ocl_foreign *facts) {
    guest *self = PyMem_Calloc(1, sizeof *self);
    PyObject *capsule = self ? PyCapsule_New(self, CAPSULE_NAME, release_guest) : NULL;
    if (!capsule) {
        PyMem_Free(self);
        return (guest *)PyErr_NoMemory();
    }
    self->next = guests;
    guests = self;
    if (!(self->owners = PyDict_New()) ||
        ndpy_check(nd_storage_new_in(NULL, facts->device, facts->bytes, &self->storage)) < 0) {
        Py_DECREF(capsule);
        return NULL;
    }
    nd_ocl_retain(block);
    self->storage->block = block;
    self->storage->owner = capsule;
    self->storage->mode = ND_MODE_CL_MEM;
    return self;
}

static int keep_owner(guest *self, PyObject *owner) {
    PyObject *identity = PyLong_FromVoidPtr(owner);
    int result = identity ? PyDict_SetItem(self->owners, identity, owner) : -1;
    Py_XDECREF(identity);
    return result;
}

static nd_storage *wrap_cl_mem(void *block, int64_t bytes, PyObject *owner, bool *read_only) {
    nd_device *const *devices;
    int count = nd_device_list_known(&devices);
    nd_ocl_foreign facts;
    if (ndpy_check(nd_ocl_inspect(block, devices, count, &facts)) < 0)
        return NULL;
    if (bytes > facts.bytes)
        return (nd_storage *)PyErr_Format(PyExc_ValueError,
                                          "%lld bytes do not fit in a cl_mem of %lld",
                                          (long long)bytes, (long long)facts.bytes);
    *read_only |= facts.read_only;
    guest *found = find_guest(block);
    if (!found && !(found = add_guest(block, &facts)))
        return NULL;
    if (keep_owner(found, owner) == 0)
        return found->storage;
    nd_storage_release(found->storage);
    nd_storage_collect();
    return NULL;
}

static nd_storage *wrap_address(void *address, int64_t bytes, nd_dtype dtype, PyObject *owner) {
    if ((uintptr_t)address % nd_dtype_size(nd_dtype_real(dtype)) != 0)
        return (nd_storage *)PyErr_Format(PyExc_ValueError, "address %p is not aligned for %s",
                                          address, nd_dtypes[dtype].name);
    PyObject *holder = PyTuple_Pack(1, owner);
    nd_storage *storage;
    if (holder &&
        ndpy_check(nd_storage_wrap(nd_device_cpu(), address, bytes, holder, &storage)) == 0)
        return storage;
    Py_XDECREF(holder);
    return NULL;
}

static int parse_address(PyObject *value, bool may_be_null, void **address) {
    int64_t number;
    if (ndpy_parse_integer(value, &number) < 0)
        return -1;
    *address = (void *)(intptr_t)number;
    if (number > 0 || (number == 0 && may_be_null))
        return 0;
    PyErr_Format(PyExc_ValueError, "%lld is not an address", (long long)number);
    return -1;
}

static PyObject *from_pointer(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "from_pointer",
        3,
        3,
        {"address", "dtype", "length", "owner", "cl_mem", "readonly", "manager"}};
    PyObject *values[7];
    void *address;
    nd_dtype dtype;
    int64_t length, bytes;
    bool is_cl_mem, read_only;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_dtype(values[1], ND_FLOAT64, &dtype) < 0 ||
        ndpy_parse_integer(values[2], &length) < 0 ||
        ndpy_check(nd_shape_bytes(1, &length, dtype, &bytes)) < 0 ||
        ndpy_parse_flag(values[4], false, &is_cl_mem) < 0 ||
        ndpy_parse_flag(values[5], false, &read_only) < 0 ||
        parse_address(values[0], length == 0 && !is_cl_mem, &address) < 0 ||
        ndpy_check_optional_manager(values[6]) < 0)
        return NULL;
    if (values[4] && !PyBool_Check(values[4]))
        return PyErr_Format(PyExc_TypeError, "cl_mem is True or False: the handle is the address");
    PyObject *owner = values[3] ? values[3] : Py_None;
    nd_storage *storage = is_cl_mem ? wrap_cl_mem(address, bytes, owner, &read_only)
                                    : wrap_address(address, bytes, dtype, owner);
    if (!storage)
        return NULL;
    unsigned flags = read_only ? NDPY_READ_ONLY : 0;
    return ndpy_buffer_from(ndpy_vector_over(storage, dtype, length, flags), values[6]);
}

static PyObject *opencl_handle(PyObject *self, bool of_queue) {
    nd_device *device = ndpy_parse_device(self);
    if (device->is_host)
        Py_RETURN_NONE;
    void *context, *queue;
    if (ndpy_check(nd_ocl_handles(device, &context, &queue)) < 0)
        return NULL;
    return PyLong_FromVoidPtr(of_queue ? queue : context);
}

static PyObject *get_cl_context(PyObject *self, void *unused) {
    return opencl_handle(self, false);
}

static PyObject *get_cl_queue(PyObject *self, void *unused) {
    return opencl_handle(self, true);
}

static PyGetSetDef device_attributes[] = {
    {"cl_context", get_cl_context, NULL, "Its cl_context as an integer; None for `cpu`.", NULL},
    {"cl_queue", get_cl_queue, NULL, "Its in-order cl_command_queue as an integer; None for `cpu`.",
     NULL},
    {0},
};

static PyMethodDef methods[] = {
    NDPY_CLASS_METHOD(
        "from_pointer", from_pointer,
        "from_pointer($type, /, address, dtype, length, *, owner=None, cl_mem=False, "
        "readonly=False, manager=None)\n--\n\n"
        "A buffer over the memory at a host address, or with cl_mem=True over an OpenCL buffer.\n\n"
        "`owner` is kept alive while the memory is in use. A cl_mem must have been made in a\n"
        "Device's cl_context. A wrong address can crash the process."),
    {0},
};

int ndpy_buffer_pointers_init(void) {
    PyObject *cpu = ndpy_device_object(nd_device_cpu());
    int result = cpu ? ndpy_add_attributes(Py_TYPE(cpu), device_attributes) : -1;
    Py_XDECREF(cpu);
    return result < 0 ? -1 : ndpy_add_methods(&ndpy_BufferType, methods);
}
