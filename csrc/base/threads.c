/* One caller at a time owns the pool. Its tasks are dealt out in equal runs, so that a worker meets
 * the same memory in successive jobs, and a worker that finishes takes from the others' runs.
 *
 * The caller never waits for a thread to wake. A worker enters the job by raising `inside` and then
 * finding it open; the caller closes it and then waits for `inside` to fall. Only in between does a
 * worker read the job. */
#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Waking a thread takes tens of microseconds, so it stays up for the next kernel of a program. */
#define SPIN_NANOSECONDS 200000
#define PAUSES_PER_YIELD 64

typedef struct {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
    _Alignas(64) atomic_bool invited, asleep;
    sem_t alarm;
} seat;

static struct {
    atomic_bool owned;
    int started; /* seats 1 to `started` have threads */
    _Alignas(64) atomic_bool open;
    atomic_int inside;
    int workers;
    nd_task *task;
    void *context;
    seat seats[ND_MAX_THREADS];
} pool;

static int thread_count;
static _Thread_local int own_limit = ND_MAX_THREADS;

/* The child of a fork has none of the threads. */
static void forget_threads(void) {
    memset(&pool, 0, sizeof pool);
}

static void configure(void) {
    const char *setting = getenv("NDRES_NUM_THREADS");
    long count = setting ? strtol(setting, NULL, 10) : 0;
    cpu_set_t allowed;
    if (count < 1)
        count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
    bool fork_safe = pthread_atfork(NULL, NULL, forget_threads) == 0;
    thread_count = fork_safe ? (int)nd_max(1, nd_min(count, ND_MAX_THREADS)) : 1;
}

int nd_threads_count(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure);
    return thread_count;
}

void nd_threads_limit(int count) {
    own_limit = count;
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

/* One turn of a wait. Yields now and then, since what is awaited may need this processor. */
static void relax(unsigned turn) {
    if (turn % PAUSES_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Invitations spread as a tree, so that the caller pays for only two. */
static void invite_after(int worker) {
    for (int guest = 2 * worker + 1; guest <= 2 * worker + 2 && guest < pool.workers; guest++) {
        seat *other = &pool.seats[guest];
        other->invited = true;
        if (atomic_exchange(&other->asleep, false))
            sem_post(&other->alarm);
    }
}

static void await_invitation(seat *own) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned turn = 1; !own->invited; turn++) {
        relax(turn);
        if (turn % PAUSES_PER_YIELD != 0 || nanoseconds() < deadline)
            continue;
        own->asleep = true;
        /* Whoever lowers `asleep` for this thread also posts, and that post must be consumed. */
        if (!own->invited || !atomic_exchange(&own->asleep, false))
            while (sem_wait(&own->alarm) != 0)
                continue;
    }
    own->invited = false;
}

static void take_part(int worker) {
    invite_after(worker);
    for (int i = 0; i < pool.workers; i++) {
        seat *run = &pool.seats[(worker + i) % pool.workers];
        while (run->next < run->end) {
            int64_t task = run->next++;
            if (task < run->end)
                pool.task(pool.context, worker, task);
        }
    }
}

static void *serve(void *argument) {
    seat *own = argument;
    int worker = (int)(own - pool.seats);
    for (;;) {
        await_invitation(own);
        pool.inside++;
        if (pool.open && worker < pool.workers)
            take_part(worker);
        pool.inside--;
    }
    return NULL;
}

/* Threads inherit a full signal mask, which leaves signals to the program's own threads. */
static void start_threads(int workers) {
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    for (; pool.started + 1 < workers; pool.started++) {
        seat *next = &pool.seats[pool.started + 1];
        pthread_t thread;
        if (sem_init(&next->alarm, 0, 0) != 0 || pthread_create(&thread, NULL, serve, next) != 0)
            break;
        pthread_setname_np(thread, "ndres");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

void nd_threads_share(int workers, int64_t count, nd_task *task, void *context) {
    workers = (int)nd_min(nd_min(workers, own_limit), count);
    if (workers < 2 || atomic_exchange(&pool.owned, true)) {
        for (int64_t i = 0; i < count; i++)
            task(context, 0, i);
        return;
    }
    if (pool.started + 1 < workers)
        start_threads(workers);
    pool.workers = (int)nd_min(workers, pool.started + 1);
    pool.task = task;
    pool.context = context;
    for (int i = 0; i < pool.workers; i++) {
        pool.seats[i].next = count * i / pool.workers;
        pool.seats[i].end = count * (i + 1) / pool.workers;
    }
    pool.open = true;
    take_part(0);
    pool.open = false;
    for (unsigned turn = 1; pool.inside > 0; turn++)
        relax(turn);
    pool.owned = false;
}
