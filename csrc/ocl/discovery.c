/* Finding OpenCL devices, and saying why there are none. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ocl/clblast.h"
#include "ocl/device.h"
#include "ocl/indexing.h"
#include "ocl/ocl.h"
#include "ocl/sparse.h"

#define MAX_PLATFORMS 16
#define MAX_DEVICES 32
#define NVIDIA_LIBRARY "libnvidia-opencl.so.1"

static const nd_backend backend = {
    .allocate = nd_ocl_allocate,
    .release = nd_ocl_release,
    .run = nd_ocl_run,
    .multiply = nd_ocl_multiply,
    .multiply_sparse = nd_ocl_multiply_sparse,
    .scatter = nd_ocl_scatter,
    .find_true = nd_ocl_find_true,
    .run_routine = nd_ocl_run_routine,
    .finish = nd_ocl_finish,
    .upload = nd_ocl_upload,
    .download = nd_ocl_download,
    .wrap = nd_ocl_wrap,
    .map = nd_ocl_map,
    .unmap = nd_ocl_unmap,
};

static nd_ocl_device found[MAX_DEVICES];
static int found_count;
static char problem[ND_MESSAGE_BYTES];

typedef enum { MASK_FLOAT64, MASK_UNIFIED, MASK_CLBLAST, MASK_CPU, MASK_COUNT } mask_word;

static nd_status read_mask(bool masked[MASK_COUNT]) {
    static const char *const words[MASK_COUNT] = {"float64", "unified", "clblast", "cpu"};
    const char *list = getenv("NDRES_OPENCL_MASK");
    while (list && *(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ", ");
        int i = 0;
        while (i < MASK_COUNT &&
               (strlen(words[i]) != length || memcmp(words[i], list, length) != 0))
            i++;
        if (i == MASK_COUNT)
            return nd_fail(ND_ERR_VALUE,
                           "NDRES_OPENCL_MASK has the unknown word \"%.*s\"; it takes float64, "
                           "unified, clblast and cpu",
                           (int)length, list);
        masked[i] = true;
        list += length;
    }
    return ND_OK;
}

/* A property of four or eight bytes; 0 if the driver does not have it. */
static int64_t number(cl_device_id id, cl_uint property) {
    union {
        uint32_t narrow;
        uint64_t wide;
    } value = {.wide = 0};
    size_t size = 0;
    if (nd_cl.clGetDeviceInfo(id, property, sizeof value, &value, &size) != CL_SUCCESS)
        return 0;
    return size == sizeof value.narrow ? value.narrow : (int64_t)value.wide;
}

static bool is_usable(cl_device_id id) {
    char version[256] = "";
    int major = 0;
    int minor = 0;
    nd_cl.clGetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version, version, NULL);
    return sscanf(version, "OpenCL %d.%d", &major, &minor) == 2 && (major > 1 || minor >= 2) &&
           number(id, CL_DEVICE_AVAILABLE) && number(id, CL_DEVICE_COMPILER_AVAILABLE);
}

static void describe(nd_device *device, cl_platform_id platform, cl_device_id id) {
    char name[256] = "";
    char platform_name[256] = "";
    char driver[256] = "";
    nd_cl.clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof name, name, NULL);
    nd_cl.clGetDeviceInfo(id, CL_DRIVER_VERSION, sizeof driver, driver, NULL);
    nd_cl.clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name, platform_name, NULL);
    snprintf(device->description, sizeof device->description, "%.80s (%.40s %.30s)", name,
             platform_name, driver);
}

static void add_device(cl_platform_id platform, cl_device_id id, const bool *masked) {
    nd_ocl_device *device = &found[found_count];
    nd_device *base = &device->base;
    int64_t single = number(id, CL_DEVICE_SINGLE_FP_CONFIG);
    size_t item_sizes[16] = {1};
    nd_cl.clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes, NULL);

    base->backend = &backend;
    snprintf(base->name, sizeof base->name, "opencl:%d", found_count++);
    describe(base, platform, id);
    base->is_accelerator = !(number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU);
    base->unified = number(id, CL_DEVICE_HOST_UNIFIED_MEMORY) && !masked[MASK_UNIFIED];
    base->has_float64 = number(id, CL_DEVICE_DOUBLE_FP_CONFIG) && !masked[MASK_FLOAT64];
    base->memory_bytes = number(id, CL_DEVICE_GLOBAL_MEM_SIZE);

    device->id = id;
    device->cpu_shapes = !base->is_accelerator && !masked[MASK_CPU];
    device->use_clblast = !masked[MASK_CLBLAST];
    device->exact_divide = single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    device->vendor = number(id, CL_DEVICE_VENDOR_ID);
    device->compute_units = (int)nd_max(number(id, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
    device->native_floats = (int)number(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
    device->max_group =
        (int)nd_max(nd_min(number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), (int64_t)item_sizes[0]), 1);
    device->local_bytes = number(id, CL_DEVICE_LOCAL_MEM_SIZE);
    device->largest_buffer = number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    device->parameter_bytes = number(id, CL_DEVICE_MAX_PARAMETER_SIZE);

    base->strength = device->compute_units * number(id, CL_DEVICE_MAX_CLOCK_FREQUENCY);
    /* Arguments beyond the device's limit go through a buffer, at the price of one upload. */
    base->max_argument_bytes = (int)nd_max(device->parameter_bytes, 4096);
}

static nd_status explain_no_device(cl_uint platform_count) {
    if (platform_count == 0 && dlopen(NVIDIA_LIBRARY, RTLD_LAZY | RTLD_LOCAL))
        return nd_fail(ND_ERR_DEVICE,
                       "NVIDIA's OpenCL library is installed, but no .icd file names it or it sees "
                       "no GPU; run `echo " NVIDIA_LIBRARY " > /etc/OpenCL/vendors/nvidia.icd`, or "
                       "put that file in a folder of your own and set OCL_ICD_VENDORS to it");
    return nd_fail(ND_ERR_DEVICE,
                   "%s; install your GPU's OpenCL driver, or PoCL for the CPU (Debian and Ubuntu: "
                   "pocl-opencl-icd)",
                   platform_count ? "no OpenCL platform has a device with an OpenCL 1.2 compiler"
                                  : "the OpenCL loader found no platform");
}

static nd_status find_devices(int capacity) {
    bool masked[MASK_COUNT] = {false};
    ND_TRY(read_mask(masked));
    ND_TRY(nd_ocl_load());
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (nd_cl.clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        platform_count = 0;
    for (int p = 0; p < nd_min(platform_count, MAX_PLATFORMS); p++) {
        cl_ulong types = CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR;
        cl_device_id ids[MAX_DEVICES];
        cl_uint count = 0;
        if (nd_cl.clGetDeviceIDs(platforms[p], types, MAX_DEVICES, ids, &count) != CL_SUCCESS)
            continue;
        for (int i = 0; i < nd_min(count, MAX_DEVICES) && found_count < capacity; i++)
            if (is_usable(ids[i]))
                add_device(platforms[p], ids[i], masked);
    }
    return found_count ? ND_OK : explain_no_device(platform_count);
}

int nd_ocl_discover(nd_device **devices, int capacity) {
    nd_ocl_signals signals;
    nd_ocl_signals_save(&signals);
    if (find_devices((int)nd_min(capacity, MAX_DEVICES)) != ND_OK)
        snprintf(problem, sizeof problem, "%s", nd_message());
    nd_ocl_signals_restore(&signals);
    for (int i = 0; i < found_count; i++)
        devices[i] = &found[i].base;
    return found_count;
}

const char *nd_ocl_problem(void) {
    return problem[0] ? problem : NULL;
}

const char *nd_ocl_clblast_problem(void) {
    if (found_count && !found[0].use_clblast)
        return "NDRES_OPENCL_MASK hides CLBlast";
    return nd_clblast_load();
}

void nd_ocl_shutdown(void) {
    if (nd_ocl_forked())
        return;
    for (int i = 0; i < found_count; i++)
        if (found[i].queue)
            nd_cl.clFinish(found[i].queue);
    nd_clblast_shutdown();
}
