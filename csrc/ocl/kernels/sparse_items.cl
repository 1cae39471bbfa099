/* A work-item goes through a piece by itself. On a CPU driver it has all the columns, which it
 * takes in vectors. On a GPU it has one, so that neighbours read neighbouring memory. */

#define SUM_PARAMETERS                                                                             \
    global const R *values, global const I *sources, global const R *dense, product p, long entry, \
        long end, long column, global R *to
#define SUM_ARGUMENTS values, sources, dense, p, entry, end

FUNCTION void sum_column(SUM_PARAMETERS) {
    T total = 0;
    do {
        T sum = 0;
        for (long stop = min(entry + BLOCK, end); entry < stop; entry++) {
            T value = GET(values, p.values + entry);
            T factor = GET(dense, SOURCE(entry) + column);
            sum += TIMES(value, factor);
        }
        total += sum;
    } while (entry < end);
    PUT(to, column, total);
}

#if LANES > 1
FUNCTION void sum_vector(SUM_PARAMETERS) {
    PASTE(R, LANES) sum = 0;
    for (; entry < end; entry++)
        sum += values[p.values + entry] * LOAD(LANES, dense + SOURCE(entry) + column);
    STORE(LANES, to + column, sum);
}
#endif

kernel void run(OPERANDS) {
    long strips = ON_CPU ? 1 : WIDTH;
    long piece = get_global_id(0) / strips;
    if (piece >= p.pieces)
        return;
    place from = find_place(bounds, p, piece);
    place to = find_place(bounds, p, piece + 1);
    long entry = from.entry;
    for (long row = from.row; row <= to.row; row++) {
        long end = row < to.row ? BOUND(row + 1, entry, to.entry) : max(to.entry, entry);
        global R *sums =
            row < to.row ? out + PARTS * (p.out + row * WIDTH) : carries + PARTS * piece * WIDTH;
#if !ON_CPU
        sum_column(SUM_ARGUMENTS, get_global_id(0) % strips, sums);
#elif LANES == 1
        for (long column = 0; column < WIDTH; column++)
            sum_column(SUM_ARGUMENTS, column, sums);
#else
        /* The last vector overlaps the one before. */
        for (long column = 0; column < WIDTH; column += LANES)
            sum_vector(SUM_ARGUMENTS, min(column, WIDTH - LANES), sums);
#endif
        entry = end;
    }
}
