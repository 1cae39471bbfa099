/* Defines the table INSTANCE. Wrapping products have the same bits signed or not. */

/* Where a row of a compressed vector ends, or `to` if that comes first. */
INLINE int64_t row_end(const void *bounds, int64_t row, bool wide, nd_sparse_place to) {
    return row < to.row ? read_index(bounds, row + 1, wide, to.entry) : to.entry;
}

INLINE nd_sparse_inputs with_width(nd_sparse_inputs in, int64_t width) {
    in.width = width;
    return in;
}

/* From here on a row has several running sums, which do not wait for each other. */
#define LONG_ROW 64
#define CHAINS 4

/* Short rows leave the processor's own prefetcher behind. */
#define ENTRIES_AHEAD 256

/* A row of the output is summed in blocks that stay in registers. */
#define BLOCK_VECTORS 8

#define TYPE uint32
#define R uint32_t
#define PARTS 1
#include "cpu/sparse/typed.inc"

#define TYPE uint64
#define R uint64_t
#define PARTS 1
#include "cpu/sparse/typed.inc"

#define TYPE float32
#define R float
#define PARTS 1
#include "cpu/sparse/typed.inc"

#define TYPE float64
#define R double
#define PARTS 1
#include "cpu/sparse/typed.inc"

#define TYPE complex64
#define R float
#define PARTS 2
#include "cpu/sparse/typed.inc"

#define TYPE complex128
#define R double
#define PARTS 2
#include "cpu/sparse/typed.inc"

const nd_sparse_table INSTANCE = {
    [ND_INT32] = {&narrow_uint32, &wide_uint32},
    [ND_UINT32] = {&narrow_uint32, &wide_uint32},
    [ND_INT64] = {&narrow_uint64, &wide_uint64},
    [ND_UINT64] = {&narrow_uint64, &wide_uint64},
    [ND_FLOAT32] = {&narrow_float32, &wide_float32},
    [ND_FLOAT64] = {&narrow_float64, &wide_float64},
    [ND_COMPLEX64] = {&narrow_complex64, &wide_complex64},
    [ND_COMPLEX128] = {&narrow_complex128, &wide_complex128},
};
