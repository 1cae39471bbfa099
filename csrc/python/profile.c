/* _Recorder: where the events of a profile are kept, in bounded memory.
 *
 * Events that are alike in all but time form a group, with running totals. The first few thousand
 * are also kept one by one. An event is recorded in the middle of a plan, so no user code may run:
 * the garbage collector is off meanwhile, and keys are made of exact str, int and tuple alone. */
#include "python/profile.h"

#include "engine/chosen.h"
#include "python/arguments.h"
#include "python/device.h"
#include "python/dtypes.h"
#include "python/frames.h"

/* After this many groups, new ones lose their shapes, and after twice as many all but their kind.
 */
#define MOST_GROUPS 2048

typedef struct {
    int64_t count, own, least, bytes_read, bytes_written;
    double best_rate; /* bytes in a nanosecond */
} totals;

typedef struct {
    int64_t group, start, whole, own, thread, bytes_read, bytes_written;
} timing;

typedef struct recorder {
    PyObject_HEAD
    struct recorder *next; /* among the open ones */
    bool is_open, all_threads;
    unsigned long thread;
    uint64_t epoch;
    int64_t started, stopped;
    int64_t most_events, seen;
    PyObject *groups;          /* a dict from each key to its place in `totals` */
    PyObject *totals, *events; /* bytearrays of those structs */
} recorder;

static recorder *open_recorders;

static const char *const kinds[] = {
    [ND_EVENT_KERNEL] = "kernel",     [ND_EVENT_BLAS] = "blas",
    [ND_EVENT_ROUTINE] = "routine",   [ND_EVENT_COMPILE] = "compile",
    [ND_EVENT_UPLOAD] = "upload",     [ND_EVENT_DOWNLOAD] = "download",
    [ND_EVENT_FALLBACK] = "fallback",
};

static const char *const reasons[ND_WHY_COUNT] = {
    [ND_WHY_READ] = "read",
    [ND_WHY_SYNC] = "sync",
    [ND_WHY_END] = "end",
    [ND_WHY_INDEX] = "index",
    [ND_WHY_SHARED] = "shared",
    [ND_WHY_IMPORT] = "import",
    [ND_WHY_SMALL] = "small",
    [ND_WHY_SCOPE] = "scope",
    [ND_WHY_TAPE] = "tape",
    [ND_WHY_MEMORY] = "memory",
    [ND_WHY_THREAD] = "thread",
    [ND_WHY_UNFUSED] = "unfused",
    [ND_WHY_CUSTOM] = "custom",
    [ND_WHY_FALLBACK] = "fallback",
    [ND_WHY_DISABLED] = "disabled",
    [ND_WHY_PRODUCT] = "product",
    [ND_WHY_SHAPE] = "shape",
    [ND_WHY_AXES] = "axes",
    [ND_WHY_ROWS] = "rows",
    [ND_WHY_OVERLAP] = "overlap",
    [ND_WHY_LIMIT] = "limit",
    [ND_WHY_UNRELATED] = "unrelated",
    [ND_WHY_ELSEWHERE] = "elsewhere",
};

static bool sees_this_thread(const recorder *self) {
    return self->all_threads || self->thread == PyThread_get_thread_ident();
}

static bool is_on(void) {
    const recorder *self = open_recorders;
    while (self && !sees_this_thread(self))
        self = self->next;
    return self;
}

static PyObject *names_of(const nd_event *event) {
    const char *const *names = event->names ? event->names : &event->name;
    PyObject *tuple = PyTuple_New(event->names ? event->name_count : event->name != NULL);
    for (Py_ssize_t i = 0; tuple && i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *name = PyUnicode_InternFromString(names[i]);
        if (name)
            PyTuple_SET_ITEM(tuple, i, name);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *ndpy_event_facts(const nd_event *event) {
    bool has_dtype = event->shape && event->dtype != ND_NO_DTYPE;
    return Py_BuildValue(
        "sNsNzLLzz", kinds[event->kind], names_of(event), event->device->name,
        event->shape ? ndpy_tuple_of(event->ndim, event->shape) : Py_NewRef(Py_None),
        has_dtype ? nd_dtypes[event->dtype].name : NULL, (long long)event->bytes_read,
        (long long)event->bytes_written, reasons[event->why], event->next);
}

/* The user's file and line, and the outermost function of ndres below it, if it is in Python. */
static PyObject *find_origin(void) {
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    PyObject *function = Py_NewRef(Py_None);
    while (frame && (ndpy_frame_is_in(frame, "ndres") || ndpy_frame_is_in(frame, "numpy"))) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        Py_SETREF(function, Py_NewRef(code->co_name));
        Py_DECREF(code);
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    ndpy_place place = frame ? ndpy_place_of(frame) : (ndpy_place){0};
    PyObject *origin =
        Py_BuildValue("NO", place.code ? ndpy_place_text(&place) : Py_NewRef(Py_None),
                      PyUnicode_CheckExact(function) ? function : Py_None);
    Py_XDECREF(place.code);
    Py_XDECREF(frame);
    Py_DECREF(function);
    return origin;
}

/* Each level of `coarseness` tells fewer events apart. */
static PyObject *make_key(nd_event event, int coarseness) {
    nd_why trigger = event.why == ND_WHY_NONE ? ND_WHY_NONE : nd_trace_cause();
    if (coarseness > 0) {
        event.shape = NULL;
        event.source = NULL;
        event.bytes_read = event.bytes_written = 0;
    }
    if (coarseness > 1) {
        event = (nd_event){.kind = event.kind, .device = event.device, .name = "(others)"};
        return Py_BuildValue("Nz(zz)z", ndpy_event_facts(&event), NULL, NULL, NULL, NULL);
    }
    return Py_BuildValue("NzNz", ndpy_event_facts(&event), reasons[trigger ? trigger : event.why],
                         find_origin(), event.source);
}

static int append(PyObject *bytes, const void *item, Py_ssize_t size) {
    Py_ssize_t length = PyByteArray_GET_SIZE(bytes);
    if (PyByteArray_Resize(bytes, length + size) < 0)
        return -1;
    memcpy(PyByteArray_AS_STRING(bytes) + length, item, size);
    return 0;
}

static Py_ssize_t add_group(recorder *self, PyObject *key) {
    Py_ssize_t group = PyByteArray_GET_SIZE(self->totals) / (Py_ssize_t)sizeof(totals);
    PyObject *number = PyLong_FromSsize_t(group);
    bool added = number &&
                 append(self->totals, &(totals){.least = INT64_MAX}, sizeof(totals)) == 0 &&
                 PyDict_SetItem(self->groups, key, number) == 0;
    Py_XDECREF(number);
    return added ? group : -1;
}

/* Negative if there is no memory. */
static Py_ssize_t find_group(recorder *self, const nd_event *event) {
    for (int coarseness = 0;; coarseness++) {
        PyObject *key = make_key(*event, coarseness);
        if (!key)
            return -1;
        PyObject *known = PyDict_GetItem(self->groups, key);
        bool has_room =
            coarseness == 2 || PyDict_GET_SIZE(self->groups) < (coarseness + 1) * MOST_GROUPS;
        Py_ssize_t group = known ? PyLong_AsSsize_t(known) : has_room ? add_group(self, key) : -1;
        Py_DECREF(key);
        if (known || has_room)
            return group;
    }
}

static void record_in(recorder *self, const nd_event *event) {
    Py_ssize_t group = find_group(self, event);
    if (group >= 0) {
        totals *sum = (totals *)PyByteArray_AS_STRING(self->totals) + group;
        double rate = (double)(event->bytes_read + event->bytes_written) / nd_max(event->own, 1);
        sum->count++;
        sum->own += event->own;
        sum->least = nd_min(sum->least, event->own);
        sum->bytes_read += event->bytes_read;
        sum->bytes_written += event->bytes_written;
        sum->best_rate = rate > sum->best_rate ? rate : sum->best_rate;
    }
    if (self->seen++ < self->most_events && group >= 0) {
        timing one = {group,
                      nd_max(event->start - self->started, 0),
                      event->whole,
                      event->own,
                      (int64_t)PyThread_get_thread_native_id(),
                      event->bytes_read,
                      event->bytes_written};
        append(self->events, &one, sizeof one);
    }
    PyErr_Clear(); /* with no memory to note an event, it is left out */
}

static void record(const nd_event *event) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    int was_collecting = PyGC_Disable();
    for (recorder *self = open_recorders; self; self = self->next)
        if (sees_this_thread(self))
            record_in(self, event);
    if (was_collecting)
        PyGC_Enable();
    PyErr_Restore(type, value, traceback);
}

static void stop(recorder *self) {
    if (!self->is_open)
        return;
    recorder **place = &open_recorders;
    while (*place != self)
        place = &(*place)->next;
    *place = self->next;
    self->is_open = false;
    self->stopped = nd_trace_clock();
    nd_traces--;
}

static PyObject *recorder_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    long long most_events;
    int all_threads;
    if (!PyArg_ParseTuple(args, "Lp", &most_events, &all_threads))
        return NULL;
    recorder *self = (recorder *)type->tp_alloc(type, 0);
    if (!self || !(self->groups = PyDict_New()) ||
        !(self->totals = PyByteArray_FromStringAndSize(NULL, 0)) ||
        !(self->events = PyByteArray_FromStringAndSize(NULL, 0))) {
        Py_XDECREF(self);
        return NULL;
    }
    self->most_events = most_events;
    self->all_threads = all_threads;
    self->thread = PyThread_get_thread_ident();
    self->epoch = ++nd_trace_epoch;
    self->started = nd_trace_clock();
    self->is_open = true;
    self->next = open_recorders;
    open_recorders = self;
    nd_traces++;
    return (PyObject *)self;
}

static void recorder_dealloc(PyObject *object) {
    recorder *self = (recorder *)object;
    stop(self);
    Py_XDECREF(self->groups);
    Py_XDECREF(self->totals);
    Py_XDECREF(self->events);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *recorder_flush(PyObject *object, PyObject *unused) {
    recorder *self = (recorder *)object;
    ND_BECAUSE(ND_WHY_END);
    int result = ndpy_check(nd_engine_compute_since(self->epoch, self->all_threads));
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *recorder_stop(PyObject *self, PyObject *unused) {
    stop((recorder *)self);
    Py_RETURN_NONE;
}

static PyObject *recorder_read(PyObject *object, PyObject *unused) {
    recorder *self = (recorder *)object;
    int64_t end = self->is_open ? nd_trace_clock() : self->stopped;
    int was_collecting = PyGC_Disable(); /* a finalizer could add an event */
    PyObject *all = Py_BuildValue(
        "NNNLL", PyDict_Items(self->groups), PyBytes_FromObject(self->totals),
        PyBytes_FromObject(self->events), (long long)self->seen, (long long)(end - self->started));
    if (was_collecting)
        PyGC_Enable();
    return all;
}

static PyMethodDef recorder_methods[] = {
    {"flush", recorder_flush, METH_NOARGS, "Run the work that was recorded since it began."},
    {"stop", recorder_stop, METH_NOARGS, NULL},
    {"read", recorder_read, METH_NOARGS,
     "Keys with their places, totals, events, the number of events, and nanoseconds in all."},
    {0},
};

static PyTypeObject RecorderType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._core._Recorder",
    .tp_doc = "_Recorder(most_events, all_threads, /)\n--\n\nRecords from now until it is stopped.",
    .tp_basicsize = sizeof(recorder),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = recorder_new,
    .tp_dealloc = recorder_dealloc,
    .tp_methods = recorder_methods,
};

static int64_t host_bytes(PyObject *value) {
    int64_t bytes = PyArray_Check(value) ? PyArray_NBYTES((PyArrayObject *)value) : 0;
    for (Py_ssize_t i = 0; PyTuple_Check(value) && i < PyTuple_GET_SIZE(value); i++) {
        PyObject *item = PyTuple_GET_ITEM(value, i);
        bytes += PyArray_Check(item) ? PyArray_NBYTES((PyArrayObject *)item) : 0;
    }
    return bytes;
}

void ndpy_report_routine(nd_span *span, PyObject *function, const ndpy_array *first,
                         PyObject *const *hosts, Py_ssize_t count, PyObject *result) {
    if (!result || nd_trace_cause() == ND_WHY_FALLBACK)
        return;
    nd_span_stop(span);
    PyObject *name = PyObject_GetAttrString(function, "__name__");
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    PyErr_Clear();
    nd_event event = {.kind = ND_EVENT_ROUTINE,
                      .device = first->device,
                      .name = text ? text : "a routine",
                      .ndim = first->view.ndim,
                      .shape = first->view.shape,
                      .dtype = first->view.dtype,
                      .bytes_written = host_bytes(result),
                      .why = ND_WHY_UNFUSED};
    for (Py_ssize_t i = 0; i < count; i++)
        event.bytes_read += host_bytes(hosts[i]);
    nd_span_report(span, event);
    Py_XDECREF(name);
}

ndpy_fallback ndpy_fallback_begin(PyObject *name, nd_device *device) {
    device->stats.fallbacks++;
    return nd_is_traced() ? (ndpy_fallback){nd_span_start(), name, device} : (ndpy_fallback){0};
}

void ndpy_fallback_end(ndpy_fallback *fallback) {
    PyObject *name = fallback->name;
    if (!name)
        return;
    nd_span_stop(&fallback->span);
    bool is_plain = PyUnicode_Check(name) && PyUnicode_IS_ASCII(name);
    nd_span_report(&fallback->span, (nd_event){.kind = ND_EVENT_FALLBACK,
                                               .device = fallback->device,
                                               .name = is_plain ? PyUnicode_DATA(name) : NULL,
                                               .why = ND_WHY_FALLBACK});
}

static PyObject *fall_back(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs < 3)
        return PyErr_Format(PyExc_TypeError, "expected a name, a device and a function");
    nd_device *device = ndpy_parse_device(args[1]);
    if (!device)
        return NULL;
    NDPY_FALLBACK(args[0], device);
    return PyObject_Vectorcall(args[2], args + 3, nargs - 3, NULL);
}

static PyMethodDef functions[] = {
    {"_fall_back", (PyCFunction)(void (*)(void))fall_back, METH_FASTCALL,
     "_fall_back(name, device, function, *args): makes the call, and counts it as a fallback"},
    {0},
};

int ndpy_profile_init(PyObject *module) {
    nd_trace = (nd_trace_hooks){is_on, record};
    return PyModule_AddType(module, &RecorderType) < 0 ? -1
                                                       : PyModule_AddFunctions(module, functions);
}
