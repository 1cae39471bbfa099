/* Short multinomial rows and permutations on the host, where recording the operations that
 * _choosing.py composes would take many times as long as the work. They give the very numbers that
 * those do, and answer None to whatever they leave to them, errors included. */
#include "python/random.h"

#define MOST_OUTCOMES 1024
#define LONGEST_ORDER 65536

static void draw_bits(ndpy_random *self, const nd_backend *host, int64_t count, int64_t *out) {
    nd_input place[ND_MAX_ARITY];
    ndpy_random_claim(self, ND_DRAW_BITS, sizeof *out, count, place);
    const void *inputs[] = {&place[0].scalar, &place[1].scalar, &place[2].scalar};
    host->draw(ND_DRAW_BITS, ND_INT64, count, inputs, 0, out);
}

static ndpy_array *new_vector(nd_device *device, int64_t length, PyObject *owner) {
    ndpy_array *vector = ndpy_array_new(device, ND_INT64, 1, &length, NULL, owner);
    return vector ? ndpy_array_if_ok(vector, nd_storage_allocate(vector->view.storage)) : NULL;
}

/* Sets the chance of each outcome but the first, given that it or the one that it is folded onto
 * comes up. `shares` has room for twice as many. False if the chances are not valid. */
static bool fold_chances(int64_t outcomes, const double *chances, double *shares) {
    double *masses = shares + outcomes;
    double rest = 1;
    for (int64_t i = 0; i < outcomes; i++) {
        if (!(chances[i] >= 0 && chances[i] <= 1) || rest < -1e-12)
            return false;
        masses[i] = i + 1 < outcomes ? chances[i] : rest > 0 ? rest : 0;
        rest -= chances[i];
    }
    for (int64_t end = outcomes, start; end > 1; end = start) {
        start = (end + 1) / 2;
        for (int64_t i = start; i < end; i++) {
            masses[i - start] += masses[i];
            shares[i] = masses[i] > 0 ? masses[i] / masses[i - start] : 0;
        }
    }
    return true;
}

/* Shares counts[0] out among the first `end` outcomes. */
static void unfold_counts(ndpy_random *self, const nd_backend *host, int64_t end,
                          const double *shares, int64_t *counts) {
    int64_t start = (end + 1) / 2;
    if (start == end)
        return;
    unfold_counts(self, host, start, shares, counts);
    int64_t *moved = counts + start;
    draw_bits(self, host, end - start, moved);
    host->draw(ND_DRAW_BINOMIAL, ND_INT64, end - start,
               (const void *[]){moved, counts, shares + start}, 0, moved);
    for (int64_t i = 0; i < end - start; i++)
        counts[i] -= moved[i];
}

PyObject *ndpy_random_count_outcomes(PyObject *object, PyObject *args) {
    ndpy_random *self = (ndpy_random *)object;
    PyObject *trials, *given, *owner;
    if (!PyArg_ParseTuple(args, "OO", &trials, &given))
        return NULL;
    nd_device *device = ndpy_random_device(self, &given, 1, &owner);
    if (!device)
        return NULL;
    int overflow;
    int64_t count = PyLong_Check(trials) ? PyLong_AsLongLongAndOverflow(trials, &overflow) : -1;
    if (!device->is_host || count < 0 || !PyArray_CheckExact(given))
        Py_RETURN_NONE;
    PyArrayObject *chances = (PyArrayObject *)given;
    int64_t outcomes = PyArray_SIZE(chances);
    if (PyArray_NDIM(chances) != 1 || PyArray_TYPE(chances) != NPY_DOUBLE ||
        !PyArray_ISCARRAY_RO(chances) || outcomes < 1 || outcomes > MOST_OUTCOMES)
        Py_RETURN_NONE;
    double shares[2 * MOST_OUTCOMES];
    if (!fold_chances(outcomes, PyArray_DATA(chances), shares))
        Py_RETURN_NONE;
    ndpy_array *row = new_vector(device, outcomes, owner);
    if (!row)
        return NULL;
    int64_t *counts = (int64_t *)row->view.storage->host;
    counts[0] = count;
    unfold_counts(self, device->backend, outcomes, shares, counts);
    return (PyObject *)row;
}

static int64_t bucket_of(int64_t key, int64_t buckets) {
    return ((key >> 32) - INT32_MIN) * buckets >> 32;
}

/* The keys are uniform, so once they are in buckets few are out of order. `starts` is zeros. */
static void sort_uniform(int64_t length, const int64_t *keys, int64_t buckets, int32_t *starts,
                         int64_t *order) {
    for (int64_t i = 0; i < length; i++)
        starts[bucket_of(keys[i], buckets) + 1]++;
    for (int64_t i = 1; i < buckets; i++)
        starts[i] += starts[i - 1];
    for (int64_t i = 0; i < length; i++)
        order[starts[bucket_of(keys[i], buckets)]++] = i;
    for (int64_t i = 1; i < length; i++) {
        int64_t moving = order[i];
        int64_t place = i;
        for (; place > 0 && keys[order[place - 1]] > keys[moving]; place--)
            order[place] = order[place - 1];
        order[place] = moving;
    }
}

PyObject *ndpy_random_short_order(PyObject *object, PyObject *args) {
    ndpy_random *self = (ndpy_random *)object;
    long long length;
    PyObject *like, *owner;
    if (!PyArg_ParseTuple(args, "LO", &length, &like))
        return NULL;
    nd_device *device = ndpy_random_device(self, &like, 1, &owner);
    if (!device)
        return NULL;
    if (!device->is_host || length < 1 || length > LONGEST_ORDER)
        Py_RETURN_NONE;
    int64_t buckets = 3 * length;
    int64_t *keys = PyMem_Calloc(1, length * sizeof *keys + (buckets + 1) * sizeof(int32_t));
    if (!keys)
        return PyErr_NoMemory();
    ndpy_array *order = new_vector(device, length, owner);
    if (order) {
        draw_bits(self, device->backend, length, keys);
        sort_uniform(length, keys, buckets, (int32_t *)(keys + length),
                     (int64_t *)order->view.storage->host);
        nd_view_note_range(&order->view, 0, length - 1);
    }
    PyMem_Free(keys);
    return (PyObject *)order;
}
