/* Conversions between the two 16-bit floats and wider ones, rounding to nearest even.
 * Those from and to float have no branches, so loops over them vectorise. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t nd_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float nd_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float nd_float16_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU;
    uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23);
    uint32_t subnormal = nd_float_bits((float)(int32_t)magnitude * 0x1p-24F);
    return nd_float_from_bits((magnitude < 0x400U ? subnormal : normal) | (half & 0x8000U) << 16);
}

static inline uint16_t nd_float16_from_float(float value) {
    uint32_t bits = nd_float_bits(value);
    uint32_t magnitude = bits & 0x7fffffffU;
    uint32_t half = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    /* Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds. */
    uint32_t subnormal = nd_float_bits(nd_float_from_bits(magnitude) + 0.5F) - nd_float_bits(0.5F);
    half = magnitude < (113U << 23) ? subnormal : half;
    half = magnitude >= (143U << 23) ? 0x7c00U : half;
    half = magnitude > 0x7f800000U ? 0x7e00U | (magnitude >> 13 & 0x3ffU) : half;
    return (uint16_t)(half | (bits >> 16 & 0x8000U));
}

/* Rounds to odd: rounding the result again, to a half type, is as good as rounding once. */
static inline float nd_odd_float(double value) {
    float rounded = (float)value;
    uint32_t bits = nd_float_bits(rounded) - (fabs((double)rounded) > fabs(value));
    return nd_float_from_bits(bits | ((double)rounded != value));
}

static inline uint16_t nd_float16_from_double(double value) {
    return nd_float16_from_float(nd_odd_float(value));
}

static inline float nd_bfloat16_to_float(uint16_t half) {
    return nd_float_from_bits((uint32_t)half << 16);
}

static inline uint16_t nd_bfloat16_from_float(float value) {
    uint32_t bits = nd_float_bits(value);
    uint32_t rounded = (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
    return (uint16_t)(isnan(value) ? (bits >> 16 & 0x8000U) | 0x7fc0U : rounded);
}
