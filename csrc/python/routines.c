/* _routine: how the scans, sorts and transforms of ndres._routines launch their kernels. */
#include "python/operations.h"

static int read_combine(const char *name, nd_dtype dtype, nd_opcode *op) {
    for (*op = 0; *op < ND_OP_COUNT; (*op)++)
        if (name && strcmp(nd_ops[*op].name, name) == 0 && nd_ops[*op].arity == 2)
            return ndpy_check(nd_op_check(*op, dtype));
    return 0;
}

static int read_operands(PyObject *arrays, int outputs, nd_routine *routine,
                         const nd_view **views) {
    Py_ssize_t count = PyTuple_GET_SIZE(arrays);
    bool valid = outputs > 0 && outputs <= count && count <= ND_ROUTINE_OPERANDS;
    for (int i = 0; valid && i < count; i++) {
        ndpy_array *array = (ndpy_array *)PyTuple_GET_ITEM(arrays, i);
        valid = ndpy_is_array((PyObject *)array) && !array->device->is_host &&
                nd_view_is_c_contiguous(&array->view) && nd_view_size(&array->view) > 0;
        if (valid && i < outputs && ndpy_array_check_writable(array) < 0)
            return -1;
        views[i] = &array->view;
    }
    routine->operand_count = (int)count;
    PyObject *first;
    if (valid)
        return ndpy_common_device(&PyTuple_GET_ITEM(arrays, 0), (int)count, &first) ? 0 : -1;
    PyErr_SetString(PyExc_ValueError, "a routine takes contiguous arrays on an OpenCL device");
    return -1;
}

static PyObject *run_routine(PyObject *module, PyObject *args) {
    nd_routine routine = {0};
    const char *combine;
    long long items;
    PyObject *arrays;
    int outputs;
    PyObject *given;
    nd_shape numbers;
    const nd_view *views[ND_ROUTINE_OPERANDS];
    if (!PyArg_ParseTuple(args, "sziLO!iO", &routine.name, &combine, &routine.constant, &items,
                          &PyTuple_Type, &arrays, &outputs, &given) ||
        ndpy_parse_shape(given, &numbers) < 0 ||
        read_operands(arrays, outputs, &routine, views) < 0 ||
        read_combine(combine, views[0]->dtype, &routine.combine) < 0)
        return NULL;
    bool valid = items > 0 && routine.constant >= 0 && routine.constant <= 16;
    for (int i = 0; i < ND_ROUTINE_NUMBERS; i++)
        routine.numbers[i] = i < numbers.ndim ? numbers.sizes[i] : 1;
    if (!valid)
        return PyErr_Format(PyExc_ValueError, "a routine's arguments are out of range");
    routine.items = items;
    return ndpy_check(nd_engine_routine(&routine, views, outputs)) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *is_accelerator(PyObject *module, PyObject *object) {
    return PyBool_FromLong(ndpy_is_array(object) && ((ndpy_array *)object)->device->is_accelerator);
}

static PyMethodDef functions[] = {
    {"_routine", run_routine, METH_VARARGS,
     "_routine(name, combine, constant, items, arrays, outputs, numbers)"},
    {"_is_accelerator", is_accelerator, METH_O, "_is_accelerator(x): whether x is on a GPU"},
    {0},
};

int ndpy_routines_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
