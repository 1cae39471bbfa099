/* Host memory for array data. Only `nd_pages_allocate` needs the host lock. */
#pragma once

#include "base/util.h"

/* `bytes` > 0 bytes at a multiple of `alignment`, a power of two up to 65536. NULL if there are
 * none. Large blocks ask for huge pages. */
void *nd_pages_allocate(int64_t bytes, int64_t alignment);

/* Makes the first `bytes` of a block zero if that needs no writing, and says whether it did. */
bool nd_pages_try_zero(void *address, int64_t bytes);

/* `bytes` is what the block was allocated with. */
void nd_pages_release(void *address, int64_t bytes);
