/* One recorded operation. */
#pragma once

#include "memory/storage.h"

typedef struct nd_op nd_op;

typedef enum {
    ND_WORK_COPY,
    ND_WORK_GATHER, /* in[0], displaced by in[1] elements */
    ND_WORK_DRAW,
    ND_WORK_APPLY,
    ND_WORK_REDUCE,
    ND_WORK_PRODUCT,
} nd_work;

typedef enum { ND_ARG_MEMORY, ND_ARG_SCALAR, ND_ARG_INDEX } nd_arg_kind;

/* An input or the output, with strides over the operation's whole shape. */
typedef struct {
    nd_arg_kind kind;
    nd_dtype dtype;
    nd_storage *storage; /* NULL unless it is memory */
    int64_t offset;
    int64_t *strides;
    nd_scalar scalar;
    bool gathered;   /* it is read at displacements, so it may touch any of its storage */
    nd_extent reach; /* of those, as in nd_operand */
    int twin;        /* the first input that is the same elements, which may be this one */
    nd_op *source;   /* during a plan: the pending write whose result this reads, if any */
} nd_arg;

#define ND_NEVER INT32_MAX

/* What one plan has found out about an operation. Positions count along the tape. */
typedef struct {
    int position;

    /* select.c */
    bool selected; /* it is part of this plan */
    bool forced;   /* its result was asked for */
    bool related, blocked;
    int deadline; /* position of the first write in this plan to something that it reads */

    /* classify.c */
    bool inlined;      /* computed inside each kernel that reads it, and never stored */
    bool stays;        /* inlined, and still pending afterwards */
    bool must_store;   /* something outside this plan will look for the result in memory */
    bool needs_memory; /* a reader's view of it cannot be traced back to its inputs */
    bool read_later;   /* by an operation that is not selected */
    bool broadcast;    /* a reader visits its elements several times */
    int uses;          /* selected readers that have not run */
    int last_reader;   /* the last of them */
    int last_use;      /* the last root that reads it, itself or through inlined operations */
    int tree_size;     /* operations in its expression, with inlined sources written out */
    int tree_cost;     /* their cost */
    int64_t footprint; /* bytes that the expression reads */

    /* plan.c and draft.c */
    bool loaded;    /* a kernel reads the result from memory */
    nd_op *sibling; /* the previous root of the same kernel */
} nd_op_marks;

struct nd_op {
    nd_work work;
    int code;       /* an nd_opcode, nd_reduction or nd_draw */
    nd_dtype dtype; /* what it works in */
    int arity;
    nd_arg in[ND_MAX_ARITY];
    nd_arg out;

    /* Axes of length 1 are left out, except that a product is laid out as nd_product says. */
    int ndim;
    int64_t *shape;
    int64_t size;
    nd_axes reduced; /* the output has stride 0 along these */

    bool covers;       /* writes the whole of its storage, densely: older content is dead */
    bool deferred;     /* a plan has inlined it once although a user can see it */
    uint64_t stuck_in; /* the run in which it found no memory */
    uint64_t epoch;    /* nd_trace_epoch when it was recorded */

    nd_op *previous, *next;             /* on the tape */
    nd_op *previous_write, *next_write; /* to the same storage */
    nd_op_marks marks;

    int64_t dims[]; /* the shape, then the strides of the output and each input */
};

/* An operation with room for `ndim` axes, and with `shape` and all `strides` pointing there. */
nd_status nd_op_new(nd_work work, int code, nd_dtype dtype, int arity, int ndim, nd_op **result);
void nd_op_free(nd_op *op);

/* For messages: "multiply", "sum". */
const char *nd_op_name(const nd_op *op);

bool nd_op_reads(const nd_op *op, const nd_storage *storage);

/* For an operation on a tape: whether a user can see its result once the tape has run. */
static inline bool nd_op_is_visible(const nd_op *op) {
    return !op->next_write && op->out.storage->handles > 0;
}

/* During a plan: whether the input is computed where it is read. */
static inline bool nd_arg_is_inlined(const nd_arg *arg) {
    return arg->source && arg->source->marks.inlined;
}

static inline bool nd_op_has_inlined_source(const nd_op *op) {
    for (int i = 0; i < op->arity; i++)
        if (nd_arg_is_inlined(&op->in[i]))
            return true;
    return false;
}

/* Whether the device lacks a dtype that it involves. */
bool nd_op_needs_fallback(const nd_op *op);

static inline nd_region nd_arg_region(const nd_op *op, const nd_arg *arg) {
    return (nd_region){op->ndim, op->shape, arg->strides, arg->offset, nd_dtype_size(arg->dtype)};
}

/* How many different elements an argument stands for, at most. */
int64_t nd_arg_elements(const nd_op *op, const nd_arg *arg);

/* Whether two arguments of `op` are the same elements at every index. */
bool nd_args_identical(const nd_op *op, const nd_arg *a, const nd_arg *b);

/* Where an input runs across several axes of the pending operation that makes it, as after `ravel`,
 * splits the axis to match, so that the two can still fuse. Changes nothing else. */
void nd_op_follow_sources(nd_op *op);

/* From the indices of some loop to those of an operation: loop axis k moves the operation's axis
 * `axis[k]` (none if negative) by `step[k]`, starting from `start`. */
typedef struct {
    int8_t axis[ND_MAX_LOOPS];
    int64_t step[ND_MAX_LOOPS];
    int64_t start[ND_MAX_LOOPS];
} nd_mapping;

/* Finds which index of `source`, an element-wise operation that `covers`, made each element that
 * `read` visits. False if that is no mapping, as for a diagonal. */
bool nd_op_locate(const nd_op *source, const nd_region *read, nd_mapping *mapping);
