/* How dense operations hand a call with a sparse operand over to ndres.sparse. */
#pragma once

#include "python/array.h"

static inline bool ndpy_is_sparse(PyObject *object) {
    return !ndpy_is_array(object) && ndpy_is_resource(object) &&
           PyObject_HasAttrString((PyObject *)Py_TYPE(object), "sparse_format");
}

/* NumPy's function `name` of two operands, of which one is sparse. `out` may be NULL. */
static inline PyObject *ndpy_call_sparse(const char *name, PyObject *a, PyObject *b,
                                         PyObject *out) {
    PyObject *sparse = ndpy_is_sparse(a) ? a : b;
    return PyObject_CallMethod(sparse, "_call", "sOOO", name, a, b, out ? out : Py_None);
}

/* sparse_order.c */
int ndpy_sparse_order_init(PyObject *module);
