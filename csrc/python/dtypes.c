#include "python/dtypes.h"

#include "model/scalar.h"

static PyArray_Descr *descrs[ND_DTYPE_COUNT];

int ndpy_dtypes_init(PyObject *module) {
    PyObject *registrar = PyImport_ImportModule("ml_dtypes"); /* teaches NumPy "bfloat16" */
    int result = registrar ? 0 : -1;
    Py_XDECREF(registrar);
    for (int dtype = 0; dtype < ND_DTYPE_COUNT && result == 0; dtype++) {
        PyObject *name = PyUnicode_FromString(nd_dtypes[dtype].name);
        if (name && PyArray_DescrConverter(name, &descrs[dtype]))
            result = PyObject_SetAttr(module, name, (PyObject *)descrs[dtype]);
        else
            result = -1;
        Py_XDECREF(name);
    }
    return result;
}

PyArray_Descr *ndpy_descr(nd_dtype dtype) {
    return descrs[dtype];
}

nd_dtype ndpy_dtype_of(PyArray_Descr *descr) {
    if (descr->type_num == descrs[ND_BFLOAT16]->type_num)
        return ND_BFLOAT16;
    if (!PyTypeNum_ISNUMBER(descr->type_num))
        return ND_NO_DTYPE;
    for (int dtype = ND_DTYPE_COUNT - 1; dtype >= 0; dtype--)
        if (descrs[dtype]->kind == descr->kind && dtype != ND_BFLOAT16 &&
            nd_dtype_size(dtype) == PyDataType_ELSIZE(descr))
            return dtype;
    return ND_NO_DTYPE;
}

int ndpy_parse_dtype(PyObject *value, nd_dtype otherwise, nd_dtype *dtype) {
    *dtype = otherwise;
    if (!value)
        return 0;
    PyArray_Descr *descr;
    if (!PyArray_DescrConverter(value, &descr))
        return -1;
    *dtype = ndpy_dtype_of(descr);
    if (*dtype == ND_NO_DTYPE)
        PyErr_Format(PyExc_TypeError, "ndres has no arrays of %R", descr);
    Py_DECREF(descr);
    return *dtype == ND_NO_DTYPE ? -1 : 0;
}

bool ndpy_scalar_type(PyObject *value, nd_operand_type *type) {
    if (!PyFloat_CheckExact(value) && !PyLong_CheckExact(value) &&
        PyArray_IsScalar(value, Generic)) {
        PyArray_Descr *descr = PyArray_DescrFromScalar(value);
        *type = (nd_operand_type){descr ? ndpy_dtype_of(descr) : ND_NO_DTYPE, false};
        if (!descr)
            PyErr_Clear();
        Py_XDECREF(descr);
        return type->dtype != ND_NO_DTYPE;
    }
    if (PyLong_Check(value))
        *type = (nd_operand_type){PyBool_Check(value) ? ND_BOOL : ND_INT64, true};
    else if (PyFloat_Check(value))
        *type = (nd_operand_type){ND_FLOAT64, true};
    else if (PyComplex_Check(value))
        *type = (nd_operand_type){ND_COMPLEX128, true};
    else
        return false;
    return true;
}

static int integer_from_python(PyObject *value, nd_dtype dtype, nd_scalar *scalar) {
    int overflow;
    int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    bool fits = !overflow && integer >= nd_integer_lowest(dtype) &&
                (integer < 0 || (uint64_t)integer <= nd_integer_highest(dtype));
    if (overflow > 0 && dtype == ND_UINT64) {
        integer = (int64_t)PyLong_AsUnsignedLongLong(value);
        fits = !PyErr_Occurred();
        PyErr_Clear();
    }
    if (!fits) {
        PyErr_Format(PyExc_OverflowError, "Python integer %R out of bounds for %s", value,
                     nd_dtypes[dtype].name);
        return -1;
    }
    *scalar = nd_scalar_from_integer(dtype, integer);
    return 0;
}

int ndpy_scalar_from_python(PyObject *value, nd_dtype dtype, nd_scalar *scalar) {
    if (nd_dtype_is_integer(dtype)) {
        if (PyLong_Check(value))
            return integer_from_python(value, dtype, scalar);
    } else if (PyFloat_Check(value) || (PyLong_Check(value) && dtype != ND_BOOL)) {
        double real = PyFloat_Check(value) ? PyFloat_AS_DOUBLE(value) : PyLong_AsDouble(value);
        *scalar = nd_scalar_from_double(dtype, real);
        return real == -1 && PyErr_Occurred() ? -1 : 0;
    } else if (PyComplex_Check(value) && nd_dtype_is_complex(dtype)) {
        *scalar = nd_scalar_from_complex(dtype, PyComplex_RealAsDouble(value),
                                         PyComplex_ImagAsDouble(value));
        return 0;
    }
    *scalar = (nd_scalar){{0}};
    return PyArray_Pack(descrs[dtype], scalar, value);
}

int ndpy_warn_of_cast(nd_dtype from, nd_dtype to) {
    if (!nd_dtype_is_complex(from) || nd_dtype_is_complex(to) || to == ND_BOOL)
        return 0;
    PyObject *category = ndpy_numpy_exception("ComplexWarning");
    if (!category)
        return -1;
    int result =
        PyErr_WarnEx(category, "Casting complex values to real discards the imaginary part", 1);
    Py_DECREF(category);
    return result;
}

PyObject *ndpy_scalar_to_python(nd_dtype dtype, nd_scalar scalar) {
    switch (nd_dtype_kind(dtype)) {
    case ND_KIND_BOOL:
        return PyBool_FromLong(scalar.u8);
    case ND_KIND_SIGNED:
        return PyLong_FromLongLong(nd_scalar_to_integer(dtype, scalar));
    case ND_KIND_UNSIGNED:
        return PyLong_FromUnsignedLongLong(nd_scalar_to_integer(dtype, scalar));
    case ND_KIND_FLOAT:
        return PyFloat_FromDouble(nd_scalar_to_double(dtype, scalar));
    default:
        return dtype == ND_COMPLEX64 ? PyComplex_FromDoubles(scalar.c64[0], scalar.c64[1])
                                     : PyComplex_FromDoubles(scalar.c128[0], scalar.c128[1]);
    }
}
