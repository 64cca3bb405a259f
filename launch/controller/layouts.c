#include "launch/controller/layouts.h"

#include <inttypes.h>

#include "launch/controller/notice.h"

static bool repeats_elements(const plait_tensor *tensor) {
    for (int32_t d = 0; d < tensor->dims; d++)
        if (tensor->shape[d] > 1 && tensor->strides[d] == 0)
            return plait_tensor_count(tensor) > 0;
    return false;
}

static plait_status check_written(const plait_model *model, int32_t output, plait_error *error) {
    const plait_binding *binding = &model->binding;
    const plait_port *port = &binding->graph->outputs[output];
    int32_t source = port->overwrites;
    const plait_tensor *written = source < 0 ? binding->outputs[output] : binding->sources[source];
    const char *what = source < 0 ? "output" : "the model changes input";
    const char *name = source < 0 ? port->name : binding->graph->sources[source].name;
    if (repeats_elements(written))
        return plait_fail(error, PLAIT_INVALID, "%s '%s', with a stride of 0", what, name);
    plait_span span = plait_tensor_span(written);
    for (int32_t i = 0; i < model->info.input_count; i++) {
        if (model->input_sources[i] == source || !plait_spans_meet(span, model->input_spans[i]))
            continue;
        bool overlaps;
        PLAIT_TRY(plait_tensor_overlaps(written, binding->sources[model->input_sources[i]],
                                        &overlaps, error));
        if (overlaps)
            return plait_fail(error, PLAIT_INVALID,
                              "%s '%s', in memory that input '%s' has too: pass a copy of that",
                              what, name, model->info.inputs[i].name);
    }
    return PLAIT_OK;
}

plait_status plait_layouts_check_aliases(const plait_model *model, plait_error *error) {
    for (int32_t i = 0; i < model->info.input_count; i++)
        model->input_spans[i] = plait_tensor_span(model->binding.sources[model->input_sources[i]]);
    for (int32_t i = 0; i < model->binding.graph->output_count; i++)
        PLAIT_TRY(check_written(model, i, error));
    return PLAIT_OK;
}

void plait_layouts_log_copies(const plait_model *model) {
    for (int32_t i = 0; i < model->info.input_count; i++) {
        const plait_port *port = &model->binding.graph->sources[model->input_sources[i]];
        const plait_tensor *given = model->binding.sources[model->input_sources[i]];
        plait_tensor wanted;
        int64_t bytes;
        plait_error ignored;
        if (plait_port_describe(port, model->binding.symbols, &wanted, &bytes, &ignored) !=
                PLAIT_OK ||
            plait_tensor_has_layout(given, &wanted))
            continue;
        int32_t d = 0;
        while (d < given->dims && (given->shape[d] == 1 || given->strides[d] == wanted.strides[d]))
            d++;
        if (d < given->dims)
            plait_notice(&model->options,
                         "guard failed: input '%s' has stride %" PRId64
                         " in dimension %d, not %" PRId64 "; copying it",
                         port->name, given->strides[d], d, wanted.strides[d]);
        else
            plait_notice(&model->options,
                         "guard failed: input '%s' is at %p, not a multiple of %d; copying it",
                         port->name, given->data, plait_dtypes[port->dtype].bytes);
    }
}
