/* Running a kernel: find or build its program, take its scratch space, and enqueue it. */
#include <string.h>

#include "memory/scratch.h"
#include "ocl/custom.h"
#include "ocl/form.h"
#include "ocl/programs.h"

typedef struct {
    nd_ocl_device *device;
    const nd_kernel *kernel;
    nd_ocl_form form;
    nd_ocl_geometry geometry;
    nd_ocl_record record;
    nd_scratch partials, spilled;
} launch;

static bool is_dense_vector(const nd_kernel *kernel, const nd_operand *operand) {
    return kernel->shape[0] == 1 || operand->strides[0] == nd_dtype_size(operand->dtype);
}

static bool is_copy_or_fill(const nd_kernel *kernel) {
    if (kernel->ndim != 1 || kernel->kept != 1 || kernel->node_count != 2)
        return false;
    const nd_node *source = &kernel->nodes[0];
    const nd_node *store = &kernel->nodes[1];
    if (!is_dense_vector(kernel, &kernel->operands[store->slot]))
        return false;
    return source->kind == ND_NODE_SCALAR ||
           (source->kind == ND_NODE_LOAD && source->slot != store->slot &&
            is_dense_vector(kernel, &kernel->operands[source->slot]));
}

static nd_status copy_or_fill(nd_ocl_device *device, const nd_kernel *kernel) {
    const nd_node *source = &kernel->nodes[0];
    const nd_operand *to = &kernel->operands[kernel->nodes[1].slot];
    size_t size = nd_dtype_size(to->dtype);
    size_t bytes = kernel->shape[0] * size;
    cl_int error;
    if (source->kind == ND_NODE_SCALAR) {
        error = nd_cl.clEnqueueFillBuffer(device->queue, to->block, &kernel->scalars[source->slot],
                                          size, to->offset, bytes, 0, NULL, NULL);
    } else {
        const nd_operand *from = &kernel->operands[source->slot];
        error = nd_cl.clEnqueueCopyBuffer(device->queue, from->block, to->block, from->offset,
                                          to->offset, bytes, 0, NULL, NULL);
    }
    ND_TRY(nd_ocl_check(error, "a copy or fill"));
    device->base.stats.kernels++;
    return nd_ocl_enqueued(device, (double)bytes);
}

static nd_status find_program(const launch *job, const nd_ocl_program **program) {
    const nd_kernel *kernel = job->kernel;
    unsigned char bytes[sizeof job->form + sizeof kernel->nodes];
    size_t node_bytes = kernel->node_count * sizeof(nd_node);
    memcpy(bytes, &job->form, sizeof job->form);
    memcpy(bytes + sizeof job->form, kernel->nodes, node_bytes);
    nd_ocl_key key = {bytes, sizeof job->form + node_bytes};
    *program = nd_ocl_program_find(job->device, key);
    if (*program)
        return ND_OK;

    bool uses_double = false;
    for (int i = 0; i < kernel->node_count; i++)
        uses_double |= nd_dtype_is_double(kernel->nodes[i].dtype);
    nd_text source = {0};
    nd_ocl_generate(job->device, kernel, &job->form, &source);
    nd_status status = nd_ocl_program_build(job->device, key, &source, uses_double, program);
    nd_text_free(&source);
    return status;
}

void nd_ocl_source(nd_device *base, const nd_kernel *kernel, nd_text *source) {
    if (is_copy_or_fill(kernel))
        return;
    nd_ocl_form form;
    nd_ocl_form_choose(nd_ocl_device_of(base), kernel, &form);
    nd_ocl_generate(nd_ocl_device_of(base), kernel, &form, source);
}

static nd_status enqueue(launch *job, cl_kernel code) {
    const nd_kernel *kernel = job->kernel;
    nd_ocl_argument arguments[ND_MAX_OPERANDS + 2];
    int count = 0;
    for (int i = 0; i < kernel->operand_count; i++)
        if (kernel->operands[i].loaded || kernel->operands[i].stored)
            arguments[count++] = (nd_ocl_argument){sizeof(cl_mem), &kernel->operands[i].block};
    if (job->form.splittable)
        arguments[count++] = (nd_ocl_argument){sizeof(cl_mem), &job->partials.block};
    if (job->spilled.block) {
        ND_TRY(nd_ocl_queue_upload(job->device, job->spilled.block, 0, job->record.bytes,
                                   (int64_t)job->record.size));
        arguments[count++] = (nd_ocl_argument){sizeof(cl_mem), &job->spilled.block};
    } else {
        arguments[count++] = (nd_ocl_argument){job->record.size, job->record.bytes};
    }
    return nd_ocl_program_launch(job->device, code, arguments, count, job->geometry.groups,
                                 job->geometry.group_size);
}

static nd_status enqueue_both(launch *job, const nd_ocl_program *program) {
    ND_TRY(enqueue(job, program->run));
    if (job->geometry.parts == 1)
        return ND_OK;
    nd_ocl_geometry_finish(&job->geometry);
    nd_ocl_record_pack(job->device, job->kernel, &job->form, &job->geometry, &job->record);
    /* Too late for ND_ERR_MEMORY, which promises that nothing was written. */
    return enqueue(job, program->finish) == ND_OK ? ND_OK : ND_ERR_DEVICE;
}

static nd_status enqueue_with_scratch(launch *job, const nd_ocl_program *program) {
    nd_device *device = &job->device->base;
    int64_t record_bytes = (int64_t)job->record.size;
    int64_t partial_bytes = nd_ocl_geometry_slots(&job->geometry) *
                            nd_ocl_partial_bytes(job->kernel, job->kernel->node_count);
    ND_TRY(nd_scratch_take(device, job->geometry.parts > 1 ? partial_bytes : 0, &job->partials));
    bool spills = nd_ocl_record_spills(job->device, job->kernel, job->record.size);
    nd_status status = nd_scratch_take(device, spills ? record_bytes : 0, &job->spilled);
    if (status == ND_OK)
        status = enqueue_both(job, program);
    nd_scratch_give(&job->spilled);
    nd_scratch_give(&job->partials);
    return status;
}

nd_status nd_ocl_run(nd_device *base, const nd_kernel *kernel) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    if (is_copy_or_fill(kernel))
        return copy_or_fill(device, kernel);

    launch job; /* too large to clear */
    job.device = device;
    job.kernel = kernel;
    nd_ocl_form_choose(device, kernel, &job.form);
    const nd_ocl_program *program;
    ND_TRY(find_program(&job, &program));
    int group_size = nd_ocl_group_limit(device, kernel);
    while (group_size > nd_max(program->max_group, 1))
        group_size /= 2;
    nd_ocl_geometry_choose(device, kernel, &job.form, group_size, &job.geometry);
    nd_ocl_record_pack(device, kernel, &job.form, &job.geometry, &job.record);
    ND_TRY(enqueue_with_scratch(&job, program));
    int cost = nd_ocl_kernel_cost(kernel) + 4 * kernel->operand_count;
    return nd_ocl_enqueued(device, (double)nd_shape_size(kernel->ndim, kernel->shape) * cost);
}
