/* A scheduler has its own threads, its own count of memory and its own idea of lifetimes. These are
 * the switches through which ndres gives way in each. */
#include "python/schedulers.h"

#include "base/threads.h"
#include "memory/pool.h"
#include "python/arguments.h"
#include "python/array.h"
#include "python/device.h"
#include "python/frames.h"
#include "python/manager.h"

static bool dask_is_loaded; /* so that other programs pay for no look at their frames */

bool ndpy_caller_is_dask(void) {
    return dask_is_loaded && ndpy_user_is_in("dask");
}

static PyObject *expect_dask(PyObject *module, PyObject *unused) {
    dask_is_loaded = true;
    return Py_NewRef(ndpy_root);
}

static PyObject *device_of_block(PyObject *module, PyObject *unused) {
    nd_device *device = ndpy_current_device();
    return device ? ndpy_device_object(device) : Py_NewRef(Py_None);
}

static PyObject *limit_threads(PyObject *module, PyObject *value) {
    int64_t count = ND_MAX_THREADS;
    if (value != Py_None && ndpy_parse_integer(value, &count) < 0)
        return NULL;
    nd_threads_limit((int)nd_max(1, nd_min(count, ND_MAX_THREADS)));
    Py_RETURN_NONE;
}

static PyObject *limit_caches(PyObject *module, PyObject *value) {
    int64_t bytes = ND_NO_LIMIT;
    if (value != Py_None && ndpy_parse_integer(value, &bytes) < 0)
        return NULL;
    nd_pool_limit_caches(bytes);
    Py_RETURN_NONE;
}

static PyObject *block_bytes(PyObject *module, PyObject *value) {
    if (!ndpy_is_array(value))
        return PyErr_Format(PyExc_TypeError, "expected an NDArray, not %s",
                            Py_TYPE(value)->tp_name);
    ndpy_array *array = (ndpy_array *)value;
    return ndpy_array_check_open(array) < 0 ? NULL
                                            : PyLong_FromLongLong(array->view.storage->nbytes);
}

static PyMethodDef functions[] = {
    {"_expect_dask", expect_dask, METH_NOARGS,
     "_expect_dask()\n--\n\n"
     "From now on the root manager, which is returned, owns what Dask's own code makes."},
    {"_device_of_block", device_of_block, METH_NOARGS,
     "_device_of_block()\n--\n\nThe current manager's device, or None. It loads no driver."},
    {"_limit_threads", limit_threads, METH_O,
     "_limit_threads(count, /)\n--\n\nCap the threads that work on this thread's kernels."},
    {"_limit_caches", limit_caches, METH_O,
     "_limit_caches(nbytes, /)\n--\n\nCap the released bytes that each pool keeps."},
    {"_block_bytes", block_bytes, METH_O,
     "_block_bytes(x, /)\n--\n\nThe size of the memory that an array keeps alive."},
    {0},
};

int ndpy_schedulers_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
