/* Which manager is current: a stack of blocks in a context variable.
 *
 * Tasks copy their parent's context, so an entry never changes once it is on a stack; a change in
 * the middle copies the entries above it.
 *
 * A generator runs in its consumer's context, and its blocks stay on the stack while it is
 * suspended. Their entries name the generator, and take results only while it runs. The consumer's
 * new blocks go beneath them, so that a generator which resumes finds its own block on top. */
#include "python/manager.h"

typedef struct entry {
    PyObject_HEAD
    struct entry *below;
    ndpy_manager *manager;
    const void *block;
    PyObject *generator; /* a weak reference, or NULL */
    uint64_t serial;     /* rises in the order in which blocks began */
} entry;

typedef enum { ACTIVE, SUSPENDED, OVER } entry_state;

static PyObject *stack_variable, *generator_running, *async_generator_running;
static int64_t live_entries; /* in all contexts: with none, there is nothing to look up */

static void entry_dealloc(PyObject *object) {
    for (entry *self = (entry *)object, *below; self; self = below) {
        below = self->below;
        Py_XDECREF(self->generator);
        Py_DECREF(self->manager);
        PyObject_Free(self);
        live_entries--;
        if (below && Py_REFCNT(below) > 1) {
            Py_DECREF(below);
            return;
        }
    }
}

static PyTypeObject EntryType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ndres._core.Block",
    .tp_basicsize = sizeof(entry),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = entry_dealloc,
};

static entry *copy_entry(const entry *model, entry *below) {
    entry *copy = PyObject_New(entry, &EntryType);
    if (!copy)
        return NULL;
    live_entries++;
    copy->below = (entry *)Py_XNewRef(below);
    copy->manager = (ndpy_manager *)Py_NewRef(model->manager);
    copy->block = model->block;
    copy->generator = Py_XNewRef(model->generator);
    copy->serial = model->serial;
    return copy;
}

/* Borrowed from the context. */
static entry *top_entry(void) {
    PyObject *top = NULL;
    if (live_entries == 0 || PyContextVar_Get(stack_variable, NULL, &top) < 0 || !top)
        return NULL;
    Py_DECREF(top);
    return Py_IS_TYPE(top, &EntryType) ? (entry *)top : NULL;
}

/* A generator may be finished in another context, which cannot take its entry off this stack. */
static entry_state generator_state(const entry *self) {
    if (self->manager->scope.closed)
        return OVER;
    PyObject *generator = PyObject_CallNoArgs(self->generator);
    PyObject *running = NULL;
    if (generator && generator != Py_None)
        running = PyObject_GetAttr(generator, PyGen_Check(generator) ? generator_running
                                                                     : async_generator_running);
    if (!running && generator != Py_None)
        PyErr_Clear();
    entry_state state = !running ? OVER : running == Py_True ? ACTIVE : SUSPENDED;
    Py_XDECREF(running);
    Py_XDECREF(generator);
    return state;
}

static entry_state state_of(const entry *self) {
    return self->generator ? generator_state(self) : ACTIVE;
}

static entry *first_active(entry *self) {
    while (self && state_of(self) != ACTIVE)
        self = self->below;
    return self;
}

ndpy_manager *ndpy_current_manager(void) {
    entry *active = first_active(top_entry());
    return active ? ndpy_manager_nearest_open(&active->manager->scope) : NULL;
}

nd_device *ndpy_current_device(void) {
    entry *newest = NULL;
    for (entry *self = top_entry(); self; self = self->below) {
        entry_state state = state_of(self);
        if (state != OVER && (!newest || self->serial > newest->serial))
            newest = self;
        if (state == ACTIVE)
            break;
    }
    return newest ? newest->manager->device : NULL;
}

/* Makes the stack: the entries from `top` down to, but without, `end`, and then `base`. */
static int restack(entry *top, entry *end, entry *base) {
    entry *result = NULL, **place = &result;
    for (entry *self = top; self != end; self = self->below) {
        if (state_of(self) == OVER)
            continue;
        if (!(*place = copy_entry(self, NULL))) {
            Py_XDECREF(result);
            return -1;
        }
        place = &(*place)->below;
    }
    *place = (entry *)Py_XNewRef(base);

    /* Before Python 3.12 any allocation can start the garbage collector, which can finish a
     * generator, which would set the variable in the middle of this. The token holds the old stack
     * until it is safe to free. */
    int was_collecting = PyGC_Disable();
    PyObject *token = PyContextVar_Set(stack_variable, result ? (PyObject *)result : Py_None);
    if (was_collecting)
        PyGC_Enable();
    Py_XDECREF(result);
    Py_XDECREF(token);
    return token ? 0 : -1;
}

static bool is_generator_frame(PyFrameObject *frame) {
    PyCodeObject *code = PyFrame_GetCode(frame);
    int flags = code->co_flags;
    Py_DECREF(code);
    return (flags & (CO_GENERATOR | CO_ASYNC_GENERATOR)) && !(flags & CO_ITERABLE_COROUTINE);
}

/* Such a generator yields in order to wrap its consumer. */
static bool is_driven_by_contextlib(PyFrameObject *generator_frame) {
    PyFrameObject *frame = PyFrame_GetBack(generator_frame);
    while (frame && is_generator_frame(frame))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    if (!frame)
        return false;
    PyCodeObject *code = PyFrame_GetCode(frame);
    bool entering = PyUnicode_CompareWithASCIIString(code->co_name, "__enter__") == 0 ||
                    PyUnicode_CompareWithASCIIString(code->co_name, "__aenter__") == 0;
    bool driven = entering && ndpy_frame_is_in(frame, "contextlib");
    Py_DECREF(code);
    Py_DECREF(frame);
    return driven;
}

/* A weak reference to the generator that is beginning a block, if one is. */
static int find_generator(PyObject **reference) {
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame || !is_generator_frame(frame) || is_driven_by_contextlib(frame))
        return 0;
    PyObject *generator = PyErr_Occurred() ? NULL : PyFrame_GetGenerator(frame);
    if (generator)
        *reference = PyWeakref_NewRef(generator, NULL);
    Py_XDECREF(generator);
    return PyErr_Occurred() ? -1 : 0;
}

/* A task that outlives its block and starts the next task would pass on an ever longer stack. Of a
 * run of closed blocks only the first still matters. Returns a new reference. */
static entry *without_stale_blocks(entry *self) {
    entry *below = self->below;
    while (self->manager->scope.closed && below && below->manager->scope.closed)
        below = below->below;
    return below == self->below ? (entry *)Py_NewRef(self) : copy_entry(self, below);
}

int ndpy_current_push(ndpy_manager *manager, const void *block) {
    static uint64_t last_serial;
    entry model = {.manager = manager, .block = block, .serial = ++last_serial};
    if (find_generator(&model.generator) < 0)
        return -1;
    entry *top = top_entry();
    entry *active = first_active(top);
    entry *below = active ? without_stale_blocks(active) : NULL;
    entry *added = active && !below ? NULL : copy_entry(&model, below);
    int result = added ? restack(top, active, added) : -1;
    Py_XDECREF(added);
    Py_XDECREF(below);
    Py_XDECREF(model.generator);
    return result;
}

int ndpy_current_remove(ndpy_manager *manager, const void *block) {
    entry *top = top_entry();
    for (entry *self = top; self; self = self->below)
        if (self->manager == manager && self->block == block)
            return restack(top, self, self->below);
    return 0;
}

int ndpy_current_init(void) {
    stack_variable = PyContextVar_New("ndres.managers", NULL);
    generator_running = PyUnicode_InternFromString("gi_running");
    async_generator_running = PyUnicode_InternFromString("ag_running");
    if (!stack_variable || !generator_running || !async_generator_running)
        return -1;
    return PyType_Ready(&EntryType);
}
