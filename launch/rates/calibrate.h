/* Measuring the executors and the links between them. The caller holds the runtime's lock. */
#ifndef PLAIT_LAUNCH_RATES_CALIBRATE_H
#define PLAIT_LAUNCH_RATES_CALIBRATE_H

#include "launch/controller/runtime.h"

typedef struct plait_calibration {
    plait_runtime *runtime;
    const plait_options *options;
    plait_site *local, *job;   /* both started; `job` may be NULL */
    plait_machine machine;     /* of those, at first without rates */
    plait_machine_rank *ranks; /* the machine's */
    bool was_disturbed;        /* something else seems to have been using the machine */
} plait_calibration;

/* Fills in the rates of the executors, and of the links that the machine has. */
PLAIT_MUST_CHECK plait_status plait_calibrate(plait_calibration *calibration, plait_error *error);

/* How much memory is read to find the rank's rate. */
int64_t plait_calibration_read_bytes(const plait_options *options, const plait_machine_rank *rank);

/* Whether ranks of this host have to take turns on a CPU. */
bool plait_calibration_is_crowded(const plait_calibration *calibration, int32_t host);

#endif
