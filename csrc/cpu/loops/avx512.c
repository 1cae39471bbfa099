/* The loops for AVX-512. */
#include "cpu/loops/prelude.h"

#ifdef __x86_64__

#define INSTANCE nd_loops_avx512
#define INSTANCE_NAME "avx512"
#define VECTOR_BYTES 64
#define HAS_FMA 1

BEGIN_TARGET(AVX512_FEATURES)
#include "cpu/loops/fusing.inc"
#include "cpu/loops/instance.inc"
END_TARGET

#endif
