/* One whole set of loops, for the instruction set that the including file has switched on. */
// clang-format off

#include "cpu/loops/stream.inc"

#define SIZE 1
#include "cpu/loops/move.inc"
#define SIZE 2
#include "cpu/loops/move.inc"
#define SIZE 4
#include "cpu/loops/move.inc"
#define SIZE 8
#include "cpu/loops/move.inc"
#define SIZE 16
#include "cpu/loops/move.inc"

#define TYPE boolean
#define DTYPE ND_BOOL
#define T uint8_t
#define KIND BOOL_KIND
#include "cpu/loops/typed.inc"

#define TYPE int8
#define DTYPE ND_INT8
#define T int8_t
#define BITS 8
#define SIGNED 1
#define KIND INTEGER_KIND
#include "cpu/loops/typed.inc"

#define TYPE int16
#define DTYPE ND_INT16
#define T int16_t
#define BITS 16
#define SIGNED 1
#define KIND INTEGER_KIND
#include "cpu/loops/typed.inc"

#define TYPE int32
#define DTYPE ND_INT32
#define T int32_t
#define BITS 32
#define SIGNED 1
#define KIND INTEGER_KIND
#include "cpu/loops/typed.inc"

#define TYPE int64
#define DTYPE ND_INT64
#define T int64_t
#define BITS 64
#define SIGNED 1
#define KIND INTEGER_KIND
#include "cpu/loops/typed.inc"

#define TYPE uint8
#define DTYPE ND_UINT8
#define T uint8_t
#define BITS 8
#define SIGNED 0
#define KIND INTEGER_KIND
#include "cpu/loops/typed.inc"

#define TYPE uint16
#define DTYPE ND_UINT16
#define T uint16_t
#define BITS 16
#define SIGNED 0
#define KIND INTEGER_KIND
#include "cpu/loops/typed.inc"

#define TYPE uint32
#define DTYPE ND_UINT32
#define T uint32_t
#define BITS 32
#define SIGNED 0
#define KIND INTEGER_KIND
#include "cpu/loops/typed.inc"

#define TYPE uint64
#define DTYPE ND_UINT64
#define T uint64_t
#define BITS 64
#define SIGNED 0
#define KIND INTEGER_KIND
#include "cpu/loops/typed.inc"

#define TYPE float32
#define DTYPE ND_FLOAT32
#define T float
#define BITS 32
#define KIND FLOAT_KIND
#include "cpu/loops/typed.inc"

#define TYPE float64
#define DTYPE ND_FLOAT64
#define T double
#define BITS 64
#define KIND FLOAT_KIND
#include "cpu/loops/typed.inc"

/* Where there is FMA, GCC contracts complex products in spite of -ffp-contract=off. */
#if VECTOR_BYTES < 64
#define TYPE complex64
#define DTYPE ND_COMPLEX64
#define T float _Complex
#define R float
#define KIND COMPLEX_KIND
#include "cpu/loops/typed.inc"

#define TYPE complex128
#define DTYPE ND_COMPLEX128
#define T double _Complex
#define R double
#define KIND COMPLEX_KIND
#include "cpu/loops/typed.inc"
#endif

#define TYPE float16
#define T uint16_t
#define WIDEN nd_float16_to_float
#include "cpu/loops/cast.inc"
#undef TYPE
#undef T

#define TYPE bfloat16
#define T uint16_t
#define WIDEN nd_bfloat16_to_float
#include "cpu/loops/cast.inc"
#undef TYPE
#undef T

#define TABLES(dtype, type) .typed[dtype] = &loops_##type, .cast[dtype] = casts_##type

const nd_loops INSTANCE = {
    .name = INSTANCE_NAME,
    .routine_bytes = ROUTINE_BYTES,
    .long_chain_bytes = LONG_CHAIN * VECTOR_BYTES,
    .vector_bytes = VECTOR_BYTES,
    .move = {&moves_1, &moves_2, &moves_4, &moves_8, &moves_16},
    .stream = stream,
    .cast[ND_FLOAT16] = casts_float16,
    .cast[ND_BFLOAT16] = casts_bfloat16,
    TABLES(ND_BOOL, boolean),
    TABLES(ND_INT8, int8),
    TABLES(ND_INT16, int16),
    TABLES(ND_INT32, int32),
    TABLES(ND_INT64, int64),
    TABLES(ND_UINT8, uint8),
    TABLES(ND_UINT16, uint16),
    TABLES(ND_UINT32, uint32),
    TABLES(ND_UINT64, uint64),
    TABLES(ND_FLOAT32, float32),
    TABLES(ND_FLOAT64, float64),
#if VECTOR_BYTES < 64
    TABLES(ND_COMPLEX64, complex64),
    TABLES(ND_COMPLEX128, complex128),
#endif
};
