/* A call: guards, plan, weights, run, commit. When nothing has changed since the last call, each
 * stage before the run is a comparison or two. */
#include <string.h>

#include "launch/controller/layouts.h"
#include "launch/controller/notice.h"
#include "launch/controller/plans.h"
#include "launch/controller/result.h"
#include "launch/controller/state.h"

/* For a guard whose failure no plan can make up for. */
static plait_status logged(const plait_model *model, plait_status status,
                           const plait_error *error) {
    if (status != PLAIT_OK)
        plait_notice(&model->options, "guard failed: %s", error->message);
    return status;
}

static plait_status find_symbols(plait_model *model, const plait_arguments *arguments,
                                 plait_error *error) {
    if (arguments)
        return plait_guards_bind(model->guards, arguments->inputs, arguments->input_count,
                                 arguments->scalars, arguments->scalar_count, model->found_symbols,
                                 error);
    return plait_guards_bind_example(model->guards, model->found_symbols, error);
}

static plait_status bind(plait_model *model, const plait_arguments *arguments, plait_error *error) {
    if (model->runtime->destroyed)
        return plait_fail(error, PLAIT_INVALID, "the model's runtime has been destroyed");
    PLAIT_TRY(logged(model, find_symbols(model, arguments, error), error));
    const plait_graph *graph = model->binding.graph;
    int64_t *symbols = model->binding.symbols;
    size_t symbol_bytes = (size_t)graph->symbol_count * sizeof *symbols;
    if (model->is_bound && memcmp(symbols, model->found_symbols, symbol_bytes) == 0)
        return PLAIT_OK;
    PLAIT_TRY(plait_guards_check_limit(model->guards, model->found_symbols, error));
    model->is_bound = model->is_planned = false;
    memcpy(symbols, model->found_symbols, symbol_bytes);
    for (int32_t i = 0; i < graph->output_count; i++)
        PLAIT_TRY(plait_port_describe(&graph->outputs[i], symbols, &model->outputs[i].layout,
                                      &model->outputs[i].bytes, error));
    model->is_bound = true;
    return PLAIT_OK;
}

static plait_status attach_tensors(plait_model *model, const plait_tensor *inputs,
                                   const plait_tensor *outputs, plait_error *error) {
    const plait_binding *binding = &model->binding;
    for (int32_t i = 0; i < model->info.input_count; i++) {
        PLAIT_TRY(plait_tensor_check_data(&inputs[i], model->info.inputs[i].name, error));
        binding->sources[model->input_sources[i]] = &inputs[i];
    }
    for (int32_t i = 0; i < binding->graph->output_count; i++) {
        const plait_port *port = &binding->graph->outputs[i];
        if (port->overwrites >= 0) {
            PLAIT_TRY(plait_state_attach(model, i, error));
        } else {
            PLAIT_TRY(plait_port_check(port, binding->symbols, outputs, error));
            PLAIT_TRY(plait_tensor_check_data(outputs, port->name, error));
            binding->outputs[i] = outputs++;
        }
    }
    return PLAIT_OK;
}

static plait_status run(plait_model *model, const plait_arguments *arguments,
                        const plait_tensor *outputs, plait_error *error) {
    PLAIT_TRY(bind(model, arguments, error));
    PLAIT_TRY(attach_tensors(model, arguments->inputs, outputs, error));
    PLAIT_TRY(logged(model, plait_layouts_check_aliases(model, error), error));
    if (model->options.log)
        plait_layouts_log_copies(model);
    PLAIT_TRY(plait_plans_choose(model, error));
    PLAIT_TRY(plait_plans_deploy(model, error));
    plait_site *site = model->runtime->latest = model->current->site;
    plait_status status = site->ops->run(model->current, &model->binding, error);
    if (status == PLAIT_RANK)
        model->current->epoch = 0; /* whatever the executors hold, it is not this */
    PLAIT_TRY(plait_state_finish(model, status, error));
    model->binding.fresh = false;
    return PLAIT_OK;
}

plait_status plait_model_run(plait_model *model, const plait_arguments *arguments,
                             const plait_tensor *outputs, plait_error *error) {
    plait_runtime_lock(model->runtime);
    plait_status status = run(model, arguments, outputs, error);
    plait_runtime_unlock(model->runtime);
    return status;
}

plait_status plait_model_shape_outputs(plait_model *model, const plait_arguments *arguments,
                                       plait_tensor *outputs, plait_error *error) {
    plait_runtime_lock(model->runtime);
    plait_status status = bind(model, arguments, error);
    const plait_graph *graph = model->binding.graph;
    for (int32_t i = 0; i < graph->output_count && status == PLAIT_OK; i++)
        if (graph->outputs[i].overwrites < 0)
            *outputs++ = model->outputs[i].layout;
    plait_runtime_unlock(model->runtime);
    return status;
}

static plait_status explain(plait_model *model, const plait_arguments *arguments, char **summary,
                            plait_error *error) {
    PLAIT_TRY(bind(model, arguments, error));
    PLAIT_TRY(plait_plans_choose(model, error));
    return plait_result_text(model->current->plan->summary, summary, error);
}

plait_status plait_model_explain(plait_model *model, const plait_arguments *arguments,
                                 char **summary, plait_error *error) {
    plait_runtime_lock(model->runtime);
    plait_status status = explain(model, arguments, summary, error);
    plait_runtime_unlock(model->runtime);
    return status;
}
