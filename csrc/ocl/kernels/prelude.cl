/* Opens every generated program. Macros that mention T and the like take their meaning from the
 * instance in which they are used (dialect.cl). */
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)
#define AS(type, x) PASTE(as_, type)(x)
#define LIBRARY_CONVERT(type, x) PASTE(convert_, type)(x)
#define LIBRARY_LOAD(count, address) PASTE(vload, count)(0, address)

#if defined(FOR_CPU) && defined(__clang__)
/* PoCL's functions take vectors of narrow integers apart, which the compiler's own ways do not. */
#define UNALIGNED(count, address)                                                                  \
    ((global struct __attribute__((packed, may_alias)) {                                           \
        __typeof__(LIBRARY_LOAD(count, address)) vector;                                           \
    } *)(address))                                                                                 \
        ->vector
#define VECTOR_CONVERT(type, x) __builtin_convertvector(x, type)
#define LOAD(count, address) (UNALIGNED(count, address))
#define STORE(count, address, x) (UNALIGNED(count, address) = (x))
#else
#define VECTOR_CONVERT LIBRARY_CONVERT
#define LOAD LIBRARY_LOAD
#define STORE(count, address, x) PASTE(vstore, count)(x, 0, address)
#endif

#define FUNCTION static inline __attribute__((always_inline))
#define K(x) ((T)(x))
#define RK(x) ((R)(x))
/* A complex T has the real parts of all its lanes, then the imaginary ones. */
#define RE(a) (a).lo
#define IM(a) (a).hi
#define CX(re, im) ((T)((V(R))(re), (V(R))(im)))
#define NEVER ((MASK)(0))
#define ALWAYS (NEVER == NEVER)

/* PoCL's any() branches on each pair of lanes. */
#define OR_OF_2(a) ((a).lo | (a).hi)
#define OR_OF_4(a) OR_OF_2((a).lo | (a).hi)
#define OR_OF_8(a) OR_OF_4((a).lo | (a).hi)
#define OR_OF_16(a) OR_OF_8((a).lo | (a).hi)
