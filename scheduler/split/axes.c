/* Finding axes, by union-find over every factor of every node. */
#include "scheduler/split/split.h"

typedef struct finder {
    plait_axes *found;
    plait_arena *arena;
    int32_t *parents;
    int32_t *numbers; /* for a root, its axis plus one */
} finder;

static int32_t find_root(const finder *f, plait_value node, int32_t factor) {
    int32_t at = node->id * PLAIT_MAX_FACTORS + factor;
    while (f->parents[at] != at)
        at = f->parents[at] = f->parents[f->parents[at]];
    return at;
}

static bool is_input(const plait_axes *axes, plait_value node) {
    return node->op == PLAIT_OP_SOURCE &&
           axes->graph->sources[node->attrs.index].role != PLAIT_ROLE_WEIGHT;
}

bool plait_axes_is_weight_dim(const plait_axes *axes, plait_value value, int32_t dim) {
    return axes->from_weights[value->id] &&
           (value->op != PLAIT_OP_BROADCAST || !plait_size_is(value->args[0]->shape.at[dim], 1));
}

static void tie_operands(const finder *f, plait_value node) {
    const plait_factors *factors = f->found->factors;
    for (int32_t i = 0; i < node->arg_count; i++) {
        plait_value operand = node->args[i];
        for (int32_t d = 0; f->found->derived[operand->id] && d < operand->shape.dims; d++) {
            int32_t given = factors[operand->id].result[d], taken = factors[node->id].args[i][d];
            if (given != PLAIT_NO_FACTOR && taken != PLAIT_NO_FACTOR) {
                int32_t root = find_root(f, operand, given);
                f->parents[find_root(f, node, taken)] = root;
            }
        }
    }
}

/* Records that a dimension of `value`, which is the node or an operand of it, has a factor. */
static void add_dimension(const finder *f, plait_value node, int32_t factor, plait_value value,
                          int32_t dim) {
    plait_axes *found = f->found;
    if (factor == PLAIT_NO_FACTOR)
        return;
    int32_t *number = &f->numbers[find_root(f, node, factor)];
    if (!*number) {
        PLAIT_PUSH(f->arena, found->axes, found->axis_count, {.units = value->shape.at[dim]});
        *number = found->axis_count;
    }
    plait_axis *axis = &found->axes[*number - 1];
    if (axis->units != value->shape.at[dim])
        axis->units = plait_size_gcd(found->graph->sizes, axis->units, value->shape.at[dim]);
    if (axis->member_count == 0 || axis->members[axis->member_count - 1].node != node)
        PLAIT_PUSH(f->arena, axis->members, axis->member_count, {node, factor});
    axis->cuts_inputs |= is_input(found, value);
    axis->cuts_batch |= is_input(found, value) && dim == 0;
    axis->cuts_weights |= plait_axes_is_weight_dim(found, value, dim);
}

static void classify(plait_axes *found, plait_value node) {
    bool derived = false, from_weights = node->op == PLAIT_OP_SOURCE && !is_input(found, node);
    for (int32_t i = 0; i < node->arg_count; i++) {
        derived |= found->derived[node->args[i]->id] || is_input(found, node->args[i]);
        from_weights |= found->from_weights[node->args[i]->id];
    }
    found->derived[node->id] = derived;
    found->from_weights[node->id] = from_weights && !derived;
}

plait_axes plait_find_axes(const plait_graph *graph, plait_arena *arena) {
    int32_t count = graph->node_count;
    plait_axes found = {.graph = graph,
                        .users = plait_graph_find_users(graph, arena),
                        .derived = PLAIT_NEW(arena, bool, count),
                        .from_weights = PLAIT_NEW(arena, bool, count),
                        .factors = PLAIT_NEW(arena, plait_factors, count)};
    size_t slots = (size_t)count * PLAIT_MAX_FACTORS;
    finder f = {&found, arena, PLAIT_NEW(arena, int32_t, slots), PLAIT_NEW(arena, int32_t, slots)};
    for (size_t at = 0; at < slots; at++)
        f.parents[at] = (int32_t)at;

    const bool *live = plait_graph_find_live(graph, arena);
    for (int32_t id = 0; id < count; id++) {
        if (live[id])
            classify(&found, graph->nodes[id]);
        if (!found.derived[id])
            continue;
        found.factors[id] = plait_node_factors(arena, graph->sizes, graph->nodes[id]);
        tie_operands(&f, graph->nodes[id]);
    }
    for (int32_t id = 0; id < count; id++) {
        plait_value node = graph->nodes[id];
        if (!found.derived[id])
            continue;
        for (int32_t d = 0; d < node->shape.dims; d++)
            add_dimension(&f, node, found.factors[id].result[d], node, d);
        for (int32_t i = 0; i < node->arg_count; i++)
            for (int32_t d = 0; d < node->args[i]->shape.dims; d++)
                add_dimension(&f, node, found.factors[id].args[i][d], node->args[i], d);
    }
    return found;
}
