/* Other people's OpenCL buffers, and the handles that they need in order to make them. */
#include "ocl/interop.h"

#include "ocl/device.h"

nd_status nd_ocl_handles(nd_device *base, void **context, void **queue) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    ND_TRY(nd_ocl_open(device));
    *context = device->context;
    *queue = device->queue;
    return ND_OK;
}

static nd_status ask(cl_mem buffer, cl_uint property, size_t size, void *value) {
    if (nd_cl.clGetMemObjectInfo(buffer, property, size, value, NULL) == CL_SUCCESS)
        return ND_OK;
    return nd_fail(ND_ERR_VALUE, "the address is not that of a cl_mem");
}

static nd_status find_device(cl_mem buffer, nd_device *const *devices, int count,
                             nd_device **found) {
    for (int i = 0; i < count; i++) {
        nd_ocl_device *device = nd_ocl_device_of(devices[i]);
        if (devices[i]->is_host || !device->context)
            continue;
        void *context;
        ND_TRY(nd_ocl_open(device));
        ND_TRY(ask(buffer, CL_MEM_CONTEXT, sizeof context, &context));
        *found = devices[i];
        if (context == device->context)
            return ND_OK;
    }
    return nd_fail(ND_ERR_VALUE,
                   "the cl_mem belongs to another OpenCL context: make it in Device.cl_context");
}

nd_status nd_ocl_inspect(void *buffer, nd_device *const *devices, int count,
                         nd_ocl_foreign *facts) {
    cl_uint type;
    cl_ulong flags;
    size_t bytes;
    void *parent;
    ND_TRY(find_device(buffer, devices, count, &facts->device));
    ND_TRY(ask(buffer, CL_MEM_TYPE, sizeof type, &type));
    ND_TRY(ask(buffer, CL_MEM_FLAGS, sizeof flags, &flags));
    ND_TRY(ask(buffer, CL_MEM_SIZE, sizeof bytes, &bytes));
    ND_TRY(ask(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent));
    /* The overlap of two sub-buffers would go unseen. */
    if (type != CL_MEM_OBJECT_BUFFER || parent)
        return nd_fail(ND_ERR_VALUE, "the cl_mem is an image or a sub-buffer: pass a whole buffer, "
                                     "and take a view() of the result");
    if (flags & (CL_MEM_WRITE_ONLY | CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS))
        return nd_fail(ND_ERR_VALUE, "the cl_mem's flags forbid kernels or the host to read it");
    facts->bytes = (int64_t)bytes;
    facts->read_only = flags & (CL_MEM_READ_ONLY | CL_MEM_HOST_READ_ONLY);
    return ND_OK;
}

void nd_ocl_retain(void *buffer) {
    nd_cl.clRetainMemObject(buffer);
}
