/* The modes of a DataBuffer: which one is meant, and getting memory of that kind.
 *
 * "host", "pinned" and "mmap" are the host's memory, so such buffers are on `cpu`. Memory that a
 * device's pool cannot give is wrapped, with a capsule for its owner. */
#include "python/buffer.h"

#include <errno.h>
#include <sys/mman.h>

#include "engine/devices.h"
#include "memory/pool.h"
#include "ocl/interop.h"
#include "python/arguments.h"
#include "python/workspace.h"

#define CAPSULE_NAME "ndres.host_memory"

nd_mode ndpy_default_mode;

static const char *const names[] = {
    [ND_MODE_HOST] = "host",       [ND_MODE_PINNED] = "pinned", [ND_MODE_DEVICE] = "device",
    [ND_MODE_UNIFIED] = "unified", [ND_MODE_MMAP] = "mmap",     [ND_MODE_FILE] = "mmap",
    [ND_MODE_CL_MEM] = "device",
};

const char *ndpy_mode_name(const nd_storage *storage) {
    if (storage->mode != ND_MODE_PLAIN)
        return names[storage->mode];
    return names[storage->device->is_host ? ND_MODE_HOST : ND_MODE_DEVICE];
}

static int parse_mode(PyObject *value, nd_mode *mode) {
    bool is_text = PyUnicode_Check(value);
    for (nd_mode known = ND_MODE_HOST; is_text && known <= ND_MODE_MMAP; known++) {
        if (PyUnicode_CompareWithASCIIString(value, names[known]) == 0) {
            *mode = known;
            return 0;
        }
    }
    PyErr_Format(is_text ? PyExc_ValueError : PyExc_TypeError,
                 "a mode is 'host', 'pinned', 'device', 'unified' or 'mmap', not %R", value);
    return -1;
}

static bool is_on_host(nd_mode mode) {
    return mode == ND_MODE_HOST || mode == ND_MODE_PINNED || mode == ND_MODE_MMAP;
}

nd_device *ndpy_placement_home(ndpy_placement placement) {
    return is_on_host(placement.mode) ? nd_device_cpu() : placement.device;
}

int ndpy_parse_placement(PyObject *mode, PyObject *device, PyObject *manager,
                         ndpy_placement *placement) {
    placement->scope = manager ? &((ndpy_manager *)manager)->scope : NULL;
    if (mode && parse_mode(mode, &placement->mode) < 0)
        return -1;
    if (!device || placement->device->is_host || !is_on_host(placement->mode))
        return 0;
    if (!mode) { /* what the caller says counts for more than a default */
        placement->mode = ND_MODE_PLAIN;
    } else if (placement->mode != ND_MODE_PINNED) {
        PyErr_Format(PyExc_ValueError,
                     "a buffer of mode %R is on cpu, not on %s; 'unified' is memory that both use",
                     mode, placement->device->name);
        return -1;
    }
    return 0;
}

static ndpy_host_memory *memory_in(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, CAPSULE_NAME);
}

ndpy_placement ndpy_placement_like(const nd_storage *storage) {
    ndpy_placement placement = {.mode = storage->mode, .device = storage->device};
    if (storage->mode == ND_MODE_FILE)
        placement.mode = ND_MODE_MMAP;
    else if (storage->mode == ND_MODE_CL_MEM)
        placement.mode = ND_MODE_PLAIN;
    else if (storage->mode == ND_MODE_PINNED)
        placement.device = memory_in(storage->owner)->device;
    return placement;
}

static void release_capsule(PyObject *capsule) {
    ndpy_host_memory *memory = memory_in(capsule);
    memory->release(memory);
    PyMem_Free(memory);
}

nd_storage *ndpy_storage_over(ndpy_host_memory memory, nd_device *device, nd_mode mode) {
    ndpy_host_memory *kept = PyMem_Malloc(sizeof *kept);
    PyObject *owner = kept ? PyCapsule_New(kept, CAPSULE_NAME, release_capsule) : NULL;
    if (!owner) {
        PyMem_Free(kept);
        memory.release(&memory);
        return (nd_storage *)PyErr_NoMemory();
    }
    *kept = memory;
    nd_storage *storage;
    if (ndpy_check(nd_storage_wrap(device, memory.address, memory.bytes, owner, &storage)) < 0) {
        Py_DECREF(owner);
        return NULL;
    }
    storage->mode = mode;
    /* Other processes can reach a file. The rest is ours alone, so work on it fuses. */
    storage->adopted = mode != ND_MODE_MMAP && mode != ND_MODE_FILE;
    return storage;
}

static void unmap(const ndpy_host_memory *memory) {
    munmap(memory->address, memory->bytes);
}

/* Locks do not nest, so these pages are shared with no other block. */
static nd_status lock_pages(ndpy_host_memory *memory) {
    memory->release = unmap;
    memory->address =
        mmap(NULL, memory->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory->address != MAP_FAILED && mlock(memory->address, memory->bytes) == 0)
        return ND_OK;
    nd_set_message("cannot pin %lld bytes: %s; see `ulimit -l`, or name an OpenCL device",
                   (long long)memory->bytes, strerror(errno));
    if (memory->address != MAP_FAILED)
        unmap(memory);
    return ND_ERR_MEMORY;
}

static void unpin(const ndpy_host_memory *memory) {
    nd_ocl_unpin(memory->device, memory->block, memory->address);
}

static nd_storage *pin(nd_device *device, int64_t bytes) {
    ndpy_host_memory memory = {.release = unpin, .bytes = bytes, .device = device};
    nd_status status = device->is_host ? lock_pages(&memory)
                                       : nd_ocl_pin(device, bytes, &memory.block, &memory.address);
    if (ndpy_check(status) < 0)
        return NULL;
    return ndpy_storage_over(memory, nd_device_cpu(), ND_MODE_PINNED);
}

static void give_to_pool(const ndpy_host_memory *memory) {
    nd_pool_give(nd_device_cpu(), memory->address, memory->bytes);
}

/* For a device with memory of its own. Its driver keeps a copy of the host's block, and brings one
 * up to date from the other whenever the block is mapped or unmapped. */
static nd_storage *mirror(nd_device *device, int64_t bytes) {
    void *block;
    if (ndpy_check(nd_pool_take(nd_device_cpu(), bytes, &block)) < 0)
        return NULL;
    ndpy_host_memory memory = {.release = give_to_pool, .address = block, .bytes = bytes};
    return ndpy_storage_over(memory, device, ND_MODE_UNIFIED);
}

static nd_storage *take_from_pool(ndpy_placement placement, int64_t bytes) {
    nd_storage *storage;
    nd_reserve *reserve =
        placement.scope ? ndpy_reserve_above(placement.scope) : nd_reserve_current();
    if (ndpy_check(nd_storage_new_in(reserve, ndpy_placement_home(placement), bytes, &storage)) < 0)
        return NULL;
    storage->mode = placement.mode;
    if (ndpy_check(nd_engine_allocate(storage)) == 0)
        return storage;
    nd_storage_release(storage);
    return NULL;
}

/* What lies outside the pools is at least a byte long, since nothing shorter can be mapped. */
static nd_storage *allocate(ndpy_placement placement, int64_t bytes) {
    if (placement.mode == ND_MODE_PINNED)
        return pin(placement.device, nd_max(bytes, 1));
    if (placement.mode == ND_MODE_MMAP)
        return ndpy_map_temporary_file(nd_max(bytes, 1));
    if (placement.mode == ND_MODE_UNIFIED && !placement.device->unified && bytes > 0)
        return mirror(placement.device, bytes);
    return take_from_pool(placement, bytes);
}

ndpy_array *ndpy_vector_allocate(ndpy_placement placement, nd_dtype dtype, int64_t length,
                                 bool zero) {
    int64_t bytes;
    if (ndpy_check(nd_shape_bytes(1, &length, dtype, &bytes)) < 0)
        return NULL;
    nd_storage *storage = allocate(placement, bytes);
    ndpy_array *vector = storage ? ndpy_vector_over(storage, dtype, length, 0) : NULL;
    if (!vector || !zero || placement.mode == ND_MODE_MMAP || nd_storage_try_zero(storage))
        return vector;
    return ndpy_array_if_ok(vector, nd_engine_fill((nd_scalar){{0}}, &vector->view));
}

static PyObject *get_default_mode(PyObject *type, PyObject *unused) {
    return ndpy_default_mode ? PyUnicode_FromString(names[ndpy_default_mode]) : Py_NewRef(Py_None);
}

static PyObject *set_default_mode(PyObject *type, PyObject *mode) {
    if (mode == Py_None)
        ndpy_default_mode = ND_MODE_PLAIN;
    else if (parse_mode(mode, &ndpy_default_mode) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"default_mode", get_default_mode, METH_NOARGS | METH_CLASS,
     "default_mode($type, /)\n--\n\n"
     "The mode of new buffers that name none. None is each device's own memory."},
    {"set_default_mode", set_default_mode, METH_O | METH_CLASS,
     "set_default_mode($type, mode, /)\n--\n\n"
     "Set the mode of new buffers that name none, for all threads. Arrays are not affected."},
    {0},
};

int ndpy_buffer_modes_init(void) {
    return ndpy_add_methods(&ndpy_BufferType, methods);
}
