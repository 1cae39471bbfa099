/* The loops for AVX2. FMA stays off, so that nothing can be contracted. */
#include "cpu/loops/prelude.h"

#ifdef __x86_64__

#define INSTANCE nd_loops_avx2
#define INSTANCE_NAME "avx2"
#define VECTOR_BYTES 32

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#include "cpu/loops/instance.inc"
#pragma clang attribute pop
#else
#pragma GCC target("avx2")
#include "cpu/loops/instance.inc"
#endif

#endif
