/* What both tiled products share. An element is PARTS values of type R, which is unsigned if it is
 * an integer. As in BLAS, a multiplication and an addition may round as one. */
#pragma OPENCL FP_CONTRACT ON

/* Offsets and strides count elements. */
typedef struct {
    long offset, batch_stride, row_stride, column_stride;
} matrices;

typedef struct {
    long m, n, k;
    long last_batch, last_k; /* the last product of a batch may have a shorter inner axis */
    long row_tiles, column_tiles;
    matrices a, b, c;
} product;

#define INNER_LENGTH(batch) ((batch) == P.last_batch ? P.last_k : P.k)
#define MATRIX(pointer, x, batch) (pointer + PARTS * (x.offset + (batch)*x.batch_stride))
#define AT(x, row, column) (PARTS * ((row)*x.row_stride + (column)*x.column_stride))

/* READ cleans a value from memory. MULTIPLY_ADD works on arrays of parts, scalars or vectors. */
#if IS_BOOL
#define READ(x) ((R)((x) != 0))
#define MULTIPLY_ADD(sum, a, b) (sum[0] |= a[0] & b[0])
#elif PARTS == 1
#define READ(x) (x)
#define MULTIPLY_ADD(sum, a, b) (sum[0] += a[0] * b[0])
#else
#define READ(x) (x)
#define MULTIPLY_ADD(sum, a, b)                                                                    \
    (sum[0] += a[0] * b[0], sum[0] -= a[1] * b[1], sum[1] += a[0] * b[1], sum[1] += a[1] * b[0])
#endif

#define UNROLLED(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)
