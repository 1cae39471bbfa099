/* GradientCollector, and rules that are written in Python. Which collector is innermost, and when
 * the latest began, are context variables, so both belong to a thread or task. */
#include "python/gradients.h"

#include "grad/collector.h"
#include "python/operations.h"

typedef struct {
    PyObject_HEAD
    nd_collector *collector; /* NULL before its block */
    PyObject *outer;         /* during its block: the one that was innermost, or None */
    uint64_t began;
    bool watches;
} collector_object;

static PyTypeObject CollectorType;
static PyObject *innermost_variable, *latest_variable;

/* Borrowed from the context. */
static PyObject *read_variable(PyObject *variable) {
    PyObject *value = NULL;
    if (PyContextVar_Get(variable, NULL, &value) < 0 || !value)
        return Py_None;
    Py_DECREF(value);
    return value;
}

/* The garbage collector is held off as in current.c. */
static int set_variable(PyObject *variable, PyObject *value) {
    int was_collecting = PyGC_Disable();
    PyObject *token = value ? PyContextVar_Set(variable, value) : NULL;
    if (was_collecting)
        PyGC_Enable();
    Py_XDECREF(token);
    return token ? 0 : -1;
}

static collector_object *as_collector(PyObject *object) {
    return Py_IS_TYPE(object, &CollectorType) ? (collector_object *)object : NULL;
}

static nd_collector *innermost(void) {
    collector_object *self = as_collector(read_variable(innermost_variable));
    return self ? self->collector : NULL;
}

uint64_t ndpy_latest_collector(void) {
    PyObject *value = read_variable(latest_variable);
    return PyLong_CheckExact(value) ? PyLong_AsUnsignedLongLongMask(value) : 0;
}

static int set_latest(uint64_t clock) {
    PyObject *value = PyLong_FromUnsignedLongLong(clock);
    int result = set_variable(latest_variable, value);
    Py_XDECREF(value);
    return result;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    if (PyTuple_GET_SIZE(args) || (kwargs && PyDict_GET_SIZE(kwargs)))
        return PyErr_Format(PyExc_TypeError, "GradientCollector() takes no arguments");
    return type->tp_alloc(type, 0);
}

static void dealloc(PyObject *object) {
    collector_object *self = (collector_object *)object;
    if (self->collector) {
        nd_collector_stop(self->collector);
        nd_collector_release(self->collector);
    }
    /* A long chain of blocks that never ended is freed without recursion. */
    PyObject *outer = self->outer;
    while (outer && as_collector(outer) && Py_REFCNT(outer) == 1) {
        PyObject *next = as_collector(outer)->outer;
        as_collector(outer)->outer = NULL;
        Py_SETREF(outer, next);
    }
    Py_XDECREF(outer);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *enter(PyObject *object, PyObject *unused) {
    collector_object *self = (collector_object *)object;
    if (self->collector)
        return PyErr_Format(PyExc_RuntimeError,
                            "a GradientCollector serves for one block; make a new one");
    if (ndpy_check(nd_collector_begin(self->watches, &self->collector)) < 0)
        return NULL;
    self->outer = Py_NewRef(read_variable(innermost_variable));
    self->began = self->watches ? ndpy_latest_collector() : nd_storage_clock();
    if ((self->watches || set_latest(self->began) == 0) &&
        set_variable(innermost_variable, object) == 0)
        return Py_NewRef(object);
    nd_collector_stop(self->collector);
    return NULL;
}

static PyObject *leave(PyObject *object, PyObject *const *args, Py_ssize_t nargs) {
    collector_object *self = (collector_object *)object;
    PyObject *outer = self->outer;
    if (!outer)
        Py_RETURN_NONE;
    self->outer = NULL;
    int result = 0;
    /* After an exit out of order it stays in the context, where it is passed over. */
    if (read_variable(innermost_variable) == object)
        result = set_variable(innermost_variable, outer);
    if (result == 0 && as_collector(outer) && as_collector(outer)->outer)
        result = set_latest(as_collector(outer)->began);
    nd_collector_stop(self->collector);
    Py_DECREF(outer);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static int check_begun(const collector_object *self) {
    if (self->collector)
        return 0;
    PyErr_SetString(PyExc_RuntimeError, "this GradientCollector has recorded nothing: compute the "
                                        "result inside `with nd.GradientCollector() as g:`");
    return -1;
}

static ndpy_array *as_floats(PyObject *object, const char *what) {
    if (!ndpy_is_array(object))
        return (ndpy_array *)PyErr_Format(PyExc_TypeError, "%s must be an NDArray, not %s", what,
                                          Py_TYPE(object)->tp_name);
    ndpy_array *array = (ndpy_array *)object;
    if (nd_dtype_kind(array->view.dtype) != ND_KIND_FLOAT)
        return (ndpy_array *)PyErr_Format(PyExc_TypeError, "%s must be of real floats, not of %s",
                                          what, nd_dtypes[array->view.dtype].name);
    return ndpy_array_check_open(array) < 0 ? NULL : array;
}

static PyObject *backward(PyObject *object, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"backward", 1, 2, {"y", "seed"}};
    collector_object *self = (collector_object *)object;
    PyObject *values[2];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 || check_begun(self) < 0)
        return NULL;
    ndpy_array *y = as_floats(values[0], "the result that backward() starts from");
    ndpy_array *seed = y && values[1] ? ndpy_operand(values[1], y->device) : NULL;
    if (!y || (values[1] && !seed))
        return NULL;
    int result = ndpy_array_check_open(y);
    if (result == 0 && seed && nd_dtype_is_complex(seed->view.dtype)) {
        PyErr_SetString(PyExc_TypeError, "the seed of backward() must be real");
        result = -1;
    }
    if (result == 0)
        result =
            ndpy_check(nd_collector_backward(self->collector, &y->view, seed ? &seed->view : NULL));
    Py_XDECREF(seed);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *watching(PyObject *module, PyObject *unused) {
    collector_object *self = (collector_object *)CollectorType.tp_alloc(&CollectorType, 0);
    if (self)
        self->watches = true;
    return (PyObject *)self;
}

static PyObject *watch(PyObject *object, PyObject *given) {
    collector_object *self = (collector_object *)object;
    ndpy_array *x = check_begun(self) < 0 ? NULL : as_floats(given, "what a gradient is taken for");
    ndpy_array *copy = x ? ndpy_array_copy(x, x->device, x->view.dtype, 'K', given) : NULL;
    if (!copy || ndpy_array_check_open(copy) < 0) {
        Py_XDECREF(copy);
        return NULL;
    }
    copy->flags = ndpy_flags_scalar(x->flags) ? NDPY_SCALAR : 0;
    return (PyObject *)ndpy_array_if_ok(copy, nd_collector_watch(self->collector, &copy->view));
}

static PyObject *total(PyObject *object, PyObject *given) {
    collector_object *self = (collector_object *)object;
    ndpy_array *x = check_begun(self) < 0 ? NULL : as_floats(given, "a watched array");
    if (!x)
        return NULL;
    const nd_view watched = x->view;
    nd_view view = watched;
    nd_handle_take(watched.storage);
    int result = ndpy_check(nd_collector_total(self->collector, &watched, true, &view.storage));
    ndpy_array *gradient = result < 0 ? NULL : ndpy_array_wrap(&view, x->flags, given);
    if (result == 0)
        nd_handle_drop(view.storage);
    nd_handle_drop(watched.storage);
    return (PyObject *)gradient;
}

static PyMethodDef methods[] = {
    {"__enter__", enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))leave, METH_FASTCALL, NULL},
    NDPY_FUNCTION("backward", backward,
                  "backward($self, /, y, seed=None)\n--\n\n"
                  "Add the gradient of `(y * seed).sum()` to the `grad` of each marked array.\n\n"
                  "The seed is ones by default. It can be called any number of times inside the "
                  "block, or else once after it."),
    {"_watch", watch, METH_O, "_watch(x): a copy of x that this collector follows"},
    {"_total", total, METH_O, "_total(watched): its gradient"},
    {0},
};

static PyTypeObject CollectorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ndres.GradientCollector",
    .tp_doc = "GradientCollector()\n--\n\n"
              "Records, inside its `with` block, what this thread or task computes from arrays "
              "whose `requires_grad` is set.",
    .tp_basicsize = sizeof(collector_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = dealloc,
    .tp_methods = methods,
};

static void retain_rule(void *rule) {
    Py_INCREF((PyObject *)rule);
}

static void release_rule(void *rule) {
    Py_DECREF((PyObject *)rule);
}

static nd_status run_rule(void *rule, const nd_term *const *arguments, int count, nd_terms *terms,
                          nd_term **result) {
    PyObject *arrays[1 + ND_MOST_SAVED];
    int made = 0;
    while (made < count && (arrays[made] = (PyObject *)ndpy_array_wrap(&arguments[made]->view,
                                                                       NDPY_READ_ONLY, Py_None)))
        made++;
    PyObject *found = NULL;
    if (made == count)
        found =
            rule ? PyObject_Vectorcall(rule, arrays, count, NULL)
                 : ndpy_call_python("ndres._gradient_rules", "total_by_key", arrays, count, NULL);
    ndpy_array *gradient = found ? as_floats(found, "the result of a gradient rule") : NULL;
    if (gradient)
        *result = nd_term_of(terms, &gradient->view);
    Py_XDECREF(found);
    while (made > 0)
        Py_DECREF(arrays[--made]);
    return gradient ? terms->status : ND_ERR_HOST;
}

static PyObject *attach_rule(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs < 4 || nargs > 4 + ND_MOST_SAVED || !PyUnicode_Check(args[0]))
        return PyErr_Format(PyExc_TypeError, "_attach_rule takes a name, a result, an input, a "
                                             "rule and a few arrays to save");
    if (!ndpy_is_array(args[2]) || !nd_view_is_tracked(&((ndpy_array *)args[2])->view))
        Py_RETURN_NONE;
    const nd_view *views[1 + ND_MOST_SAVED];
    for (Py_ssize_t i = 3; i < nargs; i++) {
        PyObject *array = args[i == 3 ? 1 : i];
        if (!ndpy_is_array(array))
            return PyErr_Format(PyExc_TypeError,
                                "a rule's result, and what it saves, are NDArrays");
        views[i - 3] = &((ndpy_array *)array)->view;
    }
    const char *name = PyUnicode_AsUTF8(args[0]);
    if (!name || ndpy_check(nd_attach_rule(name, views[0], &((ndpy_array *)args[2])->view, args[3],
                                           views + 1, (int)nargs - 4)) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"_watching_collector", watching, METH_NOARGS,
     "_watching_collector(): one that takes no notice of marks, and follows what it watches"},
    {"_attach_rule", (PyCFunction)(void (*)(void))attach_rule, METH_FASTCALL,
     "_attach_rule(name, result, x, rule, *saved): if x is tracked, the new array `result` now "
     "depends on it, and `rule(gradient of result, *saved)` gives x's gradient"},
    {0},
};

int ndpy_gradients_init(PyObject *module) {
    nd_collector_host = (nd_collector_hooks){innermost, retain_rule, release_rule, run_rule};
    innermost_variable = PyContextVar_New("ndres.collector", NULL);
    latest_variable = PyContextVar_New("ndres.latest_collector", NULL);
    if (!innermost_variable || !latest_variable || ndpy_check(nd_collectors_start()) < 0 ||
        PyModule_AddType(module, &CollectorType) < 0 ||
        PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return ndpy_marks_init(module);
}
