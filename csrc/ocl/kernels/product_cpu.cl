/* A work-item computes TILE_ROWS by WIDTH elements of c. It packs a panel of b, whatever its
 * strides, into the first cache, and runs a few rows of a at a time against it in registers. */
#define VECTOR PASTE(R, WIDTH)
#define DEPTH (256 / PARTS)
#define ROWS (SUMS / PARTS)

typedef union {
    VECTOR vector;
    R lanes[WIDTH];
} line;

kernel void run(global const R *restrict a, global const R *restrict b, global R *restrict c,
                const product P) {
    long id = get_global_id(0);
    long column = id % P.column_tiles * WIDTH;
    long row = id / P.column_tiles % P.row_tiles * TILE_ROWS;
    long batch = id / P.column_tiles / P.row_tiles;
    int rows = min(P.m - row, (long)TILE_ROWS);
    int columns = min(P.n - column, (long)WIDTH);
    a = MATRIX(a, P.a, batch) + AT(P.a, row, 0);
    b = MATRIX(b, P.b, batch) + AT(P.b, 0, column);
    c = MATRIX(c, P.c, batch) + AT(P.c, row, column);
    bool whole_lines = PARTS == 1 && !IS_BOOL && columns == WIDTH;

    line panel[DEPTH][PARTS];
    line tile[TILE_ROWS][PARTS];
    for (long first = 0; first < INNER_LENGTH(batch); first += DEPTH) {
        int depth = min(INNER_LENGTH(batch) - first, (long)DEPTH);
        if (whole_lines && P.b.column_stride == 1) {
            for (int k = 0; k < depth; k++)
                panel[k][0].vector = LOAD(WIDTH, b + AT(P.b, first + k, 0));
        } else {
            for (int k = 0; k < depth; k++)
#pragma clang loop unroll(disable) vectorize(disable)
                for (int j = 0; j < WIDTH; j++)
                    UNROLLED (part, PARTS)
                        panel[k][part].lanes[j] =
                            READ(b[AT(P.b, first + k, min(j, columns - 1)) + part]);
        }

        for (int top = 0; top < rows; top += ROWS) {
            VECTOR sums[ROWS][PARTS];
            global const R *starts[ROWS];
            UNROLLED (i, ROWS) {
                starts[i] = a + AT(P.a, min(top + i, rows - 1), first);
                UNROLLED (part, PARTS)
                    sums[i][part] = (VECTOR)(0);
            }
#pragma unroll 2
            for (int k = 0; k < depth; k++) {
                UNROLLED (i, ROWS) {
                    VECTOR left[PARTS], right[PARTS];
                    UNROLLED (part, PARTS) {
                        left[part] = (VECTOR)(READ(starts[i][AT(P.a, 0, k) + part]));
                        right[part] = panel[k][part].vector;
                    }
                    MULTIPLY_ADD(sums[i], left, right);
                }
            }
            UNROLLED (i, ROWS)
                UNROLLED (part, PARTS) {
                    VECTOR before = first ? tile[top + i][part].vector : (VECTOR)(0);
                    tile[top + i][part].vector =
                        IS_BOOL ? max(before, sums[i][part]) : before + sums[i][part];
                }
        }
    }

    for (int i = 0; i < rows; i++) {
        if (whole_lines)
            STORE(WIDTH, c + AT(P.c, i, 0), tile[i][0].vector);
        for (int j = 0; j < columns && !whole_lines; j++)
            UNROLLED (part, PARTS)
                c[AT(P.c, i, j) + part] = tile[i][part].lanes[j];
    }
}
