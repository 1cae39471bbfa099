/* The loops for any processor of the architecture. */
#include "cpu/loops/prelude.h"

#define INSTANCE nd_loops_baseline
#define INSTANCE_NAME "baseline"
#define VECTOR_BYTES 16
#ifdef __aarch64__
#define VECTOR_ABI "_ZGVnN"
#else
#define VECTOR_ABI "_ZGVbN"
#endif

#include "cpu/loops/instance.inc"
