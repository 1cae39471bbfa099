/* The `cpu` back end: a tile interpreter over SIMD loops, on a pool of threads. */
#pragma once

#include "model/device.h"

/* Fills in `device`. Cheap: threads start, and math functions are found, at first use. */
void nd_cpu_describe(nd_device *device);
