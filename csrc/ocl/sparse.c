/* Launches the products with a CSR matrix in kernels/sparse*.cl. */
#include "ocl/sparse.h"

#include "kernel_sources.h"
#include "memory/scratch.h"
#include "ocl/programs.h"
#include "ocl/values.h"

/* Steps in a piece. A group's sums fit the least local memory that OpenCL allows, in any dtype. */
#define GROUP_PIECE 1024
#define GPU_ITEM_PIECE 128
#define CPU_ITEM_PIECE 4096

#define GPU_GROUP 128
#define CPU_FINISHED_COLUMNS 1024

typedef struct {
    const char *text;
    int lanes;
    int64_t piece_steps;
    int64_t run_items, finish_items; /* for each piece; no items to run stands for a whole group */
} shape;

static shape choose_shape(const nd_ocl_device *device, nd_dtype dtype, int64_t width) {
    if (!device->cpu_shapes && width == 1)
        return (shape){ND_SOURCE_SPARSE_GROUPS, 1, GROUP_PIECE, 0, 1};
    if (!device->cpu_shapes)
        return (shape){ND_SOURCE_SPARSE_ITEMS, 1, GPU_ITEM_PIECE, width, width};
    int lanes = nd_dtype_is_complex(dtype) || width < 4 ? 1 : width < 16 ? 4 : 16;
    return (shape){ND_SOURCE_SPARSE_ITEMS, lanes, CPU_ITEM_PIECE, 1,
                   nd_ceil_div(width, CPU_FINISHED_COLUMNS)};
}

static nd_status find_program(nd_ocl_device *device, const nd_sparse_product *product,
                              const shape *chosen, const nd_ocl_program **program) {
    nd_dtype dtype = product->operands[ND_SPARSE_OUT].dtype;
    /* Wrapping products have the same bits signed or not. */
    if (nd_dtype_is_integer(dtype))
        dtype = nd_dtype_size(dtype) == 4 ? ND_UINT32 : ND_UINT64;
    nd_dtype index = product->operands[ND_SPARSE_TARGETS].dtype;
    char name[] = {
        'C', 'S', 'R', (char)dtype, (char)index, (char)chosen->lanes, (char)(product->width == 1)};
    nd_ocl_key key = {name, sizeof name};
    *program = nd_ocl_program_find(device, key);
    if (*program)
        return ND_OK;

    const char *real = nd_ocl_type_name(nd_dtype_real(dtype));
    bool is_complex = nd_dtype_is_complex(dtype);
    nd_text source = {0};
    nd_text_add(&source, "%s#define R %s\n#define T %s%s\n#define PARTS %d\n#define I %s\n",
                ND_SOURCE_PRELUDE, real, real, is_complex ? "2" : "", is_complex ? 2 : 1,
                nd_ocl_type_name(index));
    nd_text_add(&source, "#define WIDTH %s\n#define LANES %d\n#define TILE %d\n",
                product->width == 1 ? "1L" : "p.width", chosen->lanes, GROUP_PIECE);
    nd_text_add(&source, "#define ON_CPU %d\n#define FINISHED %d\n%s%s", device->cpu_shapes,
                device->cpu_shapes ? CPU_FINISHED_COLUMNS : 1, ND_SOURCE_SPARSE, chosen->text);
    nd_status status =
        nd_ocl_program_build(device, key, &source, nd_dtype_is_double(dtype), program);
    nd_text_free(&source);
    return status;
}

nd_status nd_ocl_multiply_sparse(nd_device *base, const nd_sparse_product *product) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    nd_dtype dtype = product->operands[ND_SPARSE_OUT].dtype;
    shape chosen = choose_shape(device, dtype, product->width);
    const nd_ocl_program *program;
    ND_TRY(find_program(device, product, &chosen, &program));

    int64_t steps = product->entries + product->target_rows;
    int64_t pieces = nd_ceil_div(steps, chosen.piece_steps);
    /* The struct `product` of kernels/sparse.cl. */
    struct {
        int64_t offsets[ND_SPARSE_OPERANDS];
        int64_t entries, rows, source_rows, width;
        int64_t pieces, piece_steps;
    } record = {
        {0},    product->entries,  product->target_rows, product->source_rows, product->width,
        pieces, chosen.piece_steps};
    nd_ocl_argument arguments[ND_SPARSE_OPERANDS + 2];
    for (int i = 0; i < ND_SPARSE_OPERANDS; i++) {
        const nd_operand *operand = &product->operands[i];
        record.offsets[i] = operand->offset / nd_dtype_size(operand->dtype);
        arguments[i] = (nd_ocl_argument){sizeof(cl_mem), &operand->block};
    }
    nd_scratch carries;
    ND_TRY(nd_scratch_take(base, pieces * product->width * nd_dtype_size(dtype), &carries));
    arguments[ND_SPARSE_OPERANDS] = (nd_ocl_argument){sizeof(cl_mem), &carries.block};
    arguments[ND_SPARSE_OPERANDS + 1] = (nd_ocl_argument){sizeof record, &record};

    int size = device->cpu_shapes ? 1 : (int)nd_min(GPU_GROUP, program->max_group);
    int64_t groups = chosen.run_items ? nd_ceil_div(pieces * chosen.run_items, size) : pieces;
    nd_status status =
        nd_ocl_program_launch(device, program->run, arguments, ND_COUNT(arguments), groups, size);
    if (status == ND_OK && pieces > 1)
        status = nd_ocl_program_launch(device, program->finish, arguments, ND_COUNT(arguments),
                                       nd_ceil_div(pieces * chosen.finish_items, size), size);
    nd_scratch_give(&carries);
    ND_TRY(status);
    return nd_ocl_enqueued(device, 8.0 * (double)steps * (double)product->width);
}
