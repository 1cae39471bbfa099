/* One pass of a stable radix sort of each row of unsigned keys, by a digit of CONSTANT bits. An
 * item has one chunk of one row. Counts have the shape (rows, digits, chunks).
 *
 * Counting takes the counts and the keys. Placing takes the new keys, the new order, the keys, the
 * order, and the running sums of each row's counts. */
#define DIGITS (1 << CONSTANT)

WORK {
    long length = r->numbers[0], chunk = r->numbers[1], chunks = r->numbers[2];
    int shift = r->numbers[3];
    long row = item / chunks;
    long first = item % chunks * chunk;
    long end = min(first + chunk, length);
    long counts = row * DIGITS * chunks + item % chunks;
    long start = row * length;
    long next[DIGITS];
#if PLACES
    for (int digit = 0; digit < DIGITS; digit++)
        next[digit] = start + (digit || first ? AT(4, counts + digit * chunks - 1) : 0);
    for (long i = first; i < end; i++) {
        T2 key = AT(2, start + i);
        long place = next[key >> shift & (DIGITS - 1)]++;
        AT(0, place) = key;
        AT(1, place) = AT(3, start + i);
    }
#else
    for (int digit = 0; digit < DIGITS; digit++)
        next[digit] = 0;
    for (long i = first; i < end; i++)
        next[AT(1, start + i) >> shift & (DIGITS - 1)]++;
    for (int digit = 0; digit < DIGITS; digit++)
        AT(0, counts + digit * chunks) = next[digit];
#endif
}
