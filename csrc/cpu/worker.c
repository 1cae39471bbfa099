/* The interpreter. Values that lie in an operand share that operand's entry in `addresses`, which
 * follows the tile; the others stay where they are, apart from those kept along a row. */
#include "cpu/worker.h"

#include <string.h>

#define EVERY_AXIS (~(nd_axes)0)

static int64_t header_bytes(const nd_program *program) {
    return (int64_t)(sizeof(nd_worker) + program->value_count * sizeof(char *) + 63) & -64;
}

int64_t nd_worker_bytes(const nd_program *program) {
    return header_bytes(program) + program->worker_bytes;
}

void nd_worker_start(nd_worker *worker, const nd_program *program) {
    worker->program = program;
    worker->memory = (char *)worker + header_bytes(program);
    worker->tile = (nd_tile){0};
    for (int i = program->kernel->operand_count; i < program->value_count; i++) {
        const nd_value *value = &program->values[i];
        if (value->place == ND_PLACE_SCALAR)
            worker->addresses[i] = (char *)&program->kernel->scalars[value->home];
        else if (value->place == ND_PLACE_RECIPROCAL)
            worker->addresses[i] = (char *)&program->reciprocals[value->home];
        else
            worker->addresses[i] = worker->memory + value->offset;
    }
}

/* Brings addresses and sizes into line with `index`. */
static void locate_tile(nd_worker *worker) {
    const nd_kernel *kernel = worker->program->kernel;
    const nd_tiling *tiling = &worker->program->tiling;
    int64_t origin[ND_MAX_LOOPS];
    int64_t position = 0;
    for (int axis = 0; axis < kernel->ndim; axis++) {
        origin[axis] = worker->index[axis] * nd_tiling_span(tiling, axis);
        if (axis >= kernel->kept)
            position = position * kernel->shape[axis] + origin[axis];
    }
    for (int i = 0; i < kernel->operand_count; i++) {
        const nd_operand *operand = &kernel->operands[i];
        uintptr_t address = (uintptr_t)operand->block + operand->offset;
        for (int axis = 0; axis < kernel->ndim; axis++)
            address += origin[axis] * operand->strides[axis];
        worker->addresses[i] = (char *)address;
    }
    int64_t width = nd_min(tiling->width, kernel->shape[tiling->across] - origin[tiling->across]);
    int64_t height = 1;
    if (tiling->down != ND_NO_AXIS)
        height = nd_min(tiling->height, kernel->shape[tiling->down] - origin[tiling->down]);
    /* What was spread over the last tile does not fit one of another size. */
    if (width != worker->tile.width || height != worker->tile.height)
        worker->moved = EVERY_AXIS;
    worker->tile.height = height;
    worker->tile.width = width;
    worker->tile.position = position;
    worker->counts[0] = 1;
    worker->counts[ND_FORM_DOWN] = height;
    worker->counts[ND_FORM_ACROSS] = width;
    worker->counts[ND_FORM_DOWN | ND_FORM_ACROSS] = height * width;
}

/* Goes to the tile with this number, in C order over the axes from `first` up to `end`. */
static void seek(nd_worker *worker, int first, int end, int64_t number) {
    const int64_t *counts = worker->program->tiling.counts;
    for (int axis = end - 1; axis >= first; axis--) {
        worker->index[axis] = number < counts[axis] ? number : number % counts[axis];
        number = number < counts[axis] ? 0 : number / counts[axis];
    }
    worker->moved = EVERY_AXIS;
}

/* Does what locate_tile would, after one step along `axis` to a tile of the same size. */
static void slide(nd_worker *worker, int axis) {
    const nd_kernel *kernel = worker->program->kernel;
    int64_t span = nd_tiling_span(&worker->program->tiling, axis);
    for (int i = 0; i < kernel->operand_count; i++)
        worker->addresses[i] =
            (char *)((uintptr_t)worker->addresses[i] + span * kernel->operands[i].strides[axis]);
    if (axis >= kernel->kept)
        worker->tile.position +=
            span * nd_shape_size(kernel->ndim - axis - 1, kernel->shape + axis + 1);
}

/* Goes to the next tile over the axes before `end`. There must be one. */
static void advance(nd_worker *worker, int end) {
    const nd_tiling *tiling = &worker->program->tiling;
    const int64_t *counts = tiling->counts;
    int axis = (int)nd_max(end - 1, 0);
    nd_axes restarted = 0;
    for (; axis > 0 && worker->index[axis] + 1 == counts[axis]; axis--) {
        restarted |= (nd_axes)(counts[axis] > 1) << axis;
        worker->index[axis] = 0;
    }
    worker->moved |= restarted | (nd_axes)1 << axis;
    if (++worker->index[axis] + 1 == counts[axis] || restarted)
        locate_tile(worker);
    else
        slide(worker, axis);
}

static nd_patch patch_of(const nd_worker *worker, const nd_step *step, char *start) {
    const nd_tile *tile = &worker->tile;
    if (step->form == (ND_FORM_DOWN | ND_FORM_ACROSS) && step->down != tile->width * step->across)
        return (nd_patch){start, tile->height, tile->width, step->down, step->across};
    return (nd_patch){start, 1, worker->counts[step->form], 0, step->across};
}

static void count_offsets(const nd_patch *patch, int64_t *out) {
    nd_patch p = *patch;
    for (int64_t row = 0; row < p.height; row++) {
        int64_t offset = (int64_t)(uintptr_t)p.start + row * p.down;
#pragma GCC unroll 4
        for (int64_t i = 0; i < p.width; i++, offset += p.across)
            *out++ = offset;
    }
}

static void look_up_rows(const nd_worker *worker, const nd_step *step, nd_patch all) {
    int size = worker->program->values[step->args[0]].size;
    const int64_t *offsets = (const int64_t *)worker->addresses[step->args[1]];
    char *out = worker->addresses[step->out];
    if (step->uniform) {
        all.start += *offsets * size;
        step->moves->gather(&all, out);
        return;
    }
    nd_patch row = {.height = 1, .width = worker->tile.width, .across = step->across};
    for (int64_t i = 0; i < worker->tile.height; i++, out += row.width * size) {
        row.start = all.start + i * step->down + offsets[i] * size;
        step->moves->gather(&row, out);
    }
}

static void run_other_step(nd_worker *worker, const nd_step *step) {
    const nd_tile *tile = &worker->tile;
    char *out = worker->addresses[step->out];
    char *in = worker->addresses[step->args[0]];
    nd_patch patch = patch_of(worker, step, step->kind == ND_STEP_STORE ? out : in);
    switch (step->kind) {
    case ND_STEP_INDEX:
        count_offsets(&patch, (int64_t *)out);
        break;
    case ND_STEP_SOURCE:
        step->source(&patch, *(const uint64_t *)worker->addresses[step->args[1]],
                     *(const uint64_t *)worker->addresses[step->args[2]], out);
        break;
    case ND_STEP_LOOK_UP:
        step->moves->look_up(&patch, out, (const int64_t *)worker->addresses[step->args[1]]);
        break;
    case ND_STEP_LOOK_UP_ROWS:
        look_up_rows(worker, step, patch);
        break;
    case ND_STEP_STORE:
        if (step->dense && worker->program->values[step->out].streams)
            nd_cpu_loops.stream(out, in, patch.width * patch.across);
        else
            step->move(&patch, in);
        break;
    case ND_STEP_FOLD:
        step->reduce->fold(tile->height, tile->width, out, in);
        break;
    case ND_STEP_SEEK:
        step->reduce->seek(tile->height, tile->width, (nd_leaders){NULL, (int64_t *)out}, in,
                           worker->addresses[step->args[1]], 0);
        break;
    case ND_STEP_ACCUMULATE: {
        const nd_total *total = &worker->program->totals[step->total];
        nd_total_add(worker->program, total, worker->memory + total->offset, tile, in);
        break;
    }
    default:
        step->move(&patch, out);
    }
}

static void run_chain(const nd_worker *worker, const nd_step *head) {
    const nd_program *program = worker->program;
    int size = nd_dtype_size(head->dtype);
    int64_t bytes = worker->counts[head->form] * size;
    const nd_typed_loops *loops = nd_cpu_loops.typed[head->dtype];
    const nd_chain_link *links = &program->links[head->first_link];
    int least = nd_loops_short_chain_bytes();
    int64_t done = 0;
    if (bytes >= nd_cpu_loops.long_chain_bytes)
        done = loops->long_chain(links, worker->addresses, 0, bytes);
    if (bytes - done >= least)
        done = loops->short_chain(links, worker->addresses, done, bytes);
    if (done > 0 && done < bytes && head->repeatable)
        done = loops->short_chain(links, worker->addresses, bytes - least, bytes);
    int64_t rest = (bytes - done) >> __builtin_ctz(size);
    for (const nd_step *step = head; rest > 0 && step < head + head->chain_steps; step++) {
        if (!step->depends)
            continue;
        char *args[ND_MAX_ARITY];
        for (int k = 0; k < ND_MAX_ARITY; k++) {
            bool stays = step->uniform >> k & 1 || program->values[step->args[k]].brief;
            args[k] = worker->addresses[step->args[k]] + (stays ? 0 : done);
        }
        char *out = worker->addresses[step->out] + (program->values[step->out].brief ? 0 : done);
        step->map(rest, out, args[0], args[1], args[2], step->uniform);
    }
}

static void run_segment(nd_worker *worker, int segment) {
    const nd_program *program = worker->program;
    const nd_step *end = &program->steps[program->segments[segment + 1]];
    char *const *at = worker->addresses;
    nd_axes moved = worker->moved;
    for (const nd_step *step = &program->steps[program->segments[segment]]; step < end; step++) {
        if (!(step->depends & moved))
            continue;
        if (step->chain_steps) {
            run_chain(worker, step);
            step += step->chain_steps - 1;
        } else if (step->kind == ND_STEP_MAP) {
            step->map(worker->counts[step->form], at[step->out], at[step->args[0]],
                      at[step->args[1]], at[step->args[2]], step->uniform);
        } else {
            run_other_step(worker, step);
        }
    }
    worker->moved = 0;
}

void nd_worker_enter_block(nd_worker *worker, int64_t block) {
    const nd_kernel *kernel = worker->program->kernel;
    seek(worker, 0, kernel->kept, block);
    seek(worker, kernel->kept, kernel->ndim, 0);
    locate_tile(worker);
}

void nd_worker_run_stage(nd_worker *worker, int stage) {
    worker->moved = EVERY_AXIS;
    run_segment(worker, 2 * stage);
}

void nd_worker_run_pass(nd_worker *worker, int pass, int64_t first, int64_t end) {
    const nd_program *program = worker->program;
    const nd_kernel *kernel = program->kernel;
    seek(worker, kernel->kept, kernel->ndim, first);
    locate_tile(worker);
    for (int64_t number = first; number < end; number++) {
        if (number > first)
            advance(worker, kernel->ndim);
        worker->tile.ordinal = number - first;
        for (int i = 0; i < program->row_value_count; i++) {
            const nd_value *value = &program->values[program->row_values[i]];
            int64_t pitch = nd_program_pitch(program, value->form, value->size);
            worker->addresses[program->row_values[i]] =
                worker->memory + value->offset + number * pitch;
        }
        run_segment(worker, 2 * pass + 1);
    }
    for (int i = 0; i < program->total_count; i++) {
        const nd_total *total = &program->totals[i];
        if (total->pass == pass)
            nd_total_finish(program, total, worker->memory + total->offset, &worker->tile);
    }
}

void nd_worker_run_blocks(nd_worker *worker, int64_t first, int64_t end) {
    const nd_program *program = worker->program;
    nd_worker_enter_block(worker, first);
    for (int64_t block = first; block < end; block++) {
        if (block > first)
            advance(worker, program->kernel->kept);
        if (program->passes == 0) {
            run_segment(worker, 0);
            continue;
        }
        for (int pass = 0; pass < program->passes; pass++) {
            nd_worker_run_stage(worker, pass);
            nd_worker_run_pass(worker, pass, 0, program->tiling.tiles_per_block);
        }
        nd_worker_run_stage(worker, program->passes);
    }
}
