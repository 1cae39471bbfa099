/* Assembles a program: the helpers that it uses, its record of arguments, and its kernels. */
#include <stdlib.h>

#include "ocl/writer.h"

static void open_kernel(nd_writer *writer, const char *name, bool spills) {
    const nd_kernel *kernel = writer->kernel;
    nd_code *code = &writer->code;
    nd_code_add(code, "kernel void %s(", name);
    for (int i = 0; i < kernel->operand_count; i++) {
        const nd_operand *operand = &kernel->operands[i];
        if (operand->loaded || operand->stored)
            nd_code_add(code, "global %s%s *restrict p%d, ", operand->stored ? "" : "const ",
                        nd_ocl_type_name(nd_dtype_real(operand->dtype)), i);
    }
    if (writer->form->splittable)
        nd_code_add(code, "global uchar *restrict partials, ");
    if (spills)
        nd_code_add(code, "global const record *restrict spilled) {\nconst record A = *spilled;\n");
    else
        nd_code_add(code, "const record A) {\n");
    for (int i = 0; i < kernel->operand_count; i++) {
        const nd_operand *operand = &kernel->operands[i];
        if (operand->loaded || operand->stored)
            nd_code_add(code, "p%d += %d * A.offset%d;\n", i,
                        nd_dtype_is_complex(operand->dtype) ? 2 : 1, i);
    }
}

static void write_kernels(nd_writer *writer) {
    const nd_ocl_device *device = writer->device;
    const nd_ocl_form *form = writer->form;
    nd_code *code = &writer->code;
    nd_code_add(code, "typedef %s ix;\ntypedef struct {\n",
                device->cpu_shapes || form->wide ? "long" : "int");
    size_t record_size = nd_ocl_record_declare(device, writer->kernel, form, &code->text);
    nd_code_add(code, "} record;\n");
    bool spills = nd_ocl_record_spills(device, writer->kernel, record_size);

    open_kernel(writer, "run", spills);
    if (device->cpu_shapes)
        nd_write_tiles(writer);
    else if (nd_ocl_form_reduces(form))
        nd_write_teams(writer);
    else
        nd_write_grid(writer);
    nd_writer_close(writer, 1);

    if (form->splittable) {
        writer->finishing = true;
        open_kernel(writer, "finish", spills);
        nd_write_teams(writer);
        nd_writer_close(writer, 1);
    }
}

void nd_ocl_generate(const nd_ocl_device *device, const nd_kernel *kernel, const nd_ocl_form *form,
                     nd_text *source) {
    nd_writer *writer = calloc(1, sizeof *writer);
    if (!writer) {
        source->failed = true;
        return;
    }
    writer->device = device;
    writer->kernel = kernel;
    writer->form = form;
    nd_writer_analyse(writer);
    write_kernels(writer);
    nd_code_define_helpers(&writer->code, source);
    if (writer->code.text.failed)
        source->failed = true;
    else
        nd_text_add(source, "%s", writer->code.text.data);
    nd_text_free(&writer->code.text);
    free(writer);
}
