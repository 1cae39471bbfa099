/* Small helpers that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ND_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t nd_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t nd_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t nd_abs(int64_t a) {
    return a < 0 ? -a : a;
}

static inline int64_t nd_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

/* Folds one word into a running hash. For tables, where a collision costs only time. */
static inline uint64_t nd_hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}
