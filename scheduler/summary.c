#include "scheduler/summary.h"

#include "graph/base/integer.h"
#include "kernels/isa.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct meter {
    const plait_split *split;
    const int64_t *values;
    plait_arena *arena;
} meter;

/* With the threads' scratch. It is negative if it overflows. */
static double measure_arena(const meter *m, const plait_routine *routine, int32_t threads) {
    int64_t *offsets = PLAIT_NEW(m->arena, int64_t, routine->buffer_count), scratch = 0;
    int64_t bytes = plait_routine_place(routine, m->values, offsets);
    for (int32_t i = 0; i < routine->step_count; i++)
        if (routine->steps[i].kind == PLAIT_STEP_KERNEL)
            scratch = plait_max(scratch, m->values[routine->steps[i].scratch_bytes]);
    return bytes < 0 ? -1 : (double)bytes + (double)scratch * threads;
}

static double measure_pieces(const meter *m, const plait_piece *pieces, int32_t count) {
    double bytes = 0;
    for (int32_t i = 0; i < count; i++)
        bytes += (double)m->values[pieces[i].bytes];
    return bytes;
}

/* A recipe's resident, and what else it needs while it runs. */
typedef struct making {
    double kept, passing;
} making;

static int compare_makings(const void *left, const void *right) {
    const making *a = left, *b = right;
    return (a->kept < b->kept) - (a->kept > b->kept);
}

/* The most that is held while the residents are made, which a rank does from the largest down. In
 * process, weights are read where they lie. */
static double measure_loading(const meter *m, const plait_program *program, double *residents) {
    making *makings = PLAIT_NEW(m->arena, making, program->recipe_count);
    for (int32_t i = 0; i < program->recipe_count; i++) {
        const plait_routine *recipe = &program->recipes[i].routine;
        int32_t sent = m->split->grid.rank_count ? recipe->input_count : 0;
        makings[i] =
            (making){measure_pieces(m, recipe->outputs, 1),
                     measure_pieces(m, recipe->inputs, sent) + measure_arena(m, recipe, 0)};
    }
    qsort(makings, (size_t)program->recipe_count, sizeof *makings, compare_makings);
    double most = 0;
    for (int32_t i = 0; i < program->recipe_count; i++) {
        *residents += makings[i].kept;
        most = fmax(most, *residents + makings[i].passing);
    }
    return most;
}

static void count_steps(const meter *m, const plait_routine *routine, plait_usage *usage) {
    for (const plait_step *step = routine->steps; step < routine->steps + routine->step_count;
         step++) {
        usage->kernels += step->kind == PLAIT_STEP_KERNEL;
        if (step->kind == PLAIT_STEP_KERNEL || step->kind == PLAIT_STEP_RECEIVE ||
            step->kind == PLAIT_STEP_AWAIT)
            continue;
        usage->transfers++;
        usage->sent_bytes +=
            m->values[step->kind == PLAIT_STEP_SEND ? step->counts[0]
                                                    : routine->buffers[step->buffers[0]].bytes];
    }
}

static const plait_machine_rank *find_rank(const plait_split *split, int32_t rank) {
    const plait_machine *machine = split->request->machine;
    return split->grid.rank_count ? &machine->ranks[rank] : &machine->controller;
}

static plait_status measure(const plait_graph *graph, const plait_split *split,
                            const plait_program *program, int32_t rank, plait_arena *arena,
                            plait_usage *usage, plait_error *error) {
    const plait_routine *main = &program->main;
    int64_t *values = PLAIT_NEW(arena, int64_t, program->formula_count);
    PLAIT_TRY(plait_program_evaluate(program, split->request->symbols, values, error));
    meter m = {split, values, arena};
    double weights = 0, loading = measure_loading(&m, program, &weights), ports = 0;
    double workspace = measure_arena(&m, main, find_rank(split, rank)->threads);
    if (workspace < 0)
        return plait_fail(error, PLAIT_INVALID,
                          "these input sizes need more memory than can be addressed");
    for (int32_t i = 0; i < main->input_count; i++)
        if (graph->sources[main->inputs[i].port].role == PLAIT_ROLE_WEIGHT)
            weights += measure_pieces(&m, &main->inputs[i], 1);
    /* In process, inputs and outputs are the caller's. */
    if (split->grid.rank_count)
        ports = measure_pieces(&m, main->inputs, main->input_count) +
                measure_pieces(&m, main->outputs, main->output_count);
    *usage = (plait_usage){
        .weight_bytes = (int64_t)weights,
        .arena_bytes = (int64_t)measure_arena(&m, main, 0),
        .peak_bytes = plait_memory_needed(fmax(loading, weights + workspace + ports)),
        .compute_seconds = split->compute_seconds[plait_mesh_seat(&split->grid.mesh, rank).stage]};
    count_steps(&m, main, usage);
    return PLAIT_OK;
}

plait_status plait_plan_measure(plait_plan *plan, const plait_graph *graph,
                                const plait_split *split, plait_error *error) {
    plan->usages = PLAIT_NEW(plan->arena, plait_usage, plan->program_count);
    plan->forecast = split->forecast;
    plan->forecast.peak_bytes = 0;
    plan->forecast.fits = true;
    for (int32_t r = 0; r < plait_max(1, split->grid.rank_count); r++) {
        plait_arena *arena = plait_arena_create();
        plait_status status =
            measure(graph, split, &plan->programs[r], r, arena, &plan->usages[r], error);
        plait_arena_destroy(arena);
        PLAIT_TRY(status);
        int64_t peak = plan->usages[r].peak_bytes;
        plan->forecast.peak_bytes = plait_max(plan->forecast.peak_bytes, peak);
        plan->forecast.fits &=
            peak <= plait_memory_limit(split->request, plan->in_process ? -1 : r);
    }
    return PLAIT_OK;
}

static const char *spell_bytes(plait_arena *arena, int64_t bytes) {
    double size = (double)bytes;
    return size < 1e6 ? plait_arena_printf(arena, "%.1f kB", size / 1e3)
                      : plait_arena_printf(arena, "%.1f MB", size / 1e6);
}

/* "pipeline and data split over 8 ranks: 4 stages x 2 data, 16 micro-batches" */
static void print_forecast(plait_text *text, const plait_forecast *forecast) {
    static const char *const names[] = {"stages", "data", "sequence", "tensor"};
    const plait_mesh *mesh = &forecast->mesh;
    plait_text_printf(text, "%s", forecast->name);
    if (forecast->rank_count > 1)
        plait_text_printf(text, " over %d ranks", forecast->rank_count);
    const char *separator = ", as ";
    for (int32_t i = 0; i < PLAIT_COUNT_OF(names); i++) {
        int32_t count = i ? mesh->ways[i - 1] : mesh->stages;
        if (count > 1 && count < forecast->rank_count) {
            plait_text_printf(text, "%s%d %s", separator, count, names[i]);
            separator = " x ";
        }
    }
    if (mesh->micro_batches > 1)
        plait_text_printf(text, ", in %d micro-batches", mesh->micro_batches);
    plait_text_printf(text, " (predicted: %.3f ms", forecast->seconds * 1e3);
    if (!forecast->fits)
        plait_text_printf(text, "; does not fit, at %s",
                          spell_bytes(text->arena, forecast->peak_bytes));
    plait_text_printf(text, ")\n");
}

static const char *spell_usage(const plait_plan *plan, const plait_split *split, int32_t rank) {
    const plait_usage *usage = &plan->usages[rank];
    if (!plan->in_process && rank >= plan->forecast.rank_count)
        return "idle";
    const plait_machine *machine = split->request->machine;
    const plait_cpu *cpu = plan->in_process ? &machine->controller.cpu : &machine->ranks[rank].cpu;
    plait_text text = {.arena = plan->arena};
    plait_text_printf(&text, "%d %s kernels, %s of weights, %s of temporaries", usage->kernels,
                      plait_isas[cpu->isa].name, spell_bytes(text.arena, usage->weight_bytes),
                      spell_bytes(text.arena, usage->arena_bytes));
    if (usage->transfers)
        plait_text_printf(&text, ", %s through %d %s", spell_bytes(text.arena, usage->sent_bytes),
                          usage->transfers,
                          plan->forecast.mesh.stages > 1 ? "transfers" : "collectives");
    return plait_text_string(&text);
}

/* Ranks that are alike share a line. */
static void print_ranks(plait_text *text, const plait_plan *plan, const plait_split *split) {
    const char **usages = PLAIT_NEW(text->arena, const char *, plan->program_count);
    for (int32_t r = 0; r < plan->program_count; r++)
        usages[r] = spell_usage(plan, split, r);
    for (int32_t first = 0; first < plan->program_count; first++) {
        int32_t last = first, others = 0;
        for (int32_t r = first + 1; usages[first] && r < plan->program_count; r++) {
            if (usages[r] && strcmp(usages[r], usages[first]) == 0) {
                usages[last = r] = NULL;
                others++;
            }
        }
        if (others > 0 && last == first + others)
            plait_text_printf(text, "  ranks %d to %d: %s\n", first, last, usages[first]);
        else if (others > 0)
            plait_text_printf(text, "  rank %d and %d more: %s\n", first, others, usages[first]);
        else if (usages[first])
            plait_text_printf(text, "  rank %d: %s\n", first, usages[first]);
    }
}

/* The first of each kind, or the first of it that fits. */
static void find_alternatives(plait_plan *plan, const plait_split *splits, int32_t split_count) {
    for (int32_t pass = 0; pass < 2; pass++) {
        for (int32_t i = 0; i < split_count; i++) {
            const plait_forecast *next = &splits[i].forecast;
            bool is_new = next->fits == (pass == 0) && next->name != plan->forecast.name;
            for (int32_t j = 0; is_new && j < plan->alternative_count; j++)
                is_new = next->name != plan->alternatives[j].name;
            if (is_new)
                PLAIT_PUSH(plan->arena, plan->alternatives, plan->alternative_count, *next);
        }
    }
}

void plait_plan_summarize(plait_plan *plan, const plait_split *splits, int32_t split_count) {
    enum { MOST_SHOWN = 6 };
    plait_text text = {.arena = plan->arena};
    find_alternatives(plan, splits, split_count);
    plait_text_printf(&text, "plan: ");
    print_forecast(&text, &plan->forecast);
    print_ranks(&text, plan, splits);
    for (int32_t i = 0; i < plait_min(plan->alternative_count, MOST_SHOWN); i++) {
        plait_text_printf(&text, "  not taken: ");
        print_forecast(&text, &plan->alternatives[i]);
    }
    plan->summary = plait_text_string(&text);
}
