/* nd.array and nd.asarray. NumPy reads whatever is not an array yet; the result is then shared
 * where the caller and the device allow it, and copied otherwise. */
#include "engine/devices.h"
#include "python/arguments.h"
#include "python/buffer.h"
#include "python/dtypes.h"
#include "python/lists.h"
#include "python/manager.h"
#include "python/sharing.h"
#include "python/sparse.h"
#include "python/strings.h"

#define DIRECT_COPY_BYTES (256 << 10) /* beyond this, the engine's threads are faster */

static void *refuse_copy(const char *reason) {
    return PyErr_Format(PyExc_ValueError, "copy=False, but a copy cannot be avoided: %s", reason);
}

/* `data` is laid out as the new array `result` is, on the host. */
static ndpy_array *fill_directly(ndpy_array *result, const void *data, int64_t nbytes) {
    if (!result || nbytes == 0)
        return result;
    nd_storage *storage = result->view.storage;
    nd_storage_retain(storage);
    nd_status status = nd_engine_allocate(storage);
    if (status == ND_OK)
        memcpy(storage->host, data, nbytes);
    nd_storage_release(storage);
    return ndpy_array_if_ok(result, status);
}

static ndpy_array *copy_view(const nd_view *from, nd_dtype dtype, nd_device *device,
                             PyObject *owner) {
    int order[ND_MAX_RANK];
    ndpy_order_like(from, 'K', order);
    ndpy_array *result = ndpy_array_new(device, dtype, from->ndim, from->shape, order, owner);
    return result ? ndpy_array_if_ok(result, nd_engine_copy(from, &result->view)) : NULL;
}

static ndpy_array *new_like(PyArrayObject *host, nd_dtype dtype, nd_device *device,
                            PyObject *owner) {
    return ndpy_array_new(device, dtype, PyArray_NDIM(host), (int64_t *)PyArray_DIMS(host), NULL,
                          owner);
}

static ndpy_array *copy_addressable(PyArrayObject *host, nd_dtype dtype, nd_device *device,
                                    PyObject *owner) {
    int64_t nbytes =
        nd_shape_size(PyArray_NDIM(host), (int64_t *)PyArray_DIMS(host)) * PyArray_ITEMSIZE(host);
    bool is_direct = device->is_host && nbytes <= DIRECT_COPY_BYTES &&
                     PyArray_IS_C_CONTIGUOUS(host) && ndpy_dtype_of(PyArray_DESCR(host)) == dtype;
    if (is_direct || nbytes == 0)
        return fill_directly(new_like(host, dtype, device, owner), PyArray_DATA(host), nbytes);
    nd_held source;
    if (ndpy_hold_numpy(host, nd_device_cpu(), &source) < 0)
        return NULL;
    ndpy_array *result = copy_view(&source.view, dtype, device, owner);
    nd_held_drop(&source);
    return result;
}

static ndpy_array *copy_numpy(PyArrayObject *host, nd_dtype dtype, nd_device *device,
                              PyObject *owner) {
    if (ndpy_is_addressable(host))
        return copy_addressable(host, dtype, device, owner);
    PyArray_Descr *descr = (PyArray_Descr *)Py_NewRef(ndpy_descr(dtype));
    PyArrayObject *plain = (PyArrayObject *)PyArray_NewLikeArray(host, NPY_KEEPORDER, descr, false);
    ndpy_array *result = NULL;
    if (plain && PyArray_CopyInto(plain, host) == 0)
        result = copy_addressable(plain, dtype, device, owner);
    Py_XDECREF(plain);
    return result;
}

static ndpy_array *share_numpy(PyArrayObject *host, nd_device *device, PyObject *owner) {
    unsigned flags = PyArray_ISWRITEABLE(host) ? 0 : NDPY_READ_ONLY;
    if (nd_shape_size(PyArray_NDIM(host), (int64_t *)PyArray_DIMS(host)) == 0) {
        ndpy_array *empty = new_like(host, ndpy_dtype_of(PyArray_DESCR(host)), device, owner);
        if (empty)
            empty->flags |= flags;
        return empty;
    }
    nd_held shared;
    if (ndpy_hold_numpy(host, device, &shared) < 0)
        return NULL;
    nd_region region = nd_view_region(&shared.view);
    if (!PyArray_ISONESEGMENT(host) && nd_region_may_repeat(&region))
        flags = NDPY_READ_ONLY;
    ndpy_array *result = ndpy_array_wrap(&shared.view, flags, owner);
    nd_held_drop(&shared);
    return result;
}

static const char *obstacle_to_sharing(PyArrayObject *host, nd_device *device) {
    if (!ndpy_is_addressable(host))
        return "the data is unaligned, byte-swapped or of another dtype";
    if (device->is_host)
        return NULL;
    if (!device->unified)
        return "the device has memory of its own";
    /* A driver may write to host memory whenever it is mapped, changed or not. */
    if (!PyArray_ISWRITEABLE(host) && ndpy_exporting_device(host) != device)
        return "an OpenCL device cannot share read-only memory";
    return NULL;
}

bool ndpy_can_share(PyArrayObject *host, nd_device *device) {
    return !obstacle_to_sharing(host, device);
}

/* No masked array exists before numpy.ma has been imported, which is too slow to do here. */
static int is_masked(PyObject *object) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy.ma");
    if (!module)
        return 0;
    PyObject *type = PyObject_GetAttrString(module, "MaskedArray");
    int result = type ? PyObject_IsInstance(object, type) : -1;
    Py_XDECREF(type);
    return result;
}

int ndpy_check_importable(PyArrayObject *host) {
    int masked = PyArray_CheckExact(host) ? 0 : is_masked((PyObject *)host);
    if (masked > 0)
        PyErr_SetString(PyExc_TypeError, "ndres has no masked arrays, and will not drop a mask: "
                                         "pass `a.filled(value)` or `a.compressed()`");
    if (masked)
        return -1;
    if (PyArray_NDIM(host) <= ND_MAX_RANK)
        return 0;
    PyErr_Format(PyExc_ValueError, "an array has at most %d dimensions, not %d", ND_MAX_RANK,
                 PyArray_NDIM(host));
    return -1;
}

static ndpy_array *import_numpy(PyArrayObject *host, nd_dtype dtype, nd_device *device,
                                ndpy_copy_mode copy, PyObject *owner) {
    if (ndpy_check_importable(host) < 0)
        return NULL;
    nd_dtype own = ndpy_dtype_of(PyArray_DESCR(host));
    if (dtype == ND_NO_DTYPE && (dtype = own) == ND_NO_DTYPE) {
        if (ndpy_is_text_dtype(PyArray_DESCR(host)))
            return (ndpy_array *)PyErr_Format(
                PyExc_TypeError, "this operation needs numbers, and was given strings");
        PyErr_Format(PyExc_TypeError,
                     "ndres has no dtype for %R: it holds bools, integers of up to 64 bits, and "
                     "floats and complex numbers of up to double precision",
                     PyArray_DESCR(host));
        return NULL;
    }
    /* Sharing with OpenCL costs a wait at every kernel, so it has to be asked for. */
    if (copy == NDPY_COPY_IF_NEEDED && !device->is_host && ndpy_exporting_device(host) != device)
        copy = NDPY_COPY_ALWAYS;
    if (copy != NDPY_COPY_ALWAYS) {
        const char *obstacle = dtype == own ? obstacle_to_sharing(host, device) : "dtypes differ";
        if (!obstacle)
            return share_numpy(host, device, owner);
        if (copy == NDPY_COPY_NEVER)
            return refuse_copy(obstacle);
    }
    return copy_numpy(host, dtype, device, owner);
}

/* `source` is an array or a buffer. */
static ndpy_array *import_own(ndpy_array *source, nd_dtype dtype, nd_device *device,
                              ndpy_copy_mode copy, PyObject *owner) {
    if (ndpy_array_check_open(source) < 0)
        return NULL;
    if (dtype == ND_NO_DTYPE)
        dtype = source->view.dtype;
    if (copy != NDPY_COPY_ALWAYS && dtype == source->view.dtype && device == source->device) {
        if (ndpy_is_array((PyObject *)source))
            return (ndpy_array *)Py_NewRef(source);
        return ndpy_array_wrap(&source->view, source->flags, owner);
    }
    if (copy == NDPY_COPY_NEVER)
        return refuse_copy(device == source->device ? "dtypes differ" : "devices differ");
    return copy_view(&source->view, dtype, device, owner);
}

static int choose_default_dtype(PyObject *object, PyArrayObject *host, nd_device *device,
                                nd_dtype *dtype) {
    nd_dtype found = ndpy_dtype_of(PyArray_DESCR(host));
    if (device->has_float64 || !nd_dtype_is_double(found))
        return 0;
    int is_meant = ndpy_holds_doubles(object);
    if (is_meant == 0)
        *dtype = nd_dtype_single(found);
    return is_meant < 0 ? -1 : 0;
}

static ndpy_array *import_through_numpy(PyObject *object, nd_dtype dtype, nd_device *device,
                                        ndpy_copy_mode copy, PyObject *owner) {
    PyArray_Descr *descr =
        dtype == ND_NO_DTYPE ? NULL : (PyArray_Descr *)Py_NewRef(ndpy_descr(dtype));
    int flags = NPY_ARRAY_FORCECAST | (copy == NDPY_COPY_NEVER ? NPY_ARRAY_ENSURENOCOPY : 0);
    PyArrayObject *host = (PyArrayObject *)PyArray_FromAny(object, descr, 0, 0, flags, NULL);
    ndpy_array *result = NULL;
    if (host && (dtype != ND_NO_DTYPE || choose_default_dtype(object, host, device, &dtype) == 0))
        result = import_numpy(host, dtype, device, copy, owner);
    Py_XDECREF(host);
    return result;
}

/* False if `object` is left for NumPy to read. */
static bool import_numbers(PyObject *object, nd_dtype dtype, nd_device *host, PyObject *owner,
                           ndpy_array **result) {
    nd_shape shape;
    nd_dtype found = ndpy_guess_layout(object, &shape);
    if (found == ND_NO_DTYPE || (dtype != ND_NO_DTYPE && dtype != found))
        return false;
    int64_t size = nd_shape_size(shape.ndim, shape.sizes);
    ndpy_list_item *items = PyMem_New(ndpy_list_item, size);
    bool is_read = items && ndpy_read_numbers(object, &shape, found, items);
    if (is_read)
        *result = fill_directly(ndpy_array_new(host, found, shape.ndim, shape.sizes, NULL, owner),
                                items, size * sizeof *items);
    PyMem_Free(items);
    return is_read;
}

/* NumPy takes a matrix of SciPy's for one opaque object, so its error does not say what is wrong.
 */
static void explain_sparse(PyObject *object) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool is_scipy = !ndpy_is_sparse(object) && PyObject_HasAttrString(object, "tocsr");
    PyErr_Restore(type, value, traceback);
    if (is_scipy)
        PyErr_Format(PyExc_TypeError,
                     "a %s is never made dense unasked: use nd.sparse.from_scipy(), or toarray()",
                     Py_TYPE(object)->tp_name);
}

static ndpy_array *import_other(PyObject *object, nd_dtype dtype, nd_device *device,
                                ndpy_copy_mode copy, PyObject *owner) {
    if (ndpy_is_list(object) || ndpy_is_python_number(object) ||
        PyArray_IsScalar(object, Generic)) {
        if (copy == NDPY_COPY_NEVER)
            return refuse_copy("a list or a number is not an array in memory");
        copy = NDPY_COPY_ALWAYS; /* into the pool, where it is counted and limited */
    }
    ndpy_array *result;
    if (device->is_host && import_numbers(object, dtype, device, owner, &result))
        return result;
    PyObject *readable = ndpy_export_nested(object);
    result = readable ? import_through_numpy(readable, dtype, device, copy, owner) : NULL;
    Py_XDECREF(readable);
    if (!result)
        explain_sparse(object);
    return result;
}

ndpy_array *ndpy_import(PyObject *object, nd_dtype dtype, nd_device *device, ndpy_copy_mode copy,
                        PyObject *owner) {
    if (ndpy_view_of(object))
        return import_own((ndpy_array *)object, dtype, device, copy, owner);
    if (PyArray_Check(object))
        return import_numpy((PyArrayObject *)object, dtype, device, copy, owner);
    return import_other(object, dtype, device, copy, owner);
}

nd_device *ndpy_import_device(PyObject *self, PyObject *device, PyObject *object) {
    if (!device && ndpy_view_of(object) && !(self && ndpy_is_manager(self)))
        return ((ndpy_array *)object)->device;
    return ndpy_creation_device(self, device);
}

/* `values` are the object, the dtype and the device. */
static PyObject *make_array(PyObject *self, PyObject *const *values, ndpy_copy_mode copy) {
    PyObject *object = values[0];
    nd_dtype dtype;
    if (ndpy_parse_dtype(values[1], ND_NO_DTYPE, &dtype) < 0)
        return NULL;
    nd_device *device = ndpy_import_device(self, values[2], object);
    if (!device)
        return NULL;
    ndpy_array *source = ndpy_is_array(object) ? (ndpy_array *)object : NULL;
    /* As in NumPy, a scalar becomes an array that can be written to. */
    if (source && ndpy_flags_scalar(source->flags) && copy == NDPY_COPY_IF_NEEDED)
        copy = NDPY_COPY_ALWAYS;
    bool is_method = ndpy_is_manager(self);
    PyObject *owner = is_method ? self : ndpy_view_of(object) ? object : NULL;
    ndpy_array *result = ndpy_import(object, dtype, device, copy, owner);
    if (result && result == source && is_method && ndpy_resource_manager(&source->resource) != self)
        Py_SETREF(result, ndpy_array_wrap(&source->view, source->flags, self));
    return (PyObject *)result;
}

/* `values` are those of make_array, and the order. */
static PyObject *make_in_order(PyObject *self, PyObject *const *values, ndpy_copy_mode copy) {
    char order;
    if (ndpy_parse_order(values[3], "KACF", &order) < 0)
        return NULL;
    ndpy_array *made = (ndpy_array *)make_array(self, values, copy);
    if (!made || ndpy_has_order(&made->view, order == 'A' ? 'K' : order))
        return (PyObject *)made;
    if (copy == NDPY_COPY_NEVER)
        Py_SETREF(made,
                  (ndpy_array *)PyErr_Format(PyExc_ValueError, "order '%c' needs a copy", order));
    else
        Py_SETREF(made, ndpy_array_copy(made, made->device, made->view.dtype, order,
                                        PyModule_Check(self) ? (PyObject *)made : self));
    return (PyObject *)made;
}

static PyObject *make(const char *name, PyObject *usual_copy, PyObject *self, NDPY_PARAMETERS) {
    ndpy_signature signature = {name, 1, 2, {"obj", "dtype", "device", "order", "copy"}};
    PyObject *values[5];
    ndpy_copy_mode copy;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_copy(values[4] ? values[4] : usual_copy, &copy) < 0)
        return NULL;
    if (ndpy_means_strings(values[0], values[1]))
        return ndpy_make_strings(self, values, values[4] ? values[4] : usual_copy);
    return make_in_order(self, values, copy);
}

static PyObject *array(PyObject *self, NDPY_PARAMETERS) {
    return make("array", Py_True, self, NDPY_ARGUMENTS);
}

/* Libraries begin every function with this, mostly on what is an array already. */
static PyObject *asarray(PyObject *self, NDPY_PARAMETERS) {
    ndpy_array *given = nargs == 1 && ndpy_is_array(args[0]) ? (ndpy_array *)args[0] : NULL;
    if (given && !kwnames && given->view.storage && !given->flags && PyModule_CheckExact(self))
        return Py_NewRef(given);
    return make("asarray", NULL, self, NDPY_ARGUMENTS);
}

static PyMethodDef functions[] = {
    NDPY_FUNCTION("array", array,
                  "array($self, obj, dtype=None, *, device=None, order='K', copy=True)\n--\n\n"
                  "A new array with a copy of `obj`: anything that NumPy can read."),
    NDPY_FUNCTION("asarray", asarray,
                  "asarray($self, obj, dtype=None, *, device=None, order='K', copy=None)\n--\n\n"
                  "`obj` as an array, which shares its memory where that is possible.\n\n"
                  "Operations on memory that NumPy can still reach run one at a time: for\n"
                  "full speed use array() or NDManager.borrow(). copy=False raises\n"
                  "ValueError if it cannot share, and also shares with a unified OpenCL device."),
    {0},
};

int ndpy_import_init(PyObject *module) {
    if (PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return ndpy_add_methods(&ndpy_ManagerType, functions);
}
