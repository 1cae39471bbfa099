/* Strings as UTF-8 in a vector of bytes on `cpu`: n + 1 int64 offsets, which start at 0 and count
 * from the end of the last offset, and then the text. StringArray itself is in ndres._strings. */
#pragma once

#include "python/python.h"

/* Adds from_strings and to_strings to DataBuffer, and StringArray's helpers to the module. */
int ndpy_strings_init(PyObject *module);

static inline bool ndpy_is_text_dtype(const PyArray_Descr *descr) {
    return descr->type_num == NPY_UNICODE || descr->type_num == NPY_VSTRING;
}

/* Whether nd.array(object, dtype) is a StringArray. `dtype` may be NULL. Sets no exception. */
bool ndpy_means_strings(PyObject *object, PyObject *dtype);

/* That array. `self` is the module or a manager, and `values` are the object, dtype and device. */
PyObject *ndpy_make_strings(PyObject *self, PyObject *const *values, PyObject *copy);
