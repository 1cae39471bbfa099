/* Times a vector, on a GPU. A work-group has a piece of TILE steps. Its items first read the
 * entries side by side, and keep the products in local memory, with two levels of sums of FAN above
 * them. Then each takes rows, of which even the longest is a few additions from those levels. */

#define FAN 8
#define LEVELS 3

FUNCTION T sum_between(local const T *level, int low, int high) {
    T sum = 0;
    for (int height = 1, length = TILE; height < LEVELS; height++) {
        while (low < high && low % FAN != 0)
            sum += level[low++];
        while (low < high && high % FAN != 0)
            sum += level[--high];
        low /= FAN;
        high /= FAN;
        level += length;
        length /= FAN;
    }
    while (low < high)
        sum += level[low++];
    return sum;
}

kernel void run(OPERANDS) {
    local T sums[TILE + TILE / FAN + TILE / FAN / FAN];
    local place ends[2];
    int me = get_local_id(0);
    int items = get_local_size(0);
    long piece = get_group_id(0);
    for (int end = me; end < 2; end += items)
        ends[end] = find_place(bounds, p, piece + end);
    barrier(CLK_LOCAL_MEM_FENCE);

    place from = ends[0];
    place to = ends[1];
    long last = clamp(to.entry, from.entry, from.entry + TILE);
    for (int i = me; i < TILE; i += items) {
        long entry = from.entry + i;
        T value = entry < last ? GET(values, p.values + entry) : (T)0;
        T factor = entry < last ? GET(dense, SOURCE(entry)) : (T)0;
        sums[i] = TIMES(value, factor);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int height = 1, below = 0, length = TILE; height < LEVELS; height++) {
        for (int i = me; i < length / FAN; i += items) {
            T sum = 0;
            for (int k = 0; k < FAN; k++)
                sum += sums[below + i * FAN + k];
            sums[below + length + i] = sum;
        }
        below += length;
        length /= FAN;
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (long row = from.row + me; row <= to.row; row += items) {
        long low = BOUND(row, from.entry, last);
        long high = row < to.row ? BOUND(row + 1, from.entry, last) : last;
        T sum = sum_between(sums, low - from.entry, high - from.entry);
        if (row < to.row)
            PUT(out, p.out + row, sum);
        else
            PUT(carries, piece, sum);
    }
}
