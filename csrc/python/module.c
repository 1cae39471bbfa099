/* ndres._core: puts the module together, and has the functions that belong to no type. */
#define NDPY_IMPORTS_NUMPY
#include "python/operations.h"

#include "engine/devices.h"
#include "ocl/loader.h"
#include "python/buffer.h"
#include "python/device.h"
#include "python/gradients.h"
#include "python/profile.h"
#include "python/schedulers.h"
#include "python/sharing.h"
#include "python/workspace.h"

static int add_descriptor(PyTypeObject *type, const char *name, PyObject *descriptor) {
    int result = descriptor ? PyDict_SetItemString(type->tp_dict, name, descriptor) : -1;
    Py_XDECREF(descriptor);
    PyType_Modified(type);
    return result;
}

int ndpy_add_methods(PyTypeObject *type, PyMethodDef *methods) {
    for (PyMethodDef *method = methods; method->ml_name; method++) {
        PyObject *descriptor = method->ml_flags & METH_CLASS ? PyDescr_NewClassMethod(type, method)
                                                             : PyDescr_NewMethod(type, method);
        if (add_descriptor(type, method->ml_name, descriptor) < 0)
            return -1;
    }
    return 0;
}

int ndpy_add_attributes(PyTypeObject *type, PyGetSetDef *attributes) {
    for (PyGetSetDef *attribute = attributes; attribute->name; attribute++)
        if (add_descriptor(type, attribute->name, PyDescr_NewGetSet(type, attribute)) < 0)
            return -1;
    return 0;
}

PyObject *ndpy_call_python(const char *module, const char *function, NDPY_PARAMETERS) {
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *callable = imported ? PyObject_GetAttrString(imported, function) : NULL;
    PyObject *result = callable ? PyObject_Vectorcall(callable, args, nargs, kwnames) : NULL;
    Py_XDECREF(imported);
    Py_XDECREF(callable);
    return result;
}

static nd_status finish_all(void) {
    nd_device *const *devices;
    int count = nd_device_list_known(&devices);
    /* A forked child has launched nothing on the queues that it has inherited. */
    for (int i = 0; i < count && !nd_ocl_forked(); i++)
        ND_TRY(nd_engine_finish(devices[i]));
    return ND_OK;
}

static PyObject *sync_arrays(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    ND_BECAUSE(ND_WHY_SYNC);
    for (Py_ssize_t i = 0; i < nargs; i++) {
        if (!ndpy_is_array(args[i]))
            return PyErr_Format(PyExc_TypeError, "sync() takes NDArrays, not %s",
                                Py_TYPE(args[i])->tp_name);
        if (ndpy_array_check_open((ndpy_array *)args[i]) < 0)
            return NULL;
    }
    if (nargs == 0)
        return ndpy_check(nd_engine_compute_all()) < 0 || ndpy_check(finish_all()) < 0
                   ? NULL
                   : Py_NewRef(Py_None);
    nd_storage *only;
    nd_storage **storages = nargs == 1 ? &only : PyMem_New(nd_storage *, nargs);
    if (!storages)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < nargs; i++) {
        storages[i] = ((ndpy_array *)args[i])->view.storage;
        nd_handle_take(storages[i]);
    }
    nd_status status = nd_engine_sync(storages, (int)nargs, ND_FOR_READING);
    for (Py_ssize_t i = 0; i < nargs && status == ND_OK; i++)
        if (i == 0 || storages[i]->device != storages[i - 1]->device)
            status = nd_engine_finish(storages[i]->device);
    int result = ndpy_check(status);
    for (Py_ssize_t i = 0; i < nargs; i++)
        nd_handle_drop(storages[i]);
    if (nargs > 1)
        PyMem_Free(storages);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *shut_down(PyObject *module, PyObject *unused) {
    nd_device_shutdown();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"sync", (PyCFunction)(void (*)(void))sync_arrays, METH_FASTCALL,
     "sync(*arrays)\n--\n\n"
     "Compute these arrays, or with none all that this thread has pending, and wait.\n\n"
     "Never needed for a right answer: it is for timing, and for meeting errors early."},
    {"_shut_down", shut_down, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "ndres._core",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__core(void) {
    int (*const steps[])(PyObject *) = {
        ndpy_errors_init,     ndpy_dtypes_init,  ndpy_device_init,      ndpy_resources_init,
        ndpy_array_init,      ndpy_buffer_init,  ndpy_sharing_init,     ndpy_conversions_init,
        ndpy_creation_init,   ndpy_ranges_init,  ndpy_ufuncs_init,      ndpy_composites_init,
        ndpy_reductions_init, ndpy_views_init,   ndpy_concatenate_init, ndpy_matmul_init,
        ndpy_dispatch_init,   ndpy_support_init, ndpy_routines_init,    ndpy_arguments_init,
        ndpy_sparse_init,     ndpy_random_init,  ndpy_gradients_init,   ndpy_schedulers_init,
        ndpy_profile_init,    ndpy_explain_init, ndpy_custom_init,      ndpy_tuning_init,
    };
    if (PyArray_ImportNumPyAPI() < 0)
        return NULL;
    nd_engine_start();
    PyObject *module = PyModule_Create(&definition);
    for (int i = 0; module && i < ND_COUNT(steps); i++)
        if (steps[i](module) < 0)
            Py_CLEAR(module);
    if (module && (ndpy_workspace_init(module) < 0 || ndpy_hooks_init() < 0))
        Py_CLEAR(module);
    return module;
}
