/* A model file, its arguments and room for its outputs, as a command line gives them. */
#ifndef PLAIT_LAUNCH_CALL_H
#define PLAIT_LAUNCH_CALL_H

#include "launch/command/arguments.h"
#include "launch/rates/samples.h"

/* Start one with its line and runtime, and end it with plait_call_free, even after a failure. */
typedef struct plait_command_call {
    const plait_command_line *line;
    plait_runtime *runtime;
    plait_model *model;
    plait_arguments arguments;
    plait_tensor *outputs;
    int32_t output_count;
} plait_command_call;

PLAIT_MUST_CHECK plait_status plait_call_load(plait_command_call *call, plait_error *error);
PLAIT_MUST_CHECK plait_status plait_call_read_inputs(plait_command_call *call, plait_error *error);
PLAIT_MUST_CHECK plait_status plait_call_allocate_outputs(plait_command_call *call,
                                                          plait_error *error);
void plait_call_free(const plait_command_call *call);

/* Makes a tensor of known type and shape row-major, and gives it memory that needs free(). */
PLAIT_MUST_CHECK plait_status plait_tensor_allocate(plait_tensor *tensor, plait_error *error);

/* Adds the times of calls to `samples`, for about that many seconds. The model has run before. */
PLAIT_MUST_CHECK plait_status plait_call_time(const plait_command_call *call, double seconds,
                                              double pause_seconds, plait_samples *samples,
                                              plait_error *error);

#endif
