/* The back end's entries for stores through indices and for masks (model/device.h). */
#pragma once

#include "model/device.h"

nd_status nd_cpu_scatter(nd_device *device, const nd_scatter *scatter);
nd_status nd_cpu_find_true(nd_device *device, const nd_search *search);

/* How many of some bytes are not 0. */
int64_t nd_cpu_count_true(const uint8_t *mask, int64_t length);
