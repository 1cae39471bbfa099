/* Buffers that map a file. Python opens the file, which is closed again once it is mapped.
 *
 * A store to a page that the disk has no room for would kill the process, so a new file gets all
 * its blocks before it is mapped. The engine finds overlap by address, so all storage on a file has
 * one address: when a file has grown, the storage that it had moves to the longer mapping. The old
 * pages stay, for whoever was given their address. */
#include "python/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "engine/devices.h"
#include "python/arguments.h"
#include "python/dtypes.h"

static void *raise_os_error(int number, PyObject *path) {
    errno = number;
    return PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path);
}

static PyObject *open_file(PyObject *path, const char *how) {
    PyObject *name = PyOS_FSPath(path); /* a descriptor would be closed along with the file */
    PyObject *io = name ? PyImport_ImportModule("io") : NULL;
    PyObject *file = io ? PyObject_CallMethod(io, "FileIO", "Os", name, how) : NULL;
    Py_XDECREF(io);
    Py_XDECREF(name);
    return file;
}

/* Nothing was written through the file object, so closing it has nothing to report. */
static void close_file(PyObject *file) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyObject_CallMethod(file, "close", NULL));
    Py_DECREF(file);
    PyErr_Restore(type, value, traceback);
}

typedef struct mapping {
    struct mapping *next;
    dev_t disk;
    ino_t inode;
    bool read_only;
    nd_storage *storage;
    nd_storage *longer; /* a reference to the mapping that took its place, or NULL */
} mapping;

static mapping *mappings; /* the newest first */

static void unmap(const ndpy_host_memory *memory) {
    mapping **place = &mappings;
    while (*place != memory->block)
        place = &(*place)->next;
    mapping *gone = *place;
    *place = gone->next;
    if (gone->longer)
        nd_storage_release(gone->longer);
    PyMem_Free(gone);
    munmap(memory->address, memory->bytes);
}

static void *map_pages(void *address, int64_t bytes, int descriptor, bool read_only) {
    int flags = MAP_SHARED | (address ? MAP_FIXED : 0);
    return mmap(address, bytes, PROT_READ | (read_only ? 0 : PROT_WRITE), flags, descriptor, 0);
}

/* The first mapping of a file from `other` on. Destroyed storage has no block. */
static mapping *find_mapping(mapping *other, const struct stat *file) {
    while (other && !(other->disk == file->st_dev && other->inode == file->st_ino &&
                      other->storage && other->storage->block))
        other = other->next;
    return other;
}

/* Storage over all of a file. `shorter` is its newest mapping, or NULL. */
static nd_storage *add_mapping(int descriptor, const struct stat *file, bool read_only,
                               mapping *shorter, PyObject *path) {
    ndpy_host_memory memory = {.release = unmap, .bytes = nd_max(file->st_size, 1)};
    mapping *added = memory.block = PyMem_Malloc(sizeof *added);
    if (!added)
        return (nd_storage *)PyErr_NoMemory();
    /* Remapping no bytes makes a twin, which is writable even if `descriptor` is not. */
    bool is_twin = shorter && !shorter->read_only;
    memory.address = is_twin ? mremap(shorter->storage->host, 0, memory.bytes, MREMAP_MAYMOVE)
                             : map_pages(NULL, memory.bytes, descriptor, read_only);
    if (memory.address == MAP_FAILED) {
        int error = errno;
        PyMem_Free(added);
        return raise_os_error(error, path);
    }
    *added = (mapping){mappings, file->st_dev, file->st_ino, read_only && !is_twin, NULL, NULL};
    mappings = added;
    nd_storage *storage =
        ndpy_storage_over(memory, nd_device_cpu(), path ? ND_MODE_FILE : ND_MODE_MMAP);
    if (!storage)
        return NULL;
    added->storage = storage;
    if (shorter) {
        nd_storage_retain(storage);
        shorter->longer = storage;
    }
    for (; shorter; shorter = find_mapping(shorter->next, file))
        shorter->storage->block = shorter->storage->host = memory.address;
    return storage;
}

/* Each handle knows for itself whether it is read-only, so the pages can be made writable. */
static nd_storage *map_again(mapping *known, int descriptor, bool read_only, PyObject *path) {
    nd_storage *storage = known->storage;
    if (known->read_only && !read_only &&
        map_pages(storage->host, storage->nbytes, descriptor, false) == MAP_FAILED)
        return raise_os_error(errno, path);
    known->read_only &= read_only;
    nd_storage_retain(storage);
    return storage;
}

/* The whole of a file, which is `bytes` long. `path` is NULL for a temporary one. */
static nd_storage *map(int descriptor, bool read_only, PyObject *path, int64_t *bytes) {
    struct stat file;
    if (fstat(descriptor, &file) < 0)
        return raise_os_error(errno, path);
    if (!S_ISREG(file.st_mode))
        return (nd_storage *)PyErr_Format(PyExc_ValueError, "%R is not a regular file",
                                          path ? path : Py_None);
    *bytes = file.st_size;
    mapping *known = find_mapping(mappings, &file);
    if (known && known->storage->nbytes >= file.st_size)
        return map_again(known, descriptor, read_only, path);
    return add_mapping(descriptor, &file, read_only, known, path);
}

/* Gives an error number. A request that cannot be met does not fill the disk first. */
static int reserve_blocks(int descriptor, int64_t bytes) {
    struct statvfs disk;
    if (fstatvfs(descriptor, &disk) == 0 && disk.f_blocks > 0 &&
        (double)bytes > (double)disk.f_bfree * (double)disk.f_frsize)
        return ENOSPC;
    PyThreadState *state = PyEval_SaveThread();
    int error = bytes ? posix_fallocate(descriptor, 0, bytes) : 0;
    PyEval_RestoreThread(state);
    return error;
}

/* Takes over the reference to `file`. */
static nd_storage *map_new(PyObject *file, int64_t bytes, PyObject *path) {
    int descriptor = PyObject_AsFileDescriptor(file);
    nd_storage *storage = NULL;
    if (descriptor >= 0) {
        int error = reserve_blocks(descriptor, bytes);
        storage = error ? raise_os_error(error, path) : map(descriptor, false, path, &bytes);
    }
    close_file(file);
    return storage;
}

nd_storage *ndpy_map_temporary_file(int64_t bytes) {
    PyObject *file = ndpy_call_python("tempfile", "TemporaryFile", NULL, 0, NULL);
    return file ? map_new(file, bytes, NULL) : NULL;
}

PyObject *ndpy_buffer_on_new_file(PyObject *path, nd_dtype dtype, int64_t length, PyObject *owner) {
    int64_t bytes;
    PyObject *name;
    if (ndpy_check(nd_shape_bytes(1, &length, dtype, &bytes)) < 0 ||
        !PyUnicode_FSConverter(path, &name))
        return NULL;
    PyObject *file = open_file(path, "x+");
    PyObject *buffer = NULL;
    if (file) {
        nd_storage *storage = map_new(file, bytes, path);
        if (storage)
            buffer = ndpy_buffer_from(ndpy_vector_over(storage, dtype, length, 0), owner);
        if (!buffer)
            unlink(PyBytes_AS_STRING(name));
    }
    Py_DECREF(name);
    return buffer;
}

static ndpy_array *map_existing(PyObject *path, nd_dtype dtype, bool read_only, bool needs_whole) {
    PyObject *file = open_file(path, read_only ? "r" : "r+");
    if (!file)
        return NULL;
    int descriptor = PyObject_AsFileDescriptor(file);
    int64_t bytes = 0, itemsize = nd_dtype_size(dtype);
    nd_storage *storage = descriptor < 0 ? NULL : map(descriptor, read_only, path, &bytes);
    close_file(file);
    unsigned flags = read_only ? NDPY_READ_ONLY : 0;
    ndpy_array *whole = storage ? ndpy_vector_over(storage, dtype, bytes / itemsize, flags) : NULL;
    if (whole && needs_whole && bytes % itemsize != 0) {
        Py_CLEAR(whole);
        PyErr_Format(PyExc_ValueError, "the %lld bytes of %R are no whole number of %s elements",
                     (long long)bytes, path, nd_dtypes[dtype].name);
    }
    return whole;
}

static PyObject *from_file(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "from_file", 2, 4, {"path", "dtype", "offset", "length", "readonly", "manager"}};
    PyObject *values[6];
    nd_dtype dtype;
    bool read_only;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_dtype(values[1], ND_FLOAT64, &dtype) < 0 ||
        ndpy_parse_flag(values[4], false, &read_only) < 0 ||
        ndpy_check_optional_manager(values[5]) < 0)
        return NULL;
    ndpy_array *whole = map_existing(values[0], dtype, read_only, !values[3]);
    ndpy_buffer *buffer = NULL;
    int64_t offset, length;
    if (whole &&
        ndpy_parse_window(values[2], values[3], whole->view.shape[0], &offset, &length) == 0 &&
        ndpy_array_check_open(whole) == 0)
        buffer = ndpy_buffer_on(whole, offset * nd_dtype_size(dtype), length, values[5]);
    Py_XDECREF(whole);
    return (PyObject *)buffer;
}

/* Work on a file is never left pending, so the mapping is up to date. */
static PyObject *flush(PyObject *self, PyObject *unused) {
    ndpy_array *handle = (ndpy_array *)self;
    if (ndpy_array_check_open(handle) < 0)
        return NULL;
    nd_storage *storage = handle->view.storage;
    if (storage->mode != ND_MODE_FILE)
        Py_RETURN_NONE;
    nd_handle_take(storage);
    PyThreadState *state = PyEval_SaveThread();
    int error = msync(storage->host, storage->nbytes, MS_SYNC) < 0 ? errno : 0;
    PyEval_RestoreThread(state);
    nd_handle_drop(storage);
    return error ? raise_os_error(error, NULL) : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    NDPY_CLASS_METHOD("from_file", from_file,
                      "from_file($type, /, path, dtype, offset=0, length=None, *, readonly=False, "
                      "manager=None)\n--\n\n"
                      "A buffer on `cpu` that maps a file of raw elements. Changes go to the "
                      "file.\n\n"
                      "`offset` and `length` count elements."),
    {"flush", flush, METH_NOARGS,
     "flush($self, /)\n--\n\nWait until the file that it maps, if any, is on the disk."},
    {0},
};

int ndpy_buffer_files_init(void) {
    return ndpy_add_methods(&ndpy_BufferType, methods);
}
