/* The threads of NumPy's BLAS, if that is OpenBLAS or MKL. They spin for a tenth of a second after
 * each call, and would take the processors from the pool's. So products are shared out by the pool,
 * with BLAS held to one thread meanwhile. All three functions need the host lock. */
#pragma once

#include "base/host.h"

/* How many threads the BLAS behind `loop` is set to use, or 0 if it cannot be told otherwise. */
int nd_blas_threads(const nd_host_loop *loop);

/* Once that has answered more than 0. Pairs of these may overlap. */
void nd_blas_hold(void);
void nd_blas_release(void);
