/* NumPy's memory as storage: wrapping it, knowing it for our own, and adopting it. */
#include "python/sharing.h"

#include "python/dtypes.h"

int ndpy_parse_copy(PyObject *value, ndpy_copy_mode *copy) {
    *copy = NDPY_COPY_IF_NEEDED;
    if (!value || value == Py_None)
        return 0;
    if (PyUnicode_Check(value)) {
        PyErr_SetString(PyExc_ValueError, "copy must be True, False or None, not a string");
        return -1;
    }
    int truth = PyObject_IsTrue(value);
    *copy = truth ? NDPY_COPY_ALWAYS : NDPY_COPY_NEVER;
    return truth < 0 ? -1 : 0;
}

bool ndpy_is_addressable(PyArrayObject *host) {
    if (ndpy_dtype_of(PyArray_DESCR(host)) == ND_NO_DTYPE || PyArray_NDIM(host) > ND_MAX_RANK ||
        !PyArray_ISNOTSWAPPED(host) || !PyArray_ISALIGNED(host))
        return false;
    npy_intp below_itemsize = PyArray_ITEMSIZE(host) - 1; /* every item size is a power of two */
    for (int axis = 0; axis < PyArray_NDIM(host); axis++)
        if (PyArray_DIM(host, axis) > 1 && (PyArray_STRIDE(host, axis) & below_itemsize))
            return false;
    return true;
}

/* Follows an array's bases to what its memory belongs to. That is one of our exports, or else
 * perhaps a buffer such as an mmap. NumPy does not keep those from being closed or resized, so
 * `guard` becomes a memoryview that does. */
static int trace_memory(PyArrayObject *host, nd_storage **exported, PyObject **guard) {
    *exported = NULL;
    *guard = NULL;
    PyObject *base = PyArray_BASE(host);
    while (base && !(*exported = ndpy_exported_storage(base))) {
        if (PyArray_Check(base)) {
            base = PyArray_BASE((PyArrayObject *)base);
            continue;
        }
        if (!PyObject_CheckBuffer(base))
            break;
        bool leads_on = PyMemoryView_Check(base);
        Py_XSETREF(*guard, PyMemoryView_FromObject(base));
        if (!*guard)
            return -1;
        base = leads_on ? PyMemoryView_GET_BASE(*guard) : NULL;
    }
    return 0;
}

nd_device *ndpy_exporting_device(PyArrayObject *host) {
    nd_storage *exported;
    PyObject *guard;
    if (trace_memory(host, &exported, &guard) < 0)
        PyErr_Clear();
    nd_device *device = exported ? exported->device : NULL;
    Py_XDECREF(guard);
    return device;
}

/* The layout of `host`, with offset zero at its first element and no storage yet. */
static void read_layout(PyArrayObject *host, nd_held *held) {
    held->view = (nd_view){.dtype = ndpy_dtype_of(PyArray_DESCR(host)),
                           .ndim = PyArray_NDIM(host),
                           .shape = held->shape,
                           .strides = held->strides};
    npy_intp itemsize = PyArray_ITEMSIZE(host);
    for (int axis = 0; axis < held->view.ndim; axis++) {
        npy_intp stride = PyArray_STRIDE(host, axis);
        held->shape[axis] = PyArray_DIM(host, axis);
        held->strides[axis] = stride & (itemsize - 1) ? itemsize : stride;
    }
}

/* Takes over the reference to `owner`. */
static int place_view(char *data, nd_storage *exported, nd_device *device, PyObject *owner,
                      nd_view *view) {
    nd_region region = nd_view_region(view);
    nd_extent extent = nd_region_extent(&region);
    if (exported && exported->device == device) {
        int64_t offset = (intptr_t)data - (intptr_t)exported->host;
        if (offset % region.itemsize == 0 && offset + extent.low >= 0 &&
            offset + extent.high <= exported->nbytes) {
            view->storage = exported;
            view->offset = offset;
            nd_handle_take(exported);
            Py_DECREF(owner);
            return 0;
        }
    }
    view->offset = -extent.low;
    nd_status status =
        nd_storage_wrap(device, data + extent.low, extent.high - extent.low, owner, &view->storage);
    if (status != ND_OK) {
        Py_DECREF(owner);
        return ndpy_check(status);
    }
    nd_handle_take(view->storage);
    nd_storage_release(view->storage);
    return 0;
}

int ndpy_hold_numpy(PyArrayObject *host, nd_device *device, nd_held *held) {
    nd_storage *exported;
    PyObject *guard;
    if (trace_memory(host, &exported, &guard) < 0)
        return -1;
    PyObject *owner = guard ? Py_BuildValue("ON", host, guard) : Py_NewRef(host);
    if (!owner)
        return -1;
    /* The guard may have started the garbage collector, and so any code. */
    if (guard && !ndpy_is_addressable(host)) {
        Py_DECREF(owner);
        PyErr_SetString(PyExc_ValueError, "the NumPy array changed its layout while it was read");
        return -1;
    }
    read_layout(host, held);
    return place_view(PyArray_BYTES(host), exported, device, owner, &held->view);
}

bool ndpy_owner_is_private(void *owner) {
    for (PyObject *link = owner; link && PyArray_CheckExact(link);) {
        PyArrayObject *array = (PyArrayObject *)link;
        PyObject *weak_references = *(PyObject **)((char *)link + PyArray_Type.tp_weaklistoffset);
        if (Py_REFCNT(link) > 1 || weak_references)
            return false;
        link = PyArray_BASE(array);
        if (PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA))
            return !link;
    }
    return false;
}

void ndpy_release_owner(void *owner) {
    Py_DECREF((PyObject *)owner);
}

int ndpy_sharing_init(PyObject *module) {
    if (ndpy_import_init(module) < 0 || ndpy_export_init() < 0)
        return -1;
    return ndpy_borrow_init();
}
