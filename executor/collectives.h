/* The collectives of a job, which `launch/` hands to the executor. */
#ifndef PLAIT_EXECUTOR_COLLECTIVES_H
#define PLAIT_EXECUTOR_COLLECTIVES_H

#include "graph/program.h"

/* They are called by the thread that asked for the run. */
typedef struct plait_collectives {
    void *context;
    plait_status (*transfer)(void *context, const plait_transfer *transfer, plait_error *error);
    /* Lets sends and receives make headway. It is called between kernels, while any is under way.
     */
    plait_status (*advance)(void *context, plait_error *error);
} plait_collectives;

#endif
