#include "launch/rank/start.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "executor/affinity.h"
#include "launch/job/environment.h"
#include "launch/job/keeper.h"
#include "launch/rank/serve.h"

/* How long ranks may take to finish once their controller has ended. */
enum { GRACE_SECONDS = 3, TICK_MS = 10 };

/* Rank 0's watch over the controller that it started. */
typedef struct vigil {
    plait_keeper keeper;
    int status;
    sem_t ended;    /* the controller has */
    sem_t finished; /* and so has this rank */
} vigil;

static int report(const plait_error *error) {
    (void)fprintf(stderr, "plait: %s\n", error->message);
    return EXIT_FAILURE;
}

/* Every rank learns `folder`, which has PATH_MAX bytes, from rank 0. If that rank fails, the others
 * wait here for the launcher to end them. */
static plait_status serve(plait_world *world, char *folder, plait_error *error) {
    if (world->rank == 0 && world->local_size < world->size)
        return plait_fail(error, PLAIT_UNSUPPORTED,
                          "only %d of the %d ranks are on this host, and Plait needs all on one",
                          world->local_size, world->size);
    PLAIT_TRY(plait_world_broadcast(world, folder, PATH_MAX, 0, error));
    return plait_rank_serve(world, folder, error);
}

int plait_rank_main(void) {
    const char *given = getenv(PLAIT_FOLDER_VARIABLE);
    char folder[PATH_MAX] = "";
    (void)snprintf(folder, sizeof folder, "%s", given ? given : "");
    plait_world world;
    plait_error error;
    if (plait_world_join(&world, true, &error) != PLAIT_OK ||
        serve(&world, folder, &error) != PLAIT_OK || plait_world_leave(&world, &error) != PLAIT_OK)
        return report(&error);
    return EXIT_SUCCESS;
}

/* Rank 0 comes here only if the controller has succeeded, so no rank is leaving when it aborts. */
static plait_status leave_together(plait_world *world, plait_error *error) {
    char signal = 0;
    PLAIT_TRY(plait_world_broadcast(world, &signal, sizeof signal, 0, error));
    return plait_world_leave(world, error);
}

static plait_status follow(plait_error *error) {
    char folder[PATH_MAX];
    plait_world world;
    PLAIT_TRY(plait_world_join(&world, true, error));
    PLAIT_TRY(serve(&world, folder, error));
    /* A script may go on long after it has stopped its ranks, and MPI would spin. */
    while (access(folder, F_OK) == 0)
        poll(NULL, 0, TICK_MS);
    return leave_together(&world, error);
}

/* The controller gets the launcher's own CPUs, and not the one core that rank 0 may be bound to. */
static plait_status start_controller(plait_arena *arena, int32_t rank_count, char **argv,
                                     const char **folder, plait_keeper *keeper,
                                     plait_error *error) {
    char *executable = PLAIT_NEW(arena, char, PATH_MAX);
    if (realpath("/proc/self/exe", executable))
        argv[0] = executable;
    PLAIT_TRY(plait_keeper_make_folder(arena, folder, error));
    const char *defaults[] = {plait_arena_printf(arena, PLAIT_RANKS_VARIABLE "=%d", rank_count),
                              NULL};
    plait_keeper_request request = {argv[0], *folder, (const char *const *)argv, defaults, -1};
    plait_cpu_mask own;
    plait_cpu_mask wide;
    bool widened = sched_getaffinity(0, sizeof own, own) == 0 &&
                   sched_getaffinity(getppid(), sizeof wide, wide) == 0 &&
                   sched_setaffinity(0, sizeof wide, wide) == 0;
    plait_status status = plait_keeper_start(&request, keeper, error);
    if (widened)
        sched_setaffinity(0, sizeof own, own);
    return status;
}

/* If a rank is stuck, rank 0's abrupt exit has the launcher end the job. */
static void *keep_vigil(void *argument) {
    vigil *watch = argument;
    watch->status = plait_keeper_wait(&watch->keeper);
    sem_post(&watch->ended);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += GRACE_SECONDS;
    if (TEMP_FAILURE_RETRY(sem_timedwait(&watch->finished, &deadline)) != 0)
        _exit(watch->status ? watch->status : EXIT_FAILURE);
    return NULL;
}

static plait_status serve_controller(plait_world *world, char *folder, vigil *watch,
                                     plait_error *error) {
    sem_init(&watch->ended, 0, 0);
    sem_init(&watch->finished, 0, 0);
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, keep_vigil, watch);
    if (cause != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot start a thread: %s", strerror(cause));
    PLAIT_TRY(serve(world, folder, error));
    (void)TEMP_FAILURE_RETRY(sem_wait(&watch->ended));
    if (watch->status != EXIT_SUCCESS)
        plait_world_abort(watch->status);
    PLAIT_TRY(leave_together(world, error));
    sem_post(&watch->finished);
    pthread_join(thread, NULL);
    return PLAIT_OK;
}

/* After a failure the process ends, and so the keeper ends the controller. */
static plait_status lead(plait_arena *arena, int32_t rank_count, char **argv, plait_error *error) {
    vigil *watch = PLAIT_NEW(arena, vigil, 1);
    const char *made;
    PLAIT_TRY(start_controller(arena, rank_count, argv, &made, &watch->keeper, error));
    char folder[PATH_MAX] = "";
    (void)snprintf(folder, sizeof folder, "%s", made);
    /* Open MPI 4 answers an exit status with two notices and a pause, but a quiet abort with
     * neither. In Open MPI 5, only whoever runs mpirun can silence it. */
    setenv("OMPI_MCA_orte_execute_quiet", "1", 0);
    plait_world world;
    PLAIT_TRY(plait_world_join(&world, true, error));
    if (world.size != rank_count)
        return plait_fail(error, PLAIT_SYSTEM,
                          "the launcher started %d ranks, but MPI sees %d: it is not this MPI's",
                          rank_count, world.size);
    if (serve_controller(&world, folder, watch, error) != PLAIT_OK)
        plait_world_abort(report(error));
    return PLAIT_OK;
}

int plait_rank_main_launched(int32_t rank, int32_t rank_count, char **argv) {
    plait_arena *arena = plait_arena_create();
    plait_error error;
    plait_status status = rank == 0 ? lead(arena, rank_count, argv, &error) : follow(&error);
    plait_arena_destroy(arena);
    return status == PLAIT_OK ? EXIT_SUCCESS : report(&error);
}
