/* The way from a checked call to a tape or a kernel. Internal to the engine. */
#pragma once

#include "engine/held.h"
#include "engine/observer.h"
#include "engine/op.h"

/* Up to this many elements, running an operation on `cpu` costs less than recording it. */
#define ND_SMALL_SIZE 4096

/* submit.c: records or runs an operation whose inputs overlap its output only element for element.
 * Takes `op`. The caller holds a handle on each storage. */
nd_status nd_submit(nd_op *op);

/* quick.c: for small operands on `cpu` that lie side by side and have nothing pending, these do all
 * the work of the nd_engine function of that name. Otherwise they return false. They keep the host
 * lock. */
bool nd_quick_apply(nd_opcode op, nd_dtype dtype, const nd_input *inputs, const nd_view *out);
bool nd_quick_draw(nd_draw draw, nd_dtype dtype, const nd_input *inputs, const nd_view *out);
bool nd_quick_copy(const nd_view *from, const nd_view *to);
bool nd_quick_fill(nd_scalar value, const nd_view *out);
bool nd_quick_count(int64_t start, const int64_t *steps, const nd_view *out);
bool nd_quick_reduce(nd_reduction reduction, nd_dtype dtype, const nd_view *in, const nd_view *out);

/* Likewise runs a recorded operation of moderate size that waits for no other. */
bool nd_quick_op(const nd_op *op);

/* quick_gather.c: likewise for nd_engine_gather. */
bool nd_quick_gather(const nd_view *source, const nd_view *offsets, const nd_view *out);

/* record.c: nd_engine_copy within one device. */
nd_status nd_record_copy(const nd_view *from, const nd_view *to);

#define nd_fail_closed() nd_fail(ND_ERR_CLOSED, "an array was closed while it was being used")
