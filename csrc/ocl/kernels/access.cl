/* Vectors whose lanes are not neighbours in memory. */

FUNCTION T F(gather)(global const R *first, long stride) {
    union {
        T vector;
        R lanes[WIDTH];
    } a;
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        a.lanes[lane] = first[lane * stride];
    return a.vector;
}

FUNCTION void F(scatter)(global R *first, long stride, T vector) {
    union {
        T vector;
        R lanes[WIDTH];
    } a = {vector};
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        first[lane * stride] = a.lanes[lane];
}
