/* What the templates in this folder share. Included before an instruction set is switched on. */
#pragma once

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#pragma clang diagnostic ignored "-Wunused-function"
#pragma clang diagnostic ignored "-Wabsolute-value" /* from the unused arms of <tgmath.h> */
#endif

#include <string.h>
#include <tgmath.h>

#include "cpu/loops.h"
#include "cpu/target.h"
#include "model/half.h"

#define PASTE(a, b) a##_##b
#define JOIN(a, b) PASTE(a, b)

/* For functions that are specialised by their constant arguments. */
#define INLINE static inline __attribute__((always_inline))

/* Before a loop whose output is one of its inputs or overlaps none: no check is needed. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Before a loop that would otherwise wait for its own branch, or for one long run of steps. */
#ifdef __clang__
#define TWO_AT_A_TIME
#else
#define TWO_AT_A_TIME _Pragma("GCC unroll 2")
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
#define WRAP(a, op, b) ((T)((WRAPPING)(a)op(WRAPPING)(b)))
#define WRAPPING __typeof__(_Generic((T)0 + 0U, unsigned : 0U, default : (uint64_t)0))
#define RE(a) __real__(a)
#define IM(a) __imag__(a)
#define CX(re, im) __builtin_complex((R)(re), (R)(im))
#define CLIB(f) f

/* The C library's fmod takes a step for each bit of the quotient. Where that is short, its products
 * with two halves of the divisor are exact, and so is what they leave. */
static inline double quick_fmod(double a, double b) {
    double number = fabs(a), divisor = fabs(b);
    double quotient = number / divisor;
    if (!(quotient < 0x1p26 && divisor > 0x1p-900 && divisor < 0x1p900))
        return fmod(a, b);
    uint64_t bits;
    memcpy(&bits, &divisor, sizeof bits);
    bits &= UINT64_MAX << 27;
    double high;
    memcpy(&high, &bits, sizeof high);
    double whole = (int32_t)quotient;
    double rest = (number - whole * high) - whole * (divisor - high);
    return copysign(rest < 0 ? rest + divisor : rest, a);
}

#undef fmod
#define fmod(a, b) ((T)quick_fmod(a, b))

/* The signed integer type that is as wide as T. */
#define SIGNED_BITS PASTE_TYPE(PASTE_TYPE(int, BITS), _t)

/* The width of the libmvec routines to call. Clang passes wider vectors on the stack when only a
 * pragma has switched their instruction set on, and libmvec expects them in registers. */
#ifdef __clang__
#define ROUTINE_BYTES 16
#else
#define ROUTINE_BYTES VECTOR_BYTES
#endif

/* How many vectors the long chain holds: as many as leave a few registers to work in. */
#if defined(__aarch64__)
#define LONG_CHAIN 16
#else
#define LONG_CHAIN (VECTOR_BYTES == 64 ? 16 : 12)
#endif

/* Values of KIND, which picks a column of ops.def. */
#define BOOL_KIND 1
#define INTEGER_KIND 2
#define FLOAT_KIND 3
#define COMPLEX_KIND 4
