/* Python's operators on NDArray. */
#include "python/operations.h"

#include "python/sparse.h"

/* `[None] * count` repeats the list when the count is a NumPy scalar. */
static bool repeats_sequence(nd_opcode op, PyObject *self, PyObject *other) {
    return op == ND_OP_MULTIPLY && ndpy_flags_scalar(((ndpy_array *)self)->flags) &&
           (PyList_Check(other) || PyTuple_Check(other));
}

static PyObject *binary(nd_opcode op, PyObject *a, PyObject *b) {
    PyObject *self = ndpy_is_array(a) ? a : b;
    PyObject *other = ndpy_is_array(a) ? b : a;
    if (!ndpy_is_array(other) && (ndpy_should_defer(other) || repeats_sequence(op, self, other)))
        Py_RETURN_NOTIMPLEMENTED;
    if (op == ND_OP_MULTIPLY && !ndpy_is_array(other) && PyArray_Check(other) &&
        strcmp(Py_TYPE(other)->tp_name, "matrix") == 0)
        return PyErr_Format(PyExc_TypeError, "* is a matrix product for np.matrix and element-wise "
                                             "for an NDArray: use @, or np.asarray(matrix)");
    return ndpy_apply(op, (PyObject *[]){a, b}, NDPY_RESULT);
}

static PyObject *in_place(nd_opcode op, PyObject *self, PyObject *other) {
    if (!ndpy_is_array(other) && ndpy_should_defer(other))
        return ndpy_is_sparse(other) ? ndpy_call_sparse(nd_ops[op].numpy_name, self, other, self)
                                     : Py_NewRef(Py_NotImplemented);
    ndpy_array *array = (ndpy_array *)self;
    if (!ndpy_flags_scalar(array->flags))
        return ndpy_apply(op, (PyObject *[]){self, other}, (ndpy_options){self, ND_NO_DTYPE, NULL});
    /* `total += x` in an inner block must not hand the total to that block. */
    if (ndpy_array_check_open(array) < 0)
        return NULL;
    PyObject *owner = Py_NewRef(ndpy_resource_manager(&array->resource));
    PyObject *result =
        ndpy_apply(op, (PyObject *[]){self, other}, (ndpy_options){NULL, ND_NO_DTYPE, owner});
    Py_DECREF(owner);
    return result;
}

#define BINARY(name, op)                                                                           \
    static PyObject *name(PyObject *a, PyObject *b) {                                              \
        return binary(ND_OP_##op, a, b);                                                           \
    }                                                                                              \
    static PyObject *name##_in_place(PyObject *a, PyObject *b) {                                   \
        return in_place(ND_OP_##op, a, b);                                                         \
    }

BINARY(add, ADD)
BINARY(subtract, SUBTRACT)
BINARY(multiply, MULTIPLY)
BINARY(divide, DIVIDE)
BINARY(floor_divide, FLOOR_DIVIDE)
BINARY(modulo, REMAINDER)
BINARY(left_shift, BITWISE_LEFT_SHIFT)
BINARY(right_shift, BITWISE_RIGHT_SHIFT)
BINARY(bitwise_and, BITWISE_AND)
BINARY(bitwise_or, BITWISE_OR)
BINARY(bitwise_xor, BITWISE_XOR)

#define UNARY(name, op)                                                                            \
    static PyObject *name(PyObject *a) {                                                           \
        return ndpy_apply(ND_OP_##op, &a, NDPY_RESULT);                                            \
    }

UNARY(negative, NEGATIVE)
UNARY(positive, POSITIVE)
UNARY(absolute, ABS)
UNARY(invert, BITWISE_INVERT)

static PyObject *power(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? binary(ND_OP_POW, a, b) : Py_NewRef(Py_NotImplemented);
}

static PyObject *power_in_place(PyObject *a, PyObject *b, PyObject *modulus) {
    return in_place(ND_OP_POW, a, b);
}

static PyObject *divide_with_rest(PyObject *a, PyObject *b) {
    PyObject *quotient = floor_divide(a, b);
    if (!quotient || quotient == Py_NotImplemented)
        return quotient;
    return Py_BuildValue("NN", quotient, modulo(a, b));
}

static PyObject *matmul(PyObject *a, PyObject *b) {
    if (ndpy_should_defer(ndpy_is_array(a) ? b : a))
        Py_RETURN_NOTIMPLEMENTED;
    return ndpy_matmul(a, b, NULL);
}

static PyObject *matmul_in_place(PyObject *a, PyObject *b) {
    if (ndpy_is_sparse(b))
        return ndpy_call_sparse("matmul", a, b, a);
    return ndpy_should_defer(b) ? Py_NewRef(Py_NotImplemented) : ndpy_matmul(a, b, a);
}

PyObject *ndpy_array_compare(PyObject *self, PyObject *other, int comparison) {
    static const nd_opcode ops[] = {
        [Py_LT] = ND_OP_LESS,      [Py_LE] = ND_OP_LESS_EQUAL, [Py_EQ] = ND_OP_EQUAL,
        [Py_NE] = ND_OP_NOT_EQUAL, [Py_GT] = ND_OP_GREATER,    [Py_GE] = ND_OP_GREATER_EQUAL,
    };
    /* No element equals None or a string. */
    if ((comparison == Py_EQ || comparison == Py_NE) &&
        (other == Py_None || PyUnicode_Check(other))) {
        PyObject *never = ndpy_apply(ND_OP_LESS, (PyObject *[]){self, self},
                                     comparison == Py_EQ ? NDPY_RESULT : NDPY_TEMPORARY);
        return comparison == Py_EQ ? never
                                   : ndpy_chain(ND_OP_LOGICAL_NOT, never, NULL,
                                                (ndpy_options){NULL, ND_NO_DTYPE, self});
    }
    return binary(ops[comparison], self, other);
}

PyNumberMethods ndpy_array_number = {
    .nb_add = add,
    .nb_inplace_add = add_in_place,
    .nb_subtract = subtract,
    .nb_inplace_subtract = subtract_in_place,
    .nb_multiply = multiply,
    .nb_inplace_multiply = multiply_in_place,
    .nb_true_divide = divide,
    .nb_inplace_true_divide = divide_in_place,
    .nb_floor_divide = floor_divide,
    .nb_inplace_floor_divide = floor_divide_in_place,
    .nb_remainder = modulo,
    .nb_inplace_remainder = modulo_in_place,
    .nb_divmod = divide_with_rest,
    .nb_power = power,
    .nb_inplace_power = power_in_place,
    .nb_lshift = left_shift,
    .nb_inplace_lshift = left_shift_in_place,
    .nb_rshift = right_shift,
    .nb_inplace_rshift = right_shift_in_place,
    .nb_and = bitwise_and,
    .nb_inplace_and = bitwise_and_in_place,
    .nb_or = bitwise_or,
    .nb_inplace_or = bitwise_or_in_place,
    .nb_xor = bitwise_xor,
    .nb_inplace_xor = bitwise_xor_in_place,
    .nb_matrix_multiply = matmul,
    .nb_inplace_matrix_multiply = matmul_in_place,
    .nb_negative = negative,
    .nb_positive = positive,
    .nb_absolute = absolute,
    .nb_invert = invert,
    .nb_bool = ndpy_array_truth,
    .nb_int = ndpy_array_to_int,
    .nb_float = ndpy_array_to_float,
    .nb_index = ndpy_array_to_index,
};
