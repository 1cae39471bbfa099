/* Views that rearrange axes: reshape, transposes, broadcasts, and the parts of complex numbers. */
#include "python/operations.h"

#include "model/scalar.h"

PyObject *ndpy_array_view(ndpy_array *self, nd_view *view, unsigned flags) {
    if (ndpy_array_check_open(self) < 0)
        return NULL;
    view->storage = self->view.storage;
    if (!ndpy_flags_scalar(self->flags) || view->ndim == 0)
        return (PyObject *)ndpy_array_wrap(view, flags | self->flags, (PyObject *)self);
    if (flags & NDPY_READ_ONLY)
        return (PyObject *)ndpy_array_wrap(view, flags, (PyObject *)self);
    /* Reshaping a NumPy scalar gives a new, writable array. */
    ndpy_array *shaped = ndpy_array_wrap(view, flags, Py_None);
    if (shaped)
        Py_SETREF(shaped,
                  ndpy_array_copy(shaped, self->device, view->dtype, 'C', (PyObject *)self));
    return (PyObject *)shaped;
}

static PyObject *rearranged(ndpy_array *self, int ndim, int64_t *shape, int64_t *strides,
                            unsigned flags) {
    nd_view view = {NULL, self->view.dtype, ndim, self->view.offset, shape, strides};
    return ndpy_array_view(self, &view, flags);
}

/* Axis i of the result is axis `axes[i]` of the array, or a new one if that is negative. */
static PyObject *with_axes(ndpy_array *self, int ndim, const int64_t *axes) {
    int64_t shape[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK];
    for (int i = 0; i < ndim; i++) {
        shape[i] = axes[i] < 0 ? 1 : self->view.shape[axes[i]];
        strides[i] = axes[i] < 0 ? nd_dtype_size(self->view.dtype) : self->view.strides[axes[i]];
    }
    return rearranged(self, ndim, shape, strides, 0);
}

static PyObject *get_reversed(PyObject *object, void *unused) {
    ndpy_array *self = (ndpy_array *)object;
    int64_t axes[ND_MAX_RANK];
    for (int i = 0; i < self->view.ndim; i++)
        axes[i] = self->view.ndim - 1 - i;
    return with_axes(self, self->view.ndim, axes);
}

/* Replaces a length of -1 with what the others leave. */
static int complete_shape(nd_shape *shape, const nd_view *view) {
    int64_t size = nd_view_size(view);
    int64_t known = 1;
    int unknown = -1;
    bool fits = true;
    for (int axis = 0; axis < shape->ndim; axis++) {
        if (shape->sizes[axis] < 0 && unknown >= 0) {
            PyErr_SetString(PyExc_ValueError, "can only specify one unknown dimension");
            return -1;
        }
        if (shape->sizes[axis] < 0)
            unknown = axis;
        else
            fits &= !__builtin_mul_overflow(known, shape->sizes[axis], &known);
    }
    if (!fits || (unknown < 0 ? known != size : known == 0 || size % known != 0)) {
        char text[ND_SHAPE_TEXT];
        PyErr_Format(PyExc_ValueError, "cannot reshape array of size %lld into shape %s",
                     (long long)size, nd_shape_text(shape->ndim, shape->sizes, text));
        return -1;
    }
    if (unknown >= 0)
        shape->sizes[unknown] = size / known;
    return ndpy_check(nd_shape_bytes(shape->ndim, shape->sizes, view->dtype, &size));
}

static void reverse(int count, int64_t *values) {
    for (int low = 0, high = count - 1; low < high; low++, high--) {
        int64_t value = values[low];
        values[low] = values[high];
        values[high] = value;
    }
}

/* Fortran order is C order with all axes reversed. */
static bool find_strides(const nd_view *view, char order, const nd_shape *to, int64_t *result) {
    int64_t itemsize = nd_dtype_size(view->dtype);
    if (order == 'C')
        return nd_strides_reshape(view->ndim, view->shape, view->strides, itemsize, to->ndim,
                                  to->sizes, result);
    int64_t shape[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK];
    nd_shape target = *to;
    memcpy(shape, view->shape, view->ndim * sizeof *shape);
    memcpy(strides, view->strides, view->ndim * sizeof *strides);
    reverse(view->ndim, shape);
    reverse(view->ndim, strides);
    reverse(target.ndim, target.sizes);
    if (!nd_strides_reshape(view->ndim, shape, strides, itemsize, target.ndim, target.sizes,
                            result))
        return false;
    reverse(target.ndim, result);
    return true;
}

typedef enum { COPY_NEVER, COPY_IF_NEEDED, COPY_UNLESS_CONTIGUOUS, COPY_ALWAYS } copying;

static PyObject *reshape(ndpy_array *self, nd_shape *shape, char order, copying copy) {
    const nd_view *view = &self->view;
    int64_t itemsize = nd_dtype_size(view->dtype);
    int64_t strides[ND_MAX_RANK];
    if (complete_shape(shape, view) < 0)
        return NULL;
    if (order == 'A')
        order = !nd_view_is_c_contiguous(view) &&
                        nd_is_f_contiguous(view->ndim, view->shape, view->strides, itemsize)
                    ? 'F'
                    : 'C';
    if (copy != COPY_ALWAYS && find_strides(view, order, shape, strides) &&
        (copy != COPY_UNLESS_CONTIGUOUS ||
         nd_is_c_contiguous(shape->ndim, shape->sizes, strides, itemsize)))
        return rearranged(self, shape->ndim, shape->sizes, strides, 0);
    if (copy == COPY_NEVER)
        return PyErr_Format(PyExc_ValueError, "this array cannot be reshaped without a copy");
    ndpy_array *dense = ndpy_array_copy(self, self->device, view->dtype, order, Py_None);
    if (!dense)
        return NULL;
    find_strides(&dense->view, order, shape, strides);
    nd_view shaped = {dense->view.storage, view->dtype, shape->ndim, 0, shape->sizes, strides};
    Py_SETREF(dense, ndpy_array_wrap(&shaped, 0, (PyObject *)self));
    return (PyObject *)dense;
}

static PyObject *reshape_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"reshape", 1, 2, {"shape", "order", "copy"}};
    PyObject *values[3];
    nd_shape shape;
    char order;
    bool copy;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_shape(values[0], &shape) < 0 || ndpy_parse_order(values[1], "CFA", &order) < 0 ||
        ndpy_parse_flag(values[2], false, &copy) < 0)
        return NULL;
    copying given = copy ? COPY_ALWAYS : COPY_NEVER;
    return reshape(self, &shape, order, values[2] ? given : COPY_IF_NEEDED);
}

/* Calls `method` with its positional arguments, if there are several, gathered in one tuple. */
static PyObject *with_gathered(ndpy_method *method, ndpy_array *self, NDPY_PARAMETERS) {
    Py_ssize_t keywords = kwnames ? PyTuple_GET_SIZE(kwnames) : 0;
    if (nargs <= 1 || keywords > NDPY_MAX_PARAMETERS)
        return method(self, NDPY_ARGUMENTS);
    PyObject *gathered[NDPY_MAX_PARAMETERS + 1] = {PyTuple_New(nargs)};
    if (!gathered[0])
        return NULL;
    for (Py_ssize_t i = 0; i < nargs; i++)
        PyTuple_SET_ITEM(gathered[0], i, Py_NewRef(args[i]));
    for (Py_ssize_t i = 0; i < keywords; i++)
        gathered[i + 1] = args[nargs + i];
    PyObject *result = method(self, gathered, 1, kwnames);
    Py_DECREF(gathered[0]);
    return result;
}

static PyObject *reshape_spread(ndpy_array *self, NDPY_PARAMETERS) {
    return with_gathered(reshape_method, self, NDPY_ARGUMENTS);
}

static PyObject *flatten(const char *name, copying copy, ndpy_array *self, NDPY_PARAMETERS) {
    ndpy_signature signature = {name, 0, 1, {"order"}};
    PyObject *given;
    char order;
    nd_shape shape = {1, {-1}};
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0 ||
        ndpy_parse_order(given, "CFAK", &order) < 0)
        return NULL;
    shape.sizes[0] = nd_view_size(&self->view);
    if (order != 'K')
        return reshape(self, &shape, order, copy);
    int nesting[ND_MAX_RANK];
    int64_t axes[ND_MAX_RANK];
    nd_strides_order(self->view.ndim, self->view.shape, 1, (const int64_t *[]){self->view.strides},
                     nesting);
    for (int i = 0; i < self->view.ndim; i++)
        axes[i] = nesting[i];
    ndpy_array *sorted = (ndpy_array *)with_axes(self, self->view.ndim, axes);
    PyObject *result = sorted ? reshape(sorted, &shape, 'C', copy) : NULL;
    Py_XDECREF(sorted);
    return result;
}

static PyObject *ravel_method(ndpy_array *self, NDPY_PARAMETERS) {
    return flatten("ravel", COPY_UNLESS_CONTIGUOUS, self, NDPY_ARGUMENTS);
}

static PyObject *flatten_method(ndpy_array *self, NDPY_PARAMETERS) {
    return flatten("flatten", COPY_ALWAYS, self, NDPY_ARGUMENTS);
}

static PyObject *transpose_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"transpose", 0, 1, {"axes"}};
    PyObject *given;
    nd_shape axes;
    nd_axes set;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0)
        return NULL;
    if (!given)
        return get_reversed((PyObject *)self, NULL);
    if (ndpy_parse_axis_list(given, self->view.ndim, &axes, &set) < 0)
        return NULL;
    if (axes.ndim != self->view.ndim)
        return PyErr_Format(PyExc_ValueError, "axes %R don't match an array of %d dimensions",
                            given, self->view.ndim);
    return with_axes(self, axes.ndim, axes.sizes);
}

static PyObject *transpose_spread(ndpy_array *self, NDPY_PARAMETERS) {
    return with_gathered(transpose_method, self, NDPY_ARGUMENTS);
}

static PyObject *swapped(ndpy_array *self, int first, int second) {
    int64_t axes[ND_MAX_RANK];
    for (int i = 0; i < self->view.ndim; i++)
        axes[i] = i;
    axes[first] = second;
    axes[second] = first;
    return with_axes(self, self->view.ndim, axes);
}

static PyObject *swapaxes_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"swapaxes", 2, 2, {"axis1", "axis2"}};
    PyObject *values[2];
    int axes[2];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_axis(values[0], self->view.ndim, &axes[0]) < 0 ||
        ndpy_parse_axis(values[1], self->view.ndim, &axes[1]) < 0)
        return NULL;
    return swapped(self, axes[0], axes[1]);
}

static PyObject *get_matrix_transpose(PyObject *object, void *unused) {
    ndpy_array *self = (ndpy_array *)object;
    if (self->view.ndim < 2)
        return PyErr_Format(PyExc_ValueError, "a matrix transpose needs at least 2 dimensions");
    return swapped(self, self->view.ndim - 2, self->view.ndim - 1);
}

static PyObject *moveaxis_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"moveaxis", 2, 2, {"source", "destination"}};
    PyObject *values[2];
    nd_shape from;
    nd_shape to;
    nd_axes moved;
    nd_axes taken;
    int ndim = self->view.ndim;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_axis_list(values[0], ndim, &from, &moved) < 0 ||
        ndpy_parse_axis_list(values[1], ndim, &to, &taken) < 0)
        return NULL;
    if (from.ndim != to.ndim)
        return PyErr_Format(PyExc_ValueError, "source and destination must be as many axes");
    int64_t axes[ND_MAX_RANK];
    for (int i = 0, next = 0; i < ndim; i++) {
        while (moved >> next & 1)
            next++;
        axes[i] = taken >> i & 1 ? 0 : next++;
    }
    for (int i = 0; i < from.ndim; i++)
        axes[to.sizes[i]] = from.sizes[i];
    return with_axes(self, ndim, axes);
}

static PyObject *squeeze_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"squeeze", 0, 1, {"axis"}};
    PyObject *given;
    nd_axes chosen;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0 ||
        ndpy_parse_axes(given, self->view.ndim, &chosen) < 0)
        return NULL;
    int64_t axes[ND_MAX_RANK];
    int ndim = 0;
    for (int axis = 0; axis < self->view.ndim; axis++) {
        bool unit = self->view.shape[axis] == 1;
        if (given && !unit && chosen >> axis & 1)
            return PyErr_Format(PyExc_ValueError,
                                "cannot squeeze out axis %d, whose size is not equal to one", axis);
        if (!unit || !(chosen >> axis & 1))
            axes[ndim++] = axis;
    }
    return with_axes(self, ndim, axes);
}

static PyObject *expand_dims_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"expand_dims", 0, 1, {"axis"}};
    PyObject *given;
    nd_shape list = {1, {0}};
    nd_axes added = 1;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0 ||
        (given && ndpy_parse_shape(given, &list) < 0))
        return NULL;
    int ndim = self->view.ndim + list.ndim;
    if (ndim > ND_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "an array has at most %d dimensions", ND_MAX_RANK);
    if (given && ndpy_parse_axes(given, ndim, &added) < 0)
        return NULL;
    int64_t axes[ND_MAX_RANK];
    for (int i = 0, next = 0; i < ndim; i++)
        axes[i] = added >> i & 1 || next == self->view.ndim ? -1 : next++;
    return with_axes(self, ndim, axes);
}

static PyObject *flip_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"flip", 0, 1, {"axis"}};
    PyObject *given;
    nd_axes chosen;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0 ||
        ndpy_parse_axes(given, self->view.ndim, &chosen) < 0)
        return NULL;
    int64_t strides[ND_MAX_RANK];
    nd_view view = self->view;
    for (int axis = 0; axis < view.ndim; axis++) {
        bool flipped = chosen >> axis & 1 && nd_view_size(&view) > 0;
        view.offset += flipped ? (view.shape[axis] - 1) * view.strides[axis] : 0;
        strides[axis] = flipped ? -view.strides[axis] : view.strides[axis];
    }
    view.strides = strides;
    return ndpy_array_view(self, &view, 0);
}

static PyObject *broadcast_to_method(ndpy_array *self, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"broadcast_to", 1, 1, {"shape"}};
    const nd_view *view = &self->view;
    PyObject *given;
    nd_shape shape;
    int64_t strides[ND_MAX_RANK];
    int64_t nbytes;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &given) < 0 || ndpy_parse_shape(given, &shape) < 0 ||
        ndpy_check(nd_shape_bytes(shape.ndim, shape.sizes, view->dtype, &nbytes)) < 0)
        return NULL;
    char texts[2][ND_SHAPE_TEXT];
    if (!nd_strides_broadcast(view->ndim, view->shape, view->strides, shape.ndim, shape.sizes,
                              strides))
        return PyErr_Format(PyExc_ValueError, "could not broadcast shape %s to shape %s",
                            nd_shape_text(view->ndim, view->shape, texts[0]),
                            nd_shape_text(shape.ndim, shape.sizes, texts[1]));
    return rearranged(self, shape.ndim, shape.sizes, strides, NDPY_READ_ONLY);
}

/* Part 0 is the real one and part 1 the imaginary one. */
static PyObject *get_part(PyObject *object, void *part) {
    ndpy_array *self = (ndpy_array *)object;
    nd_view view = self->view;
    view.dtype = nd_dtype_real(view.dtype);
    if (view.dtype != self->view.dtype || !part) {
        view.offset += part ? nd_dtype_size(view.dtype) : 0;
        return ndpy_array_view(self, &view, 0);
    }
    if (ndpy_array_check_open(self) < 0)
        return NULL;
    ndpy_array *zeros =
        ndpy_array_new(self->device, view.dtype, view.ndim, view.shape, NULL, object);
    if (!zeros)
        return NULL;
    zeros->flags = self->flags | NDPY_READ_ONLY;
    nd_scalar zero = nd_scalar_from_integer(view.dtype, 0);
    return (PyObject *)ndpy_array_if_ok(zeros, nd_engine_fill(zero, &zeros->view));
}

static int set_part(PyObject *self, PyObject *value, void *part) {
    if (part && !nd_dtype_is_complex(((ndpy_array *)self)->view.dtype)) {
        PyErr_SetString(PyExc_TypeError, "array does not have imaginary part to set");
        return -1;
    }
    PyObject *view = get_part(self, part);
    int result = view ? ndpy_array_mapping.mp_ass_subscript(view, Py_Ellipsis, value) : -1;
    Py_XDECREF(view);
    return result;
}

static char imaginary;

/* Defines nd.name(x) for an attribute. */
#define DEFINE_FROM_ATTRIBUTE(name, getter, closure)                                               \
    static PyObject *name##_function(PyObject *module, PyObject *x) {                              \
        PyObject *array = (PyObject *)ndpy_operand(x, NULL);                                       \
        if (array)                                                                                 \
            Py_SETREF(array, getter(array, closure));                                              \
        return array;                                                                              \
    }

DEFINE_FROM_ATTRIBUTE(real, get_part, NULL)
DEFINE_FROM_ATTRIBUTE(imag, get_part, &imaginary)
DEFINE_FROM_ATTRIBUTE(matrix_transpose, get_matrix_transpose, NULL)
NDPY_DEFINE_FUNCTION(reshape)
NDPY_DEFINE_FUNCTION(ravel)
NDPY_DEFINE_FUNCTION(transpose)
NDPY_DEFINE_FUNCTION(swapaxes)
NDPY_DEFINE_FUNCTION(moveaxis)
NDPY_DEFINE_FUNCTION(squeeze)
NDPY_DEFINE_FUNCTION(expand_dims)
NDPY_DEFINE_FUNCTION(flip)
NDPY_DEFINE_FUNCTION(broadcast_to)

#define RESHAPE_DOC "copy=None)\n--\n\nThe same elements in another shape: a view where NumPy's is."
#define RAVEL_DOC "order='C')\n--\n\nThe elements along one axis: a view if they are contiguous."
#define TRANSPOSE_DOC ")\n--\n\nA view with the axes in the given order, or reversed."
#define SWAPAXES_DOC "axis1, axis2)\n--\n\nA view with two axes exchanged."
#define SQUEEZE_DOC "axis=None)\n--\n\nA view without the given axes of length 1, or all of them."

static PyMethodDef functions[] = {
    NDPY_FUNCTION("reshape", reshape_function, "reshape(x, /, shape, order='C', *, " RESHAPE_DOC),
    NDPY_FUNCTION("ravel", ravel_function, "ravel(x, /, " RAVEL_DOC),
    NDPY_FUNCTION("transpose", transpose_function, "transpose(x, /, axes=None" TRANSPOSE_DOC),
    NDPY_FUNCTION("permute_dims", transpose_function, "permute_dims(x, /, axes=None" TRANSPOSE_DOC),
    NDPY_FUNCTION("swapaxes", swapaxes_function, "swapaxes(x, /, " SWAPAXES_DOC),
    NDPY_FUNCTION("moveaxis", moveaxis_function,
                  "moveaxis(x, /, source, destination)\n--\n\nA view with axes in new places."),
    NDPY_FUNCTION("squeeze", squeeze_function, "squeeze(x, /, " SQUEEZE_DOC),
    NDPY_FUNCTION("expand_dims", expand_dims_function,
                  "expand_dims(x, /, axis=0)\n--\n\nA view with new axes of length 1."),
    NDPY_FUNCTION("flip", flip_function,
                  "flip(x, /, axis=None)\n--\n\nA view reversed along the given axes, or all."),
    NDPY_FUNCTION("broadcast_to", broadcast_to_function,
                  "broadcast_to(x, /, shape)\n--\n\nA read-only view that repeats the elements."),
    {"matrix_transpose", matrix_transpose_function, METH_O,
     "matrix_transpose(x, /)\n--\n\nA view with the last two axes exchanged."},
    {"real", real_function, METH_O, "real(x, /)\n--\n\nA view of the real parts."},
    {"imag", imag_function, METH_O, "imag(x, /)\n--\n\nA view of the imaginary parts."},
    {0},
};

static PyMethodDef methods[] = {
    NDPY_FUNCTION("reshape", reshape_spread, "reshape($self, /, *shape, order='C', " RESHAPE_DOC),
    NDPY_FUNCTION("ravel", ravel_method, "ravel($self, /, " RAVEL_DOC),
    NDPY_FUNCTION("flatten", flatten_method,
                  "flatten($self, /, order='C')\n--\n\nA copy of the elements along one axis."),
    NDPY_FUNCTION("transpose", transpose_spread, "transpose($self, /, *axes" TRANSPOSE_DOC),
    NDPY_FUNCTION("swapaxes", swapaxes_method, "swapaxes($self, /, " SWAPAXES_DOC),
    NDPY_FUNCTION("squeeze", squeeze_method, "squeeze($self, /, " SQUEEZE_DOC),
    {0},
};

static PyGetSetDef attributes[] = {
    {"T", get_reversed, NULL, "A view with the axes reversed.", NULL},
    {"mT", get_matrix_transpose, NULL, "A view with the last two axes exchanged.", NULL},
    {"real", get_part, set_part, "A view of the real parts.", NULL},
    {"imag", get_part, set_part, "A view of the imaginary parts.", &imaginary},
    {0},
};

int ndpy_views_init(PyObject *module) {
    if (ndpy_add_methods(&ndpy_ArrayType, methods) < 0 ||
        ndpy_add_attributes(&ndpy_ArrayType, attributes) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
