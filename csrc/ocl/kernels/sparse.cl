/* What the products with a CSR matrix share. An element is a T, or PARTS numbers of type R in
 * memory, and an index is an I.
 *
 * Going through the matrix takes a step for each entry and one for the end of each row. The steps
 * are cut into pieces of equal length (a merge path), so that long rows are shared out like any
 * other work. `run` stores the rows that end in a piece, and the start of the next as its carry.
 * `finish` adds the carries, in order. */

/* The first five are offsets, in elements. */
typedef struct {
    long out, values, bounds, sources, dense;
    long entries, rows, source_rows, width;
    long pieces, piece_steps;
} product;

/* So many rows are complete, and so many entries are done. */
typedef struct {
    long row, entry;
} place;

#define OPERANDS                                                                                   \
    global R *out, global const R *values, global const I *bounds, global const I *sources,        \
        global const R *dense, global R *carries, product p

#if PARTS == 1
#define GET(pointer, i) pointer[i]
#define PUT(pointer, i, x) (pointer[i] = (x))
#define TIMES(a, b) ((a) * (b))
#else
#define GET(pointer, i) vload2(i, pointer)
#define PUT(pointer, i, x) vstore2(x, i, pointer)
#define TIMES(a, b) ((a).xx * (b) + (T)(-(a).y, (a).y) * (b).yx)
#endif

/* Long sums go in blocks, so that they do not drift. */
#define BLOCK 64

/* Where in `dense` the row of an entry starts. */
#define SOURCE(entry)                                                                              \
    (p.dense + (long)min((ulong)sources[p.sources + (entry)], (ulong)p.source_rows - 1) * WIDTH)
#define BOUND(row, least, most) max(min((long)bounds[p.bounds + (row)], most), least)

/* Before `piece`. Whatever the bounds hold, the place lies within the matrix. */
FUNCTION place find_place(global const I *bounds, product p, long piece) {
    long steps = min(piece * p.piece_steps, p.rows + p.entries);
    long low = max(steps - p.entries, 0L);
    long high = min(steps, p.rows);
    while (low < high) {
        long row = low + (high - low) / 2;
        if (bounds[p.bounds + row + 1] < steps - row)
            low = row + 1;
        else
            high = row;
    }
    return (place){low, steps - low};
}

/* An item has a piece and FINISHED columns. The piece in which a row ends gathers its carries. */
kernel void finish(OPERANDS) {
    long strips = (WIDTH + FINISHED - 1) / FINISHED;
    long piece = get_global_id(0) / strips;
    long first_column = get_global_id(0) % strips * FINISHED;
    if (piece >= p.pieces)
        return;
    long row = find_place(bounds, p, piece).row;
    if (row >= p.rows || BOUND(row + 1, 0L, p.entries) + row >= (piece + 1) * p.piece_steps)
        return;
    long first = (BOUND(row, 0L, p.entries) + row) / p.piece_steps;
    for (long column = first_column; column < min(first_column + FINISHED, WIDTH); column++) {
        long at = p.out + row * WIDTH + column;
        T total = GET(out, at);
        for (long block = first; block < piece; block += BLOCK) {
            T sum = 0;
            for (long earlier = block; earlier < min(block + BLOCK, piece); earlier++)
                sum += GET(carries, earlier * WIDTH + column);
            total += sum;
        }
        PUT(out, at, total);
    }
}
