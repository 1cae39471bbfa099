/* The cache is set-associative: a key has one set, whose entries are kept in the order of their
 * last use, and the oldest makes way for a new one. Queued launches keep their kernels alive. */
#include "ocl/programs.h"

#include "model/trace.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SETS 64
#define WAYS 16

typedef struct {
    nd_ocl_program program;
    uint64_t hash;
    size_t key_size;
    unsigned char key[];
} entry;

typedef struct nd_ocl_cache {
    entry *sets[SETS][WAYS];
} nd_ocl_cache;

static uint64_t hash_key(nd_ocl_key key) {
    uint64_t hash = key.size;
    for (size_t at = 0; at < key.size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)key.bytes + at, nd_min(sizeof word, key.size - at));
        hash = nd_hash_mix(hash, word);
    }
    return hash;
}

/* Overwrites set[way]. */
static const nd_ocl_program *put_first(entry **set, int way, entry *used) {
    memmove(set + 1, set, way * sizeof *set);
    set[0] = used;
    return &used->program;
}

const nd_ocl_program *nd_ocl_program_find(nd_ocl_device *device, nd_ocl_key key) {
    if (!device->cache)
        return NULL;
    uint64_t hash = hash_key(key);
    entry **set = device->cache->sets[hash % SETS];
    for (int way = 0; way < WAYS && set[way]; way++)
        if (set[way]->hash == hash && set[way]->key_size == key.size &&
            memcmp(set[way]->key, key.bytes, key.size) == 0)
            return put_first(set, way, set[way]);
    return NULL;
}

static void discard(entry *old) {
    if (old && old->program.run)
        nd_cl.clReleaseKernel(old->program.run);
    if (old && old->program.finish)
        nd_cl.clReleaseKernel(old->program.finish);
    free(old);
}

static nd_status explain_failed_build(nd_ocl_device *device, cl_program program, cl_int error) {
    size_t size = 0;
    nd_cl.clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (!log)
        return nd_fail_no_memory();
    nd_cl.clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    bool empty = log[strspn(log, " \n")] == '\0';
    nd_set_message("%s could not build a kernel (OpenCL error %d): %s", device->base.name, error,
                   empty ? "the log is empty; NVIDIA's driver does this without libnvidia-nvvm"
                         : log);
    free(log);
    return ND_ERR_DEVICE;
}

static int group_limit(nd_ocl_device *device, cl_kernel kernel) {
    size_t limit = device->max_group;
    if (kernel)
        nd_cl.clGetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit,
                                       &limit, NULL);
    return (int)limit;
}

static nd_status compile(nd_ocl_device *device, const char *source, bool uses_double,
                         nd_ocl_program *built) {
    cl_int error;
    cl_program program = nd_cl.clCreateProgramWithSource(device->context, 1, &source, NULL, &error);
    ND_TRY(nd_ocl_check_memory(error, "clCreateProgramWithSource"));
    /* Without -w, some drivers print a count of warnings on the user's terminal. */
    char options[128];
    snprintf(options, sizeof options, "-cl-std=CL1.2 -w%s%s%s",
             device->cpu_shapes ? " -DFOR_CPU" : "",
             device->exact_divide ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
             uses_double ? "" : " -cl-single-precision-constant");
    error = nd_cl.clBuildProgram(program, 1, &device->id, options, NULL, NULL);
    nd_status status = error ? explain_failed_build(device, program, error) : ND_OK;
    if (status == ND_OK) {
        built->run = nd_cl.clCreateKernel(program, "run", &error);
        if (!error && strstr(source, "kernel void finish("))
            built->finish = nd_cl.clCreateKernel(program, "finish", &error);
        status = nd_ocl_check_memory(error, "clCreateKernel");
        built->max_group =
            (int)nd_min(group_limit(device, built->run), group_limit(device, built->finish));
    }
    nd_cl.clReleaseProgram(program);
    return status;
}

nd_status nd_ocl_program_build(nd_ocl_device *device, nd_ocl_key key, const nd_text *source,
                               bool uses_double, const nd_ocl_program **program) {
    if (!device->cache)
        device->cache = calloc(1, sizeof *device->cache);
    entry *fresh = device->cache && !source->failed ? calloc(1, sizeof *fresh + key.size) : NULL;
    if (!fresh)
        return nd_fail_no_memory();
    fresh->hash = hash_key(key);
    fresh->key_size = key.size;
    memcpy(fresh->key, key.bytes, key.size);

    nd_span span = nd_span_start();
    void *token = nd_ocl_compiler_enter();
    nd_status status = compile(device, source->data, uses_double, &fresh->program);
    nd_ocl_compiler_leave(token);
    if (status != ND_OK) {
        discard(fresh);
        return status;
    }
    device->base.stats.compiles++;
    nd_trace_compile(&span, &device->base, NULL, source->data);
    /* If another thread has built the same meanwhile, its entry is never found again, and ages. */
    entry **set = device->cache->sets[fresh->hash % SETS];
    discard(set[WAYS - 1]);
    *program = put_first(set, WAYS - 1, fresh);
    return ND_OK;
}

nd_status nd_ocl_program_launch(nd_ocl_device *device, cl_kernel kernel,
                                const nd_ocl_argument *arguments, int count, int64_t groups,
                                int group_size) {
    for (int i = 0; i < count; i++)
        ND_TRY(nd_ocl_check(nd_cl.clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value),
                            "clSetKernelArg"));
    size_t local = group_size;
    size_t global = groups * local;
    ND_TRY(nd_ocl_check(nd_cl.clEnqueueNDRangeKernel(device->queue, kernel, 1, NULL, &global,
                                                     &local, 0, NULL, NULL),
                        "clEnqueueNDRangeKernel"));
    device->base.stats.kernels++;
    return ND_OK;
}
