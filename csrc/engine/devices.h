/* Finding devices by name. OpenCL is not touched until one of its devices might be meant. */
#pragma once

#include "model/device.h"

#define ND_MAX_DEVICES 33

nd_device *nd_device_cpu(void);

/* `cpu`, then the OpenCL devices. */
int nd_device_list(nd_device *const **devices);

/* Like nd_device_list, but without looking for OpenCL if nothing has yet. */
int nd_device_list_known(nd_device *const **devices);

/* "cpu", "opencl" (the strongest OpenCL device) or "opencl:N". ND_ERR_VALUE for any other name,
 * and ND_ERR_DEVICE, with the reason, for a device that is not there. */
nd_status nd_device_find(const char *name, nd_device **device);

/* NDRES_DEVICE, else the strongest accelerator, else `cpu`. */
nd_status nd_device_default(nd_device **device);

/* Why there is no OpenCL device, or no CLBlast, and the remedy; NULL if there is. */
const char *nd_device_opencl_problem(void);
const char *nd_device_clblast_problem(void);

/* Waits for all devices and releases what their libraries cache. For the end of the process. */
void nd_device_shutdown(void);
