/* The loops for AVX2. */
#include "cpu/loops/prelude.h"

#ifdef __x86_64__

#define INSTANCE nd_loops_avx2
#define INSTANCE_NAME "avx2"
#define VECTOR_BYTES 32
#define HAS_FMA 1

BEGIN_TARGET("avx2,fma")
#include "cpu/loops/fusing.inc"
END_TARGET

BEGIN_TARGET("avx2")
#include "cpu/loops/instance.inc"
END_TARGET

#endif
