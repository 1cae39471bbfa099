/* Looking at a frame makes an object of it, and before Python 3.12 that can start the garbage
 * collector, which is therefore switched off meanwhile. */
#include "python/frames.h"

PyObject *ndpy_place_text(const ndpy_place *place) {
    return PyUnicode_FromFormat("%U:%d", place->code->co_filename,
                                PyCode_Addr2Line(place->code, place->instruction));
}

static bool globals_are_in(PyObject *globals, const char *name) {
    static PyObject *key;
    if (!key && !(key = PyUnicode_InternFromString("__name__"))) {
        PyErr_Clear();
        return false;
    }
    PyObject *module = PyDict_GetItem(globals, key);
    bool is_plain = module && PyUnicode_Check(module) && PyUnicode_IS_ASCII(module);
    const char *text = is_plain ? PyUnicode_DATA(module) : "";
    size_t length = strlen(name);
    return strncmp(text, name, length) == 0 && (!text[length] || text[length] == '.');
}

bool ndpy_frame_is_in(PyFrameObject *frame, const char *name) {
    PyObject *globals = PyFrame_GetGlobals(frame);
    bool is_in = globals_are_in(globals, name);
    Py_DECREF(globals);
    return is_in;
}

static PyFrameObject *calling_frame(void) {
    return (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
}

static PyFrameObject *users_frame(void) {
    PyFrameObject *frame = calling_frame();
    while (frame && (ndpy_frame_is_in(frame, "ndres") || ndpy_frame_is_in(frame, "numpy")))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    return frame;
}

bool ndpy_user_is_in(const char *name) {
    PyObject *globals = PyEval_GetGlobals(); /* which makes no object of the frame */
    if (globals && !globals_are_in(globals, "ndres") && !globals_are_in(globals, "numpy"))
        return globals_are_in(globals, name);
    int was_collecting = PyGC_Disable();
    PyFrameObject *frame = users_frame();
    bool is_in = frame && ndpy_frame_is_in(frame, name);
    if (!frame)
        PyErr_Clear();
    Py_XDECREF(frame);
    if (was_collecting)
        PyGC_Enable();
    return is_in;
}

ndpy_place ndpy_users_place(void) {
    int was_collecting = PyGC_Disable();
    PyFrameObject *frame = users_frame();
    ndpy_place place = frame ? ndpy_place_of(frame) : (ndpy_place){0};
    if (!frame)
        PyErr_Clear();
    Py_XDECREF(frame);
    if (was_collecting)
        PyGC_Enable();
    return place;
}

/* What the qualified name of a function, or of a class's method, stands for in its module. */
static PyObject *look_up(PyObject *globals, const PyCodeObject *code) {
    Py_ssize_t length = PyUnicode_GET_LENGTH(code->co_qualname);
    Py_ssize_t dot = PyUnicode_FindChar(code->co_qualname, '.', 0, length, 1);
    if (dot < 0)
        return PyDict_GetItem(globals, code->co_name);
    PyObject *name = PyUnicode_Substring(code->co_qualname, 0, dot);
    PyObject *type = name ? PyDict_GetItem(globals, name) : NULL;
    Py_XDECREF(name);
    PyObject *members = type && PyType_Check(type) ? ((PyTypeObject *)type)->tp_dict : NULL;
    return members ? PyDict_GetItem(members, code->co_name) : NULL;
}

/* The annotations of the function that a frame runs; NULL for one that is nested in another. */
static PyObject *annotations_of(PyFrameObject *frame) {
    PyObject *globals = PyFrame_GetGlobals(frame);
    PyCodeObject *code = PyFrame_GetCode(frame);
    PyObject *function = look_up(globals, code);
    bool found =
        function && PyFunction_Check(function) && PyFunction_GetCode(function) == (PyObject *)code;
    PyObject *annotations = found ? PyObject_GetAttrString(function, "__annotations__") : NULL;
    Py_DECREF(code);
    Py_DECREF(globals);
    return annotations;
}

static bool has_out(PyFrameObject *frame) {
    PyObject *locals = PyFrame_GetLocals(frame);
    PyObject *out = locals ? PyMapping_GetItemString(locals, "out") : NULL;
    bool given = out && out != Py_None;
    Py_XDECREF(out);
    Py_XDECREF(locals);
    return given;
}

/* Every function of the package is annotated, so this holds for new ones without a list. */
static bool returns_no_array(PyFrameObject *frame) {
    PyObject *annotations = annotations_of(frame);
    bool answer = false;
    if (annotations) {
        const void *type = PyDict_GetItemString(annotations, "return");
        answer = type == Py_None || type == &PyBool_Type || type == &PyLong_Type ||
                 type == &PyFloat_Type || type == &PyUnicode_Type ||
                 (PyDict_GetItemString(annotations, "out") && has_out(frame));
    }
    Py_XDECREF(annotations);
    PyErr_Clear();
    return answer;
}

bool ndpy_caller_leaves_no_array(void) {
    int was_collecting = PyGC_Disable();
    PyFrameObject *frame = calling_frame();
    bool answer = false;
    while (frame && ndpy_frame_is_in(frame, "ndres") && !(answer = returns_no_array(frame)))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    Py_XDECREF(frame);
    if (was_collecting)
        PyGC_Enable();
    return answer;
}
