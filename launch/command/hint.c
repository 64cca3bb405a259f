/* The hint for a launcher that has bound its ranks to few of the host's cores. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "executor/affinity.h"
#include "graph/base/integer.h"
#include "launch/command/commands.h"

static const struct {
    const char *rank, *local_ranks, *flags;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", "mpirun --map-by slot --bind-to none"},
    /* Such as "4(x2),3", which starts with the first host's. */
    {"SLURM_PROCID", "SLURM_STEP_TASKS_PER_NODE", "srun --cpu-bind=none"},
};

/* A narrow mask that the launcher has too is the user's own choice. */
static bool is_bound_by_parent(void) {
    plait_cpu_mask own, parents;
    return sched_getaffinity(0, sizeof own, own) == 0 &&
           sched_getaffinity(getppid(), sizeof parents, parents) == 0 &&
           !CPU_EQUAL_S(sizeof own, own, parents);
}

static void hint(plait_arena *arena, const char *command, char **argv, int64_t local_ranks,
                 const char *flags) {
    plait_command_line line;
    plait_placement own;
    plait_error ignored;
    if (plait_command_line_parse(arena, command, argv, &line, &ignored) != PLAIT_OK || line.help ||
        line.options.threads || !is_bound_by_parent() ||
        plait_placement_find(arena, &(plait_placement_request){0}, &own, &ignored) != PLAIT_OK)
        return;
    int64_t used = own.threads * plait_max(local_ranks, 1);
    if (2 * used < own.host_cores)
        (void)fprintf(stderr,
                      "plait: the launcher has bound the ranks to %d of this host's %d cores; to "
                      "use all, start them with %s\n",
                      (int)used, own.host_cores, flags);
}

void plait_hint_at_binding(const char *command, char **argv) {
    for (int32_t i = 0; i < PLAIT_COUNT_OF(launchers); i++) {
        const char *rank = getenv(launchers[i].rank), *count = getenv(launchers[i].local_ranks);
        if (!rank || !count)
            continue;
        plait_arena *arena = plait_arena_create();
        if (strtol(rank, NULL, 10) == 0)
            hint(arena, command, argv, strtol(count, NULL, 10), launchers[i].flags);
        plait_arena_destroy(arena);
        return;
    }
}
