/* The kernel description: what the planner hands to a back end.
 *
 * A kernel visits every index of `shape`. The first `kept` axes pick a row, and the others, taken
 * in C order, run along it. A kernel without reductions has kept == ndim. At each index it
 * evaluates `nodes`, whose arguments always come earlier in the list.
 *
 * The planner guarantees:
 * - No axis has length 0. None has length 1, except the only axis of a one-element kernel.
 *   Neighbouring axes that could be one are one, and within each of the two groups the axis that
 *   most operands step through most finely is last. A kernel with reductions has kept < ndim.
 * - Every node contributes to a store. There is at most one store for an operand.
 * - Memory that is stored to is touched through that operand alone, and no two indices (rows, for
 *   a `per_row` store) store to one place.
 * - Half types appear in no APPLY or REDUCE node.
 *
 * A back end guarantees:
 * - An operand that is both loaded and stored is loaded with the values it had before the kernel.
 * - Each node rounds to its dtype. The order of a reduction depends on the kernel alone, never on
 *   threads or timing, and sums of n elements err by at most 2 log2(n) eps sum|x|. */
#pragma once

#include "model/draws.h"
#include "model/layout.h"
#include "model/ops.h"

#define ND_MAX_NODES 512
#define ND_MAX_OPERANDS 48
#define ND_MAX_SCALARS 192
#define ND_MAX_REDUCTIONS 16

typedef enum {
    ND_NODE_LOAD,   /* operands[slot]; a bool is 1 for any byte other than 0 */
    ND_NODE_SCALAR, /* scalars[slot] */
    ND_NODE_INDEX,  /* int64 offset + sum(index * strides) of operands[slot], which has no block */
    ND_NODE_CAST,   /* args[0], of another dtype, converted as NumPy's astype does */
    ND_NODE_APPLY,  /* the nd_opcode `op` on args; it works in the dtype of its last argument */
    ND_NODE_REDUCE, /* the nd_reduction `op` of args[0] along the row */
    ND_NODE_STORE,  /* args[0], of the same dtype, into operands[slot] */
    ND_NODE_GATHER, /* like a load, but args[0], an int64, elements further on; it is in `reach` */
    ND_NODE_DRAW,   /* the nd_draw `op`; a source's args are an INDEX and two SCALAR nodes */
} nd_node_kind;

/* Has no padding, and unused fields are zero, so a list of nodes can be hashed and compared. */
typedef struct {
    uint8_t kind;
    uint8_t op;
    uint8_t dtype; /* of the node's value */
    uint8_t arity; /* how many of `args` are used */
    /* The value is the same all along a row. True of reductions, scalars, loads and indices with
     * no stride along the row, and what is computed from these alone (for a gather, its operand
     * has no such stride either). A store is per_row if its
     * operand has no stride along the row; then so is its value. Always false when kept == ndim. */
    uint8_t per_row;
    /* How many passes along the row must be over before the value is known: one more than its
     * argument's for a reduction, else the largest of its arguments'. */
    uint8_t stage;
    uint16_t slot;
    uint16_t args[ND_MAX_ARITY];
} nd_node;

/* What an operation or a draw costs, as in ops.def; 0 for any other node. */
static inline int nd_node_cost(const nd_node *node) {
    if (node->kind == ND_NODE_DRAW)
        return nd_draws[node->op].cost;
    return node->kind == ND_NODE_APPLY ? nd_ops[node->op].cost : 0;
}

/* Whether its `slot` names an operand. */
static inline bool nd_node_has_operand(const nd_node *node) {
    return node->kind == ND_NODE_LOAD || node->kind == ND_NODE_INDEX ||
           node->kind == ND_NODE_STORE || node->kind == ND_NODE_GATHER;
}

typedef struct {
    void *block; /* the device's: an address on `cpu`, a cl_mem on OpenCL */
    int64_t offset;
    nd_dtype dtype;
    bool loaded, stored;
    /* For an operand that is gathered from, which is never stored: the least and the most bytes by
     * which a gather is displaced. Otherwise zero. */
    nd_extent reach;
    int64_t strides[ND_MAX_LOOPS];
} nd_operand;

typedef struct {
    int ndim, kept;
    int64_t shape[ND_MAX_LOOPS];
    /* Some node that varies along the row has a stage above 0, so rows are visited more than
     * once. The planner does this only where a row is short enough to leave to one worker. */
    bool staged;
    int node_count, operand_count, scalar_count;
    nd_node nodes[ND_MAX_NODES];
    nd_operand operands[ND_MAX_OPERANDS];
    nd_scalar scalars[ND_MAX_SCALARS];
} nd_kernel;

/* A batch of matrix products, c = a @ b, all of one dtype that is not a half type.
 *
 * `shape` and each operand's strides run over (batch..., m, n, k); a has stride 0 along n, b along
 * m and c along k. No length is 0, and there may be no batch axis; none has length 1 or could be
 * merged with the next. c is C-contiguous and overlaps neither input. Each matrix of a and b is one
 * that BLAS takes: one stride is the item size, and the other is at least that axis's length in
 * bytes, for axes of length 1 too. Batch strides are arbitrary. */
typedef struct {
    int ndim;
    int64_t shape[ND_MAX_LOOPS];
    nd_operand a, b, c;
} nd_product;

/* Stores through indices: for each i in order, and each index of `shape`, the element of `values`
 * at (i, index) goes to that of `target` at (index), displaced by offsets[i] * offset_bytes.
 *
 * Elements are moved as unsigned integers of 1 to 8 bytes. No length is 0, there is at least one
 * axis, and `target` overlaps neither input. */
typedef struct {
    int64_t count;
    int ndim;
    int64_t shape[ND_MAX_LOOPS];
    nd_operand target; /* with its `reach` */
    nd_operand values;
    int64_t values_step; /* bytes from one i to the next */
    nd_operand offsets;  /* consecutive int64 */
    int offset_bytes;
    int64_t grain; /* divides the difference of any two offsets */
    bool distinct; /* no offset is repeated, so the order does not matter */
} nd_scatter;

/* Writes the int64 positions of the first `count` bytes that are not 0 among the `length`
 * consecutive ones of `mask`. If there are fewer, the rest of `positions` is zero on the host,
 * and elsewhere left as it is. */
typedef struct {
    int64_t length, count; /* both positive */
    nd_operand mask, positions;
} nd_search;

/* One launch of a fixed kernel from which scans, sorts and transforms are built. Only devices other
 * than the host have these: on the host, NumPy's own routines do that work.
 *
 * Each operand is `lengths[i]` consecutive elements, and a routine clamps every index to them. */
#define ND_ROUTINE_OPERANDS 5
#define ND_ROUTINE_NUMBERS 8

typedef struct {
    const char *name;
    nd_opcode combine; /* what it joins elements of operand 0 with, or ND_OP_COUNT */
    int constant;      /* a number that is compiled in */
    int64_t items;     /* how many independent pieces of work it has; positive */
    int64_t numbers[ND_ROUTINE_NUMBERS];
    int operand_count;
    int64_t lengths[ND_ROUTINE_OPERANDS]; /* positive */
    nd_operand operands[ND_ROUTINE_OPERANDS];
} nd_routine;
