/* Tries each pair of axes, and takes the tile whose estimated overhead is least. Costs are in
 * cycles for one element, and count only what depends on the tile. */
#include "cpu/tiling.h"

#define TILE_BYTES 4096 /* of one value, so that a kernel's live values stay in the L1 cache */
#define FEW_NODES 4     /* which leave room there for tiles of twice that */
#define LINE_BYTES 64

/* Tiles for operands that run along different axes. Memory wants longer runs than fit in L1. */
#define BLOCKED_HEIGHT 16
#define ROOMY_HEIGHT 64
#define ROOMY_TILES 8
#define ROOMY_NODES 32

/* Of an operand: what can be read in any order, what is near, and what is gone from the cache by
 * the time that it is read. */
#define CACHED_BYTES (256 << 10)
#define NEAR_BYTES (4 << 20)
#define FAR_BYTES (24 << 20)

#define CHAINED_COST 4
#define TILE_CYCLES 40.0F
#define STEP_CYCLES 12.0F
#define LINK_CYCLES 2.0F       /* for a node that needs no call of its own */
#define NEAR_JUMP_CYCLES 20.0F /* reading or writing on from a new place in memory */
#define FAR_JUMP_CYCLES 100.0F

typedef struct {
    int down, across;
    int64_t height, width;
} tile;

typedef struct {
    const nd_kernel *kernel;
    int64_t capacity;
    int widest, reductions;
    bool has_positions;
    float tile_cycles;
    float jump_cycles[ND_MAX_OPERANDS];
    float visits[ND_MAX_OPERANDS]; /* for each element of the kernel */
    tile best;
    float best_cost;
} search;

/* Cuts `length` steps of `width` elements into nearly equal parts of at most `limit` steps, which
 * start on whole cache lines if that costs little. */
static int64_t balance(int64_t length, int64_t limit, int64_t width) {
    if (length <= limit)
        return length;
    int64_t unit = 64 >> nd_min(__builtin_ctzll(width), 6);
    while (unit > 1 && 4 * (limit & (unit - 1)) > limit)
        unit /= 2;
    limit &= -unit;
    return (nd_ceil_div(length, nd_ceil_div(length, limit)) + unit - 1) & -unit;
}

static int64_t bytes_of(const nd_kernel *kernel, const nd_operand *operand) {
    int64_t bytes = operand->block ? nd_dtype_size(operand->dtype) : 0;
    for (int axis = 0; axis < kernel->ndim; axis++)
        bytes *= operand->strides[axis] ? kernel->shape[axis] : 1;
    return bytes;
}

/* How many of the tile's elements are served by each jump in memory. The steps are not negative. */
static int64_t elements_per_jump(tile t, int64_t down, int64_t across) {
    bool down_is_finer = down != 0 && (across == 0 || down < across);
    int64_t fine = down_is_finer ? down : across;
    int64_t coarse = down_is_finer ? across : down;
    int64_t run = down_is_finer ? t.height : t.width;
    if (fine >= LINE_BYTES)
        return coarse != 0 ? 1 : down_is_finer ? t.width : t.height;
    return coarse <= fine * run + LINE_BYTES ? t.height * t.width : run;
}

static bool is_gathered(const nd_operand *operand) {
    return operand->reach.low != operand->reach.high;
}

/* Whole lines of the last axis are visited one after another, as if they were one taller tile. */
static float jump_cost(const search *s, int slot, tile t) {
    const nd_kernel *kernel = s->kernel;
    const int64_t *strides = kernel->operands[slot].strides;
    int64_t across = nd_abs(strides[t.across]);
    int64_t served = elements_per_jump(t, t.height > 1 ? nd_abs(strides[t.down]) : 0, across);
    if (t.height == 1 && t.across == kernel->ndim - 1 && t.width == kernel->shape[t.across]) {
        t.height = nd_max(1, nd_min(kernel->shape[t.across - 1], s->capacity / t.width));
        served = nd_max(served, elements_per_jump(t, nd_abs(strides[t.across - 1]), across));
    }
    return s->jump_cycles[slot] / (float)served;
}

static float operand_cost(const search *s, int slot, tile t) {
    const nd_operand *operand = &s->kernel->operands[slot];
    int size = nd_dtype_size(operand->dtype);
    int64_t down = t.height > 1 ? operand->strides[t.down] : 0;
    int64_t across = operand->strides[t.across];
    if (is_gathered(operand))
        return across == size ? 6 / (float)t.width : 2;
    if (down == 0 && across == 0)
        return 0;
    float cost = jump_cost(s, slot, t);
    if (nd_patch_is_dense(t.height, t.width, down, across, size))
        return cost;
    float copying = (float)size / 10 + (across == 0 ? 1.2F : 3) / (float)t.width;
    if (across == 0 || across == size)
        return cost + copying;
    if (down == size && t.height >= 4 && t.width >= 4)
        return cost + nd_max(2, size) / 7.0F + copying;
    float picking = copying + (nd_abs(across) <= 4 * size ? 0.3F : 1.5F);
    return cost + (down == 0 && t.height > 1 ? copying + picking / (float)t.height : picking);
}

/* How many successive tiles have the same elements of the operand, which are then fetched once. */
static float reuses(const nd_kernel *kernel, const nd_operand *operand, tile t) {
    if (t.down == ND_NO_AXIS || t.width < kernel->shape[t.across] || is_gathered(operand))
        return 1;
    for (int axis = t.down; axis < kernel->ndim; axis++)
        if (axis != t.across && operand->strides[axis] != 0)
            return 1;
    return (float)kernel->shape[t.down] / (float)t.height;
}

static float reduction_cost(const search *s, tile t) {
    const nd_kernel *kernel = s->kernel;
    bool folds = t.across >= kernel->kept;
    bool down_is_reduced = t.down >= kernel->kept;
    int64_t length = nd_shape_size(kernel->ndim - kernel->kept, kernel->shape + kernel->kept);
    float pass = (float)s->widest / 14;
    float cost = pass / 2;
    if (!folds)
        cost = pass * (1 + (s->has_positions ? 8 : 2) * (float)(down_is_reduced ? t.height : 1) /
                               (float)length);
    else if (t.height > 1 && !down_is_reduced)
        cost += (t.width <= 4 ? 1 : 2) / (float)t.width + (kernel->staged ? pass : 0);
    if (s->has_positions)
        cost += folds ? 20 / (float)t.width : 0.7F;
    /* What is computed once a row is cheap only if a tile has several rows. */
    int64_t rows = (folds ? 1 : t.width) * (down_is_reduced ? 1 : t.height);
    return cost * (float)s->reductions + 2 * TILE_CYCLES / ((float)rows * (float)length);
}

/* Positions need each partial result to meet the elements of its row in order. */
static bool keeps_order(const nd_kernel *kernel, tile t) {
    if (t.across < kernel->kept)
        return true;
    bool joins = t.down == t.across - 1 && t.width == kernel->shape[t.across];
    return t.across == kernel->ndim - 1 && (t.down < kernel->kept || joins);
}

static void consider(search *s, tile t) {
    const nd_kernel *kernel = s->kernel;
    if (s->has_positions && !keeps_order(kernel, t))
        return;
    float cost = s->tile_cycles / (float)(t.height * t.width);
    for (int i = 0; i < kernel->operand_count; i++)
        cost += operand_cost(s, i, t) * s->visits[i] / reuses(kernel, &kernel->operands[i], t);
    if (t.height * t.width > 2 * s->capacity)
        cost += (float)(kernel->node_count * s->widest) / 64;
    if (s->reductions > 0)
        cost += reduction_cost(s, t);
    if (s->best.width == 0 || cost < s->best_cost) {
        s->best = t;
        s->best_cost = cost;
    }
}

static tile single_line(const search *s, int across) {
    int64_t length = s->kernel->shape[across];
    /* Somewhat overfilling a tile is cheaper than visiting a row in two. */
    bool stretches = across >= s->kernel->kept && length <= 2 * s->capacity;
    return (tile){ND_NO_AXIS, across, 1, stretches ? length : balance(length, s->capacity, 1)};
}

static void consider_pair(search *s, int down, int across) {
    const int64_t *shape = s->kernel->shape;
    int64_t width = shape[across];
    if (2 * width <= s->capacity)
        consider(s, (tile){down, across, balance(shape[down], s->capacity / width, width), width});
    int64_t height = nd_min(shape[down], BLOCKED_HEIGHT);
    if (height * width > s->capacity)
        consider(s, (tile){down, across, height, balance(width, s->capacity / height, 1)});
    int64_t room = ROOMY_TILES * s->capacity;
    if (shape[down] >= ROOMY_HEIGHT && ROOMY_HEIGHT * width > room &&
        s->kernel->node_count <= ROOMY_NODES)
        consider(s, (tile){down, across, ROOMY_HEIGHT, balance(width, room / ROOMY_HEIGHT, 1)});
}

static bool needs_call(const nd_node *node) {
    if (node->kind == ND_NODE_APPLY)
        return nd_dtype_kind(node->dtype) != ND_KIND_FLOAT || nd_ops[node->op].cost > CHAINED_COST;
    return node->arity > 0 && node->kind != ND_NODE_STORE;
}

static void search_all(search *s) {
    const nd_kernel *kernel = s->kernel;
    for (int i = 0; i < kernel->operand_count; i++) {
        int64_t bytes = bytes_of(kernel, &kernel->operands[i]);
        s->jump_cycles[i] = bytes <= CACHED_BYTES ? 0
                            : bytes <= NEAR_BYTES ? NEAR_JUMP_CYCLES
                                                  : FAR_JUMP_CYCLES;
        s->visits[i] = 1;
    }
    int64_t length = nd_shape_size(kernel->ndim - kernel->kept, kernel->shape + kernel->kept);
    s->tile_cycles = TILE_CYCLES;
    for (const nd_node *node = kernel->nodes; node < kernel->nodes + kernel->node_count; node++) {
        if (node->kind == ND_NODE_STORE && node->per_row)
            s->visits[node->slot] = 1 / (float)length;
        s->tile_cycles += needs_call(node) ? STEP_CYCLES : LINK_CYCLES;
    }
    for (int across = kernel->ndim - 1; across >= 0; across--) {
        consider(s, single_line(s, across));
        for (int down = kernel->ndim - 1; down >= 0; down--)
            if (down != across && kernel->shape[down] > 1 && kernel->shape[across] > 1)
                consider_pair(s, down, across);
    }
}

/* Streaming part of a cache line is slower than an ordinary store. */
static bool tiles_are_whole_lines(const nd_kernel *kernel, const nd_tiling *tiling,
                                  const nd_operand *operand) {
    uintptr_t starts = (uintptr_t)operand->block + operand->offset;
    for (int axis = 0; axis < kernel->ndim; axis++)
        if (tiling->counts[axis] > 1)
            starts |= nd_tiling_span(tiling, axis) * operand->strides[axis];
    return starts % LINE_BYTES == 0;
}

static uint64_t choose_streamed(const nd_kernel *kernel, const nd_tiling *tiling) {
    uint64_t streamed = 0;
    int64_t stored_bytes = 0;
    for (int i = 0; i < kernel->operand_count; i++) {
        const nd_operand *operand = &kernel->operands[i];
        if (!operand->stored)
            continue;
        stored_bytes += bytes_of(kernel, operand);
        if (!operand->loaded && tiles_are_whole_lines(kernel, tiling, operand))
            streamed |= (uint64_t)1 << i;
    }
    return stored_bytes >= FAR_BYTES ? streamed : 0;
}

void nd_tiling_choose(const nd_kernel *kernel, nd_tiling *tiling) {
    search s = {.kernel = kernel};
    int widest = 1;
    s.widest = 1;
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        widest = (int)nd_max(widest, nd_dtype_size(node->dtype));
        if (!node->per_row)
            s.widest = (int)nd_max(s.widest, nd_dtype_size(node->dtype));
        if (node->kind == ND_NODE_REDUCE) {
            s.reductions++;
            s.has_positions |= nd_reductions[node->op].yields_position;
        }
    }
    s.capacity = TILE_BYTES << (kernel->node_count <= FEW_NODES) >> __builtin_ctz(s.widest);
    if (kernel->ndim == 1)
        s.best = single_line(&s, 0);
    else
        search_all(&s);

    tiling->down = s.best.down;
    tiling->across = s.best.across;
    tiling->height = s.best.height;
    tiling->width = s.best.width;
    tiling->widest = widest;
    tiling->widest_along = s.widest;
    tiling->blocks = tiling->tiles_per_block = 1;
    for (int axis = 0; axis < kernel->ndim; axis++) {
        tiling->counts[axis] = nd_ceil_div(kernel->shape[axis], nd_tiling_span(tiling, axis));
        *(axis < kernel->kept ? &tiling->blocks : &tiling->tiles_per_block) *= tiling->counts[axis];
    }
    tiling->streamed = choose_streamed(kernel, tiling);
    tiling->whole_rows = kernel->kept == kernel->ndim ||
                         (tiling->tiles_per_block == 1 && tiling->across >= kernel->kept &&
                          tiling->down < kernel->kept);
}
