/* The state of the source generator, shared by its parts.
 *
 * In the source, `A` is the record of arguments, `p3` points to operand 3, `i2` is the index along
 * axis 2 (of the first lane), `v7` is the value of node 7, and `ix` is the type of indices. */
#pragma once

#include "ocl/form.h"
#include "ocl/values.h"

typedef struct nd_writer nd_writer;

/* How a kernel shape goes along a row. */
typedef struct {
    /* Opens the loops, sets `position`, and returns how many braces it opened. */
    int (*open_loops)(nd_writer *writer, int pass);
    /* Joins what several lanes or work-items have accumulated for the reductions of a stage. */
    void (*join)(nd_writer *writer, int stage);
    const char *leader; /* the condition on which a work-item stores what belongs to its row */
} nd_row_shape;

struct nd_writer {
    nd_code code;
    const nd_ocl_device *device;
    const nd_kernel *kernel;
    const nd_ocl_form *form;

    /* Set by the shape, for each kernel of the program. */
    bool finishing; /* the second launch, whose rows consist of partial results */
    int width;
    /* If positive, each statement about a row is a loop over so many vectors of rows, `j`, and the
     * row's variables are arrays. */
    int strip;
    nd_value position; /* in the row */

    bool varies[ND_MAX_NODES]; /* along the lane axis */
    int last_pass;
    /* The last vector along the lane axis overlaps the one before by `skip` lanes. Where computing
     * those twice could give another value, stores leave them as they are. */
    bool blends;
    /* A costly node that several passes need is parked in an output in between. -1 if none. */
    int parked_node, parked_pass, parked_operand;
};

static inline void nd_writer_close(nd_writer *writer, int braces) {
    while (braces-- > 0)
        nd_code_add(&writer->code, "}\n");
}

static inline nd_dtype nd_writer_position_dtype(const nd_writer *writer) {
    return writer->form->wide ? ND_INT64 : ND_INT32;
}

/* nodes.c */

/* Works out `varies` and the fields after it. */
void nd_writer_analyse(nd_writer *writer);

nd_value nd_writer_value(nd_writer *writer, int node);

/* A variable of a row, such as "v" for a node's value. */
nd_value nd_writer_variable(nd_writer *writer, const char *name, int node, nd_dtype dtype,
                            bool varies);

/* Computes the nodes that vary along the row and that this pass needs. The last pass also stores
 * them. Without reductions, pass 0 is the whole kernel. */
void nd_write_elements(nd_writer *writer, int pass);

/* Where the form's depth is above 1, the loads that a pass needs are made early, into arrays that
 * nd_write_elements reads at `step`. */
void nd_declare_early_loads(nd_writer *writer, int pass);
void nd_write_early_loads(nd_writer *writer, int pass);

/* Computes the per-row nodes of a stage, other than reductions and stores. */
void nd_write_row_values(nd_writer *writer, int stage);
void nd_write_row_stores(nd_writer *writer);

/* `value` in the lanes that the vector before has not had, and `otherwise` in the rest. */
nd_value nd_writer_fresh_lanes(nd_writer *writer, nd_value value, nd_value otherwise);

void nd_write_store(nd_writer *writer, nd_place place, nd_value value);

/* rows.c */

/* What a reduction has so far; `position` only if it yields one. */
typedef struct {
    nd_value value, position;
} nd_partial;

static inline bool nd_node_reduces_at(const nd_node *node, int stage) {
    return node->kind == ND_NODE_REDUCE && node->stage == stage;
}

nd_partial nd_writer_accumulator(nd_writer *writer, int node);

void nd_writer_each_reduction(nd_writer *writer, int stage, void (*write)(nd_writer *, int node));

/* Joins `other`, from anywhere in the row, to the accumulator. */
void nd_write_merge(nd_writer *writer, int node, nd_partial other);

/* The kept axis at each place in the numbering of rows, in which the lane axis is the fastest. */
static inline int nd_writer_row_axis(const nd_writer *writer, int place) {
    const nd_ocl_form *form = writer->form;
    if (form->lane >= form->kept || place < form->lane)
        return place;
    return place == form->kept - 1 ? form->lane : place + 1;
}

/* Everything about one row, given the indices of the kept axes and `part`. */
void nd_write_row(nd_writer *writer, const nd_row_shape *shape);

/* The bodies of kernels: shape_cpu.c and shape_gpu.c */

void nd_write_tiles(nd_writer *writer);
void nd_write_grid(nd_writer *writer);
void nd_write_teams(nd_writer *writer); /* also every second launch */

/* Opens a loop that gives `i<lane>` and `skip` for each vector from `first` up to `end`. */
void nd_write_lane_loop(nd_writer *writer, const char *first, const char *end);
