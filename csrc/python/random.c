/* _RandomStream, the base of nd.random.Generator: a key, a stream and a position, and draws there.
 *
 * The position counts elements. Each way of using bits has a stream of its own, a few steps from
 * the generator's, so elements of different kinds never share bits, and a draw made in pieces
 * equals the whole. Positions are claimed with the GIL held, so no two threads get the same. */
#include "python/random.h"

#include "engine/devices.h"
#include "python/device.h"
#include "python/sharing.h"

/* The operands of a call. The result is draw(first, second) * scale + shift. */
enum { SHIFT, SCALE, FIRST, SECOND, OPERANDS };

typedef struct {
    nd_draw draw;
    nd_device *device;
    nd_dtype working, result;
    nd_shape shape;
    PyObject *owner;
    PyObject *operands[OPERANDS]; /* references to numbers or arrays, or NULL */
} call;

static bool is_number(PyObject *operand) {
    nd_operand_type type;
    return ndpy_scalar_type(operand, &type);
}

static int choose_dtypes(call *c, PyObject *asked) {
    nd_dtype widest = ndpy_default_float(c->device);
    bool real = nd_draws[c->draw].result == 'r';
    if (ndpy_parse_dtype(asked, real ? widest : ND_INT64, &c->result) < 0)
        return -1;
    if (real ? c->result != ND_FLOAT32 && c->result != ND_FLOAT64 : c->result != ND_INT64) {
        PyErr_Format(PyExc_TypeError, "Unsupported dtype %R for a random draw: it gives %s",
                     ndpy_descr(c->result), real ? "float32 or float64" : "int64");
        return -1;
    }
    bool narrows = nd_draw_is_source(c->draw) && real;
    c->working = narrows || c->result == ND_FLOAT64 ? c->result : widest;
    return 0;
}

static nd_dtype operand_dtype(const call *c, int i) {
    if (i < FIRST)
        return nd_draw_result_dtype(c->draw, c->working);
    return nd_draw_argument_dtype(c->draw, c->working, 1 + i - FIRST);
}

static int fail_broadcast(const nd_shape *shape, const nd_view *view) {
    char texts[2][ND_SHAPE_TEXT];
    PyErr_Format(PyExc_ValueError,
                 "shape mismatch: a parameter of shape %s cannot be broadcast to shape %s",
                 nd_shape_text(view->ndim, view->shape, texts[0]),
                 nd_shape_text(shape->ndim, shape->sizes, texts[1]));
    return -1;
}

/* Without a size, the shape is that of the operands together. */
static int read_operands(call *c, PyObject *const *given, bool sized) {
    for (int i = 0; i < OPERANDS; i++) {
        if (!given[i])
            continue;
        if (ndpy_is_array(given[i]) || is_number(given[i]))
            c->operands[i] = Py_NewRef(given[i]);
        else
            c->operands[i] = (PyObject *)ndpy_import(given[i], operand_dtype(c, i), c->device,
                                                     NDPY_COPY_ALWAYS, Py_None);
        if (!c->operands[i])
            return -1;
        if (!ndpy_is_array(c->operands[i]))
            continue;
        const nd_view *view = &((ndpy_array *)c->operands[i])->view;
        int64_t strides[ND_MAX_LOOPS];
        bool fits = sized ? view->ndim <= c->shape.ndim &&
                                nd_strides_broadcast(view->ndim, view->shape, view->strides,
                                                     c->shape.ndim, c->shape.sizes, strides)
                          : nd_shape_broadcast(&c->shape, view->ndim, view->shape);
        if (!fits)
            return fail_broadcast(&c->shape, view);
    }
    return 0;
}

static ndpy_array *new_array(const call *c, nd_draw draw, PyObject *owner) {
    ndpy_array *array = ndpy_array_new(c->device, nd_draw_result_dtype(draw, c->working),
                                       c->shape.ndim, c->shape.sizes, NULL, owner);
    if (array && c->shape.ndim == 0)
        array->flags = NDPY_SCALAR;
    return array;
}

void ndpy_random_claim(ndpy_random *self, nd_draw draw, int size, int64_t count, nd_input *inputs) {
    /* A normal element takes bits from its neighbour's place too. */
    uint64_t step = (size == 8) + 2 * (draw == ND_DRAW_NORMAL);
    inputs[0] = (nd_input){.scalar.u64 = self->position};
    inputs[1] = (nd_input){.scalar.u64 = self->key};
    inputs[2] = (nd_input){.scalar.u64 = self->stream + step};
    self->position += count;
}

void ndpy_random_bits(const nd_backend *host, const nd_input *source, int64_t count, int64_t *out) {
    const void *inputs[] = {&source[0].scalar, &source[1].scalar, &source[2].scalar};
    host->draw(ND_DRAW_BITS, ND_INT64, count, inputs, 0, out);
}

ndpy_array *ndpy_random_vector(int64_t length, PyObject *owner) {
    ndpy_array *vector = ndpy_array_new(nd_device_cpu(), ND_INT64, 1, &length, NULL, owner);
    return vector ? ndpy_array_if_ok(vector, nd_storage_allocate(vector->view.storage)) : NULL;
}

static ndpy_array *draw_source(ndpy_random *self, const call *c, nd_draw draw, PyObject *owner) {
    ndpy_array *array = new_array(c, draw, owner);
    if (!array)
        return NULL;
    nd_input inputs[ND_MAX_ARITY];
    ndpy_random_claim(self, draw, nd_dtype_size(array->view.dtype), nd_view_size(&array->view),
                      inputs);
    return ndpy_array_if_ok(array, nd_engine_draw(draw, c->working, inputs, &array->view));
}

static ndpy_array *draw_sampler(ndpy_random *self, const call *c) {
    nd_input inputs[ND_MAX_ARITY] = {0};
    for (int i = 1; i < nd_draws[c->draw].arity; i++) {
        PyObject *operand = c->operands[FIRST + i - 1];
        if (ndpy_is_array(operand))
            inputs[i].view = &((ndpy_array *)operand)->view;
        else if (ndpy_scalar_from_python(operand, operand_dtype(c, FIRST + i - 1),
                                         &inputs[i].scalar) < 0)
            return NULL;
    }
    ndpy_array *seeds = draw_source(self, c, ND_DRAW_BITS, Py_None);
    if (!seeds)
        return NULL;
    inputs[0].view = &seeds->view;
    ndpy_array *array = new_array(c, c->draw, c->owner);
    if (array)
        array = ndpy_array_if_ok(array, nd_engine_draw(c->draw, c->working, inputs, &array->view));
    Py_DECREF(seeds);
    return array;
}

/* Scales or shifts a new array, whose reference it takes. One that has its values already, as a
 * small one on the host has, is changed in place; a pending one would no longer fuse. */
static PyObject *adjust(const call *c, nd_opcode op, PyObject *values, PyObject *by) {
    ndpy_array *array = (ndpy_array *)values;
    const nd_storage *storage = array ? array->view.storage : NULL;
    if (!storage || !storage->host || storage->last_write || array->view.dtype != c->result ||
        !(PyFloat_CheckExact(by) || PyLong_CheckExact(by)))
        return ndpy_chain(op, values, Py_NewRef(by), (ndpy_options){NULL, c->result, c->owner});
    nd_input inputs[] = {{.view = &array->view}, {0}};
    if (ndpy_scalar_from_python(by, c->result, &inputs[1].scalar) < 0) {
        Py_DECREF(values);
        return NULL;
    }
    return (PyObject *)ndpy_array_if_ok(array,
                                        nd_engine_apply(op, c->result, inputs, &array->view));
}

static PyObject *run(ndpy_random *self, const call *c) {
    PyObject *values =
        (PyObject *)(nd_draw_is_source(c->draw) ? draw_source(self, c, c->draw, c->owner)
                                                : draw_sampler(self, c));
    if (nd_draw_result_dtype(c->draw, c->working) != c->result)
        values =
            ndpy_chain(ND_OP_POSITIVE, values, NULL, (ndpy_options){NULL, c->result, c->owner});
    if (c->operands[SCALE])
        values = adjust(c, ND_OP_MULTIPLY, values, c->operands[SCALE]);
    return c->operands[SHIFT] ? adjust(c, ND_OP_ADD, values, c->operands[SHIFT]) : values;
}

static int parse_draw(PyObject *name, PyObject *const *operands, nd_draw *draw) {
    long number = PyLong_AsLong(name);
    if (number >= 0 && number < ND_DRAW_COUNT) {
        *draw = (nd_draw)number;
        int parameters = nd_draw_is_source(*draw) ? 0 : nd_draws[*draw].arity - 1;
        if (!operands[FIRST] == (parameters < 1) && !operands[SECOND] == (parameters < 2))
            return 0;
    }
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_TypeError, "there is no such draw with these parameters");
    return -1;
}

nd_device *ndpy_random_device(ndpy_random *self, PyObject *const *operands, int count,
                              PyObject **owner) {
    nd_device *device = ndpy_common_device(operands, count, owner);
    if (!device || ndpy_resource_check_open(&self->resource) < 0)
        return NULL;
    if (*owner)
        return device;
    *owner = (PyObject *)self;
    return self->device ? self->device : device;
}

static PyObject *draw(PyObject *object, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {
        "_draw", 1, 8, {"draw", "size", "dtype", "shift", "scale", "first", "second", "like"}};
    ndpy_random *self = (ndpy_random *)object;
    PyObject *values[3 + OPERANDS + 1];
    PyObject *const *given = values + 3;
    call c;
    c.shape.ndim = 0;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        parse_draw(values[0], given, &c.draw) < 0 ||
        (values[1] && ndpy_parse_shape(values[1], &c.shape) < 0) ||
        !(c.device = ndpy_random_device(self, given, OPERANDS + 1, &c.owner)))
        return NULL;
    memset(c.operands, 0, sizeof c.operands);
    PyObject *result = NULL;
    if (choose_dtypes(&c, values[2]) == 0 && read_operands(&c, given, values[1]) == 0)
        result = run(self, &c);
    for (int i = 0; i < OPERANDS; i++)
        Py_XDECREF(c.operands[i]);
    return result;
}

static PyObject *claim_children(PyObject *object, PyObject *count) {
    ndpy_random *self = (ndpy_random *)object;
    unsigned long long more = PyLong_AsUnsignedLongLong(count);
    if (PyErr_Occurred())
        return NULL;
    self->children += more;
    return PyLong_FromUnsignedLongLong(self->children - more);
}

/* One attribute, so that another thread never meets half of a state. */
static PyObject *get_words(PyObject *object, void *unused) {
    ndpy_random *self = (ndpy_random *)object;
    return Py_BuildValue("KKKK", self->key, self->stream, self->position, self->children);
}

static int set_words(PyObject *object, PyObject *value, void *unused) {
    ndpy_random *self = (ndpy_random *)object;
    unsigned long long words[4];
    if (!value || !PyTuple_Check(value)) {
        PyErr_SetString(PyExc_TypeError, "a state is a tuple of four integers");
        return -1;
    }
    if (!PyArg_ParseTuple(value, "KKKK", &words[0], &words[1], &words[2], &words[3]))
        return -1;
    self->key = words[0];
    self->stream = words[1];
    self->position = words[2];
    self->children = words[3];
    return 0;
}

static PyObject *get_device(PyObject *object, void *unused) {
    nd_device *device = ((ndpy_random *)object)->device;
    return device ? ndpy_device_object(device) : Py_NewRef(Py_None);
}

static int set_device(PyObject *object, PyObject *value, void *unused) {
    nd_device *device = NULL;
    if (value && value != Py_None && !(device = ndpy_parse_device(value)))
        return -1;
    ((ndpy_random *)object)->device = device;
    return 0;
}

static PyMethodDef methods[] = {
    NDPY_FUNCTION(
        "_draw", draw,
        "_draw($self, /, draw, size=None, dtype=None, shift=None, scale=None, "
        "first=None, second=None, like=None)\n--\n\n"
        "A draw of _DRAWS with the parameters first and second, times scale, plus shift.\n"
        "An NDArray `like` gives it a device and an owner, as any other operand would."),
    {"_count_outcomes", ndpy_random_count_outcomes, METH_VARARGS,
     "_count_outcomes($self, n, pvals, /)\n--\n\nOne short multinomial row on cpu, or else None."},
    NDPY_FUNCTION("_deal", ndpy_random_deal,
                  "_deal($self, /, length, count, like=None)\n--\n\n"
                  "The first `count` of a permutation of range(length), or several whole ones."),
    {"_claim_children", claim_children, METH_O,
     "_claim_children($self, count, /)\n--\n\nThe number of the first of so many new children."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"_words", get_words, set_words, "The key, stream, position and number of children.", NULL},
    {"device", get_device, set_device,
     "Where it draws when no parameter is an NDArray; None stands for the current device.", NULL},
    {0},
};

static PyTypeObject stream_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._RandomStream",
    .tp_doc = "The state of a random generator.",
    .tp_basicsize = sizeof(ndpy_random),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_base = &ndpy_ResourceType,
    .tp_methods = methods,
    .tp_getset = attributes,
};

static PyObject *common_device(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    PyObject *first;
    nd_device *device = ndpy_common_device(args, (int)nargs, &first);
    return device ? ndpy_device_object(device) : NULL;
}

static PyMethodDef functions[] = {
    {"_common_device", (PyCFunction)(void (*)(void))common_device, METH_FASTCALL,
     "_common_device(*operands): that of the NDArrays among them, else the current one"},
    {0},
};

int ndpy_random_init(PyObject *module) {
    PyObject *names = PyTuple_New(ND_DRAW_COUNT);
    for (int i = 0; names && i < ND_DRAW_COUNT; i++) {
        PyObject *name = PyUnicode_FromString(nd_draws[i].name);
        if (name)
            PyTuple_SET_ITEM(names, i, name);
        else
            Py_CLEAR(names);
    }
    int status = names ? PyModule_AddObjectRef(module, "_DRAWS", names) : -1;
    Py_XDECREF(names);
    if (status < 0 || PyModule_AddType(module, &stream_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
