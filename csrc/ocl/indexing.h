/* The back end's entries for stores through indices and for masks (model/device.h). */
#pragma once

#include "model/device.h"

nd_status nd_ocl_scatter(nd_device *device, const nd_scatter *scatter);
nd_status nd_ocl_find_true(nd_device *device, const nd_search *search);
