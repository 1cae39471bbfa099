/* A group of WIDTH by WIDTH work-items computes a square tile of c, each of them 4 by 4 elements
 * that lie WIDTH apart, from slices of a and b in local memory. SUM is R, or uint for a
 * narrower R, which would be promoted to int and could overflow. */
#define SIDE (4 * WIDTH)
#define DEPTH (sizeof(R) * PARTS > 4 ? 8 : 16)

/* Copies `lines` by `depth` elements, and zeros around them. Neighbouring work-items take
 * neighbouring elements, whichever way the matrix lies. */
static void load_slice(local R (*slice)[SIDE + 1][PARTS], global const R *from, long line_stride,
                       long depth_stride, long lines, long depth) {
    for (int at = get_local_id(0); at < DEPTH * SIDE; at += WIDTH * WIDTH) {
        int line = depth_stride == 1 ? at / DEPTH : at % SIDE;
        int k = depth_stride == 1 ? at % DEPTH : at / SIDE;
        long place = PARTS * (line * line_stride + k * depth_stride);
        UNROLLED (part, PARTS)
            slice[k][line][part] = line < lines && k < depth ? READ(from[place + part]) : 0;
    }
}

kernel __attribute__((reqd_work_group_size(WIDTH * WIDTH, 1, 1))) void
run(global const R *restrict a, global const R *restrict b, global R *restrict c, const product P) {
    local R a_slice[DEPTH][SIDE + 1][PARTS];
    local R b_slice[DEPTH][SIDE + 1][PARTS];
    long id = get_group_id(0);
    long column = id % P.column_tiles * SIDE;
    long row = id / P.column_tiles % P.row_tiles * SIDE;
    long batch = id / P.column_tiles / P.row_tiles;
    int x = get_local_id(0) % WIDTH;
    int y = get_local_id(0) / WIDTH;
    a = MATRIX(a, P.a, batch);
    b = MATRIX(b, P.b, batch);
    c = MATRIX(c, P.c, batch);

    SUM sums[4][4][PARTS] = {{{0}}};
    long first = 0;
    do {
        load_slice(a_slice, a + AT(P.a, row, first), P.a.row_stride, P.a.column_stride, P.m - row,
                   P.k - first);
        load_slice(b_slice, b + AT(P.b, first, column), P.b.column_stride, P.b.row_stride,
                   P.n - column, P.k - first);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < DEPTH; k++) {
            SUM left[4][PARTS], right[4][PARTS];
            UNROLLED (i, 4)
                UNROLLED (part, PARTS) {
                    left[i][part] = a_slice[k][y + i * WIDTH][part];
                    right[i][part] = b_slice[k][x + i * WIDTH][part];
                }
            UNROLLED (i, 4)
                UNROLLED (j, 4)
                    MULTIPLY_ADD(sums[i][j], left[i], right[j]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        first += DEPTH;
    } while (first < P.k);

    UNROLLED (i, 4)
        UNROLLED (j, 4)
            UNROLLED (part, PARTS)
                if (row + y + i * WIDTH < P.m && column + x + j * WIDTH < P.n)
                    c[AT(P.c, row + y + i * WIDTH, column + x + j * WIDTH) + part] =
                        sums[i][j][part];
}
