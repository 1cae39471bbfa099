/* The record of a kernel's arguments. One walk both declares the struct and fills it in, so the
 * two cannot disagree. Every field is an unsigned or signed integer at its natural alignment. */
#include <string.h>

#include "ocl/form.h"

typedef struct {
    nd_text *text;        /* when declaring */
    unsigned char *bytes; /* when packing */
    size_t size;
} sink;

/* The field is called `name`, followed by each of `i` and `j` that is not negative. */
static inline void put(sink *out, const void *value, size_t size, const char *name, int i, int j) {
    out->size = (out->size + size - 1) & ~(size - 1);
    if (out->bytes) {
        memcpy(out->bytes + out->size, value, size);
    } else {
        static const char *const types[] = {[1] = "char", [2] = "short", [4] = "int", [8] = "long"};
        nd_text_add(out->text, "%s %s", types[size], name);
        if (i >= 0)
            nd_text_add(out->text, "%d", i);
        if (j >= 0)
            nd_text_add(out->text, "_%d", j);
        nd_text_add(out->text, ";\n");
    }
    out->size += size;
}

static inline void put_integer(sink *out, bool wide, int64_t value, const char *name, int i,
                               int j) {
    int32_t narrow = (int32_t)value;
    if (wide)
        put(out, &value, sizeof value, name, i, j);
    else
        put(out, &narrow, sizeof narrow, name, i, j);
}

/* For any n of so many bits, n / divisor is (mul_hi(n, magic) + n) >> shift, where the sum may need
 * one bit more. */
typedef struct {
    uint64_t magic;
    int shift;
} reciprocal;

static reciprocal reciprocal_of(uint64_t divisor, int bits) {
    if (divisor <= 1)
        return (reciprocal){0, 0};
    int shift = 64 - __builtin_clzll(divisor - 1);
    unsigned __int128 excess = ((unsigned __int128)1 << shift) - divisor;
    return (reciprocal){(uint64_t)((excess << bits) / divisor) + 1, shift};
}

/* Its magic is the field `name`i_0, and its shift `name`i_1. */
static void put_reciprocal(sink *out, uint64_t divisor, int bits, const char *name, int i) {
    reciprocal found = reciprocal_of(divisor, bits);
    put_integer(out, bits == 64, (int64_t)found.magic, name, i, 0);
    put_integer(out, false, found.shift, name, i, 1);
}

static void put_operands(sink *out, const nd_kernel *kernel, const nd_ocl_form *form, bool wide) {
    for (int i = 0; i < kernel->operand_count; i++) {
        const nd_operand *operand = &kernel->operands[i];
        bool in_memory = operand->loaded || operand->stored;
        int shift = in_memory ? __builtin_ctz(nd_dtype_size(operand->dtype)) : 0;
        put_integer(out, true, operand->offset >> shift, "offset", i, -1);
        for (int axis = 0; axis < kernel->ndim; axis++)
            if (axis != form->lane || form->steps[i] == ND_STEP_ANY)
                put_integer(out, wide || !in_memory, operand->strides[axis] >> shift, "stride", i,
                            axis);
    }
}

static uint64_t magnitude_of(const nd_scalar *value, nd_dtype dtype) {
    int size = nd_dtype_size(dtype);
    bool is_signed = nd_dtype_kind(dtype) == ND_KIND_SIGNED;
    uint64_t bits = size == 1   ? value->u8
                    : size == 2 ? value->u16
                    : size == 4 ? value->u32
                                : value->u64;
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return is_signed && bits & sign ? 2 * sign - bits : bits;
}

static void put_scalars(sink *out, const nd_kernel *kernel) {
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        if (nd_ocl_divides_by_scalar(kernel, node)) {
            const nd_scalar *divisor = &kernel->scalars[kernel->nodes[node->args[1]].slot];
            put_reciprocal(out, magnitude_of(divisor, node->dtype), 8 * nd_dtype_size(node->dtype),
                           "per_divisor", i);
        }
        if (node->kind != ND_NODE_SCALAR)
            continue;
        const unsigned char *bytes = kernel->scalars[node->slot].bytes;
        size_t size = nd_dtype_size(nd_dtype_real(node->dtype));
        put(out, bytes, size, "scalar", i, -1);
        if (nd_dtype_is_complex(node->dtype))
            put(out, bytes + size, size, "imaginary", i, -1);
    }
}

static void walk(sink *out, const nd_ocl_device *device, const nd_kernel *kernel,
                 const nd_ocl_form *form, const nd_ocl_geometry *geometry) {
    bool wide = device->cpu_shapes || form->wide;
    put_operands(out, kernel, form, wide);
    for (int axis = 0; axis < kernel->ndim; axis++) {
        put_integer(out, wide, kernel->shape[axis], "size", axis, -1);
        put_integer(out, wide, geometry->tiles[axis], "tiles", axis, -1);
        if (device->cpu_shapes)
            put_integer(out, wide, geometry->tile[axis], "tile", axis, -1);
        else
            put_reciprocal(out, geometry->tiles[axis], wide ? 64 : 32, "per_tiles", axis);
    }
    put_integer(out, wide, geometry->rows, "rows", -1, -1);
    if (nd_ocl_form_reduces(form)) {
        put_integer(out, wide, geometry->length, "length", -1, -1);
        put_integer(out, wide, geometry->span, "span", -1, -1);
        put_integer(out, false, geometry->parts, "parts", -1, -1);
        put_integer(out, false, geometry->team, "team", -1, -1);
        put_integer(out, wide, nd_ocl_geometry_slots(geometry), "slots", -1, -1);
    }
    put_scalars(out, kernel);
    out->size = (out->size + 7) & ~(size_t)7;
}

void nd_ocl_record_pack(const nd_ocl_device *device, const nd_kernel *kernel,
                        const nd_ocl_form *form, const nd_ocl_geometry *geometry,
                        nd_ocl_record *record) {
    sink out = {.bytes = record->bytes};
    walk(&out, device, kernel, form, geometry);
    record->size = out.size;
}

size_t nd_ocl_record_declare(const nd_ocl_device *device, const nd_kernel *kernel,
                             const nd_ocl_form *form, nd_text *text) {
    static const nd_ocl_geometry any;
    sink out = {.text = text};
    walk(&out, device, kernel, form, &any);
    return out.size;
}
