#include "kernels/emit/emit.h"

static plait_task make_collective(plait_fusion *fusion, plait_value node) {
    plait_memory *result = &fusion->memories[node->id];
    plait_memory_place(fusion, result, node, NULL);
    int32_t storages[] = {fusion->memories[node->args[0]->id].storage, result->storage};
    plait_size zero = plait_size_const(fusion->sizes, 0);
    return (plait_task){.node = node,
                        .storages = plait_arena_copy(fusion->arena, storages, sizeof storages),
                        .storage_count = PLAIT_COUNT_OF(storages),
                        .written = result->storage,
                        .cycles = zero,
                        .scratch_bytes = zero};
}

plait_tasks plait_kernels_fuse(const plait_graph *graph, const plait_cpu *cpu,
                               const int64_t *symbols, plait_arena *arena) {
    plait_fusion fusion = {.arena = arena,
                           .graph = graph,
                           .sizes = graph->sizes,
                           .cpu = cpu,
                           .isa = &plait_isas[cpu->isa],
                           .symbols = symbols,
                           .users = plait_graph_find_users(graph, arena),
                           .anchors = PLAIT_NEW(arena, plait_value, graph->node_count),
                           .ends_epilogue = PLAIT_NEW(arena, bool, graph->node_count),
                           .memories = PLAIT_NEW(arena, plait_memory, graph->node_count)};
    plait_fusion_find_epilogues(&fusion);
    plait_fusion_make_nests(&fusion);

    plait_tasks *tasks = &fusion.tasks;
    for (int32_t i = fusion.nest_count - 1; i >= 0; i--) {
        plait_nest *nest = fusion.nests[i];
        plait_value root = nest->root;
        if (!nest->body && plait_node_family(root) == PLAIT_FAMILY_COLLECTIVE)
            PLAIT_PUSH(arena, tasks->tasks, tasks->task_count, make_collective(&fusion, root));
        else if (!nest->body && !nest->target->placed) /* It has no elements. */
            plait_memory_place(&fusion, nest->target, root, NULL);
        else if (nest->body && plait_nest_arrange(&fusion, nest))
            PLAIT_PUSH(arena, tasks->tasks, tasks->task_count, plait_nest_emit(&fusion, nest));
    }
    return *tasks;
}
