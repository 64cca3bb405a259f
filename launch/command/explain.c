/* `plait explain`: the plan for the ranks that are here, or for a cluster that is not. */
#include <stdio.h>

#include "graph/base/integer.h"
#include "kernels/isa.h"
#include "launch/command/call.h"
#include "launch/command/cluster.h"
#include "launch/command/commands.h"
#include "launch/controller/model.h"
#include "launch/rates/trial.h"

enum { MOST_RUNS = 101, TIMING_SECONDS = 1 };

plait_status plait_print_plan(plait_model *model, const plait_arguments *arguments,
                              plait_error *error) {
    char *summary;
    PLAIT_TRY(plait_model_explain(model, arguments, &summary, error));
    printf("%s", summary);
    plait_free(summary);
    return PLAIT_OK;
}

static plait_status explain_here(plait_command_call *call, plait_error *error) {
    bool has_inputs = call->line->operand_count > 1;
    PLAIT_TRY(plait_call_load(call, error));
    if (has_inputs)
        PLAIT_TRY(plait_call_read_inputs(call, error));
    return plait_print_plan(call->model, has_inputs ? &call->arguments : NULL, error);
}

/* A model that has no weights, and whose symbols are bound. */
static plait_status load_graph(plait_command_call *call, plait_error *error) {
    const plait_command_line *line = call->line;
    plait_span captured;
    PLAIT_TRY(
        plait_model_file_read_capture(line->options.arena, line->operands[0], &captured, error));
    PLAIT_TRY(plait_model_create(call->runtime, captured.data, captured.bytes, line->settings,
                                 line->setting_count, &call->model, error));
    bool has_inputs = line->operand_count > 1;
    if (has_inputs)
        PLAIT_TRY(plait_call_read_inputs(call, error));
    plait_tensor *outputs =
        PLAIT_NEW(line->options.arena, plait_tensor, call->model->info.output_count);
    return plait_model_shape_outputs(call->model, has_inputs ? &call->arguments : NULL, outputs,
                                     error);
}

/* The rank's program as a plan of its own, without its transfers. It borrows from `whole`. */
static plait_plan *isolate(const plait_plan *whole, int32_t rank) {
    plait_arena *arena = whole->arena;
    const plait_routine *routine = &whole->programs[rank].main;
    plait_program *program = plait_arena_copy(arena, &whole->programs[rank], sizeof *program);
    program->main.steps = NULL;
    program->main.step_count = 0;
    bool waits = false;
    for (int32_t i = 0; i < routine->step_count; i++) {
        plait_step step = routine->steps[i];
        step.waits |= waits;
        waits = step.kind != PLAIT_STEP_KERNEL;
        if (!waits)
            PLAIT_PUSH(arena, program->main.steps, program->main.step_count, step);
    }
    plait_plan alone = {
        .arena = arena, .in_process = true, .programs = program, .program_count = 1};
    return plait_arena_copy(arena, &alone, sizeof alone);
}

static plait_status time_alone(plait_model *model, const plait_machine_rank *kind,
                               const plait_plan *plan, int32_t rank, plait_error *error) {
    if (rank >= plan->program_count || plan->usages[rank].kernels == 0)
        return plait_fail(error, PLAIT_INVALID, "the plan gives rank %d no work", rank);
    plait_options options = {.arena = model->arena, .ranks = 1, .threads = kind->threads};
    plait_site *site, *none;
    PLAIT_TRY(plait_runtime_find_sites(model->runtime, &options, &site, &none, error));
    PLAIT_TRY(site->ops->start(site, error));
    int64_t isa = plait_max(kind->cpu.isa, model->options.isa);
    if (isa < site->executors->cpu.isa)
        return plait_fail(error, PLAIT_UNSUPPORTED, "this CPU cannot run kernels for %s",
                          plait_isas[isa].name);
    if (plan->usages[rank].peak_bytes > site->executors->memory_bytes)
        return plait_fail(error, PLAIT_UNSUPPORTED, "this host has too little memory for rank %d",
                          rank);
    plait_trial trial = {.site = site,
                         .plan = isolate(plan, rank),
                         .graph = model->binding.graph,
                         .symbols = model->binding.symbols,
                         .most_runs = MOST_RUNS,
                         .seconds = TIMING_SECONDS};
    plait_trial_result result;
    PLAIT_TRY(plait_trial_run(model->runtime, &trial, &result, error));
    printf("rank %d alone, on this host: %.4g ms in kernels (predicted: %.4g ms)\n", rank,
           result.call.median * 1e3, plan->usages[rank].compute_seconds * 1e3);
    return PLAIT_OK;
}

static plait_status explain_elsewhere(plait_command_call *call, plait_error *error) {
    const plait_command_line *line = call->line;
    int32_t rank = -1;
    PLAIT_TRY(plait_count_parse("--time-rank", line->timed_rank, 0, INT32_MAX, &rank, error));
    plait_machine machine;
    PLAIT_TRY(plait_cluster_read(line->options.arena, line->cluster,
                                 (int32_t)plait_max(line->options.ranks, 0), &machine, error));
    PLAIT_TRY(load_graph(call, error));
    plait_model *model = call->model;
    plait_request request = plait_options_request(&line->options, &machine, model->binding.symbols);
    request.skips_compiler = rank < 0;
    plait_plan *plan;
    PLAIT_TRY(plait_plan_create(model->binding.graph, &request, &plan, error));
    printf("predicted for %s, and not run:\n%s", line->cluster, plan->summary);
    plait_runtime_lock(call->runtime);
    plait_status status =
        rank < 0 ? PLAIT_OK : time_alone(model, &machine.controller, plan, rank, error);
    plait_runtime_unlock(call->runtime);
    plait_plan_destroy(plan);
    return status;
}

plait_status plait_command_explain(plait_runtime *runtime, const plait_command_line *line,
                                   plait_error *error) {
    if (line->timed_rank && !line->cluster)
        return plait_fail(error, PLAIT_INVALID, "--time-rank needs --cluster");
    plait_command_call call = {.line = line, .runtime = runtime};
    plait_status status = (line->cluster ? explain_elsewhere : explain_here)(&call, error);
    plait_call_free(&call);
    return status;
}
