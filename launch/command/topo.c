/* `plait topo`: starts the executors that the options call for, and shows where they landed. */
#include <inttypes.h>
#include <stdio.h>

#include "graph/base/integer.h"
#include "kernels/isa.h"
#include "launch/command/cluster.h"
#include "launch/command/commands.h"
#include "launch/rates/machine.h"

enum { KIB = 1024 };

void plait_print_rank(int32_t rank, const plait_rank_stats *stats) {
    printf("rank %d: pid %" PRId64 " on %s, cpus ", rank, stats->pid, stats->host);
    for (int32_t first = 0, end; first < stats->cpu_count; first = end) {
        for (end = first + 1;
             end < stats->cpu_count && stats->cpus[end] == stats->cpus[end - 1] + 1;)
            end++;
        printf("%s%d", first ? "," : "", stats->cpus[first]);
        if (end - first > 1)
            printf("-%d", stats->cpus[end - 1]);
    }
}

static void print_placement(const plait_machine_rank *rank, const plait_options *options) {
    printf("%s; node %d", rank->is_pinned ? "" : " at first, and free to move", rank->first_node);
    if (rank->last_node != rank->first_node)
        printf("-%d", rank->last_node);
    printf(", %.1f GiB; %s, %" PRId64 " KiB L1, %" PRId64 " KiB L2\n",
           (double)rank->memory_bytes / KIB / KIB / KIB,
           plait_isas[plait_max(rank->cpu.isa, options->isa)].name, rank->cpu.l1_bytes / KIB,
           rank->cpu.l2_bytes / KIB);
}

static plait_status show(plait_runtime *runtime, const plait_command_line *line,
                         plait_error *error) {
    const plait_options *options = &line->options;
    plait_site *local;
    plait_site *ranks;
    PLAIT_TRY(plait_runtime_find_sites(runtime, options, &local, &ranks, error));
    plait_site *site = ranks ? ranks : local;
    PLAIT_TRY(site->ops->start(site, error));
    plait_text description = {.arena = options->arena};
    if (line->describes) {
        const plait_machine *machine;
        PLAIT_TRY(plait_machine_measure(runtime, options, local, ranks, &machine, error));
        plait_cluster_print(&description, machine, options->isa);
    }
    for (int32_t i = 0; i < site->executor_count; i++) {
        plait_rank_stats stats = site->ops->report(site, i);
        printf("%s", line->describes ? "# " : "");
        plait_print_rank(i, &stats);
        print_placement(&site->executors[i], options);
    }
    printf("%s", plait_text_string(&description));
    return PLAIT_OK;
}

plait_status plait_command_topo(plait_runtime *runtime, const plait_command_line *line,
                                plait_error *error) {
    if (line->operand_count > 0)
        return plait_fail(error, PLAIT_INVALID, "topo takes only options, not '%s'",
                          line->operands[0]);
    plait_runtime_lock(runtime);
    plait_status status = show(runtime, line, error);
    plait_runtime_unlock(runtime);
    return status;
}
