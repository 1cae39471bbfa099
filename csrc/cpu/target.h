/* Compiling part of a file for an instruction set that is picked at run time. */
#pragma once

#define AVX512_FEATURES "avx512f,avx512vl,avx512bw,avx512dq,fma"

/* Between these, functions are compiled for the instruction sets in the string `features`. */
#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define BEGIN_TARGET(features)                                                                     \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif
