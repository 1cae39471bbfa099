#include "model/draws.h"

const nd_draw_info nd_draws[ND_DRAW_COUNT] = {
#define ND_DRAW(id, name, arguments, result, cost)                                                 \
    {#name, arguments, sizeof(arguments) - 1, result, cost},
#include "model/draws.def"
};
