#include "scheduler/summary.h"

#include "graph/base/integer.h"
#include "kernels/isa.h"

typedef struct totals {
    int32_t kernels, collectives;
    int64_t weight_bytes, arena_bytes, sent_bytes;
} totals;

static plait_status add_up(const plait_program *program, const plait_graph *graph,
                           const int64_t *symbols, plait_arena *arena, totals *sum,
                           plait_error *error) {
    const plait_routine *routine = &program->main;
    int64_t *values = PLAIT_NEW(arena, int64_t, program->formula_count);
    PLAIT_TRY(plait_program_evaluate(program, symbols, values, error));
    sum->arena_bytes =
        plait_routine_place(routine, values, PLAIT_NEW(arena, int64_t, routine->buffer_count));
    if (sum->arena_bytes < 0)
        return plait_fail(error, PLAIT_INVALID,
                          "these input sizes need more memory than can be addressed");
    for (int32_t i = 0; i < program->recipe_count; i++)
        sum->weight_bytes += values[program->recipes[i].routine.outputs[0].bytes];
    for (int32_t i = 0; i < routine->input_count; i++)
        if (graph->sources[routine->inputs[i].port].role == PLAIT_ROLE_WEIGHT)
            sum->weight_bytes += values[routine->inputs[i].bytes];
    for (int32_t i = 0; i < routine->step_count; i++) {
        const plait_step *step = &routine->steps[i];
        sum->kernels += step->kind == PLAIT_STEP_KERNEL;
        sum->collectives += step->kind != PLAIT_STEP_KERNEL;
        if (step->kind != PLAIT_STEP_KERNEL)
            sum->sent_bytes += values[routine->buffers[step->buffers[0]].bytes];
    }
    return PLAIT_OK;
}

static const char *spell_bytes(plait_arena *arena, int64_t bytes) {
    double size = (double)bytes;
    return size < 1e6 ? plait_arena_printf(arena, "%.1f kB", size / 1e3)
                      : plait_arena_printf(arena, "%.1f MB", size / 1e6);
}

plait_status plait_plan_summarize(plait_plan *plan, const plait_split *split,
                                  const plait_graph *graph, int64_t *peak_bytes,
                                  plait_error *error) {
    const plait_machine *machine = split->request->machine;
    plait_arena *arena = plan->arena;
    plait_text text = {.arena = arena};
    if (plan->in_process)
        plait_text_printf(&text, "plan: in process%s",
                          machine->rank_count > 1 ? ", since no split is predicted to be faster"
                                                  : "");
    else
        plait_text_printf(&text, "plan: %s split over %d ranks, along %d %s", split->name,
                          split->rank_count, split->axis_count,
                          split->axis_count == 1 ? "axis" : "axes");
    plait_text_printf(&text, " (predicted: %.3f ms)\n", split->seconds * 1e3);
    *peak_bytes = 0;
    plan->usages = PLAIT_NEW(arena, plait_usage, plan->program_count);
    for (int32_t r = 0; r < plan->program_count; r++) {
        totals sum = {0};
        PLAIT_TRY(add_up(&plan->programs[r], graph, split->request->symbols, arena, &sum, error));
        *peak_bytes = plait_max(*peak_bytes, sum.weight_bytes + sum.arena_bytes);
        plan->usages[r] =
            (plait_usage){sum.weight_bytes, sum.arena_bytes, sum.weight_bytes + sum.arena_bytes,
                          sum.sent_bytes,   sum.kernels,     sum.collectives,
                          split->seconds};
        const plait_machine_rank *rank =
            plan->in_process ? &machine->controller : &machine->ranks[r];
        plait_text_printf(&text, "  rank %d: %d %s kernels, %s of weights, %s of temporaries", r,
                          sum.kernels, plait_isas[rank->cpu.isa].name,
                          spell_bytes(arena, sum.weight_bytes),
                          spell_bytes(arena, sum.arena_bytes));
        if (sum.collectives)
            plait_text_printf(&text, ", %s through %d collectives",
                              spell_bytes(arena, sum.sent_bytes), sum.collectives);
        plait_text_printf(&text, "\n");
    }
    plan->forecast = (plait_forecast){.name = split->name,
                                      .rank_count = split->rank_count,
                                      .seconds = split->seconds,
                                      .compute_seconds = split->seconds,
                                      .peak_bytes = *peak_bytes,
                                      .fits = true};
    plan->summary = plait_text_string(&text);
    return PLAIT_OK;
}
