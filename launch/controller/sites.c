/* Which sites a model's options call for. Models whose options agree share them. */
#include <string.h>

#include "launch/controller/runtime.h"
#include "launch/job/environment.h"
#include "launch/job/hosts.h"
#include "launch/job/site.h"
#include "launch/local.h"

static plait_site *add_site(plait_runtime *runtime, plait_site *site) {
    site->interrupted = &runtime->interrupted;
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

static plait_site *add_job(plait_runtime *runtime, const plait_options *options, int32_t rank_count,
                           const char *const *launcher) {
    plait_job_request request = {.rank_count = rank_count,
                                 .threads = options->threads,
                                 .executable = runtime->executable,
                                 .launcher = launcher,
                                 .timeout_ms = options->timeout_ms};
    return add_site(runtime, plait_job_site_create(&request));
}

/* `hosts` may be NULL. */
static plait_site *find_job(plait_runtime *runtime, const plait_options *options,
                            int32_t rank_count, const char *hosts) {
    const char **words = NULL;
    int32_t count = 0;
    for (const char *const *word = options->mpirun; *word; word++)
        PLAIT_PUSH(options->arena, words, count, *word);
    if (hosts) {
        PLAIT_PUSH(options->arena, words, count, "--host");
        PLAIT_PUSH(options->arena, words, count, hosts);
    }
    plait_text key = {.arena = options->arena};
    plait_text_printf(&key, "%d %d %d", rank_count, options->threads, options->timeout_ms);
    for (int32_t i = 0; i < count; i++)
        plait_text_printf(&key, " %s", words[i]);
    void **slot = slot_for(runtime, plait_text_string(&key));
    if (*slot)
        return *slot;
    const char **launcher = PLAIT_NEW(runtime->arena, const char *, count + 1);
    for (int32_t i = 0; i < count; i++)
        launcher[i] = plait_arena_printf(runtime->arena, "%s", words[i]);
    return *slot = add_job(runtime, options, rank_count, launcher);
}

static plait_status find_waiting(plait_runtime *runtime, const plait_options *options,
                                 int32_t rank_count, plait_site **site, plait_error *error) {
    if (options->ranks > 1 && options->ranks != rank_count)
        return plait_fail(error, PLAIT_INVALID, "ranks is %d, but the launcher started %d",
                          options->ranks, rank_count);
    if (options->hosts)
        return plait_fail(error, PLAIT_INVALID,
                          "hosts is '%s', but the launcher has placed the ranks: leave it unset",
                          options->hosts);
    void **slot = slot_for(runtime, "launcher");
    if (!*slot) {
        *slot = add_job(runtime, options, rank_count, NULL);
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
    *local = find_local(runtime, options);
    *ranks = NULL;
    int32_t waiting = plait_environment_waiting_ranks();
    if (waiting > 0 && options->ranks != 1)
        return find_waiting(runtime, options, waiting, ranks, error);
    int32_t on_each_host = 1;
    if (options->ranks == PLAIT_RANKS_AUTO) {
        plait_placement host;
        PLAIT_TRY(
            plait_placement_find(options->arena, &(plait_placement_request){0}, &host, error));
        /* A CPU quota may allow fewer threads than there are nodes. */
        on_each_host = host.numa_nodes < host.threads ? host.numa_nodes : host.threads;
    }
    int32_t rank_count = options->ranks > 0 ? options->ranks : 0;
    const char *hosts = NULL;
    if (options->hosts && options->ranks != 1)
        PLAIT_TRY(plait_hosts_deal(options->arena, options->hosts, on_each_host, &rank_count,
                                   &hosts, error));
    else if (rank_count == 0)
        rank_count = on_each_host;
    if (rank_count > 1 || hosts)
        *ranks = find_job(runtime, options, rank_count, hosts);
    return PLAIT_OK;
}
