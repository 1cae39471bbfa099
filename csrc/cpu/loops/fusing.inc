/* The loops that use multiply-add where the including file says HAS_FMA. They come before
 * instance.inc, whose loops must not be able to use it. */

#define TYPE float32
#define T float
#define BITS 32
#include "cpu/loops/exponential.inc"

#define TYPE float64
#define T double
#define BITS 64
#include "cpu/loops/exponential.inc"
