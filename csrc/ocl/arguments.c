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

/* For 0 <= n < 2^31, n / divisor is (mul_hi(n, magic) + n) >> shift. */
static void put_reciprocal(sink *out, uint64_t divisor, int axis) {
    int shift = divisor <= 1 ? 0 : 64 - __builtin_clzll(divisor - 1);
    uint64_t magic = divisor ? ((((uint64_t)1 << shift) - divisor) << 32) / divisor + 1 : 0;
    put_integer(out, false, (int64_t)magic, "magic", axis, -1);
    put_integer(out, false, shift, "shift", axis, -1);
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

static void put_scalars(sink *out, const nd_kernel *kernel) {
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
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
        else if (!wide)
            put_reciprocal(out, geometry->tiles[axis], axis);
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
