/* Products with a sparse matrix. See engine/engine.h for what holds for all operations. */
#pragma once

#include "engine/engine.h"
#include "model/sparse.h"

/* Runs at once. `views` are as nd_sparse_product wants its operands, except that they may be empty.
 * The output is new, and it and the dense operand are both vectors or both matrices. */
nd_status nd_engine_multiply_sparse(nd_sparse_form form, const nd_view *const *views);
