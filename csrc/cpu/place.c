/* Decides where values live. A result is made straight in the operand that it is stored to when
 * nothing reads that operand's old elements afterwards. The others share registers by liveness. */
#include "cpu/program.h"
#include "cpu/total.h"

static int segment_count(const nd_program *program) {
    return 2 * program->passes + 1;
}

/* The axes along which tiles can move between two runs of a segment that is not run afresh. */
static nd_axes moving_axes(const nd_program *program, int segment) {
    const nd_kernel *kernel = program->kernel;
    nd_axes moving = 0;
    for (int axis = 0; axis < kernel->ndim; axis++)
        moving |= (nd_axes)(program->tiling.counts[axis] > 1) << axis;
    if (program->passes == 0)
        return moving;
    return segment % 2 ? moving & nd_axes_between(kernel->kept, kernel->ndim) : 0;
}

static void find_readers(nd_program *program) {
    for (int segment = 0; segment < segment_count(program); segment++) {
        nd_axes moving = moving_axes(program, segment);
        for (int i = program->segments[segment]; i < program->segments[segment + 1]; i++) {
            const nd_step *step = &program->steps[i];
            for (int k = 0; k < step->arity; k++) {
                nd_value *value = &program->values[step->args[k]];
                value->last_reader = i;
                value->readers++;
                value->lasting |=
                    value->segment != segment || step->depends & ~value->depends & moving;
            }
        }
    }
}

/* A store that is no longer needed depends on nothing, and so never runs. */
static void elide_stores(nd_program *program) {
    for (int i = 0; i < program->step_count; i++) {
        nd_step *step = &program->steps[i];
        if (step->kind != ND_STEP_STORE || !step->dense)
            continue;
        nd_value *value = &program->values[step->args[0]];
        if (value->place != ND_PLACE_REGISTER || value->lasting)
            continue;
        int last_reader = program->values[step->out].last_reader;
        bool maps = program->steps[value->maker].kind == ND_STEP_MAP;
        if (last_reader > value->maker || (last_reader == value->maker && !maps))
            continue;
        value->streams = program->values[step->out].streams && value->readers == 1;
        value->place = ND_PLACE_OPERAND;
        value->home = step->out;
        step->depends = 0;
    }
}

static int64_t reserve(nd_program *program, int64_t bytes) {
    program->worker_bytes += bytes;
    return program->worker_bytes - bytes;
}

static bool shares_registers(const nd_value *value) {
    return value->place == ND_PLACE_REGISTER && !value->lasting && value->form != 0;
}

static bool ends_at(const nd_value *value, int step) {
    return value->last_reader == step && shares_registers(value);
}

/* Takes the register of an argument that the step may overwrite as it goes. */
static bool inherit_register(nd_program *program, int index, nd_value *out) {
    const nd_step *step = &program->steps[index];
    for (int k = 0; step->kind == ND_STEP_MAP && k < step->arity; k++) {
        nd_value *arg = &program->values[step->args[k]];
        if (ends_at(arg, index) && arg->size == out->size) {
            out->offset = arg->offset;
            arg->last_reader = -1;
            return true;
        }
    }
    return false;
}

/* Registers of one size. */
typedef struct {
    int64_t bytes;
    int free_count;
    int32_t free[ND_MAX_NODES];
} bank;

static int64_t take_register(nd_program *program, bank *b) {
    return b->free_count > 0 ? b->free[--b->free_count] : reserve(program, b->bytes);
}

static void free_arguments(nd_program *program, int index, bool brief, bank *b) {
    const nd_step *step = &program->steps[index];
    for (int k = 0; k < step->arity; k++) {
        nd_value *arg = &program->values[step->args[k]];
        if (ends_at(arg, index) && arg->brief == brief && b->free_count < ND_COUNT(b->free)) {
            b->free[b->free_count++] = (int32_t)arg->offset;
            arg->last_reader = -1;
        }
    }
}

static void assign_registers(nd_program *program) {
    bank banks[2];
    banks[0].bytes =
        nd_program_pitch(program, ND_FORM_DOWN | ND_FORM_ACROSS, program->tiling.widest);
    banks[1].bytes = nd_cpu_loops.long_chain_bytes;
    banks[0].free_count = banks[1].free_count = 0;
    for (int first = 0, end; first < program->step_count; first = end) {
        /* A chain may go over its inputs again, so they keep their registers until it ends. */
        bool chained = program->steps[first].chain_steps > 0;
        end = first + (chained ? program->steps[first].chain_steps : 1);
        for (int i = first; i < end; i++) {
            nd_value *out = &program->values[program->steps[i].out];
            bool needs_register = out->maker == i && out->place == ND_PLACE_REGISTER;
            if (needs_register && !shares_registers(out))
                out->offset = reserve(program, nd_program_pitch(program, out->form, out->size));
            else if (needs_register && (chained || !inherit_register(program, i, out)))
                out->offset = take_register(program, &banks[out->brief]);
            free_arguments(program, i, true, &banks[1]);
        }
        for (int i = first; i < end; i++)
            free_arguments(program, i, false, &banks[0]);
    }
}

static void name_addresses(nd_program *program) {
    for (nd_step *step = program->steps; step < program->steps + program->step_count; step++) {
        step->out = nd_program_address(program, step->out);
        for (int k = 0; k < ND_MAX_ARITY; k++)
            step->args[k] = nd_program_address(program, step->args[k]);
    }
}

void nd_program_place(nd_program *program) {
    program->worker_bytes = program->link_count = 0;
    find_readers(program);
    elide_stores(program);
    for (int segment = 0; segment < segment_count(program); segment++)
        nd_program_chain(program, segment, moving_axes(program, segment));
    assign_registers(program);
    name_addresses(program);
    for (int i = 0; i < program->total_count; i++) {
        nd_total *total = &program->totals[i];
        total->offset = reserve(program, nd_total_plan(program, total));
        program->values[total->value].offset = total->offset + nd_total_result_offset(total);
    }
    for (int i = 0; i < program->row_value_count; i++) {
        nd_value *value = &program->values[program->row_values[i]];
        int64_t pitch = nd_program_pitch(program, value->form, value->size);
        value->offset = reserve(program, pitch * program->tiling.tiles_per_block);
    }
}
