/* Sparse products on the thread pool.
 *
 * Going through a compressed matrix takes a step for each entry and one for the end of each row.
 * The steps are cut into pieces of equal length (a merge path), so a row of any length is shared
 * out like any other work. The cuts depend on the operands alone, so sums repeat for any number of
 * threads.
 *
 * By target, a piece stores the rows that end in it, and its start of the next row is added later.
 * Otherwise targets come in any order. For a narrow output each piece then has a copy of its own,
 * and the copies are added in order; a wide one is divided into bands, each of whose workers goes
 * through all the entries. */
#include "cpu/sparse.h"

#include <string.h>

#include "base/host.h"
#include "base/threads.h"
#include "cpu/loops.h"
#include "cpu/sparse/loops.h"
#include "memory/scratch.h"

/* Work is counted in steps with a vector. */
#define WORK_PER_PIECE 4096
#define WORK_PER_THREAD 8192
#define WORK_WITHOUT_LOCK 200000
#define BYTES_PER_WORK 16 /* of a row of a matrix */

#define SHORTEST_PIECE 256 /* which bounds the memory for carries */
#define ENOUGH_PIECES 64   /* beyond which pieces grow, since finding a cut misses the cache */
#define WORK_PER_LONG_PIECE 65536
#define MOST_COPIES 16
#define STEPS_PER_COPIED_ROW 3 /* a copy has to be cleared and added */
#define NARROW_BYTES 32
#define LINE_BYTES 64

typedef struct {
    const nd_sparse_product *product;
    const nd_sparse_loops *loops;
    nd_sparse_inputs in;
    char *out;
    int64_t row_bytes;
    const void *bounds; /* the compressed vector, or NULL */
    int64_t rows;       /* that it describes */
    bool wide_indices;
    int64_t steps, work, pieces, bands;
    char *scratch; /* for each piece its carry, or for each but the first its copy of the output */
    int64_t scratch_step;
    nd_map_loop *add;
} job;

/* Before `piece`. Whatever the bounds hold, the place lies within the matrix. */
static nd_sparse_place find_place(const job *j, int64_t piece) {
    int64_t steps = nd_min(piece * nd_ceil_div(j->steps, j->pieces), j->steps);
    int64_t low = nd_max(steps - j->product->entries, 0);
    int64_t high = nd_min(steps, j->rows);
    while (j->bounds && low < high) {
        int64_t row = low + (high - low) / 2;
        int64_t end = j->wide_indices ? ((const int64_t *)j->bounds)[row + 1]
                                      : ((const int32_t *)j->bounds)[row + 1];
        if (end < steps - row)
            low = row + 1;
        else
            high = row;
    }
    return (nd_sparse_place){low, steps - low};
}

static void add_rows(const job *j, int64_t rows, char *to, const char *from) {
    j->add(rows * j->in.width, to, to, from, from, 0);
}

/* A carry is a row of sums, and at the end of its space the row that they belong to. */
static int64_t *carried_row(const job *j, int64_t piece) {
    return (int64_t *)(j->scratch + (piece + 1) * j->scratch_step) - 1;
}

static void gather_piece(void *context, int worker, int64_t piece) {
    const job *j = context;
    nd_sparse_place to = find_place(j, piece + 1);
    j->loops->gather(&j->in, find_place(j, piece), to, j->out,
                     j->scratch + piece * j->scratch_step);
    *carried_row(j, piece) = to.row;
}

static void gather(job *j, int workers) {
    nd_threads_share(workers, j->pieces, gather_piece, j);
    for (int64_t piece = 0; piece < j->pieces; piece++) {
        int64_t row = *carried_row(j, piece);
        if (row < j->rows)
            add_rows(j, 1, j->out + row * j->row_bytes, j->scratch + piece * j->scratch_step);
    }
}

static nd_sparse_band band_of(const job *j, int64_t band, int64_t bands) {
    int64_t rows = j->in.target_rows;
    int64_t height = nd_ceil_div(rows, bands);
    return (nd_sparse_band){nd_min(band * height, rows), nd_min((band + 1) * height, rows)};
}

/* There are several pieces or several bands, never both. */
static void scatter_part(void *context, int worker, int64_t part) {
    const job *j = context;
    int64_t piece = part % j->pieces;
    nd_sparse_band band = band_of(j, part / j->pieces, j->bands);
    char *out = piece == 0 ? j->out : j->scratch + (piece - 1) * j->scratch_step;
    memset(out + band.low * j->row_bytes, 0, (band.high - band.low) * j->row_bytes);
    nd_sparse_scatter *loop = j->bounds ? j->loops->scatter_groups : j->loops->scatter_entries;
    loop(&j->in, find_place(j, piece), find_place(j, piece + 1), band, out);
}

static int64_t bands_of_copies(const job *j) {
    return nd_ceil_div(j->in.target_rows, WORK_PER_PIECE);
}

static void add_copies(void *context, int worker, int64_t task) {
    const job *j = context;
    nd_sparse_band band = band_of(j, task, bands_of_copies(j));
    int64_t at = band.low * j->row_bytes;
    for (int64_t copy = 0; copy < j->pieces - 1 && band.low < band.high; copy++)
        add_rows(j, band.high - band.low, j->out + at, j->scratch + copy * j->scratch_step + at);
}

static void scatter(job *j, int workers) {
    nd_threads_share(workers, j->pieces * j->bands, scatter_part, j);
    if (j->pieces > 1)
        nd_threads_share(workers, bands_of_copies(j), add_copies, j);
}

static int64_t whole_lines(int64_t bytes) {
    return nd_ceil_div(bytes, LINE_BYTES) * LINE_BYTES;
}

/* Returns the bytes of scratch space that the job needs. */
static int64_t divide(job *j, int workers) {
    j->pieces = j->bands = 1;
    if (j->product->form == ND_SPARSE_BY_TARGET) {
        int64_t most =
            nd_min(j->steps / SHORTEST_PIECE, ENOUGH_PIECES + j->work / WORK_PER_LONG_PIECE);
        j->pieces = nd_max(nd_min(j->work / WORK_PER_PIECE, most), 1);
        j->scratch_step = whole_lines(j->row_bytes + (int64_t)sizeof(int64_t));
        return j->pieces * j->scratch_step;
    }
    if (j->row_bytes > NARROW_BYTES) {
        j->bands = workers;
        return 0;
    }
    int64_t most = nd_min(j->work / WORK_PER_THREAD, MOST_COPIES);
    most = nd_min(most, j->steps / STEPS_PER_COPIED_ROW / j->in.target_rows + 1);
    while (j->pieces * 2 <= most) /* a power of two divides evenly among most thread counts */
        j->pieces *= 2;
    j->scratch_step = whole_lines(j->in.target_rows * j->row_bytes);
    return (j->pieces - 1) * j->scratch_step;
}

static const nd_sparse_loops *find_loops(nd_dtype dtype, bool wide_indices) {
#ifdef __x86_64__
    if (nd_cpu_loops.vector_bytes >= 32)
        return nd_sparse_avx2[dtype][wide_indices];
#endif
    return nd_sparse_baseline[dtype][wide_indices];
}

static char *address_of(const nd_sparse_product *product, int operand) {
    return (char *)product->operands[operand].block + product->operands[operand].offset;
}

static job describe(const nd_sparse_product *p) {
    nd_dtype dtype = p->operands[ND_SPARSE_OUT].dtype;
    job j = {
        .product = p,
        .in = {address_of(p, ND_SPARSE_VALUES), address_of(p, ND_SPARSE_TARGETS),
               address_of(p, ND_SPARSE_SOURCES), address_of(p, ND_SPARSE_DENSE), p->target_rows,
               p->source_rows, p->width},
        .out = address_of(p, ND_SPARSE_OUT),
        .row_bytes = p->width * nd_dtype_size(dtype),
        .wide_indices = p->operands[ND_SPARSE_TARGETS].dtype == ND_INT64,
        .add = nd_loops_for_op(ND_OP_ADD, dtype),
    };
    j.loops = find_loops(dtype, j.wide_indices);
    if (p->form != ND_SPARSE_UNGROUPED) {
        j.bounds = p->form == ND_SPARSE_BY_TARGET ? j.in.targets : j.in.sources;
        j.rows = p->form == ND_SPARSE_BY_TARGET ? p->target_rows : p->source_rows;
    }
    j.steps = p->entries + j.rows;
    if (__builtin_mul_overflow(j.steps, nd_ceil_div(j.row_bytes, BYTES_PER_WORK), &j.work))
        j.work = INT64_MAX;
    return j;
}

nd_status nd_cpu_multiply_sparse(nd_device *device, const nd_sparse_product *product) {
    job j = describe(product);
    int workers = (int)nd_max(nd_min(nd_threads_count(), j.work / WORK_PER_THREAD), 1);
    int64_t scratch_bytes = divide(&j, workers);
    _Alignas(LINE_BYTES) char little[16 * LINE_BYTES];
    nd_scratch scratch;
    ND_TRY(nd_scratch_take(device, scratch_bytes > (int64_t)sizeof little ? scratch_bytes : 0,
                           &scratch));
    j.scratch = scratch.block ? scratch.block : little;

    bool unlocks = j.work >= WORK_WITHOUT_LOCK;
    void *token = unlocks ? nd_host.unlock() : NULL;
    if (product->form == ND_SPARSE_BY_TARGET)
        gather(&j, workers);
    else
        scatter(&j, workers);
    if (unlocks)
        nd_host.lock(token);

    nd_scratch_give(&scratch);
    device->stats.kernels++;
    return ND_OK;
}
