/* The one place where a status becomes an exception. */
#include "python/census.h"

PyObject *ndpy_ClosedError, *ndpy_DeviceError;

int ndpy_errors_init(PyObject *module) {
    ndpy_ClosedError = PyErr_NewExceptionWithDoc(
        "ndres.ClosedError", "A resource was used after it was closed.", PyExc_ValueError, NULL);
    if (PyModule_AddObjectRef(module, "ClosedError", ndpy_ClosedError) < 0)
        return -1;
    ndpy_DeviceError = PyErr_NewExceptionWithDoc(
        "ndres.DeviceError", "A device is missing, or has failed.", PyExc_RuntimeError, NULL);
    return PyModule_AddObjectRef(module, "DeviceError", ndpy_DeviceError);
}

void *ndpy_raise(nd_status status) {
    PyObject *const types[] = {
        [ND_OK] = PyExc_SystemError,
        [ND_ERR_VALUE] = PyExc_ValueError,
        [ND_ERR_TYPE] = PyExc_TypeError,
        [ND_ERR_INDEX] = PyExc_IndexError,
        [ND_ERR_OVERFLOW] = PyExc_OverflowError,
        [ND_ERR_BUFFER] = PyExc_BufferError,
        [ND_ERR_CLOSED] = ndpy_ClosedError,
        [ND_ERR_DEVICE] = ndpy_DeviceError,
        [ND_ERR_GRADIENT] = PyExc_RuntimeError,
    };
    if (status == ND_ERR_MEMORY)
        ndpy_raise_memory_error();
    else if (status != ND_ERR_HOST)
        PyErr_Format(types[status], "%s", nd_message()); /* which replaces bad UTF-8 */
    return NULL;
}

PyObject *ndpy_numpy_exception(const char *name) {
    PyObject *module = PyImport_ImportModule("numpy.exceptions");
    PyObject *type = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return type;
}
