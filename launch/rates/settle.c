#include "launch/rates/settle.h"

#include <math.h>

#include "launch/rates/samples.h"

static const double STEPS_TO_DOUBLE = 16;
/* Hosts whose rates are nearer to the usual than this factor are taken to be equal. */
static const double NOISE = 1.25;

bool plait_ranks_are_alike(const plait_machine_rank *a, const plait_machine_rank *b) {
    return a->threads == b->threads && a->cpu.isa == b->cpu.isa &&
           a->cpu.l1_bytes == b->cpu.l1_bytes && a->cpu.l2_bytes == b->cpu.l2_bytes &&
           a->cpu.l3_bytes == b->cpu.l3_bytes;
}

double plait_rate_round(double rate) {
    return exp2(round(log2(rate) * STEPS_TO_DOUBLE) / STEPS_TO_DOUBLE);
}

/* Of the `rates` of the ranks that are like this one, on its host or on any. */
static double find_median(const plait_machine_rank *ranks, const double *rates, int32_t count,
                          const plait_machine_rank *like, bool on_its_host) {
    plait_arena *arena = plait_arena_create();
    plait_samples found = {0};
    for (int32_t r = 0; r < count; r++)
        if (plait_ranks_are_alike(&ranks[r], like) && (!on_its_host || ranks[r].host == like->host))
            plait_samples_add(arena, &found, rates[r]);
    double median = plait_samples_quantile(&found, 0.5);
    plait_arena_destroy(arena);
    return median;
}

static double settle(const plait_machine_rank *ranks, const double *rates, int32_t count,
                     const plait_machine_rank *rank) {
    double usual = find_median(ranks, rates, count, rank, false);
    double own = find_median(ranks, rates, count, rank, true);
    return plait_rate_round(own * NOISE > usual && own < usual * NOISE ? usual : own);
}

void plait_ranks_settle(plait_machine_rank *ranks, int32_t count) {
    plait_arena *arena = plait_arena_create();
    double *flops = PLAIT_NEW(arena, double, count), *bytes = PLAIT_NEW(arena, double, count);
    for (int32_t r = 0; r < count; r++) {
        flops[r] = ranks[r].flops_per_s;
        bytes[r] = ranks[r].memory_bytes_per_s;
    }
    for (int32_t r = 0; r < count; r++) {
        ranks[r].flops_per_s = settle(ranks, flops, count, &ranks[r]);
        ranks[r].memory_bytes_per_s = settle(ranks, bytes, count, &ranks[r]);
    }
    plait_arena_destroy(arena);
}
