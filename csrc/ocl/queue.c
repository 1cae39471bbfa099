/* A device's one queue: opening it, bounding its depth, and waiting for it.
 *
 * A checkpoint is enqueued after each batch of work, and the one before it is waited for. So the
 * device always has a batch to go on with, and never more than two ahead of a Ctrl-C. */
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "base/host.h"
#include "ocl/device.h"

#define BATCH_COMMANDS 128
#define CPU_BATCH_WORK ((int64_t)1 << 30)
#define GPU_BATCH_WORK ((int64_t)1 << 36)

#define SECOND_NS 1000000000
#define SPINNING_NS 1000000
#define SHORTEST_PAUSE_NS 20000
#define LONGEST_PAUSE_NS 20000000

nd_status nd_ocl_open(nd_ocl_device *device) {
    if (nd_ocl_forked())
        return nd_fail(ND_ERR_DEVICE,
                       "%s cannot be used in a forked child of a process that has used OpenCL; "
                       "start workers with the \"spawn\" method, or use the cpu device",
                       device->base.name);
    if (device->queue)
        return ND_OK;
    nd_ocl_signals signals;
    nd_ocl_signals_save(&signals);
    cl_int error = CL_SUCCESS;
    if (!device->context)
        device->context = nd_cl.clCreateContext(NULL, 1, &device->id, NULL, NULL, &error);
    if (!error && !device->allocation_queue)
        device->allocation_queue =
            nd_cl.clCreateCommandQueue(device->context, device->id, 0, &error);
    if (!error)
        device->queue = nd_cl.clCreateCommandQueue(device->context, device->id, 0, &error);
    nd_ocl_signals_restore(&signals);
    return nd_ocl_check(error, "opening the device");
}

/* Drivers' own waits cannot be interrupted, and some spin. So waiters sleep here, and any event
 * that completes wakes them all. */
static pthread_mutex_t bell_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t bell = PTHREAD_COND_INITIALIZER;
static _Atomic unsigned rings;

static void ring(cl_event event, cl_int state, void *unused) {
    pthread_mutex_lock(&bell_mutex);
    rings++;
    pthread_mutex_unlock(&bell_mutex);
    pthread_cond_broadcast(&bell);
}

static void sleep_until_ring(unsigned rings_seen, int64_t nanoseconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    nanoseconds += deadline.tv_nsec;
    deadline.tv_sec += nanoseconds / SECOND_NS;
    deadline.tv_nsec = nanoseconds % SECOND_NS;
    void *token = nd_host.unlock();
    pthread_mutex_lock(&bell_mutex);
    if (rings == rings_seen)
        pthread_cond_timedwait(&bell, &bell_mutex, &deadline);
    pthread_mutex_unlock(&bell_mutex);
    nd_host.lock(token);
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * SECOND_NS + time.tv_nsec;
}

static cl_int ask_state(cl_event event, cl_int *state) {
    return nd_cl.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *state, state,
                                NULL);
}

/* The shortest sleep takes longer than most kernels do on a GPU. */
static void spin_briefly(cl_event event) {
    void *token = nd_host.unlock();
    int64_t deadline = now() + SPINNING_NS;
    cl_int state;
    while (ask_state(event, &state) == CL_SUCCESS && state > CL_COMPLETE && now() < deadline)
        sched_yield();
    nd_host.lock(token);
}

static nd_status await(nd_ocl_device *device, cl_event event, bool interruptible) {
    ND_TRY(nd_ocl_check(nd_cl.clSetEventCallback(event, CL_COMPLETE, ring, NULL), "waiting"));
    if (device->base.is_accelerator)
        spin_briefly(event);
    /* GPU drivers may call back milliseconds late, so they are also asked, ever less often. */
    int64_t pause = device->base.is_accelerator ? SHORTEST_PAUSE_NS : LONGEST_PAUSE_NS;
    for (bool slept = false;; slept = true) {
        unsigned rings_seen = rings;
        cl_int state;
        ND_TRY(nd_ocl_check(ask_state(event, &state), "waiting"));
        if (state <= CL_COMPLETE)
            return nd_ocl_check(state, "queued work");
        if (interruptible && slept)
            ND_TRY(nd_host.check_interrupt());
        ND_TRY(nd_ocl_open(device)); /* a signal handler may have forked */
        sleep_until_ring(rings_seen, pause);
        pause = nd_min(pause + pause / 8, LONGEST_PAUSE_NS);
    }
}

static nd_status await_and_release(nd_ocl_device *device, cl_event event, bool interruptible) {
    nd_status status = nd_ocl_check(nd_cl.clFlush(device->queue), "clFlush");
    if (status == ND_OK)
        status = await(device, event, interruptible);
    if (!nd_ocl_forked())
        nd_cl.clReleaseEvent(event);
    return status;
}

static nd_status mark(nd_ocl_device *device, cl_event *marker) {
    return nd_ocl_check(nd_cl.clEnqueueMarkerWithWaitList(device->queue, 0, NULL, marker),
                        "clEnqueueMarkerWithWaitList");
}

nd_status nd_ocl_enqueued(nd_ocl_device *device, double work) {
    int64_t batch = device->base.is_accelerator ? GPU_BATCH_WORK : CPU_BATCH_WORK;
    device->backlog += batch / BATCH_COMMANDS + (work < (double)batch ? (int64_t)work : batch);
    if (device->backlog < batch)
        return nd_ocl_check(nd_cl.clFlush(device->queue), "clFlush");
    cl_event previous = device->checkpoint;
    cl_event next;
    ND_TRY(mark(device, &next));
    device->checkpoint = next;
    device->backlog = 0;
    return previous ? await_and_release(device, previous, false) : ND_OK;
}

nd_status nd_ocl_finish(nd_device *base) {
    nd_ocl_device *device = nd_ocl_device_of(base);
    if (!device->queue)
        return ND_OK;
    ND_TRY(nd_ocl_open(device));
    cl_event marker;
    ND_TRY(mark(device, &marker));
    return await_and_release(device, marker, true);
}
