/* For each row of ops.def that has a column for T: F(element_ID) on values, and the nd_map_loop
 * F(apply_ID). */

#ifndef DEFINE_IS

#define FORM_NO NO
#define FORM_IS(expression) IS
#define FORM_LIB(function) LIB
#define BODY_NO 0
#define BODY_IS(expression) (expression)
#define BODY_LIB(function) function

/* By type rule: the types of the result and of the first argument. */
#define TYPES_SAME T, T
#define TYPES_NUMBER T, T
#define TYPES_FLOAT T, T
#define TYPES_QUOTIENT T, T
#define TYPES_MAGNITUDE R, T
#define TYPES_COMPARE uint8_t, T
#define TYPES_PREDICATE uint8_t, T
#define TYPES_LOGICAL T, T
#define TYPES_CHOICE T, uint8_t

#define ARGUMENTS_1 (a)
#define ARGUMENTS_2 (a, b)

/* Dear operations gain nothing from a loop for each choice of uniform arguments. */
#define DEAR 10

/* With constant `uniform`, single values are read once and the loop vectorises. */
#define DEFINE_FORM(id, arity, Result, First)                                                      \
    INLINE void F(form_##id)(int64_t count, Result * out, const First *a, const T *b, const T *c,  \
                             unsigned uniform) {                                                   \
        First a0 = *a;                                                                             \
        T b0 = arity > 1 ? *b : 0;                                                                 \
        T c0 = arity > 2 ? *c : 0;                                                                 \
        INDEPENDENT                                                                                \
        TWO_AT_A_TIME                                                                              \
        for (int64_t i = 0; i < count; i++)                                                        \
            out[i] =                                                                               \
                F(element_##id)(uniform & 1 ? a0 : a[i], arity < 2 || uniform & 2 ? b0 : b[i],     \
                                arity < 3 || uniform & 4 ? c0 : c[i]);                             \
    }

#define DEFINE_IS(id, arity, cost, expression, Result, First)                                      \
    INLINE Result F(element_##id)(First a, T b, T c) {                                             \
        if (KIND == BOOL_KIND)                                                                     \
            a = a != 0, b = b != 0, c = c != 0;                                                    \
        return expression;                                                                         \
    }                                                                                              \
    DEFINE_FORM(id, arity, Result, First)                                                          \
    static void F(apply_##id)(int64_t count, void *out, const void *a, const void *b,              \
                              const void *c, unsigned uniform) {                                   \
        if (F(shortcut)(ND_OP_##id, count, out, a, b, uniform))                                    \
            return;                                                                                \
        if (arity > 1 && (cost >= DEAR || (arity > 2 && uniform & 1)))                             \
            for (int64_t i = 0; i < count; i++)                                                    \
                F(form_##id)                                                                       \
        (1, (Result *)out + i, (const First *)a + (uniform & 1 ? 0 : i),                           \
         (const T *)b + (uniform & 2 ? 0 : i), (const T *)c + (uniform & 4 ? 0 : i), 0);           \
        else if (arity == 1 || uniform == 0) F(form_##id)(count, out, a, b, c, 0);                 \
        else if (uniform == 2) F(form_##id)(count, out, a, b, c, 2);                               \
        else if (arity == 2) F(form_##id)(count, out, a, b, c, 1);                                 \
        else if (uniform == 4) F(form_##id)(count, out, a, b, c, 4);                               \
        else F(form_##id)(count, out, a, b, c, 6);                                                 \
    }

#define DEFINE_COMPLEX_LIB(id, arity, cost, function, ...)                                         \
    DEFINE_IS(id, arity, cost, CALL(function, ARGUMENTS_##arity), __VA_ARGS__)

#define DEFINE_REAL_LIB(id, arity, cost, function, ...)                                            \
    static T F(element_##id)(T a, T b) {                                                           \
        return CALL(function, ARGUMENTS_##arity);                                                  \
    }                                                                                              \
    static void F(apply_##id)(int64_t count, void *out, const void *a, const void *b,              \
                              const void *c, unsigned uniform) {                                   \
        if (F(shortcut)(ND_OP_##id, count, out, a, b, uniform))                                    \
            return;                                                                                \
        F(call_library)                                                                            \
        (ND_OP_##id, F(element_##id), count, out, a, arity > 1 ? b : NULL, uniform);               \
    }

#define DEFINE_NO(...)
#define CALL(function, arguments) function arguments
#define DEFINE(form, ...) JOIN(DEFINE, form)(__VA_ARGS__)

#endif

#if KIND == COMPLEX_KIND
#define DEFINE_LIB DEFINE_COMPLEX_LIB
#else
#define DEFINE_LIB DEFINE_REAL_LIB
#endif

#define ND_OP(id, name, numpy_name, arity, rule, cost, b, i, f, c, ...)                            \
    DEFINE(COLUMN(FORM_##b, FORM_##i, FORM_##f, FORM_##c), id, arity, cost,                        \
           COLUMN(BODY_##b, BODY_##i, BODY_##f, BODY_##c), TYPES_##rule)
#include "model/ops.def"

#undef DEFINE_LIB
