#include "launch/controller/state.h"

#include <string.h>

#include "graph/ir/rewrite.h"

void plait_state_find_in_place(plait_model *model) {
    const plait_graph *graph = model->binding.graph;
    plait_arena *arena = plait_arena_create();
    const plait_users *users = plait_graph_find_users(graph, arena);
    for (int32_t i = 0; i < graph->output_count; i++) {
        const plait_port *port = &graph->outputs[i];
        if (port->overwrites < 0 || port->value->op != PLAIT_OP_SCATTER)
            continue;
        const plait_port *source = &graph->sources[port->overwrites];
        const plait_users *readers = &users[source->value->id];
        model->outputs[i].is_in_place =
            port->value->args[0] == source->value && readers->count == 1 && !readers->is_output &&
            memcmp(port->strides, source->strides, (size_t)port->shape.dims * sizeof(plait_size)) ==
                0;
    }
    plait_arena_destroy(arena);
}

plait_status plait_state_attach(plait_model *model, int32_t index, plait_error *error) {
    const plait_binding *binding = &model->binding;
    plait_output *output = &model->outputs[index];
    if (output->is_in_place) {
        binding->outputs[index] = binding->sources[binding->graph->outputs[index].overwrites];
        return PLAIT_OK;
    }
    PLAIT_TRY(plait_store_reserve(&output->staged, output->bytes, error));
    output->layout.data = output->staged.data;
    binding->outputs[index] = &output->layout;
    return PLAIT_OK;
}

static plait_status name_changed(const plait_model *model, plait_error *error) {
    const plait_graph *graph = model->binding.graph;
    const char *first = NULL;
    int32_t count = 0;
    for (int32_t i = 0; i < graph->output_count; i++)
        if (model->outputs[i].is_in_place && count++ == 0)
            first = graph->sources[graph->outputs[i].overwrites].name;
    plait_error cause = *error;
    if (count == 0)
        return cause.status;
    return plait_fail(error, cause.status, "%s; '%s'%s may be partly updated", cause.message, first,
                      count > 1 ? ", and the others that the model updates by index," : "");
}

plait_status plait_state_finish(const plait_model *model, plait_status status, plait_error *error) {
    if (status != PLAIT_OK)
        return name_changed(model, error);
    const plait_binding *binding = &model->binding;
    for (int32_t i = 0; i < binding->graph->output_count; i++) {
        int32_t source = binding->graph->outputs[i].overwrites;
        if (source >= 0 && !model->outputs[i].is_in_place)
            plait_tensor_copy(binding->sources[source], binding->outputs[i]);
    }
    return PLAIT_OK;
}

static plait_status reset(plait_model *model, plait_error *error) {
    if (!model->file.mapping.data)
        return plait_fail(error, PLAIT_INVALID,
                          "the model has no file to take its state from: set its weights again");
    PLAIT_TRY(plait_model_file_check(&model->file, error));
    for (int32_t i = 0; i < model->info.weight_count; i++) {
        const plait_weight *weight = &model->weights[i];
        if (model->binding.graph->sources[weight->source].role != PLAIT_ROLE_STATE)
            continue;
        const plait_tensor *first = &model->file.tensors[weight->source];
        plait_tensor_copy(&weight->tensor, first);
        plait_model_file_release(&model->file, plait_tensor_span(first));
    }
    return PLAIT_OK;
}

plait_status plait_model_reset(plait_model *model, plait_error *error) {
    plait_runtime_lock(model->runtime);
    plait_status status = reset(model, error);
    plait_runtime_unlock(model->runtime);
    return status;
}
