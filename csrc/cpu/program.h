/* A kernel translated, for one tiling, into steps that each run a loop over a tile.
 *
 * A value is held densely, over only those axes of the tile along which it varies: its form. A step
 * runs again only when the tile has moved along an axis that it depends on.
 *
 * Where tiles hold whole rows, segment 0 does everything. Otherwise segment 2p computes the per-row
 * values of stage p, once for a block, and segment 2p + 1 is pass p, run on each of its tiles. The
 * last segment is of the first sort, and stores the per-row results. */
#pragma once

#include "cpu/draws.h"
#include "cpu/loops.h"
#include "cpu/tiling.h"

#define ND_MAX_SEGMENTS (2 * (ND_MAX_REDUCTIONS + 1) + 1)

/* In one segment a node needs at most a load, a cast, a copy and two spreads. */
#define ND_MAX_STEPS (5 * ND_MAX_NODES * (ND_MAX_REDUCTIONS + 2))

/* Bits of a form. */
enum { ND_FORM_DOWN = 1, ND_FORM_ACROSS = 2, ND_FORM_COUNT = 4 };

/* Among the axes that a step depends on, one that moves only when nothing earlier can be reused. */
#define ND_AXIS_FRESH ((nd_axes)1 << 63)

typedef enum {
    ND_PLACE_OPERAND,    /* where the tile lies in operands[home] */
    ND_PLACE_SCALAR,     /* scalars[home] */
    ND_PLACE_RECIPROCAL, /* reciprocals[home] */
    ND_PLACE_REGISTER,   /* at `offset` in the worker's memory */
    ND_PLACE_ROW,        /* the same, with a place for each tile of a block, for a later pass */
    ND_PLACE_TOTAL,      /* the result of totals[home] */
} nd_place;

/* Value i < operand_count is operand i as it lies in memory. */
typedef struct {
    nd_axes depends;
    int64_t offset;
    int maker, last_reader; /* steps, or -1 */
    int readers;
    uint16_t home;
    uint8_t place, form, size, segment;
    bool lasting; /* is read on tiles where it is not made, so its register is never reused */
    bool brief;   /* is used only within its chain, so it needs room for just the chain's vectors */
    bool streams; /* lies in an operand, and may be written past the cache */
} nd_value;

typedef enum {
    ND_STEP_MAP,          /* `map` on args */
    ND_STEP_GATHER,       /* out = args[0], which is at the steps `down` and `across` */
    ND_STEP_SPREAD,       /* the same, with across == 0 */
    ND_STEP_INDEX,        /* out = the offsets of the elements of args[0], likewise */
    ND_STEP_SOURCE,       /* out = `source` at those offsets, for the key and stream in args */
    ND_STEP_LOOK_UP,      /* a gather, with each element displaced by its own of args[1] */
    ND_STEP_LOOK_UP_ROWS, /* the same with one displacement for each row, or one for all */
    ND_STEP_STORE,        /* out, likewise, = args[0] */
    ND_STEP_FOLD,         /* out = the fold of each row of args[0] */
    ND_STEP_SEEK,         /* out = where each of args[1] is in its row of args[0] */
    ND_STEP_ACCUMULATE,   /* totals[total] takes in args[0] */
} nd_step_kind;

typedef struct {
    nd_axes depends;
    uint8_t kind, form, arity, uniform;
    uint8_t op, dtype; /* of an operation; ND_OP_COUNT for any other step */
    bool dense;        /* of a store: the tile has no gaps in the operand */
    /* Of the first step of a chain: how many steps that takes in, and its links. */
    uint16_t chain_steps, first_link;
    bool repeatable; /* and whether it overwrites none of its inputs */
    uint16_t out, args[ND_MAX_ARITY];
    union {
        nd_map_loop *map;
        nd_move_loop *move;
        nd_source_loop *source;
        const nd_move_loops *moves;
        const nd_reduction_loops *reduce;
        int total;
    };
    int64_t down, across;
} nd_step;

/* A reduction that runs over several tiles. */
typedef struct {
    const nd_reduction_loops *loops;
    nd_map_loop *combine;
    nd_scalar identity;
    int size, pass, value;
    bool yields_position;
    bool pairwise;  /* a sum that rounds */
    int64_t offset; /* of its state in the worker's memory */
    int64_t pitch;  /* between the parts of that state */
} nd_total;

typedef struct {
    const nd_kernel *kernel;
    nd_tiling tiling;
    int passes; /* 0 where tiles hold whole rows */
    int step_count, link_count, value_count, total_count, row_value_count;
    int segments[ND_MAX_SEGMENTS + 1]; /* the first step of each, and the end of the last */
    int64_t cost;                      /* of one element, in additions of four bytes */
    int64_t worker_bytes;
    nd_total totals[ND_MAX_REDUCTIONS];
    uint16_t row_values[ND_MAX_NODES];
    nd_scalar reciprocals[ND_MAX_SCALARS];
    nd_step steps[ND_MAX_STEPS];
    nd_chain_link links[ND_MAX_STEPS]; /* an operation needs at most four */
    nd_value values[ND_MAX_STEPS];
} nd_program;

/* Given `kernel` and `tiling`, makes the steps. Dear values are kept from one pass for the next if
 * they fit in `row_bytes`. Needs the host lock. */
void nd_program_translate(nd_program *program, int64_t row_bytes);

/* Gives each value its place, and sets `worker_bytes`. */
void nd_program_place(nd_program *program);

/* Part of that: makes the chains of a segment, whose tiles move along the axes `moving`. */
void nd_program_chain(nd_program *program, int segment, nd_axes moving);

/* The value whose address this one has: an operand, if it lies in one, or else itself. */
static inline int nd_program_address(const nd_program *program, int value) {
    return program->values[value].place == ND_PLACE_OPERAND ? program->values[value].home : value;
}

/* Elements of a full tile in this form. */
static inline int64_t nd_program_count(const nd_program *program, int form) {
    return (form & ND_FORM_DOWN ? program->tiling.height : 1) *
           (form & ND_FORM_ACROSS ? program->tiling.width : 1);
}

/* Bytes from one tile of a value to what follows, with room for slack. */
static inline int64_t nd_program_pitch(const nd_program *program, int form, int size) {
    return (nd_program_count(program, form) * size + ND_SPREAD_SLACK + 63) & -64;
}

static inline int nd_program_form(const nd_program *program, nd_axes axes) {
    const nd_tiling *tiling = &program->tiling;
    bool down = tiling->down != ND_NO_AXIS && axes >> tiling->down & 1;
    return (down ? ND_FORM_DOWN : 0) | (axes >> tiling->across & 1 ? ND_FORM_ACROSS : 0);
}

/* The axes from `first` up to, not including, `end`. */
static inline nd_axes nd_axes_between(int first, int end) {
    return ((nd_axes)1 << end) - ((nd_axes)1 << first);
}
