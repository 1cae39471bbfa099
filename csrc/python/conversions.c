/* From an array to Python's numbers and lists, to another dtype and to another device. */
#include "python/operations.h"

#include "python/device.h"
#include "python/gradients.h"
#include "python/sharing.h"

PyObject *ndpy_array_item(ndpy_array *self) {
    nd_scalar value;
    if (ndpy_array_check_open(self) < 0 || ndpy_check(nd_engine_read(&self->view, &value)) < 0)
        return NULL;
    return ndpy_scalar_to_python(self->view.dtype, value);
}

int ndpy_array_truth(PyObject *self) {
    ndpy_array *array = (ndpy_array *)self;
    int64_t size = nd_view_size(&array->view);
    if (size != 1) {
        if (ndpy_array_check_open(array) == 0)
            PyErr_Format(PyExc_ValueError,
                         "The truth value of an array with %s is ambiguous. Use a.any() or a.all()",
                         size ? "more than one element" : "no elements");
        return -1;
    }
    PyObject *item = ndpy_array_item(array);
    int truth = item ? PyObject_IsTrue(item) : -1;
    Py_XDECREF(item);
    return truth;
}

static PyObject *convert(PyObject *self, PyTypeObject *type) {
    ndpy_array *array = (ndpy_array *)self;
    if (array->view.ndim != 0 && ndpy_array_check_open(array) == 0)
        return PyErr_Format(PyExc_TypeError,
                            "only 0-dimensional arrays can be converted to Python scalars");
    if (type != &PyLong_Type && ndpy_check_readable(self) < 0)
        return NULL;
    PyObject *item = ndpy_array_item(array);
    if (item && !Py_IS_TYPE(item, type))
        Py_SETREF(item, PyObject_CallOneArg((PyObject *)type, item));
    return item;
}

PyObject *ndpy_array_to_int(PyObject *self) {
    return convert(self, &PyLong_Type);
}

static PyObject *truncate_to_int(PyObject *self, PyObject *unused) {
    return ndpy_array_to_int(self);
}

PyObject *ndpy_array_to_float(PyObject *self) {
    return convert(self, &PyFloat_Type);
}

static PyObject *to_complex(PyObject *self, PyObject *unused) {
    return convert(self, &PyComplex_Type);
}

PyObject *ndpy_array_to_index(PyObject *self) {
    const nd_view *view = &((ndpy_array *)self)->view;
    if (view->ndim != 0 || !nd_dtype_is_integer(view->dtype))
        return PyErr_Format(PyExc_TypeError,
                            "only integer scalar arrays can be converted to a scalar index");
    return ndpy_array_item((ndpy_array *)self);
}

/* The offset of the element that one flat index, or one index for each axis, names. */
static int find_item(const nd_view *view, PyObject *where, int64_t *offset) {
    nd_shape index;
    if (ndpy_parse_shape(where, &index) < 0)
        return -1;
    bool flat = index.ndim == 1;
    if (!flat && index.ndim != view->ndim) {
        PyErr_SetString(PyExc_ValueError, "incorrect number of indices for array");
        return -1;
    }
    for (int i = 0; i < index.ndim; i++) {
        int64_t length = flat ? nd_view_size(view) : view->shape[i];
        if (ndpy_normalize_index(&index.sizes[i], length, i) < 0)
            return -1;
    }
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        *offset += view->strides[axis] * (index.sizes[flat ? 0 : axis] % view->shape[axis]);
        index.sizes[0] /= flat ? view->shape[axis] : 1;
    }
    return 0;
}

static PyObject *item(PyObject *object, PyObject *args) {
    ndpy_array *self = (ndpy_array *)object;
    int64_t offset = self->view.offset;
    Py_ssize_t count = PyTuple_GET_SIZE(args);
    if (count == 0 && nd_view_size(&self->view) != 1)
        return PyErr_Format(PyExc_ValueError,
                            "can only convert an array of size 1 to a Python scalar");
    if (count && find_item(&self->view, count == 1 ? PyTuple_GET_ITEM(args, 0) : args, &offset) < 0)
        return NULL;
    if (ndpy_check_readable(object) < 0)
        return NULL;
    nd_view element = self->view;
    element.offset = offset;
    nd_scalar value;
    if (ndpy_array_check_open(self) < 0 || ndpy_check(nd_engine_read(&element, &value)) < 0)
        return NULL;
    return ndpy_scalar_to_python(element.dtype, value);
}

static PyObject *tolist(PyObject *self, PyObject *unused) {
    PyArrayObject *values = ndpy_export((ndpy_array *)self, NDPY_COPY_IF_NEEDED);
    PyObject *list = values ? PyArray_ToList(values) : NULL;
    Py_XDECREF(values);
    return list;
}

static PyObject *format(PyObject *self, PyObject *specification) {
    ndpy_array *array = (ndpy_array *)self;
    if (PyUnicode_Check(specification) && PyUnicode_GET_LENGTH(specification) == 0)
        return PyObject_Str(self);
    if (array->view.ndim != 0)
        return PyErr_Format(PyExc_TypeError, "only a 0-d array takes a format such as %R",
                            specification);
    PyObject *value = ndpy_array_item(array);
    PyObject *text = value ? PyObject_Format(value, specification) : NULL;
    Py_XDECREF(value);
    return text;
}

static PyObject *copy_of(ndpy_array *self, nd_device *device, nd_dtype dtype, char order) {
    ndpy_array *copy = ndpy_array_copy(self, device, dtype, order, (PyObject *)self);
    if (copy && ndpy_flags_scalar(self->flags))
        copy->flags = NDPY_SCALAR;
    return (PyObject *)copy;
}

static int check_casting(nd_dtype from, nd_dtype to, PyObject *rule) {
    NPY_CASTING casting = NPY_UNSAFE_CASTING;
    if (rule && !PyArray_CastingConverter(rule, &casting))
        return -1;
    if (!rule || PyArray_CanCastTypeTo(ndpy_descr(from), ndpy_descr(to), casting))
        return ndpy_warn_of_cast(from, to);
    PyErr_Format(PyExc_TypeError, "cannot cast an array from %s to %s with casting rule %R",
                 nd_dtypes[from].name, nd_dtypes[to].name, rule);
    return -1;
}

static PyObject *astype_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "astype", 1, 3, {"dtype", "order", "casting", "copy", "device"}};
    PyObject *values[5];
    nd_dtype dtype;
    char order;
    bool copy;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_dtype(values[0], ND_NO_DTYPE, &dtype) < 0 ||
        ndpy_parse_order(values[1], "KACF", &order) < 0 ||
        check_casting(self->view.dtype, dtype, values[2]) < 0 ||
        ndpy_parse_flag(values[3], true, &copy) < 0)
        return NULL;
    nd_device *device = values[4] ? ndpy_parse_device(values[4]) : self->device;
    if (!device || ndpy_array_check_open(self) < 0)
        return NULL;
    if (!copy && dtype == self->view.dtype && device == self->device &&
        ndpy_has_order(&self->view, order))
        return Py_NewRef(self);
    return copy_of(self, device, dtype, order);
}

static PyObject *copy_in_order(ndpy_array *self, const char *orders, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"copy", 0, 1, {"order"}};
    PyObject *given;
    char order;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0 ||
        ndpy_parse_order(given, orders, &order) < 0)
        return NULL;
    return copy_of(self, self->device, self->view.dtype, order);
}

/* As in NumPy, the method defaults to C order and the function keeps the order. */
static PyObject *copy_c_order(ndpy_array *self, NDPY_PARAMETERS) {
    return copy_in_order(self, "CKAF", NDPY_ARGUMENTS);
}

static PyObject *copy_method(ndpy_array *self, NDPY_PARAMETERS) {
    ndpy_array *copy = (ndpy_array *)copy_in_order(self, "KACF", NDPY_ARGUMENTS);
    if (copy)
        copy->flags = 0;
    return (PyObject *)copy;
}

/* The name comes along, since an NDList finds its arrays by it. */
static PyObject *copy_protocol(PyObject *self, PyObject *unused) {
    PyObject *name = PyObject_GetAttrString(self, "name");
    PyObject *copy = name ? copy_in_order((ndpy_array *)self, "K", NULL, 0, NULL) : NULL;
    if (copy && ndpy_resource_set_name((ndpy_resource *)copy, name) < 0)
        Py_CLEAR(copy);
    Py_XDECREF(name);
    return copy;
}

static PyObject *to_device(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"to_device", 1, 1, {"device", "stream"}};
    PyObject *values[2];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    if (values[1])
        return PyErr_Format(PyExc_ValueError, "to_device() takes no stream");
    nd_device *device = ndpy_parse_device(values[0] == Py_None ? NULL : values[0]);
    if (!device || ndpy_array_check_open(self) < 0)
        return NULL;
    return device == self->device ? Py_NewRef(self) : copy_of(self, device, self->view.dtype, 'K');
}

NDPY_DEFINE_FUNCTION(astype)
NDPY_DEFINE_FUNCTION(copy)

#define ASTYPE_DOC                                                                                 \
    "dtype, order='K', casting='unsafe', *, copy=True, device=None)\n--\n\n"                       \
    "The elements converted to another dtype."

static PyMethodDef functions[] = {
    NDPY_FUNCTION("astype", astype_function, "astype(x, /, " ASTYPE_DOC),
    NDPY_FUNCTION("copy", copy_function, "copy(x, /, order='K')\n--\n\nA copy of the array."),
    {0},
};

static PyMethodDef methods[] = {
    NDPY_FUNCTION("astype", astype_method, "astype($self, /, " ASTYPE_DOC),
    NDPY_FUNCTION("copy", copy_c_order, "copy($self, /, order='C')\n--\n\nA copy of the array."),
    NDPY_FUNCTION("to_device", to_device,
                  "to_device($self, device, /, *, stream=None)\n--\n\n"
                  "A copy on another device, or the array itself if it is there."),
    {"item", item, METH_VARARGS, "item($self, /, *index)\n--\n\nOne element, as a Python number."},
    {"tolist", tolist, METH_NOARGS, "tolist($self, /)\n--\n\nThe elements as nested lists."},
    {"__complex__", to_complex, METH_NOARGS, NULL},
    {"__trunc__", truncate_to_int, METH_NOARGS, NULL},
    {"__format__", format, METH_O, NULL},
    {"__copy__", copy_protocol, METH_NOARGS, NULL},
    {0},
};

int ndpy_conversions_init(PyObject *module) {
    return ndpy_add_methods(&ndpy_ArrayType, methods) < 0
               ? -1
               : PyModule_AddFunctions(module, functions);
}
