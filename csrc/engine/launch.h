/* Handing finished kernels to a back end. */
#pragma once

#include "engine/draft.h"

/* Both give their outputs memory and run. After ND_ERR_MEMORY nothing has changed, and the message
 * names the operation. After any other failure the outputs are poisoned. */
nd_status nd_launch_draft(nd_draft *draft);
nd_status nd_launch_product(const nd_op *op);

/* Likewise. `storages` are those of the output, then of the inputs, and have nothing pending. */
nd_status nd_launch_scatter(nd_scatter *scatter, nd_storage *const *storages);
nd_status nd_launch_search(nd_search *search, nd_storage *const *storages);
nd_status nd_launch_sparse(nd_sparse_product *product, nd_storage *const *storages);
nd_status nd_launch_routine(nd_routine *routine, nd_storage *const *storages);

/* Runs an operation that is on no tape, and whose operands have nothing pending. */
nd_status nd_launch_alone(nd_op *op);

/* fallback.c: runs on `cpu` what the device cannot. The operands have their blocks. */
nd_status nd_fallback_run(nd_device *device, nd_kernel *kernel);
nd_status nd_fallback_multiply(nd_device *device, nd_product *product);
