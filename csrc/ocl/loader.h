/* OpenCL's entry points, found at run time, and the guards that a driver needs around it. */
#pragma once

#include <signal.h>

#include "base/status.h"
#include "base/util.h"
#include "ocl/types.h"

enum {
#define ND_CL_CONSTANT(name, value) name = (value),
#define ND_CL_FUNCTION(result, name, parameters)
#include "ocl/api.def"
};

typedef struct {
#define ND_CL_CONSTANT(name, value)
#define ND_CL_FUNCTION(result, name, parameters) result(*name) parameters;
#include "ocl/api.def"
} nd_cl_api;

extern nd_cl_api nd_cl;

/* Fills in `nd_cl`. The message of a failure gives the remedy. */
nd_status nd_ocl_load(void);

/* Whether this process was forked from one that had loaded OpenCL. If so, it must make no OpenCL
 * call: the driver's threads did not come along. */
bool nd_ocl_forked(void);

/* The status of the OpenCL call `what`, made where a failure loses its outputs. */
nd_status nd_ocl_check(cl_int error, const char *what);

/* Likewise, for a call that wrote nothing if it ran out of memory. */
nd_status nd_ocl_check_memory(cl_int error, const char *what);

/* PoCL and its compiler take over signals when they start and when they build. */
typedef struct {
    struct sigaction actions[32];
} nd_ocl_signals;

void nd_ocl_signals_save(nd_ocl_signals *saved);
void nd_ocl_signals_restore(const nd_ocl_signals *saved);

/* Brackets a call that may compile: gives up the host lock, lets one thread in at a time, and
 * keeps the signal actions. */
void *nd_ocl_compiler_enter(void);
void nd_ocl_compiler_leave(void *token);
