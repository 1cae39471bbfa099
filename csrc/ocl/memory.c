/* Blocks, which are whole buffers, and transfers between them and the host.
 *
 * On a device with unified memory every block lies over host memory, so mapping it copies nothing
 * and always gives the same address. The driver keeps a released buffer until the commands that
 * name it are done, and the memory under it has to last as long. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/pages.h"
#include "ocl/device.h"
#include "ocl/interop.h"
#include "ocl/staging.h"

#define GPU_SHARING_ALIGNMENT 4096
#define LARGEST_QUEUED_UPLOAD ((int64_t)256 << 10)

typedef struct {
    void *address;
    int64_t bytes;
} backing;

/* Runs on any thread. */
static void release_backing(cl_mem buffer, void *data) {
    backing *memory = data;
    nd_pages_release(memory->address, memory->bytes);
    free(memory);
}

static nd_status check_size(const nd_ocl_device *device, int64_t bytes) {
    if (bytes <= device->largest_buffer)
        return ND_OK;
    return nd_fail(ND_ERR_MEMORY, "the largest buffer that the device allows is %" PRId64 " bytes",
                   device->largest_buffer);
}

static nd_status create_buffer(nd_ocl_device *device, void *address, int64_t bytes, void **block) {
    cl_int error;
    cl_ulong flags = CL_MEM_READ_WRITE | (address ? CL_MEM_USE_HOST_PTR : 0);
    *block = nd_cl.clCreateBuffer(device->context, flags, bytes, address, &error);
    return nd_ocl_check_memory(error, "clCreateBuffer");
}

static nd_status allocate_on_host(nd_ocl_device *device, int64_t bytes, void **block) {
    backing *memory = malloc(sizeof *memory);
    if (!memory)
        return nd_fail_no_memory();
    memory->bytes = bytes;
    memory->address = nd_pages_allocate(bytes, device->base.is_accelerator ? GPU_SHARING_ALIGNMENT
                                                                           : ND_OCL_VECTOR_BYTES);
    if (!memory->address) {
        free(memory);
        return nd_fail_no_memory();
    }
    nd_status status = create_buffer(device, memory->address, bytes, block);
    if (status == ND_OK) {
        cl_int error = nd_cl.clSetMemObjectDestructorCallback(*block, release_backing, memory);
        status = nd_ocl_check_memory(error, "clSetMemObjectDestructorCallback");
        if (status != ND_OK)
            nd_cl.clReleaseMemObject(*block);
    }
    if (status != ND_OK)
        release_backing(NULL, memory);
    return status;
}

/* Drivers allocate at first use, which would report a shortage in the middle of a kernel. */
static nd_status allocate_on_device(nd_ocl_device *device, int64_t bytes, void **block) {
    ND_TRY(create_buffer(device, NULL, bytes, block));
    cl_mem buffer = *block;
    cl_int error =
        nd_cl.clEnqueueMigrateMemObjects(device->allocation_queue, 1, &buffer,
                                         CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
    if (!error)
        error = nd_cl.clFinish(device->allocation_queue);
    if (error)
        nd_cl.clReleaseMemObject(buffer);
    return nd_ocl_check_memory(error, "allocation");
}

nd_status nd_ocl_allocate(nd_device *base, int64_t bytes, void **block) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    ND_TRY(check_size(device, bytes));
    nd_status (*allocate)(nd_ocl_device *, int64_t, void **) =
        base->unified ? allocate_on_host : allocate_on_device;
    nd_status status = allocate(device, bytes, block);
    /* Queued commands may be all that still holds some released blocks. */
    if (status == ND_ERR_MEMORY && nd_cl.clFinish(device->queue) == CL_SUCCESS)
        status = allocate(device, bytes, block);
    return status;
}

void nd_ocl_release(nd_device *base, void *block, int64_t bytes) {
    if (nd_ocl_forked())
        return;
    bool wrapped = bytes == 0;
    if (wrapped) /* its owner is about to free the memory */
        nd_cl.clFinish(nd_ocl_device_of(base)->queue);
    nd_cl.clReleaseMemObject(block);
}

static void free_when_sent(cl_event event, cl_int state, void *copy) {
    free(copy);
}

nd_status nd_ocl_queue_upload(nd_ocl_device *device, cl_mem buffer, int64_t offset,
                              const void *from, int64_t bytes) {
    void *copy = malloc(bytes);
    if (!copy)
        return nd_fail_no_memory();
    memcpy(copy, from, bytes);
    cl_event sent;
    cl_int error = nd_cl.clEnqueueWriteBuffer(device->queue, buffer, CL_FALSE, offset, bytes, copy,
                                              0, NULL, &sent);
    if (error) {
        free(copy);
        return nd_ocl_check_memory(error, "clEnqueueWriteBuffer");
    }
    if (nd_cl.clSetEventCallback(sent, CL_COMPLETE, free_when_sent, copy) != CL_SUCCESS) {
        nd_cl.clFinish(device->queue);
        free(copy);
    }
    nd_cl.clReleaseEvent(sent);
    return ND_OK;
}

nd_status nd_ocl_upload(nd_device *base, void *block, int64_t offset, const void *from,
                        int64_t bytes) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    if (bytes == 0)
        return ND_OK;
    if (bytes <= LARGEST_QUEUED_UPLOAD) {
        ND_TRY(nd_ocl_queue_upload(device, block, offset, from, bytes));
        return nd_ocl_enqueued(device, (double)bytes);
    }
    return nd_ocl_write(device, block, offset, from, bytes);
}

nd_status nd_ocl_download(nd_device *base, void *block, int64_t offset, void *to, int64_t bytes) {
    /* A read cannot be called off, so it starts only when nothing is ahead of it. */
    ND_TRY(nd_ocl_finish(base));
    return bytes ? nd_ocl_read(nd_ocl_device_of(base), block, offset, to, bytes) : ND_OK;
}

nd_status nd_ocl_wrap(nd_device *base, void *address, int64_t bytes, void **block) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    ND_TRY(check_size(device, bytes));
    return create_buffer(device, address, bytes, block);
}

nd_status nd_ocl_map(nd_device *base, void *block, int64_t bytes, char **address) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    cl_int error;
    void *token = nd_host.unlock();
    *address = nd_cl.clEnqueueMapBuffer(device->queue, block, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                        0, bytes, 0, NULL, NULL, &error);
    nd_host.lock(token);
    return nd_ocl_check(error, "clEnqueueMapBuffer");
}

void nd_ocl_unmap(nd_device *base, void *block, char *address) {
    if (!nd_ocl_forked())
        nd_cl.clEnqueueUnmapMemObject(nd_ocl_device_of(base)->queue, block, address, 0, NULL, NULL);
}

typedef struct nd_ocl_pinned {
    const char *address;
    int64_t bytes;
    struct nd_ocl_pinned *next;
} pinned;

bool nd_ocl_is_pinned(const nd_ocl_device *device, const char *address) {
    for (const pinned *range = device->pinned; range; range = range->next)
        if ((uintptr_t)address - (uintptr_t)range->address < (uintptr_t)range->bytes)
            return true;
    return false;
}

/* OpenCL has no call for page-locked memory. Drivers give it for buffers that they allocate on the
 * host, and know it again when a transfer names its address. */
static nd_status pin(nd_ocl_device *device, int64_t bytes, void **block, char **address) {
    ND_TRY(nd_ocl_open(device));
    ND_TRY(check_size(device, bytes));
    cl_int error;
    *block = nd_cl.clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes,
                                  NULL, &error);
    ND_TRY(nd_ocl_check_memory(error, "clCreateBuffer"));
    *address =
        nd_cl.clEnqueueMapBuffer(device->allocation_queue, *block, CL_TRUE,
                                 CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &error);
    if (error)
        nd_cl.clReleaseMemObject(*block);
    return nd_ocl_check_memory(error, "pinning memory");
}

nd_status nd_ocl_pin(nd_device *base, int64_t bytes, void **block, char **address) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    pinned *range = malloc(sizeof *range);
    nd_status status = range ? pin(device, bytes, block, address) : nd_fail_no_memory();
    if (!range || status != ND_OK) {
        free(range);
        return status;
    }
    *range = (pinned){*address, bytes, device->pinned};
    device->pinned = range;
    return ND_OK;
}

void nd_ocl_unpin(nd_device *base, void *block, char *address) {
    pinned **link = &nd_ocl_device_of(base)->pinned;
    while ((*link)->address != address)
        link = &(*link)->next;
    pinned *range = *link;
    *link = range->next;
    free(range);
    if (nd_ocl_forked())
        return;
    cl_command_queue queue = nd_ocl_device_of(base)->allocation_queue;
    nd_cl.clEnqueueUnmapMemObject(queue, block, address, 0, NULL, NULL);
    nd_cl.clFinish(queue);
    nd_cl.clReleaseMemObject(block);
}
