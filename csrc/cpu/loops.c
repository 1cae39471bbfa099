/* Picks the instruction set, and finds each math function when it is first needed. */
#include "cpu/loops.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

nd_loops nd_cpu_loops;
nd_math_routine nd_math_routines[ND_OP_COUNT][2];

#define NAME_NO NULL
#define NAME_IS(expression) NULL
#define NAME_LIB(function) #function

static const char *const library_names[ND_OP_COUNT] = {
#define ND_OP(id, name, numpy_name, arity, rule, cost, b, i, f, c, ...) NAME_##f,
#include "model/ops.def"
};

void nd_loops_choose(void) {
    nd_cpu_loops = nd_loops_baseline;
#ifdef __x86_64__
    const char *limit = getenv("NDRES_CPU_ISA");
    if (!limit)
        limit = "";
    if (strcmp(limit, nd_cpu_loops.name) == 0 || !__builtin_cpu_supports("avx2") ||
        !__builtin_cpu_supports("fma"))
        return;
    nd_cpu_loops = nd_loops_avx2;
    if (strcmp(limit, nd_cpu_loops.name) == 0 || !__builtin_cpu_supports("avx512vl") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq"))
        return;
    nd_cpu_loops = nd_loops_avx512;
    for (int dtype = 0; dtype < ND_DTYPE_COUNT; dtype++) {
        if (!nd_cpu_loops.cast[dtype]) {
            nd_cpu_loops.cast[dtype] = nd_loops_avx2.cast[dtype];
            nd_cpu_loops.typed[dtype] = nd_loops_avx2.typed[dtype];
        }
    }
#endif
}

static void *find_vector_routine(nd_opcode op, nd_dtype dtype) {
    void *library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return NULL;
    /* The letter of the instruction set, in the vector function ABI. */
    int bytes = nd_cpu_loops.routine_bytes;
#ifdef __aarch64__
    char isa = 'n';
#else
    char isa = bytes == 64 ? 'e' : bytes == 32 ? 'd' : 'b';
#endif
    char symbol[64];
    snprintf(symbol, sizeof symbol, "_ZGV%cN%d%.*s_%s%s", isa, bytes / nd_dtype_size(dtype),
             nd_ops[op].arity, "vvv", library_names[op], dtype == ND_FLOAT32 ? "f" : "");
    return dlsym(library, symbol);
}

static void find_routine(nd_opcode op, nd_dtype dtype, nd_math_routine *routine) {
    /* With AVX-512 NumPy has a faster pow than libmvec's, which wins everywhere else. */
    bool prefer_host = op == ND_OP_POW && nd_cpu_loops.vector_bytes == 64;
    if (!prefer_host)
        routine->vector = find_vector_routine(op, dtype);
    nd_host_loop host;
    if (!routine->vector && nd_host.find_loop(nd_ops[op].numpy_name, dtype, &host))
        routine->host = host;
    routine->sought = true;
}

nd_map_loop *nd_loops_for_op(nd_opcode op, nd_dtype dtype) {
    if (library_names[op] && nd_dtype_kind(dtype) == ND_KIND_FLOAT) {
        nd_math_routine *routine = &nd_math_routines[op][dtype == ND_FLOAT64];
        if (!routine->sought)
            find_routine(op, dtype, routine);
    }
    return nd_cpu_loops.typed[dtype]->apply[op];
}
