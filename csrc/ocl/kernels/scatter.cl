/* Stores through indices, for elements of type T. Where offsets may repeat, work-items first agree
 * on the last index for each target, in `winners`. A CPU driver stores in order instead. */

typedef struct {
    long first, count; /* the offsets of this launch */
    long offsets, target, values, values_step;
    long offset_elements, least_offset, grain;
    long slice, ndim, per_item;
    long shape[MAX_AXES], target_strides[MAX_AXES], values_strides[MAX_AXES];
} scatter;

enum { CLEAR, CONTEND, STORE_WINNERS, STORE_ALL };

kernel void run(global T *target, global const T *values, global const long *offsets,
                global uint *winners, int phase, scatter s) {
    long slice = phase < STORE_WINNERS ? 1 : s.slice;
    long start = get_global_id(0) * s.per_item;
    long end = min(start + s.per_item, s.count * slice);
    for (long item = start; item < end; item++) {
        long i = slice == 1 ? item : item / slice;
        long offset = offsets[s.offsets + s.first + i];
        if (phase != STORE_ALL) {
            global uint *winner = winners + (offset - s.least_offset) / s.grain;
            if (phase == CLEAR)
                atomic_xchg(winner, 0);
            else if (phase == CONTEND)
                atomic_max(winner, (uint)i);
            if (phase != STORE_WINNERS || *winner != i)
                continue;
        }
        long to = s.target + offset * s.offset_elements;
        long from = s.values + (s.first + i) * s.values_step;
        long rest = item - i * slice;
        for (int axis = s.ndim - 1; axis > 0; rest /= s.shape[axis--]) {
            to += rest % s.shape[axis] * s.target_strides[axis];
            from += rest % s.shape[axis] * s.values_strides[axis];
        }
        target[to + rest * s.target_strides[0]] = values[from + rest * s.values_strides[0]];
    }
}
