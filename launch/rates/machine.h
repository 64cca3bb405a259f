/* The machine that a model's options call for. */
#ifndef PLAIT_LAUNCH_RATES_MACHINE_H
#define PLAIT_LAUNCH_RATES_MACHINE_H

#include "launch/controller/runtime.h"

/* Starts the executors, and describes them in `arena`. The caller holds the runtime's lock. */
PLAIT_MUST_CHECK plait_status plait_machine_find(plait_arena *arena, plait_runtime *runtime,
                                                 const plait_options *options,
                                                 const plait_machine **machine, plait_error *error);

#endif
