/* The trip to one of NumPy's routines and back, where that routine is the kernel on `cpu`.
 *
 * NumPy gets exports of the arrays' own memory, and its results are adopted without a copy. Unlike
 * the fallback adapter, this does not look for results that are views of an operand. */
#include "python/composing.h"

#include "engine/observer.h"
#include "python/device.h"
#include "python/profile.h"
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
    PyObject *items = PyTuple_New(PyTuple_GET_SIZE(tuple));
    if (items && PyTuple_GET_SIZE(items) > 0)
        PyObject_GC_UnTrack(items); /* so that code that runs meanwhile cannot find its gaps */
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *item = convert(PyTuple_GET_ITEM(tuple, i), first);
        if (item)
            PyTuple_SET_ITEM(items, i, item);
        else
            Py_CLEAR(items);
    }
    /* Unlike a named tuple, a type that cannot be derived from may have hidden items. */
    if (PyTuple_CheckExact(tuple) || !PyType_HasFeature(Py_TYPE(tuple), Py_TPFLAGS_BASETYPE))
        return items;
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
    ND_BECAUSE(ND_WHY_UNFUSED);
    for (; made < count; made++) {
        hosts[made] = PyTuple_CheckExact(given[made]) ? map_tuple(array_to_host, given[made], first)
                                                      : array_to_host(given[made], first);
        if (!hosts[made])
            break;
    }
    nd_span span = nd_span_if_traced();
    PyObject *found = made == count ? call_quietly(args[0], hosts, nargs - 1, kwnames) : NULL;
    if (span.start)
        ndpy_report_routine(&span, args[0], first, hosts, count, found);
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

static bool is_plain(PyObject *value) {
    return is_on_host(value) || value == Py_None || PyLong_Check(value) || PyFloat_Check(value) ||
           PyUnicode_Check(value);
}

/* LAPACK's calls have no aliases and write nothing, so on `cpu` their fallback is the plain trip.
 * The arguments are `permit`, the call's name, NumPy's function, and a tuple and a dict for it. */
static PyObject *by_lapack(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs != 5 || !PyTuple_Check(args[3]) || !PyDict_Check(args[4]))
        return PyErr_Format(PyExc_TypeError,
                            "expected five arguments, ending in a tuple and a dict");
    Py_ssize_t count = PyTuple_GET_SIZE(args[3]);
    bool suits = count > 0 && count + PyDict_GET_SIZE(args[4]) <= NDPY_MAX_PARAMETERS &&
                 is_on_host(PyTuple_GET_ITEM(args[3], 0)) && !nd_is_observed();
    PyObject *call[NDPY_MAX_PARAMETERS + 1] = {args[2]};
    for (Py_ssize_t i = 0; suits && i < count; i++) {
        call[i + 1] = PyTuple_GET_ITEM(args[3], i);
        suits = is_plain(call[i + 1]);
    }
    PyObject *value;
    for (Py_ssize_t position = 0; suits && PyDict_Next(args[4], &position, NULL, &value);)
        suits = is_plain(value);
    if (!suits)
        Py_RETURN_NONE;
    nd_device *device = ((ndpy_array *)call[1])->device;
    PyObject *place = ndpy_device_object(device);
    PyObject *done = place ? PyObject_CallFunctionObjArgs(args[0], args[1], place, NULL) : NULL;
    Py_XDECREF(place);
    if (!done)
        return NULL;
    Py_DECREF(done);
    NDPY_FALLBACK(args[1], device);
    if (PyDict_GET_SIZE(args[4]) == 0)
        return by_numpy(module, call, count + 1, NULL);
    PyObject *function = PyObject_GetAttrString(module, "_by_numpy");
    PyObject *found = function ? PyObject_VectorcallDict(function, call, count + 1, args[4]) : NULL;
    Py_XDECREF(function);
    return found;
}

static PyMethodDef functions[] = {
    NDPY_FUNCTION("_by_numpy", by_numpy,
                  "_by_numpy(function, x, *args, **kwargs): calls it on the arrays' own memory, "
                  "and gives its arrays and scalars as results of x"),
    NDPY_POSITIONAL("_by_lapack", by_lapack,
                    "_by_lapack(permit, what, function, args, kwargs): the fallback for arrays on "
                    "cpu and plain options, while no gradient is recorded; else None"),
    {0},
};

int ndpy_numpy_calls_init(PyObject *module) {
    return find_error_state() < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
