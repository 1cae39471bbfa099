/* Instantiates ops.def, the scalar_*.inc files and the helpers in kernels/ for each dtype and width
 * that a kernel uses, and no more of them than it calls. kernels/dialect.cl makes the macros of
 * ops.def's dialect out of the few that are written here. */
#include <string.h>

#include "kernel_sources.h"
#include "ocl/values.h"

typedef struct {
    const char *expression; /* IS */
    const char *function;   /* LIB */
} definition;

enum { ON_BOOL, ON_INTEGER, ON_FLOAT, ON_COMPLEX, COLUMNS };

// clang-format off
#define COLUMN_NO {NULL, NULL}
#define COLUMN_IS(expression) {#expression, NULL}
#define COLUMN_LIB(function) {NULL, #function}
// clang-format on

static const definition definitions[ND_OP_COUNT][COLUMNS] = {
#define ND_OP(id, name, numpy_name, arity, rule, cost, b, i, f, c, ...)                            \
    {COLUMN_##b, COLUMN_##i, COLUMN_##f, COLUMN_##c},
#include "model/ops.def"
};

static int column_of(nd_dtype dtype) {
    if (dtype == ND_BOOL)
        return ON_BOOL;
    if (nd_dtype_is_complex(dtype))
        return ON_COMPLEX;
    return nd_dtype_is_integer(dtype) ? ON_INTEGER : ON_FLOAT;
}

/* Whether vector_math.cl replaces the library function of this row. */
static bool has_vector_version(nd_code *code, const definition *row, int width) {
    return row->function && width > 1 &&
           strstr(ND_SOURCE_VECTOR_MATH, nd_code_phrase(code, "F(vector_%s)", row->function));
}

static void define_op(nd_code *code, nd_opcode op, nd_dtype dtype, int width, nd_text *source) {
    const nd_op_info *info = &nd_ops[op];
    const definition *row = &definitions[op][column_of(dtype)];
    nd_text_add(source, "FUNCTION %s F(op_%s)(",
                nd_code_type(code, nd_op_result_dtype(op, dtype), width), info->name);
    for (int i = 0; i < info->arity; i++)
        nd_text_add(source, "%s%s %c", i ? ", " : "",
                    nd_code_type(code, nd_op_argument_dtype(op, dtype, i), width), 'a' + i);
    bool gives_truth = info->rule == ND_RULE_COMPARE || info->rule == ND_RULE_PREDICATE;
    if (!row->function) {
        nd_text_add(source, ") { return %s(%s); }\n", gives_truth ? "BOOL" : "", row->expression);
        return;
    }
    const char *function = row->function;
    if (nd_dtype_is_complex(dtype))
        function = nd_code_phrase(code, "CLIB(%s)", function);
    else if (has_vector_version(code, row, width))
        function = nd_code_phrase(code, "F(vector_%s)", function);
    nd_text_add(source, ") { return %s(%.*s); }\n", function, 3 * info->arity - 2, "a, b, c");
}

static void define_dialect(nd_code *code, nd_dtype dtype, int width, nd_text *source) {
    nd_dtype real = nd_dtype_real(dtype);
    int size = nd_dtype_size(real);
    const char *name = nd_dtypes[dtype].name;
    nd_text_add(source,
                "#undef T\n#define T %s\n#undef R\n#define R %s\n#undef WIDTH\n#define WIDTH %d\n"
                "#undef BITS\n#define BITS %d\n#undef SIGNED\n#define SIGNED %d\n"
                "#undef FLOATING\n#define FLOATING %d\n#undef COMPLEX\n#define COMPLEX %d\n"
                "#undef F\n#define F(name) name##_%sx%d\n"
                "#undef CLIB\n#define CLIB(name) c##name##_%sx%d\n%s",
                nd_code_type(code, dtype, width), nd_ocl_type_name(real), width, 8 * size,
                nd_dtype_kind(dtype) == ND_KIND_SIGNED, nd_dtype_is_inexact(dtype),
                nd_dtype_is_complex(dtype), name, width, name, width, ND_SOURCE_DIALECT);
}

/* The functions that the rows of a column call. */
static const char *functions_of(int column, int width) {
    static const char *const functions[COLUMNS] = {
        "", ND_SOURCE_SCALAR_INTEGER, ND_SOURCE_SCALAR_FLOAT,
        ND_SOURCE_MAGNITUDE ND_SOURCE_COMPLEX ND_SOURCE_SCALAR_COMPLEX};
    if (column == ON_COMPLEX && width > 1)
        return ND_SOURCE_MAGNITUDE ND_SOURCE_COMPLEX_VECTOR;
    return functions[column];
}

static void define_vector_exp(nd_dtype dtype, int width, nd_text *source) {
    nd_text_add(source,
                "#undef REAL\n#define REAL(name) name##_%sx%d\n"
                "#undef SINGLE\n#define SINGLE(name) name##_%sx1\n%s",
                nd_dtypes[nd_dtype_real(dtype)].name, width, nd_dtypes[dtype].name,
                ND_SOURCE_COMPLEX_VECTOR_EXP);
}

/* Marks the instances that complex_vector_exp.cl builds on as used. */
static void add_prerequisites(nd_code *code) {
    for (int dtype = 0; dtype < ND_DTYPE_COUNT; dtype++)
        for (int i = 1; i < ND_OCL_WIDTHS; i++)
            if (nd_dtype_is_complex(dtype) && code->uses[dtype][i].ops[ND_OP_EXP]) {
                code->uses[dtype][0].ops[ND_OP_EXP] = true;
                code->uses[nd_dtype_real(dtype)][i].ops[ND_OP_SIN] = true;
            }
}

static void define_instance(nd_code *code, nd_dtype dtype, int width, nd_text *source) {
    const bool *ops = code->uses[dtype][__builtin_ctz(width)].ops;
    unsigned helpers = code->uses[dtype][__builtin_ctz(width)].helpers;
    int column = column_of(dtype);
    bool any_op = false;
    bool calls_functions = false;
    bool calls_vector_math = false;
    for (int op = 0; op < ND_OP_COUNT; op++) {
        const definition *row = &definitions[op][column];
        if (!ops[op])
            continue;
        any_op = true;
        calls_functions |=
            column == ON_COMPLEX || (row->expression && strstr(row->expression, "F("));
        calls_vector_math |= has_vector_version(code, row, width);
    }
    if (!any_op && !helpers)
        return;

    define_dialect(code, dtype, width, source);
    nd_text_add(source, "%s%s%s%s%s%s", helpers & ND_HELPERS_ACCESS ? ND_SOURCE_ACCESS : "",
                helpers & ND_HELPERS_CONVERT ? ND_SOURCE_CONVERT : "",
                helpers & ND_HELPERS_SUM ? ND_SOURCE_SUM : "",
                helpers & ND_HELPERS_UNIFORM ? ND_SOURCE_UNIFORM : "",
                calls_vector_math ? ND_SOURCE_VECTOR_MATH : "",
                calls_functions ? functions_of(column, width) : "");
    if (column == ON_COMPLEX && width > 1 && ops[ND_OP_EXP])
        define_vector_exp(dtype, width, source);
    if (helpers & (ND_HELPERS_SOURCES | ND_HELPERS_SAMPLERS))
        nd_text_add(source, "%s%s",
                    ND_SOURCE_DRAWS_DIALECT ND_SOURCE_SCALAR_SOURCES ND_SOURCE_DRAWS,
                    helpers & ND_HELPERS_SAMPLERS ? ND_SOURCE_SCALAR_SAMPLERS : "");
    for (int op = 0; op < ND_OP_COUNT; op++)
        if (ops[op])
            define_op(code, op, dtype, width, source);
}

void nd_code_define_helpers(nd_code *code, nd_text *source) {
    add_prerequisites(code);
    nd_text_add(source, "%s", ND_SOURCE_PRELUDE);
    for (int dtype = 0; dtype < ND_DTYPE_COUNT; dtype++)
        for (int i = 0; i < ND_OCL_WIDTHS; i++)
            define_instance(code, dtype, 1 << i, source);
}
