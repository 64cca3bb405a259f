/* Outputs that overwrite an input or a state. The caller holds the runtime's lock.
 *
 * Such an output is staged, and committed once the run has succeeded. The exception is a scatter
 * into a source that nothing else reads, such as a cache of keys: it is made in place, so that a
 * call costs only what it changes. */
#ifndef PLAIT_LAUNCH_STATE_H
#define PLAIT_LAUNCH_STATE_H

#include "launch/controller/model.h"

/* Once, when the model is made. */
void plait_state_find_in_place(plait_model *model);

/* Gives the binding memory for output number `index`, which overwrites a source that is bound. */
PLAIT_MUST_CHECK plait_status plait_state_attach(plait_model *model, int32_t index,
                                                 plait_error *error);

/* Ends a run that returned `status`: commits, or adds to the error what may have changed. */
PLAIT_MUST_CHECK plait_status plait_state_finish(const plait_model *model, plait_status status,
                                                 plait_error *error);

#endif
