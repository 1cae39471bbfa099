/* concatenate, and the kinds of stack, which first give each array some axes of length 1. */
#include "python/operations.h"

/* How many of the arrays have a say in the result's order of axes. */
#define MOST_VOTERS 8

typedef enum { CONCATENATE, STACK, VSTACK, HSTACK, DSTACK, COLUMN_STACK, FLATTENED } joining;

typedef struct {
    joining how;
    int axis;        /* of the result */
    PyObject *parts; /* a list of NDArrays that is ours alone */
} join;

typedef struct {
    nd_view view;
    int64_t shape[ND_MAX_LOOPS];
    int64_t strides[ND_MAX_LOOPS];
} part;

/* The axes that an array of this rank gains. */
static nd_axes added_axes(const join *j, int ndim) {
    static const nd_axes by_rank[][3] = {[VSTACK] = {3, 1, 0},
                                         [HSTACK] = {1, 0, 0},
                                         [DSTACK] = {7, 5, 4},
                                         [COLUMN_STACK] = {3, 2, 0},
                                         [FLATTENED] = {0}};
    if (j->how == STACK)
        return (nd_axes)1 << j->axis;
    return ndim < 3 ? by_rank[j->how][ndim] : 0;
}

static void see_part(const join *j, Py_ssize_t index, part *p) {
    const nd_view *own = &((ndpy_array *)PyList_GET_ITEM(j->parts, index))->view;
    nd_axes added = added_axes(j, own->ndim);
    p->view = (nd_view){own->storage, own->dtype, own->ndim + __builtin_popcountll(added),
                        own->offset,  p->shape,   p->strides};
    for (int axis = 0, next = 0; axis < p->view.ndim; axis++) {
        p->shape[axis] = added >> axis & 1 ? 1 : own->shape[next];
        p->strides[axis] = p->shape[axis] == 1 ? 0 : own->strides[next];
        next += !(added >> axis & 1);
    }
}

static int measure(const join *j, nd_shape *shape) {
    part first;
    part other;
    see_part(j, 0, &first);
    int64_t total = 0;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(j->parts); i++) {
        see_part(j, i, &other);
        bool fits = other.view.ndim == first.view.ndim;
        for (int axis = 0; fits && axis < first.view.ndim; axis++)
            fits = axis == j->axis || other.shape[axis] == first.shape[axis];
        char texts[2][ND_SHAPE_TEXT];
        if (!fits || __builtin_add_overflow(total, other.shape[j->axis], &total)) {
            PyErr_Format(PyExc_ValueError,
                         "arrays of shapes %s and %s cannot be joined along axis %d",
                         nd_shape_text(first.view.ndim, first.shape, texts[0]),
                         nd_shape_text(other.view.ndim, other.shape, texts[1]), j->axis);
            return -1;
        }
    }
    shape->ndim = first.view.ndim;
    for (int axis = 0; axis < shape->ndim; axis++)
        shape->sizes[axis] = axis == j->axis ? total : first.shape[axis];
    return 0;
}

static void choose_order(const join *j, const nd_shape *shape, int *order) {
    part voters[MOST_VOTERS];
    const int64_t *strides[MOST_VOTERS];
    int count = (int)nd_min(PyList_GET_SIZE(j->parts), MOST_VOTERS);
    for (int i = 0; i < count; i++) {
        see_part(j, i, &voters[i]);
        strides[i] = voters[i].strides;
    }
    nd_strides_order(shape->ndim, shape->sizes, count, strides, order);
}

static int choose_dtype(const join *j, PyObject *given, const nd_device *device, nd_dtype *dtype) {
    nd_operand_type types[ND_DTYPE_COUNT];
    unsigned seen = 0;
    int count = 0;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(j->parts); i++) {
        nd_dtype own = ((ndpy_array *)PyList_GET_ITEM(j->parts, i))->view.dtype;
        if (!(seen >> own & 1))
            types[count++] = (nd_operand_type){own, false};
        seen |= 1U << own;
    }
    if (ndpy_parse_dtype(given, nd_promote_all(types, count, device->has_float64), dtype) < 0)
        return -1;
    for (int i = 0; i < count; i++)
        if (ndpy_check_output_cast(types[i].dtype, *dtype, "concatenate") < 0)
            return -1;
    return 0;
}

static int read_axis(join *j, PyObject *given) {
    int own = ((ndpy_array *)PyList_GET_ITEM(j->parts, 0))->view.ndim;
    int ndim = own + (j->how == STACK);
    if (j->how > STACK) {
        j->axis = j->how == DSTACK ? 2 : j->how == COLUMN_STACK || (j->how == HSTACK && own > 1);
        return 0;
    }
    if (ndim > 0 && ndim <= ND_MAX_RANK)
        return given ? ndpy_parse_axis(given, ndim, &j->axis) : 0;
    PyErr_SetString(PyExc_ValueError, ndim ? "the stack would have too many dimensions"
                                           : "zero-dimensional arrays cannot be concatenated");
    return -1;
}

/* Makes each item of the list an array on `device`. */
static int read_parts(const join *j, nd_device *device) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(j->parts); i++) {
        PyObject *array = (PyObject *)ndpy_operand(PyList_GET_ITEM(j->parts, i), device);
        if (array && j->how == FLATTENED)
            Py_SETREF(array, PyObject_CallMethod(array, "ravel", NULL));
        if (!array || PyList_SetItem(j->parts, i, array) < 0)
            return -1;
    }
    return 0;
}

static PyObject *join_parts(join *j, PyObject *axis, PyObject *out, PyObject *given_dtype) {
    Py_ssize_t count = PyList_GET_SIZE(j->parts);
    if (count == 0 || count > INT_MAX)
        return PyErr_Format(PyExc_ValueError, "need at least one array to concatenate");
    PyObject *first;
    nd_device *device = ndpy_common_device(&PyList_GET_ITEM(j->parts, 0), (int)count, &first);
    PyObject *owner = Py_XNewRef(out ? Py_None : first);
    nd_dtype dtype;
    nd_shape shape;
    int order[ND_MAX_RANK];
    ndpy_array *result = NULL;
    if (device && read_parts(j, device) == 0 && read_axis(j, axis) == 0 &&
        choose_dtype(j, given_dtype, device, &dtype) == 0 && measure(j, &shape) == 0) {
        choose_order(j, &shape, order);
        result = ndpy_array_new(device, dtype, shape.ndim, shape.sizes, order, owner);
    }
    Py_XDECREF(owner);
    int64_t start = 0;
    for (Py_ssize_t i = 0; result && i < count; i++) {
        part from;
        see_part(j, i, &from);
        nd_view to = result->view;
        to.shape = from.shape;
        to.offset = start * to.strides[j->axis];
        start += from.shape[j->axis];
        result = ndpy_array_if_ok(result, nd_engine_copy(&from.view, &to));
    }
    return ndpy_deliver((PyObject *)result, out, true, "concatenate");
}

static PyObject *join_arrays(const char *name, joining how, NDPY_PARAMETERS) {
    ndpy_signature with_axis = {name, 1, 3, {"arrays", "axis", "out", "dtype"}};
    ndpy_signature plain = {name, 1, 1, {"arrays", "dtype"}};
    PyObject *values[4] = {0};
    if (ndpy_parse(how <= STACK ? &with_axis : &plain, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    /* The parser reads None as absent, and here it is not the default. */
    bool no_axis = how == CONCATENATE && nargs > 1 && args[1] == Py_None;
    for (Py_ssize_t k = 0; how == CONCATENATE && kwnames && k < PyTuple_GET_SIZE(kwnames); k++)
        no_axis |= args[nargs + k] == Py_None &&
                   PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(kwnames, k), "axis") == 0;
    join j = {no_axis ? FLATTENED : how, 0, PySequence_List(values[0])};
    if (!j.parts)
        return NULL;
    PyObject_GC_UnTrack(j.parts); /* so that no code that runs meanwhile can find and change it */
    PyObject *result = how <= STACK ? join_parts(&j, values[1], values[2], values[3])
                                    : join_parts(&j, NULL, NULL, values[1]);
    Py_DECREF(j.parts);
    return result;
}

#define DEFINE(name, how)                                                                          \
    static PyObject *name(PyObject *module, NDPY_PARAMETERS) {                                     \
        return join_arrays(#name, how, NDPY_ARGUMENTS);                                            \
    }

DEFINE(concatenate, CONCATENATE)
DEFINE(stack, STACK)
DEFINE(vstack, VSTACK)
DEFINE(hstack, HSTACK)
DEFINE(dstack, DSTACK)
DEFINE(column_stack, COLUMN_STACK)

#define WITH_AXIS "(arrays, /, axis=0, out=None, *, dtype=None)\n--\n\n"
#define PLAIN "(arrays, /, *, dtype=None)\n--\n\n"

static PyMethodDef functions[] = {
    NDPY_FUNCTION("concatenate", concatenate,
                  "concatenate" WITH_AXIS
                  "The arrays joined along an axis, or flattened and joined."),
    NDPY_FUNCTION("stack", stack, "stack" WITH_AXIS "Arrays of one shape joined along a new axis."),
    NDPY_FUNCTION("vstack", vstack,
                  "vstack" PLAIN "The arrays joined along the first axis, with vectors as rows."),
    NDPY_FUNCTION("hstack", hstack,
                  "hstack" PLAIN "The arrays joined along the second axis, or vectors end to end."),
    NDPY_FUNCTION("dstack", dstack, "dstack" PLAIN "The arrays joined along the third axis."),
    NDPY_FUNCTION("column_stack", column_stack,
                  "column_stack" PLAIN
                  "The arrays joined along the second axis, with vectors as columns."),
    {0},
};

int ndpy_concatenate_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
