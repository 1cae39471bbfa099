/* Everything here walks the tree of managers, which must not change meanwhile. So a visit runs no
 * user code, and makes no container while the garbage collector is on. A block counts once, with
 * the first handle on it that the walk meets. */
#include "python/census.h"

#include "python/arguments.h"
#include "python/buffer.h"
#include "python/device.h"
#include "python/workspace.h"

#define MOST_NAMED 3 /* managers, and arrays, in a MemoryError */

bool ndpy_tracing;

typedef struct {
    PyObject *resource;
    int64_t depth;       /* 0 for the top */
    nd_storage *storage; /* if the resource is the first handle on it */
} finding;

typedef int visitor(const finding *found, void *argument);

static nd_storage *count_once(PyObject *resource, uint64_t census) {
    const nd_view *view = ndpy_view_of(resource);
    if (!view || !view->storage || view->storage->last_census == census)
        return NULL;
    view->storage->last_census = census;
    return view->storage;
}

/* Visits `top` and all below it, each manager before its members. A workspace's cycles are passed
 * over, so their members appear as its own. */
static int walk(PyObject *top, visitor *visit, void *argument) {
    static uint64_t censuses;
    uint64_t census = ++censuses;
    nd_scope *scope = &((ndpy_manager *)top)->scope;
    nd_member *member = nd_scope_first(scope);
    if (visit(&(finding){top, 0, NULL}, argument) < 0)
        return -1;
    for (int64_t depth = 1; member || scope != &((ndpy_manager *)top)->scope;) {
        if (!member) {
            depth -= !ndpy_manager_of(scope)->cycle;
            member = nd_scope_next(nd_scope_parent(scope), scope->self);
            scope = nd_scope_parent(scope);
            continue;
        }
        PyObject *resource = (PyObject *)ndpy_resource_of(member);
        ndpy_manager *manager = ndpy_is_manager(resource) ? (ndpy_manager *)resource : NULL;
        if (Py_REFCNT(resource) > 0 && !(manager && manager->cycle) &&
            visit(&(finding){resource, depth, count_once(resource, census)}, argument) < 0)
            return -1;
        if (manager) {
            scope = &manager->scope;
            depth += !manager->cycle;
        }
        member = manager ? nd_scope_first(scope) : nd_scope_next(scope, member);
    }
    return 0;
}

/* A list of what `visit` appends. */
static PyObject *collect(PyObject *top, visitor *visit) {
    PyObject *list = PyList_New(0);
    int was_collecting = PyGC_Disable();
    int result = list ? walk(top, visit, list) : -1;
    if (was_collecting)
        PyGC_Enable();
    if (result < 0)
        Py_CLEAR(list);
    return list;
}

static int append_array(const finding *found, void *arrays) {
    return ndpy_is_array(found->resource) ? PyList_Append(arrays, found->resource) : 0;
}

static PyObject *manager_arrays(PyObject *self, PyObject *unused) {
    return collect(self, append_array);
}

static int add_bytes(const finding *found, void *sum) {
    if (found->storage &&
        __builtin_add_overflow(*(int64_t *)sum, found->storage->nbytes, (int64_t *)sum))
        *(int64_t *)sum = INT64_MAX;
    return 0;
}

static PyObject *get_live_bytes(PyObject *self, void *unused) {
    int64_t bytes = 0;
    walk(self, add_bytes, &bytes);
    return PyLong_FromLongLong(bytes);
}

static const char *state_of(const nd_storage *storage) {
    return storage->owner ? "foreign" : storage->block ? "live" : "pending";
}

static const ndpy_place *origin_of(PyObject *resource) {
    const ndpy_details *details = ((ndpy_resource *)resource)->details;
    return details && details->origin.code ? &details->origin : NULL;
}

/* The fields of a Row in ndres/_report.py. */
static int append_row(const finding *found, void *rows) {
    const nd_storage *storage = found->storage;
    const ndpy_place *origin = storage ? origin_of(found->resource) : NULL;
    PyObject *line = origin ? ndpy_place_text(origin) : Py_NewRef(Py_None);
    PyObject *row = Py_BuildValue(
        "OLLzzON", found->resource, (long long)found->depth,
        (long long)(storage ? storage->nbytes : 0), storage ? storage->device->name : NULL,
        storage ? state_of(storage) : NULL, storage && storage->exports ? Py_True : Py_False, line);
    int result = row ? PyList_Append(rows, row) : -1;
    Py_XDECREF(row);
    return result;
}

static PyObject *manager_rows(PyObject *self, PyObject *unused) {
    return collect(self, append_row);
}

static PyObject *manager_dump(PyObject *self, PyObject *unused) {
    PyObject *rows = collect(self, append_row);
    PyObject *text = rows ? ndpy_call_python("ndres._report", "format_tree", &rows, 1, NULL) : NULL;
    Py_XDECREF(rows);
    return text;
}

static PyObject *all_rows(PyObject *module, PyObject *unused) {
    return collect((PyObject *)ndpy_root, append_row);
}

static PyObject *manager_reserved_on(PyObject *self, PyObject *name) {
    const nd_device *device = ndpy_parse_device(name);
    const nd_reserve *reserve = ((ndpy_manager *)self)->reserve;
    if (!device)
        return NULL;
    return PyLong_FromLongLong(reserve ? nd_reserve_idle_bytes(reserve, device) : 0);
}

static PyObject *trace_memory(PyObject *module, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"trace_memory", 1, 1, {"on"}};
    PyObject *value;
    bool on;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, &value) < 0 ||
        ndpy_parse_flag(value, false, &on) < 0)
        return NULL;
    bool was_on = ndpy_tracing;
    ndpy_tracing = on;
    return PyBool_FromLong(was_on);
}

/* MemoryError is worded here, and not in Python, because it is raised where no code may run. */

typedef struct {
    PyObject *resource;
    int64_t bytes;
} holder;

typedef struct {
    const nd_device *device;
    int64_t in_arrays, reserved;
    holder managers[MOST_NAMED], arrays[MOST_NAMED]; /* largest first */
} shortage;

/* Puts a resource, which may be there already with fewer bytes, in its place among the largest. */
static void rank(holder *largest, PyObject *resource, int64_t bytes) {
    holder moving = {resource, bytes};
    for (int i = 0; i < MOST_NAMED; i++) {
        if (largest[i].bytes >= moving.bytes && largest[i].resource != resource)
            continue;
        holder displaced = largest[i];
        largest[i] = moving;
        moving = displaced;
        if (displaced.resource == resource)
            return;
    }
}

static int weigh(const finding *found, void *argument) {
    shortage *state = argument;
    ndpy_manager *manager = (ndpy_manager *)found->resource;
    const nd_storage *storage = found->storage;
    if (ndpy_is_manager(found->resource)) {
        manager->tally =
            manager->reserve ? nd_reserve_idle_bytes(manager->reserve, state->device) : 0;
        state->reserved += manager->tally;
    } else if (storage && storage->device == state->device && storage->block && !storage->owner) {
        manager = (ndpy_manager *)ndpy_resource_manager((ndpy_resource *)found->resource);
        manager->tally += storage->nbytes;
        state->in_arrays += storage->nbytes;
        rank(state->arrays, found->resource, storage->nbytes);
    } else {
        return 0;
    }
    rank(state->managers, (PyObject *)manager, manager->tally);
    return 0;
}

static void append_holders(PyObject **text, const char *title, const holder *largest) {
    for (int i = 0; *text && i < MOST_NAMED && largest[i].resource; i++) {
        PyObject *resource = largest[i].resource;
        const ndpy_place *origin = ndpy_is_manager(resource) ? NULL : origin_of(resource);
        PyUnicode_AppendAndDel(text, PyUnicode_FromString(i == 0 ? title : "; "));
        PyUnicode_AppendAndDel(text, ndpy_resource_describe((ndpy_resource *)resource));
        if (origin) {
            PyUnicode_AppendAndDel(text, PyUnicode_FromString(" from "));
            PyUnicode_AppendAndDel(text, ndpy_place_text(origin));
        }
        PyUnicode_AppendAndDel(text,
                               PyUnicode_FromFormat(", %lld bytes", (long long)largest[i].bytes));
    }
}

static PyObject *explain_shortage(const nd_device *device) {
    shortage state = {.device = device};
    walk((PyObject *)ndpy_root, weigh, &state);
    int64_t rest = device->stats.live_bytes - state.in_arrays - state.reserved;
    PyObject *text = PyUnicode_FromFormat(
        "%s\nOn %s, open arrays hold %lld bytes, workspaces keep %lld for later, and exports of "
        "closed arrays or pending work hold %lld.",
        nd_message(), device->name, (long long)state.in_arrays, (long long)state.reserved,
        (long long)rest);
    append_holders(&text, "\nLargest managers: ", state.managers);
    append_holders(&text, "\nLargest arrays: ", state.arrays);
    PyUnicode_AppendAndDel(&text, PyUnicode_FromString("\nndres.memory_report() tells more."));
    return text;
}

void ndpy_raise_memory_error(void) {
    const nd_device *device = nd_pool_shortage;
    nd_pool_shortage = NULL;
    PyErr_Clear();
    PyObject *text = device && device->stats.live_bytes > 0 ? explain_shortage(device) : NULL;
    if (text)
        PyErr_SetObject(PyExc_MemoryError, text);
    else
        PyErr_Format(PyExc_MemoryError, "%s", nd_message());
    Py_XDECREF(text);
}

static PyMethodDef methods[] = {
    {"arrays", manager_arrays, METH_NOARGS,
     "arrays($self, /)\n--\n\nA list of the arrays that it and its sub-managers hold."},
    {"resource_arrays", manager_arrays, METH_NOARGS,
     "resource_arrays($self, /)\n--\n\nThe same as arrays()."},
    {"dump", manager_dump, METH_NOARGS,
     "dump($self, /)\n--\n\nWhat it holds, as the text of a tree with bytes."},
    {"_census", manager_rows, METH_NOARGS, NULL},
    {"_reserved_on", manager_reserved_on, METH_O, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"live_bytes", get_live_bytes, NULL,
     "The bytes behind the arrays and buffers that it and its sub-managers hold,\n"
     "computed yet or not. Views of one block count once.",
     NULL},
    {0},
};

static PyMethodDef functions[] = {
    NDPY_FUNCTION("trace_memory", trace_memory,
                  "trace_memory(on)\n--\n\n"
                  "Have new arrays remember the line that made them, for memory_report().\n\n"
                  "Returns the setting that it replaces. NDRES_TRACE_MEMORY=1 starts with it on."),
    {"_census", all_rows, METH_NOARGS, NULL},
    {0},
};

int ndpy_census_init(PyObject *module) {
    const char *setting = getenv("NDRES_TRACE_MEMORY");
    ndpy_tracing = setting && *setting && strcmp(setting, "0") != 0;
    if (ndpy_add_methods(&ndpy_ManagerType, methods) < 0 ||
        ndpy_add_attributes(&ndpy_ManagerType, attributes) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
