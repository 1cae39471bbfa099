/* A group of WIDTH by WIDTH work-items computes a square tile of c, each of them 4 by 4 elements,
 * from slices of a and b in local memory. The next slices are on their way into registers
 * meanwhile. SUM is R, or uint for a narrower R, which would be promoted to int and could
 * overflow. */
#define SIDE (4 * WIDTH)
#define DEPTH (WIDTH < 16 ? WIDTH : sizeof(R) * PARTS > 4 ? 8 : 16)
#define SHARE (4 * DEPTH / WIDTH) /* the elements of a slice that a work-item loads */
/* Lines of a slice are padded, to spread a column over the banks and keep each four aligned. */
#define SLICE(name) local R name[DEPTH][SIDE + 4][PARTS] __attribute__((aligned(16)))

/* A work-item's part in loading the slices of one matrix. Neighbouring work-items take neighbouring
 * elements, whichever way the matrix lies. */
typedef struct {
    int line, k, line_step, k_step; /* its first element, and the way to its next */
    int lines;
    long place, step, slice_step; /* in memory */
    R values[SHARE][PARTS];
} loader;

FUNCTION loader start_loader(long line_stride, long depth_stride, long lines) {
    int item = get_local_id(0);
    bool along_depth = depth_stride == 1 || WIDTH * WIDTH < SIDE;
    loader l;
    l.line = along_depth ? item / DEPTH : item % SIDE;
    l.k = along_depth ? item % DEPTH : item / SIDE;
    l.line_step = along_depth ? WIDTH * WIDTH / DEPTH : 0;
    l.k_step = along_depth ? 0 : WIDTH * WIDTH / SIDE;
    l.lines = min(lines, (long)SIDE);
    l.place = PARTS * (l.line * line_stride + l.k * depth_stride);
    l.step = PARTS * (l.line_step * line_stride + l.k_step * depth_stride);
    l.slice_step = PARTS * DEPTH * depth_stride;
    return l;
}

/* Beyond the matrix, which goes on for `depth`, a slice has zeros. */
FUNCTION void fetch(loader *l, global const R *matrix, long depth) {
    UNROLLED (i, SHARE) {
        bool inside = l->line + i * l->line_step < l->lines && l->k + i * l->k_step < depth;
        UNROLLED (part, PARTS)
            l->values[i][part] = inside ? READ(matrix[l->place + i * l->step + part]) : 0;
    }
    l->place += l->slice_step;
}

FUNCTION void publish(const loader *l, local R (*slice)[SIDE + 4][PARTS]) {
    UNROLLED (i, SHARE)
        UNROLLED (part, PARTS)
            slice[l->k + i * l->k_step][l->line + i * l->line_step][part] = l->values[i][part];
}

kernel __attribute__((reqd_work_group_size(WIDTH * WIDTH, 1, 1))) void
run(global const R *restrict a, global const R *restrict b, global R *restrict c, const product P) {
    SLICE(a_slice);
    SLICE(b_slice);
    uint id = get_group_id(0);
    uint row_of_tiles = id / (uint)P.column_tiles;
    uint batch = row_of_tiles / (uint)P.row_tiles;
    long column = (id - row_of_tiles * P.column_tiles) * SIDE;
    long row = (row_of_tiles - batch * P.row_tiles) * SIDE;
    /* Its elements are neighbours, so that it reads four from local memory at once. */
    int x = 4 * ((int)get_local_id(0) % WIDTH);
    int y = 4 * ((int)get_local_id(0) / WIDTH);
    a = MATRIX(a, P.a, batch) + AT(P.a, row, 0);
    b = MATRIX(b, P.b, batch) + AT(P.b, 0, column);
    c = MATRIX(c, P.c, batch);

    loader from_a = start_loader(P.a.row_stride, P.a.column_stride, P.m - row);
    loader from_b = start_loader(P.b.column_stride, P.b.row_stride, P.n - column);
    SUM sums[4][4][PARTS] = {{{0}}};
    long depth = INNER_LENGTH(batch);
    fetch(&from_a, a, depth);
    fetch(&from_b, b, depth);
    do {
        publish(&from_a, a_slice);
        publish(&from_b, b_slice);
        barrier(CLK_LOCAL_MEM_FENCE);
        depth -= DEPTH;
        fetch(&from_a, a, depth);
        fetch(&from_b, b, depth);
#pragma unroll 4
        for (int k = 0; k < DEPTH; k++) {
            SUM left[4][PARTS], right[4][PARTS];
            UNROLLED (i, 4)
                UNROLLED (part, PARTS) {
                    left[i][part] = a_slice[k][y + i][part];
                    right[i][part] = b_slice[k][x + i][part];
                }
            UNROLLED (i, 4)
                UNROLLED (j, 4)
                    MULTIPLY_ADD(sums[i][j], left[i], right[j]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    } while (depth > 0);

    UNROLLED (i, 4)
        UNROLLED (j, 4)
            UNROLLED (part, PARTS)
                if (row + y + i < P.m && column + x + j < P.n)
                    c[AT(P.c, row + y + i, column + x + j) + part] = sums[i][j][part];
}
