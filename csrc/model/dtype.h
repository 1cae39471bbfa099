/* The fifteen element types, and NumPy 2's rules for mixing them. */
#pragma once

#include "base/util.h"

typedef enum {
    ND_BOOL,
    ND_INT8,
    ND_INT16,
    ND_INT32,
    ND_INT64,
    ND_UINT8,
    ND_UINT16,
    ND_UINT32,
    ND_UINT64,
    ND_FLOAT16,
    ND_BFLOAT16,
    ND_FLOAT32,
    ND_FLOAT64,
    ND_COMPLEX64,
    ND_COMPLEX128,
    ND_DTYPE_COUNT,
    ND_NO_DTYPE = ND_DTYPE_COUNT,
} nd_dtype;

/* In the order in which NumPy's "same_kind" casting may go up. */
typedef enum {
    ND_KIND_BOOL,
    ND_KIND_UNSIGNED,
    ND_KIND_SIGNED,
    ND_KIND_FLOAT,
    ND_KIND_COMPLEX,
} nd_kind;

typedef struct {
    const char *name;
    int size;
    nd_kind kind;
} nd_dtype_info;

extern const nd_dtype_info nd_dtypes[ND_DTYPE_COUNT];

/* One element of any dtype, in that dtype's own representation. */
typedef union {
    unsigned char bytes[16];
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16; /* also the bits of float16 and bfloat16 */
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
    float c64[2];
    double c128[2];
} nd_scalar;

static inline int nd_dtype_size(nd_dtype dtype) {
    return nd_dtypes[dtype].size;
}

static inline nd_kind nd_dtype_kind(nd_dtype dtype) {
    return nd_dtypes[dtype].kind;
}

static inline bool nd_dtype_is_integer(nd_dtype dtype) {
    return dtype >= ND_INT8 && dtype <= ND_UINT64;
}

static inline bool nd_dtype_is_inexact(nd_dtype dtype) {
    return dtype >= ND_FLOAT16;
}

static inline bool nd_dtype_is_half(nd_dtype dtype) {
    return dtype == ND_FLOAT16 || dtype == ND_BFLOAT16;
}

static inline bool nd_dtype_is_complex(nd_dtype dtype) {
    return dtype == ND_COMPLEX64 || dtype == ND_COMPLEX128;
}

static inline bool nd_dtype_is_double(nd_dtype dtype) {
    return dtype == ND_FLOAT64 || dtype == ND_COMPLEX128;
}

/* The dtype of a complex number's parts; any other dtype is its own. */
static inline nd_dtype nd_dtype_real(nd_dtype dtype) {
    return dtype == ND_COMPLEX64 ? ND_FLOAT32 : dtype == ND_COMPLEX128 ? ND_FLOAT64 : dtype;
}

/* float32 for float64 and complex64 for complex128; any other dtype is its own. */
static inline nd_dtype nd_dtype_single(nd_dtype dtype) {
    return dtype == ND_FLOAT64 ? ND_FLOAT32 : dtype == ND_COMPLEX128 ? ND_COMPLEX64 : dtype;
}

/* The dtype that arithmetic on `dtype` is carried out in: float32 for the half types. */
static inline nd_dtype nd_dtype_widened(nd_dtype dtype) {
    return nd_dtype_is_half(dtype) ? ND_FLOAT32 : dtype;
}

/* The smallest dtype that both cast to safely. */
nd_dtype nd_dtype_promote(nd_dtype a, nd_dtype b);

/* Promotes with a Python scalar, given as its default dtype, of which only the kind counts. */
nd_dtype nd_dtype_promote_weak(nd_dtype strong, nd_dtype weak);

static inline bool nd_dtype_casts_same_kind(nd_dtype from, nd_dtype to) {
    return nd_dtype_kind(from) <= nd_dtype_kind(to);
}
