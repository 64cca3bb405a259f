/* A model's weights, and the stamps by which executors know whether their copies are current. The
 * caller holds the runtime's lock. */
#ifndef PLAIT_LAUNCH_WEIGHTS_H
#define PLAIT_LAUNCH_WEIGHTS_H

#include "launch/controller/model.h"

PLAIT_MUST_CHECK plait_status plait_weights_take_from_file(plait_model *model, plait_error *error);

/* Copies the file's small weights that the deployment reads in place, so that most runs do not
 * depend on the file, and sets the model's `reads_file`. */
PLAIT_MUST_CHECK plait_status plait_weights_leave_file(plait_model *model,
                                                       const plait_deployment *deployment,
                                                       plait_error *error);

/* For when the file has changed while it was being read: makes every copy from it stale. */
void plait_weights_distrust_file(plait_model *model);

typedef struct plait_restamping {
    bool changed;   /* some stamp is not what it was */
    bool unwatched; /* some stamp holds only for this run */
} plait_restamping;

/* Brings the binding's stamps up to date for the weights that the deployment copies. Fails if any
 * weight of the model is not set. */
PLAIT_MUST_CHECK plait_status plait_weights_restamp(plait_model *model,
                                                    const plait_deployment *deployment,
                                                    plait_restamping *result, plait_error *error);

/* Returns whether the model may have had copies of that tensor made. */
bool plait_weights_forget(plait_model *model, uint64_t identity);

void plait_weights_free(plait_model *model);

#endif
