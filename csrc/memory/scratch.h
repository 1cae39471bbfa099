/* Scratch space: what a kernel needs besides its operands, on any device.
 *
 * It is a block like any other: from the workspace that the caller is in, or else from the device's
 * pool. So it is counted, limited and reused, and no two requests share a byte. It may be given
 * back as soon as the last call that names it has returned, although the work is only queued. */
#pragma once

#include "memory/reserve.h"

/* Stays at one address while it has a block. */
typedef struct {
    void *block;
    nd_device *device;
    int64_t bytes;
    nd_tenancy tenancy;
} nd_scratch;

/* `bytes` with any content. The block is NULL for no bytes, and after a failure. */
nd_status nd_scratch_take(nd_device *device, int64_t bytes, nd_scratch *scratch);

/* Does nothing if the block is NULL. */
void nd_scratch_give(nd_scratch *scratch);
