#include "launch/controller/model.h"

#include <stdlib.h>

#include "graph/capture/lower.h"
#include "launch/controller/plans.h"
#include "launch/controller/settings.h"
#include "launch/controller/state.h"
#include "launch/controller/weights.h"

static plait_tensor_info describe_port(const plait_port *port) {
    plait_tensor_info info = {.name = port->name, .dtype = port->dtype, .dims = port->shape.dims};
    for (int32_t i = 0; i < info.dims; i++)
        info.shape[i] = plait_size_is_const(port->shape.at[i]) ? port->shape.at[i]->constant : -1;
    return info;
}

static void list_ports(plait_model *model) {
    const plait_capture *capture = model->file.capture;
    plait_arena *arena = model->arena;
    plait_tensor_info *inputs = PLAIT_NEW(arena, plait_tensor_info, capture->source_count);
    plait_tensor_info *weights = PLAIT_NEW(arena, plait_tensor_info, capture->source_count);
    plait_tensor_info *outputs = PLAIT_NEW(arena, plait_tensor_info, capture->output_count);
    plait_model_info *info = &model->info;
    *info = (plait_model_info){.inputs = inputs,
                               .weights = weights,
                               .outputs = outputs,
                               .scalar_count = capture->scalar_count,
                               .signature = capture->signature,
                               .signature_bytes = capture->signature_bytes};
    model->input_sources = PLAIT_NEW(arena, int32_t, capture->source_count);
    model->input_spans = PLAIT_NEW(arena, plait_span, capture->source_count);
    model->weights = PLAIT_NEW(arena, plait_weight, capture->source_count);
    for (int32_t i = 0; i < capture->source_count; i++) {
        if (capture->sources[i].role == PLAIT_ROLE_INPUT) {
            model->input_sources[info->input_count] = i;
            inputs[info->input_count++] = describe_port(&capture->sources[i]);
        } else {
            model->weights[info->weight_count].source = i;
            model->binding.sources[i] = &model->weights[info->weight_count].tensor;
            weights[info->weight_count++] = describe_port(&capture->sources[i]);
        }
    }
    for (int32_t i = 0; i < capture->output_count; i++)
        if (capture->outputs[i].overwrites < 0)
            outputs[info->output_count++] = describe_port(&capture->outputs[i]);
}

static plait_status lower(plait_model *model, plait_error *error) {
    const plait_capture *capture = model->file.capture;
    plait_graph *graph;
    PLAIT_TRY(plait_capture_lower(capture, &graph, error));
    PLAIT_TRY(plait_guards_create(capture, graph, &model->guards, error));
    plait_arena *arena = model->arena;
    model->binding =
        (plait_binding){.graph = graph,
                        .file = &model->file,
                        .symbols = PLAIT_NEW(arena, int64_t, graph->symbol_count),
                        .sources = PLAIT_NEW(arena, const plait_tensor *, graph->source_count),
                        .outputs = PLAIT_NEW(arena, const plait_tensor *, graph->output_count),
                        .stamps = PLAIT_NEW(arena, plait_weight_stamp, graph->source_count)};
    model->found_symbols = PLAIT_NEW(arena, int64_t, graph->symbol_count);
    model->outputs = PLAIT_NEW(arena, plait_output, graph->output_count);
    plait_state_find_in_place(model);
    list_ports(model);
    return PLAIT_OK;
}

static plait_status join_runtime(plait_model *model, plait_error *error) {
    plait_runtime *runtime = model->runtime;
    PLAIT_TRY(
        plait_runtime_find_sites(runtime, &model->options, &model->local, &model->ranks, error));
    if (model->file.mapping.data)
        PLAIT_TRY(plait_weights_take_from_file(model, error));
    model->next = runtime->models;
    runtime->models = model;
    return PLAIT_OK;
}

static plait_model *begin(plait_runtime *runtime) {
    plait_arena *arena = plait_arena_create();
    plait_model *model = PLAIT_NEW(arena, plait_model, 1);
    model->arena = arena;
    model->runtime = runtime;
    return model;
}

static void free_model(plait_model *model) {
    plait_weights_free(model);
    for (int32_t i = 0; model->outputs && i < model->binding.graph->output_count; i++)
        free(model->outputs[i].staged.data);
    plait_model_file_close(&model->file);
    plait_arena_destroy(model->arena);
}

/* `status` says whether the model got its options and its capture. */
static plait_status finish(plait_model *made, plait_status status, plait_model **model,
                           plait_error *error) {
    if (status == PLAIT_OK)
        status = lower(made, error);
    if (status == PLAIT_OK) {
        plait_runtime_lock(made->runtime);
        status = join_runtime(made, error);
        plait_runtime_unlock(made->runtime);
    }
    if (status == PLAIT_OK)
        *model = made;
    else
        free_model(made);
    return status;
}

plait_status plait_model_load(plait_runtime *runtime, const char *path,
                              const plait_setting *settings, int32_t setting_count,
                              plait_model **model, plait_error *error) {
    plait_model *made = begin(runtime);
    plait_status status =
        plait_settings_apply(made->arena, settings, setting_count, &made->options, error);
    if (status == PLAIT_OK)
        status = plait_model_file_open(made->arena, path, &made->file, error);
    return finish(made, status, model, error);
}

plait_status plait_model_create(plait_runtime *runtime, const void *captured, size_t captured_bytes,
                                const plait_setting *settings, int32_t setting_count,
                                plait_model **model, plait_error *error) {
    plait_model *made = begin(runtime);
    plait_status status =
        plait_settings_apply(made->arena, settings, setting_count, &made->options, error);
    if (status == PLAIT_OK)
        status =
            plait_capture_read(made->arena, captured, captured_bytes, &made->file.capture, error);
    return finish(made, status, model, error);
}

void plait_model_destroy(plait_model *model) {
    if (!model)
        return;
    plait_runtime *runtime = model->runtime;
    plait_runtime_lock(runtime);
    plait_plans_drop(model);
    plait_model **link = &runtime->models;
    while (*link != model)
        link = &(*link)->next;
    *link = model->next;
    plait_runtime_unlock(runtime);
    free_model(model);
}

const plait_model_info *plait_model_describe(const plait_model *model) {
    return &model->info;
}
