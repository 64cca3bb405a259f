/* How the ranks of a world find their controller, which is on the host of rank 0. */
#ifndef PLAIT_LAUNCH_MEET_H
#define PLAIT_LAUNCH_MEET_H

#include "comm/world.h"
#include "launch/rank/beacon.h"

typedef struct plait_meeting {
    const char *folder;   /* the job's; only rank 0 need know it */
    plait_beacon *beacon; /* is stopped once the controller can hear this rank */
    unsigned grace_s;     /* as in control.h */
} plait_meeting;

/* Waits for the controller, asleep, and serves it until it says stop or is gone. Collective. */
PLAIT_MUST_CHECK plait_status plait_rank_meet(plait_world *world, const plait_meeting *meeting,
                                              plait_error *error);

#endif
