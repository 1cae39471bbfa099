/* The fallback for dtypes that a device lacks: the bytes that each operand spans are brought to the
 * host, `cpu` runs the same kernel on them, and those of the output go back. No copy is kept.
 *
 * Such operations never wait on a tape, so a kernel here has one output. */
#include "engine/devices.h"
#include "engine/launch.h"
#include "engine/watch.h"
#include "memory/scratch.h"

/* An operand's bytes on the host. */
typedef struct {
    nd_operand *operand;
    void *device_block;
    nd_extent extent;
    nd_scratch copy;
} visit;

static int64_t bytes_of(const visit *guest) {
    return guest->extent.high - guest->extent.low;
}

static nd_status bring(nd_device *device, int ndim, const int64_t *shape, visit *guest) {
    nd_operand *operand = guest->operand;
    nd_region region = {ndim, shape, operand->strides, operand->offset,
                        nd_dtype_size(operand->dtype)};
    guest->extent = nd_region_extent(&region);
    guest->extent.low += operand->reach.low;
    guest->extent.high += operand->reach.high;
    guest->device_block = operand->block;
    ND_TRY(nd_scratch_take(nd_device_cpu(), bytes_of(guest), &guest->copy));
    operand->block = guest->copy.block;
    operand->offset -= guest->extent.low;

    int64_t touched = region.itemsize;
    for (int axis = 0; axis < ndim; axis++)
        touched *= operand->strides[axis] ? shape[axis] : 1;
    if (!operand->loaded && touched == bytes_of(guest))
        return ND_OK;
    device->stats.bytes_to_host += bytes_of(guest);
    return ND_WATCHED(device,
                      device->backend->download(device, guest->device_block, guest->extent.low,
                                                guest->copy.block, bytes_of(guest)),
                      nd_report_transfer, ND_EVENT_DOWNLOAD, bytes_of(guest));
}

/* Exactly one of `kernel` and `product` is given. */
static nd_status run_on_host(nd_device *device, visit *guests, int count, nd_kernel *kernel,
                             nd_product *product) {
    nd_device *cpu = nd_device_cpu();
    nd_status status = ND_OK;
    for (int i = 0; i < count && status == ND_OK; i++)
        status = kernel ? bring(device, kernel->ndim, kernel->shape, &guests[i])
                        : bring(device, product->ndim, product->shape, &guests[i]);
    if (status == ND_OK)
        status = kernel ? cpu->backend->run(cpu, kernel) : cpu->backend->multiply(cpu, product);
    for (int i = 0; i < count; i++) {
        visit *guest = &guests[i];
        if (status == ND_OK && guest->operand->stored) {
            device->stats.bytes_to_device += bytes_of(guest);
            status =
                ND_WATCHED(device,
                           device->backend->upload(device, guest->device_block, guest->extent.low,
                                                   guest->copy.block, bytes_of(guest)),
                           nd_report_transfer, ND_EVENT_UPLOAD, bytes_of(guest));
        }
        nd_scratch_give(&guest->copy);
    }
    return status;
}

nd_status nd_fallback_run(nd_device *device, nd_kernel *kernel) {
    visit guests[ND_MAX_OPERANDS];
    int count = 0;
    for (int i = 0; i < kernel->operand_count; i++)
        if (kernel->operands[i].block)
            guests[count++] = (visit){.operand = &kernel->operands[i]};
    return run_on_host(device, guests, count, kernel, NULL);
}

nd_status nd_fallback_multiply(nd_device *device, nd_product *product) {
    visit guests[] = {{.operand = &product->a}, {.operand = &product->b}, {.operand = &product->c}};
    return run_on_host(device, guests, ND_COUNT(guests), NULL, product);
}
