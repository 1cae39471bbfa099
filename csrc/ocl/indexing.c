/* Launches kernels/scatter.cl and kernels/find_true.cl. */
#include "ocl/indexing.h"

#include <stdio.h>
#include <string.h>

#include "kernel_sources.h"
#include "memory/scratch.h"
#include "ocl/programs.h"
#include "ocl/values.h"

#define MOST_GROUPS 1024
#define CPU_RUN 16384            /* elements that are worth a work-item of a CPU driver */
#define BATCH ((int64_t)1 << 31) /* offsets whose numbers fit `winners` */
#define MAX_AXES ND_MAX_RANK     /* which keeps the record under 1,024 bytes */

/* The definitions, which differ between the programs of this file, are the key. */
static nd_status find_program(nd_ocl_device *device, const char *definitions, const char *text,
                              const nd_ocl_program **program) {
    nd_ocl_key key = {definitions, strlen(definitions)};
    *program = nd_ocl_program_find(device, key);
    if (*program)
        return ND_OK;
    nd_text source = {0};
    nd_text_add(&source, "%s%s", definitions, text);
    nd_status status = nd_ocl_program_build(device, key, &source, false, program);
    nd_text_free(&source);
    return status;
}

static int group_size(const nd_ocl_device *device) {
    return device->cpu_shapes ? 1 : (int)nd_min(device->max_group, 64);
}

/* As in scatter.cl, where all but `offsets` count elements of T. */
typedef struct {
    int64_t first, count;
    int64_t offsets, target, values, values_step;
    int64_t offset_elements, least_offset, grain;
    int64_t slice, ndim, per_item;
    int64_t shape[MAX_AXES], target_strides[MAX_AXES], values_strides[MAX_AXES];
} scatter_record;

enum { CLEAR, CONTEND, STORE_WINNERS, STORE_ALL };

static void describe(const nd_scatter *s, scatter_record *record) {
    int size = nd_dtype_size(s->target.dtype);
    *record = (scatter_record){
        .offsets = s->offsets.offset / (int64_t)sizeof(int64_t),
        .target = s->target.offset / size,
        .values = s->values.offset / size,
        .values_step = s->values_step / size,
        .offset_elements = s->offset_bytes / size,
        .least_offset = s->target.reach.low / s->offset_bytes,
        .grain = s->grain,
        .slice = nd_shape_size(s->ndim, s->shape),
        .ndim = s->ndim,
    };
    for (int axis = 0; axis < s->ndim; axis++) {
        record->shape[axis] = s->shape[axis];
        record->target_strides[axis] = s->target.strides[axis] / size;
        record->values_strides[axis] = s->values.strides[axis] / size;
    }
}

static nd_status launch_phase(nd_ocl_device *device, cl_kernel kernel, const nd_scatter *s,
                              scatter_record *record, void *winners, int phase) {
    int64_t items = record->count * (phase < STORE_WINNERS ? 1 : record->slice);
    record->per_item = !device->cpu_shapes ? 1 : s->distinct ? CPU_RUN : items;
    nd_ocl_argument arguments[] = {
        {sizeof(cl_mem), &s->target.block},
        {sizeof(cl_mem), &s->values.block},
        {sizeof(cl_mem), &s->offsets.block},
        {sizeof(cl_mem), &winners},
        {sizeof phase, &phase},
        {sizeof *record, record},
    };
    int size = group_size(device);
    return nd_ocl_program_launch(device, kernel, arguments, ND_COUNT(arguments),
                                 nd_ceil_div(items, record->per_item * size), size);
}

nd_status nd_ocl_scatter(nd_device *base, const nd_scatter *scatter) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    char definitions[64];
    snprintf(definitions, sizeof definitions, "#define T %s\n#define MAX_AXES %d\n",
             nd_ocl_type_name(scatter->target.dtype), MAX_AXES);
    const nd_ocl_program *program;
    ND_TRY(find_program(device, definitions, ND_SOURCE_SCATTER, &program));

    bool contends = !scatter->distinct && !device->cpu_shapes;
    nd_extent reach = scatter->target.reach;
    int64_t targets = (reach.high - reach.low) / scatter->offset_bytes / scatter->grain + 1;
    int64_t bytes = targets * (int64_t)sizeof(uint32_t);
    nd_scratch winners;
    ND_TRY(nd_scratch_take(base, contends ? bytes : 0, &winners));
    scatter_record record;
    describe(scatter, &record);
    nd_status status = ND_OK;
    for (; record.first < scatter->count && status == ND_OK; record.first += BATCH) {
        record.count = nd_min(BATCH, scatter->count - record.first);
        for (int phase = CLEAR; phase <= STORE_ALL && status == ND_OK; phase++)
            if (contends == (phase != STORE_ALL))
                status = launch_phase(device, program->run, scatter, &record, winners.block, phase);
    }
    nd_scratch_give(&winners);
    ND_TRY(status);
    return nd_ocl_enqueued(device, 20.0 * (double)scatter->count * (double)record.slice);
}

nd_status nd_ocl_find_true(nd_device *base, const nd_search *search) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    int size = group_size(device);
    int run = device->cpu_shapes ? CPU_RUN : 16;
    char definitions[64];
    snprintf(definitions, sizeof definitions, "#define GROUP %d\n#define RUN %d\n", size, run);
    const nd_ocl_program *program;
    ND_TRY(find_program(device, definitions, ND_SOURCE_FIND_TRUE, &program));

    int64_t round = (int64_t)size * run;
    int64_t span = nd_ceil_div(search->length, round * MOST_GROUPS) * round;
    int64_t groups = nd_ceil_div(search->length, span);
    int64_t record[] = {search->mask.offset, search->length,
                        search->positions.offset / (int64_t)sizeof(int64_t), search->count, span};
    nd_scratch counts;
    ND_TRY(nd_scratch_take(base, MOST_GROUPS * sizeof(int64_t), &counts));
    nd_ocl_argument arguments[] = {{sizeof(cl_mem), &search->mask.block},
                                   {sizeof(cl_mem), &counts.block},
                                   {sizeof(cl_mem), &search->positions.block},
                                   {sizeof record, record}};
    nd_status status = ND_OK;
    for (int pass = groups == 1; pass < 2 && status == ND_OK; pass++)
        status = nd_ocl_program_launch(device, pass ? program->finish : program->run, arguments,
                                       ND_COUNT(arguments), groups, size);
    nd_scratch_give(&counts);
    ND_TRY(status);
    return nd_ocl_enqueued(device, 4.0 * (double)search->length);
}
