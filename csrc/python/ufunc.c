/* The function objects that the rows of the operation table become: nd.add, nd.exp and so on. */
#include "python/operations.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    nd_opcode op;
} ufunc;

static const nd_op_info *info_of(PyObject *self) {
    return &nd_ops[((ufunc *)self)->op];
}

static PyObject *call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
    Py_ssize_t nargs = PyVectorcall_NARGS(nargsf);
    const nd_op_info *info = info_of(self);
    ndpy_options options = NDPY_RESULT;
    if (nargs < info->arity)
        return PyErr_Format(PyExc_TypeError, "%s() takes %d positional arguments, but got %zd",
                            info->name, info->arity, nargs);
    if (ndpy_has_rare_keyword(kwnames))
        return ndpy_call_numpy(info->numpy_name, NULL, NDPY_ARGUMENTS);
    if (nargs > info->arity || kwnames) {
        ndpy_signature signature = {info->name, 0, 1, {"out", "dtype"}};
        PyObject *values[2];
        if (ndpy_parse(&signature, args + info->arity, nargs - info->arity, kwnames, values) < 0 ||
            ndpy_parse_dtype(values[1], ND_NO_DTYPE, &options.dtype) < 0)
            return NULL;
        options.out = ndpy_unwrap_out(values[0]);
    }
    return ndpy_apply(((ufunc *)self)->op, args, options);
}

static PyObject *get_name(PyObject *self, void *unused) {
    return PyUnicode_FromString(info_of(self)->name);
}

static PyObject *get_module(PyObject *self, void *unused) {
    return PyUnicode_FromString("ndres");
}

static PyObject *get_doc(PyObject *self, void *unused) {
    const nd_op_info *info = info_of(self);
    return PyUnicode_FromFormat(
        "%s(%s, /, out=None, *, dtype=None)\n\n"
        "What NumPy's or SciPy's %s computes, element by element, on the device of "
        "its operands.",
        info->name, info->arity == 1 ? "x" : "x1, x2", info->numpy_name);
}

static PyObject *get_nin(PyObject *self, void *unused) {
    return PyLong_FromLong(info_of(self)->arity);
}

static PyObject *represent(PyObject *self) {
    return PyUnicode_FromFormat("<ndres function '%s'>", info_of(self)->name);
}

/* A name tells pickle to store a reference. */
static PyObject *reduce_to_name(PyObject *self, PyObject *unused) {
    return get_name(self, NULL);
}

static PyGetSetDef attributes[] = {
    {"__name__", get_name, NULL, NULL, NULL},
    {"__module__", get_module, NULL, NULL, NULL},
    {"__doc__", get_doc, NULL, NULL, NULL},
    {"nin", get_nin, NULL, "The number of inputs.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"__reduce__", reduce_to_name, METH_NOARGS, NULL},
    {0},
};

static PyTypeObject ufunc_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ndres.ufunc",
    .tp_basicsize = sizeof(ufunc),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(ufunc, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_repr = represent,
    .tp_getset = attributes,
    .tp_methods = methods,
};

int ndpy_ufuncs_init(PyObject *module) {
    if (PyModule_AddType(module, &ufunc_type) < 0)
        return -1;
    for (int op = 0; op < ND_OP_COUNT; op++) {
        ufunc *function = PyObject_New(ufunc, &ufunc_type);
        if (!function)
            return -1;
        function->vectorcall = call;
        function->op = op;
        bool failed =
            PyModule_AddObjectRef(module, nd_ops[op].name, (PyObject *)function) < 0 ||
            PyModule_AddObjectRef(module, nd_ops[op].numpy_name, (PyObject *)function) < 0;
        Py_DECREF(function);
        if (failed)
            return -1;
    }
    return 0;
}
