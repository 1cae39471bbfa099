#include "ocl/values.h"

#include <inttypes.h>
#include <string.h>

const char *nd_ocl_type_name(nd_dtype dtype) {
    static const char *const names[ND_DTYPE_COUNT] = {
        [ND_BOOL] = "uchar",     [ND_INT8] = "char",        [ND_INT16] = "short",
        [ND_INT32] = "int",      [ND_INT64] = "long",       [ND_UINT8] = "uchar",
        [ND_UINT16] = "ushort",  [ND_UINT32] = "uint",      [ND_UINT64] = "ulong",
        [ND_FLOAT16] = "ushort", [ND_BFLOAT16] = "ushort",  [ND_FLOAT32] = "float",
        [ND_FLOAT64] = "double", [ND_COMPLEX64] = "float2", [ND_COMPLEX128] = "double2",
    };
    return names[dtype];
}

const char *nd_code_type(nd_code *code, nd_dtype dtype, int width) {
    if (width == 1)
        return nd_ocl_type_name(dtype);
    return nd_code_phrase(code, "%s%d", nd_ocl_type_name(nd_dtype_real(dtype)),
                          nd_dtype_is_complex(dtype) ? 2 * width : width);
}

const char *nd_code_helper(nd_code *code, nd_helpers file, const char *name, nd_dtype dtype,
                           int width) {
    code->uses[dtype][__builtin_ctz(width)].helpers |= file;
    return nd_code_phrase(code, "%s_%sx%d", name, nd_dtypes[dtype].name, width);
}

nd_value nd_value_constant(nd_code *code, nd_dtype dtype, nd_scalar constant) {
    const char *type = nd_ocl_type_name(dtype);
    uint64_t words[2];
    memcpy(words, &constant, sizeof words);
    const char *bits;
    switch (nd_dtype_size(dtype)) {
    case 1:
        bits = nd_code_phrase(code, "(uchar)%u", constant.u8);
        break;
    case 2:
        bits = nd_code_phrase(code, "(ushort)%u", constant.u16);
        break;
    case 4:
        bits = nd_code_phrase(code, "0x%" PRIx32 "U", constant.u32);
        break;
    case 8:
        bits = nd_code_phrase(code, "0x%" PRIx64 "UL", constant.u64);
        break;
    default:
        bits = nd_code_phrase(code, "(ulong2)(0x%" PRIx64 "UL, 0x%" PRIx64 "UL)", constant.u64,
                              words[1]);
    }
    return (nd_value){nd_code_phrase(code, "as_%s(%s)", type, bits), dtype, 1};
}

nd_value nd_value_lanes(nd_code *code, nd_dtype dtype, int width) {
    const char *list = "0";
    for (int lane = 1; lane < width; lane++)
        list = nd_code_phrase(code, "%s, %d", list, lane);
    const char *type = nd_code_type(code, dtype, width);
    return (nd_value){nd_code_phrase(code, "((%s)(%s))", type, list), dtype, width};
}

static nd_value part_of(nd_code *code, nd_value value, const char *half) {
    return (nd_value){nd_code_phrase(code, "(%s).%s", value.text, half), nd_dtype_real(value.dtype),
                      value.width};
}

static nd_value from_parts(nd_code *code, nd_dtype dtype, nd_value real, nd_value imaginary) {
    const char *type = nd_code_type(code, dtype, real.width);
    return (nd_value){nd_code_phrase(code, "((%s)(%s, %s))", type, real.text, imaginary.text),
                      dtype, real.width};
}

nd_value nd_value_first_lane(nd_code *code, nd_value value) {
    const char *text = nd_dtype_is_complex(value.dtype)
                           ? nd_code_phrase(code, "%s.s0%d", value.text, value.width)
                           : nd_code_phrase(code, "%s.s0", value.text);
    return (nd_value){text, value.dtype, 1};
}

nd_value nd_value_widen(nd_code *code, nd_value value, int width) {
    if (value.width == width)
        return value;
    if (nd_dtype_is_complex(value.dtype))
        return from_parts(code, value.dtype,
                          nd_value_widen(code, part_of(code, value, "lo"), width),
                          nd_value_widen(code, part_of(code, value, "hi"), width));
    const char *type = nd_code_type(code, value.dtype, width);
    return (nd_value){nd_code_phrase(code, "((%s)(%s))", type, value.text), value.dtype, width};
}

nd_value nd_value_apply(nd_code *code, nd_opcode op, const nd_value *arguments) {
    int arity = nd_ops[op].arity;
    nd_dtype dtype = arguments[arity - 1].dtype;
    int width = 1;
    for (int i = 0; i < arity; i++)
        width = (int)nd_max(width, arguments[i].width);
    code->uses[dtype][__builtin_ctz(width)].ops[op] = true;

    const char *list = nd_value_widen(code, arguments[0], width).text;
    for (int i = 1; i < arity; i++)
        list = nd_code_phrase(code, "%s, %s", list, nd_value_widen(code, arguments[i], width).text);
    const char *call = nd_code_phrase(code, "op_%s_%sx%d(%s)", nd_ops[op].name,
                                      nd_dtypes[dtype].name, width, list);
    return (nd_value){call, nd_op_result_dtype(op, dtype), width};
}

/* The functions of draws take and give their integers unsigned. One that has no use for reals is
 * taken from the instance for float32, which every device has. */
nd_value nd_value_draw(nd_code *code, nd_draw draw, nd_dtype result, const nd_value *arguments) {
    const nd_draw_info *info = &nd_draws[draw];
    nd_dtype instance = result == ND_INT64 ? ND_FLOAT32 : result;
    int width = 1;
    for (int i = 0; i < info->arity; i++)
        width = (int)nd_max(width, arguments[i].width);
    const char *list = "";
    for (int i = 0; i < info->arity; i++) {
        nd_dtype dtype = arguments[i].dtype == ND_INT64 ? ND_UINT64 : arguments[i].dtype;
        instance = dtype == ND_UINT64 ? instance : dtype;
        list = nd_code_phrase(code, "%s%sas_%s(%s)", list, i ? ", " : "",
                              nd_code_type(code, dtype, width),
                              nd_value_widen(code, arguments[i], width).text);
    }
    bool is_source = nd_draw_is_source(draw);
    const char *name = nd_code_phrase(code, "%s%s", is_source ? "source_" : "", info->name);
    const char *function = nd_code_helper(
        code, is_source ? ND_HELPERS_SOURCES : ND_HELPERS_SAMPLERS, name, instance, width);
    const char *type = nd_code_type(code, result, width);
    return (nd_value){nd_code_phrase(code, "as_%s(%s(%s))", type, function, list), result, width};
}

/* Calls a function of convert.cl, as instantiated for the dtype `instance`. */
static nd_value convert_by(nd_code *code, const char *name, nd_dtype instance, nd_value value,
                           nd_dtype dtype) {
    const char *function = nd_code_helper(code, ND_HELPERS_CONVERT, name, instance, value.width);
    return (nd_value){nd_code_phrase(code, "%s(%s)", function, value.text), dtype, value.width};
}

static nd_value is_nonzero(nd_code *code, nd_value value) {
    static const nd_scalar zero;
    return ND_APPLY(code, NOT_EQUAL, value, nd_value_constant(code, value.dtype, zero));
}

static nd_value convert(nd_code *code, nd_value value, nd_dtype dtype) {
    const char *text =
        nd_code_phrase(code, "%s_CONVERT(%s, %s)", value.width > 1 ? "VECTOR" : "LIBRARY",
                       nd_code_type(code, dtype, value.width), value.text);
    return (nd_value){text, dtype, value.width};
}

static nd_value cast_complex(nd_code *code, nd_value value, nd_dtype dtype) {
    if (!nd_dtype_is_complex(dtype))
        return nd_value_cast(code, part_of(code, value, "lo"), dtype);
    if (nd_dtype_is_complex(value.dtype))
        return convert(code, value, dtype);
    nd_value real = nd_value_cast(code, value, nd_dtype_real(dtype));
    nd_value zero = nd_value_constant(code, real.dtype, (nd_scalar){0});
    return from_parts(code, dtype, real, nd_value_widen(code, zero, real.width));
}

nd_value nd_value_cast(nd_code *code, nd_value value, nd_dtype dtype) {
    nd_dtype from = value.dtype;
    if (from == dtype)
        return value;
    if (nd_dtype_is_half(from)) {
        const char *name = from == ND_FLOAT16 ? "from_float16" : "from_bfloat16";
        return nd_value_cast(code, convert_by(code, name, ND_FLOAT32, value, ND_FLOAT32), dtype);
    }
    if (dtype == ND_BOOL)
        return is_nonzero(code, value);
    if (nd_dtype_is_complex(from) || nd_dtype_is_complex(dtype))
        return cast_complex(code, value, dtype);
    if (nd_dtype_is_half(dtype)) {
        /* Integers that a float cannot hold are beyond float16 anyway. */
        bool long_integer = nd_dtype_is_integer(from) && nd_dtype_size(from) >= 4;
        if (from == ND_FLOAT64 || (long_integer && dtype == ND_BFLOAT16))
            value = convert_by(code, "to_odd_float", from, value, ND_FLOAT32);
        const char *name = dtype == ND_FLOAT16 ? "to_float16" : "to_bfloat16";
        return convert_by(code, name, ND_FLOAT32, nd_value_cast(code, value, ND_FLOAT32), dtype);
    }
    if (nd_dtype_is_inexact(from) && nd_dtype_is_integer(dtype)) {
        if (dtype == ND_UINT64)
            return convert_by(code, "to_ulong", from, value, dtype);
        value = dtype == ND_INT64 || dtype == ND_UINT32
                    ? convert_by(code, "to_long", from, value, ND_INT64)
                    : convert_by(code, "to_int", from, value, ND_INT32);
        return nd_value_cast(code, value, dtype);
    }
    return convert(code, value, dtype);
}

/* The elements in a vload or vstore. */
static int parts_of(nd_place place) {
    return nd_dtype_is_complex(place.dtype) ? 2 * place.width : place.width;
}

static const char *address_of(nd_code *code, nd_place place) {
    const char *scale = nd_dtype_is_complex(place.dtype) ? "2 * " : "";
    return nd_code_phrase(code, "%s + %s(%s)", place.pointer, scale, place.index);
}

/* Where the real (0) or imaginary (1) parts of complex numbers are. */
static nd_place place_of_part(nd_code *code, nd_place place, int part) {
    place.index = nd_code_phrase(code, "2 * (%s) + %d", place.index, part);
    place.stride = nd_code_phrase(code, "2 * %s", place.stride ? place.stride : "1");
    place.dtype = nd_dtype_real(place.dtype);
    return place;
}

/* Turns `text` from the order of complex numbers in memory to that in a vector, or back. */
static const char *reorder(nd_code *code, const char *text, nd_place place, bool to_memory) {
    if (!nd_dtype_is_complex(place.dtype) || place.width == 1)
        return text;
    char picks[17] = "";
    for (int in_memory = 0; in_memory < 2 * place.width; in_memory++) {
        int in_vector = in_memory % 2 * place.width + in_memory / 2;
        picks[to_memory ? in_memory : in_vector] =
            "0123456789abcdef"[to_memory ? in_vector : in_memory];
    }
    return nd_code_phrase(code, "(%s).s%s", text, picks);
}

nd_value nd_place_load(nd_code *code, nd_place place) {
    nd_value value = {NULL, place.dtype, place.width};
    const char *address = address_of(code, place);
    if (parts_of(place) == 1)
        value.text = nd_code_phrase(code, "*(%s)", address);
    else if (place.width == 1 || !place.stride)
        value.text = reorder(code, nd_code_phrase(code, "LOAD(%d, %s)", parts_of(place), address),
                             place, false);
    else if (nd_dtype_is_complex(place.dtype))
        value = from_parts(code, place.dtype, nd_place_load(code, place_of_part(code, place, 0)),
                           nd_place_load(code, place_of_part(code, place, 1)));
    else
        value.text = nd_code_phrase(
            code, "%s(%s, %s)",
            nd_code_helper(code, ND_HELPERS_ACCESS, "gather", place.dtype, place.width), address,
            place.stride);
    return place.dtype == ND_BOOL ? is_nonzero(code, value) : value;
}

nd_value nd_place_load_displaced(nd_code *code, nd_place place, nd_value displacement) {
    if (displacement.width == 1) {
        place.index = nd_code_phrase(code, "%s + %s", displacement.text, place.index);
        return nd_place_load(code, place);
    }
    if (nd_dtype_is_complex(place.dtype)) {
        displacement.text = nd_code_phrase(code, "2L * (%s)", displacement.text);
        return from_parts(
            code, place.dtype,
            nd_place_load_displaced(code, place_of_part(code, place, 0), displacement),
            nd_place_load_displaced(code, place_of_part(code, place, 1), displacement));
    }
    const char *function = nd_code_helper(code, ND_HELPERS_ACCESS, "gather_displaced", place.dtype,
                                          displacement.width);
    const char *stride = place.width == 1 ? "0" : place.stride ? place.stride : "1";
    nd_value value = {nd_code_phrase(code, "%s(%s, %s, %s)", function, address_of(code, place),
                                     stride, displacement.text),
                      place.dtype, displacement.width};
    return place.dtype == ND_BOOL ? is_nonzero(code, value) : value;
}

void nd_place_store(nd_code *code, nd_place place, nd_value value) {
    const char *address = address_of(code, place);
    value = nd_value_widen(code, value, place.width);
    if (parts_of(place) == 1) {
        nd_code_add(code, "*(%s) = %s;\n", address, value.text);
    } else if (place.width == 1 || !place.stride) {
        nd_code_add(code, "STORE(%d, %s, %s);\n", parts_of(place), address,
                    reorder(code, value.text, place, true));
    } else if (nd_dtype_is_complex(place.dtype)) {
        nd_code_add(code, "{\n%s parts = %s;\n", nd_code_type(code, place.dtype, place.width),
                    value.text);
        value.text = "parts";
        nd_place_store(code, place_of_part(code, place, 0), part_of(code, value, "lo"));
        nd_place_store(code, place_of_part(code, place, 1), part_of(code, value, "hi"));
        nd_code_add(code, "}\n");
    } else {
        nd_code_add(code, "%s(%s, %s, %s);\n",
                    nd_code_helper(code, ND_HELPERS_ACCESS, "scatter", place.dtype, place.width),
                    address, place.stride, value.text);
    }
}
