/* Opens every generated program. Macros that mention T and the like take their meaning from the
 * instance in which they are used (dialect.cl). */
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)
#define AS(type, x) PASTE(as_, type)(x)
#define CONVERT(type, x) PASTE(convert_, type)(x)
#define LOAD(count, address) PASTE(vload, count)(0, address)
#define STORE(count, address, x) PASTE(vstore, count)(x, 0, address)

#define FUNCTION static inline __attribute__((always_inline))
#define K(x) ((T)(x))
#define RK(x) ((R)(x))
#define RE(a) (a).x
#define IM(a) (a).y
#define CX(re, im) ((T)((R)(re), (R)(im)))
#define NEVER ((MASK)(0))
#define TRUTH(a) (CONVERT(MASK, a) != NEVER)
#define ALWAYS (NEVER == NEVER)

/* PoCL's any() branches on each pair of lanes. */
#define OR_OF_2(a) ((a).lo | (a).hi)
#define OR_OF_4(a) OR_OF_2((a).lo | (a).hi)
#define OR_OF_8(a) OR_OF_4((a).lo | (a).hi)
#define OR_OF_16(a) OR_OF_8((a).lo | (a).hi)
