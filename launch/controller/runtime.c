#include "launch/controller/runtime.h"

#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "executor/pages.h"
#include "launch/controller/plans.h"
#include "launch/controller/weights.h"

typedef struct plait_forgotten {
    struct plait_forgotten *next;
    uint64_t identity;
} forgotten;

static const char *find_executable(plait_arena *arena) {
    static const char inside_this_object = 0;
    Dl_info info;
    struct link_map *object = NULL;
    dladdr1(&inside_this_object, &info, (void **)&object, RTLD_DL_LINKMAP);
    char *path = realpath(object && object->l_name[0] ? object->l_name : "/proc/self/exe", NULL);
    const char *folder = dirname(path);
    const char *found = plait_arena_printf(arena, "%s/plait", folder);
    struct stat status;
    if (stat(found, &status) != 0 || !S_ISREG(status.st_mode))
        found = plait_arena_printf(arena, "%s/../bin/plait", folder);
    free(path);
    return found;
}

static void free_runtime(plait_runtime *runtime) {
    plait_openmp_destroy(runtime->openmp);
    plait_pages_unmap(runtime->lock, sizeof(pthread_mutex_t));
    plait_arena_destroy(runtime->arena);
}

plait_runtime *plait_runtime_create(const char *executable) {
    plait_arena *arena = plait_arena_create();
    plait_runtime *runtime = PLAIT_NEW(arena, plait_runtime, 1);
    runtime->arena = arena;
    runtime->known_sites.arena = arena;
    runtime->executable =
        executable ? plait_arena_printf(arena, "%s", executable) : find_executable(arena);
    runtime->lock = plait_pages_map_unforked(sizeof(pthread_mutex_t));
    runtime->openmp = plait_openmp_create();
    if (!runtime->lock || !runtime->openmp) {
        free_runtime(runtime);
        return NULL;
    }
    pthread_mutex_init(runtime->lock, NULL);
    return runtime;
}

void plait_runtime_destroy(plait_runtime *runtime) {
    if (!runtime)
        return;
    plait_runtime_lock(runtime);
    for (plait_model *model = runtime->models; model; model = model->next)
        plait_plans_drop(model);
    for (int32_t i = 0; i < runtime->site_count; i++)
        runtime->sites[i]->ops->destroy(runtime->sites[i]);
    runtime->site_count = 0;
    runtime->destroyed = true;
    plait_runtime_unlock(runtime);
}

static void free_forgotten(plait_runtime *runtime) {
    plait_arena *arena = plait_arena_create();
    int64_t *copied = NULL;
    int32_t count = 0;
    for (forgotten *at = atomic_exchange(&runtime->forgotten, NULL), *next; at; at = next) {
        bool has_copies = false;
        for (plait_model *model = runtime->models; model; model = model->next)
            has_copies |= plait_weights_forget(model, at->identity);
        if (has_copies)
            PLAIT_PUSH(arena, copied, count, (int64_t)at->identity);
        next = at->next;
        free(at);
    }
    for (int32_t i = 0; i < runtime->site_count && count > 0; i++) {
        plait_site *site = runtime->sites[i];
        site->clock++;
        if (site->executor_count > 0)
            site->ops->forget(site, copied, count);
    }
    plait_arena_destroy(arena);
}

void plait_runtime_lock(plait_runtime *runtime) {
    pthread_mutex_lock(runtime->lock);
    atomic_store_explicit(&runtime->interrupted, false, memory_order_relaxed);
    if (runtime->forgotten)
        free_forgotten(runtime);
}

void plait_runtime_unlock(plait_runtime *runtime) {
    bool is_unused = runtime->destroyed && !runtime->models;
    pthread_mutex_unlock(runtime->lock);
    if (is_unused)
        free_runtime(runtime);
}

void plait_runtime_pause(plait_runtime *runtime) {
    pthread_mutex_lock(runtime->lock);
}

void plait_runtime_resume(plait_runtime *runtime) {
    pthread_mutex_unlock(runtime->lock);
}

void plait_runtime_interrupt(plait_runtime *runtime) {
    runtime->interrupted = true;
}

bool plait_runtime_share_openmp(plait_runtime *runtime, const char *path) {
    plait_runtime_lock(runtime);
    bool found = plait_openmp_find(runtime->openmp, path);
    plait_runtime_unlock(runtime);
    return found;
}

void plait_runtime_forget_weight(plait_runtime *runtime, uint64_t identity) {
    forgotten *note = malloc(sizeof *note);
    if (!note)
        return; /* the copies then go with their models */
    *note = (forgotten){runtime->forgotten, identity};
    while (!atomic_compare_exchange_weak(&runtime->forgotten, &note->next, note)) {
    }
    if (pthread_mutex_trylock(runtime->lock) == 0) {
        free_forgotten(runtime);
        plait_runtime_unlock(runtime);
    }
}

/* Lays the result out after its head: the ranks, then all CPUs, then all names. */
static plait_stats *copy_stats(const plait_stats *counts, plait_site *site) {
    int32_t rank_count = site ? site->executor_count : 0;
    size_t cpu_count = 0;
    size_t name_bytes = 0;
    for (int32_t i = 0; i < rank_count; i++) {
        plait_rank_stats rank = site->ops->report(site, i);
        cpu_count += (size_t)rank.cpu_count;
        name_bytes += strlen(rank.host) + 1;
    }
    plait_stats *stats = malloc(sizeof *stats + (size_t)rank_count * sizeof(plait_rank_stats) +
                                cpu_count * sizeof(int32_t) + name_bytes);
    if (!stats)
        return NULL;
    plait_rank_stats *ranks = (plait_rank_stats *)(stats + 1);
    int32_t *cpus = (int32_t *)(ranks + rank_count);
    char *names = (char *)(cpus + cpu_count);
    *stats = *counts;
    stats->ranks = ranks;
    stats->rank_count = rank_count;
    for (int32_t i = 0; i < rank_count; i++) {
        ranks[i] = site->ops->report(site, i);
        if (site->probed_generation == site->generation) {
            ranks[i].kernels_run -= site->probed[i].kernels_run;
            ranks[i].bytes_sent -= site->probed[i].bytes_sent;
        }
        ranks[i].cpus = memcpy(cpus, ranks[i].cpus, (size_t)ranks[i].cpu_count * sizeof *cpus);
        ranks[i].host = memcpy(names, ranks[i].host, strlen(ranks[i].host) + 1);
        cpus += ranks[i].cpu_count;
        names += strlen(names) + 1;
    }
    return stats;
}

plait_status plait_runtime_stats(plait_runtime *runtime, plait_stats **stats, plait_error *error) {
    plait_runtime_lock(runtime);
    *stats = copy_stats(&runtime->counts, runtime->latest);
    plait_runtime_unlock(runtime);
    return *stats ? PLAIT_OK : plait_fail(error, PLAIT_SYSTEM, "no memory for the statistics");
}
