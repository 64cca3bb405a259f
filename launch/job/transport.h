/* How pieces of tensors travel between the controller and the ranks: through the job's board, from
 * which rank 0 passes on those of remote ranks. */
#ifndef PLAIT_LAUNCH_TRANSPORT_H
#define PLAIT_LAUNCH_TRANSPORT_H

#include "launch/job/job.h"
#include "launch/site.h"

/* Has each rank run the recipes that are the numbers of its message in `stale`. The pieces go in
 * batches of bounded size, and the memory that they passed through is freed afterwards. */
PLAIT_MUST_CHECK plait_status plait_transport_weights(plait_job *job,
                                                      const plait_deployment *deployment,
                                                      const plait_binding *binding,
                                                      const plait_message *stale,
                                                      plait_error *error);

/* Makes what a deployment needs for runs, in its `local`. */
void plait_transport_prepare(plait_deployment *deployment);

/* Sends the inputs, runs the plan, and fetches the outputs. */
PLAIT_MUST_CHECK plait_status plait_transport_run(plait_job *job,
                                                  const plait_deployment *deployment,
                                                  const plait_binding *binding, plait_error *error);

/* Frees the memory that runs have passed their pieces through. */
void plait_transport_trim(plait_job *job);

#endif
