/* The loops of random draws for AVX-512. */
#include "cpu/loops/draws_prelude.h"

#ifdef __x86_64__

#define INSTANCE nd_draws_avx512
#define VECTOR_BYTES 64

BEGIN_TARGET(AVX512_FEATURES)
#include "cpu/loops/draws.inc"
END_TARGET

#endif
