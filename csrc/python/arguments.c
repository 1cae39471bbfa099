#include "python/arguments.h"

/* The default of NumPy's `keepdims`, which code that wraps NumPy passes on. It is true. */
static PyObject *no_value;

int ndpy_arguments_init(PyObject *module) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    no_value = numpy ? PyObject_GetAttrString(numpy, "_NoValue") : NULL;
    Py_XDECREF(numpy);
    return no_value ? 0 : -1;
}

static int find_keyword(const ndpy_signature *signature, PyObject *keyword) {
    const char *text = PyUnicode_AsUTF8(keyword);
    if (!text)
        return -1;
    for (int i = 0; signature->names[i]; i++)
        if (text[0] == signature->names[i][0] && strcmp(text, signature->names[i]) == 0)
            return i;
    PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R", signature->function,
                 keyword);
    return -1;
}

int ndpy_parse(const ndpy_signature *signature, NDPY_PARAMETERS, PyObject **values) {
    if (nargs > signature->positional) {
        PyErr_Format(PyExc_TypeError, "%s() got %zd more positional arguments than it takes",
                     signature->function, nargs - signature->positional);
        return -1;
    }
    int count = 0;
    for (; signature->names[count]; count++)
        values[count] = count < nargs ? args[count] : NULL;
    for (Py_ssize_t k = 0; kwnames && k < PyTuple_GET_SIZE(kwnames); k++) {
        int i = find_keyword(signature, PyTuple_GET_ITEM(kwnames, k));
        if (i < 0)
            return -1;
        if (values[i]) {
            PyErr_Format(PyExc_TypeError, "%s() got multiple values for argument '%s'",
                         signature->function, signature->names[i]);
            return -1;
        }
        values[i] = args[nargs + k];
    }
    for (int i = 0; i < count; i++) {
        if (i >= signature->required && (values[i] == Py_None || values[i] == no_value))
            values[i] = NULL;
        if (i < signature->required && !values[i]) {
            PyErr_Format(PyExc_TypeError, "%s() is missing its argument '%s'", signature->function,
                         signature->names[i]);
            return -1;
        }
    }
    return 0;
}

bool ndpy_has_rare_keyword(PyObject *kwnames) {
    static const char *const rare[] = {"where", "initial", "casting", "order"};
    for (Py_ssize_t k = 0; kwnames && k < PyTuple_GET_SIZE(kwnames); k++)
        for (int i = 0; i < ND_COUNT(rare); i++)
            if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(kwnames, k), rare[i]) == 0)
                return true;
    return false;
}

int ndpy_parse_flag(PyObject *value, bool otherwise, bool *flag) {
    int truth = value ? PyObject_IsTrue(value) : otherwise;
    *flag = truth > 0;
    return truth < 0 ? -1 : 0;
}

int ndpy_parse_integer(PyObject *value, int64_t *integer) {
    *integer = PyLong_AsLongLong(value);
    return *integer == -1 && PyErr_Occurred() ? -1 : 0;
}

/* Whether to read `value` as one integer rather than as a sequence of them. */
static bool is_single(PyObject *value) {
    if (PyLong_Check(value) || !PySequence_Check(value))
        return true;
    if (PySequence_Size(value) >= 0)
        return false;
    PyErr_Clear(); /* a 0-d array */
    return true;
}

static int parse_length(PyObject *value, int64_t *length) {
    *length = PyNumber_AsSsize_t(value, PyExc_ValueError);
    return *length == -1 && PyErr_Occurred() ? -1 : 0;
}

int ndpy_parse_shape(PyObject *value, nd_shape *shape) {
    if (is_single(value)) {
        shape->ndim = 1;
        return parse_length(value, &shape->sizes[0]);
    }
    Py_ssize_t count = PySequence_Size(value);
    if (count > ND_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "an array has at most %d dimensions, not %zd", ND_MAX_RANK,
                     count);
        return -1;
    }
    int result = count < 0 ? -1 : 0;
    for (shape->ndim = 0; shape->ndim < count && result == 0; shape->ndim++) {
        PyObject *item = PySequence_GetItem(value, shape->ndim);
        result = item ? parse_length(item, &shape->sizes[shape->ndim]) : -1;
        Py_XDECREF(item);
    }
    return result;
}

int ndpy_normalize_axis(int64_t given, int ndim, int *axis) {
    if (given >= -ndim && given < ndim) {
        *axis = (int)(given < 0 ? given + ndim : given);
        return 0;
    }
    PyObject *type = ndpy_numpy_exception("AxisError");
    PyObject *error = type ? PyObject_CallFunction(type, "Li", (long long)given, ndim) : NULL;
    if (error)
        PyErr_SetObject(type, error);
    Py_XDECREF(type);
    Py_XDECREF(error);
    return -1;
}

int ndpy_parse_axis(PyObject *value, int ndim, int *axis) {
    int64_t given;
    return ndpy_parse_integer(value, &given) < 0 ? -1 : ndpy_normalize_axis(given, ndim, axis);
}

int ndpy_parse_axis_list(PyObject *value, int ndim, nd_shape *list, nd_axes *axes) {
    if (ndpy_parse_shape(value, list) < 0)
        return -1;
    *axes = 0;
    for (int i = 0; i < list->ndim; i++) {
        int axis = 0;
        if (ndpy_normalize_axis(list->sizes[i], ndim, &axis) < 0)
            return -1;
        if (*axes >> axis & 1) {
            PyErr_Format(PyExc_ValueError, "axis %d is repeated", axis);
            return -1;
        }
        list->sizes[i] = axis;
        *axes |= (nd_axes)1 << axis;
    }
    return 0;
}

int ndpy_parse_axes(PyObject *value, int ndim, nd_axes *axes) {
    nd_shape list;
    *axes = ((nd_axes)1 << ndim) - 1;
    return value ? ndpy_parse_axis_list(value, ndim, &list, axes) : 0;
}

int ndpy_parse_order(PyObject *value, const char *allowed, char *order) {
    *order = allowed[0];
    if (!value)
        return 0;
    if (PyUnicode_Check(value) && PyUnicode_GET_LENGTH(value) == 1) {
        Py_UCS4 letter = Py_UNICODE_TOUPPER(PyUnicode_READ_CHAR(value, 0));
        *order = (char)letter;
        if (letter >= 'A' && letter <= 'Z' && strchr(allowed, *order))
            return 0;
    }
    PyErr_Format(PyExc_ValueError, "order must be one of the letters %s, not %R", allowed, value);
    return -1;
}

PyObject *ndpy_tuple_of(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

int ndpy_normalize_index(int64_t *index, int64_t length, int axis) {
    if (*index < -length || *index >= length) {
        PyErr_Format(PyExc_IndexError, "index %lld is out of bounds for axis %d with size %lld",
                     (long long)*index, axis, (long long)length);
        return -1;
    }
    *index += *index < 0 ? length : 0;
    return 0;
}
