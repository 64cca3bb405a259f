/* A team of threads that lives as long as its executor. The caller is thread 0, and one
 * caller uses a pool at a time. Workers start with the first task, also in a forked child. */
#ifndef PLAIT_EXECUTOR_POOL_H
#define PLAIT_EXECUTOR_POOL_H

#include "executor/openmp.h"
#include "executor/placement.h"

typedef struct plait_pool plait_pool;

/* The placement is borrowed. NULL if there is no memory. */
plait_pool *plait_pool_create(plait_arena *arena, const plait_placement *placement);
void plait_pool_destroy(plait_pool *pool);

/* Has tasks run on these threads whenever they can, and not on workers. They are borrowed. */
void plait_pool_prefer(plait_pool *pool, const plait_openmp *openmp);

/* Has every thread call `task`, and returns when all have. If it fails, none has. */
PLAIT_MUST_CHECK plait_status plait_pool_run(plait_pool *pool, plait_task *task, void *context,
                                             plait_error *error);

/* Whether the caller should do a brief task alone: the workers are asleep, and tasks are not
 * coming often enough to keep them awake. */
bool plait_pool_declines(plait_pool *pool);

/* Inside a task: waits until every thread has come as far, and sees what they wrote. */
void plait_pool_barrier(plait_pool *pool, int32_t thread);

#endif
