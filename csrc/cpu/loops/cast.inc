/* F(casts): the loops from T to each dtype. A half type defines WIDEN, which gives its float. */

#ifndef EACH_CAST

#define IS_REAL(x) _Generic((x), float : true, double : true, default : false)

/* C leaves a float outside the integer's range undefined. These give what NumPy's loops do on x86,
 * where conversions are signed and of 32 or 64 bits, in vectorised and scalar code alike. */
#define BY_INT32(x) (IS_REAL(x) ? (int32_t)(x) : (int32_t)(int64_t)(x))
#ifdef __x86_64__
#define TO_UINT32(x) (int64_t)(x)
#define TO_UINT64(x)                                                                               \
    (IS_REAL(x) && (x) >= 0x1p63F ? (int64_t)((x)-0x1p63F) ^ INT64_MIN : (int64_t)(x))
#else
#define TO_UINT32(x) (x)
#define TO_UINT64(x) (x)
#endif

#define TO_FLOAT16(x)                                                                              \
    _Generic((x), double : nd_float16_from_double, default : nd_float16_from_float)(x)

/* Only the last rounding must count, so any before it is to odd. */
INLINE float odd_float_from_unsigned(uint64_t value) {
    uint64_t shortened = (value | ((value & 2047) + 2047)) & ~(uint64_t)2047;
    return nd_odd_float((double)(value >> 53 ? shortened : value));
}

/* Before AVX-512, x86 converts 64-bit integers one at a time. Each half fits in the fraction of a
 * double, and their sum rounds once. */
INLINE double double_from_signed(int64_t value) {
#if defined(__x86_64__) && VECTOR_BYTES < 64
    union {
        uint64_t bits;
        double value;
    } low = {(uint32_t)value | 0x4330000000000000U},
      high = {((uint64_t)value >> 32) ^ 0x4530000080000000U};
    return (high.value - (0x1p84 + 0x1p63 + 0x1p52)) + low.value;
#else
    return (double)value;
#endif
}

#define TO_FLOAT64(x) _Generic((x), int64_t : double_from_signed((int64_t)(x)), default : (x))

INLINE float odd_float_from_signed(int64_t value) {
    return value < 0 ? -odd_float_from_unsigned(-(uint64_t)value) : odd_float_from_unsigned(value);
}

INLINE float exact_float(float value) {
    return value;
}

// clang-format off
#define TO_BFLOAT16(x)                                                                             \
    nd_bfloat16_from_float(_Generic((x), int32_t: nd_odd_float, uint32_t: nd_odd_float,            \
        int64_t: odd_float_from_signed, uint64_t: odd_float_from_unsigned, double: nd_odd_float,   \
        default: exact_float)(x))
// clang-format on

/* In the order of nd_dtype: name, type, and the value for the parts `re` and `im`. */
#define EACH_CAST(CAST)                                                                            \
    CAST(boolean, uint8_t, (re != 0) | (im != 0))                                                  \
    CAST(int8, int8_t, BY_INT32(re))                                                               \
    CAST(int16, int16_t, BY_INT32(re))                                                             \
    CAST(int32, int32_t, re)                                                                       \
    CAST(int64, int64_t, re)                                                                       \
    CAST(uint8, uint8_t, BY_INT32(re))                                                             \
    CAST(uint16, uint16_t, BY_INT32(re))                                                           \
    CAST(uint32, uint32_t, TO_UINT32(re))                                                          \
    CAST(uint64, uint64_t, TO_UINT64(re))                                                          \
    CAST(float16, uint16_t, TO_FLOAT16(re))                                                        \
    CAST(bfloat16, uint16_t, TO_BFLOAT16(re))                                                      \
    CAST(float32, float, re)                                                                       \
    CAST(float64, double, TO_FLOAT64(re))                                                          \
    CAST(complex64, float _Complex, __builtin_complex((float)re, (float)im))                       \
    CAST(complex128, double _Complex, __builtin_complex((double)re, (double)im))

#define DEFINE_CAST(name, To, value)                                                               \
    static void F(name##_from)(int64_t count, void *out, const void *a, const void *b,             \
                               const void *c, unsigned uniform) {                                  \
        INDEPENDENT                                                                                \
        for (int64_t i = 0; i < count; i++) {                                                      \
            __auto_type from = WIDEN(((const T *)a)[i]);                                           \
            __attribute__((unused)) __typeof__(RE(from)) re = RE(from), im = IM(from);             \
            ((To *)out)[i] = value;                                                                \
        }                                                                                          \
    }

#define CAST_ENTRY(name, To, value) F(name##_from),

#endif

#ifndef WIDEN
#define WIDEN
#endif

EACH_CAST(DEFINE_CAST)

static nd_map_loop *const F(casts)[ND_DTYPE_COUNT] = {EACH_CAST(CAST_ENTRY)};

#undef WIDEN
