/* Which sites a model's options call for. Models whose options agree share them. */
#include <string.h>

#include "launch/controller/runtime.h"
#include "launch/job/environment.h"
#include "launch/job/site.h"
#include "launch/local.h"

static plait_site *add_site(plait_runtime *runtime, plait_site *site) {
    PLAIT_PUSH(runtime->arena, runtime->sites, runtime->site_count, site);
    return site;
}

static void **slot_for(plait_runtime *runtime, const char *key) {
    return plait_table_slot(&runtime->known_sites, key, strlen(key));
}

static plait_site *find_local(plait_runtime *runtime, const plait_options *options) {
    void **slot = slot_for(runtime, plait_arena_printf(options->arena, "1 %d", options->threads));
    if (!*slot)
        *slot = add_site(runtime, plait_local_site_create(options->threads, runtime->openmp));
    return *slot;
}

static plait_site *find_job(plait_runtime *runtime, const plait_options *options,
                            int32_t rank_count) {
    plait_text key = {.arena = options->arena};
    plait_text_printf(&key, "%d %d", rank_count, options->threads);
    int32_t word_count = 0;
    for (; options->mpirun[word_count]; word_count++)
        plait_text_printf(&key, " %s", options->mpirun[word_count]);
    void **slot = slot_for(runtime, plait_text_string(&key));
    if (*slot)
        return *slot;
    const char **launcher = PLAIT_NEW(runtime->arena, const char *, word_count + 1);
    for (int32_t i = 0; i < word_count; i++)
        launcher[i] = plait_arena_printf(runtime->arena, "%s", options->mpirun[i]);
    plait_job_request request = {rank_count, options->threads, runtime->executable, launcher};
    return *slot = add_site(runtime, plait_job_site_create(&request));
}

static plait_status find_waiting(plait_runtime *runtime, const plait_options *options,
                                 int32_t rank_count, plait_site **site, plait_error *error) {
    if (options->ranks > 1 && options->ranks != rank_count)
        return plait_fail(error, PLAIT_INVALID, "ranks is %d, but the launcher started %d",
                          options->ranks, rank_count);
    void **slot = slot_for(runtime, "launcher");
    if (!*slot) {
        plait_job_request request = {.rank_count = rank_count, .threads = options->threads};
        *slot = add_site(runtime, plait_job_site_create(&request));
        runtime->launcher_threads = options->threads;
    }
    if (options->threads != 0 && options->threads != runtime->launcher_threads)
        return plait_fail(error, PLAIT_INVALID,
                          "threads is %d, but an earlier model has set it for the launcher's ranks",
                          options->threads);
    *site = *slot;
    return PLAIT_OK;
}

plait_status plait_runtime_find_sites(plait_runtime *runtime, const plait_options *options,
                                      plait_site **local, plait_site **ranks, plait_error *error) {
    if (options->hosts)
        return plait_fail(error, PLAIT_UNSUPPORTED,
                          "hosts is '%s', but ranks run only on this host: leave it unset",
                          options->hosts);
    *local = find_local(runtime, options);
    *ranks = NULL;
    int32_t waiting = plait_environment_waiting_ranks();
    if (waiting > 0 && options->ranks != 1)
        return find_waiting(runtime, options, waiting, ranks, error);
    int32_t rank_count = options->ranks;
    if (rank_count == PLAIT_RANKS_AUTO) {
        plait_placement host;
        PLAIT_TRY(
            plait_placement_find(options->arena, &(plait_placement_request){0}, &host, error));
        rank_count = host.numa_nodes;
    }
    if (rank_count > 1)
        *ranks = find_job(runtime, options, rank_count);
    return PLAIT_OK;
}
