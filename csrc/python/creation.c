/* The creation functions. Each is a function of the module and a method of NDManager, so `self` is
 * either, and serves as the owner. */
#include "python/operations.h"

#include "engine/devices.h"
#include "model/scalar.h"

typedef enum { EMPTY, ZEROS, ONES, FULL } content;

static PyObject *filled(ndpy_array *array, content what, PyObject *value) {
    if (!array)
        return NULL;
    if (what == FULL) {
        if (ndpy_store(&array->view, value) < 0)
            Py_CLEAR(array);
        return (PyObject *)array;
    }
    nd_scalar scalar = nd_scalar_from_integer(array->view.dtype, what == ONES);
    if (what != EMPTY)
        return (PyObject *)ndpy_array_if_ok(array, nd_engine_fill(scalar, &array->view));
    nd_storage *storage = array->view.storage;
    nd_storage_retain(storage);
    nd_status status = nd_engine_allocate(storage);
    nd_storage_release(storage);
    return (PyObject *)ndpy_array_if_ok(array, status);
}

static int dtype_of_value(PyObject *value, nd_device *device, nd_dtype *dtype) {
    nd_operand_type type;
    int beyond_int64 = 0;
    if (PyLong_Check(value))
        PyLong_AsLongLongAndOverflow(value, &beyond_int64);
    if (!beyond_int64 && ndpy_scalar_type(value, &type)) {
        *dtype = nd_promote_all(&type, 1, device->has_float64);
        return 0;
    }
    ndpy_array *array = ndpy_operand(value, device);
    if (array)
        *dtype = array->view.dtype;
    Py_XDECREF(array);
    return array ? 0 : -1;
}

/* `values` are the shape, the fill value, the dtype, the order and the device. */
static PyObject *from_shape(PyObject *self, content what, PyObject *const *values) {
    nd_shape shape;
    nd_dtype dtype;
    char letter;
    if (ndpy_parse_shape(values[0], &shape) < 0 ||
        ndpy_parse_dtype(values[2], ND_NO_DTYPE, &dtype) < 0 ||
        ndpy_parse_order(values[3], "CF", &letter) < 0)
        return NULL;
    nd_device *device = ndpy_creation_device(self, values[4]);
    if (!device || (what == FULL && !values[2] && dtype_of_value(values[1], device, &dtype) < 0))
        return NULL;
    int reversed[ND_MAX_RANK];
    for (int axis = 0; axis < shape.ndim; axis++)
        reversed[axis] = shape.ndim - 1 - axis;
    return filled(ndpy_array_new(device, dtype == ND_NO_DTYPE ? ndpy_default_float(device) : dtype,
                                 shape.ndim, shape.sizes, letter == 'F' ? reversed : NULL, self),
                  what, values[1]);
}

static PyObject *like_array(PyObject *self, content what, ndpy_array *model, nd_device *device,
                            PyObject *const *values) {
    nd_shape shape = {0};
    nd_dtype dtype;
    char letter;
    nd_shape_broadcast(&shape, model->view.ndim, model->view.shape);
    if (ndpy_parse_dtype(values[2], model->view.dtype, &dtype) < 0 ||
        ndpy_parse_order(values[3], "KACF", &letter) < 0 ||
        (values[5] && ndpy_parse_shape(values[5], &shape) < 0))
        return NULL;
    int order[ND_MAX_RANK];
    if (shape.ndim == model->view.ndim)
        ndpy_order_like(&model->view, letter, order);
    for (int axis = 0; shape.ndim != model->view.ndim && axis < shape.ndim; axis++)
        order[axis] = letter == 'F' ? shape.ndim - 1 - axis : axis;
    PyObject *owner = PyModule_Check(self) ? (PyObject *)model : self;
    return filled(ndpy_array_new(device, dtype, shape.ndim, shape.sizes, order, owner), what,
                  values[1]);
}

/* `values` are the model, the fill value, the dtype, the order, the device and the shape. */
static PyObject *from_model(PyObject *self, content what, PyObject *const *values) {
    bool follows = ndpy_is_array(values[0]) && !values[4] && PyModule_Check(self);
    nd_device *device =
        follows ? ((ndpy_array *)values[0])->device : ndpy_creation_device(self, values[4]);
    /* Only the layout of the model matters, so NumPy's memory is looked at where it is. */
    ndpy_array *model =
        device ? ndpy_operand(values[0], PyArray_Check(values[0]) ? nd_device_cpu() : device)
               : NULL;
    PyObject *result = model ? like_array(self, what, model, device, values) : NULL;
    Py_XDECREF(model);
    return result;
}

static PyObject *create(const char *name, content what, bool like, PyObject *self,
                        NDPY_PARAMETERS) {
    const char *first = like ? "x" : "shape";
    const char *last = like ? "shape" : NULL;
    ndpy_signature full = {name, 2, 4, {first, "fill_value", "dtype", "order", "device", last}};
    ndpy_signature plain = {name, 1, 3, {first, "dtype", "order", "device", last}};
    PyObject *values[6];
    if (ndpy_parse(what == FULL ? &full : &plain, NDPY_ARGUMENTS, values + (what != FULL)) < 0)
        return NULL;
    if (what != FULL)
        values[0] = values[1];
    return like ? from_model(self, what, values) : from_shape(self, what, values);
}

#define DEFINE(name, what)                                                                         \
    static PyObject *name(PyObject *self, NDPY_PARAMETERS) {                                       \
        return create(#name, what, false, self, NDPY_ARGUMENTS);                                   \
    }                                                                                              \
    static PyObject *name##_like(PyObject *self, NDPY_PARAMETERS) {                                \
        return create(#name "_like", what, true, self, NDPY_ARGUMENTS);                            \
    }

DEFINE(empty, EMPTY)
DEFINE(zeros, ZEROS)
DEFINE(ones, ONES)
DEFINE(full, FULL)

#define ENTRIES(name, value, content)                                                              \
    NDPY_FUNCTION(#name, name,                                                                     \
                  #name "($self, /, shape, " value                                                 \
                        "dtype=None, order='C', *, device=None)\n--\n\n"                           \
                        "A new array " content "."),                                               \
        NDPY_FUNCTION(#name "_like", name##_like,                                                  \
                      #name "_like($self, x, /, " value                                            \
                            "dtype=None, order='K', *, device=None, shape=None)\n--\n\n"           \
                            "A new array " content ", with the shape, dtype and device of x.")

static PyMethodDef functions[] = {
    ENTRIES(empty, "", "of arbitrary values"),
    ENTRIES(zeros, "", "of zeros"),
    ENTRIES(ones, "", "of ones"),
    ENTRIES(full, "fill_value, ", "filled with a value"),
    {0},
};

static PyObject *fill(PyObject *self, PyObject *value) {
    return PyObject_SetItem(self, Py_Ellipsis, value) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"fill", fill, METH_O, "fill($self, value, /)\n--\n\nSet every element to a value."},
    {0},
};

int ndpy_add_creation_functions(PyObject *module, PyMethodDef *table) {
    return ndpy_add_methods(&ndpy_ManagerType, table) < 0 ? -1
                                                          : PyModule_AddFunctions(module, table);
}

int ndpy_creation_init(PyObject *module) {
    return ndpy_add_methods(&ndpy_ArrayType, methods) < 0
               ? -1
               : ndpy_add_creation_functions(module, functions);
}
