/* The dialect of scalar_sources.inc on the compiler's vectors, as far as it is the same for every
 * instruction set. Included before one is switched on. */
#pragma once

#include "cpu/draws.h"
#include "cpu/loops/prelude.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Interleaves the long series of independent vectors, which makes normal numbers half again as
 * fast. Older compilers forget the command line here, so the flag that results need is repeated. */
#ifndef __clang__
#pragma GCC optimize("schedule-insns", "fp-contract=off")
#endif

#undef FUNCTION
#undef K
#undef ANY

#define FUNCTION INLINE __attribute__((unused))
#define T F(reals)
#define MASK F(truths)
#define UNSIGNED F(naturals)
#define UNSIGNED_BITS PASTE_TYPE(PASTE_TYPE(uint, BITS), _t)
#define WIDE wide
#define K(x) ((R)(x) - (T){0})
#define WIDE_K(x) ((uint64_t)(x) + (wide){0})
#define AS(type, a) ((type)(a))
#define AS_SIGNED(a) ((signed_wide)(a))
#define ANY(truth) any_lane((wide)(truth))
#define SELECT(truth, a, b) ((__typeof__((a) + (b)))choose((wide)(truth), (wide)(a), (wide)(b)))
#define PRODUCT(a, b) low_product(a, b)
#define TO_REAL(a) __builtin_convertvector(a, T)
#define TO_WIDE(a) ((wide) __builtin_convertvector(a, signed_wide))
#define NARROW(a) (a) /* samplers work in float64 */
#define SQRT(a) F(roots)(a)
#define FLOOR(a) floors(a)
#define UNROLLED _Pragma("GCC unroll 16")
