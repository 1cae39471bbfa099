#include "memory/scratch.h"

nd_status nd_scratch_take(nd_device *device, int64_t bytes, nd_scratch *scratch) {
    scratch->block = NULL;
    if (bytes == 0)
        return ND_OK;
    *scratch = (nd_scratch){.device = device, .bytes = bytes};
    nd_reserve *reserve = nd_reserve_current();
    if (reserve)
        nd_tenancy_begin(&scratch->tenancy, reserve);
    void *block;
    nd_status status = nd_tenancy_take(&scratch->tenancy, device, bytes, &block);
    if (status == ND_OK)
        scratch->block = block;
    else if (reserve)
        nd_tenancy_end(&scratch->tenancy);
    return status;
}

void nd_scratch_give(nd_scratch *scratch) {
    if (!scratch->block)
        return;
    nd_tenancy_give(&scratch->tenancy, scratch->device, scratch->block, scratch->bytes);
    if (scratch->tenancy.reserve)
        nd_tenancy_end(&scratch->tenancy);
    scratch->block = NULL;
}
