/* The positions of a mask's true bytes. Each work-group of GROUP items has `span` of the mask, and
 * goes through it in rounds of RUN bytes an item. `run` counts, and `finish` writes. */

typedef struct {
    long mask, length, positions, count, span;
} search;

/* The sum of `mine` over the items before this one. Leaves the group's total in the last sum. */
static long sum_before(local long *sums, long mine) {
    int me = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[me] = mine;
    for (int gap = 1; gap < GROUP; gap *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        long earlier = me >= gap ? sums[me - gap] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[me] += earlier;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return sums[me] - mine;
}

static int count_true(global const uchar *mask, long first, long end) {
    int count = 0;
    for (long i = first; i < end; i++)
        count += mask[i] != 0;
    return count;
}

kernel void run(global const uchar *mask, global long *counts, global long *positions, search s) {
    local long sums[GROUP];
    long start = get_group_id(0) * s.span;
    long end = min(start + s.span, s.length);
    long mine = 0;
    for (long first = start + get_local_id(0) * RUN; first < end; first += GROUP * RUN)
        mine += count_true(mask + s.mask, first, min(first + RUN, end));
    sum_before(sums, mine);
    if (get_local_id(0) == 0)
        counts[get_group_id(0)] = sums[GROUP - 1];
}

kernel void finish(global const uchar *mask, global long *counts, global long *positions,
                   search s) {
    local long sums[GROUP];
    long earlier = 0;
    for (size_t group = get_local_id(0); group < get_group_id(0); group += GROUP)
        earlier += counts[group];
    sum_before(sums, earlier);
    long written = sums[GROUP - 1];

    long start = get_group_id(0) * s.span;
    long end = min(start + s.span, s.length);
    for (long round = start; round < end; round += GROUP * RUN) {
        long first = round + get_local_id(0) * RUN;
        long last = min(first + RUN, end);
        int mine = count_true(mask + s.mask, first, last);
        long next = written + sum_before(sums, mine);
        long full = min(next + mine, s.count);
        written += sums[GROUP - 1];
        /* Without a branch on the mask: a false position is overwritten by the next true one. */
        for (long i = first; i < last && next < full; i++) {
            positions[s.positions + next] = i;
            next += mask[s.mask + i] != 0;
        }
    }
}
