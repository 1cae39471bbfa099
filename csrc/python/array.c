/* The NDArray type: its life, and the attributes that describe it. */
#include "python/operations.h"

#include "python/device.h"
#include "python/gradients.h"
#include "python/sharing.h"
#include "python/workspace.h"

#define MOST_SPARE 64

static ndpy_array *spare[MOST_SPARE];
static int spare_count;

static void close_array(ndpy_resource *resource) {
    ndpy_array *self = (ndpy_array *)resource;
    nd_storage *storage = self->view.storage;
    self->view.storage = NULL;
    storage->stamp = nd_storage_clock();
    if (storage->links)
        ndpy_unmark(self, storage);
    nd_handle_drop(storage);
}

static const ndpy_resource_kind array_kind = {.close = close_array};

static void dealloc(PyObject *object) {
    ndpy_array *self = (ndpy_array *)object;
    ndpy_resource_end(&self->resource);
    nd_storage *storage = self->view.storage;
    nd_storage *pinned = self->pinned;
    if (storage && storage->links)
        ndpy_unmark(self, storage);
    if (self->view.shape != self->dims)
        PyMem_Free(self->view.shape);
    if (spare_count < MOST_SPARE)
        spare[spare_count++] = self;
    else
        PyObject_Free(self);
    if (storage)
        nd_handle_drop(storage);
    if (pinned)
        nd_export_end(pinned);
}

/* An array that has its shape, but neither strides nor storage yet. */
static ndpy_array *allocate(nd_device *device, nd_dtype dtype, int ndim, const int64_t *shape,
                            PyObject *owner) {
    ndpy_array *self = spare_count ? spare[--spare_count] : PyObject_Malloc(sizeof *self);
    if (!self)
        return (ndpy_array *)PyErr_NoMemory();
    PyObject_Init((PyObject *)self, &ndpy_ArrayType);
    self->view = (nd_view){NULL, dtype, ndim, 0, self->dims, NULL};
    self->device = device;
    self->flags = 0;
    self->pinned = NULL;
    if (ndpy_resource_begin(&self->resource, &array_kind, owner) < 0) {
        Py_DECREF(self);
        return NULL;
    }
    if (ndim > NDPY_INLINE_RANK)
        self->view.shape = PyMem_New(int64_t, 2 * (size_t)ndim);
    if (!self->view.shape) {
        Py_DECREF(self);
        return (ndpy_array *)PyErr_NoMemory();
    }
    self->view.strides = self->view.shape + ndim;
    for (int axis = 0; axis < ndim; axis++)
        self->view.shape[axis] = shape[axis];
    return self;
}

ndpy_array *ndpy_array_wrap(const nd_view *view, unsigned flags, PyObject *owner) {
    ndpy_array *self = allocate(view->storage->device, view->dtype, view->ndim, view->shape, owner);
    if (!self)
        return NULL;
    for (int axis = 0; axis < view->ndim; axis++)
        self->view.strides[axis] = view->strides[axis];
    self->view.offset = view->offset;
    self->view.storage = view->storage;
    self->flags = flags;
    nd_handle_take(view->storage);
    return self;
}

ndpy_array *ndpy_array_new(nd_device *device, nd_dtype dtype, int ndim, const int64_t *shape,
                           const int *order, PyObject *owner) {
    int64_t nbytes;
    if (ndpy_check(nd_shape_bytes(ndim, shape, dtype, &nbytes)) < 0)
        return NULL;
    ndpy_array *self = allocate(device, dtype, ndim, shape, owner);
    if (!self)
        return NULL;
    nd_reserve *reserve = ndpy_reserve_for(&self->resource, owner);
    if (!ndpy_array_if_ok(self, nd_storage_new_in(reserve, device, nbytes, &self->view.storage)))
        return NULL;
    self->view.storage->handles = 1;
    nd_strides_dense(ndim, shape, order, nd_dtype_size(dtype), self->view.strides);
    return self;
}

void ndpy_order_like(const nd_view *view, char letter, int *order) {
    int ndim = view->ndim;
    bool c_contiguous = nd_view_is_c_contiguous(view);
    bool f_contiguous =
        nd_is_f_contiguous(ndim, view->shape, view->strides, nd_dtype_size(view->dtype));
    bool reversed = letter == 'F' || (letter != 'C' && f_contiguous && !c_contiguous);
    bool sorted = letter == 'K' && !c_contiguous && !f_contiguous;
    for (int axis = 0; axis < ndim; axis++) {
        int place = axis;
        for (; sorted && place > 0 &&
               nd_abs(view->strides[order[place - 1]]) < nd_abs(view->strides[axis]);
             place--)
            order[place] = order[place - 1];
        order[place] = reversed ? ndim - 1 - axis : axis;
    }
}

bool ndpy_has_order(const nd_view *view, char order) {
    bool c = order != 'F' && nd_view_is_c_contiguous(view);
    bool f = order != 'C' &&
             nd_is_f_contiguous(view->ndim, view->shape, view->strides, nd_dtype_size(view->dtype));
    return order == 'K' || c || f;
}

ndpy_array *ndpy_array_copy(ndpy_array *array, nd_device *device, nd_dtype dtype, char order,
                            PyObject *owner) {
    if (ndpy_array_check_open(array) < 0)
        return NULL;
    int axes[ND_MAX_RANK];
    ndpy_order_like(&array->view, order, axes);
    ndpy_array *copy =
        ndpy_array_new(device, dtype, array->view.ndim, array->view.shape, axes, owner);
    return copy ? ndpy_array_if_ok(copy, nd_engine_copy(&array->view, &copy->view)) : NULL;
}

int ndpy_array_check_writable(ndpy_array *array) {
    if (ndpy_array_check_open(array) < 0)
        return -1;
    if (!(array->flags & NDPY_READ_ONLY))
        return 0;
    if (ndpy_flags_scalar(array->flags))
        PyErr_SetString(PyExc_TypeError, "this 0-d array stands for a NumPy scalar, and cannot be "
                                         "changed; a[i, ...] gives a writable view of an element");
    else
        PyErr_SetString(PyExc_ValueError, "assignment destination is read-only");
    return -1;
}

/* A scalar hashes as the number that it equals. pandas takes a failed hash for "no match". */
static Py_hash_t hash(PyObject *self) {
    if (!ndpy_flags_scalar(((ndpy_array *)self)->flags))
        return PyObject_HashNotImplemented(self);
    PyObject *number = ndpy_array_item((ndpy_array *)self);
    PyObject *same = number ? PyObject_RichCompare(number, number, Py_EQ) : NULL;
    Py_hash_t code = -1;
    if (same) /* a NaN goes by identity, and `number` is a new object each time */
        code = same == Py_True ? PyObject_Hash(number) : PyBaseObject_Type.tp_hash(self);
    Py_XDECREF(same);
    Py_XDECREF(number);
    return code;
}

static const nd_view *view_of(PyObject *self) {
    return &((ndpy_array *)self)->view;
}

static PyObject *get_shape(PyObject *self, void *unused) {
    return ndpy_tuple_of(view_of(self)->ndim, view_of(self)->shape);
}

static PyObject *get_strides(PyObject *self, void *unused) {
    return ndpy_tuple_of(view_of(self)->ndim, view_of(self)->strides);
}

static PyObject *get_ndim(PyObject *self, void *unused) {
    return PyLong_FromLong(view_of(self)->ndim);
}

static PyObject *get_size(PyObject *self, void *unused) {
    return PyLong_FromLongLong(nd_view_size(view_of(self)));
}

static PyObject *get_itemsize(PyObject *self, void *unused) {
    return PyLong_FromLong(nd_dtype_size(view_of(self)->dtype));
}

static PyObject *get_nbytes(PyObject *self, void *unused) {
    return PyLong_FromLongLong(nd_view_size(view_of(self)) * nd_dtype_size(view_of(self)->dtype));
}

static PyObject *get_dtype(PyObject *self, void *unused) {
    return Py_NewRef(ndpy_descr(view_of(self)->dtype));
}

static PyObject *get_device(PyObject *self, void *unused) {
    return ndpy_device_object(((ndpy_array *)self)->device);
}

static PyObject *get_readonly(PyObject *self, void *unused) {
    return PyBool_FromLong(((ndpy_array *)self)->flags & NDPY_READ_ONLY);
}

static PyObject *get_offset(PyObject *self, void *unused) {
    return PyLong_FromLongLong(view_of(self)->offset);
}

static PyObject *represent(PyObject *self) {
    return ndpy_call_python("ndres._display", "array_repr", &self, 1, NULL);
}

static PyObject *to_string(PyObject *self) {
    return ndpy_call_python("ndres._display", "array_str", &self, 1, NULL);
}

static PyObject *iterate(PyObject *self) {
    if (ndpy_array_check_open((ndpy_array *)self) < 0)
        return NULL;
    if (view_of(self)->ndim == 0)
        return PyErr_Format(PyExc_TypeError, "iteration over a 0-d array");
    return PySeqIter_New(self);
}

static PyGetSetDef attributes[] = {
    {"shape", get_shape, NULL, "The length of each axis.", NULL},
    {"strides", get_strides, NULL, "Bytes from one element to the next along each axis.", NULL},
    {"ndim", get_ndim, NULL, "The number of axes.", NULL},
    {"size", get_size, NULL, "The number of elements.", NULL},
    {"itemsize", get_itemsize, NULL, "Bytes of one element.", NULL},
    {"nbytes", get_nbytes, NULL, "Bytes of all elements.", NULL},
    {"dtype", get_dtype, NULL, "The element type, as a NumPy dtype.", NULL},
    {"device", get_device, NULL, "The Device that holds the elements.", NULL},
    {"readonly", get_readonly, NULL, "Whether stores into this array are refused.", NULL},
    {"_offset", get_offset, NULL, NULL, NULL},
    {0},
};

PyTypeObject ndpy_ArrayType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ndres.NDArray",
    .tp_doc = "An n-dimensional array on a device, with NumPy's semantics, owned by a manager.\n\n"
              "Made by array(), asarray(), zeros() and the other creation functions.",
    .tp_basicsize = sizeof(ndpy_array),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_base = &ndpy_ResourceType,
    .tp_dealloc = dealloc,
    .tp_repr = represent,
    .tp_str = to_string,
    .tp_hash = hash,
    .tp_richcompare = ndpy_array_compare,
    .tp_iter = iterate,
    .tp_as_number = &ndpy_array_number,
    .tp_as_mapping = &ndpy_array_mapping,
    .tp_as_sequence = &ndpy_array_sequence,
    .tp_as_buffer = &ndpy_array_buffer_procs,
    .tp_getset = attributes,
};

int ndpy_array_init(PyObject *module) {
    if (PyModule_AddType(module, &ndpy_ArrayType) < 0)
        return -1;
    /* Only hash() knows of scalars: isinstance(x, Hashable) looks here, and must say no. */
    int result = PyDict_SetItemString(ndpy_ArrayType.tp_dict, "__hash__", Py_None);
    PyType_Modified(&ndpy_ArrayType);
    return result;
}
