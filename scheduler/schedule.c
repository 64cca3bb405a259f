/* The compile pipeline. */
#include "graph/base/integer.h"
#include "kernels/select.h"
#include "scheduler/passes.h"
#include "scheduler/summary.h"

#include <inttypes.h>

/* A plan that has been written but not compiled. */
typedef struct draft {
    plait_plan *plan;
    plait_library *libraries; /* by kind of CPU */
    int64_t peak_bytes;
} draft;

static const plait_cpu *find_cpu(const plait_plan *plan, const plait_machine *machine,
                                 int32_t rank) {
    return plan->in_process ? &machine->controller.cpu : &machine->ranks[rank].cpu;
}

/* A dimension of size 0 or 1, or a rank's share of that size, hides what it costs at any other. */
static const int64_t *find_typical_sizes(const plait_split *split, plait_arena *arena) {
    int32_t count = split->axes->graph->symbol_count;
    int64_t *typical = PLAIT_NEW(arena, int64_t, count),
            least = 2 * plait_max(1, split->rank_count);
    for (int32_t i = 0; i < count; i++) {
        int64_t given = split->request->symbols[i];
        typical[i] = given >= 0 && given < least ? least : given;
    }
    return typical;
}

static plait_status write_program(const plait_split *split, int32_t rank, draft *written,
                                  plait_error *error) {
    plait_plan *plan = written->plan;
    plait_arena *arena = plait_arena_create();
    const plait_cpu *cpu = find_cpu(plan, split->request->machine, rank);
    const plait_graph *graph = split->axes->graph;
    plait_target target = {cpu, find_typical_sizes(split, arena), split->rank_count,
                           &written->libraries[cpu->isa]};

    if (!plan->in_process)
        graph = plait_partition(split, rank, arena);
    graph = plait_kernels_select(graph, &plait_isas[cpu->isa], target.symbols, arena);
    plait_hoisted graphs = plait_hoist(graph, plan->in_process, arena);
    plait_status status = plait_assemble(&graphs, &target, arena, &plan->programs[rank], error);

    plait_arena_destroy(arena);
    return status;
}

static plait_status write_plan(const plait_graph *graph, const plait_split *split, draft *written,
                               plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_plan *plan = written->plan = PLAIT_NEW(arena, plait_plan, 1);
    plan->arena = arena;
    plan->in_process = split->rank_count == 0;
    plan->program_count = plan->in_process ? 1 : split->rank_count;
    plan->programs = PLAIT_NEW(arena, plait_program, plan->program_count);
    written->libraries = PLAIT_NEW(arena, plait_library, plait_isa_count);
    for (int32_t i = 0; i < plait_isa_count; i++)
        written->libraries[i] =
            (plait_library){.arena = arena, .known.arena = arena, .isa = &plait_isas[i]};
    for (int32_t rank = 0; rank < plan->program_count; rank++)
        PLAIT_TRY(write_program(split, rank, written, error));
    return plait_plan_summarize(plan, split, graph, &written->peak_bytes, error);
}

static plait_status compile_plan(const draft *written, const plait_request *request,
                                 plait_error *error) {
    plait_plan *plan = written->plan;
    plait_toolchain toolchain = {request->cache_dir, request->compiler,
                                 (int32_t)plait_max(1, request->machine->controller.threads)};
    bool compiled = false;
    for (int32_t i = 0; i < plait_isa_count; i++)
        if (written->libraries[i].kernel_count > 0)
            PLAIT_TRY(plait_library_build(&written->libraries[i], &toolchain, &compiled, error));
    plan->from_cache = !compiled;
    for (int32_t rank = 0; rank < plan->program_count; rank++) {
        const plait_library *library =
            &written->libraries[find_cpu(plan, request->machine, rank)->isa];
        plait_program *program = &plan->programs[rank];
        program->objects = library->objects;
        program->object_count = library->unit_count;
        program->kernels = library->kernels;
        program->kernel_count = library->kernel_count;
    }
    return PLAIT_OK;
}

/* Takes the fastest split that fits. On failure `written` may still hold a plan. */
static plait_status schedule(const plait_graph *graph, const plait_request *request,
                             plait_arena *arena, draft *written, plait_error *error) {
    const plait_graph *simple = plait_unflatten(graph, arena);
    PLAIT_TRY(plait_graph_status(simple, error));
    simple = plait_part_slices(simple, arena);
    PLAIT_TRY(plait_graph_status(simple, error));
    plait_axes axes = plait_find_axes(simple, arena);
    plait_split splits[PLAIT_MOST_SPLITS];
    int32_t count;
    PLAIT_TRY(plait_find_splits(&axes, request, arena, splits, &count, error));
    int64_t least_bytes = INT64_MAX;
    for (int32_t i = 0; i < count; i++) {
        plait_plan_destroy(written->plan);
        PLAIT_TRY(write_plan(graph, &splits[i], written, error));
        if (request->memory_limit_bytes == 0 || written->peak_bytes <= request->memory_limit_bytes)
            return request->skips_compiler ? PLAIT_OK : compile_plan(written, request, error);
        least_bytes = plait_min(least_bytes, written->peak_bytes);
    }
    return plait_fail(error, PLAIT_INVALID,
                      "the model needs %" PRId64 " bytes on a rank, but memory_limit is %" PRId64
                      ": raise it, or use more ranks",
                      least_bytes, request->memory_limit_bytes);
}

static plait_machine_rank hold_rank(plait_machine_rank rank, int32_t isa) {
    rank.cpu.isa = (int32_t)plait_max(rank.cpu.isa, isa);
    return rank;
}

/* The request, on a machine whose CPUs have no more than the instruction set that it allows. */
static const plait_request *hold_to_isa(const plait_request *request, plait_arena *arena) {
    plait_machine *machine = plait_arena_copy(arena, request->machine, sizeof *machine);
    plait_machine_rank *ranks = PLAIT_NEW(arena, plait_machine_rank, machine->rank_count);
    for (int32_t r = 0; r < machine->rank_count; r++)
        ranks[r] = hold_rank(machine->ranks[r], request->isa);
    machine->ranks = ranks;
    machine->controller = hold_rank(machine->controller, request->isa);
    plait_request *held = plait_arena_copy(arena, request, sizeof *held);
    held->machine = machine;
    return held;
}

plait_status plait_plan_create(const plait_graph *graph, const plait_request *request,
                               plait_plan **plan, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    draft written = {0};
    plait_status status = schedule(graph, hold_to_isa(request, arena), arena, &written, error);
    plait_arena_destroy(arena);
    if (status != PLAIT_OK)
        plait_plan_destroy(written.plan);
    *plan = status == PLAIT_OK ? written.plan : NULL;
    return status;
}

void plait_plan_destroy(plait_plan *plan) {
    if (plan)
        plait_arena_destroy(plan->arena);
}

/* Kernels suit every size, so only the choice of a split depends on it. */
int32_t plait_plan_classify(const plait_graph *graph, const plait_request *request) {
    static const double most_operations[PLAIT_SIZE_CLASSES - 1] = {3e7, 1e9, 3e10};
    if (request->machine->rank_count < 2 || request->strategy != PLAIT_STRATEGY_AUTO)
        return 0;
    double operations = 0;
    for (int32_t id = 0; id < graph->node_count; id++)
        operations +=
            plait_size_estimate(plait_node_cost(graph->sizes, graph->nodes[id]), request->symbols);
    int32_t found = 0;
    while (found < PLAIT_SIZE_CLASSES - 1 && operations > most_operations[found])
        found++;
    return found;
}
