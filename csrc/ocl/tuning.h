/* How each device makes large floating-point products: by CLBlast with which parameters, or by the
 * tiled kernel. A choice is the one stored by `python -m ndres tune`, or else a default. Everything
 * here keeps the host lock. */
#pragma once

#include "model/device.h"
#include "ocl/text.h"

/* CLBlast's names. All but the last belong to its kernel Xgemm, whose GEMMK is always 0: the other
 * variant gives wrong results before CLBlast 1.6.3. */
// clang-format off
#define ND_GEMM_PARAMETERS(X) \
    X(KWG) X(KWI) X(MDIMA) X(MDIMC) X(MWG) X(NDIMB) X(NDIMC) X(NWG) \
    X(SA) X(SB) X(STRM) X(STRN) X(VWM) X(VWN) X(XGEMM_MIN_INDIRECT_SIZE)

#define X(name) ND_GEMM_##name,
enum { ND_GEMM_PARAMETERS(X) ND_GEMM_PARAMETER_COUNT };
#undef X
// clang-format on

#define ND_GEMM_LARGEST_TILE 128 /* and so the most that CLBlast adds to a side of a matrix */

typedef struct {
    bool by_clblast;
    bool tuned; /* no default */
    /* All zero leaves CLBlast with what it has, which is how its own defaults are timed. */
    int parameters[ND_GEMM_PARAMETER_COUNT];
} nd_gemm_choice;

static inline bool nd_gemm_has_dtype(nd_dtype dtype) {
    return nd_dtype_is_inexact(dtype) && !nd_dtype_is_half(dtype);
}

/* tuning.c */

extern const char *const nd_gemm_parameter_names[ND_GEMM_PARAMETER_COUNT];

/* The first call for a device reads its file. */
nd_gemm_choice nd_gemm_choice_of(nd_device *base, nd_dtype dtype);

/* Whether CLBlast's kernel is correct with these, and the device has room for it. */
bool nd_gemm_parameters_fit(nd_device *base, nd_dtype dtype, const int *parameters);

/* Its parameters fit, or are all zero. */
void nd_gemm_choose(nd_device *base, nd_dtype dtype, nd_gemm_choice choice);

/* tuning_file.c */

/* Adds nothing if the user has no cache folder. */
void nd_tuning_file_path(nd_device *base, nd_text *path);

/* What the file would hold for the device's present choices. */
void nd_tuning_file_format(nd_device *base, nd_text *text);

/* Overwrites the choices, by dtype, that the file has; none if it is missing or damaged. */
void nd_tuning_file_read(nd_device *base, nd_gemm_choice *choices);
