/* Starting ranks on this host with Open MPI's mpirun, under a keeper. */
#ifndef PLAIT_LAUNCH_MPIRUN_H
#define PLAIT_LAUNCH_MPIRUN_H

#include "launch/job/keeper.h"

#define PLAIT_RANK_COMMAND "internal-rank"

typedef struct plait_mpirun {
    const char *folder;
    plait_keeper keeper;
    int log; /* all that mpirun and the ranks print */
} plait_mpirun;

/* `launcher` is mpirun and the user's flags for it, and ends with NULL. The folder's path lives in
 * `arena`. */
PLAIT_MUST_CHECK plait_status plait_mpirun_start(plait_arena *arena, const char *const *launcher,
                                                 const char *executable, int32_t rank_count,
                                                 plait_mpirun *mpirun, plait_error *error);

/* The first thing that mpirun said, as one line in `arena`. */
const char *plait_mpirun_complaint(plait_arena *arena, const plait_mpirun *mpirun);

/* Gives mpirun `patience_ms` to end by itself, then ends it. Returns when no rank is left. */
void plait_mpirun_stop(plait_mpirun *mpirun, int32_t patience_ms);

#endif
