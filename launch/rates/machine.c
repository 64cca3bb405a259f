#include "launch/rates/machine.h"

#include "scheduler/nominal.h"

plait_status plait_machine_find(plait_arena *arena, plait_runtime *runtime,
                                const plait_options *options, const plait_machine **machine,
                                plait_error *error) {
    plait_site *local, *ranks;
    PLAIT_TRY(plait_runtime_find_sites(runtime, options, &local, &ranks, error));
    PLAIT_TRY(local->ops->start(local, error));
    plait_machine found = {.controller = local->executors[0]};
    if (ranks) {
        PLAIT_TRY(ranks->ops->start(ranks, error));
        found.ranks = ranks->executors;
        found.rank_count = ranks->executor_count;
    }
    found = plait_machine_complete(arena, &found);
    *machine = plait_arena_copy(arena, &found, sizeof found);
    return PLAIT_OK;
}
