/* What is inside a job, for job.c and start.c. */
#ifndef PLAIT_LAUNCH_JOB_STATE_H
#define PLAIT_LAUNCH_JOB_STATE_H

#include "comm/network.h"
#include "launch/job/job.h"
#include "launch/job/mpirun.h"

/* What an event is about, if not a rank's connection. */
enum { PLAIT_AT_DOOR = -1, PLAIT_AT_KEEPER = -2 };

typedef struct plait_member {
    int connection; /* to the door or over the network; -1 until it has come */
    int64_t quiet_ms;
    bool answered;
    plait_rank_stats identity;
} plait_member;

struct plait_job {
    plait_arena *arena;
    plait_job_request request;
    int32_t rank_count;
    int32_t local_count; /* the first ranks, which are on this host */
    bool lost;
    plait_mpirun mpirun; /* without a keeper under the user's launcher */
    plait_board board;
    plait_channel *channel;
    int door;
    /* Epoll lists events in the order that they came. mpirun kills every rank once one has died,
     * and this is how the first is known afterwards. */
    int events;
    plait_member *members;
    plait_machine_rank *executors;

    /* Of the exchange that is under way. */
    plait_message *answers;
    plait_arena *mail;  /* holds the answers */
    int64_t counted_ms; /* the clock when time was last counted */
    int64_t interrupted_ms;
};

PLAIT_MUST_CHECK plait_status plait_job_watch(const plait_job *job, int descriptor, int32_t about,
                                              plait_error *error);

/* Forgets the answers so far. Nobody listens between exchanges, so silence counts from here. */
void plait_job_begin_exchange(plait_job *job);

/* Takes in messages and events, after waiting briefly for one. */
PLAIT_MUST_CHECK plait_status plait_job_take_news(plait_job *job, plait_error *error);

/* The time since it last gave any, or 0 until a heartbeat is due. Time during which this process
 * was stopped or starved mostly does not count, since it could not have heard anything. */
int64_t plait_job_count_time(plait_job *job);

/* After a failure that may only be the first sign of a death, fails with that if it follows. */
PLAIT_MUST_CHECK plait_status plait_job_find_deeper_cause(plait_job *job, plait_error *error);

/* Marks the job as lost, and fails with "rank 1 on node " and the words. */
plait_status plait_job_lose_rank(plait_job *job, int32_t rank, plait_error *error,
                                 const char *format, ...) PLAIT_PRINTF(4, 5);

#endif
