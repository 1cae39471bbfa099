/* Tries each pair of axes, and takes the tile whose estimated overhead is least. Costs are in
 * cycles for one element, and count only what depends on the tile. */
#include "cpu/tiling.h"

#define TILE_BYTES 4096 /* of one value, so that a kernel's live values stay in the L1 cache */
#define BLOCKED_HEIGHT 16
#define LINE_BYTES 64
#define CACHED_BYTES 65536 /* an operand that can be read in any order */

#define TILE_CYCLES 40.0F
#define NODE_CYCLES 12.0F
#define JUMP_CYCLES 30.0F /* reading or writing on from a new place in memory */

typedef struct {
    int down, across;
    int64_t height, width;
} tile;

typedef struct {
    const nd_kernel *kernel;
    int64_t capacity;
    int reductions;
    bool has_positions;
    tile best;
    float best_cost;
} search;

/* Cuts `length` into nearly equal parts of at most `limit` that start on whole vectors. */
static int64_t balance(int64_t length, int64_t limit) {
    if (length <= limit)
        return length;
    int64_t unit = limit >= 256 ? 64 : limit >= 32 ? 8 : 1;
    limit &= -unit;
    return (nd_ceil_div(length, nd_ceil_div(length, limit)) + unit - 1) & -unit;
}

static float jump_cost(const nd_kernel *kernel, const nd_operand *operand, tile t, int64_t down,
                       int64_t across) {
    int64_t extent = 0;
    for (int axis = 0; axis < kernel->ndim; axis++)
        extent += nd_abs(operand->strides[axis]) * (kernel->shape[axis] - 1);
    if (extent <= CACHED_BYTES)
        return 0;
    bool down_is_finer = down != 0 && (across == 0 || down < across);
    int64_t fine = down_is_finer ? down : across;
    int64_t coarse = down_is_finer ? across : down;
    int64_t run = down_is_finer ? t.height : t.width;
    if (fine >= LINE_BYTES)
        return JUMP_CYCLES / (coarse == 0 ? (float)(t.height * t.width) / (float)run : 1);
    return JUMP_CYCLES / (float)(coarse <= fine * run + LINE_BYTES ? t.height * t.width : run);
}

static float operand_cost(const nd_kernel *kernel, const nd_operand *operand, tile t) {
    int size = nd_dtype_size(operand->dtype);
    int64_t down = t.height > 1 ? operand->strides[t.down] : 0;
    int64_t across = operand->strides[t.across];
    if (down == 0 && across == 0)
        return 0;
    float cost = operand->block ? jump_cost(kernel, operand, t, nd_abs(down), nd_abs(across)) : 0;
    if (nd_patch_is_dense(t.height, t.width, down, across, size))
        return cost;
    float copying = (float)size / 32 + 2 / (float)t.width;
    if (across == 0 || across == size)
        return cost + copying;
    float picking = nd_abs(across) <= 4 * size ? 0.5F : 1;
    return cost + (down == 0 && t.height > 1 ? copying + picking / (float)t.height : picking);
}

static float reduction_cost(const search *s, tile t) {
    const nd_kernel *kernel = s->kernel;
    bool folds = t.across >= kernel->kept;
    bool down_is_reduced = t.down >= kernel->kept;
    float cost = 0.12F;
    if (folds && t.height > 1 && !down_is_reduced)
        cost = (t.width <= 4 ? 1 : 6) / (float)t.width + (kernel->staged ? 0.12F : 0);
    if (s->has_positions)
        cost += folds ? 20 / (float)t.width : 0.5F;
    /* What is computed once a row is cheap only if a tile has several rows. */
    int64_t rows = (folds ? 1 : t.width) * (down_is_reduced ? 1 : t.height);
    int64_t length = nd_shape_size(kernel->ndim - kernel->kept, kernel->shape + kernel->kept);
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
    float cost =
        (TILE_CYCLES + NODE_CYCLES * (float)kernel->node_count) / (float)(t.height * t.width);
    for (int i = 0; i < kernel->operand_count; i++)
        cost += operand_cost(kernel, &kernel->operands[i], t);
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
    return (tile){ND_NO_AXIS, across, 1, stretches ? length : balance(length, s->capacity)};
}

static void consider_pair(search *s, int down, int across) {
    const int64_t *shape = s->kernel->shape;
    int64_t width = shape[across];
    if (2 * width <= s->capacity)
        consider(s, (tile){down, across, balance(shape[down], s->capacity / width), width});
    int64_t height = nd_min(shape[down], BLOCKED_HEIGHT);
    if (height * width > s->capacity)
        consider(s, (tile){down, across, height, balance(width, s->capacity / height)});
}

static void search_all(search *s) {
    const nd_kernel *kernel = s->kernel;
    for (int across = kernel->ndim - 1; across >= 0; across--) {
        consider(s, single_line(s, across));
        for (int down = kernel->ndim - 1; down >= 0; down--)
            if (down != across && kernel->shape[down] > 1 && kernel->shape[across] > 1)
                consider_pair(s, down, across);
    }
}

void nd_tiling_choose(const nd_kernel *kernel, nd_tiling *tiling) {
    search s = {.kernel = kernel};
    int widest = 1;
    for (int i = 0; i < kernel->node_count; i++) {
        const nd_node *node = &kernel->nodes[i];
        widest = (int)nd_max(widest, nd_dtype_size(node->dtype));
        if (node->kind == ND_NODE_REDUCE) {
            s.reductions++;
            s.has_positions |= nd_reductions[node->op].yields_position;
        }
    }
    s.capacity = TILE_BYTES >> __builtin_ctz(widest);
    if (kernel->ndim == 1)
        s.best = single_line(&s, 0);
    else
        search_all(&s);

    tiling->down = s.best.down;
    tiling->across = s.best.across;
    tiling->height = s.best.height;
    tiling->width = s.best.width;
    tiling->widest = widest;
    tiling->blocks = tiling->tiles_per_block = 1;
    for (int axis = 0; axis < kernel->ndim; axis++) {
        tiling->counts[axis] = nd_ceil_div(kernel->shape[axis], nd_tiling_span(tiling, axis));
        *(axis < kernel->kept ? &tiling->blocks : &tiling->tiles_per_block) *= tiling->counts[axis];
    }
    tiling->whole_rows = kernel->kept == kernel->ndim ||
                         (tiling->tiles_per_block == 1 && tiling->across >= kernel->kept &&
                          tiling->down < kernel->kept);
}
