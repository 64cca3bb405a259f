/* A model's plans, one for each class of sizes, and their way to the executors. The caller holds
 * the runtime's lock, and has bound the model's symbols. */
#ifndef PLAIT_LAUNCH_PLANS_H
#define PLAIT_LAUNCH_PLANS_H

#include "launch/controller/model.h"

/* Makes the plan for the bound symbols the current one, compiling it if it is new. Evicts the
 * least recently used plans of any model, beyond the option `max_plans`. */
PLAIT_MUST_CHECK plait_status plait_plans_choose(plait_model *model, plait_error *error);

/* Makes the executors ready to run the current plan with the weights as they are now. */
PLAIT_MUST_CHECK plait_status plait_plans_deploy(plait_model *model, plait_error *error);

/* Frees the plans, here and at their sites. */
void plait_plans_drop(plait_model *model);

/* One that is not installed yet. What it needs comes from the plan's arena. */
plait_deployment plait_deployment_make(plait_plan *plan, const plait_graph *graph, plait_site *site,
                                       int64_t id);
/* Fits its shares to these symbols. */
PLAIT_MUST_CHECK plait_status plait_deployment_size(const plait_deployment *deployment,
                                                    const int64_t *symbols, plait_error *error);

#endif
