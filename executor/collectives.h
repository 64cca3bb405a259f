/* The collectives of a job, which `launch/` hands to the executor. */
#ifndef PLAIT_EXECUTOR_COLLECTIVES_H
#define PLAIT_EXECUTOR_COLLECTIVES_H

#include "graph/ir/function.h"
#include "plait/types.h"

/* They are called by the thread that asked for the run. Counts are in elements and may be zero,
 * and `input` and `output` do not overlap. */
typedef struct plait_collectives {
    void *context;
    plait_status (*all_reduce)(void *context, const void *input, void *output, int64_t count,
                               plait_dtype dtype, plait_function function, plait_error *error);
    /* `counts` has an entry for each rank. */
    plait_status (*all_gather)(void *context, const void *input, void *output,
                               const int64_t *counts, plait_dtype dtype, plait_error *error);
} plait_collectives;

#endif
