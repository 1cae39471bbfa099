#include "model/scalar.h"

#include "model/half.h"

nd_scalar nd_scalar_from_integer(nd_dtype dtype, int64_t value) {
    if (!nd_dtype_is_integer(dtype))
        return nd_scalar_from_double(dtype, (double)value);
    nd_scalar result = {{0}};
    switch (nd_dtype_size(dtype)) {
    case 1:
        result.u8 = (uint8_t)value;
        break;
    case 2:
        result.u16 = (uint16_t)value;
        break;
    case 4:
        result.u32 = (uint32_t)value;
        break;
    default:
        result.i64 = value;
    }
    return result;
}

nd_scalar nd_scalar_from_complex(nd_dtype dtype, double real, double imaginary) {
    nd_scalar result = {{0}};
    switch (dtype) {
    case ND_BOOL:
        result.u8 = real != 0 || imaginary != 0;
        break;
    case ND_FLOAT16:
        result.u16 = nd_float16_from_double(real);
        break;
    case ND_BFLOAT16:
        result.u16 = nd_bfloat16_from_float(nd_odd_float(real));
        break;
    case ND_FLOAT32:
        result.f32 = (float)real;
        break;
    case ND_COMPLEX64:
        result.c64[0] = (float)real;
        result.c64[1] = (float)imaginary;
        break;
    case ND_COMPLEX128:
        result.c128[0] = real;
        result.c128[1] = imaginary;
        break;
    default:
        result.f64 = real;
    }
    return result;
}

int64_t nd_scalar_to_integer(nd_dtype dtype, nd_scalar value) {
    switch (dtype) {
    case ND_BOOL:
        return value.u8 != 0;
    case ND_INT8:
        return value.i8;
    case ND_INT16:
        return value.i16;
    case ND_INT32:
        return value.i32;
    case ND_UINT8:
        return value.u8;
    case ND_UINT16:
        return value.u16;
    case ND_UINT32:
        return value.u32;
    default:
        return value.i64;
    }
}

double nd_scalar_to_double(nd_dtype dtype, nd_scalar value) {
    switch (nd_dtype_real(dtype)) {
    case ND_FLOAT16:
        return nd_float16_to_float(value.u16);
    case ND_BFLOAT16:
        return nd_bfloat16_to_float(value.u16);
    case ND_FLOAT32:
        return value.f32;
    case ND_FLOAT64:
        return value.f64;
    case ND_UINT64:
        return (double)value.u64;
    default:
        return (double)nd_scalar_to_integer(dtype, value);
    }
}

uint64_t nd_integer_highest(nd_dtype dtype) {
    if (dtype == ND_BOOL)
        return 1;
    int bits = 8 * nd_dtype_size(dtype) - (nd_dtype_kind(dtype) == ND_KIND_SIGNED);
    return UINT64_MAX >> (64 - bits);
}

int64_t nd_integer_lowest(nd_dtype dtype) {
    return nd_dtype_kind(dtype) == ND_KIND_SIGNED ? -(int64_t)nd_integer_highest(dtype) - 1 : 0;
}
