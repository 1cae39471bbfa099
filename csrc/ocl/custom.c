/* A user's program is built with its signature kept, so that calls can be checked against it. It is
 * no part of the device's cache: whoever built it keeps it. */
#include "ocl/custom.h"

#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "model/trace.h"
#include "ocl/device.h"

/* What a work-item is taken to cost, in additions, to bound the queue. */
#define ITEM_COST 64

void nd_ocl_drain(nd_device *base) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    if (!device->queue || nd_ocl_forked())
        return;
    void *token = nd_host.unlock();
    nd_cl.clFinish(device->queue);
    nd_host.lock(token);
}

static void add_log(const nd_ocl_device *device, cl_program program, nd_text *log) {
    size_t size = 0;
    nd_cl.clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *text = calloc(size + 1, 1);
    if (text) {
        nd_cl.clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, text, NULL);
        nd_text_add(log, "%s", text);
    }
    free(text);
}

static nd_status fail_no_kernel(cl_program program, const char *name) {
    char names[ND_MESSAGE_BYTES / 2] = "";
    nd_cl.clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof names - 1, names, NULL);
    for (char *mark = strchr(names, ';'); mark; mark = strchr(mark, ';'))
        *mark = ' ';
    return nd_fail(ND_ERR_VALUE, "the source has no kernel named '%s'%s%s", name,
                   *names ? "; it has: " : "", names);
}

static nd_status compile(const nd_ocl_device *device, const char *source, const char *name,
                         const char *options, nd_ocl_custom *custom, nd_text *log) {
    cl_int error;
    cl_program program = nd_cl.clCreateProgramWithSource(device->context, 1, &source, NULL, &error);
    ND_TRY(nd_ocl_check_memory(error, "clCreateProgramWithSource"));
    error = nd_cl.clBuildProgram(program, 1, &device->id, options, NULL, NULL);
    nd_status status;
    if (error) {
        add_log(device, program, log);
        status = nd_fail(ND_ERR_DEVICE, "%s could not build the kernel '%s' (OpenCL error %d)",
                         device->base.name, name, error);
    } else {
        custom->kernel = nd_cl.clCreateKernel(program, name, &error);
        status = error == CL_INVALID_KERNEL_NAME ? fail_no_kernel(program, name)
                                                 : nd_ocl_check_memory(error, "clCreateKernel");
    }
    nd_cl.clReleaseProgram(program);
    return status;
}

static nd_status ask(const nd_ocl_custom *custom, cl_uint property, size_t size, void *value) {
    cl_device_id id = nd_ocl_device_of(custom->device)->id;
    return nd_ocl_check(
        nd_cl.clGetKernelWorkGroupInfo(custom->kernel, id, property, size, value, NULL),
        "clGetKernelWorkGroupInfo");
}

/* Before any argument is set, the kernel's local memory is only what its source declares. */
static nd_status find_limits(nd_ocl_custom *custom) {
    cl_uint count;
    size_t most;
    size_t required[3];
    cl_ulong local_bytes;
    ND_TRY(nd_ocl_check(
        nd_cl.clGetKernelInfo(custom->kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL),
        "clGetKernelInfo"));
    ND_TRY(ask(custom, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most));
    ND_TRY(ask(custom, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof required, required));
    ND_TRY(ask(custom, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes));
    custom->parameter_count = (int)count;
    custom->max_group = (int64_t)most;
    for (int axis = 0; axis < 3; axis++)
        custom->required_group[axis] = (int64_t)required[axis];
    custom->local_bytes_free = nd_ocl_device_of(custom->device)->local_bytes - (int64_t)local_bytes;
    return ND_OK;
}

nd_status nd_ocl_custom_build(nd_device *base, const char *source, const char *name,
                              const char *options, nd_ocl_custom *custom, nd_text *log) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    *custom = (nd_ocl_custom){.device = base};
    ND_TRY(nd_ocl_open(device));
    nd_text all_options = {0};
    nd_text_add(&all_options, "-cl-kernel-arg-info %s", options);
    if (all_options.failed) {
        nd_text_free(&all_options);
        return nd_fail_no_memory();
    }
    nd_span span = nd_span_start();
    void *token = nd_ocl_compiler_enter();
    nd_status status = compile(device, source, name, all_options.data, custom, log);
    nd_ocl_compiler_leave(token);
    nd_text_free(&all_options);
    ND_TRY(status);
    base->stats.compiles++;
    nd_trace_compile(&span, base, name, source);
    return find_limits(custom);
}

void nd_ocl_custom_release(nd_ocl_custom *custom) {
    if (custom->kernel && !nd_ocl_forked())
        nd_cl.clReleaseKernel(custom->kernel);
    custom->kernel = NULL;
}

static nd_status ask_parameter(const nd_ocl_custom *custom, int index, cl_uint property,
                               size_t size, void *value) {
    return nd_ocl_check(
        nd_cl.clGetKernelArgInfo(custom->kernel, index, property, size, value, NULL),
        "asking for the kernel's signature");
}

nd_status nd_ocl_custom_parameter(const nd_ocl_custom *custom, int index,
                                  nd_ocl_parameter *parameter) {
    cl_uint space;
    cl_ulong qualifiers;
    ND_TRY(nd_ocl_open(nd_ocl_device_of(custom->device)));
    ND_TRY(ask_parameter(custom, index, CL_KERNEL_ARG_NAME, ND_OCL_NAME_BYTES, parameter->name));
    ND_TRY(
        ask_parameter(custom, index, CL_KERNEL_ARG_TYPE_NAME, ND_OCL_NAME_BYTES, parameter->type));
    ND_TRY(ask_parameter(custom, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space));
    ND_TRY(
        ask_parameter(custom, index, CL_KERNEL_ARG_TYPE_QUALIFIER, sizeof qualifiers, &qualifiers));
    parameter->space = space == CL_KERNEL_ARG_ADDRESS_GLOBAL     ? "global"
                       : space == CL_KERNEL_ARG_ADDRESS_CONSTANT ? "constant"
                       : space == CL_KERNEL_ARG_ADDRESS_LOCAL    ? "local"
                                                                 : "private";
    parameter->is_const =
        qualifiers & CL_KERNEL_ARG_TYPE_CONST || space == CL_KERNEL_ARG_ADDRESS_CONSTANT;
    return ND_OK;
}

nd_status nd_ocl_custom_launch(const nd_ocl_custom *custom, const nd_ocl_custom_argument *arguments,
                               const nd_ocl_range *range) {
    nd_ocl_device *device = nd_ocl_device_of(custom->device);
    ND_TRY(nd_ocl_open(device));
    for (int i = 0; i < custom->parameter_count; i++) {
        cl_int error =
            nd_cl.clSetKernelArg(custom->kernel, i, arguments[i].size, arguments[i].value);
        if (error)
            return nd_fail(ND_ERR_VALUE, "%s refused argument %d with OpenCL error %d",
                           device->base.name, i + 1, error);
    }
    cl_int error = nd_cl.clEnqueueNDRangeKernel(
        device->queue, custom->kernel, range->ndim, NULL, range->global,
        range->local[0] ? range->local : NULL, 0, NULL, NULL);
    if (error == CL_INVALID_WORK_GROUP_SIZE || error == CL_INVALID_WORK_ITEM_SIZE ||
        error == CL_INVALID_GLOBAL_WORK_SIZE)
        return nd_fail(ND_ERR_VALUE, "%s refused the global or local size with OpenCL error %d",
                       device->base.name, error);
    ND_TRY(nd_ocl_check(error, "clEnqueueNDRangeKernel"));
    device->base.stats.kernels++;
    double work = ITEM_COST;
    for (int axis = 0; axis < range->ndim; axis++)
        work *= (double)range->global[axis];
    return nd_ocl_enqueued(device, work);
}
