#include "model/ops.h"

#include <math.h>

#include "model/scalar.h"

#define DEFINED_NO 0U
#define DEFINED_IS(expression) 1U
#define DEFINED_LIB(function) 1U
#define KINDS(b, i, f, c)                                                                          \
    ((b) << ND_KIND_BOOL | (i) << ND_KIND_UNSIGNED | (i) << ND_KIND_SIGNED |                       \
     (f) << ND_KIND_FLOAT | (c) << ND_KIND_COMPLEX)

const nd_op_info nd_ops[ND_OP_COUNT] = {
#define ND_OP(id, name, numpy_name, arity, rule, cost, b, i, f, c, ...)                            \
    {#name,          #numpy_name, arity,                                                           \
     ND_RULE_##rule, cost,        KINDS(DEFINED_##b, DEFINED_##i, DEFINED_##f, DEFINED_##c)},
#include "model/ops.def"
};

const nd_reduction_info nd_reductions[ND_REDUCTION_COUNT] = {
#define ND_REDUCTION(id, name, combine, yields_position) {#name, ND_OP_##combine, yields_position},
#include "model/reductions.def"
};

static nd_dtype narrow_unless_given(nd_dtype dtype, const nd_operand_type *types, int count) {
    for (int i = 0; i < count; i++)
        if (!types[i].weak && nd_dtype_is_double(types[i].dtype))
            return dtype;
    return nd_dtype_single(dtype);
}

nd_dtype nd_promote_all(const nd_operand_type *types, int count, bool has_float64) {
    /* Inexact dtypes go first, since promotion is not associative: int8 with uint8 is int16,
     * which float16 does not hold although it holds both. */
    nd_dtype strong = ND_BOOL;
    nd_dtype weak = ND_BOOL;
    for (int i = 0; i < count; i++) {
        if (types[i].weak)
            weak = nd_dtype_promote(weak, types[i].dtype);
        else if (nd_dtype_is_inexact(types[i].dtype))
            strong = nd_dtype_promote(strong, types[i].dtype);
    }
    for (int i = 0; i < count; i++)
        if (!types[i].weak && !nd_dtype_is_inexact(types[i].dtype))
            strong = nd_dtype_promote(strong, types[i].dtype);
    nd_dtype result = nd_dtype_promote_weak(strong, weak);
    return has_float64 ? result : narrow_unless_given(result, types, count);
}

static bool defines(nd_opcode op, nd_dtype dtype) {
    return nd_ops[op].kinds >> nd_dtype_kind(dtype) & 1U;
}

nd_status nd_op_check(nd_opcode op, nd_dtype dtype) {
    if (defines(op, dtype))
        return ND_OK;
    const char *hint = "";
    if (dtype == ND_BOOL && op == ND_OP_SUBTRACT)
        hint = "; use the ^ operator or logical_xor";
    else if (dtype == ND_BOOL && op == ND_OP_NEGATIVE)
        hint = "; use the ~ operator or logical_not";
    return nd_fail(ND_ERR_TYPE, "%s is not supported for dtype %s%s", nd_ops[op].name,
                   nd_dtypes[dtype].name, hint);
}

/* The narrowest float that holds each operand by itself. */
static nd_dtype float_for(const nd_operand_type *types, int count, nd_dtype promoted) {
    nd_dtype result = ND_FLOAT16;
    for (int i = 0; i < count; i++)
        result = nd_dtype_promote(result, types[i].weak ? promoted : types[i].dtype);
    return result;
}

nd_status nd_op_resolve(nd_opcode op, const nd_operand_type *types, bool has_float64,
                        nd_dtype *dtype) {
    nd_type_rule rule = nd_ops[op].rule;
    int skipped = rule == ND_RULE_CHOICE;
    int count = nd_ops[op].arity - skipped;
    types += skipped;
    bool alike = !types[0].weak && types[0].dtype == types[count - 1].dtype;
    nd_dtype result = alike && count <= 2 ? types[0].dtype : nd_promote_all(types, count, true);
    bool exact = !nd_dtype_is_inexact(result) ||
                 (!nd_dtype_is_inexact(types[0].dtype) && /* int64 with uint64 */
                  !nd_dtype_is_inexact(types[count - 1].dtype));

    if (rule == ND_RULE_LOGICAL)
        result = ND_BOOL;
    else if (rule == ND_RULE_FLOAT && exact)
        result = float_for(types, count, result);
    else if (rule == ND_RULE_QUOTIENT && exact)
        result = ND_FLOAT64;
    else if (rule == ND_RULE_SAME && result == ND_BOOL && !defines(op, ND_BOOL))
        result = ND_INT8;
    *dtype = has_float64 ? result : narrow_unless_given(result, types, count);
    return nd_op_check(op, *dtype);
}

nd_scalar nd_reduction_identity(nd_reduction reduction, nd_dtype dtype) {
    nd_opcode combine = nd_reductions[reduction].combine;
    if (combine == ND_OP_ADD || combine == ND_OP_MULTIPLY)
        return nd_scalar_from_integer(dtype, combine == ND_OP_MULTIPLY);
    bool lowest = combine == ND_OP_MAXIMUM;
    if (nd_dtype_is_inexact(dtype)) {
        double extreme = lowest ? -INFINITY : INFINITY;
        return nd_scalar_from_complex(dtype, extreme, extreme);
    }
    return nd_scalar_from_integer(dtype, lowest ? nd_integer_lowest(dtype)
                                                : (int64_t)nd_integer_highest(dtype));
}
