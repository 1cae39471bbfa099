/* The loops for any processor of the architecture. */
#include "cpu/loops/prelude.h"

#define INSTANCE nd_loops_baseline
#define INSTANCE_NAME "baseline"
#define VECTOR_BYTES 16

#ifdef __FP_FAST_FMA
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

#include "cpu/loops/fusing.inc"
#include "cpu/loops/instance.inc"
