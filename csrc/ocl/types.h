/* The types in api.def and clblast.def, spelled as OpenCL's own headers spell them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;

// NOLINTBEGIN(bugprone-reserved-identifier)
typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_program *cl_program;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;
// NOLINTEND(bugprone-reserved-identifier)

/* Enumerations in CLBlast's header. */
typedef int nd_clblast_status;
typedef unsigned nd_clblast_layout, nd_clblast_transpose, nd_clblast_precision;

/* Passed by value as cl_float2 and cl_double2 are. */
typedef struct {
    _Alignas(8) float parts[2];
} nd_cl_float2;

typedef struct {
    _Alignas(16) double parts[2];
} nd_cl_double2;
