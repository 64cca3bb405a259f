/* Running a plan only to time it: its inputs and weights are all zeros, and nobody reads its
 * outputs. The caller holds the runtime's lock. */
#ifndef PLAIT_LAUNCH_RATES_TRIAL_H
#define PLAIT_LAUNCH_RATES_TRIAL_H

#include "launch/controller/runtime.h"

typedef struct plait_trial {
    plait_site *site;         /* started */
    plait_plan *plan;         /* is used up, but not destroyed */
    const plait_graph *graph; /* only its ports matter */
    int64_t *symbols;
    int32_t most_runs; /* there are fewer if they would take longer than `seconds` */
    double seconds;
    int32_t pause_us; /* before each run */
} plait_trial;

/* Seconds, over the runs after the first. */
typedef struct plait_timing {
    double least, median;
} plait_timing;

typedef struct plait_trial_result {
    plait_timing call;    /* as the controller sees it */
    plait_timing *ranks;  /* each executor's own time, in the plan's arena */
    double running_share; /* of all the runs' time, in which the calling thread had a CPU */
} plait_trial_result;

PLAIT_MUST_CHECK plait_status plait_trial_run(plait_runtime *runtime, const plait_trial *trial,
                                              plait_trial_result *result, plait_error *error);

#endif
