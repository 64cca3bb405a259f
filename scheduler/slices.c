#include "graph/ir/rewrite.h"
#include "scheduler/narrow.h"
#include "scheduler/passes.h"

/* Whether computing each slice apart does no more work than computing the whole. */
static bool is_only_sliced(plait_sizes *sizes, plait_value node, const plait_users *users) {
    plait_size total = plait_size_const(sizes, 0);
    for (int32_t i = 0; i < users->count; i++) {
        plait_value user = users->nodes[i];
        int32_t dim = user->attrs.dim;
        if (user->op != PLAIT_OP_SLICE || user->attrs.step != 1 ||
            dim != users->nodes[0]->attrs.dim)
            return false;
        total = plait_size_add(sizes, total, user->shape.at[dim]);
        if (!plait_size_at_most(sizes, total, node->shape.at[dim]))
            return false;
    }
    return true;
}

static plait_value narrow_slice(void *context, plait_graph *graph, plait_value old,
                                const plait_value *made) {
    plait_narrower *narrower = context;
    narrower->graph = graph;
    narrower->whole = made;
    if (old->op != PLAIT_OP_SLICE || old->attrs.step != 1)
        return NULL;
    plait_part part = {0};
    part.at[old->attrs.dim] = (plait_stretch){old->attrs.start, old->shape.at[old->attrs.dim]};
    return plait_narrow(narrower, old->args[0], &part);
}

plait_graph *plait_part_slices(const plait_graph *graph, plait_arena *arena) {
    const plait_users *users = plait_graph_find_users(graph, arena);
    bool *may_cut = PLAIT_NEW(arena, bool, graph->node_count);
    for (int32_t id = 0; id < graph->node_count; id++)
        may_cut[id] =
            !users[id].is_output &&
            (users[id].count == 1 || is_only_sliced(graph->sizes, graph->nodes[id], &users[id]));
    plait_narrower narrower = {.may_cut = may_cut, .known.arena = arena};
    return plait_graph_rewrite(graph, arena, narrow_slice, &narrower);
}
