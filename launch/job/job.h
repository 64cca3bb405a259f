/* The controller's hold on a set of running ranks. A job belongs to one thread at a time.
 *
 * No call waits for a rank that has died or fallen silent: it fails with PLAIT_RANK, names the
 * rank, and leaves the job lost. A lost job can only be destroyed or abandoned. An interrupt loses
 * the job only if the ranks are slow to heed it. */
#ifndef PLAIT_LAUNCH_JOB_H
#define PLAIT_LAUNCH_JOB_H

#include "comm/message.h"
#include "executor/halt.h"
#include "graph/machine.h"
#include "launch/job/board.h"
#include "launch/job/keeper.h"
#include "plait.h"

typedef struct plait_job plait_job;

typedef struct plait_job_request {
    int32_t rank_count;
    int32_t threads;             /* for each rank; 0 for one on each of its cores */
    const char *executable;      /* the `plait` command */
    const char *const *launcher; /* mpirun and its flags; NULL to take the ranks that are waiting */
    int32_t timeout_ms;          /* for a rank's silence */
    const atomic_bool *interrupted;
} plait_job_request;

PLAIT_MUST_CHECK plait_status plait_job_create(const plait_job_request *request, plait_job **job,
                                               plait_error *error);
/* Returns once the ranks that it started are gone. */
void plait_job_destroy(plait_job *job);
/* Destroys a lost job without waiting, which takes seconds if a host is cut off. Its ranks are gone
 * once the keeper has been waited for. */
plait_keeper plait_job_abandon(plait_job *job);

bool plait_job_is_lost(const plait_job *job);
plait_board *plait_job_board(plait_job *job);
/* So many ranks, which are the first, are on this host and share the board. */
int32_t plait_job_local_count(const plait_job *job);
const plait_machine_rank *plait_job_executors(const plait_job *job);
/* The result points into the job. */
plait_rank_stats plait_job_report(const plait_job *job, int32_t rank);

/* Sends each rank its message, and waits for all of them to answer. `answers` has one for each
 * rank, valid until the next call. The first error among them is returned. */
PLAIT_MUST_CHECK plait_status plait_job_ask(plait_job *job, const plait_message *messages,
                                            const plait_message **answers, plait_error *error);
/* The same with one message for all, whose answers say nothing more. */
PLAIT_MUST_CHECK plait_status plait_job_tell(plait_job *job, const plait_message *message,
                                             plait_error *error);

/* Has every rank run a plan on what the board holds, by the route in its slot. */
PLAIT_MUST_CHECK plait_status plait_job_run(plait_job *job, int64_t plan, int64_t epoch,
                                            plait_error *error);

#endif
