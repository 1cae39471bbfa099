#include "engine/launch.h"

#include <string.h>

#include "engine/submit.h"
#include "engine/watch.h"

/* The storage of one launch. An index has none. */
typedef struct {
    nd_device *device;
    int count;
    nd_storage *const *storages;
    nd_operand *operands[ND_MAX_OPERANDS];
    bool fresh[ND_MAX_OPERANDS]; /* this launch gave it its memory */
} launch;

static nd_status begin(launch *work, int *failed) {
    for (int i = 0; i < work->count; i++)
        work->fresh[i] = false;
    for (int i = 0; i < work->count; i++) {
        nd_storage *storage = work->storages[i];
        if (!storage)
            continue;
        *failed = i;
        work->fresh[i] = !storage->block;
        ND_TRY(nd_storage_allocate(storage));
        work->operands[i]->block = storage->block;
        nd_storage_unmap(storage);
    }
    *failed = -1;
    return ND_OK;
}

static nd_status end(launch *work, nd_status status, const char *culprit) {
    if (status == ND_ERR_MEMORY)
        nd_set_message("%s ran out of memory: %s", culprit, nd_message());
    else if (status != ND_OK)
        nd_set_message("%s failed on %s: %s", culprit, work->device->name, nd_message());
    for (int i = 0; i < work->count; i++) {
        nd_storage *storage = work->storages[i];
        if (!storage)
            continue;
        if (status == ND_ERR_MEMORY && work->fresh[i])
            nd_storage_deallocate(storage);
        else if (status != ND_OK && status != ND_ERR_MEMORY && work->operands[i]->stored)
            nd_storage_poison(storage, nd_message());
    }
    /* The kernel has run, so a failure from here on must not make it run again. */
    for (int i = 0; i < work->count && !work->device->is_host; i++)
        if (work->storages[i] && nd_storage_map(work->storages[i]) != ND_OK)
            nd_storage_poison(work->storages[i], nd_message());
    return status;
}

/* Poisons exactly the outputs that depend on a poisoned input. The kernel still runs, for the
 * sake of the others. */
static void pass_poison_on(const nd_draft *draft) {
    const nd_kernel *kernel = &draft->kernel;
    bool any = false;
    for (int i = 0; i < kernel->operand_count; i++)
        any |= draft->storages[i] && draft->storages[i]->poison;
    if (!any)
        return;
    const char *poison[ND_MAX_NODES];
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        bool reads = node->kind == ND_NODE_LOAD || node->kind == ND_NODE_GATHER;
        poison[i] = reads ? draft->storages[node->slot]->poison : NULL;
        for (int k = 0; k < node->arity && !poison[i]; k++)
            poison[i] = poison[node->args[k]];
        if (node->kind == ND_NODE_STORE && poison[i])
            nd_storage_poison(draft->storages[node->slot], poison[i]);
    }
}

static bool lacks_dtype(const nd_device *device, const nd_kernel *kernel) {
    for (int i = 0; i < kernel->node_count && !device->has_float64; i++)
        if (nd_dtype_is_double(kernel->nodes[i].dtype))
            return true;
    return false;
}

/* Whether the kernel only fills new storage with zero bits, and that has them without it. */
static bool finds_zeros(const nd_draft *draft, const launch *work) {
    const nd_kernel *kernel = &draft->kernel;
    if (kernel->node_count != 2 || kernel->nodes[0].kind != ND_NODE_SCALAR || !work->fresh[0])
        return false;
    static const nd_scalar zero;
    return memcmp(kernel->scalars, &zero, nd_dtype_size(kernel->nodes[0].dtype)) == 0 &&
           nd_storage_try_zero(draft->storages[0]);
}

static nd_status run_kernel(nd_draft *draft) {
    nd_kernel *kernel = &draft->kernel;
    nd_device *device = draft->device;
    const nd_op *root = draft->roots;
    if (!root->marks.sibling && !nd_op_has_inlined_source(root) && nd_quick_op(root))
        return ND_OK;
    return lacks_dtype(device, kernel) ? nd_fallback_run(device, kernel)
                                       : device->backend->run(device, kernel);
}

nd_status nd_launch_draft(nd_draft *draft) {
    nd_kernel *kernel = &draft->kernel;
    nd_device *device = draft->device;
    if (kernel->node_count == 0)
        return ND_OK;
    launch work;
    work.device = device;
    work.count = kernel->operand_count;
    work.storages = draft->storages;
    for (int i = 0; i < work.count; i++)
        work.operands[i] = &kernel->operands[i];

    int failed = -1;
    nd_status status = begin(&work, &failed);
    if (status == ND_OK && !finds_zeros(draft, &work))
        status = ND_WATCHED(device, run_kernel(draft), nd_report_draft, draft);
    if (status == ND_OK)
        pass_poison_on(draft);
    if (status == ND_OK && device->is_host)
        return ND_OK;
    const nd_op *culprit = draft->roots;
    for (const nd_op *root = culprit; root && failed >= 0; root = root->marks.sibling)
        if (root->out.storage == draft->storages[failed])
            culprit = root;
    return end(&work, status, nd_op_name(culprit));
}

nd_status nd_launch_product(const nd_op *op) {
    nd_device *device = op->out.storage->device;
    nd_product product;
    const nd_arg *args[] = {&op->in[0], &op->in[1], &op->out};
    nd_storage *storages[] = {args[0]->storage, args[1]->storage, args[2]->storage};
    launch work = {device, 3, storages, {&product.a, &product.b, &product.c}, {0}};
    product.ndim = op->ndim;
    for (int axis = 0; axis < op->ndim; axis++)
        product.shape[axis] = op->shape[axis];
    for (int i = 0; i < 3; i++) {
        nd_operand *operand = work.operands[i];
        operand->offset = args[i]->offset;
        operand->dtype = op->dtype;
        operand->reach = (nd_extent){0, 0};
        operand->stored = i == 2;
        operand->loaded = i != 2;
        for (int axis = 0; axis < op->ndim; axis++)
            operand->strides[axis] = args[i]->strides[axis];
    }

    int failed;
    nd_status status = begin(&work, &failed);
    if (status == ND_OK)
        status = ND_WATCHED(device,
                            nd_op_needs_fallback(op) ? nd_fallback_multiply(device, &product)
                                                     : device->backend->multiply(device, &product),
                            nd_report_product, op);
    for (int i = 0; i < 2 && status == ND_OK; i++)
        if (storages[i]->poison)
            nd_storage_poison(storages[2], storages[i]->poison);
    return end(&work, status, nd_op_name(op));
}

nd_status nd_launch_alone(nd_op *op) {
    if (op->work == ND_WORK_PRODUCT)
        return nd_launch_product(op);
    nd_draft *draft;
    ND_TRY(nd_draft_take(op, &draft));
    op->marks.must_store = true;
    nd_draft_join(draft, op, 0);
    nd_draft_finish(draft, 0);
    nd_status status = nd_launch_draft(draft);
    nd_draft_give(draft);
    return status;
}

nd_status nd_launch_scatter(nd_scatter *scatter, nd_storage *const *storages) {
    nd_device *device = storages[0]->device;
    launch work = {
        device, 3, storages, {&scatter->target, &scatter->values, &scatter->offsets}, {0}};
    int failed;
    nd_status status = begin(&work, &failed);
    if (status == ND_OK)
        status = ND_WATCHED(device, device->backend->scatter(device, scatter), nd_report_scatter,
                            scatter);
    return end(&work, status, "a store through indices");
}

nd_status nd_launch_search(nd_search *search, nd_storage *const *storages) {
    nd_device *device = storages[0]->device;
    launch work = {device, 2, storages, {&search->positions, &search->mask}, {0}};
    int failed;
    nd_status status = begin(&work, &failed);
    if (status == ND_OK)
        status = ND_WATCHED(device, device->backend->find_true(device, search), nd_report_search,
                            search);
    return end(&work, status, "indexing with a mask");
}

nd_status nd_launch_sparse(nd_sparse_product *product, nd_storage *const *storages) {
    nd_device *device = storages[0]->device;
    launch work = {device, ND_SPARSE_OPERANDS, storages, {0}, {0}};
    for (int i = 0; i < work.count; i++)
        work.operands[i] = &product->operands[i];
    int failed;
    nd_status status = begin(&work, &failed);
    if (status == ND_OK)
        status = ND_WATCHED(device, device->backend->multiply_sparse(device, product),
                            nd_report_sparse, product);
    return end(&work, status, "a sparse product");
}

nd_status nd_launch_routine(nd_routine *routine, nd_storage *const *storages) {
    nd_device *device = storages[0]->device;
    launch work = {device, routine->operand_count, storages, {0}, {0}};
    for (int i = 0; i < work.count; i++)
        work.operands[i] = &routine->operands[i];
    int failed;
    nd_status status = begin(&work, &failed);
    if (status == ND_OK)
        status = ND_WATCHED(device, device->backend->run_routine(device, routine),
                            nd_report_routine, routine);
    return end(&work, status, routine->name);
}
