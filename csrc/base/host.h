/* What the core asks of the language that embeds it. csrc/python fills in `nd_host` at import.
 *
 * The host lock (Python's GIL) guards all bookkeeping: pools, storage, scopes and tapes. Every
 * function of the core is entered with it held. Long work gives it up between `unlock` and `lock`,
 * and touches no bookkeeping meanwhile. Nothing waits for a mutex of its own, other than one that
 * is only ever held briefly, without giving the host lock up first. */
#pragma once

#include "base/status.h"
#include "base/util.h"

/* An inner loop of a NumPy ufunc. Needs no host lock. */
typedef struct {
    void (*run)(char **operands, const intptr_t *sizes, const intptr_t *strides, void *data);
    void *data;
} nd_host_loop;

typedef struct {
    void *(*unlock)(void);
    void (*lock)(void *token);

    /* Runs signal handlers, which are arbitrary user code. ND_ERR_HOST if one raised. */
    nd_status (*check_interrupt)(void);

    /* Applies the user's fallback policy to `what`; may run user code. */
    nd_status (*permit_fallback)(const char *what, const char *device);

    /* Whether nothing but ndres can reach the memory of `owner` any more. Runs no user code. */
    bool (*owner_is_private)(void *owner);

    /* Drops a reference to the owner of foreign memory; may run user code. */
    void (*release_owner)(void *owner);

    /* Finds the loop of the ufunc `name` whose operands all have `dtype`, an nd_dtype. */
    bool (*find_loop)(const char *name, int dtype, nd_host_loop *loop);
} nd_host_hooks;

extern nd_host_hooks nd_host;
