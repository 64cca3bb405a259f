/* Room for the files through which Open MPI's ranks on one host talk. Without it MPI fails with
 * pages of notices, hangs, or dies of SIGBUS in the middle of a run. */
#ifndef PLAIT_LAUNCH_ROOM_H
#define PLAIT_LAUNCH_ROOM_H

#include "graph/base/status.h"

/* For the folder in which a job of so many ranks will keep its files. */
PLAIT_MUST_CHECK plait_status plait_room_check(const char *folder, int32_t rank_count,
                                               plait_error *error);

/* For a rank, before MPI starts. Unless the user has chosen a place, its shared memory goes to
 * `folder` or, if that is NULL, to /dev/shm; and to the launcher's folder if /dev/shm is small. */
PLAIT_MUST_CHECK plait_status plait_room_choose(const char *folder, plait_error *error);

#endif
