/* The loops for AVX-512. */
#include "cpu/loops/prelude.h"

#ifdef __x86_64__

#define INSTANCE nd_loops_avx512
#define INSTANCE_NAME "avx512"
#define VECTOR_BYTES 64

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512vl,avx512bw,avx512dq"))),        \
                             apply_to = function)
#include "cpu/loops/instance.inc"
#pragma clang attribute pop
#else
#pragma GCC target("avx512f,avx512vl,avx512bw,avx512dq")
#include "cpu/loops/instance.inc"
#endif

#endif
