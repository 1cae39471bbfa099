/* Reading index vectors, which are int64 if `wide`, else int32. */
#pragma once

#include "cpu/loops/prelude.h"

/* Element `i` of an index vector, read once, as unsigned: a negative one is too large. */
INLINE int64_t read_index(const void *indices, int64_t i, bool wide, uint64_t most) {
    uint64_t index = wide ? ((const uint64_t *)indices)[i] : ((const uint32_t *)indices)[i];
    __asm__("" : "+r"(index)); /* or the compiler might read it again after the comparison */
    return (int64_t)(index < most ? index : most);
}
