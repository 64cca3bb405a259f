/* What is inside an executor, for executor.c and executable.c. */
#ifndef PLAIT_EXECUTOR_STATE_H
#define PLAIT_EXECUTOR_STATE_H

#include <pthread.h>

#include "executor/executor.h"
#include "executor/objects.h"
#include "executor/residents.h"
#include "executor/steps.h"

struct plait_executor {
    plait_arena *arena;
    plait_placement placement;
    /* Guards all below, and the executables. A forked child finds it zeroed, and so unlocked. */
    pthread_mutex_t *lock;
    plait_pool *pool;
    plait_objects objects;
    plait_residents residents;
    char *workspace; /* the arena of whichever routine runs, and after it the threads' scratch */
    int64_t workspace_bytes;
    int64_t kernels_run;
    int64_t residents_made;
};

/* Makes the workspace hold an arena of `arena_bytes`, and gives `steps` the scratch that its
 * binding needs. The workspace may move, and its contents are lost. */
PLAIT_MUST_CHECK plait_status plait_workspace_reserve(plait_executor *executor, int64_t arena_bytes,
                                                      plait_steps *steps, plait_error *error);
void plait_workspace_release(plait_executor *executor);

#endif
