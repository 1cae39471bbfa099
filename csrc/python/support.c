/* Private functions for the parts of ndres that are written in Python. They check their arguments
 * as public ones do, since nothing stops a program from calling them. */
#include "python/indexing.h"

#include "python/composing.h"
#include "python/device.h"
#include "python/sharing.h"

static PyObject *as_result(PyObject *module, PyObject *args) {
    PyObject *value;
    ndpy_array *operand;
    int scalar;
    if (!PyArg_ParseTuple(args, "OO!p", &value, &ndpy_ArrayType, &operand, &scalar))
        return NULL;
    ndpy_array *result = ndpy_operand(value, operand->device);
    if (!result)
        return NULL;
    unsigned flags = scalar && result->view.ndim == 0 ? NDPY_SCALAR : result->flags;
    Py_SETREF(result, ndpy_array_wrap(&result->view, flags, (PyObject *)operand));
    return (PyObject *)result;
}

static bool lies_within(const nd_view *view, int64_t nbytes) {
    int64_t itemsize = nd_dtype_size(view->dtype);
    int64_t low = view->offset;
    int64_t high = view->offset;
    bool fits = view->offset % itemsize == 0;
    for (int axis = 0; axis < view->ndim; axis++) {
        int64_t reach;
        fits &= view->strides[axis] % itemsize == 0 &&
                !__builtin_mul_overflow(view->strides[axis], view->shape[axis] - 1, &reach) &&
                !__builtin_add_overflow(reach < 0 ? low : high, reach, reach < 0 ? &low : &high);
    }
    return fits && low >= 0 && high <= nbytes - itemsize;
}

static PyObject *restride(PyObject *module, PyObject *args) {
    ndpy_array *array;
    PyObject *given[3];
    long long offset;
    int read_only = 0;
    nd_dtype dtype;
    nd_shape shape;
    nd_shape strides;
    int64_t nbytes;
    if (!PyArg_ParseTuple(args, "O!OOOL|p", &ndpy_ArrayType, &array, &given[0], &given[1],
                          &given[2], &offset, &read_only) ||
        ndpy_parse_dtype(given[0], ND_NO_DTYPE, &dtype) < 0 ||
        ndpy_parse_shape(given[1], &shape) < 0 || ndpy_parse_shape(given[2], &strides) < 0 ||
        ndpy_check(nd_shape_bytes(shape.ndim, shape.sizes, dtype, &nbytes)) < 0 ||
        ndpy_array_check_open(array) < 0)
        return NULL;
    if (shape.ndim != strides.ndim)
        return PyErr_Format(PyExc_ValueError, "there must be one stride for each axis");
    const nd_storage *storage = array->view.storage;
    nd_view view = {NULL, dtype, shape.ndim, nbytes ? offset : 0, shape.sizes, strides.sizes};
    for (int axis = 0; axis < shape.ndim; axis++)
        if (nbytes == 0 || (shape.sizes[axis] == 1 && strides.sizes[axis] % nd_dtype_size(dtype)))
            strides.sizes[axis] = nd_dtype_size(dtype);
    bool aligned = (uintptr_t)storage->host % nd_dtype_size(nd_dtype_real(dtype)) == 0;
    if (nbytes && !(aligned && lies_within(&view, storage->nbytes)))
        return PyErr_Format(PyExc_ValueError,
                            "the view is not aligned for %s, or reaches outside the array's memory",
                            nd_dtypes[dtype].name);
    nd_region region = nd_view_region(&view);
    return ndpy_array_view(array, &view,
                           read_only || nd_region_may_repeat(&region) ? NDPY_READ_ONLY : 0);
}

static PyObject *storage_id(PyObject *module, PyObject *object) {
    ndpy_array *array = ndpy_operand(object, NULL);
    PyObject *id = array ? PyLong_FromVoidPtr(array->view.storage) : NULL;
    Py_XDECREF(array);
    return id;
}

static PyObject *is_scalar(PyObject *module, PyObject *object) {
    return PyBool_FromLong(ndpy_is_array(object) &&
                           ndpy_flags_scalar(((ndpy_array *)object)->flags));
}

static PyObject *find_true(PyObject *module, PyObject *object) {
    ndpy_array *mask = (ndpy_array *)object;
    if (!ndpy_is_array(object) || mask->view.dtype != ND_BOOL)
        return PyErr_Format(PyExc_TypeError, "a mask must be an NDArray of bool");
    return ndpy_array_check_open(mask) < 0 ? NULL
                                           : (PyObject *)ndpy_find_true(mask, mask->device, object);
}

/* A false claim cannot lead outside an array, since indices are clamped all the same. */
static PyObject *below(PyObject *module, PyObject *args) {
    ndpy_array *index;
    long long length;
    if (!PyArg_ParseTuple(args, "O!L", &ndpy_ArrayType, &index, &length))
        return NULL;
    nd_view_note_range(&index->view, 0, length - 1);
    return Py_NewRef(index);
}

/* Unlike `empty`, this takes no memory until a kernel writes to it. */
static PyObject *new_like(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs != 4 || !ndpy_is_array(args[0]))
        return PyErr_Format(PyExc_TypeError,
                            "_new takes an NDArray, a shape, a dtype and an order");
    ndpy_array *like = (ndpy_array *)args[0];
    nd_shape shape;
    nd_dtype dtype;
    char letter;
    int order[ND_MAX_RANK];
    if (ndpy_parse_shape(args[1], &shape) < 0 ||
        ndpy_parse_dtype(args[2] == Py_None ? NULL : args[2], like->view.dtype, &dtype) < 0 ||
        ndpy_parse_order(args[3], "CK", &letter) < 0 || ndpy_array_check_open(like) < 0)
        return NULL;
    ndpy_order_like(&like->view, letter, order);
    return (PyObject *)ndpy_array_new(like->device, dtype, shape.ndim, shape.sizes,
                                      shape.ndim == like->view.ndim ? order : NULL, args[0]);
}

static PyObject *add_member(PyObject *module, PyObject *args) {
    PyTypeObject *type;
    PyObject *name;
    PyObject *member;
    if (!PyArg_ParseTuple(args, "O!UO", &PyType_Type, &type, &name, &member))
        return NULL;
    if (strncmp(type->tp_name, "ndres.", 6) != 0)
        return PyErr_Format(PyExc_TypeError, "%s is not one of ndres's types", type->tp_name);
    PyObject *stored = PyDict_SetDefault(type->tp_dict, name, member);
    PyType_Modified(type);
    return stored ? Py_NewRef(Py_None) : NULL;
}

/* The start of DLPack's DLTensor, and what comes before one in a versioned capsule. */
typedef struct {
    void *data;
    int32_t device[2], ndim;
    uint8_t code, bits;
} dlpack_tensor;

typedef struct {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

/* NumPy makes and reads the capsules, but knows no bfloat16, which therefore passes as uint16. */
static PyObject *retype_dlpack(PyObject *module, PyObject *args) {
    PyObject *capsule;
    unsigned char from;
    unsigned char to;
    if (!PyArg_ParseTuple(args, "Obb", &capsule, &from, &to))
        return NULL;
    dlpack_tensor *tensor = NULL;
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        tensor = PyCapsule_GetPointer(capsule, "dltensor");
    } else if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        tensor = versioned->major == 1 ? &versioned->tensor : NULL;
    }
    if (!tensor || tensor->code != from || tensor->bits != 16)
        Py_RETURN_FALSE;
    tensor->code = to;
    Py_RETURN_TRUE;
}

static PyMethodDef functions[] = {
    {"_find_true", find_true, METH_O, "_find_true(mask): the flat positions of its true elements"},
    {"_below", below, METH_VARARGS,
     "_below(index, length): the index, known from now on to be in range(length)"},
    {"_new", (PyCFunction)(void (*)(void))new_like, METH_FASTCALL,
     "_new(like, shape, dtype, order): an array for a result, on that device and with its owner"},
    {"_add_member", add_member, METH_VARARGS,
     "_add_member(type, name, member): gives a C type a method that is written in Python"},
    {"_retype_dlpack", retype_dlpack, METH_VARARGS,
     "_retype_dlpack(capsule, old, new): changes the type code of a 16-bit tensor, if it is `old`"},
    {"_as_result", as_result, METH_VARARGS,
     "_as_result(value, operand, scalar): on the operand's device, owned as a result of it"},
    {"_restride", restride, METH_VARARGS,
     "_restride(x, dtype, shape, strides, offset, read_only=False): a view of x's storage, in "
     "bytes"},
    {"_storage_id", storage_id, METH_O, "_storage_id(x): the same for all views of one storage"},
    {"_is_scalar", is_scalar, METH_O, "_is_scalar(x): whether x stands for a NumPy scalar"},
    {0},
};

int ndpy_support_init(PyObject *module) {
    return ndpy_composing_init(module) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
