/* The Unix socket in a job's folder through which each rank gets the board's file. Both ends keep
 * the connection and send nothing more, so that it hangs up when the other process ends. */
#ifndef PLAIT_LAUNCH_DOOR_H
#define PLAIT_LAUNCH_DOOR_H

#include <stdbool.h>

#include "plait/types.h"

/* Only one process can ever open a folder's door. */
PLAIT_MUST_CHECK plait_status plait_door_open(const char *folder, int *door, plait_error *error);

/* Lets in a rank that is waiting, and gives it a copy of `file`. */
PLAIT_MUST_CHECK plait_status plait_door_admit(int door, int file, int32_t *rank, int *connection,
                                               plait_error *error);

/* Waits to be let in. False if the job ends first: its folder goes, or the door closes. */
bool plait_door_knock(const char *folder, int32_t rank, int *connection, int *file);

#endif
