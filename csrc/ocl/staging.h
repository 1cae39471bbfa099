/* Large transfers between ordinary host memory and a device with memory of its own.
 *
 * A driver moves only pinned memory at the speed of the link. So the bytes go through a ring of
 * pinned pieces: while one crosses, threads copy another. */
#pragma once

#include "ocl/device.h"

/* Both give up the host lock, and are done with the host's memory on return. */
nd_status nd_ocl_write(nd_ocl_device *device, cl_mem buffer, int64_t offset, const void *from,
                       int64_t bytes);
nd_status nd_ocl_read(nd_ocl_device *device, cl_mem buffer, int64_t offset, void *to,
                      int64_t bytes);
