/* Sharing a kernel's indices out among work-items. Whatever affects the order of a reduction
 * follows from the kernel and constants, never from the number of compute units. */
#include "ocl/form.h"

/* CPU */
#define SMALLEST_TILE 16384 /* indices that pay for a work-item */
#define MOST_TILES 1024
#define MOST_PARTS 256
#define SHORTEST_PART 128
#define ENOUGH_ROWS 32          /* to keep threads busy without splitting */
#define ENOUGH_ROWS_ACROSS 1024 /* likewise, where a work-item needs many neighbouring rows */

/* GPU */
#define ENOUGH_GROUPS 1024 /* what the largest GPUs run at once */
#define SPLIT_GROUPS 4096
#define TERMS_PER_MEMBER 16 /* that pay for the barriers of a team */
#define SMALLEST_TEAM 8     /* whose reads still fill a sector of memory */
#define GROUPS_PER_UNIT 64
#define ITEMS_THAT_FILL_A_GPU ((int64_t)1 << 18)

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return nd_max(low, nd_min(value, high));
}

static int64_t power_of_two_above(int64_t value) {
    return value <= 1 ? 1 : (int64_t)1 << (64 - __builtin_clzll(value - 1));
}

/* Gives the axes from `first` up to `end` tiles of about `budget` indices in all, the innermost
 * first. On entry each tile has its least extent. */
static void grow_tiles(const nd_kernel *kernel, const nd_ocl_form *form, int first, int end,
                       int64_t budget, int64_t longest_run, int64_t *tile) {
    for (int axis = end - 1; axis >= first && nd_ocl_form_has_loop(form, axis); axis--) {
        int64_t most = kernel->shape[axis];
        if (axis == form->lane)
            most = nd_min(most, longest_run);
        tile[axis] = nd_max(tile[axis], nd_min(budget, most));
        budget /= tile[axis];
    }
}

/* How many cache lines of a transposed operand a tile can keep in use. Few fit if they are a
 * multiple of a large power of two apart. */
static int64_t transposed_run(const nd_kernel *kernel, const nd_ocl_form *form) {
    for (int i = 0; i < kernel->operand_count; i++)
        if (form->steps[i] == ND_STEP_ANY && kernel->operands[i].strides[form->lane] % 1024 == 0)
            return 16;
    return 128;
}

static void choose_tiles(const nd_ocl_device *device, const nd_kernel *kernel,
                         const nd_ocl_form *form, nd_ocl_geometry *geometry) {
    int64_t *tile = geometry->tile;
    int64_t total = geometry->rows * geometry->length;
    bool across = nd_ocl_form_is_across(form);
    bool split = form->splittable && total > 4 * SMALLEST_TILE &&
                 geometry->rows < (across ? ENOUGH_ROWS_ACROSS : ENOUGH_ROWS) &&
                 geometry->length > 8 * SHORTEST_PART;
    for (int axis = 0; axis < kernel->ndim; axis++) {
        bool whole = split ? axis < kernel->kept : axis >= kernel->kept;
        tile[axis] = whole && nd_ocl_form_has_loop(form, axis) ? kernel->shape[axis] : 1;
    }

    if (split) {
        int64_t budget = nd_max(SMALLEST_TILE, total / MOST_PARTS) / geometry->rows;
        grow_tiles(kernel, form, kernel->kept, kernel->ndim, nd_max(budget, SHORTEST_PART),
                   INT64_MAX, tile);
    } else {
        int64_t budget = nd_max(SMALLEST_TILE, total / MOST_TILES) / geometry->length;
        int partner = nd_ocl_form_reduces(form) ? ND_NO_AXIS : nd_ocl_transposed_axis(kernel, form);
        bool transposed = partner < form->lane && nd_ocl_form_has_loop(form, partner);
        if (transposed)
            tile[partner] = nd_min(kernel->shape[partner], 16);
        if (across) /* memory streams best in long runs: make no more than threads need */
            tile[form->lane] =
                nd_min(nd_ceil_div(kernel->shape[form->lane], device->compute_units), 1024);
        grow_tiles(kernel, form, 0, kernel->kept, budget,
                   transposed ? transposed_run(kernel, form) : INT64_MAX, tile);
    }

    tile[form->lane] = nd_ceil_div(tile[form->lane], form->width) * form->width;
    geometry->groups = 1;
    for (int axis = 0; axis < kernel->ndim; axis++) {
        /* The last tile along the lane axis must hold a whole vector. */
        int64_t slack = axis == form->lane ? form->width - 1 : 0;
        geometry->tiles[axis] = nd_ceil_div(kernel->shape[axis] - slack, tile[axis]);
        geometry->groups *= geometry->tiles[axis];
        if (axis >= kernel->kept)
            geometry->parts *= geometry->tiles[axis];
    }
}

static void choose_grid(const nd_ocl_device *device, const nd_kernel *kernel,
                        const nd_ocl_form *form, nd_ocl_geometry *geometry) {
    geometry->rows = 1;
    for (int axis = 0; axis < kernel->ndim; axis++) {
        bool patched = form->partner != ND_NO_AXIS && (axis == form->lane || axis == form->partner);
        int64_t side = patched ? ND_OCL_PATCH : 1;
        geometry->tiles[axis] = nd_ceil_div(kernel->shape[axis], side);
        geometry->rows *= geometry->tiles[axis] * side;
    }
    geometry->groups =
        nd_min(nd_ceil_div(geometry->rows, (int64_t)geometry->group_size * form->depth),
               (int64_t)device->compute_units * GROUPS_PER_UNIT);
}

static void choose_teams(const nd_kernel *kernel, const nd_ocl_form *form,
                         nd_ocl_geometry *geometry) {
    int64_t largest_team = geometry->group_size;
    if (nd_ocl_form_is_across(form)) {
        /* Enough neighbouring rows to a group that its reads coalesce. Rows that cannot be split
         * get more groups instead. */
        int64_t neighbours = nd_min(power_of_two_above(geometry->rows), form->splittable ? 32 : 8);
        largest_team = geometry->rows >= ITEMS_THAT_FILL_A_GPU ? 1 : largest_team / neighbours;
    }
    geometry->team = clamp(power_of_two_above(geometry->length / 4), 1, largest_team);
    while (geometry->team > SMALLEST_TEAM &&
           geometry->team / 2 * TERMS_PER_MEMBER >= geometry->length &&
           geometry->team / 2 * geometry->rows >= ITEMS_THAT_FILL_A_GPU)
        geometry->team /= 2;
    int64_t row_groups = nd_ceil_div(geometry->rows, geometry->group_size / geometry->team);
    int64_t steps = geometry->length / geometry->team;
    if (form->splittable && row_groups < ENOUGH_GROUPS && steps > 64) {
        int64_t parts = nd_min(SPLIT_GROUPS / row_groups, steps / 16);
        geometry->span = nd_ceil_div(steps, parts) * geometry->team;
        geometry->parts = nd_ceil_div(geometry->length, geometry->span);
    }
    geometry->groups = row_groups * geometry->parts;
}

void nd_ocl_geometry_choose(const nd_ocl_device *device, const nd_kernel *kernel,
                            const nd_ocl_form *form, int group_size, nd_ocl_geometry *geometry) {
    geometry->group_size = group_size;
    geometry->rows = nd_shape_size(kernel->kept, kernel->shape);
    geometry->length = nd_shape_size(kernel->ndim - kernel->kept, kernel->shape + kernel->kept);
    geometry->span = geometry->length;
    geometry->parts = geometry->team = 1;
    for (int axis = 0; axis < kernel->ndim; axis++) {
        geometry->tile[axis] = 1;
        geometry->tiles[axis] = kernel->shape[axis];
    }
    if (device->cpu_shapes)
        choose_tiles(device, kernel, form, geometry);
    else if (nd_ocl_form_reduces(form))
        choose_teams(kernel, form, geometry);
    else
        choose_grid(device, kernel, form, geometry);
}

void nd_ocl_geometry_finish(nd_ocl_geometry *geometry) {
    geometry->team = nd_min(power_of_two_above(geometry->parts / 4), geometry->group_size);
    geometry->groups = nd_ceil_div(geometry->rows, geometry->group_size / geometry->team);
}
