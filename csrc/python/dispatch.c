/* __array_ufunc__ and __array_function__: NumPy's functions, called on NDArrays, run ndres's own
 * where it has one that takes the arguments given. Everything else goes to ndres._fallback. */
#include "python/operations.h"

/* NumPy's function -> (ours, the least and the most positional arguments, a set of keywords).
 * ndres._dispatch fills it, and an entry never changes. */
static PyObject *natives;

/* The entry for a call, or NULL with no exception. Borrowed. */
static PyObject *find_native(PyObject *function, Py_ssize_t nargs, PyObject *keywords) {
    PyObject *entry = PyDict_GetItem(natives, function);
    if (!entry || nargs < PyLong_AsSsize_t(PyTuple_GET_ITEM(entry, 1)) ||
        nargs > PyLong_AsSsize_t(PyTuple_GET_ITEM(entry, 2)))
        return NULL;
    Py_ssize_t position = 0;
    PyObject *keyword;
    while (keywords && PyDict_Next(keywords, &position, &keyword, NULL)) {
        if (PySet_Contains(PyTuple_GET_ITEM(entry, 3), keyword) != 1) {
            PyErr_Clear();
            return NULL;
        }
    }
    return PyTuple_GET_ITEM(entry, 0);
}

static bool asks_unusual_dtype(PyObject *keywords) {
    nd_dtype dtype;
    PyObject *given = keywords ? PyDict_GetItemString(keywords, "dtype") : NULL;
    if (ndpy_parse_dtype(given, ND_NO_DTYPE, &dtype) == 0)
        return false;
    PyErr_Clear();
    return true;
}

/* Whether some operand is of a type that has a say of its own, or one that ndres cannot hold. */
static bool any_unusual(PyObject *const *operands, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *operand = operands[i];
        if (ndpy_should_defer(operand) ||
            (PyArray_Check(operand) &&
             ndpy_dtype_of(PyArray_DESCR((PyArrayObject *)operand)) == ND_NO_DTYPE))
            return true;
    }
    return false;
}

static bool is_plain_call(PyObject *method, PyObject *const *inputs, Py_ssize_t count) {
    return PyUnicode_Check(method) && PyUnicode_CompareWithASCIIString(method, "__call__") == 0 &&
           !any_unusual(inputs, count);
}

static PyObject *call_ufunc(PyObject *self, PyObject *args, PyObject *keywords) {
    Py_ssize_t count = PyTuple_GET_SIZE(args) - 2;
    if (count < 0)
        return PyErr_Format(PyExc_TypeError, "__array_ufunc__ takes a ufunc and a method name");
    PyObject *const *inputs = &PyTuple_GET_ITEM(args, 0) + 2;
    PyObject *out = PyDict_GetItemString(keywords, "out");
    bool plain = is_plain_call(PyTuple_GET_ITEM(args, 1), inputs, count) &&
                 !asks_unusual_dtype(keywords) &&
                 !(out && PyTuple_Check(out) &&
                   any_unusual(&PyTuple_GET_ITEM(out, 0), PyTuple_GET_SIZE(out)));
    PyObject *native = plain ? find_native(PyTuple_GET_ITEM(args, 0), count, keywords) : NULL;
    if (native)
        return PyObject_VectorcallDict(native, inputs, count, keywords);
    PyObject *call[] = {self, args, keywords};
    return ndpy_call_python("ndres._dispatch", "array_ufunc", call, ND_COUNT(call), NULL);
}

/* The usual call, np.add(a, b), needs neither a tuple nor a dict. */
static PyObject *array_ufunc(PyObject *self, NDPY_PARAMETERS) {
    if (!kwnames && nargs > 2 && is_plain_call(args[1], args + 2, nargs - 2)) {
        PyObject *native = find_native(args[0], nargs - 2, NULL);
        if (native)
            return PyObject_Vectorcall(native, args + 2, nargs - 2, NULL);
    }
    PyObject *tuple = PyTuple_New(nargs);
    PyObject *keywords = tuple ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; tuple && i < nargs; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(args[i]));
    for (Py_ssize_t k = 0; keywords && kwnames && k < PyTuple_GET_SIZE(kwnames); k++)
        if (PyDict_SetItem(keywords, PyTuple_GET_ITEM(kwnames, k), args[nargs + k]) < 0)
            Py_CLEAR(keywords);
    PyObject *result = keywords ? call_ufunc(self, tuple, keywords) : NULL;
    Py_XDECREF(tuple);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *array_function(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs != 4 || !PyTuple_Check(args[2]) || !PyDict_Check(args[3]))
        return PyErr_Format(PyExc_TypeError,
                            "__array_function__ takes a function, types, a tuple and a dict");
    bool plain = PyTuple_Check(args[1]);
    for (Py_ssize_t i = 0; plain && i < PyTuple_GET_SIZE(args[1]); i++) {
        PyObject *type = PyTuple_GET_ITEM(args[1], i);
        plain = type == (PyObject *)&ndpy_ArrayType || type == (PyObject *)&PyArray_Type;
    }
    PyObject *native = plain ? find_native(args[0], PyTuple_GET_SIZE(args[2]), args[3]) : NULL;
    if (native) {
        PyObject *result = PyObject_Call(native, args[2], args[3]);
        if (result || !PyErr_ExceptionMatches(PyExc_TypeError))
            return result;
        /* NumPy takes more dtypes, as in np.where(c, "yes", "no"). If not, it refuses too. */
        PyErr_Clear();
    }
    PyObject *call[] = {self, args[0], args[1], args[2], args[3]};
    return ndpy_call_python("ndres._dispatch", "array_function", call, ND_COUNT(call), NULL);
}

static PyObject *register_native(PyObject *module, PyObject *args) {
    PyObject *function;
    PyObject *native;
    Py_ssize_t least;
    Py_ssize_t most;
    PyObject *keywords;
    if (!PyArg_ParseTuple(args, "OOnnO!", &function, &native, &least, &most, &PyFrozenSet_Type,
                          &keywords))
        return NULL;
    PyObject *entry = Py_BuildValue("OnnO", native, least, most, keywords);
    PyObject *stored = entry ? PyDict_SetDefault(natives, function, entry) : NULL;
    Py_XDECREF(entry);
    return stored ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"_register_native", register_native, METH_VARARGS, NULL},
    {0},
};

static PyMethodDef methods[] = {
    NDPY_FUNCTION("__array_ufunc__", array_ufunc, NULL),
    {"__array_function__", (PyCFunction)(void (*)(void))array_function, METH_FASTCALL, NULL},
    {0},
};

int ndpy_dispatch_init(PyObject *module) {
    natives = PyDict_New();
    if (!natives || ndpy_add_methods(&ndpy_ArrayType, methods) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
