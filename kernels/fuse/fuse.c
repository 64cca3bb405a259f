#include "kernels/emit/emit.h"

static plait_task make_collective(plait_fusion *fusion, plait_value node) {
    plait_memory *result = &fusion->memories[node->id];
    plait_memory_place(fusion, result, node, NULL);
    int32_t storages[] = {fusion->memories[node->args[0]->id].storage, result->storage};
    plait_size zero = plait_size_const(fusion->sizes, 0);
    return (plait_task){
        .node = node,
        .storages = plait_arena_copy(fusion->arena, storages, sizeof storages),
        .storage_count = PLAIT_COUNT_OF(storages),
        .written = plait_arena_copy(fusion->arena, &result->storage, sizeof result->storage),
        .written_count = 1,
        .cycles = zero,
        .scratch_bytes = zero};
}

static void add_tasks(plait_fusion *fusion, plait_value loop, int32_t last);

static void add_task(plait_fusion *fusion, int32_t number) {
    plait_tasks *tasks = &fusion->tasks;
    plait_nest *nest = fusion->nests[number];
    plait_value root = nest->root;
    if (root->op == PLAIT_OP_LOOP) {
        int32_t first = tasks->task_count;
        add_tasks(fusion, root->loop, number);
        if (first < tasks->task_count) {
            tasks->tasks[first].loop_tasks = tasks->task_count - first;
            tasks->tasks[first].trips = root->loop->attrs.start;
        }
    } else if (!nest->body && !nest->target->placed &&
               plait_node_family(root) == PLAIT_FAMILY_COLLECTIVE) {
        PLAIT_PUSH(fusion->arena, tasks->tasks, tasks->task_count, make_collective(fusion, root));
    } else if (!nest->body && !nest->target->placed) { /* It has no elements. */
        plait_memory_place(fusion, nest->target, root, NULL);
    } else if (nest->body && plait_nest_arrange(fusion, nest)) {
        PLAIT_PUSH(fusion->arena, tasks->tasks, tasks->task_count, plait_nest_emit(fusion, nest));
    }
}

/* The nests of one loop's body, or those outside every loop, in running order up to `last`. */
static void add_tasks(plait_fusion *fusion, plait_value loop, int32_t last) {
    for (int32_t i = fusion->nest_count - 1; i >= last; i--)
        if (fusion->nests[i]->loop == loop)
            add_task(fusion, i);
}

plait_tasks plait_kernels_fuse(const plait_graph *graph, const plait_cpu *cpu,
                               const int64_t *symbols, plait_arena *arena) {
    int64_t *with_trip = PLAIT_NEW(arena, int64_t, graph->symbol_count + 1);
    for (int32_t i = 0; i < graph->symbol_count; i++)
        with_trip[i] = symbols[i];
    plait_fusion fusion = {.arena = arena,
                           .graph = graph,
                           .sizes = graph->sizes,
                           .cpu = cpu,
                           .isa = &plait_isas[cpu->isa],
                           .symbols = with_trip,
                           .trip =
                               plait_size_symbol(graph->sizes, graph->symbol_count, 0, INT64_MAX),
                           .users = plait_graph_find_users(graph, arena),
                           .anchors = PLAIT_NEW(arena, plait_value, graph->node_count),
                           .ends_epilogue = PLAIT_NEW(arena, bool, graph->node_count),
                           .memories = PLAIT_NEW(arena, plait_memory, graph->node_count)};
    plait_fusion_find_epilogues(&fusion);
    plait_fusion_make_nests(&fusion);

    add_tasks(&fusion, NULL, 0);
    return fusion.tasks;
}
