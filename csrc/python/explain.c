/* _explain: the kernels that some arrays are waiting for, as plain data. The planner is at work
 * while that is made, so the garbage collector is off. */
#include "python/profile.h"

#include "engine/preview.h"
#include "ocl/custom.h"
#include "python/arguments.h"
#include "python/buffer.h"
#include "python/dtypes.h"

typedef struct {
    nd_preview preview;
    PyObject *kernels; /* a list, or NULL after a failure */
} collector;

static const char *name_of(const nd_node *node) {
    static const char *const names[] = {
        [ND_NODE_LOAD] = "load", [ND_NODE_SCALAR] = "scalar", [ND_NODE_INDEX] = "index",
        [ND_NODE_CAST] = "cast", [ND_NODE_STORE] = "store",   [ND_NODE_GATHER] = "gather",
    };
    switch (node->kind) {
    case ND_NODE_APPLY:
        return nd_ops[node->op].name;
    case ND_NODE_REDUCE:
        return nd_reductions[node->op].name;
    case ND_NODE_DRAW:
        return nd_draws[node->op].name;
    default:
        return names[node->kind];
    }
}

/* (name, dtype, arguments, the operand's number or the scalar's value). */
static PyObject *node_facts(const nd_kernel *kernel, const nd_node *node) {
    PyObject *detail = node->kind == ND_NODE_SCALAR
                           ? ndpy_scalar_to_python(node->dtype, kernel->scalars[node->slot])
                       : nd_node_has_operand(node) ? PyLong_FromLong(node->slot)
                                                   : Py_NewRef(Py_None);
    int64_t args[ND_MAX_ARITY];
    for (int i = 0; i < node->arity; i++)
        args[i] = node->args[i];
    return Py_BuildValue("ssNN", name_of(node), nd_dtypes[node->dtype].name,
                         ndpy_tuple_of(node->arity, args), detail);
}

static PyObject *nodes_of(const nd_kernel *kernel) {
    PyObject *nodes = PyTuple_New(kernel ? kernel->node_count : 0);
    for (int i = 0; nodes && kernel && i < kernel->node_count; i++) {
        PyObject *facts = node_facts(kernel, &kernel->nodes[i]);
        if (facts)
            PyTuple_SET_ITEM(nodes, i, facts);
        else
            Py_CLEAR(nodes);
    }
    return nodes;
}

static PyObject *source_of(const nd_device *device, const nd_kernel *kernel) {
    if (!kernel || device->is_host)
        Py_RETURN_NONE;
    nd_text text = {0};
    nd_ocl_source((nd_device *)device, kernel, &text);
    PyObject *source = text.failed ? PyErr_NoMemory() : Py_BuildValue("z", text.data);
    nd_text_free(&text);
    return source;
}

static void show(nd_preview *preview, const nd_event *event, const nd_kernel *kernel) {
    collector *self = (collector *)preview;
    if (!self->kernels)
        return;
    PyObject *facts = Py_BuildValue("NNN", ndpy_event_facts(event), nodes_of(kernel),
                                    source_of(event->device, kernel));
    if (!facts || PyList_Append(self->kernels, facts) < 0)
        Py_CLEAR(self->kernels);
    Py_XDECREF(facts);
}

/* Waiting for another thread's tape lets that thread run, so the collector is only off in here. */
static void show_undisturbed(nd_preview *preview, const nd_event *event, const nd_kernel *kernel) {
    int was_collecting = PyGC_Disable();
    show(preview, event, kernel);
    if (was_collecting)
        PyGC_Enable();
}

static PyObject *explain(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    collector self = {{show_undisturbed}, PyList_New(0)};
    nd_storage **storages = self.kernels ? PyMem_New(nd_storage *, nargs + 1) : NULL;
    if (!storages) {
        Py_XDECREF(self.kernels);
        return PyErr_NoMemory();
    }
    int count = 0;
    for (; count < nargs; count++) {
        if (!ndpy_view_of(args[count])) {
            PyErr_Format(PyExc_TypeError, "explain() takes NDArrays, not %s",
                         Py_TYPE(args[count])->tp_name);
            break;
        }
        if (ndpy_array_check_open((ndpy_array *)args[count]) < 0)
            break;
        storages[count] = ndpy_view_of(args[count])->storage;
        nd_handle_take(storages[count]);
    }
    if (count < nargs || ndpy_check(nd_engine_preview(storages, count, &self.preview)) < 0)
        Py_CLEAR(self.kernels);
    for (int i = 0; i < count; i++)
        nd_handle_drop(storages[i]);
    PyMem_Free(storages);
    nd_storage_collect();
    return self.kernels;
}

static PyMethodDef functions[] = {
    {"_explain", (PyCFunction)(void (*)(void))explain, METH_FASTCALL,
     "_explain(*arrays): the facts, nodes and source of each kernel that they wait for"},
    {0},
};

int ndpy_explain_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
