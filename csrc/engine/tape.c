#include "engine/tape.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/host.h"
#include "engine/devices.h"

nd_tape *nd_tapes;
int64_t nd_orphaned_bytes;

static _Thread_local nd_tape *thread_tapes[ND_MAX_DEVICES];
static pthread_key_t thread_end;

static pthread_mutex_t idle_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t idle = PTHREAD_COND_INITIALIZER;
static int waiters;

static void give_up_tapes(void *tapes) {
    for (int i = 0; i < ND_MAX_DEVICES; i++)
        if (((nd_tape **)tapes)[i])
            ((nd_tape **)tapes)[i]->has_thread = false;
}

/* Only the forking thread lives on. A kernel that another was running may have written half of
 * its outputs, so running it again could give wrong values. */
static void reset_after_fork(void) {
    pthread_mutex_init(&idle_mutex, NULL);
    pthread_cond_init(&idle, NULL);
    waiters = 0;
    for (nd_tape *tape = nd_tapes; tape; tape = tape->next) {
        for (nd_op *op = tape->first; op && tape->running; op = op->next)
            if (op->out.storage->block)
                nd_storage_poison(op->out.storage, "another thread was computing them at a fork");
        tape->running = false;
        tape->has_thread = nd_tape_is_this_threads(tape);
    }
}

void nd_tapes_start(void) {
    pthread_key_create(&thread_end, give_up_tapes);
    pthread_atfork(NULL, NULL, reset_after_fork);
}

nd_status nd_tape_of_thread(nd_device *device, nd_tape **result) {
    nd_tape *tape = thread_tapes[device->number];
    if (!tape) {
        tape = nd_tapes;
        while (tape && (tape->device != device || tape->has_thread))
            tape = tape->next;
        if (!tape) {
            tape = calloc(1, sizeof *tape);
            if (!tape)
                return nd_fail_no_memory();
            tape->device = device;
            tape->next = nd_tapes;
            nd_tapes = tape;
        }
        tape->has_thread = true;
        thread_tapes[device->number] = tape;
        pthread_setspecific(thread_end, thread_tapes);
    }
    *result = tape;
    return ND_OK;
}

bool nd_tape_is_this_threads(const nd_tape *tape) {
    return thread_tapes[tape->device->number] == tape;
}

static void update_orphan(nd_storage *storage) {
    bool orphaned = storage->block && storage->handles == 0 && storage->pending_reads > 0;
    if (orphaned != storage->orphaned)
        nd_orphaned_bytes += orphaned ? storage->nbytes : -storage->nbytes;
    storage->orphaned = orphaned;
}

static void hold(nd_storage *storage, nd_tape *tape) {
    bool first = !storage->pending_reads && !storage->last_write;
    storage->tape = first || storage->tape == tape ? tape : NULL;
    nd_storage_retain(storage);
}

void nd_tape_append(nd_tape *tape, nd_op *op) {
    nd_storage *target = op->out.storage;
    for (int i = 0; i < op->arity; i++) {
        nd_storage *storage = op->in[i].storage;
        if (storage && storage != target) {
            hold(storage, tape);
            storage->pending_reads++;
        }
    }
    nd_storage_retain(target);
    target->tape = tape;
    op->next_write = NULL;
    op->previous_write = target->last_write;
    if (op->previous_write)
        op->previous_write->next_write = op;
    target->last_write = op;

    op->next = NULL;
    op->previous = tape->last;
    *(tape->last ? &tape->last->next : &tape->first) = op;
    tape->last = op;
    if (tape->count == 0)
        tape->largest_block = tape->passed_over = 0;
    for (int i = 0; i <= op->arity; i++) {
        const nd_storage *storage = i < op->arity ? op->in[i].storage : target;
        if (storage && storage->block)
            tape->largest_block = nd_max(tape->largest_block, storage->nbytes);
    }
    tape->count++;
    tape->generation++;
}

static void unlink_op(nd_tape *tape, nd_op *op) {
    *(op->previous ? &op->previous->next : &tape->first) = op->next;
    *(op->next ? &op->next->previous : &tape->last) = op->previous;
    if (op->previous_write)
        op->previous_write->next_write = op->next_write;
    *(op->next_write ? &op->next_write->previous_write : &op->out.storage->last_write) =
        op->previous_write;
    tape->count--;
    tape->generation++;
}

/* If nobody can see the storage any more, moves its pending writes to the list `dead`. */
static void gather_dead(nd_storage *storage, nd_op **dead) {
    while (storage->last_write && storage->handles == 0 && storage->pending_reads == 0) {
        nd_op *op = storage->last_write;
        unlink_op(storage->tape, op);
        op->next = *dead;
        *dead = op;
    }
}

static void release_storage(nd_op *op, nd_op **dead) {
    nd_storage *target = op->out.storage;
    for (int i = 0; i < op->arity; i++) {
        nd_storage *storage = op->in[i].storage;
        if (!storage || storage == target)
            continue;
        storage->pending_reads--;
        update_orphan(storage);
        if (dead)
            gather_dead(storage, dead);
        nd_storage_release(storage);
    }
    update_orphan(target);
    nd_storage_release(target);
}

void nd_tape_remove(nd_tape *tape, nd_op *op) {
    unlink_op(tape, op);
    release_storage(op, NULL);
}

void nd_tape_drop(nd_tape *tape, nd_op *op) {
    nd_tape_remove(tape, op);
    nd_op_free(op);
}

void nd_tape_abandon(nd_storage *storage) {
    update_orphan(storage);
    if (!storage->last_write)
        return;
    if (storage->tape->running) {
        storage->tape->has_dead_work = true;
        return;
    }
    nd_op *dead = NULL;
    gather_dead(storage, &dead);
    while (dead) {
        nd_op *op = dead;
        dead = op->next;
        release_storage(op, &dead);
        nd_op_free(op);
    }
}

static bool reads(const nd_tape *tape, const nd_storage *storage) {
    for (const nd_op *op = tape->first; op; op = op->next)
        if (nd_op_reads(op, storage))
            return true;
    return false;
}

nd_tape *nd_tape_touching(const nd_storage *storage, bool or_reads, const nd_tape *except) {
    if (!storage->last_write && !(or_reads && storage->pending_reads))
        return NULL;
    if (storage->tape)
        return storage->tape == except ? NULL : storage->tape;
    for (nd_tape *tape = nd_tapes; tape; tape = tape->next)
        if (tape != except && reads(tape, storage))
            return tape;
    return NULL;
}

void nd_tape_wait(nd_tape *tape) {
    while (tape->running) {
        waiters++;
        void *token = nd_host.unlock();
        pthread_mutex_lock(&idle_mutex);
        while (tape->running)
            pthread_cond_wait(&idle, &idle_mutex);
        pthread_mutex_unlock(&idle_mutex);
        nd_host.lock(token);
        waiters--;
    }
}

void nd_tape_begin_run(nd_tape *tape) {
    atomic_store_explicit(&tape->running, true, memory_order_relaxed);
    tape->generation++;
}

void nd_tape_end_run(nd_tape *tape) {
    atomic_store_explicit(&tape->running, false, memory_order_relaxed);
    if (waiters == 0)
        return;
    pthread_mutex_lock(&idle_mutex);
    pthread_cond_broadcast(&idle);
    pthread_mutex_unlock(&idle_mutex);
}
