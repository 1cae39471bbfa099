/* A sparse product reads its dense operand anywhere, so it fuses with nothing and never waits on a
 * tape. */
#include "engine/sparse.h"

#include "engine/launch.h"
#include "engine/submit.h"
#include "model/scalar.h"
#include "model/trace.h"

nd_status nd_engine_multiply_sparse(nd_sparse_form form, const nd_view *const *views) {
    ND_BECAUSE(ND_WHY_UNFUSED);
    const nd_view *out = views[ND_SPARSE_OUT];
    nd_sparse_product product;
    product.form = form;
    product.entries = views[ND_SPARSE_VALUES]->shape[0];
    product.target_rows = out->shape[0];
    product.source_rows = views[ND_SPARSE_DENSE]->shape[0];
    product.width = out->ndim == 1 ? 1 : out->shape[1];

    nd_storage *storages[ND_SPARSE_OPERANDS];
    for (int i = 0; i < ND_SPARSE_OPERANDS; i++) {
        storages[i] = views[i]->storage;
        if (!storages[i])
            return nd_fail_closed();
        nd_operand *operand = &product.operands[i];
        operand->offset = views[i]->offset;
        operand->dtype = views[i]->dtype;
        operand->stored = i == ND_SPARSE_OUT;
        operand->loaded = !operand->stored;
    }
    if (nd_view_size(out) == 0 || product.entries == 0 || product.source_rows == 0)
        return nd_engine_fill(nd_scalar_from_integer(out->dtype, 0), out);

    for (int i = 0; i < ND_SPARSE_OPERANDS; i++)
        nd_handle_take(storages[i]);
    nd_status status = nd_engine_compute(storages, ND_SPARSE_OPERANDS, ND_FOR_READING);
    if (status == ND_OK) {
        storages[ND_SPARSE_OUT]->version++;
        status = nd_launch_sparse(&product, storages);
    }
    for (int i = 0; i < ND_SPARSE_OPERANDS; i++)
        nd_handle_drop(storages[i]);
    return status;
}
