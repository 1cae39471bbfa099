/* The kernel shape for CPU drivers: a work-item, alone in its group, loops over one tile with wide
 * vectors along the lane axis. Where the tile is no multiple of the width, its last vector is moved
 * back to overlap the one before, so the body is compiled once and has no partial loads.
 *
 * Where lanes hold different rows, a strip of many vectors goes along the rows together, so that
 * memory is read in long runs. */
#include "ocl/writer.h"

#define STRIP_BYTES 16384 /* of row variables, which should stay in the first cache */
#define LONGEST_STRIP 64

/* Unrolling bodies that are vectors already only costs compile time. */
#define LOOP "#pragma clang loop unroll(disable) vectorize(disable)\nfor "

void nd_write_lane_loop(nd_writer *writer, const char *first, const char *end) {
    int lane = writer->form->lane;
    nd_code_add(&writer->code,
                LOOP "(ix next = %s; next < %s; next += %d) {\n"
                     "ix i%d = next < last_vector ? next : last_vector;\n"
                     "ix skip = next - i%d;\n",
                first, end, writer->width, lane, lane);
}

static void open_loop(nd_writer *writer, int axis) {
    nd_code *code = &writer->code;
    if (!nd_ocl_form_has_loop(writer->form, axis)) {
        nd_code_add(code, "{\nix i%d = first%d;\n", axis, axis);
    } else if (axis != writer->form->lane) {
        nd_code_add(code, LOOP "(ix i%d = first%d; i%d < end%d; i%d++) {\n", axis, axis, axis, axis,
                    axis);
    } else if (writer->strip) {
        int rows = writer->strip * writer->width;
        nd_code_add(code,
                    LOOP "(ix strip = first%d; strip < end%d; strip += %d) {\n"
                         "ix strip_end = min(strip + %d, end%d);\n",
                    axis, axis, rows, rows, axis);
    } else {
        nd_write_lane_loop(writer, nd_code_phrase(code, "first%d", axis),
                           nd_code_phrase(code, "end%d", axis));
    }
}

static int open_row_loops(nd_writer *writer, int pass) {
    const nd_ocl_form *form = writer->form;
    nd_code *code = &writer->code;
    const char *first_lane = "0";
    const char *lane_step = "0";
    for (int axis = form->kept; axis < form->ndim; axis++) {
        open_loop(writer, axis);
        first_lane = nd_code_phrase(code, "(%s) * A.size%d + i%d", first_lane, axis, axis);
        lane_step =
            axis == form->lane ? "1" : nd_code_phrase(code, "%s * A.size%d", lane_step, axis);
    }
    nd_dtype dtype = nd_writer_position_dtype(writer);
    const char *type = nd_ocl_type_name(dtype);
    const char *text = nd_code_phrase(code, "((%s)(%s) + (%s)(%s) * %s)", type, first_lane, type,
                                      lane_step, nd_value_lanes(code, dtype, writer->width).text);
    writer->position = (nd_value){text, dtype, writer->width};
    return form->ndim - form->kept;
}

/* Each lane gets the value of the lane whose number differs in the bit `distance`. */
static nd_value exchange(nd_writer *writer, nd_value value, int distance) {
    char lanes[17] = "";
    int parts = nd_dtype_is_complex(value.dtype) ? 2 : 1;
    for (int lane = 0; lane < parts * value.width; lane++)
        lanes[lane] = "0123456789abcdef"[lane ^ distance];
    value.text = nd_code_phrase(&writer->code, "%s.s%s", value.text, lanes);
    return value;
}

static void join_lanes(nd_writer *writer, int stage) {
    for (int i = 0; i < writer->kernel->node_count && !writer->strip; i++) {
        if (!nd_node_reduces_at(&writer->kernel->nodes[i], stage))
            continue;
        nd_partial sofar = nd_writer_accumulator(writer, i);
        for (int distance = writer->width / 2; distance > 0; distance /= 2)
            nd_write_merge(writer, i,
                           (nd_partial){exchange(writer, sofar.value, distance),
                                        exchange(writer, sofar.position, distance)});
    }
}

static int strip_length(const nd_writer *writer) {
    int bytes = 3 * nd_ocl_partial_bytes(writer->kernel, writer->kernel->node_count);
    for (int i = 0; i < writer->kernel->node_count; i++)
        if (writer->kernel->nodes[i].per_row && writer->varies[i])
            bytes += nd_dtype_size(writer->kernel->nodes[i].dtype);
    return (int)nd_max(nd_min(STRIP_BYTES / (bytes * writer->width), LONGEST_STRIP), 1);
}

void nd_write_tiles(nd_writer *writer) {
    static const nd_row_shape shape = {open_row_loops, join_lanes, "true"};
    const nd_ocl_form *form = writer->form;
    nd_code *code = &writer->code;
    writer->width = form->width;
    writer->strip = nd_ocl_form_is_across(form) ? strip_length(writer) : 0;

    nd_code_add(code, "ix rest = get_global_id(0), tile;\n");
    if (form->splittable)
        nd_code_add(code, "ix part = rest %% A.parts;\n");
    for (int axis = form->ndim - 1; axis >= 0; axis--)
        nd_code_add(code,
                    "tile = rest %% A.tiles%1$d;\nrest /= A.tiles%1$d;\n"
                    "ix first%1$d = tile * A.tile%1$d;\n"
                    "ix end%1$d = tile == A.tiles%1$d - 1 ? A.size%1$d : first%1$d + A.tile%1$d;\n",
                    axis);
    nd_code_add(code, "ix last_vector = end%d - %d;\n", form->lane, form->width);

    for (int axis = 0; axis < form->kept; axis++)
        open_loop(writer, axis);
    if (nd_ocl_form_reduces(form))
        nd_write_row(writer, &shape);
    else
        nd_write_elements(writer, 0);
    nd_writer_close(writer, form->kept);
}
