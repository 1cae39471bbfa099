/* The engine's part in the end of a workspace's cycle. */
#pragma once

#include "engine/engine.h"

/* Computes the visible results of this thread's pending work on the reserve's storage. Work that
 * piled up over several cycles would want other blocks than one cycle does. As nd_engine_sync,
 * it may run user code. */
nd_status nd_engine_end_cycle(const nd_reserve *reserve);
