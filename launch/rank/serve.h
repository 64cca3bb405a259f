/* A rank's main loop. */
#ifndef PLAIT_LAUNCH_SERVE_H
#define PLAIT_LAUNCH_SERVE_H

#include "comm/world.h"

/* Waits for the controller of the job in `folder`, and works for it until it says stop or is gone.
 * Collective. The rank sleeps between calls. */
PLAIT_MUST_CHECK plait_status plait_rank_serve(plait_world *world, const char *folder,
                                               plait_error *error);

#endif
