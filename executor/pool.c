#include "executor/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "executor/affinity.h"
#include "executor/clock.h"
#include "executor/pages.h"

enum {
    /* Two cache lines, because CPUs fetch them in pairs. */
    APART_BYTES = 128,
    SPINS_BETWEEN_CLOCKS = 64,
    /* Long enough for uneven shares to finish. A thread that is later has probably lost its core.
     */
    BARRIER_SPIN_NS = 100 * 1000,
    /* Long enough to bridge the Python between two calls, since a wake-up takes tens of µs. */
    IDLE_SPIN_NS = 300 * 1000,
};

typedef struct member {
    /* How many rounds of barriers this thread has reached. Only it writes here. */
    alignas(APART_BYTES) _Atomic uint32_t progress;
    alignas(APART_BYTES) plait_pool *pool;
    pthread_t handle;
    int32_t seat; /* which of the placement's CPUs is this thread's */
} member;

/* All that a fork makes void. It reads as zeros in the child, which is a team not yet started. */
typedef struct team {
    alignas(APART_BYTES) _Atomic uint32_t posted; /* counts tasks; workers sleep on it */
    plait_task *task;                             /* NULL tells the workers to end */
    void *context;
    alignas(APART_BYTES) _Atomic int32_t sleepers;
    int32_t workers;
    member members[];
} team;

struct plait_pool {
    const plait_placement *placement;
    const plait_openmp *openmp; /* may be NULL */
    team *team;
    size_t team_bytes;
    int64_t asked_ns; /* when a brief task last found the workers asleep */
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Right across wrap-around. */
static bool has_reached(const _Atomic uint32_t *counter, uint32_t goal) {
    return (int32_t)(atomic_load_explicit(counter, memory_order_acquire) - goal) >= 0;
}

/* Whether the counter reached the goal within about `patience_ns`. */
static bool spin(const plait_pool *pool, const _Atomic uint32_t *counter, uint32_t goal,
                 int64_t patience_ns) {
    if (pool->placement->oversubscribed)
        return has_reached(counter, goal);
    for (int64_t deadline = 0;;) {
        for (int i = 0; i < SPINS_BETWEEN_CLOCKS; i++) {
            if (has_reached(counter, goal))
                return true;
            relax();
        }
        int64_t now = plait_clock_ns();
        if (!deadline)
            deadline = now + patience_ns;
        else if (now > deadline)
            return false;
    }
}

/* The system moves an unpinned caller as it likes. If that is to a pinned worker's core, the
 * worker takes the core that the caller has left. */
static void make_way_for_caller(const plait_pool *pool) {
    const plait_placement *placement = pool->placement;
    member *members = pool->team->members;
    plait_thread_return(placement, members[0].seat);
    int32_t seat = plait_thread_find_seat(placement);
    if (placement->range || seat < 0 || seat == members[0].seat)
        return;
    member *displaced = members;
    while (displaced->seat != seat)
        displaced++;
    displaced->seat = members[0].seat;
    members[0].seat = seat;
    plait_thread_seat(displaced->handle, placement, displaced->seat);
}

/* A dissemination barrier: two threads exchange one cache line, and n take log2(n) rounds. */
void plait_pool_barrier(plait_pool *pool, int32_t thread) {
    int32_t threads = pool->placement->threads;
    member *members = pool->team->members;
    uint32_t progress = atomic_load_explicit(&members[thread].progress, memory_order_relaxed);
    for (int32_t distance = 1; distance < threads; distance *= 2) {
        atomic_store_explicit(&members[thread].progress, ++progress, memory_order_release);
        const member *peer = &members[thread - distance + (thread < distance ? threads : 0)];
        if (spin(pool, &peer->progress, progress, BARRIER_SPIN_NS))
            continue;
        if (thread == 0 && pool->team->workers + 1 == threads)
            make_way_for_caller(pool);
        while (!has_reached(&peer->progress, progress))
            sched_yield();
    }
}

static void await_task(const plait_pool *pool, uint32_t number) {
    team *shared = pool->team;
    if (spin(pool, &shared->posted, number, IDLE_SPIN_NS))
        return;
    atomic_fetch_add(&shared->sleepers, 1);
    while (atomic_load(&shared->posted) != number)
        syscall(SYS_futex, &shared->posted, FUTEX_WAIT_PRIVATE, number - 1, NULL, NULL, 0);
    atomic_fetch_sub(&shared->sleepers, 1);
}

static void post_task(team *shared, plait_task *task, void *context) {
    shared->task = task;
    shared->context = context;
    atomic_fetch_add(&shared->posted, 1);
    if (atomic_load(&shared->sleepers) > 0)
        syscall(SYS_futex, &shared->posted, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *work(void *argument) {
    const member *self = argument;
    plait_pool *pool = self->pool;
    const team *shared = pool->team;
    int32_t thread = (int32_t)(self - shared->members);
    for (uint32_t number = 1;; number++) {
        await_task(pool, number);
        if (!shared->task)
            return NULL;
        shared->task(shared->context, thread);
        plait_pool_barrier(pool, thread);
    }
}

/* Returns 0 or the cause of the failure. */
static int start_worker(plait_pool *pool, int32_t thread) {
    member *worker = &pool->team->members[thread];
    worker->pool = pool;
    worker->seat = thread;
    /* Signals are for the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&worker->handle, NULL, work, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause)
        return cause;
    plait_thread_seat(worker->handle, pool->placement, thread);
    (void)pthread_setname_np(worker->handle, "plait-worker");
    return 0;
}

bool plait_pool_declines(plait_pool *pool) {
    if (atomic_load_explicit(&pool->team->sleepers, memory_order_relaxed) == 0)
        return false;
    int64_t before_ns = pool->asked_ns;
    pool->asked_ns = plait_clock_ns();
    return pool->asked_ns - before_ns > IDLE_SPIN_NS;
}

void plait_pool_prefer(plait_pool *pool, const plait_openmp *openmp) {
    pool->openmp = openmp;
}

typedef struct loan {
    const plait_placement *placement;
    plait_task *task;
    void *context;
} loan;

static void work_borrowed(void *context, int32_t thread) {
    const loan *lent = context;
    plait_thread_return(lent->placement, thread);
    lent->task(lent->context, thread);
}

plait_status plait_pool_run(plait_pool *pool, plait_task *task, void *context, plait_error *error) {
    if (pool->openmp && plait_openmp_run(pool->openmp, pool->placement->threads, work_borrowed,
                                         &(loan){pool->placement, task, context}))
        return PLAIT_OK;
    team *shared = pool->team;
    for (; shared->workers + 1 < pool->placement->threads; shared->workers++) {
        int cause = start_worker(pool, shared->workers + 1);
        if (cause)
            return plait_fail(error, PLAIT_SYSTEM, "cannot start %d threads: %s",
                              pool->placement->threads, strerror(cause));
    }
    make_way_for_caller(pool);
    post_task(shared, task, context);
    task(context, 0);
    plait_pool_barrier(pool, 0);
    return PLAIT_OK;
}

plait_pool *plait_pool_create(plait_arena *arena, const plait_placement *placement) {
    plait_pool *pool = PLAIT_NEW(arena, plait_pool, 1);
    pool->placement = placement;
    pool->team_bytes = sizeof(team) + (size_t)placement->threads * sizeof(member);
    pool->team = plait_pages_map_unforked(pool->team_bytes);
    return pool->team ? pool : NULL;
}

void plait_pool_destroy(plait_pool *pool) {
    if (!pool)
        return;
    post_task(pool->team, NULL, NULL);
    for (int32_t thread = 1; thread <= pool->team->workers; thread++)
        pthread_join(pool->team->members[thread].handle, NULL);
    plait_pages_unmap(pool->team, pool->team_bytes);
}
