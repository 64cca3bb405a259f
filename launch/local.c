#include "launch/local.h"

#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "graph/base/integer.h"

enum {
    /* A large weight is packed in rounds of about this size, to keep little of a file in memory. */
    ROUND_BYTES = 4 << 20,
    /* A recipe that reads by columns maps the whole weight again in every round. */
    MOST_ROUNDS = 32,
};

typedef struct local_site {
    plait_site base;
    plait_arena *arena;
    plait_placement_request request;
    const plait_openmp *openmp;
    plait_executor *executor;
    plait_machine_rank description;
    struct utsname system;
} local_site;

/* The memory that a routine is given for some pieces, and stand-ins for those in other layouts. */
typedef struct piece_memory {
    void **pointers;
    plait_store *stores;
    int32_t count;
} piece_memory;

typedef struct local_plan {
    plait_executable *executable;
    piece_memory inputs, outputs;
    int32_t *moving; /* the inputs that each run must look at: not weights that are read in place */
    int32_t moving_count;
    int32_t *stale;
} local_plan;

static piece_memory make_memory(plait_arena *arena, int32_t count) {
    return (piece_memory){PLAIT_NEW(arena, void *, count), PLAIT_NEW(arena, plait_store, count),
                          count};
}

static void free_memory(const piece_memory *memory) {
    for (int32_t i = 0; i < memory->count; i++)
        free(memory->stores[i].data);
}

static bool is_stand_in(const piece_memory *memory, int32_t i) {
    return memory->pointers[i] == memory->stores[i].data;
}

static plait_status place(const piece_memory *memory, int32_t i, const plait_box *box,
                          const plait_tensor *whole, plait_error *error) {
    if (plait_box_find(box, whole, &memory->pointers[i]))
        return PLAIT_OK;
    PLAIT_TRY(plait_store_reserve(&memory->stores[i], box->bytes, error));
    memory->pointers[i] = memory->stores[i].data;
    return PLAIT_OK;
}

static plait_status place_input(const piece_memory *memory, int32_t i, const plait_box *box,
                                const plait_binding *binding, plait_error *error) {
    PLAIT_TRY(place(memory, i, box, binding->sources[box->port], error));
    if (is_stand_in(memory, i))
        plait_box_fill(box, binding->sources[box->port], memory->pointers[i]);
    return PLAIT_OK;
}

static plait_status start(plait_site *base, plait_error *error) {
    local_site *site = (local_site *)base;
    if (site->executor)
        return PLAIT_OK;
    PLAIT_TRY(plait_executor_create(&site->request, false, &site->executor, error));
    plait_executor_prefer(site->executor, site->openmp);
    const plait_placement *placement = plait_executor_placement(site->executor);
    site->description = plait_placement_describe(placement);
    base->executors = &site->description;
    base->executor_count = 1;
    return PLAIT_OK;
}

static plait_status install(plait_deployment *deployment, plait_error *error) {
    const plait_program *program = deployment->shares->program;
    plait_arena *arena = deployment->plan->arena;
    local_plan *plan = deployment->local = PLAIT_NEW(arena, local_plan, 1);
    plan->inputs = make_memory(arena, program->main.input_count);
    plan->outputs = make_memory(arena, program->main.output_count);
    plan->moving = PLAIT_NEW(arena, int32_t, program->main.input_count);
    plan->stale = PLAIT_NEW(arena, int32_t, program->recipe_count);
    return plait_executable_create(((local_site *)deployment->site)->executor, program,
                                   &plan->executable, error);
}

typedef struct packing {
    const plait_binding *binding;
    const plait_routine *routine;
} packing;

static void release_sources(const void *context) {
    const packing *work = context;
    for (int32_t i = 0; i < work->routine->input_count; i++) {
        const plait_tensor *source = work->binding->sources[work->routine->inputs[i].port];
        plait_model_file_release(work->binding->file, plait_tensor_span(source));
    }
}

static plait_status make_resident(const plait_deployment *deployment, const plait_binding *binding,
                                  int32_t recipe, plait_error *error) {
    const plait_share *share = deployment->shares;
    const plait_routine *routine = &share->program->recipes[recipe].routine;
    const local_plan *plan = deployment->local;
    plait_arena *arena = plait_arena_create();
    piece_memory memory = make_memory(arena, routine->input_count);
    plait_status status = PLAIT_OK;
    int64_t bytes = 0;
    for (int32_t i = 0; i < routine->input_count && status == PLAIT_OK; i++) {
        plait_box box = plait_box_make(&routine->inputs[i], share->values);
        status = place_input(&memory, i, &box, binding, error);
        bytes += box.bytes;
    }
    packing work = {binding, routine};
    int64_t parts = bytes / ROUND_BYTES / deployment->site->executors->threads;
    plait_rounds rounds = {(int32_t)plait_min(1 + parts, MOST_ROUNDS), release_sources, &work};
    bool in_rounds = parts > 0 && binding->file->mapping.data;
    if (status == PLAIT_OK)
        status = plait_executable_make_resident(plan->executable, recipe, binding->stamps,
                                                memory.pointers, in_rounds ? &rounds : NULL, error);
    release_sources(&work);
    free_memory(&memory);
    plait_arena_destroy(arena);
    return status;
}

static plait_status supply(plait_deployment *deployment, const plait_binding *binding,
                           plait_error *error) {
    const local_plan *plan = deployment->local;
    int32_t count = plait_executable_find_stale(plan->executable, binding->stamps, plan->stale);
    deployment->site->clock += count;
    plait_share_order_recipes(deployment->shares, plan->stale, count);
    for (int32_t i = 0; i < count; i++) {
        PLAIT_TRY(plait_halt_check(deployment->site->interrupted, error));
        PLAIT_TRY(make_resident(deployment, binding, plan->stale[i], error));
    }
    return PLAIT_OK;
}

/* The executor reads the controller's own stamps, so there is nobody else to tell. */
static plait_status invalidate(plait_deployment *deployment, plait_error *error) {
    (void)deployment, (void)error;
    return PLAIT_OK;
}

static void find_moving(local_plan *plan, const plait_share *share, const plait_binding *binding) {
    plan->moving_count = 0;
    for (int32_t i = 0; i < plan->inputs.count; i++) {
        const plait_box *box = &share->inputs[i];
        if (binding->graph->sources[box->port].role != PLAIT_ROLE_WEIGHT ||
            !plait_box_find(box, binding->sources[box->port], &plan->inputs.pointers[i]))
            plan->moving[plan->moving_count++] = i;
    }
}

static plait_status run(plait_deployment *deployment, const plait_binding *binding,
                        plait_error *error) {
    const plait_share *share = deployment->shares;
    local_plan *plan = deployment->local;
    if (binding->fresh)
        find_moving(plan, share, binding);
    for (int32_t at = 0; at < plan->moving_count; at++) {
        int32_t i = plan->moving[at];
        PLAIT_TRY(place_input(&plan->inputs, i, &share->inputs[i], binding, error));
    }
    for (int32_t i = 0; i < plan->outputs.count; i++) {
        const plait_box *box = &share->outputs[i];
        PLAIT_TRY(place(&plan->outputs, i, box, binding->outputs[box->port], error));
    }
    plait_run request = {.symbols = binding->symbols,
                         .inputs = plan->inputs.pointers,
                         .outputs = plan->outputs.pointers,
                         .stamps = binding->stamps,
                         .halt = deployment->site->interrupted};
    PLAIT_TRY(plait_executable_run(plan->executable, &request, error));
    for (int32_t i = 0; i < plan->outputs.count; i++) {
        const plait_box *box = &share->outputs[i];
        if (is_stand_in(&plan->outputs, i))
            plait_box_drain(box, binding->outputs[box->port], plan->outputs.pointers[i]);
    }
    return PLAIT_OK;
}

static void release(plait_deployment *deployment) {
    const local_plan *plan = deployment->local;
    plait_executable_destroy(plan->executable);
    free_memory(&plan->inputs);
    free_memory(&plan->outputs);
}

static void forget(plait_site *base, const int64_t *identities, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        plait_executor_forget(((local_site *)base)->executor, (uint64_t)identities[i]);
}

static plait_rank_stats report(plait_site *base, int32_t rank) {
    (void)rank;
    local_site *site = (local_site *)base;
    const plait_placement *placement = plait_executor_placement(site->executor);
    plait_executor_counters counters = plait_executor_count(site->executor);
    return (plait_rank_stats){.pid = getpid(),
                              .host = site->system.nodename,
                              .cpus = placement->cpus,
                              .cpu_count = placement->threads,
                              .kernels_run = counters.kernels_run,
                              .weight_bytes = counters.resident_bytes};
}

static void destroy(plait_site *base) {
    local_site *site = (local_site *)base;
    if (site->executor)
        plait_executor_destroy(site->executor);
    plait_arena_destroy(site->arena);
}

plait_site *plait_local_site_create(int32_t threads, const plait_openmp *openmp) {
    static const plait_site_ops ops = {.start = start,
                                       .install = install,
                                       .supply = supply,
                                       .invalidate = invalidate,
                                       .run = run,
                                       .release = release,
                                       .forget = forget,
                                       .report = report,
                                       .destroy = destroy};
    plait_arena *arena = plait_arena_create();
    local_site *site = PLAIT_NEW(arena, local_site, 1);
    site->base = (plait_site){.ops = &ops, .generation = 1};
    site->arena = arena;
    site->request.threads = threads;
    site->openmp = openmp;
    uname(&site->system);
    return &site->base;
}
