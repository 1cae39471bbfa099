/* Opens each instance. From T, R (a lane or a part), WIDTH, BITS and COMPLEX it makes
 *   V(type)  that type with WIDTH lanes
 *   MASK     the type of a comparison of two T, and UNSIGNED its unsigned twin
 *   BOOL     a truth value as 0 or 1
 * and the rest of ops.def's dialect. True is -1 in a vector and 1 in a scalar. */
#undef V
#undef MASK
#undef UNSIGNED
#undef BOOL
#undef ANY
#undef WRAP
#undef CONVERT
#undef TRUTH

#if BITS == 8
#define MASK V(char)
#elif BITS == 16
#define MASK V(short)
#elif BITS == 32
#define MASK V(int)
#else
#define MASK V(long)
#endif
#define UNSIGNED PASTE(u, MASK)

#if WIDTH == 1
#define V(type) type
#define CONVERT LIBRARY_CONVERT
#define BOOL(truth) ((truth) ? 1 : 0)
#define ANY(truth) (truth)
/* Adding 0U keeps narrow types from being promoted to int, which could overflow. */
#define WRAP(a, op, b) ((T)(((UNSIGNED)(a) + 0U) op(UNSIGNED)(b)))
#else
#define V(type) PASTE(type, WIDTH)
#define CONVERT VECTOR_CONVERT
#define BOOL(truth) CONVERT(V(uchar), -(truth))
#define ANY(truth) (PASTE(OR_OF_, WIDTH)(truth) < 0)
#define WRAP(a, op, b) AS(T, AS(UNSIGNED, a) op AS(UNSIGNED, b))
#endif

#if COMPLEX && WIDTH > 1
#define TRUTH(a) (CX(CONVERT(V(R), a), CONVERT(V(R), a)) != K(0))
#else
#define TRUTH(a) (CONVERT(MASK, a) != NEVER)
#endif
