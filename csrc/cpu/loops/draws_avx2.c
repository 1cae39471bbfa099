/* The loops of random draws for AVX2. */
#include "cpu/loops/draws_prelude.h"

#ifdef __x86_64__

#define INSTANCE nd_draws_avx2
#define VECTOR_BYTES 32

BEGIN_TARGET("avx2")
#include "cpu/loops/draws.inc"
END_TARGET

#endif
