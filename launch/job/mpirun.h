/* Starting ranks with Open MPI's mpirun, under a keeper. */
#ifndef PLAIT_LAUNCH_MPIRUN_H
#define PLAIT_LAUNCH_MPIRUN_H

#include "launch/job/keeper.h"
#include "launch/job/log.h"

#define PLAIT_RANK_COMMAND "internal-rank"

typedef struct plait_mpirun {
    const char *folder;
    plait_keeper keeper;
    plait_log log;
} plait_mpirun;

/* `launcher` is mpirun and the user's flags for it, and ends with NULL. The folder's path and the
 * log live in `arena`. */
PLAIT_MUST_CHECK plait_status plait_mpirun_start(plait_arena *arena, const char *const *launcher,
                                                 const char *executable, int32_t rank_count,
                                                 plait_mpirun *mpirun, plait_error *error);

/* Whether it ends by itself within `patience_ms`. */
bool plait_mpirun_await(const plait_mpirun *mpirun, int32_t patience_ms);

/* Has it ended, and closes the log. The keeper remains to be waited for. */
void plait_mpirun_dismiss(const plait_mpirun *mpirun);

#endif
