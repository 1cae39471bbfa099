/* A large block is a mapping of its own that starts on a huge page, and its address lies within
 * that first page. Smaller blocks are the C library's. */
#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE ((int64_t)2 << 20)

/* Equal places in equally aligned blocks share cache sets and memory banks, so the operands of one
 * kernel would evict each other. Successive blocks start at different offsets instead. */
#define COLOURS 16
#define COLOUR_BYTES 5120

static int64_t round_up(int64_t value, int64_t unit) {
    return nd_ceil_div(value, unit) * unit;
}

void *nd_pages_allocate(int64_t bytes, int64_t alignment) {
    if (bytes < HUGE_PAGE) {
        void *block;
        return posix_memalign(&block, nd_max(alignment, sizeof block), bytes) == 0 ? block : NULL;
    }
    static unsigned colour;
    int64_t offset = round_up((int64_t)(colour++ % COLOURS) * COLOUR_BYTES, alignment);
    int64_t length = round_up(offset + bytes, sysconf(_SC_PAGESIZE));
    char *mapped =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    int64_t before = (int64_t)(-(uintptr_t)mapped % HUGE_PAGE);
    char *start = mapped + before;
    if (before > 0)
        munmap(mapped, before);
    munmap(start + length, HUGE_PAGE - before);
    madvise(start, length, MADV_HUGEPAGE);
    return start + offset;
}

/* Dropping pages is right for any block, since they come back as zeros. It pays only for one that
 * has none, fresh or cached: writing to a page that is there is faster than faulting one in. */
bool nd_pages_try_zero(void *address, int64_t bytes) {
    if (bytes < HUGE_PAGE)
        return false;
    int64_t page = sysconf(_SC_PAGESIZE);
    int64_t offset = (int64_t)((uintptr_t)address % page);
    char *start = (char *)address - offset;
    unsigned char present;
    return mincore(start + round_up(bytes / 2, page), page, &present) == 0 && !(present & 1) &&
           madvise(start, offset + bytes, MADV_DONTNEED) == 0;
}

void nd_pages_release(void *address, int64_t bytes) {
    if (bytes < HUGE_PAGE) {
        free(address);
        return;
    }
    int64_t offset = (int64_t)((uintptr_t)address % HUGE_PAGE);
    munmap((char *)address - offset, offset + bytes);
}
