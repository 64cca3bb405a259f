#include "launch/controller/plans.h"

#include <malloc.h>

#include "graph/base/cache.h"
#include "launch/controller/notice.h"
#include "launch/controller/weights.h"
#include "launch/rates/machine.h"

static bool is_installed(const plait_deployment *deployment) {
    return deployment->plan && deployment->generation == deployment->site->generation;
}

static void mark_inputs(const plait_routine *routine, bool *marks) {
    for (int32_t i = 0; i < routine->input_count; i++)
        marks[routine->inputs[i].port] = true;
}

static plait_share make_share(const plait_deployment *deployment, const plait_program *program) {
    plait_arena *arena = deployment->plan->arena;
    for (int32_t i = 0; i < program->recipe_count; i++)
        mark_inputs(&program->recipes[i].routine, deployment->copied);
    mark_inputs(&program->main, deployment->read_in_place);
    return (plait_share){.program = program,
                         .values = PLAIT_NEW(arena, int64_t, program->formula_count),
                         .inputs = PLAIT_NEW(arena, plait_box, program->main.input_count),
                         .outputs = PLAIT_NEW(arena, plait_box, program->main.output_count)};
}

static void drop(plait_model *model, plait_deployment *deployment) {
    if (!deployment->plan)
        return;
    if (is_installed(deployment))
        deployment->site->ops->release(deployment);
    plait_plan_destroy(deployment->plan);
    *deployment = (plait_deployment){0};
    model->runtime->plan_count--;
    if (model->current == deployment) {
        model->current = NULL;
        model->is_planned = model->is_supplied = false;
    }
}

static void evict_least_used(plait_runtime *runtime) {
    plait_model *owner = NULL;
    int32_t least = 0;
    for (plait_model *model = runtime->models; model; model = model->next)
        for (int32_t i = 0; i < PLAIT_SIZE_CLASSES; i++)
            if (model->plans[i].plan && (!owner || model->last_used[i] < owner->last_used[least])) {
                owner = model;
                least = i;
            }
    if (owner)
        drop(owner, &owner->plans[least]);
}

/* The current plan stays, since it has just been used. */
static void evict(const plait_model *model) {
    while (model->runtime->plan_count > model->options.max_plans) {
        plait_notice(&model->options, "evicting the least recently used plan, as max_plans is %d",
                     model->options.max_plans);
        evict_least_used(model->runtime);
    }
}

static void log_miss(const plait_model *model, const plait_deployment *chosen) {
    plait_error line = {PLAIT_OK, "the plan in use is for another amount of work"};
    plait_guards_name_values(model->guards, NULL, model->binding.symbols, &line);
    plait_notice(&model->options, "guard failed: %s; %s another plan", line.message,
                 chosen->plan ? "picking" : "building");
}

plait_deployment plait_deployment_make(plait_plan *plan, const plait_graph *graph, plait_site *site,
                                       int64_t id) {
    plait_deployment made = {.plan = plan,
                             .shares = PLAIT_NEW(plan->arena, plait_share, plan->program_count),
                             .copied = PLAIT_NEW(plan->arena, bool, graph->source_count),
                             .read_in_place = PLAIT_NEW(plan->arena, bool, graph->source_count),
                             .site = site,
                             .id = id};
    for (int32_t i = 0; i < plan->program_count; i++)
        made.shares[i] = make_share(&made, &plan->programs[i]);
    return made;
}

/* For a plan whose machine had only the job's first ranks. */
static void add_idle_ranks(plait_plan *plan, int32_t rank_count) {
    if (plan->program_count >= rank_count)
        return;
    plait_program *programs = PLAIT_NEW(plan->arena, plait_program, rank_count);
    for (int32_t r = 0; r < plan->program_count; r++) {
        programs[r] = plan->programs[r];
        for (int32_t i = 0; i < programs[r].main.step_count; i++)
            if (programs[r].main.steps[i].group.count == 0)
                programs[r].main.steps[i].group = (plait_group){0, 1, plan->program_count};
    }
    plan->programs = programs;
    plan->program_count = rank_count;
}

static plait_status compile(plait_model *model, const plait_request *request,
                            plait_deployment *deployment, plait_error *error) {
    const plait_graph *graph = model->binding.graph;
    plait_plan *plan;
    PLAIT_TRY(plait_plan_create(graph, request, &plan, error));
    /* Planning has freed megabytes, which malloc would keep beside the weights. Under PyTorch the
     * heap is mostly its own, and it will want those pages again. */
    if (model->file.mapping.data)
        malloc_trim(0);
    plait_runtime *runtime = model->runtime;
    runtime->plan_count++;
    runtime->counts.compiles++;
    runtime->counts.cache_hits += plan->from_cache;
    if (!plan->in_process)
        add_idle_ranks(plan, model->ranks->executor_count);
    *deployment = plait_deployment_make(plan, graph, plan->in_process ? model->local : model->ranks,
                                        ++runtime->serial);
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

plait_status plait_deployment_size(const plait_deployment *deployment, const int64_t *symbols,
                                   plait_error *error) {
    for (int32_t i = 0; i < deployment->plan->program_count; i++)
        PLAIT_TRY(size_share(&deployment->shares[i], symbols, error));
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

static plait_status switch_plan(plait_model *model, plait_error *error) {
    if (!model->machine)
        PLAIT_TRY(plait_machine_find(model->runtime, &model->options, model->local, model->ranks,
                                     &model->machine, error));
    plait_request request =
        plait_options_request(&model->options, model->machine, model->binding.symbols);
    plait_deployment *chosen = &model->plans[plait_plan_classify(model->binding.graph, &request)];
    if (model->options.log && model->current && model->current != chosen)
        log_miss(model, chosen);
    if (!chosen->plan)
        PLAIT_TRY(compile(model, &request, chosen, error));
    PLAIT_TRY(plait_deployment_size(chosen, model->binding.symbols, error));
    if (model->current && model->current != chosen) {
        model->is_supplied = false;
        PLAIT_TRY(invalidate(model, model->current, error));
    }
    model->current = chosen;
    model->is_planned = true;
    model->binding.fresh = true;
    return PLAIT_OK;
}

plait_status plait_plans_choose(plait_model *model, plait_error *error) {
    if (!model->is_planned)
        PLAIT_TRY(switch_plan(model, error));
    model->last_used[model->current - model->plans] = ++model->runtime->uses;
    evict(model);
    return PLAIT_OK;
}

static bool has_its_objects(const plait_plan *plan) {
    for (int32_t i = 0; i < plan->program_count; i++) {
        const plait_program *program = &plan->programs[i];
        bool is_checked = i > 0 && program->objects == program[-1].objects;
        for (int32_t j = 0; j < program->object_count && !is_checked; j++)
            if (!plait_cache_is_intact(program->objects[j].path))
                return false;
    }
    return true;
}

/* The cache may have been deleted or damaged since the plan was made, as before ranks restart. */
static plait_status install(plait_model *model, plait_error *error) {
    if (!has_its_objects(model->current->plan)) {
        drop(model, model->current);
        PLAIT_TRY(plait_plans_choose(model, error));
    }
    plait_deployment *deployment = model->current;
    plait_site *site = deployment->site;
    PLAIT_TRY(site->ops->start(site, error));
    deployment->epoch = 0;
    PLAIT_TRY(site->ops->install(deployment, error));
    deployment->generation = site->generation;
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

/* The file is checked before, since a shorter one would fault, and after, since what was copied
 * from it is then used without further checks. */
static plait_status supply_from_file(plait_model *model, plait_deployment *deployment,
                                     plait_error *error) {
    model->is_supplied = false;
    PLAIT_TRY(plait_model_file_check(&model->file, error));
    plait_status status = plait_weights_leave_file(model, deployment, error);
    if (status == PLAIT_OK)
        status = supply(model, deployment, error);
    if (plait_model_file_is_untouched(&model->file))
        return status;
    plait_weights_distrust_file(model);
    return plait_fail(error, PLAIT_INVALID, "%s was changed while its weights were being read",
                      model->file.path);
}

plait_status plait_plans_deploy(plait_model *model, plait_error *error) {
    PLAIT_TRY(model->current->site->ops->start(model->current->site, error));
    if (!is_installed(model->current))
        PLAIT_TRY(install(model, error));
    plait_deployment *deployment = model->current;
    if (model->is_supplied && deployment->epoch != 0)
        return model->reads_file ? plait_model_file_check(&model->file, error) : PLAIT_OK;
    return (model->file.mapping.data ? supply_from_file : supply)(model, deployment, error);
}

void plait_plans_drop(plait_model *model) {
    for (int32_t i = 0; i < PLAIT_SIZE_CLASSES; i++)
        drop(model, &model->plans[i]);
}
