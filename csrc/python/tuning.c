/* What `python -m ndres tune` needs of ocl/tuning.h. */
#include "ocl/tuning.h"

#include "python/device.h"
#include "python/dtypes.h"
#include "python/operations.h"

static int convert_device(PyObject *value, void *result) {
    nd_device *device = ndpy_parse_device(value);
    if (device && device->is_host) {
        PyErr_SetString(PyExc_ValueError, "only OpenCL devices are tuned");
        return 0;
    }
    *(nd_device **)result = device;
    return device != NULL;
}

static int convert_dtype(PyObject *value, void *result) {
    nd_dtype *dtype = result;
    if (ndpy_parse_dtype(value, ND_FLOAT32, dtype) < 0)
        return 0;
    if (!nd_gemm_has_dtype(*dtype))
        PyErr_Format(PyExc_ValueError, "products of %s are not tuned", nd_dtypes[*dtype].name);
    return nd_gemm_has_dtype(*dtype);
}

static PyObject *gemm_choice(PyObject *module, PyObject *args) {
    nd_device *device;
    nd_dtype dtype;
    if (!PyArg_ParseTuple(args, "O&O&", convert_device, &device, convert_dtype, &dtype))
        return NULL;
    nd_gemm_choice choice = nd_gemm_choice_of(device, dtype);
    PyObject *parameters = PyDict_New();
    for (int i = 0; parameters && i < ND_GEMM_PARAMETER_COUNT; i++) {
        PyObject *value = PyLong_FromLong(choice.parameters[i]);
        if (!value || PyDict_SetItemString(parameters, nd_gemm_parameter_names[i], value) < 0)
            Py_CLEAR(parameters);
        Py_XDECREF(value);
    }
    return Py_BuildValue("ONO", choice.by_clblast ? Py_True : Py_False, parameters,
                         choice.tuned ? Py_True : Py_False);
}

static int parse_parameters(PyObject *mapping, int *parameters) {
    for (int i = 0; i < ND_GEMM_PARAMETER_COUNT; i++) {
        PyObject *value = PyMapping_GetItemString(mapping, nd_gemm_parameter_names[i]);
        bool parsed = value && PyArg_Parse(value, "i", &parameters[i]);
        Py_XDECREF(value);
        if (!parsed)
            return -1;
    }
    return 0;
}

/* False, and nothing changes, if the parameters do not fit. None leaves CLBlast with its own. */
static PyObject *choose_gemm(PyObject *module, PyObject *args) {
    nd_device *device;
    nd_dtype dtype;
    int by_clblast;
    PyObject *parameters;
    if (!PyArg_ParseTuple(args, "O&O&pO", convert_device, &device, convert_dtype, &dtype,
                          &by_clblast, &parameters))
        return NULL;
    nd_gemm_choice choice = {.by_clblast = by_clblast, .tuned = parameters != Py_None};
    if (choice.tuned && parse_parameters(parameters, choice.parameters) < 0)
        return NULL;
    if (choice.tuned && !nd_gemm_parameters_fit(device, dtype, choice.parameters))
        Py_RETURN_FALSE;
    nd_gemm_choose(device, dtype, choice);
    Py_RETURN_TRUE;
}

static PyObject *bytes_from(void (*write)(nd_device *, nd_text *), PyObject *value) {
    nd_device *device;
    if (!convert_device(value, &device))
        return NULL;
    nd_text text = {0};
    write(device, &text);
    PyObject *bytes = text.failed ? PyErr_NoMemory()
                                  : PyBytes_FromStringAndSize(text.data, (Py_ssize_t)text.length);
    nd_text_free(&text);
    return bytes;
}

static PyObject *tuning_file_path(PyObject *module, PyObject *device) {
    return bytes_from(nd_tuning_file_path, device);
}

static PyObject *tuning_file_contents(PyObject *module, PyObject *device) {
    return bytes_from(nd_tuning_file_format, device);
}

static PyMethodDef functions[] = {
    {"_gemm_choice", gemm_choice, METH_VARARGS, NULL},
    {"_choose_gemm", choose_gemm, METH_VARARGS, NULL},
    {"_tuning_file_path", tuning_file_path, METH_O, NULL},
    {"_tuning_file_contents", tuning_file_contents, METH_O, NULL},
    {0},
};

int ndpy_tuning_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
