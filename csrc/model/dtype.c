#include "model/dtype.h"

const nd_dtype_info nd_dtypes[ND_DTYPE_COUNT] = {
    [ND_BOOL] = {"bool", 1, ND_KIND_BOOL},
    [ND_INT8] = {"int8", 1, ND_KIND_SIGNED},
    [ND_INT16] = {"int16", 2, ND_KIND_SIGNED},
    [ND_INT32] = {"int32", 4, ND_KIND_SIGNED},
    [ND_INT64] = {"int64", 8, ND_KIND_SIGNED},
    [ND_UINT8] = {"uint8", 1, ND_KIND_UNSIGNED},
    [ND_UINT16] = {"uint16", 2, ND_KIND_UNSIGNED},
    [ND_UINT32] = {"uint32", 4, ND_KIND_UNSIGNED},
    [ND_UINT64] = {"uint64", 8, ND_KIND_UNSIGNED},
    [ND_FLOAT16] = {"float16", 2, ND_KIND_FLOAT},
    [ND_BFLOAT16] = {"bfloat16", 2, ND_KIND_FLOAT},
    [ND_FLOAT32] = {"float32", 4, ND_KIND_FLOAT},
    [ND_FLOAT64] = {"float64", 8, ND_KIND_FLOAT},
    [ND_COMPLEX64] = {"complex64", 8, ND_KIND_COMPLEX},
    [ND_COMPLEX128] = {"complex128", 16, ND_KIND_COMPLEX},
};

/* Bytes of the narrowest float that NumPy considers able to hold `dtype`, or a part of it. */
static int float_bytes(nd_dtype dtype) {
    int size = nd_dtype_size(nd_dtype_real(dtype));
    return nd_dtype_is_inexact(dtype) ? size : (int)nd_min(2 * (int64_t)size, 8);
}

nd_dtype nd_dtype_promote(nd_dtype a, nd_dtype b) {
    if (a == b)
        return a;
    nd_dtype low = nd_dtype_kind(a) <= nd_dtype_kind(b) ? a : b;
    nd_dtype high = low == a ? b : a;
    if (low == ND_BOOL)
        return high;
    if (nd_dtype_is_half(low) && nd_dtype_is_half(high))
        return ND_FLOAT32;
    if (nd_dtype_is_inexact(high)) {
        int bytes = float_bytes(low);
        if (bytes <= float_bytes(high))
            return high;
        if (nd_dtype_is_complex(high))
            return ND_COMPLEX128;
        return bytes == 4 ? ND_FLOAT32 : ND_FLOAT64;
    }
    if (nd_dtype_size(high) > nd_dtype_size(low))
        return high;
    if (nd_dtype_kind(low) == nd_dtype_kind(high))
        return low;
    return low == ND_UINT64 ? ND_FLOAT64 : (nd_dtype)(ND_INT16 + (low - ND_UINT8));
}

nd_dtype nd_dtype_promote_weak(nd_dtype strong, nd_dtype weak) {
    if (nd_dtype_kind(weak) <= nd_dtype_kind(strong))
        return strong;
    if (nd_dtype_is_integer(weak) && nd_dtype_is_integer(strong))
        return strong;
    if (nd_dtype_kind(strong) == ND_KIND_FLOAT)
        return nd_dtype_promote(strong, ND_COMPLEX64);
    return weak;
}
