#include "launch/rates/machine.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "graph/base/cache.h"
#include "graph/base/integer.h"
#include "launch/rates/calibrate.h"
#include "scheduler/nominal.h"

/* Rates that were measured beside other work serve only this long. */
enum { DISTURBED_SECONDS = 600 };

/* An entry of the cache. */
typedef struct record {
    int64_t expiry; /* in seconds of the calendar */
    double rates[];
} record;

static plait_status start(plait_calibration *c, plait_error *error) {
    PLAIT_TRY(c->local->ops->start(c->local, error));
    c->machine.controller = c->local->executors[0];
    if (!c->job)
        return PLAIT_OK;
    PLAIT_TRY(c->job->ops->start(c->job, error));
    c->machine.rank_count = c->job->executor_count;
    c->machine.ranks = c->ranks = plait_arena_copy(
        c->options->arena, c->job->executors, (size_t)c->machine.rank_count * sizeof *c->ranks);
    return PLAIT_OK;
}

static void add_executors(plait_text *key, const plait_options *options, plait_site *site) {
    for (int32_t r = 0; r < site->executor_count; r++) {
        const plait_machine_rank *rank = &site->executors[r];
        plait_text_printf(key, "%s %d %d %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n",
                          site->ops->report(site, r).host, rank->threads,
                          (int)plait_max(rank->cpu.isa, options->isa), rank->cpu.l1_bytes,
                          rank->cpu.l2_bytes, rank->cpu.l3_bytes,
                          plait_calibration_read_bytes(options, rank));
    }
}

/* The file is named by all that the rates are known to depend on. */
static const char *find_path(plait_arena *arena, const char *folder, const plait_calibration *c) {
    plait_text key = {.arena = arena};
    plait_text_printf(&key, "%s %s\n", PLAIT_VERSION, c->options->compiler);
    add_executors(&key, c->options, c->local);
    if (c->job)
        add_executors(&key, c->options, c->job);
    for (int32_t host = 0; c->job && host <= c->ranks[c->machine.rank_count - 1].host; host++)
        plait_text_printf(&key, "%d", plait_calibration_is_crowded(c, host));
    for (const char *const *word = c->options->mpirun; *word; word++)
        plait_text_printf(&key, " %s", *word);
    uint64_t hash = XXH3_64bits(key.data, key.length);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "OMPI_MCA_", strlen("OMPI_MCA_")) == 0)
            hash += XXH3_64bits(*entry, strlen(*entry));
    return plait_arena_printf(arena, "%s/%016" PRIx64, folder, hash);
}

typedef struct rate_list {
    double **places;
    int32_t count;
    size_t record_bytes;
} rate_list;

static rate_list list_rates(plait_arena *arena, plait_calibration *c) {
    plait_machine *machine = &c->machine;
    plait_link *links[] = {&machine->within_host, &machine->between_hosts,
                           &machine->call_within_host, &machine->call_between_hosts};
    rate_list list = {0};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(links); i++) {
        PLAIT_PUSH(arena, list.places, list.count, &links[i]->latency_s);
        PLAIT_PUSH(arena, list.places, list.count, &links[i]->bytes_per_s);
    }
    for (int32_t r = -1; r < machine->rank_count; r++) {
        plait_machine_rank *rank = r < 0 ? &machine->controller : &c->ranks[r];
        PLAIT_PUSH(arena, list.places, list.count, &rank->flops_per_s);
        PLAIT_PUSH(arena, list.places, list.count, &rank->memory_bytes_per_s);
    }
    list.record_bytes = sizeof(record) + (size_t)list.count * sizeof(double);
    return list;
}

/* False if the entry is missing, damaged or out of date. */
static bool load(plait_arena *arena, const char *path, const rate_list *list) {
    plait_span entry;
    if (!plait_cache_read(arena, path, &entry) || entry.bytes != list->record_bytes)
        return false;
    const record *kept = entry.data;
    if (time(NULL) >= kept->expiry)
        return false;
    for (int32_t i = 0; i < list->count; i++)
        *list->places[i] = kept->rates[i];
    return true;
}

static plait_status recall_or_measure(plait_arena *arena, plait_calibration *c, bool is_forced,
                                      plait_error *error) {
    const char *folder;
    PLAIT_TRY(plait_cache_open(arena, c->options->cache_dir, "rates", &folder, error));
    const char *path = find_path(arena, folder, c);
    rate_list list = list_rates(arena, c);
    if (!is_forced && load(arena, path, &list))
        return PLAIT_OK;
    PLAIT_TRY(plait_calibrate(c, error));
    record *kept = plait_arena_alloc(arena, list.record_bytes);
    kept->expiry = c->was_disturbed ? time(NULL) + DISTURBED_SECONDS : INT64_MAX;
    for (int32_t i = 0; i < list.count; i++)
        kept->rates[i] = *list.places[i];
    return plait_cache_write(path, (plait_span){kept, list.record_bytes}, error);
}

static plait_status describe(plait_calibration c, bool is_forced, const plait_machine **machine,
                             plait_error *error) {
    PLAIT_TRY(start(&c, error));
    if (is_forced || (c.job && c.options->calibrates)) {
        plait_arena *arena = plait_arena_create();
        plait_status status = recall_or_measure(arena, &c, is_forced, error);
        plait_arena_destroy(arena);
        PLAIT_TRY(status);
    }
    plait_machine whole = plait_machine_complete(c.options->arena, &c.machine);
    *machine = plait_arena_copy(c.options->arena, &whole, sizeof whole);
    return PLAIT_OK;
}

plait_status plait_machine_find(plait_runtime *runtime, const plait_options *options,
                                plait_site *local, plait_site *job, const plait_machine **machine,
                                plait_error *error) {
    plait_calibration c = {.runtime = runtime, .options = options, .local = local, .job = job};
    return describe(c, false, machine, error);
}

plait_status plait_machine_measure(plait_runtime *runtime, const plait_options *options,
                                   plait_site *local, plait_site *job,
                                   const plait_machine **machine, plait_error *error) {
    plait_calibration c = {.runtime = runtime, .options = options, .local = local, .job = job};
    return describe(c, true, machine, error);
}
