#include "launch/command/call.h"

#include <stdlib.h>
#include <unistd.h>

#include "executor/clock.h"
#include "graph/base/dtype.h"
#include "launch/command/inputs.h"
#include "launch/tensor.h"

enum { FEWEST_CALLS = 3, MOST_CALLS = 10000 };

plait_status plait_call_load(plait_command_call *call, plait_error *error) {
    const plait_command_line *line = call->line;
    return plait_model_load(call->runtime, line->operands[0], line->settings, line->setting_count,
                            &call->model, error);
}

plait_status plait_call_read_inputs(plait_command_call *call, plait_error *error) {
    const plait_command_line *line = call->line;
    return plait_inputs_read(line->options.arena, call->model, line->operands + 1,
                             line->operand_count - 1, &call->arguments, error);
}

plait_status plait_tensor_allocate(plait_tensor *tensor, plait_error *error) {
    int64_t elements = 1;
    for (int32_t i = tensor->dims - 1; i >= 0; i--) {
        tensor->strides[i] = elements;
        elements *= tensor->shape[i];
    }
    plait_store store = {0};
    PLAIT_TRY(plait_store_reserve(&store, elements * plait_dtypes[tensor->dtype].bytes, error));
    tensor->data = store.data;
    return PLAIT_OK;
}

plait_status plait_call_allocate_outputs(plait_command_call *call, plait_error *error) {
    int32_t count = plait_model_describe(call->model)->output_count;
    call->outputs = PLAIT_NEW(call->line->options.arena, plait_tensor, count);
    PLAIT_TRY(plait_model_shape_outputs(call->model, &call->arguments, call->outputs, error));
    for (; call->output_count < count; call->output_count++)
        PLAIT_TRY(plait_tensor_allocate(&call->outputs[call->output_count], error));
    return PLAIT_OK;
}

void plait_call_free(const plait_command_call *call) {
    for (int32_t i = 0; i < call->output_count; i++)
        free(call->outputs[i].data);
    plait_inputs_free(&call->arguments);
    plait_model_destroy(call->model);
}

plait_status plait_call_time(const plait_command_call *call, double seconds, double pause_seconds,
                             plait_samples *samples, plait_error *error) {
    int64_t end_ns = plait_clock_ns() + (int64_t)(seconds * 1e9);
    for (int32_t count = 0;
         count < FEWEST_CALLS || (count < MOST_CALLS && plait_clock_ns() < end_ns); count++) {
        if (pause_seconds > 0)
            usleep((useconds_t)(pause_seconds * 1e6));
        int64_t start_ns = plait_clock_ns();
        PLAIT_TRY(plait_model_run(call->model, &call->arguments, call->outputs, error));
        double elapsed = (double)(plait_clock_ns() - start_ns) / 1e9;
        plait_samples_add(call->line->options.arena, samples, elapsed);
    }
    return PLAIT_OK;
}
