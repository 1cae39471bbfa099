/* The loops over strings: packing, unpacking, picking and comparing.
 *
 * StringArray picks strings by indexing their offsets with NumPy, and hands the result in here as
 * a tuple of NumPy vectors: (text, starts, ends). Any program can change offsets, so each is
 * checked where it is used. */
#include "python/strings.h"

#include "engine/devices.h"
#include "python/arguments.h"
#include "python/buffer.h"
#include "python/manager.h"
#include "python/sharing.h"

#define OFFSET_BYTES ((int64_t)sizeof(int64_t))

static PyObject *string_array_type;

typedef struct {
    const char *start;
    Py_ssize_t bytes;
} piece;

/* Some strings of a text. Nothing in it changes while the objects that it was read from live. */
typedef struct {
    const char *text;
    int64_t text_bytes, count;
    const char *bounds[2]; /* the first start and the first end, as int64 */
    int64_t steps[2];
} selection;

static int64_t read_offset(const char *address) {
    int64_t offset;
    memcpy(&offset, address, sizeof offset);
    return offset;
}

static int find_piece(const selection *strings, int64_t index, piece *found) {
    int64_t start = read_offset(strings->bounds[0] + index * strings->steps[0]);
    int64_t end = read_offset(strings->bounds[1] + index * strings->steps[1]);
    if (start < 0 || start > end || end > strings->text_bytes) {
        PyErr_Format(PyExc_ValueError, "string %lld is said to span bytes %lld to %lld of %lld",
                     (long long)index, (long long)start, (long long)end,
                     (long long)strings->text_bytes);
        return -1;
    }
    *found = (piece){strings->text + start, end - start};
    return 0;
}

static bool is_vector(PyArrayObject *array, int type) {
    return PyArray_NDIM(array) == 1 && PyArray_EquivTypenums(PyArray_TYPE(array), type);
}

/* A converter for PyArg_ParseTuple. */
static int parse_selection(PyObject *value, void *result) {
    PyArrayObject *text, *starts, *ends;
    if (!PyArg_ParseTuple(value, "O!O!O!", &PyArray_Type, &text, &PyArray_Type, &starts,
                          &PyArray_Type, &ends))
        return false;
    if (!is_vector(text, NPY_UINT8) || !PyArray_IS_C_CONTIGUOUS(text) ||
        !is_vector(starts, NPY_INT64) || !is_vector(ends, NPY_INT64) ||
        PyArray_DIM(starts, 0) != PyArray_DIM(ends, 0)) {
        PyErr_SetString(PyExc_TypeError, "expected vectors of bytes, starts and ends");
        return false;
    }
    *(selection *)result = (selection){PyArray_BYTES(text),
                                       PyArray_DIM(text, 0),
                                       PyArray_DIM(starts, 0),
                                       {PyArray_BYTES(starts), PyArray_BYTES(ends)},
                                       {PyArray_STRIDE(starts, 0), PyArray_STRIDE(ends, 0)}};
    return true;
}

static PyObject *decode_one(const selection *strings, int64_t index) {
    piece found;
    if (find_piece(strings, index, &found) < 0)
        return NULL;
    return PyUnicode_DecodeUTF8(found.start, found.bytes, NULL);
}

static PyObject *decode(const selection *strings) {
    PyObject *list = PyList_New(strings->count);
    for (int64_t i = 0; list && i < strings->count; i++) {
        PyObject *string = decode_one(strings, i);
        if (string)
            PyList_SET_ITEM(list, i, string);
        else
            Py_CLEAR(list);
    }
    return list;
}

/* A vector in the layout of strings.h that the root owns, on its way to `owner`. */
static ndpy_array *pack(const piece *pieces, int64_t count, PyObject *owner) {
    int64_t header = (count + 1) * OFFSET_BYTES, bytes = header;
    for (int64_t i = 0; i < count; i++)
        if (__builtin_add_overflow(bytes, pieces[i].bytes, &bytes))
            bytes = INT64_MAX;
    ndpy_placement placement = {.device = nd_device_cpu()};
    if (owner && ndpy_is_manager(owner))
        placement.scope = &((ndpy_manager *)owner)->scope;
    ndpy_array *vector = ndpy_vector_allocate(placement, ND_UINT8, bytes, false);
    if (vector) {
        int64_t *offsets = (int64_t *)vector->view.storage->host;
        char *text = vector->view.storage->host + header;
        offsets[0] = 0;
        for (int64_t i = 0; i < count; i++) {
            memcpy(text + offsets[i], pieces[i].start, pieces[i].bytes);
            offsets[i + 1] = offsets[i] + pieces[i].bytes;
        }
    }
    return vector;
}

static int read_string(PyObject *item, Py_ssize_t index, piece *found) {
    if (!PyUnicode_Check(item)) {
        PyErr_Format(PyExc_TypeError, "expected only strings, but element %zd is of type %s", index,
                     Py_TYPE(item)->tp_name);
        return -1;
    }
    found->start = PyUnicode_AsUTF8AndSize(item, &found->bytes);
    return found->start ? 0 : -1;
}

static ndpy_array *encode(PyObject *strings, PyObject *owner) {
    if (PyUnicode_Check(strings))
        return (ndpy_array *)PyErr_Format(PyExc_TypeError, "expected a list of strings, not a str");
    PyObject *items = PySequence_Tuple(strings); /* which keeps each alive */
    if (!items)
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    piece *pieces = PyMem_New(piece, count);
    int result = pieces ? 0 : -1;
    if (!pieces)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; result == 0 && i < count; i++)
        result = read_string(PyTuple_GET_ITEM(items, i), i, &pieces[i]);
    ndpy_array *vector = result == 0 ? pack(pieces, count, owner) : NULL;
    PyMem_Free(pieces);
    Py_DECREF(items);
    return vector;
}

static ndpy_array *gather(const selection *strings, PyObject *owner) {
    piece *pieces = PyMem_New(piece, strings->count);
    if (!pieces)
        return (ndpy_array *)PyErr_NoMemory();
    int result = 0;
    for (int64_t i = 0; result == 0 && i < strings->count; i++)
        result = find_piece(strings, i, &pieces[i]);
    ndpy_array *vector = result == 0 ? pack(pieces, strings->count, owner) : NULL;
    PyMem_Free(pieces);
    return vector;
}

/* The `length` bytes have room for the offsets of `count` strings. */
static selection select_all(const char *bytes, int64_t length, int64_t count) {
    int64_t header = (count + 1) * OFFSET_BYTES;
    return (selection){.text = bytes + header,
                       .text_bytes = length - header,
                       .count = count,
                       .bounds = {bytes, bytes + OFFSET_BYTES},
                       .steps = {OFFSET_BYTES, OFFSET_BYTES}};
}

/* The number of strings is not stored. But offsets never fall, so only one count makes the offsets
 * and the text that they describe as long as the whole. */
static int find_strings(const char *bytes, int64_t length, selection *strings) {
    bool starts_at_zero = length >= OFFSET_BYTES && read_offset(bytes) == 0;
    for (int64_t count = 0; starts_at_zero && count < length / OFFSET_BYTES; count++) {
        *strings = select_all(bytes, length, count);
        if (read_offset(bytes + count * OFFSET_BYTES) == strings->text_bytes)
            return 0;
    }
    PyErr_SetString(PyExc_ValueError, "the buffer does not hold strings: it should be n + 1 int64 "
                                      "offsets from 0, and then as many bytes as the last says");
    return -1;
}

static PyObject *from_strings(PyObject *type, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"from_strings", 1, 1, {"strings", "manager"}};
    PyObject *values[2];
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_check_optional_manager(values[1]) < 0)
        return NULL;
    return ndpy_buffer_from(encode(values[0], values[1]), values[1]);
}

static PyObject *to_strings(PyObject *self, PyObject *unused) {
    ndpy_array *handle = (ndpy_array *)self;
    if (handle->view.dtype != ND_UINT8)
        return PyErr_Format(PyExc_TypeError, "strings are kept in a buffer of uint8, not of %s",
                            nd_dtypes[handle->view.dtype].name);
    PyArrayObject *bytes = ndpy_export(handle, NDPY_COPY_IF_NEEDED);
    selection strings;
    PyObject *list = NULL;
    if (bytes && find_strings(PyArray_BYTES(bytes), PyArray_DIM(bytes, 0), &strings) == 0)
        list = decode(&strings);
    Py_XDECREF(bytes);
    return list;
}

/* Takes over the reference to `vector`. */
static PyObject *freeze(ndpy_array *vector, PyObject *owner) {
    ndpy_array *frozen = NULL;
    if (vector && ndpy_array_check_open(vector) == 0)
        frozen = ndpy_array_wrap(&vector->view, NDPY_READ_ONLY, owner == Py_None ? NULL : owner);
    Py_XDECREF(vector);
    return (PyObject *)frozen;
}

static PyObject *encode_function(PyObject *module, PyObject *args) {
    PyObject *strings, *owner;
    return PyArg_ParseTuple(args, "OO", &strings, &owner) ? freeze(encode(strings, owner), owner)
                                                          : NULL;
}

static PyObject *gather_function(PyObject *module, PyObject *args) {
    selection strings;
    PyObject *owner;
    if (!PyArg_ParseTuple(args, "O&O", parse_selection, &strings, &owner))
        return NULL;
    return freeze(gather(&strings, owner), owner);
}

static PyObject *decode_function(PyObject *module, PyObject *value) {
    selection strings;
    return parse_selection(value, &strings) ? decode(&strings) : NULL;
}

static PyObject *string_at(PyObject *module, PyObject *args) {
    ndpy_array *vector;
    long long count;
    PyObject *key;
    if (!PyArg_ParseTuple(args, "O!LO", &ndpy_ArrayType, &vector, &count, &key))
        return NULL;
    int64_t index = PyNumber_AsSsize_t(key, PyExc_IndexError);
    if ((index == -1 && PyErr_Occurred()) || ndpy_normalize_index(&index, count, 0) < 0 ||
        ndpy_array_check_open(vector) < 0)
        return NULL;
    /* No operation ever writes to such a vector, so there is nothing to wait for. */
    const nd_storage *storage = vector->view.storage;
    if (!storage->host || count >= storage->nbytes / OFFSET_BYTES)
        return PyErr_Format(PyExc_ValueError, "the array does not hold %lld strings", count);
    selection strings = select_all(storage->host, storage->nbytes, count);
    return decode_one(&strings, index);
}

static PyObject *equal_function(PyObject *module, PyObject *args) {
    selection a, b;
    if (!PyArg_ParseTuple(args, "O&O&", parse_selection, &a, parse_selection, &b))
        return NULL;
    npy_intp count = a.count;
    if (b.count == 1)
        b.steps[0] = b.steps[1] = 0;
    else if (b.count != count)
        return PyErr_Format(PyExc_ValueError, "expected as many strings, or one");
    PyObject *result = PyArray_SimpleNew(1, &count, NPY_BOOL);
    for (npy_intp i = 0; result && i < count; i++) {
        piece left, right;
        if (find_piece(&a, i, &left) < 0 || find_piece(&b, i, &right) < 0)
            Py_CLEAR(result);
        else
            PyArray_BYTES((PyArrayObject *)result)[i] =
                left.bytes == right.bytes && memcmp(left.start, right.start, left.bytes) == 0 ? 1
                                                                                              : 0;
    }
    return result;
}

static PyObject *register_type(PyObject *module, PyObject *type) {
    Py_XSETREF(string_array_type, Py_NewRef(type));
    return Py_NewRef(type);
}

static bool names_text_dtype(PyObject *dtype) {
    PyArray_Descr *descr;
    if (!PyArray_DescrConverter(dtype, &descr)) {
        PyErr_Clear(); /* the caller meets the error again */
        return false;
    }
    bool is_text = ndpy_is_text_dtype(descr);
    Py_DECREF(descr);
    return is_text;
}

static bool holds_text(PyArrayObject *array) {
    if (PyArray_TYPE(array) != NPY_OBJECT || PyArray_SIZE(array) == 0)
        return ndpy_is_text_dtype(PyArray_DESCR(array));
    PyObject *first;
    memcpy(&first, PyArray_DATA(array), sizeof(PyObject *));
    return first && PyUnicode_Check(first);
}

/* The first element decides, so that numbers pay next to nothing for the question. */
bool ndpy_means_strings(PyObject *object, PyObject *dtype) {
    if (dtype)
        return names_text_dtype(dtype);
    for (int depth = 0; PyList_Check(object) || PyTuple_Check(object); depth++) {
        if (depth == ND_MAX_RANK || PySequence_Fast_GET_SIZE(object) == 0)
            return false;
        object = PySequence_Fast_GET_ITEM(object, 0);
    }
    if (ndpy_is_array(object) || PyFloat_CheckExact(object) || PyLong_CheckExact(object))
        return false;
    if (PyArray_Check(object))
        return holds_text((PyArrayObject *)object);
    return PyUnicode_Check(object) || (PyObject *)Py_TYPE(object) == string_array_type;
}

PyObject *ndpy_make_strings(PyObject *self, PyObject *const *values, PyObject *copy) {
    if (PyArray_Check(values[0]) && ndpy_check_importable((PyArrayObject *)values[0]) < 0)
        return NULL;
    PyObject *call[] = {values[0], values[1], values[2], copy, PyModule_Check(self) ? NULL : self};
    for (int i = 0; i < ND_COUNT(call); i++)
        call[i] = call[i] ? call[i] : Py_None;
    return ndpy_call_python("ndres._strings", "make", call, ND_COUNT(call), NULL);
}

static PyMethodDef buffer_methods[] = {
    NDPY_CLASS_METHOD("from_strings", from_strings,
                      "from_strings($type, /, strings, *, manager=None)\n--\n\n"
                      "A buffer of uint8 on `cpu`: n + 1 int64 offsets, then the n strings as "
                      "UTF-8."),
    {"to_strings", to_strings, METH_NOARGS,
     "to_strings($self, /)\n--\n\nThe list of strings in a buffer that is laid out as by "
     "from_strings."},
    {0},
};

static PyMethodDef functions[] = {
    {"_encode_strings", encode_function, METH_VARARGS,
     "_encode_strings(strings, owner): their read-only vector, owned as a result of `owner`"},
    {"_gather_strings", gather_function, METH_VARARGS,
     "_gather_strings(selection, owner): likewise"},
    {"_decode_strings", decode_function, METH_O, "_decode_strings(selection): a list"},
    {"_string_at", string_at, METH_VARARGS, "_string_at(vector, count, index): one of its strings"},
    {"_equal_strings", equal_function, METH_VARARGS,
     "_equal_strings(selection, as many or one): a NumPy vector of bool"},
    {"_register_strings", register_type, METH_O, "_register_strings(type): names StringArray"},
    {0},
};

int ndpy_strings_init(PyObject *module) {
    if (ndpy_add_methods(&ndpy_BufferType, buffer_methods) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
