/* The loader is never closed, since drivers leave threads and exit handlers behind. */
#include "ocl/loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/host.h"

nd_cl_api nd_cl;

static bool forked;

static void note_fork(void) {
    forked = true;
}

bool nd_ocl_forked(void) {
    return forked;
}

nd_status nd_ocl_load(void) {
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return nd_fail(ND_ERR_DEVICE,
                       "the OpenCL loader is missing (%s); install it (Debian and Ubuntu: "
                       "ocl-icd-libopencl1) and your GPU's driver, or pocl-opencl-icd for the CPU",
                       dlerror());
    const char *missing = NULL;
#define ND_CL_CONSTANT(name, value)
#define ND_CL_FUNCTION(result, name, parameters)                                                   \
    if (!(nd_cl.name = dlsym(library, #name)))                                                     \
        missing = #name;
#include "ocl/api.def"
    if (missing)
        return nd_fail(ND_ERR_DEVICE, "libOpenCL.so.1 has no %s; install a loader for OpenCL 1.2",
                       missing);
    return pthread_atfork(NULL, NULL, note_fork) ? nd_fail_no_memory() : ND_OK;
}

static bool is_out_of_memory(cl_int error) {
    return error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_RESOURCES ||
           error == CL_OUT_OF_HOST_MEMORY || error == CL_INVALID_BUFFER_SIZE;
}

nd_status nd_ocl_check(cl_int error, const char *what) {
    if (error == CL_SUCCESS)
        return ND_OK;
    return nd_fail(ND_ERR_DEVICE, "%s failed with OpenCL error %d%s", what, error,
                   is_out_of_memory(error) ? " (out of memory or resources)" : "");
}

nd_status nd_ocl_check_memory(cl_int error, const char *what) {
    nd_status status = nd_ocl_check(error, what);
    return is_out_of_memory(error) ? ND_ERR_MEMORY : status;
}

void nd_ocl_signals_save(nd_ocl_signals *saved) {
    for (int number = 1; number < ND_COUNT(saved->actions); number++)
        sigaction(number, NULL, &saved->actions[number]);
}

static bool belongs_to_driver(const struct sigaction *action) {
    Dl_info origin;
    if (!dladdr((void *)action->sa_handler, &origin) || !origin.dli_fname)
        return false;
    return strstr(origin.dli_fname, "libpocl") || strstr(origin.dli_fname, "libLLVM");
}

/* A handler that the program itself installed meanwhile, on another thread, stays. */
void nd_ocl_signals_restore(const nd_ocl_signals *saved) {
    for (int number = 1; number < ND_COUNT(saved->actions); number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 &&
            now.sa_handler != saved->actions[number].sa_handler && belongs_to_driver(&now))
            sigaction(number, &saved->actions[number], NULL);
    }
}

static pthread_mutex_t compiler_mutex = PTHREAD_MUTEX_INITIALIZER;
static nd_ocl_signals signals_before_compiler;

void *nd_ocl_compiler_enter(void) {
    void *token = nd_host.unlock();
    pthread_mutex_lock(&compiler_mutex);
    nd_ocl_signals_save(&signals_before_compiler);
    return token;
}

void nd_ocl_compiler_leave(void *token) {
    nd_ocl_signals_restore(&signals_before_compiler);
    pthread_mutex_unlock(&compiler_mutex);
    nd_host.lock(token);
}
