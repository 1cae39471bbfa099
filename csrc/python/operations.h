/* The operations on arrays, as the files of this layer call each other's. */
#pragma once

#include "python/arguments.h"
#include "python/array.h"
#include "python/dtypes.h"

/* Each adds its functions to the module, and its methods to NDArray. */
int ndpy_arguments_init(PyObject *module);
int ndpy_conversions_init(PyObject *module);
int ndpy_creation_init(PyObject *module);
int ndpy_ranges_init(PyObject *module);
int ndpy_ufuncs_init(PyObject *module);
int ndpy_composites_init(PyObject *module);
int ndpy_reductions_init(PyObject *module);
int ndpy_views_init(PyObject *module);
int ndpy_concatenate_init(PyObject *module);
int ndpy_matmul_init(PyObject *module);
int ndpy_dispatch_init(PyObject *module);
int ndpy_support_init(PyObject *module);
int ndpy_routines_init(PyObject *module);
int ndpy_sparse_init(PyObject *module);
int ndpy_random_init(PyObject *module);
int ndpy_tuning_init(PyObject *module);
int ndpy_hooks_init(void);

/* operands.c */

/* The device of the NDArrays among `objects`, where NULLs are skipped, or the current one if there
 * are none. Raises if one is closed or they are on two. `first` becomes the first, or NULL. */
nd_device *ndpy_common_device(PyObject *const *objects, int count, PyObject **first);

/* A new reference: `object` if it is an NDArray, else a temporary on `device`, or on the current
 * one if that is NULL. */
ndpy_array *ndpy_operand(PyObject *object, nd_device *device);

/* Whether an operator should leave `other` to do the work. */
bool ndpy_should_defer(PyObject *other);

/* Stores `result` in `out`, an NDArray or a NumPy array of its shape, and returns `out`. Takes the
 * reference to `result`, which may be NULL. */
PyObject *ndpy_deliver(PyObject *result, PyObject *out, bool same_kind, const char *function);

/* The array that a ufunc's `out` names, alone or in a tuple of one, or NULL. Borrowed. */
PyObject *ndpy_unwrap_out(PyObject *out);

/* TypeError unless NumPy's "same_kind" rule allows the result to be stored. */
int ndpy_check_output_cast(nd_dtype from, nd_dtype to, const char *function);

/* Calls NumPy's function of that name through the fallback, with `first`, unless it is NULL, before
 * the other arguments. */
PyObject *ndpy_call_numpy(const char *name, PyObject *first, NDPY_PARAMETERS);

typedef PyObject *ndpy_method(ndpy_array *self, NDPY_PARAMETERS);

/* Calls `method` on the first argument, made an array if need be. */
PyObject *ndpy_call_on_first(ndpy_method *method, const char *name, NDPY_PARAMETERS);

/* Defines name_function, which is nd.name(x, ...) for the method name_method. */
#define NDPY_DEFINE_FUNCTION(name)                                                                 \
    static PyObject *name##_function(PyObject *module, NDPY_PARAMETERS) {                          \
        return ndpy_call_on_first(name##_method, #name, NDPY_ARGUMENTS);                           \
    }

/* elementwise.c */

typedef struct {
    PyObject *out;   /* or NULL */
    nd_dtype dtype;  /* to work in, or ND_NO_DTYPE */
    PyObject *owner; /* as for ndpy_resource_begin; NULL stands for the first array operand */
} ndpy_options;

#define NDPY_RESULT ((ndpy_options){NULL, ND_NO_DTYPE, NULL})
#define NDPY_TEMPORARY ((ndpy_options){NULL, ND_NO_DTYPE, Py_None})

/* An operation of the table on anything that can be an array. */
PyObject *ndpy_apply(nd_opcode op, PyObject *const *operands, ndpy_options options);

/* For chains of operations: takes the references to its operands, and fails if one is NULL. */
PyObject *ndpy_chain(nd_opcode op, PyObject *a, PyObject *b, ndpy_options options);

/* creation.c: adds them to the module and to NDManager. */
int ndpy_add_creation_functions(PyObject *module, PyMethodDef *table);

/* reductions.c: a temporary. */
PyObject *ndpy_reduce_all(nd_reduction reduction, nd_dtype dtype, ndpy_array *array);

/* matmul.c */
PyObject *ndpy_matmul(PyObject *a, PyObject *b, PyObject *out);

/* views.c: a view that keeps `self` read-only if it is. `self` may have been closed meanwhile. */
PyObject *ndpy_array_view(ndpy_array *self, nd_view *view, unsigned flags);

/* conversions.c */
PyObject *ndpy_array_item(ndpy_array *self);
int ndpy_array_truth(PyObject *self);
PyObject *ndpy_array_to_int(PyObject *self);
PyObject *ndpy_array_to_float(PyObject *self);
PyObject *ndpy_array_to_index(PyObject *self);

/* indexing.c */
extern PyMappingMethods ndpy_array_mapping;
extern PySequenceMethods ndpy_array_sequence;

/* `view[...] = value`, for a writable view that has its storage. */
int ndpy_store(const nd_view *view, PyObject *value);

/* operators.c */
extern PyNumberMethods ndpy_array_number;
PyObject *ndpy_array_compare(PyObject *self, PyObject *other, int comparison);
