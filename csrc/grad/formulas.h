/* The derivatives in ops.def: what each needs, and its value as a term. */
#pragma once

#include "grad/terms.h"

/* What a formula can name: the arguments a, b and c, then these. */
enum { ND_NAME_RESULT = ND_MAX_ARITY, ND_NAME_GRADIENT, ND_NAME_COUNT };

/* Reads the table. Call once, before anything else. */
nd_status nd_formulas_start(void);

bool nd_formula_exists(nd_opcode op);

/* One bit for each name that the derivative by that argument uses; none if it is zero. */
unsigned nd_formula_needs(nd_opcode op, int argument);

/* The gradient of the argument, summed over `axes`. `names` has a term for each that is needed. */
nd_term *nd_formula_evaluate(nd_terms *terms, nd_opcode op, int argument, nd_term *const *names,
                             nd_axes axes);
