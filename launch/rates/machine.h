/* The machine that plans are made for: the executors as they describe themselves, with rates that
 * are measured once and kept in the cache folder. */
#ifndef PLAIT_LAUNCH_RATES_MACHINE_H
#define PLAIT_LAUNCH_RATES_MACHINE_H

#include "launch/controller/runtime.h"

/* Starts the sites, and describes them in the options' arena. `job` may be NULL, and the rates are
 * then nominal. The caller holds the runtime's lock. */
PLAIT_MUST_CHECK plait_status plait_machine_find(plait_runtime *runtime,
                                                 const plait_options *options, plait_site *local,
                                                 plait_site *job, const plait_machine **machine,
                                                 plait_error *error);

/* The same, but it always measures, and replaces what the cache has. */
PLAIT_MUST_CHECK plait_status plait_machine_measure(plait_runtime *runtime,
                                                    const plait_options *options, plait_site *local,
                                                    plait_site *job, const plait_machine **machine,
                                                    plait_error *error);

#endif
