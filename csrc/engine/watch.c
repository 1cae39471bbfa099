/* Bytes are those that a kernel has to touch: each element of each operand once. */
#include "engine/watch.h"

#include <stdlib.h>

#include "engine/devices.h"
#include "ocl/custom.h"

bool nd_watch_begin(nd_watch *watch, nd_device *device) {
    if (!device->is_host)
        nd_ocl_drain(device);
    *watch = (nd_watch){nd_span_start(), device, device->stats.blas_calls};
    return true;
}

void nd_watch_stop(nd_watch *watch) {
    if (!watch->device->is_host)
        nd_ocl_drain(watch->device);
    nd_span_stop(&watch->span);
}

static void report(const nd_watch *watch, nd_event event) {
    event.device = watch->device;
    nd_span_report(&watch->span, event);
}

static void add_bytes(nd_event *event, const nd_operand *operand, int64_t elements) {
    int64_t bytes = elements * nd_dtype_size(operand->dtype);
    event->bytes_read += operand->loaded ? bytes : 0;
    event->bytes_written += operand->stored ? bytes : 0;
}

typedef struct {
    const nd_op *ops[ND_MOST_NAMES];
    int count;
} op_list;

/* Recursion is bounded by ND_MAX_TREE. */
static void list_expression(const nd_op *op, op_list *list) {
    for (int i = 0; i < list->count; i++)
        if (list->ops[i] == op)
            return;
    if (list->count < ND_MOST_NAMES)
        list->ops[list->count++] = op;
    for (int i = 0; i < op->arity; i++)
        if (nd_arg_is_inlined(&op->in[i]))
            list_expression(op->in[i].source, list);
}

static int by_position(const void *a, const void *b) {
    return (*(const nd_op *const *)a)->marks.position - (*(const nd_op *const *)b)->marks.position;
}

static void add_kernel_bytes(nd_event *event, const nd_kernel *kernel) {
    bool gathered[ND_MAX_OPERANDS] = {0};
    for (int i = 0; i < kernel->node_count; i++)
        if (kernel->nodes[i].kind == ND_NODE_GATHER)
            gathered[kernel->nodes[i].slot] = true;
    for (int i = 0; i < kernel->operand_count; i++) {
        int64_t elements = 1;
        for (int axis = 0; axis < kernel->ndim; axis++)
            if (kernel->operands[i].strides[axis] != 0 || gathered[i])
                elements *= kernel->shape[axis];
        add_bytes(event, &kernel->operands[i], elements);
    }
}

static nd_why why_it_ended(const nd_draft *draft) {
    static const nd_why reasons[] = {
        [ND_JOIN_DONE] = ND_WHY_ELSEWHERE, [ND_JOIN_SHAPE] = ND_WHY_SHAPE,
        [ND_JOIN_AXES] = ND_WHY_AXES,      [ND_JOIN_UNRELATED] = ND_WHY_UNRELATED,
        [ND_JOIN_ROWS] = ND_WHY_ROWS,      [ND_JOIN_HAZARD] = ND_WHY_OVERLAP,
        [ND_JOIN_FULL] = ND_WHY_LIMIT,
    };
    if (!draft->left_out)
        return nd_trace_cause();
    return draft->left_out->work == ND_WORK_PRODUCT ? ND_WHY_PRODUCT : reasons[draft->verdict];
}

nd_event nd_describe_draft(const nd_draft *draft, const char *names[ND_MOST_NAMES]) {
    op_list list;
    list.count = 0;
    for (const nd_op *root = draft->roots; root; root = root->marks.sibling)
        list_expression(root, &list);
    qsort(list.ops, list.count, sizeof *list.ops, by_position);
    for (int i = 0; i < list.count; i++)
        names[i] = nd_op_name(list.ops[i]);
    const nd_op *newest = draft->roots;
    nd_event event = {
        .kind = newest && nd_op_needs_fallback(newest) ? ND_EVENT_FALLBACK : ND_EVENT_KERNEL,
        .device = draft->device,
        .names = names,
        .name_count = list.count,
        .ndim = draft->ndim,
        .shape = draft->shape,
        .dtype = newest ? newest->out.dtype : ND_BOOL,
        .why = why_it_ended(draft),
        .next = draft->left_out ? nd_op_name(draft->left_out) : NULL,
    };
    add_kernel_bytes(&event, &draft->kernel);
    return event;
}

void nd_report_draft(const nd_watch *watch, const nd_draft *draft) {
    const char *names[ND_MOST_NAMES];
    report(watch, nd_describe_draft(draft, names));
}

nd_event nd_describe_product(const nd_op *op) {
    int size = nd_dtype_size(op->dtype);
    bool falls_back = nd_op_needs_fallback(op);
    return (nd_event){
        .kind = falls_back ? ND_EVENT_FALLBACK : ND_EVENT_KERNEL,
        .device = op->out.storage->device,
        .name = nd_op_name(op),
        .ndim = op->ndim,
        .shape = op->shape,
        .dtype = op->dtype,
        .bytes_read = (nd_arg_elements(op, &op->in[0]) + nd_arg_elements(op, &op->in[1])) * size,
        .bytes_written = nd_arg_elements(op, &op->out) * size,
        .why = falls_back ? ND_WHY_FALLBACK : ND_WHY_PRODUCT,
    };
}

void nd_report_product(const nd_watch *watch, const nd_op *op) {
    nd_event event = nd_describe_product(op);
    if (event.kind == ND_EVENT_KERNEL && watch->device->stats.blas_calls > watch->blas_calls)
        event.kind = ND_EVENT_BLAS;
    report(watch, event);
}

static nd_event unfused(const char *name, const int64_t *length, nd_dtype dtype) {
    return (nd_event){
        .name = name, .ndim = 1, .shape = length, .dtype = dtype, .why = ND_WHY_UNFUSED};
}

void nd_report_scatter(const nd_watch *watch, const nd_scatter *scatter) {
    int64_t elements = scatter->count * nd_shape_size(scatter->ndim, scatter->shape);
    nd_event event = {.name = "a store through indices", .why = ND_WHY_UNFUSED};
    add_bytes(&event, &scatter->values, elements);
    add_bytes(&event, &scatter->offsets, scatter->count);
    add_bytes(&event, &scatter->target, elements);
    report(watch, event);
}

void nd_report_search(const nd_watch *watch, const nd_search *search) {
    nd_event event = unfused("nonzero", &search->length, ND_INT64);
    add_bytes(&event, &search->mask, search->length);
    add_bytes(&event, &search->positions, search->count);
    report(watch, event);
}

void nd_report_sparse(const nd_watch *watch, const nd_sparse_product *product) {
    const nd_operand *operands = product->operands;
    nd_event event = unfused("a sparse product", &product->entries, operands[ND_SPARSE_OUT].dtype);
    add_bytes(&event, &operands[ND_SPARSE_VALUES], product->entries);
    add_bytes(&event, &operands[ND_SPARSE_SOURCES], product->entries);
    add_bytes(&event, &operands[ND_SPARSE_DENSE], product->source_rows * product->width);
    add_bytes(&event, &operands[ND_SPARSE_OUT], product->target_rows * product->width);
    report(watch, event);
}

void nd_report_routine(const nd_watch *watch, const nd_routine *routine) {
    nd_event event = unfused(routine->name, routine->lengths, routine->operands[0].dtype);
    for (int i = 0; i < routine->operand_count; i++) {
        const nd_operand *operand = &routine->operands[i];
        *(operand->stored ? &event.bytes_written : &event.bytes_read) +=
            routine->lengths[i] * nd_dtype_size(operand->dtype);
    }
    report(watch, event);
}

void nd_report_transfer(const nd_watch *watch, nd_event_kind kind, int64_t bytes) {
    bool leaves = kind == ND_EVENT_DOWNLOAD;
    report(watch, (nd_event){.kind = kind,
                             .bytes_read = leaves ? bytes : 0,
                             .bytes_written = leaves ? 0 : bytes});
}

static int64_t bytes_of(const nd_view *view) {
    return nd_view_size(view) * nd_dtype_size(view->dtype);
}

bool nd_report_small(nd_span *span, const char *name, const nd_input *inputs, int count,
                     const nd_view *out) {
    nd_span_stop(span);
    nd_event event = {.device = out->storage->device,
                      .name = name + (name[0] == '_'),
                      .dtype = out->dtype,
                      .bytes_written = bytes_of(out),
                      .why = ND_WHY_SMALL};
    const nd_view *loop = out;
    for (int i = 0; i < count; i++) {
        const nd_view *view = inputs[i].view;
        event.bytes_read += view ? bytes_of(view) : 0;
        loop = view && nd_view_size(view) > nd_view_size(loop) ? view : loop;
    }
    int64_t shape[ND_MAX_LOOPS];
    for (int axis = 0; axis < loop->ndim; axis++)
        if (loop->shape[axis] != 1)
            shape[event.ndim++] = loop->shape[axis];
    event.shape = shape;
    nd_span_report(span, event);
    return true;
}

nd_event nd_describe_loop(const char *name, const nd_view *in, const nd_view *table,
                          const nd_view *out) {
    return (nd_event){.device = nd_device_cpu(),
                      .name = name,
                      .ndim = in->ndim,
                      .shape = in->shape,
                      .dtype = out->dtype,
                      .bytes_read = bytes_of(in) + (table ? bytes_of(table) : 0),
                      .bytes_written = bytes_of(out),
                      .why = ND_WHY_UNFUSED};
}

nd_why nd_why_shared(const nd_op *op) {
    /* Copying is the remedy for sharing, and so no case of it. */
    bool copies_in = op->work == ND_WORK_COPY && !nd_storage_is_shared(op->out.storage);
    return copies_in ? ND_WHY_IMPORT : ND_WHY_SHARED;
}
