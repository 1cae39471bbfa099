/* What the operations that form.c allows on vectors of complex numbers need. Each gives the bits of
 * its namesake in scalar_complex.inc, with no branch. */

FUNCTION MASK F(has_nan)(T a) {
    return RE(a) != RE(a) || IM(a) != IM(a);
}

FUNCTION T F(multiply)(T a, T b) {
    return CX(RE(a) * RE(b) - IM(a) * IM(b), RE(a) * IM(b) + IM(a) * RE(b));
}

FUNCTION T F(divide)(T a, T b) {
    MASK wide = fabs(RE(b)) >= fabs(IM(b));
    V(R) larger = wide ? RE(b) : IM(b), smaller = wide ? IM(b) : RE(b);
    V(R) ratio = smaller / larger;
    V(R) scale = RK(1) / (larger + smaller * ratio);
    V(R) re = (wide ? RE(a) + IM(a) * ratio : RE(a) * ratio + IM(a)) * scale;
    V(R) im = (wide ? IM(a) - RE(a) * ratio : IM(a) * ratio - RE(a)) * scale;
    MASK by_zero = RE(b) == RK(0) && IM(b) == RK(0);
    return CX(by_zero ? RE(a) * RK(INFINITY) : re, by_zero ? IM(a) * RK(INFINITY) : im);
}
