/* `requires_grad` and `grad`, and the ways to ask about tracking or to step out of it.
 *
 * A mark is found through its array's storage, so arrays have no field for one. It keeps the
 * gradient's storage itself, and the array that `grad` gives is only a handle on that, made again
 * whenever the old one is closed or is no longer where the marked array is. */
#include "python/gradients.h"

#include "engine/observer.h"
#include "grad/collector.h"
#include "python/manager.h"
#include "python/operations.h"

typedef struct array_mark {
    nd_mark mark;
    int64_t refs;
    ndpy_array *grad; /* a reference, or NULL */
    struct array_mark *next_to_free;
} array_mark;

/* A RuntimeError that `hasattr` understands. */
static PyObject *NotMarkedError;

static array_mark *find_mark(const ndpy_array *array, const nd_storage *storage) {
    nd_link *link = storage ? storage->links : NULL;
    while (link && (link->owner || ((nd_mark *)link)->view != &array->view))
        link = link->next;
    return (array_mark *)link;
}

/* A `grad` can be marked in its turn, so marks are freed from a list and not by recursion. */
static void release_mark(array_mark *mark) {
    static array_mark *to_free;
    static bool is_freeing;
    if (--mark->refs > 0)
        return;
    mark->next_to_free = to_free;
    to_free = mark;
    if (is_freeing)
        return;
    is_freeing = true;
    while ((mark = to_free)) {
        to_free = mark->next_to_free;
        Py_XDECREF(mark->grad);
        PyMem_Free(mark);
    }
    is_freeing = false;
}

void ndpy_unmark(ndpy_array *array, nd_storage *storage) {
    array_mark *mark = find_mark(array, storage);
    if (!mark)
        return;
    nd_mark_end(&mark->mark);
    release_mark(mark);
}

static PyObject *get_requires_grad(PyObject *object, void *unused) {
    ndpy_array *self = (ndpy_array *)object;
    return PyBool_FromLong(find_mark(self, self->view.storage) != NULL);
}

static int add_mark(ndpy_array *self) {
    nd_region region = nd_view_region(&self->view);
    if (nd_dtype_kind(self->view.dtype) != ND_KIND_FLOAT) {
        PyErr_Format(PyExc_TypeError,
                     "only an array of real floats can have a gradient, not one of %s",
                     nd_dtypes[self->view.dtype].name);
        return -1;
    }
    if (nd_region_may_repeat(&region)) {
        PyErr_SetString(PyExc_ValueError, "a view that repeats elements, such as a broadcast, has "
                                          "no gradient of its own: mark a copy, or its base");
        return -1;
    }
    for (const nd_link *link = self->view.storage->links; link; link = link->next) {
        if (link->owner || ((const nd_mark *)link)->view->dtype == self->view.dtype)
            continue;
        PyErr_SetString(PyExc_ValueError, "this array shares its storage with a marked array of "
                                          "another dtype: mark a copy");
        return -1;
    }
    array_mark *mark = PyMem_Calloc(1, sizeof *mark);
    if (!mark)
        return ndpy_check(nd_fail_no_memory());
    mark->refs = 1;
    nd_mark_begin(&mark->mark, &self->view);
    return 0;
}

static int set_requires_grad(PyObject *object, PyObject *value, void *unused) {
    ndpy_array *self = (ndpy_array *)object;
    int wanted = value ? PyObject_IsTrue(value) : 0;
    if (wanted < 0 || ndpy_array_check_open(self) < 0)
        return -1;
    if (!wanted)
        ndpy_unmark(self, self->view.storage);
    return wanted && !find_mark(self, self->view.storage) ? add_mark(self) : 0;
}

/* A gradient belongs with its array, so a capped manager takes it too. */
static ndpy_array *wrap_gradient(const nd_view *view, PyObject *manager) {
    nd_scope *scope = &((ndpy_manager *)manager)->scope;
    bool capped = scope->capped;
    scope->capped = false;
    ndpy_array *grad = ndpy_array_wrap(view, 0, manager);
    scope->capped = capped;
    return grad;
}

static PyObject *handle_on(ndpy_array *self, array_mark *mark, nd_storage *gradient) {
    if (ndpy_array_check_open(self) < 0)
        return NULL;
    PyObject *manager = ndpy_resource_manager(&self->resource);
    ndpy_array *old = mark->grad;
    if (old && old->view.storage == gradient && ndpy_resource_manager(&old->resource) == manager)
        return Py_NewRef(old);
    nd_view view = self->view;
    view.storage = gradient;
    ndpy_array *grad = wrap_gradient(&view, manager);
    if (grad)
        Py_XSETREF(mark->grad, (ndpy_array *)Py_NewRef(grad));
    return (PyObject *)grad;
}

static PyObject *get_grad(PyObject *object, void *unused) {
    ndpy_array *self = (ndpy_array *)object;
    if (ndpy_array_check_open(self) < 0)
        return NULL;
    array_mark *mark = find_mark(self, self->view.storage);
    if (!mark)
        return PyErr_Format(NotMarkedError, "this array has no gradient, since it is not marked: "
                                            "set requires_grad = True on it before it is used");
    nd_storage *gradient;
    PyObject *result = NULL;
    mark->refs++;
    if (ndpy_check(nd_mark_gradient(&mark->mark, ndpy_latest_collector(), &gradient)) == 0) {
        result = handle_on(self, mark, gradient);
        nd_handle_drop(gradient);
    }
    release_mark(mark);
    return result;
}

static int set_grad(PyObject *object, PyObject *value, void *unused) {
    PyObject *grad = get_grad(object, NULL);
    PyObject *zero = PyLong_FromLong(0); /* cannot fail */
    int result = !grad           ? -1
                 : grad == value ? 0
                                 : PyObject_SetItem(grad, Py_Ellipsis,
                                                    !value || value == Py_None ? zero : value);
    Py_DECREF(zero);
    Py_XDECREF(grad);
    return result;
}

bool ndpy_is_tracked(PyObject *object) {
    return ndpy_is_array(object) && nd_view_is_tracked(&((ndpy_array *)object)->view);
}

PyObject *ndpy_clip_tracked(ndpy_array *array, PyObject *const *bounds, PyObject *out) {
    PyObject *args[] = {(PyObject *)array, bounds[0], bounds[1], out};
    for (int i = 0; i < ND_COUNT(args); i++)
        args[i] = args[i] ? args[i] : Py_None;
    return ndpy_call_python("ndres._gradient_rules", "clip", args, ND_COUNT(args), NULL);
}

int ndpy_refuse_tracked(PyObject *object, const char *function) {
    if (!ndpy_is_tracked(object))
        return 0;
    PyErr_Format(PyExc_RuntimeError,
                 "%s has no gradient rule for this argument, which is tracked. Do it after the "
                 "block, or on nd.stop_gradient(x)",
                 function);
    return -1;
}

int ndpy_check_readable(PyObject *array) {
    PyObject *globals = ndpy_is_tracked(array) ? PyEval_GetGlobals() : NULL;
    PyObject *package = globals ? PyDict_GetItemString(globals, "__package__") : NULL;
    bool is_ours = package && PyUnicode_Check(package) &&
                   PyUnicode_CompareWithASCIIString(package, "ndres") == 0;
    return is_ours ? ndpy_refuse_tracked(array, "this function") : 0;
}

static PyObject *any_is_tracked(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    for (Py_ssize_t i = 0; i < nargs && nd_observers > 0; i++)
        if (ndpy_is_array(args[i]) && nd_storage_is_tracked(((ndpy_array *)args[i])->view.storage))
            Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

static PyObject *stop_gradient(PyObject *module, PyObject *object) {
    ndpy_array *x = ndpy_operand(object, NULL);
    if (!x)
        return NULL;
    int order[ND_MAX_RANK];
    ndpy_order_like(&x->view, 'K', order);
    ndpy_array *copy =
        ndpy_array_new(x->device, x->view.dtype, x->view.ndim, x->view.shape, order, object);
    if (copy) {
        copy->flags = ndpy_flags_scalar(x->flags) ? NDPY_SCALAR : 0;
        copy = ndpy_array_if_ok(copy, nd_copy_unobserved(&x->view, &copy->view));
    }
    Py_DECREF(x);
    return (PyObject *)copy;
}

static PyObject *constant(PyObject *module, PyObject *object) {
    if (!ndpy_is_array(object) || !nd_storage_is_tracked(((ndpy_array *)object)->view.storage))
        return Py_NewRef(object);
    return stop_gradient(module, object);
}

static PyGetSetDef attributes[] = {
    {"requires_grad", get_requires_grad, set_requires_grad,
     "Whether the array is marked, so that a GradientCollector finds its gradient.", NULL},
    {"grad", get_grad, set_grad,
     "The gradient of a marked array from the latest GradientCollector, or zeros.", NULL},
    {0},
};

static PyMethodDef functions[] = {
    {"stop_gradient", stop_gradient, METH_O,
     "stop_gradient(x, /)\n--\n\nA copy of the array through which no gradient flows."},
    {"_constant", constant, METH_O, "_constant(x): x itself, or stop_gradient(x) if it is tracked"},
    {"_is_tracked", (PyCFunction)(void (*)(void))any_is_tracked, METH_FASTCALL,
     "_is_tracked(*objects): whether one is an array whose gradient is being recorded"},
    {0},
};

int ndpy_marks_init(PyObject *module) {
    PyObject *bases = PyTuple_Pack(2, PyExc_RuntimeError, PyExc_AttributeError);
    NotMarkedError = bases ? PyErr_NewException("ndres._core._NotMarkedError", bases, NULL) : NULL;
    Py_XDECREF(bases);
    if (PyModule_AddObjectRef(module, "_NotMarkedError", NotMarkedError) < 0 ||
        ndpy_add_attributes(&ndpy_ArrayType, attributes) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
