/* The loops for any processor of the architecture. */
#include "cpu/loops/prelude.h"

#define INSTANCE nd_loops_baseline
#define INSTANCE_NAME "baseline"
#define VECTOR_BYTES 16

#include "cpu/loops/instance.inc"
