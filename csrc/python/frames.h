/* Questions about the Python code that is calling. None of them runs user code. */
#pragma once

#include "python/python.h"

/* A place in a program. Finding its line takes long, so that is left until somebody asks. */
typedef struct {
    PyCodeObject *code; /* a reference, or NULL */
    int instruction;
} ndpy_place;

static inline ndpy_place ndpy_place_of(PyFrameObject *frame) {
    return (ndpy_place){PyFrame_GetCode(frame), PyFrame_GetLasti(frame)};
}

/* "file:line", for a place that has code. */
PyObject *ndpy_place_text(const ndpy_place *place);

/* Whether a frame runs code of the module or package `name`. */
bool ndpy_frame_is_in(PyFrameObject *frame, const char *name);

/* The same for the innermost frame outside ndres and NumPy. */
bool ndpy_user_is_in(const char *name);

/* The user's line on whose behalf ndres is working. Its code is NULL if there is none. */
ndpy_place ndpy_users_place(void);

/* Whether the caller is one of ndres's own functions, and is to return no new array. */
bool ndpy_caller_leaves_no_array(void);
