#include "launch/rank/start.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "comm/courier.h"
#include "executor/affinity.h"
#include "launch/job/environment.h"
#include "launch/job/keeper.h"
#include "launch/job/room.h"
#include "launch/rank/meet.h"

/* How long ranks may take to finish once their controller has ended; and to start, if it has
 * succeeded without them. */
enum { GRACE_SECONDS = 3, START_SECONDS = 120 };

/* Rank 0's watch over the controller that it started. */
typedef struct vigil {
    plait_keeper keeper;
    int status;
    pthread_t thread;
    atomic_bool has_joined;
    sem_t ended;    /* the controller has */
    sem_t finished; /* and so has this rank */
} vigil;

static int report(const plait_error *error) {
    (void)fprintf(stderr, "plait: %s\n", error->message);
    return EXIT_FAILURE;
}

/* This gives way to the user's variables, and to mpirun's flags, which arrive as variables. The
 * controller cannot set it, since mpirun would pass it on to hosts that it does not suit. */
static void set_defaults(void) {
    /* Looking for a fast network takes longer than all the rest of the start. */
    if (plait_environment_is_one_host())
        setenv("OMPI_MCA_pml", "ob1", 0);
}

static plait_status work_for(const char *home, const plait_meeting *meeting, plait_error *error) {
    PLAIT_TRY(plait_room_choose(meeting->folder, error));
    set_defaults();
    plait_world world;
    PLAIT_TRY(plait_world_join(&world, meeting->folder != NULL, error));
    if (world.rank == 0 && !meeting->folder)
        return plait_fail(error, PLAIT_INVALID,
                          "no rank is on the controller's host, %s: add it to the hosts", home);
    PLAIT_TRY(plait_rank_meet(&world, meeting, error));
    return plait_world_leave(&world, error);
}

static int report_as(int32_t rank, plait_error *error) {
    struct utsname system;
    uname(&system);
    plait_error_wrap(error, "rank %d on %s", rank, system.nodename);
    return report(error);
}

int plait_rank_main(const char *home) {
    struct utsname system;
    uname(&system);
    int32_t rank = plait_environment_rank();
    plait_beacon beacon;
    plait_beacon_start(&beacon, rank, system.nodename);
    /* Some launchers carry the variable to other hosts. */
    const char *folder = strcmp(home, system.nodename) == 0 ? getenv(PLAIT_FOLDER_VARIABLE) : NULL;
    plait_error error;
    plait_status status = work_for(home, &(plait_meeting){folder, &beacon, GRACE_SECONDS}, &error);
    plait_beacon_stop(&beacon);
    return status == PLAIT_OK ? EXIT_SUCCESS : report_as(rank, &error);
}

/* The launcher ends its own ranks, and shows its user all that they print. */
static plait_status serve(plait_world *world, const char *folder, plait_error *error) {
    return plait_rank_meet(world, &(plait_meeting){folder, &(plait_beacon){0}, 0}, error);
}

static plait_status follow(plait_error *error) {
    plait_world world;
    PLAIT_TRY(plait_world_join(&world, false, error));
    PLAIT_TRY(serve(&world, NULL, error));
    /* A script may go on long after it has stopped its ranks. */
    PLAIT_TRY(plait_courier_await_all(error));
    return plait_world_leave(&world, error);
}

/* The controller gets the launcher's own CPUs, and not the one core that rank 0 may be bound to. */
static plait_status start_controller(plait_arena *arena, int32_t rank_count, char **argv,
                                     const char **folder, plait_keeper *keeper,
                                     plait_error *error) {
    char *executable = PLAIT_NEW(arena, char, PATH_MAX);
    if (realpath("/proc/self/exe", executable))
        argv[0] = executable;
    PLAIT_TRY(plait_keeper_make_folder(arena, rank_count, folder, error));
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
    deadline.tv_sec += watch->status || watch->has_joined ? GRACE_SECONDS : START_SECONDS;
    if (TEMP_FAILURE_RETRY(sem_timedwait(&watch->finished, &deadline)) != 0)
        _exit(watch->status ? watch->status : EXIT_FAILURE);
    return NULL;
}

static plait_status start_vigil(vigil *watch, plait_error *error) {
    sem_init(&watch->ended, 0, 0);
    sem_init(&watch->finished, 0, 0);
    int cause = pthread_create(&watch->thread, NULL, keep_vigil, watch);
    if (cause != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot start a thread: %s", strerror(cause));
    return PLAIT_OK;
}

static plait_status serve_controller(plait_world *world, const char *folder, vigil *watch,
                                     plait_error *error) {
    watch->has_joined = true;
    PLAIT_TRY(serve(world, folder, error));
    (void)TEMP_FAILURE_RETRY(sem_wait(&watch->ended));
    /* Open MPI 4 answers an exit status with two notices and a pause, but a quiet abort with
     * neither. Under srun, an abort would hide the status. */
    if (watch->status != EXIT_SUCCESS && getenv("OMPI_COMM_WORLD_SIZE"))
        plait_world_abort(watch->status);
    PLAIT_TRY(plait_courier_await_all(error));
    sem_post(&watch->finished);
    pthread_join(watch->thread, NULL);
    return PLAIT_OK;
}

/* After a failure the process ends, and so the keeper ends the controller. */
static plait_status lead(plait_arena *arena, int32_t rank_count, char **argv, vigil *watch,
                         plait_error *error) {
    const char *folder;
    PLAIT_TRY(start_controller(arena, rank_count, argv, &folder, &watch->keeper, error));
    setenv("OMPI_MCA_orte_execute_quiet", "1", 0);
    PLAIT_TRY(start_vigil(watch, error));
    plait_world world;
    PLAIT_TRY(plait_world_join(&world, true, error));
    if (world.size != rank_count)
        return plait_fail(error, PLAIT_SYSTEM,
                          "the launcher started %d ranks, but MPI sees %d: it is not this MPI's",
                          rank_count, world.size);
    if (serve_controller(&world, folder, watch, error) != PLAIT_OK)
        plait_world_abort(report(error));
    return plait_world_leave(&world, error);
}

int plait_rank_main_launched(int32_t rank, int32_t rank_count, char **argv) {
    plait_arena *arena = plait_arena_create();
    plait_error error;
    vigil watch = {0};
    plait_status status = plait_room_choose(NULL, &error);
    if (status == PLAIT_OK)
        status = rank == 0 ? lead(arena, rank_count, argv, &watch, &error) : follow(&error);
    plait_arena_destroy(arena);
    /* Not a return, since the vigil may still be using this frame. */
    if (status != PLAIT_OK)
        exit(report_as(rank, &error));
    return watch.status;
}
