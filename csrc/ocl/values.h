/* Typed expressions in OpenCL C, and the helper functions that they call.
 *
 * A bool is a uchar that is 0 or 1, a half type is the ushort of its bits, and a complex number is
 * a vector of its two parts; several are a vector of their real parts, then their imaginary ones.
 * Helpers are instantiated for each dtype and width that uses them. */
#pragma once

#include "model/draws.h"
#include "model/ops.h"
#include "ocl/text.h"

#define ND_OCL_WIDTHS 5 /* 1, 2, 4, 8 and 16 */

typedef struct {
    const char *text;
    nd_dtype dtype;
    int width;
} nd_value;

/* The files of kernels/ that are read for each dtype and width that needs them. */
typedef enum {
    ND_HELPERS_ACCESS = 1,
    ND_HELPERS_CONVERT = 2,
    ND_HELPERS_SUM = 4,
    ND_HELPERS_SOURCES = 8,
    ND_HELPERS_SAMPLERS = 16,
    ND_HELPERS_UNIFORM = 32,
} nd_helpers;

/* Starts as all zeros. */
typedef struct {
    nd_text text; /* the kernels; also holds the text of values */
    struct {
        bool ops[ND_OP_COUNT];
        unsigned helpers;
    } uses[ND_DTYPE_COUNT][ND_OCL_WIDTHS];
} nd_code;

#define nd_code_add(code, ...) nd_text_add(&(code)->text, __VA_ARGS__)
#define nd_code_phrase(code, ...) nd_text_phrase(&(code)->text, __VA_ARGS__)

/* values.c */

const char *nd_ocl_type_name(nd_dtype dtype);

/* "float16" for 16 lanes of float32. */
const char *nd_code_type(nd_code *code, nd_dtype dtype, int width);

/* The name of a function in one of the files of helpers. */
const char *nd_code_helper(nd_code *code, nd_helpers file, const char *name, nd_dtype dtype,
                           int width);

nd_value nd_value_constant(nd_code *code, nd_dtype dtype, nd_scalar constant);

/* 0, 1, 2 and so on. */
nd_value nd_value_lanes(nd_code *code, nd_dtype dtype, int width);

/* `value` has that width already, or one lane. */
nd_value nd_value_widen(nd_code *code, nd_value value, int width);

nd_value nd_value_first_lane(nd_code *code, nd_value value);

/* Arguments of one lane are widened to match the others. */
nd_value nd_value_apply(nd_code *code, nd_opcode op, const nd_value *arguments);
#define ND_APPLY(code, id, ...) nd_value_apply(code, ND_OP_##id, (nd_value[]){__VA_ARGS__})

nd_value nd_value_draw(nd_code *code, nd_draw draw, nd_dtype result, const nd_value *arguments);

nd_value nd_value_cast(nd_code *code, nd_value value, nd_dtype dtype);

/* Lane i is element `index + i * stride` of `pointer`, which points to parts for a complex dtype.
 * A NULL stride is 1. */
typedef struct {
    const char *pointer, *index, *stride;
    nd_dtype dtype;
    int width;
} nd_place;

nd_value nd_place_load(nd_code *code, nd_place place);

/* Each lane from as many elements further on as its lane of `displacement`, an int64, says. */
nd_value nd_place_load_displaced(nd_code *code, nd_place place, nd_value displacement);

void nd_place_store(nd_code *code, nd_place place, nd_value value);

/* helpers.c */

/* Writes the definitions of all that `code` has used. */
void nd_code_define_helpers(nd_code *code, nd_text *source);
