#include "launch/rank/start.h"

#include <errno.h>
#include <limits.h>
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
enum { GRACE_SECONDS = 3 };

/* Rank 0's watch over the controller that it started. */
typedef struct vigil {
    plait_keeper keeper;
    pthread_t thread;
    sem_t finished;
    int status;
} vigil;

static int report(const plait_error *error) {
    (void)fprintf(stderr, "plait: %s\n", error->message);
    return EXIT_FAILURE;
}

/* Every rank learns the folder from rank 0. Only rank 0 reports what all of them find. */
static plait_status serve_and_leave(plait_world *world, const char *folder, plait_error *error) {
    if (world->local_size == world->size) {
        char shared[PATH_MAX];
        (void)snprintf(shared, sizeof shared, "%s", folder ? folder : "");
        PLAIT_TRY(plait_world_broadcast(world, shared, sizeof shared, 0, error));
        PLAIT_TRY(plait_rank_serve(world, shared, error));
    }
    PLAIT_TRY(plait_world_leave(world, error));
    if (world->local_size < world->size && world->rank == 0)
        return plait_fail(error, PLAIT_UNSUPPORTED,
                          "only %d of the %d ranks are on this host, and Plait needs all on one",
                          world->local_size, world->size);
    return PLAIT_OK;
}

int plait_rank_main(void) {
    plait_world world;
    plait_error error;
    if (plait_world_join(&world, &error) != PLAIT_OK ||
        serve_and_leave(&world, getenv(PLAIT_FOLDER_VARIABLE), &error) != PLAIT_OK)
        return report(&error);
    return EXIT_SUCCESS;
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
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += GRACE_SECONDS;
    if (TEMP_FAILURE_RETRY(sem_timedwait(&watch->finished, &deadline)) != 0)
        _exit(watch->status ? watch->status : EXIT_FAILURE);
    return NULL;
}

/* After a failure the process ends, and with it the keeper's leash. */
static plait_status lead(plait_arena *arena, int32_t rank_count, char **argv, vigil *watch,
                         plait_error *error) {
    const char *folder;
    PLAIT_TRY(start_controller(arena, rank_count, argv, &folder, &watch->keeper, error));
    plait_world world;
    PLAIT_TRY(plait_world_join(&world, error));
    if (world.size != rank_count)
        return plait_fail(error, PLAIT_SYSTEM,
                          "the launcher started %d ranks, but MPI sees %d: it is not this MPI's",
                          rank_count, world.size);
    sem_init(&watch->finished, 0, 0);
    int cause = pthread_create(&watch->thread, NULL, keep_vigil, watch);
    if (cause != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot start a thread: %s", strerror(cause));
    PLAIT_TRY(serve_and_leave(&world, folder, error));
    sem_post(&watch->finished);
    pthread_join(watch->thread, NULL);
    return PLAIT_OK;
}

int plait_rank_main_launched(int32_t rank, int32_t rank_count, char **argv) {
    if (rank != 0)
        return plait_rank_main();
    plait_arena *arena = plait_arena_create();
    vigil *watch = PLAIT_NEW(arena, vigil, 1);
    plait_error error;
    if (lead(arena, rank_count, argv, watch, &error) != PLAIT_OK)
        _exit(report(&error));
    int status = watch->status;
    plait_arena_destroy(arena);
    return status;
}
