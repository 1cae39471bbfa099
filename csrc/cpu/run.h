/* The back end's two long-running entries (model/device.h). Neither counts in the statistics. */
#pragma once

#include "model/device.h"

nd_status nd_cpu_run(nd_device *device, const nd_kernel *kernel);
nd_status nd_cpu_multiply(nd_device *device, const nd_product *product);
