/* The guards on where a call's tensors lie. The caller has attached them to the model's binding. */
#ifndef PLAIT_LAUNCH_LAYOUTS_H
#define PLAIT_LAUNCH_LAYOUTS_H

#include "launch/controller/model.h"

/* A graph takes its inputs as separate values. So this fails if an output, or an input that the
 * model changes, shares memory with another input. */
PLAIT_MUST_CHECK plait_status plait_layouts_check_aliases(const plait_model *model,
                                                          plait_error *error);

/* Logs each input that will be copied, because of its strides or its address. */
void plait_layouts_log_copies(const plait_model *model);

#endif
