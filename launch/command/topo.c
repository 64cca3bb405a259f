/* `plait topo`: starts the executors that the options call for, and shows where they landed. */
#include <inttypes.h>
#include <stdio.h>

#include "graph/base/integer.h"
#include "kernels/isa.h"
#include "launch/command/commands.h"
#include "launch/controller/runtime.h"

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

static plait_status show(plait_runtime *runtime, const plait_options *options, plait_error *error) {
    plait_site *local;
    plait_site *ranks;
    PLAIT_TRY(plait_runtime_find_sites(runtime, options, &local, &ranks, error));
    plait_site *site = ranks ? ranks : local;
    PLAIT_TRY(site->ops->start(site, error));
    for (int32_t i = 0; i < site->executor_count; i++) {
        plait_rank_stats stats = site->ops->report(site, i);
        const plait_cpu *cpu = &site->executors[i].cpu;
        plait_print_rank(i, &stats);
        printf("; %s, %" PRId64 " KiB L1, %" PRId64 " KiB L2\n",
               plait_isas[plait_max(cpu->isa, options->isa)].name, cpu->l1_bytes / KIB,
               cpu->l2_bytes / KIB);
    }
    return PLAIT_OK;
}

plait_status plait_command_topo(plait_runtime *runtime, const plait_command_line *line,
                                plait_error *error) {
    if (line->operand_count > 0)
        return plait_fail(error, PLAIT_INVALID, "topo takes only options, not '%s'",
                          line->operands[0]);
    plait_runtime_lock(runtime);
    plait_status status = show(runtime, &line->options, error);
    plait_runtime_unlock(runtime);
    return status;
}
