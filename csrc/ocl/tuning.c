/* The defaults for large products, and the rules that any parameters of CLBlast must meet. */
#include "ocl/tuning.h"

#include <string.h>

#include "ocl/device.h"

const char *const nd_gemm_parameter_names[] = {
#define X(name) #name,
    ND_GEMM_PARAMETERS(X)
#undef X
};

enum { VENDOR_NVIDIA = 0x10DE, VENDOR_AMD = 0x1002, VENDOR_INTEL = 0x8086, VENDOR_ANY = 0 };

/* Results that users of the devices named gave to CLBlast's tuning database. CLBlast's own choice
 * is not trusted: for a GPU newer than itself it takes very small tiles, and for some older ones
 * the variant that is wrong. The first row that fits is taken. */
static const struct {
    int64_t vendor;
    nd_dtype dtype;
    int parameters[ND_GEMM_PARAMETER_COUNT];
} gpu_defaults[] = {
    /* RTX 3090, A6000 and 5080 */
    {VENDOR_NVIDIA, ND_FLOAT32, {32, 2, 16, 16, 64, 8, 8, 64, 1, 1, 0, 0, 4, 4, 1024}},
    /* A100 */
    {VENDOR_NVIDIA, ND_FLOAT64, {32, 2, 32, 32, 64, 8, 8, 32, 1, 1, 0, 0, 2, 2, 1024}},
    {VENDOR_NVIDIA, ND_COMPLEX64, {32, 2, 8, 8, 16, 16, 16, 32, 1, 1, 0, 0, 2, 2, 1024}},
    {VENDOR_NVIDIA, ND_COMPLEX128, {16, 2, 8, 8, 16, 32, 16, 32, 1, 1, 1, 1, 2, 1, 1024}},
    /* the best across AMD's GPUs */
    {VENDOR_AMD, ND_FLOAT32, {32, 2, 16, 16, 64, 8, 8, 64, 1, 1, 0, 0, 4, 4, 512}},
    {VENDOR_AMD, ND_FLOAT64, {32, 2, 16, 16, 64, 16, 16, 64, 1, 1, 0, 0, 4, 2, 512}},
    {VENDOR_AMD, ND_COMPLEX64, {32, 2, 16, 16, 64, 16, 16, 64, 1, 1, 0, 0, 1, 2, 512}},
    {VENDOR_AMD, ND_COMPLEX128, {32, 2, 16, 16, 32, 16, 16, 32, 1, 1, 0, 0, 2, 2, 512}},
    /* the best across Intel's GPUs, and for complex64 the Iris Xe */
    {VENDOR_INTEL, ND_FLOAT32, {32, 2, 16, 16, 64, 8, 8, 64, 1, 1, 0, 0, 4, 2, 512}},
    {VENDOR_INTEL, ND_FLOAT64, {32, 2, 8, 8, 16, 8, 8, 64, 0, 0, 0, 0, 1, 4, 512}},
    {VENDOR_INTEL, ND_COMPLEX64, {32, 2, 8, 8, 32, 8, 8, 32, 1, 1, 0, 0, 4, 4, 512}},
    {VENDOR_INTEL, ND_COMPLEX128, {32, 2, 8, 8, 16, 8, 8, 32, 0, 0, 0, 0, 1, 4, 512}},
    /* ndres's own: small enough for nearly any device */
    {VENDOR_ANY, ND_FLOAT32, {32, 2, 8, 8, 32, 8, 8, 32, 1, 1, 0, 0, 2, 2, 512}},
    {VENDOR_ANY, ND_FLOAT64, {16, 2, 8, 8, 32, 8, 8, 32, 1, 1, 0, 0, 2, 2, 512}},
    {VENDOR_ANY, ND_COMPLEX64, {16, 2, 8, 8, 32, 8, 8, 32, 1, 1, 0, 0, 2, 2, 512}},
    {VENDOR_ANY, ND_COMPLEX128, {16, 2, 8, 8, 16, 8, 8, 16, 1, 1, 0, 0, 1, 1, 512}},
};

static bool divides(int divisor, int value) {
    return divisor > 0 && value % divisor == 0;
}

/* One side of a tile: the work-items that compute it, and those that load it, in whole vectors. */
static bool side_fits(const int *p, int tile, int computers, int loaders, int vector) {
    int items = p[ND_GEMM_MDIMC] * p[ND_GEMM_NDIMC];
    return vector <= 16 && divides(computers * vector, tile) && divides(loaders * vector, tile) &&
           divides(items / loaders, p[ND_GEMM_KWG]);
}

bool nd_gemm_parameters_fit(nd_device *base, nd_dtype dtype, const int *parameters) {
    const nd_ocl_device *device = nd_ocl_device_of(base);
    const int *p = parameters;
    for (int i = 0; i < ND_GEMM_XGEMM_MIN_INDIRECT_SIZE; i++) {
        bool is_switch = i >= ND_GEMM_SA && i <= ND_GEMM_STRN;
        if (is_switch ? p[i] != 0 && p[i] != 1 : !divides(p[i], ND_GEMM_LARGEST_TILE))
            return false;
    }
    int shared = p[ND_GEMM_KWG] * (p[ND_GEMM_SA] * p[ND_GEMM_MWG] + p[ND_GEMM_SB] * p[ND_GEMM_NWG]);
    int threshold = p[ND_GEMM_XGEMM_MIN_INDIRECT_SIZE]; /* CLBlast cubes it */
    return threshold > 0 && threshold <= 1 << 20 && divides(p[ND_GEMM_KWI], p[ND_GEMM_KWG]) &&
           side_fits(p, p[ND_GEMM_MWG], p[ND_GEMM_MDIMC], p[ND_GEMM_MDIMA], p[ND_GEMM_VWM]) &&
           side_fits(p, p[ND_GEMM_NWG], p[ND_GEMM_NDIMC], p[ND_GEMM_NDIMB], p[ND_GEMM_VWN]) &&
           p[ND_GEMM_MDIMC] * p[ND_GEMM_NDIMC] <= device->max_group &&
           (int64_t)shared * nd_dtype_size(dtype) <= device->local_bytes;
}

/* On a CPU the tiled kernel beats CLBlast at its best, which is a register tile for each work-item.
 * Vectors wider than a register would make its builds print warnings. */
static nd_gemm_choice default_for_cpu(const nd_ocl_device *device, nd_dtype dtype) {
    int register_bytes = device->native_floats >= 16 ? 64 : 32;
    int vector = register_bytes / nd_dtype_size(dtype);
    int rows = 128 / nd_dtype_size(dtype);
    int columns = register_bytes / 8;
    return (nd_gemm_choice){
        .by_clblast = !device->cpu_shapes,
        .parameters = {32, 8, 1, 1, rows, 1, 1, columns, 0, 0, 0, 0, vector, 1, 1},
    };
}

static nd_gemm_choice default_for_gpu(nd_ocl_device *device, nd_dtype dtype) {
    nd_gemm_choice choice = {0};
    for (int i = 0; i < ND_COUNT(gpu_defaults) && !choice.by_clblast; i++) {
        memcpy(choice.parameters, gpu_defaults[i].parameters, sizeof choice.parameters);
        choice.by_clblast =
            gpu_defaults[i].dtype == dtype &&
            (gpu_defaults[i].vendor == device->vendor || gpu_defaults[i].vendor == VENDOR_ANY) &&
            nd_gemm_parameters_fit(&device->base, dtype, choice.parameters);
    }
    return choice;
}

static nd_gemm_choice *choices_of(nd_device *base) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    if (!device->has_gemm_choices) {
        for (int dtype = 0; dtype < ND_DTYPE_COUNT; dtype++)
            if (nd_gemm_has_dtype(dtype))
                device->gemm_choices[dtype] = base->is_accelerator ? default_for_gpu(device, dtype)
                                                                   : default_for_cpu(device, dtype);
        nd_tuning_file_read(base, device->gemm_choices);
        device->has_gemm_choices = true;
    }
    return device->gemm_choices;
}

nd_gemm_choice nd_gemm_choice_of(nd_device *base, nd_dtype dtype) {
    return choices_of(base)[dtype];
}

void nd_gemm_choose(nd_device *base, nd_dtype dtype, nd_gemm_choice choice) {
    choices_of(base)[dtype] = choice;
    nd_ocl_device_of(base)->clblast_informed &= ~(1U << dtype);
}
