/* exp on vectors of complex numbers, which is how waves and phases are written. It builds on two
 * earlier instances: REAL(name) is of the vector of a part, and SINGLE(name) of one number. */

static __attribute__((noinline, cold)) T F(exp_by_lane)(T a) {
    union {
        T vector;
        R parts[2][WIDTH];
    } z = {a};
    for (int lane = 0; lane < WIDTH; lane++) {
        PASTE(R, 2) one = SINGLE(cexp)((PASTE(R, 2))(z.parts[0][lane], z.parts[1][lane]));
        z.parts[0][lane] = one.x;
        z.parts[1][lane] = one.y;
    }
    return z.vector;
}

FUNCTION T F(cexp)(T a) {
    V(R) size = exp(RE(a));
    T result = CX(size * REAL(vector_cos)(IM(a)), size * REAL(vector_sin)(IM(a)));
    MASK rare = !(RE(a) < EXP_LIMIT && fabs(IM(a)) < RK(INFINITY));
    if (ANY(rare)) {
        T careful = F(exp_by_lane)(a);
        result = CX(rare ? RE(careful) : RE(result), rare ? IM(careful) : IM(result));
    }
    return result;
}
