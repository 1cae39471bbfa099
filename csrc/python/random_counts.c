/* One short multinomial row on the host, where recording the operations that _choosing.py composes
 * would take many times as long as the work. It has the very numbers that those give, and the
 * answer is None to whatever is left to them, errors included. */
#include "python/random.h"

#define MOST_OUTCOMES 1024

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
    nd_input source[ND_MAX_ARITY];
    ndpy_random_claim(self, ND_DRAW_BITS, sizeof *moved, end - start, source);
    ndpy_random_bits(host, source, end - start, moved);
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
    ndpy_array *row = ndpy_random_vector(outcomes, owner);
    if (!row)
        return NULL;
    int64_t *counts = (int64_t *)row->view.storage->host;
    counts[0] = count;
    unfold_counts(self, device->backend, outcomes, shares, counts);
    return (PyObject *)row;
}
