/* The environment variables by which a process learns its part in a job. */
#ifndef PLAIT_LAUNCH_ENVIRONMENT_H
#define PLAIT_LAUNCH_ENVIRONMENT_H

#include <stdbool.h>

#include "graph/base/arena.h"

/* A keeper sets the first two for its child: the job's folder, and its own process id. Rank 0
 * sets the third for a controller: how many ranks the user's launcher started. */
#define PLAIT_FOLDER_VARIABLE "PLAIT_INTERNAL_FOLDER"
#define PLAIT_KEEPER_VARIABLE "PLAIT_INTERNAL_KEEPER"
#define PLAIT_RANKS_VARIABLE "PLAIT_INTERNAL_RANKS"

/* Whether the user's launcher started this process as one of several, and as which. */
bool plait_environment_is_rank(int32_t *rank, int32_t *rank_count);

/* The launcher's number for this process, whoever ran that launcher. */
int32_t plait_environment_rank(void);

/* Whether mpirun has said that all of its ranks are on this host. */
bool plait_environment_is_one_host(void);

/* How many ranks are waiting for this very process to control them, or 0. */
int32_t plait_environment_waiting_ranks(void);

/* The environment for a keeper: this process's own, less its part in any job. `defaults` are
 * "NAME=value" and end with NULL; they are added where the name has no value. */
char **plait_environment_for_keeper(plait_arena *arena, const char *const *defaults);

#endif
