/* Running results along the middle axis of (outer, length, inner), started again every `chunk`
 * elements. Operands: the results, the input, and the carries, of shape (outer, chunks, inner).
 *
 * CONSTANT 0 writes only each chunk's total, into the carries' shape; 1 writes the results of a
 * single chunk; 2 starts each chunk from the carry of the one before. */
WORK {
    long length = r->numbers[0], inner = r->numbers[1], chunk = r->numbers[2];
    long chunks = r->numbers[3];
    long row = item / inner;
    long first = row % chunks * chunk;
    long at = (row / chunks * length + first) * inner + item % inner;
    T0 total = AT(1, at);
#if CONSTANT == 2
    if (first > 0)
        total = COMBINE(AT(2, item - inner), total);
#endif
    for (long left = min(chunk, length - first);;) {
        if (CONSTANT)
            AT(0, at) = total;
        if (--left <= 0)
            break;
        at += inner;
        total = COMBINE(total, AT(1, at));
    }
    if (!CONSTANT)
        AT(0, item) = total;
}
