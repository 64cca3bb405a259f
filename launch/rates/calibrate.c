/* A disturbance only ever adds time, so an executor's rates are those of its fastest run. A link's
 * time varies by itself, so it is the median, unless that is far from the fastest. */
#include "launch/rates/calibrate.h"

#include <math.h>

#include "graph/base/integer.h"
#include "launch/rates/probes.h"
#include "launch/rates/settle.h"
#include "launch/rates/trial.h"
#include "scheduler/nominal.h"

enum {
    RUNS = 9,
    ROWS_FOR_A_THREAD = 192,
    SMALL_BYTES = 64,
    SMALL_REDUCTIONS = 32,
    LARGE_BYTES = 512 << 10,
    LARGE_REDUCTIONS = 2,
    LARGE_CALL_BYTES = 2 << 20,
    /* Long enough for ranks to fall asleep, as they do between a user's calls. */
    PAUSE_US = 1000,
};

static const double PROBE_SECONDS = 0.04;
/* Signs of other work: runs that mostly take this many times the fastest, a controller that has its
 * core for less than this share of the time, or a link within a host so slow that its ranks must
 * have been giving up their cores. */
static const double UNSTEADY = 2, LEAST_RUNNING_SHARE = 0.8;
static const plait_link SLOWEST_LINK = {50e-6, 1e9}, SLOWEST_CALL = {1e-3, 1e9};

int64_t plait_calibration_read_bytes(const plait_options *options, const plait_machine_rank *rank) {
    enum {
        LEAST = 4 << 20,
        USUAL = 256 << 20,
        MOST = 1 << 30,
        TIMES_THE_CACHE = 8,
        OF_A_LIMIT = 4
    };
    int64_t bytes = plait_min(plait_max(TIMES_THE_CACHE * rank->cpu.l3_bytes, USUAL), MOST);
    int64_t limit = options->memory_limit_bytes ? options->memory_limit_bytes : rank->memory_bytes;
    while (limit && bytes > limit / OF_A_LIMIT && bytes > LEAST)
        bytes /= 2;
    return bytes;
}

bool plait_calibration_is_crowded(const plait_calibration *c, int32_t host) {
    for (int32_t r = 1; r < c->machine.rank_count; r++)
        for (int32_t other = r - 1; other >= 0 && c->ranks[other].host == host; other--)
            if (c->ranks[r].host == host && c->job->ops->report(c->job, r).cpus[0] ==
                                                c->job->ops->report(c->job, other).cpus[0])
                return true;
    return false;
}

/* A trial of empty programs, one for each of the site's executors. */
static plait_trial begin_trial(plait_arena *arena, const plait_calibration *c, plait_site *site) {
    plait_plan *plan = PLAIT_NEW(arena, plait_plan, 1);
    *plan = (plait_plan){.arena = arena,
                         .in_process = site == c->local,
                         .programs = PLAIT_NEW(arena, plait_program, site->executor_count),
                         .program_count = site->executor_count};
    return (plait_trial){.site = site,
                         .plan = plan,
                         .graph = PLAIT_NEW(arena, plait_graph, 1),
                         .symbols = PLAIT_NEW(arena, int64_t, 1),
                         .most_runs = RUNS,
                         .seconds = PROBE_SECONDS};
}

typedef struct product {
    double work;      /* flops, or bytes of the weight */
    plait_plan *plan; /* NULL if an earlier rank's serves */
} product;

static plait_status plan_product(const plait_calibration *c, plait_machine_rank rank, bool reads,
                                 plait_trial *trial, product *made, plait_error *error) {
    plait_arena *arena = trial->plan->arena;
    int64_t bytes = plait_calibration_read_bytes(c->options, &rank);
    int64_t rows = reads ? 1 : (int64_t)ROWS_FOR_A_THREAD * rank.threads;
    int64_t columns =
        reads ? bytes / PLAIT_PROBE_DEPTH / (int64_t)sizeof(float) : PLAIT_PROBE_DEPTH;
    made->work = (double)(reads ? bytes : 2 * rows * columns * PLAIT_PROBE_DEPTH);
    trial->graph = plait_probe_product(arena, rows, columns);
    plait_machine alone = plait_machine_complete(arena, &(plait_machine){.controller = rank});
    plait_request request = plait_options_request(c->options, &alone, trial->symbols);
    request.memory_limit_bytes = 0;
    return plait_plan_create(trial->graph, &request, &made->plan, error);
}

/* All of the site's executors multiply, or read their memory, at once. */
static plait_status time_products(plait_calibration *c, plait_trial *trial,
                                  plait_machine_rank *ranks, bool reads, product *products,
                                  plait_error *error) {
    plait_program *programs = trial->plan->programs;
    for (int32_t r = 0; r < trial->plan->program_count; r++) {
        int32_t first = 0;
        while (!plait_ranks_are_alike(&ranks[first], &ranks[r]))
            first++;
        if (first == r)
            PLAIT_TRY(plan_product(c, ranks[r], reads, trial, &products[r], error));
        products[r].work = products[first].work;
        programs[r] = products[first].plan->programs[0];
    }
    plait_trial_result result;
    PLAIT_TRY(plait_trial_run(c->runtime, trial, &result, error));
    c->was_disturbed |= trial->site == c->local && result.running_share < LEAST_RUNNING_SHARE;
    for (int32_t r = 0; r < trial->plan->program_count; r++) {
        /* A rank's own time would leave out its wait for a turn. */
        bool is_crowded = trial->site == c->job && plait_calibration_is_crowded(c, ranks[r].host);
        plait_timing time = is_crowded ? result.call : result.ranks[r];
        c->was_disturbed |= time.median > UNSTEADY * time.least;
        *(reads ? &ranks[r].memory_bytes_per_s : &ranks[r].flops_per_s) =
            products[r].work / time.least;
    }
    return PLAIT_OK;
}

static plait_status measure_executors(plait_arena *arena, plait_calibration *c, plait_site *site,
                                      plait_machine_rank *ranks, plait_error *error) {
    int32_t count = site->executor_count;
    for (int reads = 0; reads < 2; reads++) {
        plait_trial trial = begin_trial(arena, c, site);
        product *products = PLAIT_NEW(arena, product, count);
        plait_status status = time_products(c, &trial, ranks, reads, products, error);
        for (int32_t r = 0; r < count; r++)
            plait_plan_destroy(products[r].plan);
        PLAIT_TRY(status);
    }
    plait_ranks_settle(ranks, count);
    return PLAIT_OK;
}

static double find_typical(plait_calibration *c, plait_timing time) {
    bool is_steady = time.median <= UNSTEADY * time.least;
    c->was_disturbed |= !is_steady;
    return is_steady ? time.median : time.least;
}

/* Of one all-reduce. The member that came last has not waited for the others. */
static plait_status time_reduction(plait_arena *arena, plait_calibration *c, plait_group group,
                                   int64_t bytes, int32_t count, double *seconds,
                                   plait_error *error) {
    plait_trial trial = begin_trial(arena, c, c->job);
    trial.pause_us = PAUSE_US;
    plait_program program = plait_probe_reductions(arena, group, bytes, count);
    for (int32_t m = 0; m < group.count; m++)
        trial.plan->programs[group.first + m * group.stride] = program;
    plait_trial_result result;
    PLAIT_TRY(plait_trial_run(c->runtime, &trial, &result, error));
    plait_timing time = {INFINITY, INFINITY};
    for (int32_t m = 0; m < group.count; m++) {
        plait_timing own = result.ranks[group.first + m * group.stride];
        time = (plait_timing){fmin(time.least, own.least), fmin(time.median, own.median)};
    }
    *seconds = find_typical(c, time) / count;
    return PLAIT_OK;
}

/* The line through the times of a small and a large message. Noise cannot make it fall. */
static plait_link fit_link(double small_seconds, double large_seconds, double large_bytes) {
    double rate =
        (large_bytes - SMALL_BYTES) / fmax(large_seconds - small_seconds, large_seconds / 4);
    return (plait_link){fmax(small_seconds - SMALL_BYTES / rate, small_seconds / 4), rate};
}

static plait_status measure_link(plait_arena *arena, plait_calibration *c, plait_group group,
                                 plait_link *link, plait_error *error) {
    double small, large, members = group.count;
    PLAIT_TRY(time_reduction(arena, c, group, SMALL_BYTES, SMALL_REDUCTIONS, &small, error));
    PLAIT_TRY(time_reduction(arena, c, group, LARGE_BYTES, LARGE_REDUCTIONS, &large, error));
    /* An all-reduce scatters and then gathers. */
    plait_link pass = fit_link(small / 2, large / 2, LARGE_BYTES);
    *link = (plait_link){plait_rate_round(pass.latency_s / log2(members)),
                         plait_rate_round(pass.bytes_per_s * (members - 1) / members)};
    return PLAIT_OK;
}

/* Calls in which only this rank has an input and an output. */
static plait_status measure_calls(plait_arena *arena, plait_calibration *c, int32_t rank,
                                  plait_link *link, plait_error *error) {
    double seconds[2];
    for (int large = 0; large < 2; large++) {
        plait_trial trial = begin_trial(arena, c, c->job);
        trial.pause_us = PAUSE_US;
        trial.plan->programs[rank] =
            plait_probe_call(arena, (large ? LARGE_CALL_BYTES : SMALL_BYTES) / 2, &trial.graph);
        plait_trial_result result;
        PLAIT_TRY(plait_trial_run(c->runtime, &trial, &result, error));
        seconds[large] = find_typical(c, result.call);
    }
    plait_link found = fit_link(seconds[0], seconds[1], LARGE_CALL_BYTES);
    *link = (plait_link){plait_rate_round(found.latency_s), plait_rate_round(found.bytes_per_s)};
    return PLAIT_OK;
}

/* Leaves the link to its nominal rates if the measured ones cannot be its own. */
static void doubt(plait_calibration *c, int32_t host, plait_link *link, plait_link slowest) {
    if (plait_calibration_is_crowded(c, host) ||
        (link->latency_s < slowest.latency_s && link->bytes_per_s > slowest.bytes_per_s))
        return;
    *link = (plait_link){0};
    c->was_disturbed = true;
}

/* One host's ranks, and the first ranks of the first two hosts, stand for all. */
static plait_status measure_links(plait_arena *arena, plait_calibration *c, plait_error *error) {
    plait_machine *machine = &c->machine;
    plait_group fullest = {0};
    int32_t first_remote = 0;
    for (int32_t first = 0, end = 0; first < machine->rank_count; first = end) {
        while (end < machine->rank_count && c->ranks[end].host == c->ranks[first].host)
            end++;
        if (end - first > fullest.count)
            fullest = (plait_group){first, 1, end - first};
        first_remote = first_remote ? first_remote : first;
    }
    if (fullest.count > 1) {
        PLAIT_TRY(measure_link(arena, c, fullest, &machine->within_host, error));
        doubt(c, c->ranks[fullest.first].host, &machine->within_host, SLOWEST_LINK);
    }
    PLAIT_TRY(measure_calls(arena, c, 0, &machine->call_within_host, error));
    if (!first_remote) {
        doubt(c, 0, &machine->call_within_host, SLOWEST_CALL);
        return PLAIT_OK;
    }
    PLAIT_TRY(
        measure_link(arena, c, (plait_group){0, first_remote, 2}, &machine->between_hosts, error));
    return measure_calls(arena, c, first_remote, &machine->call_between_hosts, error);
}

/* Keeps what an executor has done since `before` out of the user's statistics. */
static void discount(const plait_calibration *c, plait_site *site, int32_t rank,
                     plait_rank_stats before) {
    if (site->probed_generation != site->generation)
        site->probed = PLAIT_NEW(c->runtime->arena, plait_rank_stats, site->executor_count);
    site->probed_generation = site->generation;
    plait_rank_stats after = site->ops->report(site, rank);
    site->probed[rank].kernels_run += after.kernels_run - before.kernels_run;
    site->probed[rank].bytes_sent += after.bytes_sent - before.bytes_sent;
}

static plait_status measure_job(plait_arena *arena, plait_calibration *c, plait_error *error) {
    plait_site *job = c->job;
    int32_t count = job->executor_count;
    plait_rank_stats *before = PLAIT_NEW(arena, plait_rank_stats, count);
    for (int32_t r = 0; r < count; r++)
        before[r] = job->ops->report(job, r);
    PLAIT_TRY(measure_executors(arena, c, job, c->ranks, error));
    PLAIT_TRY(measure_links(arena, c, error));
    for (int32_t r = 0; r < count; r++)
        discount(c, job, r, before[r]);
    return PLAIT_OK;
}

plait_status plait_calibrate(plait_calibration *c, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    /* The controller comes last, since its threads spin for a while after their work. */
    plait_status status = c->job ? measure_job(arena, c, error) : PLAIT_OK;
    plait_rank_stats before = c->local->ops->report(c->local, 0);
    if (status == PLAIT_OK)
        status = measure_executors(arena, c, c->local, &c->machine.controller, error);
    discount(c, c->local, 0, before);
    plait_arena_destroy(arena);
    return status;
}
