#include "launch/controller/plans.h"

#include "launch/controller/weights.h"

static bool is_installed(const plait_deployment *deployment) {
    return deployment->plan && deployment->generation == deployment->site->generation;
}

static plait_status describe_machine(const plait_model *model, plait_machine *machine,
                                     plait_error *error) {
    PLAIT_TRY(model->local->ops->start(model->local, error));
    *machine = (plait_machine){.controller = model->local->executors[0]};
    if (model->ranks) {
        PLAIT_TRY(model->ranks->ops->start(model->ranks, error));
        machine->ranks = model->ranks->executors;
        machine->rank_count = model->ranks->executor_count;
    }
    return PLAIT_OK;
}

static plait_share make_share(plait_arena *arena, const plait_program *program, bool *copied) {
    for (int32_t i = 0; i < program->recipe_count; i++)
        for (int32_t j = 0; j < program->recipes[i].routine.input_count; j++)
            copied[program->recipes[i].routine.inputs[j].port] = true;
    return (plait_share){program, PLAIT_NEW(arena, int64_t, program->formula_count),
                         PLAIT_NEW(arena, plait_box, program->main.input_count),
                         PLAIT_NEW(arena, plait_box, program->main.output_count)};
}

static plait_status compile(plait_model *model, const plait_request *request,
                            plait_deployment *deployment, plait_error *error) {
    const plait_graph *graph = model->binding.graph;
    plait_plan *plan;
    PLAIT_TRY(plait_plan_create(graph, request, &plan, error));
    plait_runtime *runtime = model->runtime;
    runtime->counts.compiles++;
    runtime->counts.cache_hits += plan->from_cache;
    *deployment =
        (plait_deployment){.plan = plan,
                           .shares = PLAIT_NEW(plan->arena, plait_share, plan->program_count),
                           .copied = PLAIT_NEW(plan->arena, bool, graph->source_count),
                           .site = plan->in_process ? model->local : model->ranks,
                           .id = ++runtime->serial};
    for (int32_t i = 0; i < plan->program_count; i++)
        deployment->shares[i] = make_share(plan->arena, &plan->programs[i], deployment->copied);
    return PLAIT_OK;
}

static plait_status size_share(const plait_share *share, const int64_t *symbols,
                               plait_error *error) {
    const plait_routine *routine = &share->program->main;
    PLAIT_TRY(plait_program_evaluate(share->program, symbols, share->values, error));
    for (int32_t i = 0; i < routine->input_count; i++)
        share->inputs[i] = plait_box_make(&routine->inputs[i], share->values);
    for (int32_t i = 0; i < routine->output_count; i++)
        share->outputs[i] = plait_box_make(&routine->outputs[i], share->values);
    return PLAIT_OK;
}

static plait_status invalidate(plait_model *model, plait_deployment *deployment,
                               plait_error *error) {
    bool is_held = is_installed(deployment) && deployment->epoch != 0;
    deployment->epoch = 0;
    if (is_held) {
        PLAIT_TRY(deployment->site->ops->invalidate(deployment, error));
        model->runtime->counts.invalidations++;
    }
    return PLAIT_OK;
}

plait_status plait_model_invalidate(plait_model *model, plait_error *error) {
    plait_runtime_lock(model->runtime);
    plait_status status = model->current ? invalidate(model, model->current, error) : PLAIT_OK;
    plait_runtime_unlock(model->runtime);
    return status;
}

plait_status plait_plans_choose(plait_model *model, plait_error *error) {
    if (model->is_planned)
        return PLAIT_OK;
    plait_machine machine;
    PLAIT_TRY(describe_machine(model, &machine, error));
    plait_request request = {.machine = &machine,
                             .strategy = model->options.strategy,
                             .memory_limit_bytes = model->options.memory_limit_bytes,
                             .symbols = model->binding.symbols,
                             .cache_dir = model->options.cache_dir,
                             .compiler = model->options.compiler};
    plait_deployment *chosen = &model->plans[plait_plan_classify(model->binding.graph, &request)];
    if (!chosen->plan)
        PLAIT_TRY(compile(model, &request, chosen, error));
    for (int32_t i = 0; i < chosen->plan->program_count; i++)
        PLAIT_TRY(size_share(&chosen->shares[i], model->binding.symbols, error));
    if (model->current && model->current != chosen)
        PLAIT_TRY(invalidate(model, model->current, error));
    model->current = chosen;
    model->is_planned = true;
    model->binding.fresh = true;
    return PLAIT_OK;
}

static plait_status supply(plait_model *model, plait_deployment *deployment, plait_error *error) {
    plait_site *site = deployment->site;
    plait_restamping stamps;
    plait_status status = plait_weights_restamp(model, deployment, &stamps, error);
    /* Even after a failure: the stamps that changed will not look new next time. */
    if (stamps.changed)
        PLAIT_TRY(invalidate(model, deployment, error));
    PLAIT_TRY(status);
    /* Another plan may have remade a shared resident while this one's weight was away. */
    if (deployment->epoch == 0 || deployment->clock != site->clock) {
        deployment->epoch = ++model->runtime->serial;
        status = site->ops->supply(deployment, &model->binding, error);
        if (status != PLAIT_OK) {
            deployment->epoch = 0;
            return status;
        }
        deployment->clock = site->clock;
    }
    model->is_supplied = !stamps.unwatched;
    return PLAIT_OK;
}

plait_status plait_plans_deploy(plait_model *model, plait_error *error) {
    plait_deployment *deployment = model->current;
    plait_site *site = deployment->site;
    PLAIT_TRY(site->ops->start(site, error));
    if (!is_installed(deployment)) {
        deployment->epoch = 0;
        PLAIT_TRY(site->ops->install(deployment, error));
        deployment->generation = site->generation;
    }
    return model->is_supplied && deployment->epoch != 0 ? PLAIT_OK
                                                        : supply(model, deployment, error);
}

void plait_plans_drop(plait_model *model) {
    for (int32_t i = 0; i < PLAIT_SIZE_CLASSES; i++) {
        plait_deployment *deployment = &model->plans[i];
        if (is_installed(deployment))
            deployment->site->ops->release(deployment);
        if (deployment->plan)
            plait_plan_destroy(deployment->plan);
        *deployment = (plait_deployment){0};
    }
    model->current = NULL;
    model->is_planned = false;
}
