/* What the templates in this folder share. Included before an instruction set is switched on. */
#pragma once

#include <string.h>
#include <tgmath.h>

#include "cpu/loops.h"
#include "model/half.h"

#define PASTE(a, b) a##_##b
#define JOIN(a, b) PASTE(a, b)

/* For functions that are specialised by their constant arguments. */
#define INLINE static inline __attribute__((always_inline))

/* Before a loop whose output is one of its inputs or overlaps none: no check is needed. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#pragma clang diagnostic ignored "-Wunused-function"
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Picks lanes from two vectors. `Indices` is a vector type of integers as wide as those lanes. */
#ifdef __clang__
#define SHUFFLE_TWO(Indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE_TWO(Indices, a, b, ...) __builtin_shuffle(a, b, (Indices){__VA_ARGS__})
#endif

/* The dialect of ops.def. A template defines T, R and TYPE, which names the instance. */
#define F(name) PASTE_TYPE(name##_, TYPE)
#define PASTE_TYPE(name, type) PASTE_EXPANDED(name, type)
#define PASTE_EXPANDED(name, type) name##type
#define FUNCTION static inline
#define K(x) ((T)(x))
#define RK(x) ((R)(x))
#define ANY(truth) (truth)
#define TRUTH(a) (a)
#define NEVER 0
#define ALWAYS 1
#define WRAP(a, op, b) ((T)((uint64_t)(a)op(uint64_t)(b)))
#define RE(a) __real__(a)
#define IM(a) __imag__(a)
#define CX(re, im) __builtin_complex((R)(re), (R)(im))
#define CLIB(f) f

/* The signed integer type that is as wide as T. */
#define SIGNED_BITS PASTE_TYPE(PASTE_TYPE(int, BITS), _t)

/* Values of KIND, which picks a column of ops.def. */
#define BOOL_KIND 1
#define INTEGER_KIND 2
#define FLOAT_KIND 3
#define COMPLEX_KIND 4
