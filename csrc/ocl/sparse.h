#pragma once

#include "model/device.h"

nd_status nd_ocl_multiply_sparse(nd_device *base, const nd_sparse_product *product);
