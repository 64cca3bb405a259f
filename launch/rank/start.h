/* The two ways in which a `plait` process is a rank. Both return its exit status. */
#ifndef PLAIT_LAUNCH_START_H
#define PLAIT_LAUNCH_START_H

#include <stdint.h>

/* A controller on the host `home` ran mpirun. */
int plait_rank_main(const char *home);

/* The user's launcher ran the command `argv` on every rank. Rank 0 runs that command once more, as
 * the controller, and ends with its status. */
int plait_rank_main_launched(int32_t rank, int32_t rank_count, char **argv);

#endif
