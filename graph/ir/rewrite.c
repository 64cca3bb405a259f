#include "graph/ir/rewrite.h"

int plait_value_compare(const void *a, const void *b) {
    return (*(const plait_value *)a)->id - (*(const plait_value *)b)->id;
}

plait_users *plait_graph_find_users(const plait_graph *graph, plait_arena *arena) {
    const bool *live = plait_graph_find_live(graph, arena);
    plait_users *users = PLAIT_NEW(arena, plait_users, graph->node_count);
    for (int32_t id = 0; id < graph->node_count; id++) {
        plait_value node = graph->nodes[id];
        for (int32_t i = 0; live[id] && i < node->arg_count; i++) {
            plait_users *of = &users[node->args[i]->id];
            PLAIT_PUSH(arena, of->nodes, of->count, node);
        }
    }
    for (int32_t i = 0; i < graph->output_count; i++)
        users[graph->outputs[i].value->id].is_output = true;
    return users;
}

plait_node plait_node_carry(plait_graph *graph, plait_value node, const plait_value *made) {
    plait_value *args = PLAIT_NEW(graph->arena, plait_value, node->arg_count);
    for (int32_t i = 0; i < node->arg_count; i++)
        args[i] = made[node->args[i]->id];
    plait_node carried = *node;
    carried.args = args;
    graph->origin = node->origin;
    return carried;
}

plait_value plait_node_copy(plait_graph *graph, const plait_graph *old, plait_value node,
                            const plait_value *made) {
    plait_node carried = plait_node_carry(graph, node, made);
    return node->op == PLAIT_OP_SOURCE
               ? plait_graph_add_source(graph, old->sources[node->attrs.index])
               : plait_graph_add(graph, &carried);
}

plait_graph *plait_graph_rewrite(const plait_graph *old, plait_arena *arena,
                                 plait_rewrite_rule *rule, void *context) {
    plait_graph *graph = plait_graph_create(arena, old->sizes, old->symbol_count);
    graph->error = old->error;
    if (graph->error.status != PLAIT_OK)
        return graph;
    const bool *live = plait_graph_find_live(old, arena);
    plait_value *made = PLAIT_NEW(arena, plait_value, old->node_count);
    for (int32_t id = 0; id < old->node_count && graph->error.status == PLAIT_OK; id++) {
        plait_value node = old->nodes[id];
        if (!live[id])
            continue;
        graph->origin = node->origin;
        made[id] = rule(context, graph, node, made);
        if (!made[id])
            made[id] = plait_node_copy(graph, old, node, made);
    }
    for (int32_t i = 0; i < old->output_count; i++)
        plait_graph_add_output(graph, old->outputs[i], made[old->outputs[i].value->id]);
    return graph;
}
