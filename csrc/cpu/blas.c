#include "cpu/blas.h"

#include <dlfcn.h>
#include <pthread.h>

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
    static const char *const names[][2] = {
        {"scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"},
        {"scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"},
        {"openblas_get_num_threads", "openblas_set_num_threads"},
        {"MKL_Get_Max_Threads", "MKL_Set_Num_Threads"},
    };
    Dl_info numpy;
    void *library =
        dladdr(loop->run, &numpy) ? dlopen(numpy.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    for (int i = 0; library && !set_threads && i < ND_COUNT(names); i++) {
        get_threads = dlsym(library, names[i][0]);
        set_threads = get_threads ? dlsym(library, names[i][1]) : NULL;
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
