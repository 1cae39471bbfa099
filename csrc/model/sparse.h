/* The product of a sparse matrix and a dense one, as it is handed to a back end. */
#pragma once

#include "model/kernel.h"

/* Which of the two index vectors is compressed. A compressed one has, for each row and one more,
 * the number of entries before that row; the other kind has the row of each entry. */
typedef enum {
    ND_SPARSE_BY_TARGET, /* CSR */
    ND_SPARSE_BY_SOURCE, /* CSC; on the host only */
    ND_SPARSE_UNGROUPED, /* COO; on the host only */
} nd_sparse_form;

enum {
    ND_SPARSE_OUT,
    ND_SPARSE_VALUES,
    ND_SPARSE_TARGETS,
    ND_SPARSE_SOURCES,
    ND_SPARSE_DENSE,
    ND_SPARSE_OPERANDS
};

/* Row t of the output becomes the sum, over the entries whose target is t, of the entry's value
 * times the row of the dense matrix that is its source.
 *
 * All operands are C-contiguous, no count is 0, and the output overlaps no input. Both index
 * vectors are int32, or both int64. The others share a dtype that nd_sparse_takes.
 *
 * Entries past the end of the last row are ignored.
 *
 * The indices may be anything, and may even change meanwhile: a back end clamps each that it reads.
 * The order of each sum depends on the operands alone, never on threads or timing. */
typedef struct {
    nd_sparse_form form;
    int64_t entries, target_rows, source_rows, width;
    nd_operand operands[ND_SPARSE_OPERANDS];
} nd_sparse_product;

static inline bool nd_sparse_takes(nd_dtype dtype) {
    return nd_dtype_size(dtype) >= 4;
}
