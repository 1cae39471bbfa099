/* The sparse loops for AVX2. They wait for memory, so AVX-512 has none of its own. */
#include "cpu/sparse/index.h"
#include "cpu/sparse/loops.h"
#include "cpu/target.h"

#ifdef __x86_64__

#define INSTANCE nd_sparse_avx2
#define VECTOR_BYTES 32

BEGIN_TARGET("avx2")
#include "cpu/sparse/instance.inc"
END_TARGET

#endif
