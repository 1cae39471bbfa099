#include "cpu/blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "base/util.h"

static int (*get_threads)(void);
static void (*set_threads)(int);
static int holders, threads_before;

/* The child of a fork has none of the holders. */
static void release_all(void) {
    if (holders > 0)
        set_threads(threads_before);
    holders = 0;
}

/* A library's handle also finds the symbols of those that it depends on. */
static void find_controls(const nd_host_loop *loop) {
    static const char *const affixes[][2] = {
        {"scipy_", "64_"}, {"scipy_", ""}, {"", "64_"}, {"", ""}};
    Dl_info numpy;
    void *library =
        dladdr(loop->run, &numpy) ? dlopen(numpy.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    for (int i = 0; library && !set_threads && i < ND_COUNT(affixes); i++) {
        char name[64];
        snprintf(name, sizeof name, "%sopenblas_get_num_threads%s", affixes[i][0], affixes[i][1]);
        get_threads = dlsym(library, name);
        snprintf(name, sizeof name, "%sopenblas_set_num_threads%s", affixes[i][0], affixes[i][1]);
        set_threads = get_threads ? dlsym(library, name) : NULL;
    }
    pthread_atfork(NULL, NULL, release_all);
}

int nd_blas_threads(const nd_host_loop *loop) {
    static bool sought;
    if (!sought)
        find_controls(loop);
    sought = true;
    if (!set_threads)
        return 0;
    return holders > 0 ? threads_before : get_threads();
}

void nd_blas_hold(void) {
    if (holders++ > 0)
        return;
    threads_before = get_threads();
    set_threads(1);
}

void nd_blas_release(void) {
    if (--holders == 0)
        set_threads(threads_before);
}
