/* From the C API's settings to options. */
#ifndef PLAIT_LAUNCH_SETTINGS_H
#define PLAIT_LAUNCH_SETTINGS_H

#include "launch/options.h"
#include "plait.h"

/* The options live in `arena`. */
PLAIT_MUST_CHECK plait_status plait_settings_apply(plait_arena *arena,
                                                   const plait_setting *settings, int32_t count,
                                                   plait_options *options, plait_error *error);

#endif
