/* How a kernel is laid onto a device. The form decides the source text; the geometry, like sizes,
 * offsets, strides and scalars, only reaches the kernel as arguments. */
#pragma once

#include "ocl/device.h"
#include "ocl/text.h"

/* How an operand moves along the lane axis. */
typedef enum { ND_STEP_NONE, ND_STEP_UNIT, ND_STEP_ANY } nd_ocl_step;

#define ND_NO_AXIS UINT8_MAX

/* Has no padding. Together with the list of nodes, it is a program's key. */
typedef struct {
    uint8_t ndim, kept;
    /* Neighbouring lanes of a vector (CPU), or neighbouring work-items (GPU), go along this axis.
     * If it is a kept axis of a reduction, they work on different rows. */
    uint8_t lane;
    uint8_t width; /* lanes in a vector, at most the lane axis's length; 1 on a GPU */
    /* GPU, no reductions: work-groups are square patches of this axis and the lane axis, because
     * some operand is transposed. Else ND_NO_AXIS. */
    uint8_t partner;
    /* GPU: how many indices a work-item loads for before it computes any, so that enough loads are
     * on their way to keep memory busy. */
    uint8_t depth;
    uint8_t wide;       /* positions in a row, and on a GPU all indices, need 64 bits */
    uint8_t splittable; /* rows can be cut into parts, which a second launch joins */
    uint8_t steps[ND_MAX_OPERANDS];
} nd_ocl_form;

/* CPU: kept axes before the last few have no loop, so their tiles are one index thick. */
#define ND_OCL_KEPT_LOOPS 5
/* GPU: the side of a patch. */
#define ND_OCL_PATCH 16

typedef struct {
    int64_t groups; /* to launch */
    int group_size;
    int64_t rows,
        length;    /* of a reduction; else all elements (on a GPU, in whole patches), and 1 */
    int64_t parts; /* of each row */
    /* CPU: a work-item has one tile. The last along an axis takes whatever is left. */
    int64_t tile[ND_MAX_LOOPS], tiles[ND_MAX_LOOPS];
    /* GPU, and every second launch: `team`, a power of two, work-items share `span` of a row. */
    int64_t team, span;
} nd_ocl_geometry;

static inline bool nd_ocl_form_reduces(const nd_ocl_form *form) {
    return form->kept < form->ndim;
}

/* Whether lanes hold different rows of a reduction. */
static inline bool nd_ocl_form_is_across(const nd_ocl_form *form) {
    return nd_ocl_form_reduces(form) && form->lane < form->kept;
}

static inline bool nd_ocl_form_has_loop(const nd_ocl_form *form, int axis) {
    return axis == form->lane || axis >= form->kept - ND_OCL_KEPT_LOOPS;
}

/* Whether the node divides integers by a scalar, whose reciprocal is then an argument too. */
static inline bool nd_ocl_divides_by_scalar(const nd_kernel *kernel, const nd_node *node) {
    return node->kind == ND_NODE_APPLY && nd_dtype_is_integer(node->dtype) &&
           (node->op == ND_OP_FLOOR_DIVIDE || node->op == ND_OP_REMAINDER) &&
           kernel->nodes[node->args[1]].kind == ND_NODE_SCALAR;
}

/* form.c */

void nd_ocl_form_choose(const nd_ocl_device *device, const nd_kernel *kernel, nd_ocl_form *form);

/* Marks the nodes whose values differ along `axis`. */
void nd_ocl_mark_varying(const nd_kernel *kernel, int axis, bool *varies);

/* Roughly the time that one index takes, in additions. */
int nd_ocl_kernel_cost(const nd_kernel *kernel);

/* The bytes of one partial result of each reduction among the first `count` nodes. */
int nd_ocl_partial_bytes(const nd_kernel *kernel, int count);

/* The most work-items in a group, a power of two. */
int nd_ocl_group_limit(const nd_ocl_device *device, const nd_kernel *kernel);

/* The axis other than the lane axis along which a strided operand is dense, or ND_NO_AXIS. */
int nd_ocl_transposed_axis(const nd_kernel *kernel, const nd_ocl_form *form);

/* geometry.c */

void nd_ocl_geometry_choose(const nd_ocl_device *device, const nd_kernel *kernel,
                            const nd_ocl_form *form, int group_size, nd_ocl_geometry *geometry);

/* Turns the geometry of a first launch into that of the second. */
void nd_ocl_geometry_finish(nd_ocl_geometry *geometry);

/* Scratch space has an array of this many partial results for each reduction. The number keeps
 * every array aligned. */
static inline int64_t nd_ocl_geometry_slots(const nd_ocl_geometry *geometry) {
    return nd_ceil_div(geometry->rows * geometry->parts, 16) * 16;
}

/* arguments.c */

#define ND_OCL_MAX_RECORD (8 * (ND_MAX_LOOPS * (ND_MAX_OPERANDS + 5) + 3 * ND_MAX_NODES))

/* All arguments but the buffers, as one struct. */
typedef struct {
    size_t size;
    _Alignas(8) unsigned char bytes[ND_OCL_MAX_RECORD];
} nd_ocl_record;

void nd_ocl_record_pack(const nd_ocl_device *device, const nd_kernel *kernel,
                        const nd_ocl_form *form, const nd_ocl_geometry *geometry,
                        nd_ocl_record *record);

/* Writes the struct's fields, and returns its size. */
size_t nd_ocl_record_declare(const nd_ocl_device *device, const nd_kernel *kernel,
                             const nd_ocl_form *form, nd_text *text);

/* Whether a record is too large to be passed by value, and comes in a buffer instead. */
static inline bool nd_ocl_record_spills(const nd_ocl_device *device, const nd_kernel *kernel,
                                        size_t size) {
    return (int64_t)size + 8 * (kernel->operand_count + 2) > device->parameter_bytes;
}

/* generate.c */

/* The source of the kernel `run`, and of `finish` if the form is splittable. Their parameters are
 * a buffer for each operand that has a block, the scratch buffer if splittable, and the record. */
void nd_ocl_generate(const nd_ocl_device *device, const nd_kernel *kernel, const nd_ocl_form *form,
                     nd_text *source);
