/* All loops that work in the type T. Undefines the macros that describe it. */

#if KIND != COMPLEX_KIND
#define R T
#endif

#if KIND == BOOL_KIND
#define COLUMN(b, i, f, c) b
#elif KIND == INTEGER_KIND
#define COLUMN(b, i, f, c) i
#include "model/scalar_integer.inc"
#elif KIND == FLOAT_KIND
#define COLUMN(b, i, f, c) f
#include "cpu/loops/library.inc"
#include "model/scalar_float.inc"

#define CHAIN F(long_chain)
#define HELD LONG_CHAIN
#include "cpu/loops/chain.inc"
#define CHAIN F(short_chain)
#define HELD ND_SHORT_CHAIN
#include "cpu/loops/chain.inc"
#else
#define COLUMN(b, i, f, c) c
#include "model/scalar_complex.inc"
#endif

#include "cpu/loops/shortcut.inc"

#include "cpu/loops/apply.inc"
#if KIND == BOOL_KIND
/* `byte != 0`, in a form whose conversion to a float GCC vectorises. */
#define WIDEN(byte) (uint8_t)(((byte) + 255) >> 8)
#endif
#include "cpu/loops/cast.inc"
#include "cpu/loops/fold.inc"
#include "cpu/loops/position.inc"

#define ENTRY_NO(id)
#define ENTRY_IS(id) [ND_OP_##id] = F(apply_##id),
#define ENTRY_LIB(id) ENTRY_IS(id)
#define POSITION_ENTRIES_0(id)
#define POSITION_ENTRIES_1(id) F(seek_##id), F(challenge_##id), F(merge_##id)

// clang-format off
static const nd_typed_loops F(loops) = {
#if KIND == FLOAT_KIND
    .long_chain = F(long_chain),
    .short_chain = F(short_chain),
#elif KIND == INTEGER_KIND
    .count = {.fold = F(count)},
#endif
    .apply = {
#define ND_OP(id, name, numpy_name, arity, rule, cost, b, i, f, c, ...)                            \
    JOIN(ENTRY, COLUMN(FORM_##b, FORM_##i, FORM_##f, FORM_##c))(id)
#include "model/ops.def"
    },
    .reduce = {
#define ND_REDUCTION(id, name, combine, yields_position)                                           \
    {.fold = F(fold_##combine), JOIN(POSITION_ENTRIES, yields_position)(id)},
#include "model/reductions.def"
    },
};
// clang-format on

#undef COLUMN
#undef DTYPE
#undef TYPE
#undef T
#undef R
#undef KIND
#undef BITS
#undef SIGNED
