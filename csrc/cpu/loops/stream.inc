/* Stores that go past the cache, which saves reading the memory that they overwrite. */

typedef long long raw_vector __attribute__((vector_size(VECTOR_BYTES), may_alias));

/* `to` is aligned for a vector. */
INLINE void stream_vector(void *to, raw_vector value) {
#if defined(__clang__)
    __builtin_nontemporal_store(value, (raw_vector *)to);
#elif defined(__x86_64__) && VECTOR_BYTES == 16
    __asm__("movntdq %1, %0" : "=m"(*(raw_vector *)to) : "x"(value));
#elif defined(__x86_64__)
    __asm__("vmovntdq %1, %0" : "=m"(*(raw_vector *)to) : "v"(value));
#else
    *(raw_vector *)to = value;
#endif
}

/* Only whole cache lines are streamed. */
static void stream(char *to, const char *from, int64_t bytes) {
    int64_t done = nd_min((int64_t)(-(uintptr_t)to % 64), bytes);
    int64_t end = done + ((bytes - done) & -64);
    memcpy(to, from, done);
    for (; done < end; done += VECTOR_BYTES) {
        raw_vector value;
        memcpy(&value, from + done, sizeof value);
        stream_vector(to + done, value);
    }
    memcpy(to + done, from + done, bytes - done);
}
