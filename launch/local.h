/* The site inside this process. It works on the caller's own memory wherever the layout allows. */
#ifndef PLAIT_LAUNCH_LOCAL_H
#define PLAIT_LAUNCH_LOCAL_H

#include "launch/site.h"

/* `threads` is 0 for one on each core. `openmp` is borrowed. */
plait_site *plait_local_site_create(int32_t threads, const plait_openmp *openmp);

#endif
