/* Runs a kernel: plans it, finds memory for the workers, and shares out the work.
 *
 * Threads normally take whole blocks. When those are few and long, each is cut into pieces, whose
 * number depends on the kernel alone; then every pass is a job of its own, after which the pieces'
 * results are joined in a fixed order. */
#include "cpu/run.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "cpu/merge.h"
#include "cpu/worker.h"
#include "memory/scratch.h"

/* Work is counted in additions of four bytes, some thirty to a nanosecond. */
#define WORK_PER_THREAD 200000
#define WORK_WITHOUT_LOCK 1000000
#define WORK_PER_TASK 100000
#define TASKS_PER_THREAD 32

#define SMALL_TILE 48
#define MANY_TILES 32
#define ENOUGH_BLOCKS 64
#define PIECE_BYTES 65536     /* the least of one value that is worth a piece */
#define ROW_BYTES (512 << 10) /* what a worker can expect to find in its cache again */
#define OWN_BYTES_PER_THREAD (256 << 10)

/* Too large for a stack, though a kernel touches little of it. Kept for the next kernel. */
typedef struct workspace {
    struct workspace *next_spare;
    nd_program program;
    nd_merged merged;
    _Alignas(64) char scratch[];
} workspace;

static workspace *spare_workspaces;

typedef struct {
    const nd_program *program;
    char *workers;
    int64_t worker_bytes;
    int thread_count;
    int64_t blocks_per_task;
    int64_t pieces, rows_per_block;
    int pass;
    nd_leaders partials[ND_MAX_REDUCTIONS]; /* by block, piece and row */
    bool started[ND_MAX_THREADS];
} job;

static nd_worker *worker_of(job *j, int thread) {
    nd_worker *worker = (nd_worker *)(j->workers + thread * j->worker_bytes);
    if (!j->started[thread]) {
        nd_worker_start(worker, j->program);
        j->started[thread] = true;
    }
    return worker;
}

static void run_blocks(void *context, int thread, int64_t task) {
    job *j = context;
    int64_t first = task * j->blocks_per_task;
    int64_t end = nd_min(first + j->blocks_per_task, j->program->tiling.blocks);
    nd_worker_run_blocks(worker_of(j, thread), first, end);
    if (j->program->tiling.streamed)
        nd_loops_finish_streams();
}

static nd_leaders partial_of(const job *j, int total, int64_t block, int64_t piece) {
    int64_t first = (block * j->pieces + piece) * j->rows_per_block;
    nd_leaders all = j->partials[total];
    return (nd_leaders){(char *)all.values + first * j->program->totals[total].size,
                        all.positions + first};
}

static void copy_results(const job *j, const nd_total *total, nd_leaders to, nd_leaders from) {
    memcpy(to.values, from.values, j->rows_per_block * total->size);
    if (total->yields_position)
        memcpy(to.positions, from.positions, j->rows_per_block * sizeof(int64_t));
}

/* Computes a block's per-row values up to `stage`, from the joined results of earlier passes. */
static void catch_up(const job *j, nd_worker *worker, int64_t block, int stage) {
    nd_worker_enter_block(worker, block);
    for (int i = 0; i < j->program->total_count; i++) {
        const nd_total *total = &j->program->totals[i];
        if (total->pass < stage)
            copy_results(j, total, nd_total_lanes(total, worker->memory + total->offset),
                         partial_of(j, i, block, 0));
    }
    for (int earlier = 0; earlier <= stage; earlier++)
        nd_worker_run_stage(worker, earlier);
}

static void run_piece(void *context, int thread, int64_t task) {
    job *j = context;
    nd_worker *worker = worker_of(j, thread);
    int64_t block = task % j->program->tiling.blocks;
    int64_t piece = task / j->program->tiling.blocks;
    int64_t tiles = j->program->tiling.tiles_per_block;
    catch_up(j, worker, block, j->pass);
    nd_worker_run_pass(worker, j->pass, tiles * piece / j->pieces, tiles * (piece + 1) / j->pieces);
    for (int i = 0; i < j->program->total_count; i++) {
        const nd_total *total = &j->program->totals[i];
        if (total->pass == j->pass)
            copy_results(j, total, partial_of(j, i, block, piece),
                         nd_total_lanes(total, worker->memory + total->offset));
    }
    if (j->program->tiling.streamed)
        nd_loops_finish_streams();
}

static void run_in_pieces(job *j) {
    const nd_program *program = j->program;
    int64_t blocks = program->tiling.blocks;
    for (j->pass = 0; j->pass < program->passes; j->pass++) {
        nd_threads_share(j->thread_count, blocks * j->pieces, run_piece, j);
        for (int i = 0; i < program->total_count; i++)
            for (int64_t block = 0; program->totals[i].pass == j->pass && block < blocks; block++)
                nd_total_collapse(&program->totals[i], partial_of(j, i, block, 0), j->pieces,
                                  j->rows_per_block);
    }
    for (int64_t block = 0; block < blocks; block++)
        catch_up(j, worker_of(j, 0), block, program->passes);
}

static int64_t count_pieces(const nd_kernel *kernel, const nd_tiling *tiling) {
    if (tiling->whole_rows || tiling->blocks >= ENOUGH_BLOCKS)
        return 1;
    int64_t bytes = tiling->tiles_per_block * tiling->height * tiling->width * tiling->widest_along;
    /* One worker that makes all the passes finds the block in its cache. */
    if (kernel->staged && bytes <= ROW_BYTES && tiling->blocks >= 4)
        return 1;
    return nd_max(1, nd_min(bytes / PIECE_BYTES, 2 * ENOUGH_BLOCKS / tiling->blocks));
}

/* Lays the pieces' results out from `start`, and returns their bytes. */
static int64_t place_partials(job *j, uintptr_t start) {
    int64_t count = j->program->tiling.blocks * j->pieces * j->rows_per_block;
    uintptr_t next = start;
    for (int i = 0; j->pieces > 1 && i < j->program->total_count; i++) {
        const nd_total *total = &j->program->totals[i];
        uintptr_t positions = next + ((count * total->size + 63) & -64);
        j->partials[i] = (nd_leaders){(void *)next, (int64_t *)positions};
        next = positions + (total->yields_position ? (count * sizeof(int64_t) + 63) & -64 : 0);
    }
    return (int64_t)(next - start);
}

static void choose_tiles(workspace *space, const nd_kernel *kernel) {
    nd_tiling *tiling = &space->program.tiling;
    nd_tiling_choose(kernel, tiling);
    if (tiling->height * tiling->width < SMALL_TILE &&
        tiling->blocks * tiling->tiles_per_block >= MANY_TILES &&
        nd_merge_axes(kernel, &space->merged)) {
        kernel = &space->merged.kernel;
        nd_tiling_choose(kernel, tiling);
    }
    space->program.kernel = kernel;
}

/* Returns the work of the whole kernel. */
static double plan(nd_program *program, job *j) {
    const nd_kernel *kernel = program->kernel;
    nd_tiling *tiling = &program->tiling;
    j->program = program;
    j->pieces = count_pieces(kernel, tiling);
    j->rows_per_block = (tiling->down < kernel->kept ? tiling->height : 1) *
                        (tiling->across < kernel->kept ? tiling->width : 1);
    nd_program_translate(program, j->pieces > 1 ? 0 : ROW_BYTES);
    nd_program_place(program);
    j->worker_bytes = nd_worker_bytes(program);

    double work = (double)nd_shape_size(kernel->ndim, kernel->shape) *
                  (double)(program->cost * tiling->widest_along) / 4;
    double threads = work / WORK_PER_THREAD;
    j->thread_count = 1;
    j->blocks_per_task = tiling->blocks;
    if (threads >= 2 && nd_threads_count() > 1) {
        int64_t most = nd_min(nd_threads_count(), tiling->blocks * j->pieces);
        j->thread_count = (int)(threads < (double)most ? (int64_t)threads : most);
        int64_t tasks = nd_min((int64_t)(work / WORK_PER_TASK), j->thread_count * TASKS_PER_THREAD);
        j->blocks_per_task = nd_ceil_div(tiling->blocks, nd_max(tasks, 1));
    }
    memset(j->started, 0, j->thread_count);
    return work;
}

static nd_status run_in(nd_device *device, workspace *space, int64_t own_bytes) {
    job j;
    double work = plan(&space->program, &j);
    int64_t bytes = j.thread_count * j.worker_bytes + place_partials(&j, 0);
    nd_scratch scratch;
    ND_TRY(nd_scratch_take(device, bytes > own_bytes ? bytes : 0, &scratch));
    j.workers = scratch.block ? scratch.block : (void *)space->scratch;
    place_partials(&j, (uintptr_t)(j.workers + j.thread_count * j.worker_bytes));

    bool unlocks = work >= WORK_WITHOUT_LOCK;
    void *token = unlocks ? nd_host.unlock() : NULL;
    int64_t blocks = space->program.tiling.blocks;
    if (j.pieces > 1)
        run_in_pieces(&j);
    else if (j.thread_count > 1)
        nd_threads_share(j.thread_count, nd_ceil_div(blocks, j.blocks_per_task), run_blocks, &j);
    else
        run_blocks(&j, 0, 0);
    if (unlocks)
        nd_host.lock(token);

    nd_scratch_give(&scratch);
    return ND_OK;
}

nd_status nd_cpu_run(nd_device *device, const nd_kernel *kernel) {
    int64_t own_bytes = (int64_t)(nd_threads_count() + 1) * OWN_BYTES_PER_THREAD;
    workspace *space = spare_workspaces;
    if (space)
        spare_workspaces = space->next_spare;
    else if (!(space = aligned_alloc(_Alignof(workspace), sizeof *space + own_bytes)))
        return nd_fail_no_memory();
    choose_tiles(space, kernel);
    nd_status status = run_in(device, space, own_bytes);
    space->next_spare = spare_workspaces;
    spare_workspaces = space;
    return status;
}
