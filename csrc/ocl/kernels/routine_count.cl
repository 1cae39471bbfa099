/* Adds one to a uint counter for each value. Operands: the counters, of shape (copies, bins), and
 * the values. An item has a chunk of the values, and a copy that it shares with few others; with
 * CONSTANT 0, with none. */
WORK {
    long bins = r->numbers[0], copies = r->numbers[1], chunk = r->numbers[2];
    long counters = item % copies * bins;
    long end = min((item + 1) * chunk, r->lasts[1] + 1);
    for (long i = item * chunk; i < end; i++) {
        if (CONSTANT)
            atomic_inc(&AT(0, counters + AT(1, i)));
        else
            AT(0, counters + AT(1, i))++;
    }
}
