/* What the core asks of Python and NumPy (base/host.h). */
#include "python/operations.h"

#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

#include "base/host.h"
#include "python/sharing.h"

/* NumPy's ufuncs, collected at import so that finding a loop needs no lock and runs no code. */
static const PyUFuncObject *ufuncs[ND_OP_COUNT + 1];
static const char *ufunc_names[ND_OP_COUNT + 1];
static int ufunc_count;
static int type_numbers[ND_DTYPE_COUNT];

uint64_t ndpy_interrupts;

static void *unlock(void) {
    return PyEval_SaveThread();
}

static void lock(void *token) {
    PyEval_RestoreThread(token);
}

static nd_status check_interrupt(void) {
    if (PyErr_Occurred() || PyErr_CheckSignals() == 0)
        return ND_OK;
    ndpy_interrupts++;
    return ND_ERR_HOST;
}

static nd_status permit_fallback(const char *what, const char *device) {
    PyObject *args[] = {PyUnicode_FromString(what), PyUnicode_FromString(device)};
    PyObject *result =
        args[0] && args[1] ? ndpy_call_python("ndres._fallback", "permit", args, 2, NULL) : NULL;
    Py_XDECREF(args[0]);
    Py_XDECREF(args[1]);
    Py_XDECREF(result);
    return result ? ND_OK : ND_ERR_HOST;
}

/* The first loop that matches: later ones with the same types are generic and slow. */
static bool find_loop(const char *name, int dtype, nd_host_loop *loop) {
    int found = 0;
    while (found < ufunc_count && strcmp(ufunc_names[found], name) != 0)
        found++;
    const PyUFuncObject *ufunc = found < ufunc_count ? ufuncs[found] : NULL;
    for (int i = 0; ufunc && i < ufunc->ntypes; i++) {
        bool matches = ufunc->functions[i] != NULL;
        for (int k = 0; k < ufunc->nargs; k++)
            matches &= ufunc->types[i * ufunc->nargs + k] == type_numbers[dtype];
        if (matches) {
            *loop = (nd_host_loop){ufunc->functions[i], ufunc->data ? ufunc->data[i] : NULL};
            return true;
        }
    }
    return false;
}

static void remember_ufunc(PyObject *numpy, const char *name) {
    PyObject *ufunc = PyObject_GetAttrString(numpy, name); /* kept for good */
    if (!ufunc) { /* the row is one of SciPy's functions, or private */
        PyErr_Clear();
        return;
    }
    if (strcmp(Py_TYPE(ufunc)->tp_name, "numpy.ufunc") == 0) {
        ufunc_names[ufunc_count] = name;
        ufuncs[ufunc_count++] = (const PyUFuncObject *)ufunc;
    }
}

int ndpy_hooks_init(void) {
    nd_host = (nd_host_hooks){
        unlock,   lock, check_interrupt, permit_fallback, ndpy_owner_is_private, ndpy_release_owner,
        find_loop};
    for (int dtype = 0; dtype < ND_DTYPE_COUNT; dtype++)
        type_numbers[dtype] = ndpy_descr(dtype)->type_num;
    PyObject *numpy = PyImport_ImportModule("numpy");
    if (!numpy)
        return -1;
    remember_ufunc(numpy, "matmul");
    for (int op = 0; op < ND_OP_COUNT; op++)
        remember_ufunc(numpy, nd_ops[op].numpy_name);
    Py_DECREF(numpy);
    return 0;
}
