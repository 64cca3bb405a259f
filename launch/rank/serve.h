/* A rank's main loop. */
#ifndef PLAIT_LAUNCH_SERVE_H
#define PLAIT_LAUNCH_SERVE_H

#include "launch/rank/control.h"
#include "launch/rank/holdings.h"
#include "launch/rank/relay.h"

typedef struct plait_rank {
    plait_world *world;
    plait_relay relay;
    plait_holdings holdings;
    plait_control *control;
    bool has_invited; /* rank 0 has passed on the controller's invitation */
} plait_rank;

/* Works for the controller until it says stop or is gone. The rank sleeps between calls. */
void plait_rank_serve(plait_rank *rank);

#endif
