/* The sparse loops for AVX2. They wait for memory, so AVX-512 has none of its own. */
#include "cpu/sparse/index.h"
#include "cpu/sparse/loops.h"

#ifdef __x86_64__

#define INSTANCE nd_sparse_avx2
#define VECTOR_BYTES 32

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#include "cpu/sparse/instance.inc"
#pragma clang attribute pop
#else
#pragma GCC target("avx2")
#include "cpu/sparse/instance.inc"
#endif

#endif
