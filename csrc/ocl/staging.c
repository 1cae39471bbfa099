#include "ocl/staging.h"

#include <string.h>

#include "base/host.h"
#include "base/threads.h"
#include "ocl/interop.h"

#define PIECES 3
#define PIECE_BYTES ((int64_t)8 << 20)
#define SMALLEST_PIECE ((int64_t)1 << 20)
#define TASK_BYTES ((int64_t)256 << 10)
#define MOST_COPIERS 8 /* one thread copies at a fraction of a link's speed */

typedef struct {
    nd_ocl_device *device;
    cl_mem buffer;
    int64_t offset, bytes;
    char *host;
    bool writes;
    int64_t piece_bytes;
    cl_event crossed[PIECES]; /* NULL where a piece is not on its way */
} transfer;

typedef struct {
    char *to;
    const char *from;
    int64_t bytes;
} copy;

static void copy_part(void *context, int worker, int64_t task) {
    const copy *job = context;
    int64_t start = task * TASK_BYTES;
    memcpy(job->to + start, job->from + start, nd_min(TASK_BYTES, job->bytes - start));
}

static int64_t length_of(const transfer *job, int64_t piece) {
    return nd_min(job->piece_bytes, job->bytes - piece * job->piece_bytes);
}

static char *place_of(const transfer *job, int64_t piece) {
    return job->device->ring + piece % PIECES * PIECE_BYTES;
}

static void copy_piece(const transfer *job, int64_t piece) {
    char *host = job->host + piece * job->piece_bytes;
    char *pinned = place_of(job, piece);
    copy bytes = {job->writes ? pinned : host, job->writes ? host : pinned, length_of(job, piece)};
    nd_threads_share((int)nd_min(nd_threads_count(), MOST_COPIERS),
                     nd_ceil_div(bytes.bytes, TASK_BYTES), copy_part, &bytes);
}

static cl_int enqueue(const transfer *job, int64_t start, int64_t bytes, char *host,
                      cl_event *crossed) {
    cl_command_queue queue = job->device->queue;
    size_t at = job->offset + start;
    if (job->writes)
        return nd_cl.clEnqueueWriteBuffer(queue, job->buffer, !crossed, at, bytes, host, 0, NULL,
                                          crossed);
    return nd_cl.clEnqueueReadBuffer(queue, job->buffer, !crossed, at, bytes, host, 0, NULL,
                                     crossed);
}

static cl_int send_piece(transfer *job, int64_t piece) {
    if (job->writes)
        copy_piece(job, piece);
    cl_int error = enqueue(job, piece * job->piece_bytes, length_of(job, piece),
                           place_of(job, piece), &job->crossed[piece % PIECES]);
    return error ? error : nd_cl.clFlush(job->device->queue);
}

static cl_int await_piece(transfer *job, int64_t piece) {
    cl_event *crossed = &job->crossed[piece % PIECES];
    if (!*crossed)
        return CL_SUCCESS;
    cl_int error = nd_cl.clWaitForEvents(1, crossed);
    nd_cl.clReleaseEvent(*crossed);
    *crossed = NULL;
    if (!error && !job->writes)
        copy_piece(job, piece);
    return error;
}

/* Also after a failure, nothing is left on its way. */
static cl_int go_through_ring(transfer *job) {
    job->piece_bytes = nd_min(nd_max(job->bytes / 8, SMALLEST_PIECE), PIECE_BYTES);
    int64_t count = nd_ceil_div(job->bytes, job->piece_bytes);
    cl_int error = CL_SUCCESS;
    for (int64_t piece = 0; piece < count + PIECES; piece++) {
        cl_int late = piece >= PIECES ? await_piece(job, piece - PIECES) : CL_SUCCESS;
        error = error ? error : late;
        if (!error && piece < count)
            error = send_piece(job, piece);
    }
    return error;
}

/* Without the ring, because another thread has it or there is no room, the driver stages. */
static bool take_ring(const transfer *job) {
    nd_ocl_device *device = job->device;
    if (device->base.unified || job->bytes < 2 * SMALLEST_PIECE || device->ring_is_taken ||
        nd_ocl_is_pinned(device, job->host))
        return false;
    void *block; /* lasts as long as the device */
    if (!device->ring &&
        nd_ocl_pin(&device->base, PIECES * PIECE_BYTES, &block, &device->ring) != ND_OK) {
        device->ring = NULL;
        return false;
    }
    device->ring_is_taken = true;
    return true;
}

static nd_status carry_out(transfer job) {
    bool has_ring = take_ring(&job);
    void *token = nd_host.unlock();
    cl_int error = has_ring ? go_through_ring(&job) : enqueue(&job, 0, job.bytes, job.host, NULL);
    nd_host.lock(token);
    if (has_ring)
        job.device->ring_is_taken = false;
    return nd_ocl_check(error, job.writes ? "clEnqueueWriteBuffer" : "clEnqueueReadBuffer");
}

nd_status nd_ocl_write(nd_ocl_device *device, cl_mem buffer, int64_t offset, const void *from,
                       int64_t bytes) {
    return carry_out((transfer){device, buffer, offset, bytes, (char *)from, .writes = true});
}

nd_status nd_ocl_read(nd_ocl_device *device, cl_mem buffer, int64_t offset, void *to,
                      int64_t bytes) {
    return carry_out((transfer){device, buffer, offset, bytes, to, .writes = false});
}
