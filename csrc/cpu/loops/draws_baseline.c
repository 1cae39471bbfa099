/* The loops of random draws for any processor of the architecture. */
#include "cpu/loops/draws_prelude.h"

#define INSTANCE nd_draws_baseline
#define VECTOR_BYTES 16

#include "cpu/loops/draws.inc"
