/* One call of an element-wise operation: dtypes, broadcasting and the layout of the result. */
#include "python/operations.h"

#include "model/scalar.h"

typedef struct {
    nd_opcode op;
    int arity;
    nd_device *device;
    PyObject *const *given;
    ndpy_array *arrays[ND_MAX_ARITY]; /* references; NULL for a scalar */
    nd_operand_type types[ND_MAX_ARITY];
    nd_input inputs[ND_MAX_ARITY];
    nd_dtype dtype;
    nd_shape shape;
} call;

static int read_operands(call *c) {
    for (int i = 0; i < c->arity; i++) {
        PyObject *operand = c->given[i];
        c->inputs[i].view = NULL;
        if (ndpy_is_array(operand))
            c->arrays[i] = (ndpy_array *)Py_NewRef(operand);
        else if (ndpy_scalar_type(operand, &c->types[i]))
            continue;
        else
            c->arrays[i] = ndpy_operand(operand, c->device);
        if (!c->arrays[i])
            return -1;
        c->inputs[i].view = &c->arrays[i]->view;
        c->types[i] = (nd_operand_type){c->arrays[i]->view.dtype, false};
    }
    return 0;
}

static int fail_broadcast(const call *c, const nd_view *out) {
    char texts[ND_MAX_ARITY + 1][ND_SHAPE_TEXT] = {""};
    for (int i = 0; i <= c->arity; i++) {
        const nd_view *view = i < c->arity ? c->inputs[i].view : out;
        if (view || i < c->arity)
            nd_shape_text(view ? view->ndim : 0, view ? view->shape : NULL, texts[i]);
    }
    PyErr_Format(
        PyExc_ValueError, "operands could not be broadcast together with shapes %s%s%s%s%s%s%s",
        texts[0], c->arity > 1 ? " " : "", c->arity > 1 ? texts[1] : "", c->arity > 2 ? " " : "",
        c->arity > 2 ? texts[2] : "", out ? " into an output of shape " : "", texts[c->arity]);
    return -1;
}

/* Finds the result's shape. With an output, that is the output's. */
static int broadcast(call *c, int out_ndim, const int64_t *out_shape) {
    c->shape.ndim = 0;
    bool fits = true;
    for (int i = 0; i < c->arity; i++)
        if (c->inputs[i].view)
            fits &=
                nd_shape_broadcast(&c->shape, c->inputs[i].view->ndim, c->inputs[i].view->shape);
    if (!fits)
        return fail_broadcast(c, NULL);
    if (out_ndim < 0)
        return 0;
    if (nd_shape_broadcast(&c->shape, out_ndim, out_shape) && c->shape.ndim == out_ndim &&
        nd_dims_equal(out_ndim, c->shape.sizes, out_shape))
        return 0;
    return fail_broadcast(c, &(nd_view){.ndim = out_ndim, .shape = (int64_t *)out_shape});
}

static bool gives_truth(nd_opcode op) {
    return nd_ops[op].rule == ND_RULE_LOGICAL || nd_op_result_dtype(op, ND_INT8) == ND_BOOL;
}

/* `asked` is the dtype of the result, which need not be the one that the operation works in. */
static int choose_dtype(call *c, nd_dtype asked) {
    if (asked == ND_NO_DTYPE || (asked == ND_BOOL && gives_truth(c->op)))
        return ndpy_check(nd_op_resolve(c->op, c->types, c->device->has_float64, &c->dtype));
    c->dtype = asked;
    if (nd_ops[c->op].rule == ND_RULE_MAGNITUDE && nd_dtype_is_complex(c->types[0].dtype) &&
        (asked == ND_FLOAT32 || asked == ND_FLOAT64))
        c->dtype = nd_dtype_promote(asked, ND_COMPLEX64);
    if (gives_truth(c->op) || nd_op_result_dtype(c->op, c->dtype) != asked) {
        PyErr_Format(PyExc_TypeError, "%s cannot give a result of dtype %s", nd_ops[c->op].name,
                     nd_dtypes[asked].name);
        return -1;
    }
    for (int i = 0; i < c->arity; i++) {
        nd_dtype from = c->types[i].dtype;
        nd_dtype to = nd_op_argument_dtype(c->op, c->dtype, i);
        if (c->types[i].weak ? nd_dtype_promote_weak(to, from) == to
                             : nd_dtype_casts_same_kind(from, to))
            continue;
        PyErr_Format(PyExc_TypeError,
                     "cannot cast input %d of %s from %s to %s with casting rule 'same_kind'", i,
                     nd_ops[c->op].name, nd_dtypes[from].name, nd_dtypes[to].name);
        return -1;
    }
    return ndpy_check(nd_op_check(c->op, c->dtype));
}

/* Turns a comparison into one of two constants that has the given outcome. */
static void compare_constants(call *c, int first, int second) {
    c->dtype = ND_INT8;
    c->inputs[0] = (nd_input){NULL, nd_scalar_from_integer(ND_INT8, first)};
    c->inputs[1] = (nd_input){NULL, nd_scalar_from_integer(ND_INT8, second)};
}

static int read_scalars(call *c) {
    for (int i = 0; i < c->arity; i++) {
        if (c->arrays[i])
            continue;
        nd_dtype dtype = nd_op_argument_dtype(c->op, c->dtype, i);
        if (ndpy_scalar_from_python(c->given[i], dtype, &c->inputs[i].scalar) == 0)
            continue;
        if (nd_ops[c->op].rule != ND_RULE_COMPARE || !nd_dtype_is_integer(dtype) ||
            c->types[1 - i].weak || !PyErr_ExceptionMatches(PyExc_OverflowError))
            return -1;
        /* An integer beyond the dtype's range is above or below every element. */
        PyErr_Clear();
        int overflow;
        int64_t value = PyLong_AsLongLongAndOverflow(c->given[i], &overflow);
        int sign = overflow ? overflow : (value > 0) - (value < 0);
        compare_constants(c, i == 0 ? sign : 0, i == 0 ? 0 : sign);
        break;
    }
    return 0;
}

/* Whether the exponent, an integer, has a negative element. This waits for its values. */
static int has_negative_exponent(const call *c) {
    if (!c->arrays[1])
        return nd_scalar_to_integer(c->dtype, c->inputs[1].scalar) < 0;
    if (nd_dtype_kind(c->types[1].dtype) != ND_KIND_SIGNED ||
        nd_shape_size(c->shape.ndim, c->shape.sizes) == 0)
        return 0;
    PyObject *least = ndpy_reduce_all(ND_REDUCE_MIN, c->types[1].dtype, c->arrays[1]);
    PyObject *negative = ndpy_chain(ND_OP_LESS, least, PyLong_FromLong(0), NDPY_TEMPORARY);
    int result = negative ? PyObject_IsTrue(negative) : -1;
    Py_XDECREF(negative);
    return result;
}

/* Refuses what NumPy refuses, and takes its short cuts, whose results differ from pow's. */
static int prepare_power(call *c) {
    if (nd_dtype_kind(c->dtype) == ND_KIND_SIGNED) {
        int negative = has_negative_exponent(c);
        if (negative > 0)
            PyErr_SetString(PyExc_ValueError,
                            "Integers to negative integer powers are not allowed.");
        if (negative != 0)
            return -1;
    }
    if (c->arrays[1] || nd_dtype_is_complex(c->types[1].dtype))
        return 0;
    double exponent = nd_scalar_to_double(c->dtype, c->inputs[1].scalar);
    if (exponent == 2)
        c->op = ND_OP_SQUARE;
    else if (exponent == 0.5)
        c->op = ND_OP_SQRT;
    else if (exponent == -1)
        c->op = ND_OP_RECIPROCAL;
    return 0;
}

static ndpy_array *new_result(const call *c, PyObject *owner) {
    int ndim = c->shape.ndim;
    int order[ND_MAX_RANK];
    bool c_order = true;
    for (int i = 0; i < c->arity && ndim > 1; i++)
        c_order &= !c->arrays[i] || nd_view_is_c_contiguous(&c->arrays[i]->view);
    if (!c_order) {
        int64_t strides[ND_MAX_ARITY][ND_MAX_RANK];
        const int64_t *rows[ND_MAX_ARITY];
        int count = 0;
        for (int i = 0; i < c->arity; i++) {
            if (!c->arrays[i])
                continue;
            const nd_view *view = &c->arrays[i]->view;
            nd_strides_broadcast(view->ndim, view->shape, view->strides, ndim, c->shape.sizes,
                                 strides[i]);
            rows[count++] = strides[i];
        }
        nd_strides_order(ndim, c->shape.sizes, count, rows, order);
    }
    ndpy_array *result = ndpy_array_new(c->device, nd_op_result_dtype(c->op, c->dtype), ndim,
                                        c->shape.sizes, c_order ? NULL : order, owner);
    if (result && ndim == 0)
        result->flags = NDPY_SCALAR;
    return result;
}

static bool compares_mixed_signs(const call *c) {
    return nd_ops[c->op].rule == ND_RULE_COMPARE && nd_dtype_is_inexact(c->dtype) &&
           nd_dtype_is_integer(c->types[0].dtype) && nd_dtype_is_integer(c->types[1].dtype);
}

/* uint64 and a signed integer promote to a float, but NumPy compares them exactly. */
static PyObject *compare_mixed_signs(call *c, ndpy_options options) {
    int i = c->types[0].dtype == ND_UINT64; /* the signed one */
    ndpy_array *value =
        ndpy_operand(c->arrays[i] ? (PyObject *)c->arrays[i] : c->given[i], c->device);
    if (!value)
        return NULL;
    PyObject *zero = PyLong_FromLong(0); /* cannot fail */
    PyObject *pair[2];
    pair[i] = (PyObject *)ndpy_array_copy(value, c->device, ND_UINT64, 'K', Py_None);
    pair[1 - i] = Py_NewRef(c->arrays[1 - i] ? (PyObject *)c->arrays[1 - i] : c->given[1 - i]);
    PyObject *by_value = ndpy_chain(c->op, pair[0], pair[1], NDPY_TEMPORARY);
    pair[i] = (PyObject *)value;
    pair[1 - i] = zero;
    PyObject *by_sign = ndpy_apply(c->op, pair, NDPY_TEMPORARY);
    PyObject *negative = ndpy_chain(ND_OP_LESS, (PyObject *)value, zero, NDPY_TEMPORARY);
    PyObject *result = NULL;
    if (by_value && by_sign && negative)
        result = ndpy_apply(ND_OP_WHERE, (PyObject *[]){negative, by_sign, by_value}, options);
    Py_XDECREF(by_value);
    Py_XDECREF(by_sign);
    Py_XDECREF(negative);
    return result;
}

static PyObject *run_into_array(call *c, ndpy_array *out) {
    if (ndpy_array_check_writable(out) < 0 ||
        ndpy_check_output_cast(nd_op_result_dtype(c->op, c->dtype), out->view.dtype,
                               nd_ops[c->op].name) < 0 ||
        ndpy_check(nd_engine_apply(c->op, c->dtype, c->inputs, &out->view)) < 0)
        return NULL;
    return Py_NewRef(out);
}

static PyObject *run(call *c, ndpy_options options) {
    PyObject *out = options.out;
    int out_ndim = -1;
    const int64_t *out_shape = NULL;
    if (out && ndpy_is_array(out)) {
        out_ndim = ((ndpy_array *)out)->view.ndim;
        out_shape = ((ndpy_array *)out)->view.shape;
    }
    if (read_operands(c) < 0 || choose_dtype(c, options.dtype) < 0)
        return NULL;
    if (out && PyArray_Check(out) && PyArray_NDIM((PyArrayObject *)out) <= ND_MAX_RANK) {
        out_ndim = PyArray_NDIM((PyArrayObject *)out);
        out_shape = (const int64_t *)PyArray_DIMS((PyArrayObject *)out);
    }
    if (broadcast(c, out_ndim, out_shape) < 0)
        return NULL;
    if (options.dtype == ND_NO_DTYPE && compares_mixed_signs(c))
        return compare_mixed_signs(c, options);
    if (read_scalars(c) < 0 || (c->op == ND_OP_POW && prepare_power(c) < 0))
        return NULL;
    if (out && ndpy_is_array(out))
        return run_into_array(c, (ndpy_array *)out);
    ndpy_array *result = new_result(c, out ? Py_None : options.owner);
    if (result)
        result =
            ndpy_array_if_ok(result, nd_engine_apply(c->op, c->dtype, c->inputs, &result->view));
    return out ? ndpy_deliver((PyObject *)result, out, true, nd_ops[c->op].name)
               : (PyObject *)result;
}

PyObject *ndpy_apply(nd_opcode op, PyObject *const *operands, ndpy_options options) {
    call c;
    c.op = op;
    c.arity = nd_ops[op].arity;
    c.given = operands;
    PyObject *objects[ND_MAX_ARITY + 1];
    for (int i = 0; i < ND_MAX_ARITY; i++) {
        objects[i] = i < c.arity ? operands[i] : NULL;
        c.arrays[i] = NULL;
    }
    objects[ND_MAX_ARITY] = options.out;
    PyObject *first;
    c.device = ndpy_common_device(objects, ND_COUNT(objects), &first);
    if (!c.device)
        return NULL;
    if (!options.owner)
        options.owner = first;
    PyObject *result = run(&c, options);
    for (int i = 0; i < ND_MAX_ARITY; i++)
        Py_XDECREF(c.arrays[i]);
    return result;
}

PyObject *ndpy_chain(nd_opcode op, PyObject *a, PyObject *b, ndpy_options options) {
    bool complete = a && (b || nd_ops[op].arity == 1) && !PyErr_Occurred();
    PyObject *result = complete ? ndpy_apply(op, (PyObject *[]){a, b ? b : a, a}, options) : NULL;
    Py_XDECREF(a);
    Py_XDECREF(b);
    return result;
}
