#include "launch/rates/trial.h"

#include <inttypes.h>
#include <unistd.h>

#include "executor/clock.h"
#include "executor/pages.h"
#include "graph/base/integer.h"
#include "graph/capture/guards.h"
#include "launch/controller/plans.h"
#include "launch/rates/samples.h"

enum { FEWEST_RUNS = 3 };

/* Untouched pages that stand for all of a graph's sources, or for all of its outputs. */
typedef struct stand_in {
    void *pages;
    int64_t bytes;
    const plait_tensor **tensors;
} stand_in;

static plait_status make_stand_in(const plait_trial *trial, const plait_port *ports, int32_t count,
                                  stand_in *made, plait_error *error) {
    plait_arena *arena = trial->plan->arena;
    plait_tensor *tensors = PLAIT_NEW(arena, plait_tensor, count);
    *made = (stand_in){.bytes = 1, .tensors = PLAIT_NEW(arena, const plait_tensor *, count)};
    for (int32_t i = 0; i < count; i++) {
        int64_t bytes;
        PLAIT_TRY(plait_port_describe(&ports[i], trial->symbols, &tensors[i], &bytes, error));
        made->bytes = plait_max(made->bytes, bytes);
    }
    made->pages = plait_pages_map((size_t)made->bytes);
    if (!made->pages)
        return plait_fail(error, PLAIT_SYSTEM, "out of memory: a tensor needs %" PRId64 " bytes",
                          made->bytes);
    for (int32_t i = 0; i < count; i++) {
        tensors[i].data = made->pages;
        made->tensors[i] = &tensors[i];
    }
    return PLAIT_OK;
}

static double thread_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static plait_timing summarize(plait_samples *samples) {
    return (plait_timing){plait_samples_quantile(samples, 0), plait_samples_quantile(samples, 0.5)};
}

static plait_status time_runs(const plait_trial *trial, plait_deployment *deployment,
                              const plait_binding *binding, plait_trial_result *result,
                              plait_error *error) {
    const plait_plan *plan = trial->plan;
    plait_samples calls = {0}, *ranks = PLAIT_NEW(plan->arena, plait_samples, plan->program_count);
    PLAIT_TRY(trial->site->ops->run(deployment, binding, error));
    double thread_start = thread_seconds();
    int64_t first_ns = plait_clock_ns(), end_ns = first_ns + (int64_t)(trial->seconds * 1e9);
    while (calls.count < FEWEST_RUNS ||
           (calls.count < trial->most_runs && plait_clock_ns() < end_ns)) {
        if (trial->pause_us)
            usleep((useconds_t)trial->pause_us);
        int64_t start_ns = plait_clock_ns();
        PLAIT_TRY(trial->site->ops->run(deployment, binding, error));
        int64_t call_ns = plait_clock_ns() - start_ns;
        plait_samples_add(plan->arena, &calls, (double)call_ns / 1e9);
        for (int32_t r = 0; r < plan->program_count; r++) {
            int64_t own_ns = plan->in_process ? call_ns : deployment->shares[r].elapsed_ns;
            plait_samples_add(plan->arena, &ranks[r], (double)own_ns / 1e9);
        }
    }
    result->running_share =
        (thread_seconds() - thread_start) * 1e9 / (double)(plait_clock_ns() - first_ns);
    result->call = summarize(&calls);
    result->ranks = PLAIT_NEW(plan->arena, plait_timing, plan->program_count);
    for (int32_t r = 0; r < plan->program_count; r++)
        result->ranks[r] = summarize(&ranks[r]);
    return PLAIT_OK;
}

static plait_status deploy(plait_runtime *runtime, const plait_trial *trial,
                           const plait_binding *binding, plait_trial_result *result,
                           plait_error *error) {
    plait_site *site = trial->site;
    plait_deployment deployment =
        plait_deployment_make(trial->plan, trial->graph, site, ++runtime->serial);
    PLAIT_TRY(plait_deployment_size(&deployment, trial->symbols, error));
    /* As those of a file's weights, these identities are never a caller's. */
    for (int32_t i = 0; i < trial->graph->source_count; i++)
        binding->stamps[i] = (plait_weight_stamp){~(uint64_t)++runtime->serial, 1};
    PLAIT_TRY(site->ops->install(&deployment, error));
    deployment.generation = site->generation;
    deployment.epoch = ++runtime->serial;
    plait_status status = site->ops->supply(&deployment, binding, error);
    if (status == PLAIT_OK)
        status = time_runs(trial, &deployment, binding, result, error);
    if (deployment.generation == site->generation)
        site->ops->release(&deployment);
    return status;
}

plait_status plait_trial_run(plait_runtime *runtime, const plait_trial *trial,
                             plait_trial_result *result, plait_error *error) {
    const plait_graph *graph = trial->graph;
    stand_in sources = {0}, outputs = {0};
    plait_status status =
        make_stand_in(trial, graph->sources, graph->source_count, &sources, error);
    if (status == PLAIT_OK)
        status = make_stand_in(trial, graph->outputs, graph->output_count, &outputs, error);
    plait_binding binding = {
        .graph = graph,
        .file = &(plait_model_file){0},
        .symbols = trial->symbols,
        .sources = sources.tensors,
        .outputs = outputs.tensors,
        .stamps = PLAIT_NEW(trial->plan->arena, plait_weight_stamp, graph->source_count),
        .fresh = true};
    if (status == PLAIT_OK)
        status = deploy(runtime, trial, &binding, result, error);
    plait_pages_unmap(sources.pages, (size_t)sources.bytes);
    plait_pages_unmap(outputs.pages, (size_t)outputs.bytes);
    return status;
}
