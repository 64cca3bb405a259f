#include "scheduler/nominal.h"

#include "kernels/isa.h"

/* 3.4 vector operations in a cycle, at 3 GHz. A multiply-add is two. */
static const double LANE_FLOPS_PER_S = 3.4 * 3e9;
static const double THREAD_BYTES_PER_S = 20e9;
/* What each thread after the first adds, since threads wait for each other after every kernel. */
static const double FURTHER_THREAD = 0.85;

static void fill(double *rate, double nominal) {
    if (*rate == 0)
        *rate = nominal;
}

static plait_machine_rank complete_rank(plait_machine_rank rank) {
    double threads = 1 + FURTHER_THREAD * (rank.threads - 1);
    fill(&rank.flops_per_s, threads * plait_isas[rank.cpu.isa].lanes * LANE_FLOPS_PER_S);
    fill(&rank.memory_bytes_per_s, threads * THREAD_BYTES_PER_S);
    return rank;
}

static void complete_link(plait_link *link, double latency_s, double bytes_per_s) {
    fill(&link->latency_s, latency_s);
    fill(&link->bytes_per_s, bytes_per_s);
}

plait_machine plait_machine_complete(plait_arena *arena, const plait_machine *machine) {
    plait_machine whole = *machine;
    plait_machine_rank *ranks = PLAIT_NEW(arena, plait_machine_rank, machine->rank_count);
    for (int32_t r = 0; r < machine->rank_count; r++)
        ranks[r] = complete_rank(machine->ranks[r]);
    whole.ranks = ranks;
    whole.controller = complete_rank(machine->controller);
    /* Shared memory, and TCP at 10 Gbit/s. */
    complete_link(&whole.within_host, 3e-6, 8e9);
    complete_link(&whole.between_hosts, 30e-6, 1.1e9);
    complete_link(&whole.call_within_host, 100e-6, 8e9);
    complete_link(&whole.call_between_hosts, 300e-6, 0.5e9);
    return whole;
}
