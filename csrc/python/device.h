/* The Device type, and the functions that ask about or limit a device. */
#pragma once

#include "python/python.h"

#include "model/device.h"

/* Adds Device, devices, default_device, stats, set_memory_limit and trim to the module. */
int ndpy_device_init(PyObject *module);

/* The one Device object for `device`, as a new reference. */
PyObject *ndpy_device_object(nd_device *device);

/* A Device or its name. NULL gives the current manager's device, else the default one. */
nd_device *ndpy_parse_device(PyObject *value);
