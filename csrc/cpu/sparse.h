#pragma once

#include "model/device.h"

nd_status nd_cpu_multiply_sparse(nd_device *device, const nd_sparse_product *product);
