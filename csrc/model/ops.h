/* What the tables in ops.def and reductions.def say about each operation. */
#pragma once

#include "base/status.h"
#include "model/dtype.h"

#define ND_MAX_ARITY 3

typedef enum {
#define ND_OP(id, ...) ND_OP_##id,
#include "model/ops.def"
    ND_OP_COUNT
} nd_opcode;

typedef enum {
#define ND_REDUCTION(id, ...) ND_REDUCE_##id,
#include "model/reductions.def"
    ND_REDUCTION_COUNT
} nd_reduction;

/* From the operands' dtypes to the one that they are cast to, and to the result's. */
typedef enum {
    ND_RULE_SAME,      /* the promoted dtype; int8 for bool, if the row has no bool column */
    ND_RULE_NUMBER,    /* the promoted dtype, which must not be bool */
    ND_RULE_FLOAT,     /* integers become the narrowest float that holds them */
    ND_RULE_QUOTIENT,  /* integers become the default float */
    ND_RULE_MAGNITUDE, /* the result of a complex operand is real */
    ND_RULE_COMPARE,   /* the promoted dtype, giving bool */
    ND_RULE_PREDICATE, /* the operand's dtype, giving bool */
    ND_RULE_LOGICAL,   /* bool, giving bool */
    ND_RULE_CHOICE,    /* a bool, then the promoted dtype of the others */
} nd_type_rule;

typedef struct {
    const char *name;
    const char *numpy_name;
    int arity;
    nd_type_rule rule;
    int cost;
    unsigned kinds; /* bit 1 << nd_kind for each kind that the row defines */
} nd_op_info;

typedef struct {
    const char *name;
    nd_opcode combine;
    bool yields_position;
} nd_reduction_info;

extern const nd_op_info nd_ops[ND_OP_COUNT];
extern const nd_reduction_info nd_reductions[ND_REDUCTION_COUNT];

/* An operand as promotion sees it. A Python scalar is weak, and has its default dtype. */
typedef struct {
    nd_dtype dtype;
    bool weak;
} nd_operand_type;

/* NumPy's result_type. Without `has_float64`, only a double operand makes the result double. */
nd_dtype nd_promote_all(const nd_operand_type *types, int count, bool has_float64);

/* Finds the dtype that `op` works in for these operands, or ND_ERR_TYPE. */
nd_status nd_op_resolve(nd_opcode op, const nd_operand_type *types, bool has_float64,
                        nd_dtype *dtype);

/* ND_ERR_TYPE unless `op` can work in `dtype`. */
nd_status nd_op_check(nd_opcode op, nd_dtype dtype);

/* The dtype of one argument, and of the result, when `op` works in `dtype`. */
static inline nd_dtype nd_op_argument_dtype(nd_opcode op, nd_dtype dtype, int argument) {
    return argument == 0 && nd_ops[op].rule == ND_RULE_CHOICE ? ND_BOOL : dtype;
}

static inline nd_dtype nd_op_result_dtype(nd_opcode op, nd_dtype dtype) {
    nd_type_rule rule = nd_ops[op].rule;
    if (rule == ND_RULE_COMPARE || rule == ND_RULE_PREDICATE)
        return ND_BOOL;
    return rule == ND_RULE_MAGNITUDE ? nd_dtype_real(dtype) : dtype;
}

/* A value that leaves any other unchanged under the reduction. `dtype` is not a half type. */
nd_scalar nd_reduction_identity(nd_reduction reduction, nd_dtype dtype);
