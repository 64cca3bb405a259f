/* Finding axes, by union-find over every factor of every node. */
#include "scheduler/split/axes.h"

#include "graph/base/integer.h"
#include "scheduler/narrow.h"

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

bool plait_axes_is_input(const plait_axes *axes, plait_value node) {
    return node->op == PLAIT_OP_SOURCE &&
           axes->graph->sources[node->attrs.index].role != PLAIT_ROLE_WEIGHT;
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

static plait_size join_units(const plait_axes *axes, plait_size units, plait_size other) {
    return !units || units == other ? other : plait_size_gcd(axes->graph->sizes, units, other);
}

/* One factor of one node as an axis. It has no units if the node lacks that factor. */
static plait_axis describe_factor(const plait_axes *axes, plait_value node, int32_t factor) {
    const plait_factors *factors = &axes->factors[node->id];
    plait_axis axis = {.level = PLAIT_LEVEL_SEQUENCE};
    for (int32_t i = -1; i < node->arg_count; i++) {
        plait_value value = i < 0 ? node : node->args[i];
        int32_t dim = plait_factor_dim(i < 0 ? factors->result : factors->args[i], factor);
        if (dim >= 0)
            axis.units = join_units(axes, axis.units, value->shape.at[dim]);
        if (dim == 0 && plait_axes_is_input(axes, value))
            axis.level = PLAIT_LEVEL_DATA;
    }
    if (factors->groups && factor == factors->result[1])
        axis.units =
            join_units(axes, axis.units, plait_size_const(axes->graph->sizes, factors->groups));
    return axis;
}

static void add_member(const finder *f, plait_value node, int32_t factor) {
    plait_axes *found = f->found;
    plait_axis own = describe_factor(found, node, factor);
    if (!own.units)
        return;
    int32_t *number = &f->numbers[find_root(f, node, factor)];
    if (!*number) {
        PLAIT_PUSH(f->arena, found->axes, found->axis_count, own);
        *number = found->axis_count;
    }
    plait_axis *axis = &found->axes[*number - 1];
    axis->units = join_units(found, axis->units, own.units);
    if (own.level == PLAIT_LEVEL_DATA)
        axis->level = own.level;
    if (axis->member_count == 0 || axis->members[axis->member_count - 1].node != node)
        PLAIT_PUSH(f->arena, axis->members, axis->member_count, {node, factor});
}

static bool cuts_weights(const plait_axes *axes, plait_member member) {
    return axes->work[member.node->id].streamed.factors >> member.factor & 1;
}

/* A table of positions puts a few weights on the sequence, which makes it no axis of tensors. */
static bool cuts_most_weights(const plait_axes *axes, const plait_axis *axis) {
    double balance = 0;
    for (const plait_member *m = axis->members; m < axis->members + axis->member_count; m++)
        for (int32_t i = 0; i < m->node->arg_count; i++)
            if (axes->from_weights[m->node->args[i]->id])
                balance += (cuts_weights(axes, *m) ? 1 : -1) *
                           axes->work[m->node->args[i]->id].stored_bytes;
    return balance > 0;
}

static void add_lone_axes(plait_axes *found, plait_axis axis, plait_arena *arena) {
    for (plait_member *m = axis.members; m < axis.members + axis.member_count; m++)
        if (found->work[m->node->id].has_large_weights && cuts_weights(found, *m))
            PLAIT_PUSH(arena, found->axes, found->axis_count,
                       {.units = describe_factor(found, m->node, m->factor).units,
                        .level = PLAIT_LEVEL_TENSOR,
                        .members = m,
                        .member_count = 1,
                        .is_lone = true});
}

/* Gives each axis its level and its kind, and drops those that cannot be cut. */
static void sort_axes(plait_axes *found, plait_arena *arena) {
    for (int32_t i = 0, tied_count = found->axis_count; i < tied_count; i++) {
        plait_axis *axis = &found->axes[i];
        if (axis->level != PLAIT_LEVEL_DATA && cuts_most_weights(found, axis)) {
            axis->level = PLAIT_LEVEL_TENSOR;
            add_lone_axes(found, *axis, arena);
        }
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < found->axis_count; i++) {
        plait_axis axis = found->axes[i];
        if (axis.units->high < 2)
            continue;
        while (axis.kind < found->kind_count && found->kinds[axis.kind] != axis.units)
            axis.kind++;
        if (axis.kind == found->kind_count)
            PLAIT_PUSH(arena, found->kinds, found->kind_count, axis.units);
        found->axes[kept++] = axis;
    }
    found->axis_count = kept;
}

static void classify(plait_axes *found, plait_value node) {
    bool derived = false;
    bool from_weights = node->op == PLAIT_OP_SOURCE && !plait_axes_is_input(found, node);
    for (int32_t i = 0; i < node->arg_count; i++) {
        derived |= found->derived[node->args[i]->id] || plait_axes_is_input(found, node->args[i]);
        from_weights |= found->from_weights[node->args[i]->id];
    }
    found->derived[node->id] = derived;
    found->from_weights[node->id] = from_weights && !derived;
}

/* A stage may start anywhere but inside a loop. */
static void find_seams(plait_axes *found, plait_arena *arena) {
    const plait_graph *graph = found->graph;
    int32_t *last = found->last_needs = PLAIT_NEW(arena, int32_t, graph->node_count);
    found->may_start_stage = PLAIT_NEW(arena, bool, graph->node_count);
    for (int32_t id = graph->node_count - 1, loop_start = id; id >= 0; id--) {
        plait_value node = graph->nodes[id];
        if (node->op == PLAIT_OP_HISTORY)
            loop_start = (int32_t)plait_min(loop_start, node->args[0]->loop->id);
        found->may_start_stage[id] = found->derived[id] && id <= loop_start;
        bool repeats = plait_node_family(node) == PLAIT_FAMILY_VIEW &&
                       found->work[id].stored_bytes < found->work[id].bytes;
        int32_t need = repeats ? (int32_t)plait_max(id, last[id]) : id;
        for (int32_t i = 0; found->derived[id] && i < node->arg_count; i++)
            last[node->args[i]->id] = (int32_t)plait_max(last[node->args[i]->id], need);
        if (repeats || !found->derived[id] || last[id] < id)
            last[id] = id;
    }
}

/* A product's result lies along its columns. Anything else follows its first operand that can. */
static int32_t find_run(const plait_axes *found, plait_value node) {
    const plait_factors *factors = &found->factors[node->id];
    int32_t run = -1;
    if (plait_node_family(node) == PLAIT_FAMILY_TILED)
        return node->op == PLAIT_OP_CONV ? 1 : node->shape.dims - 1;
    for (int32_t i = 0; run < 0 && i < node->arg_count; i++) {
        plait_value x = node->args[i];
        if (found->derived[x->id] && x->shape.dims > 0)
            run = plait_factor_dim(factors->result, factors->args[i][found->runs[x->id]]);
    }
    return run < 0 ? node->shape.dims - 1 : run;
}

plait_axes plait_find_axes(const plait_graph *graph, const plait_request *request,
                           plait_arena *arena) {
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
    plait_find_work(&found, request, arena);
    find_seams(&found, arena);
    found.runs = PLAIT_NEW(arena, int8_t, count);
    for (int32_t id = 0; id < count; id++) {
        if (!found.derived[id])
            continue;
        found.runs[id] = (int8_t)find_run(&found, graph->nodes[id]);
        for (int32_t factor = 0; factor < PLAIT_MAX_FACTORS; factor++)
            add_member(&f, graph->nodes[id], factor);
    }
    sort_axes(&found, arena);
    return found;
}
