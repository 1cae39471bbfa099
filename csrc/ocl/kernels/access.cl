/* Vectors whose lanes are not neighbours in memory. */

typedef union {
    T vector;
    R lanes[WIDTH];
} F(spread);

FUNCTION T F(gather)(global const R *first, long stride) {
    F(spread) a;
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        a.lanes[lane] = first[lane * stride];
    return a.vector;
}

FUNCTION T F(gather_displaced)(global const R *first, long stride, V(long) displacements) {
    union {
        V(long) vector;
        long lanes[WIDTH];
    } by = {displacements};
    F(spread) a;
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        a.lanes[lane] = first[lane * stride + by.lanes[lane]];
    return a.vector;
}

FUNCTION void F(scatter)(global R *first, long stride, T vector) {
    F(spread) a = {vector};
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        first[lane * stride] = a.lanes[lane];
}
