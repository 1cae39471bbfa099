/* Folds runs of rows into rows of the output, in order. Operands: the output (segments, inner),
 * which has the values to start from; the input (rows, inner); and segments + 1 boundaries. */
WORK {
    long inner = r->numbers[0], rows = r->numbers[1];
    long segment = item / inner;
    long end = min(AT(2, segment + 1), rows);
    T0 total = AT(0, item);
    for (long row = max(AT(2, segment), 0L); row < end; row++)
        total = COMBINE(total, AT(1, row * inner + item % inner));
    AT(0, item) = total;
}
