/* The loops of random draws for AVX-512. */
#include "cpu/loops/draws_prelude.h"

#ifdef __x86_64__

#define INSTANCE nd_draws_avx512
#define VECTOR_BYTES 64

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512vl,avx512bw,avx512dq"))),        \
                             apply_to = function)
#include "cpu/loops/draws.inc"
#pragma clang attribute pop
#else
#pragma GCC target("avx512f,avx512vl,avx512bw,avx512dq")
#include "cpu/loops/draws.inc"
#endif

#endif
