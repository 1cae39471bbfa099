/* The state of a random generator, for the files that draw from it. */
#pragma once

#include "python/operations.h"

typedef struct {
    ndpy_resource resource;
    unsigned long long key, stream, position, children;
    nd_device *device; /* NULL stands for the current one */
} ndpy_random;

/* The device and the owner of a draw with these operands, of which NULLs are skipped. Raises if the
 * generator is closed. */
nd_device *ndpy_random_device(ndpy_random *self, PyObject *const *operands, int count,
                              PyObject **owner);

/* Sets the inputs of a source, for `count` elements of `size` bytes that nobody else will get. */
void ndpy_random_claim(ndpy_random *self, nd_draw draw, int size, int64_t count, nd_input *inputs);

/* Makes the bits that a claim has set `source` to, at once. Needs no GIL. */
void ndpy_random_bits(const nd_backend *host, const nd_input *source, int64_t count, int64_t *out);

/* A vector of int64 on the host that has its memory. */
ndpy_array *ndpy_random_vector(int64_t length, PyObject *owner);

/* The methods of random_counts.c and random_orders.c. */
PyObject *ndpy_random_count_outcomes(PyObject *self, PyObject *args);
PyObject *ndpy_random_deal(PyObject *self, NDPY_PARAMETERS);
