/* Showing a model's outputs, and comparing them with stored ones. Tensors are row-major. */
#ifndef PLAIT_LAUNCH_OUTPUTS_H
#define PLAIT_LAUNCH_OUTPUTS_H

#include "graph/base/arena.h"
#include "plait/types.h"

/* "float32 [2, 10]" */
const char *plait_output_type(plait_arena *arena, const plait_tensor *tensor);
/* "0.5 -1.25 3 ..." */
const char *plait_output_preview(plait_arena *arena, const plait_tensor *tensor);

/* The largest difference from the tensor in a .npy file, as a share of that tensor's largest
 * finite magnitude. A NaN or an infinity that the other lacks makes it infinite. */
PLAIT_MUST_CHECK plait_status plait_output_compare(plait_arena *arena, const plait_tensor *tensor,
                                                   const char *path, double *share,
                                                   plait_error *error);

#endif
