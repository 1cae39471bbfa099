/* Stands in for hypot from here on, since PoCL's is twenty times slower on scalars. Complex
 * instances come last in a program. */
#undef ROOT_OF_HUGE
#undef RESCALE
#if BITS == 32
#define ROOT_OF_HUGE 0x1p40F /* between this and its inverse, squares are safe */
#define RESCALE 0x1p90F      /* makes the squares of the rest safe */
#else
#define ROOT_OF_HUGE 0x1p400
#define RESCALE 0x1p700
#endif

FUNCTION V(R) F(magnitude)(V(R) x, V(R) y) {
    V(R) size = fabs(x) + fabs(y);
    V(R) one = 1, up = RESCALE, down = 1 / RESCALE, infinity = INFINITY;
    MASK huge = size > ROOT_OF_HUGE, tiny = size < 1 / ROOT_OF_HUGE;
    V(R) scale = (huge ? down : one) * (tiny ? up : one);
    V(R) back = (huge ? up : one) * (tiny ? down : one);
    V(R) root = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) * back;
    return fabs(x) == infinity || fabs(y) == infinity ? infinity : root;
}
#undef hypot
#define hypot F(magnitude)
