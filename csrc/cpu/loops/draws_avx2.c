/* The loops of random draws for AVX2. */
#include "cpu/loops/draws_prelude.h"

#ifdef __x86_64__

#define INSTANCE nd_draws_avx2
#define VECTOR_BYTES 32

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#include "cpu/loops/draws.inc"
#pragma clang attribute pop
#else
#pragma GCC target("avx2")
#include "cpu/loops/draws.inc"
#endif

#endif
