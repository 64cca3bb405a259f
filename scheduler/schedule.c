/* The compile pipeline. */
#include "graph/base/integer.h"
#include "kernels/select.h"
#include "scheduler/passes.h"
#include "scheduler/summary.h"

#include <inttypes.h>
#include <math.h>

/* A plan that has been written but not compiled. */
typedef struct draft {
    const plait_graph *graph; /* the captured one */
    plait_plan *plan;
    plait_library *libraries; /* by kind of CPU */
} draft;

static const plait_cpu *find_cpu(const plait_plan *plan, const plait_machine *machine,
                                 int32_t rank) {
    return plan->in_process ? &machine->controller.cpu : &machine->ranks[rank].cpu;
}

static plait_passages keep_passages(plait_arena *arena, plait_passages passages) {
    passages.bytes =
        plait_arena_copy(arena, passages.bytes, (size_t)passages.count * sizeof(plait_size));
    return passages;
}

static plait_status write_template(const plait_frame *frame, const plait_cpu *cpu,
                                   const draft *written, plait_template *made, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    bool in_process = written->plan->in_process;
    plait_target target = {cpu, frame, &written->libraries[cpu->isa]};

    const plait_graph *graph = frame->split->axes->graph;
    if (!in_process) {
        plait_partitioned share = plait_partition(frame, arena);
        graph = share.graph;
        made->received = keep_passages(written->plan->arena, share.received);
        made->sent = keep_passages(written->plan->arena, share.sent);
    }
    graph = plait_kernels_select(graph, &plait_isas[cpu->isa], frame->typical, arena);
    plait_hoisted graphs = plait_hoist(graph, frame->is_fixed, in_process, arena);
    plait_status status = plait_assemble(&graphs, &target, arena, made, error);

    plait_arena_destroy(arena);
    return status;
}

/* Ranks share a template if they agree in all that write_template reads. */
static void **find_template(plait_table *known, const plait_frame *frame, const plait_cpu *cpu) {
    const plait_graph *graph = frame->split->axes->graph;
    int64_t *key = NULL,
            fields[] = {frame->seat.stage, cpu->isa, cpu->l1_bytes, cpu->l2_bytes, cpu->l3_bytes};
    int32_t count = 0;
    for (int32_t i = 0; i < PLAIT_COUNT_OF(fields); i++)
        PLAIT_PUSH(known->arena, key, count, fields[i]);
    for (int32_t i = 0; i < frame->slots.count; i++)
        PLAIT_PUSH(known->arena, key, count, frame->shares[i].length->id);
    for (int32_t i = 0; i < graph->output_count; i++)
        PLAIT_PUSH(known->arena, key, count,
                   plait_partition_writes(frame, graph->outputs[i].value));
    return plait_table_slot(known, key, (size_t)count * sizeof *key);
}

static plait_status write_programs(const plait_split *split, const draft *written,
                                   plait_arena *arena, plait_error *error) {
    plait_plan *plan = written->plan;
    plait_slots slots = plait_find_slots(split, arena);
    plait_table templates = {.arena = arena};
    for (int32_t rank = 0; rank < plait_max(1, split->grid.rank_count); rank++) {
        const plait_cpu *cpu = find_cpu(plan, split->request->machine, rank);
        plait_frame frame = plait_frame_make(split, slots, rank, arena);
        void **found = find_template(&templates, &frame, cpu);
        if (!*found) {
            *found = PLAIT_NEW(arena, plait_template, 1);
            PLAIT_TRY(write_template(&frame, cpu, written, *found, error));
        }
        PLAIT_TRY(
            plait_link_program(*found, &frame, rank, plan->arena, &plan->programs[rank], error));
    }
    return PLAIT_OK;
}

/* It takes the place of any plan that `written` had. */
static plait_status write_plan(const plait_split *split, draft *written, plait_error *error) {
    plait_plan_destroy(written->plan);
    plait_arena *arena = plait_arena_create();
    plait_plan *plan = written->plan = PLAIT_NEW(arena, plait_plan, 1);
    plan->arena = arena;
    plan->in_process = split->grid.rank_count == 0;
    plan->program_count = plan->in_process ? 1 : split->request->machine->rank_count;
    plan->programs = PLAIT_NEW(arena, plait_program, plan->program_count);
    for (int32_t rank = 0; rank < plan->program_count; rank++)
        plan->programs[rank].symbol_count = split->axes->graph->symbol_count;
    written->libraries = PLAIT_NEW(arena, plait_library, plait_isa_count);
    for (int32_t i = 0; i < plait_isa_count; i++)
        written->libraries[i] =
            (plait_library){.arena = arena, .known.arena = arena, .isa = &plait_isas[i]};
    plait_arena *scratch = plait_arena_create();
    plait_status status = write_programs(split, written, scratch, error);
    plait_arena_destroy(scratch);
    PLAIT_TRY(status);
    return plait_plan_measure(plan, written->graph, split, error);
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
    for (int32_t rank = 0; rank < plait_max(1, plan->forecast.rank_count); rank++) {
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

/* The number of ranks supposes that all but the process itself would be spread as it is now. */
static plait_status refuse(const plait_plan *plan, const plait_request *request,
                           plait_error *error) {
    int32_t worst = 0;
    double excess = 0;
    for (int32_t r = 0; r < plan->program_count; r++) {
        double ratio =
            plait_memory_for_tensors(plan->usages[r].peak_bytes) /
            plait_memory_for_tensors(plait_memory_limit(request, plan->in_process ? -1 : r));
        worst = ratio > excess ? r : worst;
        excess = fmax(excess, ratio);
    }
    double ranks = fmax(ceil(excess * fmax(1, plan->forecast.rank_count)),
                        fmax(1, request->machine->rank_count) + 1);
    return plait_fail(error, PLAIT_INVALID,
                      "the model needs %" PRId64 " bytes on a rank, but %s %" PRId64
                      ": give a rank that much, or use about %.0f ranks",
                      plan->usages[worst].peak_bytes,
                      request->memory_limit_bytes ? "memory_limit is" : "it has",
                      plait_memory_limit(request, plan->in_process ? -1 : worst), ranks);
}

/* Writes the fastest split that fits. Only a written plan knows its memory exactly, so after one
 * that does not fit, the others' estimates are taken to be as far out. The last resort is the split
 * with the least estimate. */
static plait_status write_fitting(plait_split *splits, int32_t count, draft *written,
                                  plait_error *error) {
    const plait_request *request = splits->request;
    plait_split *thriftiest = splits, *last = NULL;
    double most_bytes = INFINITY;
    for (plait_split *next = splits; next < splits + count; next++) {
        plait_forecast estimate = next->forecast;
        if (estimate.peak_bytes < thriftiest->forecast.peak_bytes)
            thriftiest = next;
        next->forecast.fits &= (double)estimate.peak_bytes <= most_bytes;
        if (!next->forecast.fits)
            continue;
        PLAIT_TRY(write_plan(last = next, written, error));
        if (written->plan->forecast.fits)
            return PLAIT_OK;
        double limit = (double)plait_memory_limit(request, written->plan->in_process ? -1 : 0);
        most_bytes = (double)estimate.peak_bytes *
                     fmin(0.99, limit / (double)written->plan->forecast.peak_bytes);
        next->forecast.fits = false;
    }
    if (thriftiest != last)
        PLAIT_TRY(write_plan(thriftiest, written, error));
    return written->plan->forecast.fits ? PLAIT_OK : refuse(written->plan, request, error);
}

/* On failure `written` may still hold a plan. */
static plait_status schedule(const plait_request *request, plait_arena *arena, draft *written,
                             plait_error *error) {
    const plait_graph *simple = plait_unflatten(written->graph, arena);
    PLAIT_TRY(plait_graph_status(simple, error));
    simple = plait_part_slices(simple, arena);
    PLAIT_TRY(plait_graph_status(simple, error));
    plait_axes axes = plait_find_axes(simple, request, arena);
    plait_split *splits;
    int32_t count;
    PLAIT_TRY(plait_find_splits(&axes, request, arena, &splits, &count, error));
    PLAIT_TRY(write_fitting(splits, count, written, error));
    plait_plan_summarize(written->plan, splits, count);
    return request->skips_compiler ? PLAIT_OK : compile_plan(written, request, error);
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
    draft written = {.graph = graph};
    plait_status status = schedule(hold_to_isa(request, arena), arena, &written, error);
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

/* Plans that split differently cannot share their weights, so a second needs as much again. */
static bool has_room_for_plans(const plait_graph *graph, const plait_request *request) {
    double bytes = 0;
    for (const plait_port *port = graph->sources; port < graph->sources + graph->source_count;
         port++)
        if (port->role == PLAIT_ROLE_WEIGHT)
            bytes += plait_size_estimate(plait_port_bytes(graph->sizes, port), request->symbols);
    return plait_memory_needed(PLAIT_SIZE_CLASSES * bytes) <= plait_memory_limit(request, 0);
}

/* Kernels suit every size, so only the choice of a split and of micro-batches depends on it. */
int32_t plait_plan_classify(const plait_graph *graph, const plait_request *request) {
    static const double most_operations[PLAIT_SIZE_CLASSES - 1] = {3e7, 1e9, 3e10};
    if (request->machine->rank_count < 2 || request->strategy == PLAIT_STRATEGY_DATA ||
        request->strategy == PLAIT_STRATEGY_TENSOR || !has_room_for_plans(graph, request))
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
