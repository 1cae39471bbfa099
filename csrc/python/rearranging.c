/* diagonal, trace, unstack, tile, repeat and copyto: each is views, or one copy between two. */
#include "python/composing.h"

#include "python/sharing.h"

typedef struct {
    int64_t offset;
    int first, second;
} diagonal_choice;

/* `given` are the offset and the two axes, each of which may be NULL. */
static int read_diagonal(const nd_view *view, PyObject *const *given, diagonal_choice *choice) {
    *choice = (diagonal_choice){0, 0, 1};
    if (view->ndim < 2) {
        PyErr_SetString(PyExc_ValueError, "a diagonal needs an array of at least two dimensions");
        return -1;
    }
    if (given[0])
        choice->offset = PyNumber_AsSsize_t(given[0], NULL);
    if ((choice->offset == -1 && PyErr_Occurred()) ||
        (given[1] && ndpy_parse_axis(given[1], view->ndim, &choice->first) < 0) ||
        (given[2] && ndpy_parse_axis(given[2], view->ndim, &choice->second) < 0))
        return -1;
    if (choice->first != choice->second)
        return 0;
    PyErr_SetString(PyExc_ValueError, "axis1 and axis2 cannot be the same");
    return -1;
}

static PyObject *diagonal_of(ndpy_array *self, PyObject *const *given, unsigned flags) {
    const nd_view *view = &self->view;
    diagonal_choice choice;
    if (read_diagonal(view, given, &choice) < 0)
        return NULL;
    int64_t shape[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK];
    nd_view diagonal = {NULL, view->dtype, 0, view->offset, shape, strides};
    for (int axis = 0; axis < view->ndim; axis++) {
        shape[diagonal.ndim] = view->shape[axis];
        strides[diagonal.ndim] = view->strides[axis];
        diagonal.ndim += axis != choice.first && axis != choice.second;
    }
    int64_t rows = view->shape[choice.first];
    int64_t columns = view->shape[choice.second];
    int64_t row = -nd_max(nd_min(choice.offset, 0), -rows);
    int64_t column = nd_min(nd_max(choice.offset, 0), columns);
    shape[diagonal.ndim] = nd_min(rows - row, columns - column);
    strides[diagonal.ndim++] = view->strides[choice.first] + view->strides[choice.second];
    if (nd_view_size(&diagonal) > 0)
        diagonal.offset +=
            row * view->strides[choice.first] + column * view->strides[choice.second];
    return ndpy_array_view(self, &diagonal, flags);
}

static PyObject *diagonal_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"diagonal", 0, 3, {"offset", "axis1", "axis2"}};
    PyObject *values[3];
    return ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0
               ? NULL
               : diagonal_of(self, values, NDPY_READ_ONLY);
}

static PyObject *writable_diagonal(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (ndpy_expect(args, nargs, 2, 0) < 0)
        return NULL;
    return diagonal_of((ndpy_array *)args[0], (PyObject *[]){args[1], NULL, NULL}, 0);
}

static PyObject *trace_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "trace", 0, 5, {"offset", "axis1", "axis2", "dtype", "out"}};
    PyObject *values[5];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    PyObject *diagonal = diagonal_of(self, values, NDPY_READ_ONLY);
    if (diagonal)
        Py_SETREF(diagonal,
                  PyObject_CallMethod(diagonal, "sum", "iOO", -1, values[3] ? values[3] : Py_None,
                                      values[4] ? values[4] : Py_None));
    return diagonal;
}

static PyObject *unstack_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"unstack", 0, 0, {"axis"}};
    const nd_view *view = &self->view;
    PyObject *given;
    int axis = 0;
    if (view->ndim == 0)
        return PyErr_Format(PyExc_ValueError, "a 0-d array cannot be unstacked");
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0 ||
        (given && ndpy_parse_axis(given, view->ndim, &axis) < 0))
        return NULL;
    if (view->ndim == 1) /* elements are scalars, not views */
        return PySequence_Tuple((PyObject *)self);
    int64_t shape[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK];
    nd_view slice = {NULL, view->dtype, view->ndim - 1, view->offset, shape, strides};
    for (int k = 0; k < slice.ndim; k++) {
        shape[k] = view->shape[k + (k >= axis)];
        strides[k] = view->strides[k + (k >= axis)];
    }
    PyObject *slices = PyTuple_New(view->shape[axis]);
    for (int64_t i = 0; slices && i < view->shape[axis]; i++, slice.offset += view->strides[axis]) {
        PyObject *item = ndpy_array_view(self, &slice, 0);
        if (item)
            PyTuple_SET_ITEM(slices, i, item);
        else
            Py_CLEAR(slices);
    }
    return slices;
}

/* Two views of one shape, from which the axes of length 1 are left out. */
typedef struct {
    int ndim;
    int64_t shape[2 * ND_MAX_RANK], from[2 * ND_MAX_RANK], to[2 * ND_MAX_RANK];
} copy_loops;

static void add_loop(copy_loops *loops, int64_t length, int64_t from, int64_t to) {
    loops->shape[loops->ndim] = length;
    loops->from[loops->ndim] = from;
    loops->to[loops->ndim] = to;
    loops->ndim += length != 1;
}

/* A new array that has `counts[axis]` copies along each axis: of the whole axis, or else of each
 * element. The array gains leading axes to suit. */
static PyObject *repeated(ndpy_array *self, const nd_shape *counts, bool whole) {
    const nd_view *view = &self->view;
    int added = counts->ndim - view->ndim;
    int64_t shape[ND_MAX_RANK];
    for (int axis = 0; axis < counts->ndim; axis++) {
        if (counts->sizes[axis] < 0)
            return PyErr_Format(PyExc_ValueError, "negative dimensions are not allowed");
        if (__builtin_mul_overflow(counts->sizes[axis],
                                   axis < added ? 1 : view->shape[axis - added], &shape[axis]))
            return PyErr_Format(PyExc_ValueError, "the array would be too big");
    }
    if (ndpy_array_check_open(self) < 0)
        return NULL;
    ndpy_array *result =
        ndpy_array_new(self->device, view->dtype, counts->ndim, shape, NULL, (PyObject *)self);
    if (!result || nd_view_size(&result->view) == 0)
        return (PyObject *)result;
    copy_loops loops;
    loops.ndim = 0;
    for (int axis = 0; axis < counts->ndim; axis++) {
        int64_t count = counts->sizes[axis];
        int64_t length = shape[axis] / count;
        int64_t step = result->view.strides[axis];
        if (whole)
            add_loop(&loops, count, 0, length * step);
        add_loop(&loops, length, axis < added ? 0 : view->strides[axis - added],
                 whole ? step : count * step);
        if (!whole)
            add_loop(&loops, count, 0, step);
    }
    nd_view from = {view->storage, view->dtype, loops.ndim, view->offset, loops.shape, loops.from};
    nd_view to = {result->view.storage, view->dtype, loops.ndim, 0, loops.shape, loops.to};
    nd_status status =
        loops.ndim > ND_MAX_RANK
            ? nd_fail(ND_ERR_VALUE, "the copies have more than %d dimensions", ND_MAX_RANK)
            : nd_engine_copy(&from, &to);
    return (PyObject *)ndpy_array_if_ok(result, status);
}

/* NumPy takes anything that can be iterated over. */
static int read_counts(PyObject *given, nd_shape *counts) {
    if (PySequence_Check(given) || !Py_TYPE(given)->tp_iter)
        return ndpy_parse_shape(given, counts);
    PyObject *items = PySequence_Tuple(given);
    int result = items ? ndpy_parse_shape(items, counts) : -1;
    Py_XDECREF(items);
    return result;
}

static PyObject *tile_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"tile", 1, 1, {"reps"}};
    PyObject *given;
    nd_shape own;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0 || read_counts(given, &own) < 0)
        return NULL;
    nd_shape counts = {.ndim = (int)nd_max(own.ndim, self->view.ndim)};
    for (int axis = 0, missing = counts.ndim - own.ndim; axis < counts.ndim; axis++)
        counts.sizes[axis] = axis < missing ? 1 : own.sizes[axis - missing];
    return repeated(self, &counts, true);
}

static PyObject *repeat_along(ndpy_array *array, PyObject *repeats, int axis) {
    if (!PyLong_Check(repeats)) {
        PyObject *call[] = {(PyObject *)array, repeats, PyLong_FromLong(axis)};
        PyObject *result =
            call[2] ? ndpy_call_python("ndres._joining", "repeat_by_counts", call, 3, NULL) : NULL;
        Py_XDECREF(call[2]);
        return result;
    }
    nd_shape counts = {.ndim = array->view.ndim};
    for (int k = 0; k < counts.ndim; k++)
        counts.sizes[k] = 1;
    return ndpy_parse_integer(repeats, &counts.sizes[axis]) < 0 ? NULL
                                                                : repeated(array, &counts, false);
}

static PyObject *repeat(PyObject *x, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"repeat", 1, 2, {"repeats", "axis"}};
    PyObject *values[2];
    int axis;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    PyObject *placed = ndpy_is_array(values[0])
                           ? (PyObject *)ndpy_beside(x, (ndpy_array *)values[0])
                           : Py_NewRef(x);
    ndpy_array *array = placed ? ndpy_flat_if_none(placed, values[1], &axis) : NULL;
    PyObject *result = array ? repeat_along(array, values[0], axis) : NULL;
    Py_XDECREF(placed);
    Py_XDECREF(array);
    return result;
}

static PyObject *repeat_function(PyObject *module, NDPY_PARAMETERS) {
    if (nargs == 0)
        return PyErr_Format(PyExc_TypeError, "repeat() needs an array as its first argument");
    return repeat(args[0], args + 1, nargs - 1, kwnames);
}

/* NumPy's check, in which a Python number has only its kind, unless no cast at all is allowed. */
static int check_cast(nd_operand_type from, nd_dtype to, PyObject *rule) {
    NPY_CASTING casting = NPY_SAME_KIND_CASTING;
    if (rule && !PyArray_CastingConverter(rule, &casting))
        return -1;
    bool has_only_kind = from.weak && from.dtype != ND_BOOL && casting != NPY_EQUIV_CASTING;
    if (has_only_kind && nd_dtype_promote_weak(to, from.dtype) == to)
        return 0;
    if (from.dtype == to || PyArray_CanCastTypeTo(ndpy_descr(from.dtype), ndpy_descr(to), casting))
        return 0;
    PyErr_Format(PyExc_TypeError, "cannot cast from %s to %s with casting rule '%V'",
                 nd_dtypes[from.dtype].name, nd_dtypes[to].name,
                 rule && PyUnicode_Check(rule) ? rule : NULL, "same_kind");
    return -1;
}

/* The source, or where the mask does not hold the target's own value. */
static PyObject *masked(ndpy_array *target, PyObject *source, PyObject *mask) {
    ndpy_array *values =
        ndpy_import(source, target->view.dtype, target->device, NDPY_COPY_IF_NEEDED, Py_None);
    PyObject *operands[] = {mask, (PyObject *)values, (PyObject *)target};
    PyObject *result = values ? ndpy_apply(ND_OP_WHERE, operands, NDPY_TEMPORARY) : NULL;
    Py_XDECREF(values);
    return result;
}

static PyObject *copyto(PyObject *module, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"copyto", 2, 4, {"dst", "src", "casting", "where"}};
    PyObject *values[4];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0)
        return NULL;
    /* NumPy stores nothing for `where=None`, so it must not pass for the default, which stores all.
     */
    for (Py_ssize_t i = 0; i < nargs + (kwnames ? PyTuple_GET_SIZE(kwnames) : 0); i++)
        if (args[i] == Py_None)
            return PyErr_Format(PyExc_TypeError, "no argument of copyto() can be None");
    if (!ndpy_is_array(values[0]))
        return ndpy_call_python("ndres._selecting", "copy_to_numpy", NDPY_ARGUMENTS);
    ndpy_array *target = (ndpy_array *)values[0];
    nd_operand_type type;
    bool is_number = ndpy_scalar_type(values[1], &type);
    PyObject *first;
    if (!ndpy_common_device(values, 2, &first))
        return NULL;
    PyObject *source =
        is_number ? Py_NewRef(values[1]) : (PyObject *)ndpy_operand(values[1], target->device);
    if (source && !is_number)
        type = (nd_operand_type){((ndpy_array *)source)->view.dtype, false};
    if (source && check_cast(type, target->view.dtype, values[2]) < 0)
        Py_CLEAR(source);
    if (source && values[3] && values[3] != Py_True)
        Py_SETREF(source, masked(target, source, values[3]));
    bool failed =
        !source || ndpy_array_check_writable(target) < 0 || ndpy_store(&target->view, source) < 0;
    Py_XDECREF(source);
    return failed ? NULL : Py_NewRef(Py_None);
}

NDPY_DEFINE_FUNCTION(diagonal)
NDPY_DEFINE_FUNCTION(trace)
NDPY_DEFINE_FUNCTION(unstack)
NDPY_DEFINE_FUNCTION(tile)

#define DIAGONAL_DOC                                                                               \
    "offset=0, axis1=0, axis2=1)\n--\n\n"                                                          \
    "A read-only view of a diagonal of two axes, as the last axis."
#define TRACE_DOC                                                                                  \
    "offset=0, axis1=0, axis2=1, dtype=None, out=None)\n--\n\nThe sum along a diagonal."
#define REPEAT_DOC                                                                                 \
    "repeats, axis=None)\n--\n\n"                                                                  \
    "Each element repeated along an axis, all as often or each as often as `repeats` says."

static PyMethodDef functions[] = {
    NDPY_FUNCTION("diagonal", diagonal_function, "diagonal(x, /, " DIAGONAL_DOC),
    NDPY_POSITIONAL("_writable_diagonal", writable_diagonal, "_writable_diagonal(matrix, offset)"),
    NDPY_FUNCTION("trace", trace_function, "trace(x, /, " TRACE_DOC),
    NDPY_FUNCTION(
        "tile", tile_function,
        "tile(x, /, reps)\n--\n\nThe whole array repeated, `reps[i]` times along axis i."),
    NDPY_FUNCTION("unstack", unstack_function,
                  "unstack(x, /, *, axis=0)\n--\n\nViews of the array at each index of an axis."),
    NDPY_FUNCTION("repeat", repeat_function, "repeat(x, /, " REPEAT_DOC),
    NDPY_FUNCTION("copyto", copyto,
                  "copyto(dst, /, src, casting='same_kind', where=True)\n--\n\n"
                  "Store `src`, broadcast, in `dst`, where a mask holds."),
    {0},
};

static PyMethodDef methods[] = {
    NDPY_FUNCTION("diagonal", diagonal_method, "diagonal($self, /, " DIAGONAL_DOC),
    NDPY_FUNCTION("trace", trace_method, "trace($self, /, " TRACE_DOC),
    NDPY_FUNCTION("repeat", repeat, "repeat($self, /, " REPEAT_DOC),
    {0},
};

int ndpy_rearranging_init(PyObject *module) {
    return ndpy_add_methods(&ndpy_ArrayType, methods) < 0
               ? -1
               : PyModule_AddFunctions(module, functions);
}
