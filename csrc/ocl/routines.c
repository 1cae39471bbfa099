/* The fixed kernels in kernels/routine_*.cl, which kernels/routine.cl wraps. */
#include <string.h>

#include "kernel_sources.h"
#include "ocl/programs.h"
#include "ocl/values.h"

static const struct {
    const char *name, *text;
} routines[] = {
    {"scan", ND_SOURCE_ROUTINE_SCAN},
    {"fold_segments", ND_SOURCE_ROUTINE_SEGMENTS},
    {"count_digits", "#define PLACES 0\n" ND_SOURCE_ROUTINE_RADIX},
    {"place_digits", "#define PLACES 1\n" ND_SOURCE_ROUTINE_RADIX},
    {"search_sorted", ND_SOURCE_ROUTINE_SEARCH},
    {"count_values", ND_SOURCE_ROUTINE_COUNT},
    {"butterflies", ND_SOURCE_ROUTINE_FFT},
};

/* Has no padding. */
typedef struct {
    int32_t routine, constant, combine, operand_count;
    int32_t dtypes[ND_ROUTINE_OPERANDS];
} variant;

static void write_source(const variant *key, nd_text *source) {
    nd_code code = {0};
    nd_dtype first = key->dtypes[0];
    nd_code_add(&code, "#define CONSTANT %d\n", key->constant);
    if (key->combine != ND_OP_COUNT) {
        nd_value arguments[] = {{"a", first, 1}, {"b", first, 1}};
        nd_code_add(&code, "#define COMBINE(a, b) %s\n",
                    nd_value_apply(&code, key->combine, arguments).text);
    }
    for (int i = 0; i < ND_ROUTINE_OPERANDS; i++)
        nd_code_add(&code, "typedef %s T%d;\n", nd_code_type(&code, key->dtypes[i], 1), i);
    nd_code_add(&code, "%s%s", ND_SOURCE_ROUTINE, routines[key->routine].text);
    nd_code_define_helpers(&code, source);
    source->failed |= code.text.failed;
    if (!source->failed)
        nd_text_add(source, "%s", code.text.data);
    nd_text_free(&code.text);
}

static nd_status find_program(nd_ocl_device *device, const nd_routine *routine,
                              const nd_ocl_program **program) {
    variant key = {0, routine->constant, routine->combine, routine->operand_count, {0}};
    while (key.routine < ND_COUNT(routines) &&
           strcmp(routines[key.routine].name, routine->name) != 0)
        key.routine++;
    if (key.routine == ND_COUNT(routines))
        return nd_fail(ND_ERR_VALUE, "there is no such routine");
    bool uses_double = false;
    for (int i = 0; i < routine->operand_count; i++) {
        key.dtypes[i] = routine->operands[i].dtype;
        uses_double |= nd_dtype_is_double(routine->operands[i].dtype);
    }
    *program = nd_ocl_program_find(device, (nd_ocl_key){&key, sizeof key});
    if (*program)
        return ND_OK;
    nd_text source = {0};
    write_source(&key, &source);
    nd_status status =
        nd_ocl_program_build(device, (nd_ocl_key){&key, sizeof key}, &source, uses_double, program);
    nd_text_free(&source);
    return status;
}

nd_status nd_ocl_run_routine(nd_device *base, const nd_routine *routine) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    const nd_ocl_program *program;
    ND_TRY(find_program(device, routine, &program));

    /* As in kernels/routine.cl. A CPU driver gets a few long runs of items. */
    struct {
        int64_t items, run;
        int64_t offsets[ND_ROUTINE_OPERANDS], lasts[ND_ROUTINE_OPERANDS];
        int64_t numbers[ND_ROUTINE_NUMBERS];
    } record = {.items = routine->items, .run = 1};
    if (device->cpu_shapes)
        record.run = nd_ceil_div(routine->items, 16 * (int64_t)device->compute_units);
    memcpy(record.numbers, routine->numbers, sizeof record.numbers);
    nd_ocl_argument arguments[ND_ROUTINE_OPERANDS + 1];
    double work = 0;
    for (int i = 0; i < ND_ROUTINE_OPERANDS; i++) {
        const nd_operand *operand = &routine->operands[i < routine->operand_count ? i : 0];
        arguments[i] = (nd_ocl_argument){sizeof(cl_mem), &operand->block};
        if (i >= routine->operand_count)
            continue;
        record.offsets[i] = operand->offset / nd_dtype_size(operand->dtype);
        record.lasts[i] = routine->lengths[i] - 1;
        work += 16.0 * (double)routine->lengths[i];
    }
    arguments[ND_ROUTINE_OPERANDS] = (nd_ocl_argument){sizeof record, &record};
    int group_size = device->cpu_shapes ? 1 : (int)nd_min(64, program->max_group);
    ND_TRY(nd_ocl_program_launch(device, program->run, arguments, ND_COUNT(arguments),
                                 nd_ceil_div(routine->items, record.run * group_size), group_size));
    return nd_ocl_enqueued(device, work);
}
