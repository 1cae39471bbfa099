/* CHAIN, the nd_chain_loop of the real type T that holds HELD vectors. Each case gives the bits of
 * its row in ops.def. Undefines both macros. */

#define LANES ((int)(VECTOR_BYTES / sizeof(T)))
#define EACH_VECTOR _Pragma("GCC unroll 24") for (int v = 0; v < HELD; v++)

/* The interpreter is threaded: each link ends by jumping to the next, which takes fewer branches
 * than a shared switch. A link that loads enters just before the one that does not. */
#define AT(value) ((F(native) *)(addresses[LINK_NOW.value] + (offset & LINK_NOW.value##_follows)))
#define LINK_NOW                                                                                   \
    (((union {                                                                                     \
         uint64_t word;                                                                            \
         nd_chain_link link;                                                                       \
     }){word})                                                                                     \
         .link)

/* APART keeps GCC from loading each field by itself, and from moving what the links have in common
 * to one place, through which all would have to pass. IN_REGISTER keeps it from doing all the loads
 * first, for which it has too few registers. Clang 14 miscompiles the jumps with these. */
#if defined(__x86_64__) && !defined(__clang__)
#define APART __asm__ volatile("" : "+r"(word) : "i"(__COUNTER__))
#define IN_REGISTER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define APART
#define IN_REGISTER(vector)
#endif

#define DISPATCH                                                                                   \
    memcpy(&word, next++, sizeof word);                                                            \
    APART;                                                                                         \
    goto *entries[LINK_NOW.entry]

#define LOAD_FIRST                                                                                 \
    APART;                                                                                         \
    place = AT(first);                                                                             \
    EACH_VECTOR held[v] = place[v];

#define SAVE_AND_DISPATCH                                                                          \
    APART;                                                                                         \
    if (LINK_NOW.saves) {                                                                          \
        place = AT(out);                                                                           \
        EACH_VECTOR place[v] = held[v];                                                            \
    }                                                                                              \
    DISPATCH;

#define LINK(label, other_value, expression)                                                       \
    load_##label : LOAD_FIRST;                                                                     \
    label:                                                                                         \
    APART;                                                                                         \
    place = AT(other);                                                                             \
    EACH_VECTOR {                                                                                  \
        __attribute__((unused)) F(native) a = held[v], b = other_value, c = AT(first)[v];          \
        held[v] = (F(native))(expression);                                                         \
        IN_REGISTER(held[v]);                                                                      \
    }                                                                                              \
    SAVE_AND_DISPATCH

#define UNARY(code, expression) LINK(code, a, expression)
#define BINARY(code, expression)                                                                   \
    LINK(code, place[v], expression)                                                               \
    LINK(single_##code, F(repeat)(place), expression)

#define CHOOSE(if_true, if_false)                                                                  \
    EACH_VECTOR {                                                                                  \
        held[v] = F(choose)((F(truths))held[v], if_true, if_false);                                \
        IN_REGISTER(held[v]);                                                                      \
    }

#define ENTRY(code) [ND_LINK_ENTRY(ND_LINK_##code, 0, 0)] = &&code, &&load_##code
#define ENTRIES(code) ENTRY(code), &&single_##code, &&load_single_##code

// clang-format off
static int64_t CHAIN(const nd_chain_link *links, char *const *addresses, int64_t offset, int64_t end) {
    static const void *const entries[ND_LINK_ENTRY(ND_LINK_CODE_COUNT, 0, 0)] = {
        [ND_LINK_ENTRY(ND_LINK_END, 0, 0)] = &&end,
        [ND_LINK_ENTRY(ND_LINK_STREAM, 0, 0)] = &&stream,
        ENTRY(NEGATIVE), ENTRY(ABS), ENTRY(SQUARE), ENTRY(SQRT), ENTRY(RECIPROCAL),
        ENTRY(WHERE), &&WHERE, &&load_WHERE,
        ENTRIES(ADD), ENTRIES(SUBTRACT), ENTRIES(SUBTRACT_FROM), ENTRIES(MULTIPLY), ENTRIES(DIVIDE),
        ENTRIES(DIVIDE_INTO), ENTRIES(ADD_PRODUCT), ENTRIES(SUBTRACT_PRODUCT), ENTRIES(MAXIMUM),
        ENTRIES(MINIMUM), ENTRIES(EQUAL), ENTRIES(NOT_EQUAL), ENTRIES(LESS), ENTRIES(LESS_EQUAL),
        ENTRIES(GREATER), ENTRIES(GREATER_EQUAL),
    };
    F(native) held[HELD] = {{0}};
    F(native) *place;
    const nd_chain_link *next = links;
    uint64_t word;
    DISPATCH;

    BINARY(ADD, a + b)
    BINARY(SUBTRACT, a - b)
    BINARY(SUBTRACT_FROM, b - a)
    BINARY(MULTIPLY, a * b)
    BINARY(DIVIDE, a / b)
    BINARY(DIVIDE_INTO, b / a)
    BINARY(ADD_PRODUCT, a + c * b)
    BINARY(SUBTRACT_PRODUCT, a - c * b)
    BINARY(MAXIMUM, F(extreme)(true, a, b))
    BINARY(MINIMUM, F(extreme)(false, a, b))
    BINARY(EQUAL, a == b)
    BINARY(NOT_EQUAL, a != b)
    BINARY(LESS, a < b)
    BINARY(LESS_EQUAL, a <= b)
    BINARY(GREATER, a > b)
    BINARY(GREATER_EQUAL, a >= b)
    UNARY(NEGATIVE, -a)
    UNARY(ABS, (F(truths))a & ~(F(truths))-(F(native)){0})
    UNARY(SQUARE, a * a)
    UNARY(SQRT, F(root)(a))
    UNARY(RECIPROCAL, 1 / a)

load_WHERE:
    LOAD_FIRST;
WHERE: {
    F(native) singles[2];
    const F(native) *choices[2];
    bool steps[2];
    for (int i = 0; i < 2; i++) {
        memcpy(&word, next - 1 + i, sizeof word);
        steps[i] = !(LINK_NOW.entry & ND_LINK_ENTRY(0, 1, 0));
        choices[i] = AT(other);
        singles[i] = F(repeat)(choices[i]);
    }
    if (steps[0] && steps[1])
        CHOOSE(choices[0][v], choices[1][v])
    else if (steps[0])
        CHOOSE(choices[0][v], singles[1])
    else if (steps[1])
        CHOOSE(singles[0], choices[1][v])
    else
        CHOOSE(singles[0], singles[1])
    next++;
    SAVE_AND_DISPATCH
}

stream:
    APART;
    place = AT(out);
    if ((uintptr_t)place % 64 == 0)
        EACH_VECTOR stream_vector(&place[v], (raw_vector)held[v]);
    else
        EACH_VECTOR place[v] = held[v];
    DISPATCH;

end:
    offset += sizeof held;
    if (end - offset < (int64_t)sizeof held)
        return offset;
    next = links;
    DISPATCH;
}
// clang-format on

#undef LANES
#undef CHAIN
#undef HELD
