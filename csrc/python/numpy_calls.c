/* The trip to one of NumPy's routines and back, where that routine is the kernel on `cpu`.
 *
 * NumPy gets exports of the arrays' own memory, and its results are adopted without a copy. Unlike
 * the fallback adapter, this does not look for results that are views of an operand. */
#include "python/composing.h"

#include "python/sharing.h"

/* The context variable behind np.errstate, and its value when every error is ignored. Setting it
 * directly takes a tenth of the time. */
static PyObject *error_state, *ignore_errors;

static int find_error_state(void) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    PyObject *seterr = numpy ? PyObject_GetAttrString(numpy, "seterr") : NULL;
    PyObject *context = seterr ? PyContext_New() : NULL;
    PyObject *before = context ? PyObject_CallMethod(context, "run", "Os", seterr, "ignore") : NULL;
    PyObject *changed = before ? PySequence_List(context) : NULL;
    error_state = changed ? PySequence_GetItem(changed, 0) : NULL;
    ignore_errors = error_state ? PyObject_GetItem(context, error_state) : NULL;
    Py_XDECREF(numpy);
    Py_XDECREF(seterr);
    Py_XDECREF(context);
    Py_XDECREF(before);
    Py_XDECREF(changed);
    return ignore_errors ? 0 : -1;
}

static PyObject *call_quietly(PyObject *function, NDPY_PARAMETERS) {
    PyObject *token = PyContextVar_Set(error_state, ignore_errors);
    if (!token)
        return NULL;
    PyObject *result = PyObject_Vectorcall(function, args, nargs, kwnames);
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyContextVar_Reset(error_state, token) < 0)
        Py_CLEAR(result);
    if (type)
        PyErr_Restore(type, value, traceback);
    Py_DECREF(token);
    return result;
}

/* A new tuple of the same type, of `convert` applied to each item. */
static PyObject *map_tuple(PyObject *(*convert)(PyObject *, ndpy_array *), PyObject *tuple,
                           ndpy_array *first) {
    PyObject *items = PyList_New(0);
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *item = convert(PyTuple_GET_ITEM(tuple, i), first);
        if (!item || PyList_Append(items, item) < 0)
            Py_CLEAR(items);
        Py_XDECREF(item);
    }
    PyObject *arguments = items ? PyTuple_Pack(1, items) : NULL;
    PyObject *result = arguments ? PyTuple_Type.tp_new(Py_TYPE(tuple), arguments, NULL) : NULL;
    Py_XDECREF(items);
    Py_XDECREF(arguments);
    return result;
}

static PyObject *array_to_host(PyObject *value, ndpy_array *first) {
    return ndpy_is_array(value) ? (PyObject *)ndpy_export((ndpy_array *)value, NDPY_COPY_IF_NEEDED)
                                : Py_NewRef(value);
}

static PyObject *array_from_host(PyObject *value, ndpy_array *first) {
    if (PyArray_CheckExact(value))
        return (PyObject *)ndpy_beside(value, first);
    nd_operand_type type;
    nd_scalar scalar;
    if (!PyArray_IsScalar(value, Generic) || !ndpy_scalar_type(value, &type))
        return Py_NewRef(value);
    if (ndpy_scalar_from_python(value, type.dtype, &scalar) < 0)
        return NULL;
    ndpy_array *result =
        ndpy_array_new(first->device, type.dtype, 0, NULL, NULL, (PyObject *)first);
    if (!result)
        return NULL;
    result->flags = NDPY_SCALAR;
    return (PyObject *)ndpy_array_if_ok(result, nd_engine_fill(scalar, &result->view));
}

static PyObject *by_numpy(PyObject *module, NDPY_PARAMETERS) {
    Py_ssize_t count = nargs - 1 + (kwnames ? PyTuple_GET_SIZE(kwnames) : 0);
    PyObject *leader = nargs < 2 ? Py_None : args[1];
    if (PyTuple_CheckExact(leader) && PyTuple_GET_SIZE(leader) > 0)
        leader = PyTuple_GET_ITEM(leader, 0);
    if (!ndpy_is_array(leader) || count > NDPY_MAX_PARAMETERS)
        return PyErr_Format(PyExc_TypeError, "expected a function, an NDArray and a few arguments");
    PyObject *const *given = args + 1;
    ndpy_array *first = (ndpy_array *)leader;
    PyObject *hosts[NDPY_MAX_PARAMETERS];
    Py_ssize_t made = 0;
    for (; made < count; made++) {
        hosts[made] = PyTuple_CheckExact(given[made]) ? map_tuple(array_to_host, given[made], first)
                                                      : array_to_host(given[made], first);
        if (!hosts[made])
            break;
    }
    PyObject *found = made == count ? call_quietly(args[0], hosts, nargs - 1, kwnames) : NULL;
    for (Py_ssize_t i = 0; i < made; i++) {
        if (found == hosts[i] && ndpy_is_array(given[i])) /* it was the `out` */
            Py_SETREF(found, Py_NewRef(given[i]));
        Py_DECREF(hosts[i]);
    }
    if (found)
        Py_SETREF(found, PyTuple_Check(found) ? map_tuple(array_from_host, found, first)
                                              : array_from_host(found, first));
    return found;
}

static bool is_on_host(PyObject *value) {
    return ndpy_is_array(value) && ((ndpy_array *)value)->device->is_host;
}

static PyObject *suit_numpy(PyObject *module, NDPY_PARAMETERS) {
    Py_ssize_t count = nargs + (kwnames ? PyTuple_GET_SIZE(kwnames) : 0);
    bool suits = nargs > 0 && count <= NDPY_MAX_PARAMETERS && is_on_host(args[0]);
    for (Py_ssize_t i = 1; suits && i < count; i++)
        suits = is_on_host(args[i]) || args[i] == Py_None || PyLong_Check(args[i]) ||
                PyFloat_Check(args[i]) || PyUnicode_Check(args[i]);
    return PyBool_FromLong(suits);
}

static PyMethodDef functions[] = {
    NDPY_FUNCTION("_by_numpy", by_numpy,
                  "_by_numpy(function, x, *args, **kwargs): calls it on the arrays' own memory, "
                  "and gives its arrays and scalars as results of x"),
    NDPY_FUNCTION("_suit_numpy", suit_numpy,
                  "_suit_numpy(x, *args, **kwargs): whether x is on cpu, and the rest are too or "
                  "are plain options"),
    {0},
};

int ndpy_numpy_calls_init(PyObject *module) {
    return find_error_state() < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
