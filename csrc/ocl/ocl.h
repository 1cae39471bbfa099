/* The OpenCL back end. Nothing is loaded before nd_ocl_discover. */
#pragma once

#include "model/device.h"

/* Finds up to `capacity` usable devices, named "opencl:0" onwards, and returns how many. Call it
 * once. Keeps the host lock. A device's context is made when it is first used. */
int nd_ocl_discover(nd_device **devices, int capacity);

/* Why discovery found nothing, and the remedy; NULL if it found a device. */
const char *nd_ocl_problem(void);

/* Why CLBlast cannot be used, and the remedy; NULL if it can. */
const char *nd_ocl_clblast_problem(void);

/* Finishes the queues and clears CLBlast's cache. Harmless if OpenCL was never used. */
void nd_ocl_shutdown(void);
