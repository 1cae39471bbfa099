/* The sparse loops for any processor of the architecture. */
#include "cpu/sparse/index.h"
#include "cpu/sparse/loops.h"

#define INSTANCE nd_sparse_baseline
#define VECTOR_BYTES 16

#include "cpu/sparse/instance.inc"
