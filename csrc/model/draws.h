/* What the table in draws.def says about each random draw.
 *
 * Sources work in float32 or float64. Samplers work in float64 on every device that has it. */
#pragma once

#include "model/dtype.h"

typedef enum {
#define ND_DRAW(id, ...) ND_DRAW_##id,
#include "model/draws.def"
    ND_DRAW_COUNT
} nd_draw;

typedef struct {
    const char *name;
    const char *arguments;
    int arity;
    char result;
    int cost;
} nd_draw_info;

extern const nd_draw_info nd_draws[ND_DRAW_COUNT];

static inline bool nd_draw_is_source(nd_draw draw) {
    return nd_draws[draw].arguments[0] == 'p';
}

/* The dtype of one argument, and of the result, when the draw works in `dtype`. */
static inline nd_dtype nd_draw_argument_dtype(nd_draw draw, nd_dtype dtype, int argument) {
    return nd_draws[draw].arguments[argument] == 'r' ? dtype : ND_INT64;
}

static inline nd_dtype nd_draw_result_dtype(nd_draw draw, nd_dtype dtype) {
    return nd_draws[draw].result == 'r' ? dtype : ND_INT64;
}
