/* Which bytes a region touches. The exact question is a bounded Diophantine equation; these tests
 * are quick, settle the cases that slicing makes, and otherwise answer "may". */
#include "model/layout.h"

nd_extent nd_region_extent(const nd_region *region) {
    nd_extent extent = {region->offset, region->offset + region->itemsize};
    for (int axis = 0; axis < region->ndim; axis++) {
        if (region->shape[axis] == 0)
            return (nd_extent){region->offset, region->offset};
        int64_t reach = (region->shape[axis] - 1) * region->strides[axis];
        *(reach < 0 ? &extent.low : &extent.high) += reach;
    }
    return extent;
}

/* How many consecutive residues modulo `period` the region can touch, from its lowest byte on. */
static int64_t width_modulo(const nd_region *region, int64_t period) {
    int64_t width = region->itemsize;
    for (int axis = 0; axis < region->ndim; axis++)
        width += (region->shape[axis] - 1) * (nd_abs(region->strides[axis]) % period);
    return width;
}

/* Whether, modulo some stride of `a`, the two keep to separate ranges. `b` starts `gap` later. */
static bool interleaved(const nd_region *a, const nd_region *b, int64_t gap) {
    for (int axis = 0; axis < a->ndim; axis++) {
        int64_t period = nd_abs(a->strides[axis]);
        if (a->shape[axis] == 1 || period <= a->itemsize)
            continue;
        int64_t start = (gap % period + period) % period;
        if (width_modulo(a, period) <= start && start + width_modulo(b, period) <= period)
            return true;
    }
    return false;
}

bool nd_regions_may_overlap(const nd_region *a, const nd_region *b) {
    nd_extent of_a = nd_region_extent(a);
    nd_extent of_b = nd_region_extent(b);
    if (nd_max(of_a.low, of_b.low) >= nd_min(of_a.high, of_b.high))
        return false;
    return !interleaved(a, b, of_b.low - of_a.low) && !interleaved(b, a, of_a.low - of_b.low);
}

bool nd_region_may_repeat(const nd_region *region) {
    if (nd_shape_size(region->ndim, region->shape) == 0)
        return false;
    /* No repeats if each stride clears everything that the finer axes span together. */
    for (int axis = 0; axis < region->ndim; axis++) {
        int64_t stride = nd_abs(region->strides[axis]);
        int64_t span = region->itemsize;
        for (int finer = 0; finer < region->ndim; finer++)
            if (finer != axis && nd_abs(region->strides[finer]) <= stride)
                span += (region->shape[finer] - 1) * nd_abs(region->strides[finer]);
        if (region->shape[axis] > 1 && stride < span)
            return true;
    }
    return false;
}
