#include "graph/ir/primitive.h"
#include "graph/ir/rewrite.h"
#include "scheduler/passes.h"

#include <math.h>
#include <stdlib.h>

enum { SHORT_RECIPE = 32 };

typedef enum dependence { ON_NOTHING, ON_WEIGHTS, ON_THE_CALL } dependence;

/* Arrays are by node id. */
typedef struct hoisting {
    const plait_graph *graph;
    plait_arena *arena;
    const bool *is_fixed; /* by symbol */
    plait_hoisted result;
    bool *hoisted;
    int32_t *last_walk; /* in which a node was collected */
    int32_t walk_count;
    plait_value *made;
    plait_value *nodes; /* of the last walk, in no order */
} hoisting;

static dependence find_dependence(const hoisting *h, plait_value node, const dependence *known) {
    const plait_graph *graph = h->graph;
    dependence found = ON_NOTHING;
    if (node->op == PLAIT_OP_SOURCE)
        found =
            graph->sources[node->attrs.index].role == PLAIT_ROLE_WEIGHT ? ON_WEIGHTS : ON_THE_CALL;
    if (node->op == PLAIT_OP_CHECK || node->loop ||
        plait_node_family(node) == PLAIT_FAMILY_COLLECTIVE ||
        (node->attrs.start && !plait_size_uses_only(node->attrs.start, h->is_fixed)))
        return ON_THE_CALL;
    for (int32_t d = 0; d < node->shape.dims; d++)
        if (!plait_size_is_const(node->shape.at[d]))
            return ON_THE_CALL;
    for (int32_t i = 0; i < node->arg_count; i++)
        if (known[node->args[i]->id] > found)
            found = known[node->args[i]->id];
    return found;
}

/* A view costs nothing to take on each call, and may be far larger than what it shows. */
static bool is_worth_keeping(const plait_graph *graph, plait_value node, bool weights_at_hand) {
    if (node->op == PLAIT_OP_SOURCE)
        return !weights_at_hand;
    if (node->op != PLAIT_OP_STORE || !node->attrs.integer)
        return plait_node_family(node) != PLAIT_FAMILY_VIEW;
    plait_value x = node->args[0];
    bool is_at_hand = weights_at_hand && x->op == PLAIT_OP_SOURCE && x->shape.dims > 0 &&
                      plait_size_is(graph->sources[x->attrs.index].strides[x->shape.dims - 1], 1);
    return x->op != PLAIT_OP_BROADCAST && !is_at_hand;
}

/* Marks the last nodes of the weights' arithmetic: those that the call's own work reads. A node
 * that comes from more than `longest` nodes, by every path, is left to the call. */
static void find_hoisted(hoisting *h, bool weights_at_hand, double longest) {
    const plait_graph *graph = h->graph;
    dependence *known = PLAIT_NEW(h->arena, dependence, graph->node_count);
    double *lengths = PLAIT_NEW(h->arena, double, graph->node_count);
    for (int32_t id = 0; id < graph->node_count; id++) {
        plait_value node = graph->nodes[id];
        for (int32_t i = 0; i < node->arg_count; i++)
            lengths[id] += 1 + lengths[node->args[i]->id];
        known[id] = lengths[id] > longest ? ON_THE_CALL : find_dependence(h, node, known);
    }
    bool *needed = PLAIT_NEW(h->arena, bool, graph->node_count);
    for (int32_t i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i].value->id] = true;
    for (int32_t i = 0; i < graph->effect_count; i++)
        needed[graph->effects[i]->id] = true;
    for (int32_t id = graph->node_count - 1; id >= 0; id--) {
        plait_value node = graph->nodes[id];
        h->hoisted[id] =
            needed[id] && known[id] == ON_WEIGHTS && is_worth_keeping(graph, node, weights_at_hand);
        for (int32_t i = 0; needed[id] && !h->hoisted[id] && i < node->arg_count; i++)
            needed[node->args[i]->id] = true;
    }
}

/* Lists `last` and all that it comes from in `nodes`, and returns how many those are. */
static int32_t collect(hoisting *h, plait_value last) {
    int32_t count = 1, walk = ++h->walk_count;
    h->nodes[0] = last;
    for (int32_t at = 0; at < count; at++) {
        for (int32_t i = 0; i < h->nodes[at]->arg_count; i++) {
            plait_value operand = h->nodes[at]->args[i];
            if (h->last_walk[operand->id] != walk)
                h->nodes[count++] = operand;
            h->last_walk[operand->id] = walk;
        }
    }
    return count;
}

/* Recipes share no work, so those for the steps of a long chain grow with its square. */
static bool are_recipes_too_long(hoisting *h) {
    enum { LEAST_NODES = 1 << 14, TIMES_THE_GRAPH = 4 };
    int64_t left = LEAST_NODES + (int64_t)TIMES_THE_GRAPH * h->graph->node_count;
    for (int32_t id = 0; id < h->graph->node_count && left >= 0; id++)
        left -= h->hoisted[id] ? collect(h, h->graph->nodes[id]) : 0;
    return left < 0;
}

/* A graph of `last` and all that it comes from. */
static plait_graph *extract(hoisting *h, plait_value last) {
    plait_value *nodes = h->nodes;
    int32_t count = collect(h, last);
    qsort(nodes, (size_t)count, sizeof(plait_value), plait_value_compare);

    plait_graph *recipe = plait_graph_create(h->arena, h->graph->sizes, h->graph->symbol_count);
    for (int32_t at = 0; at < count; at++)
        h->made[nodes[at]->id] = plait_node_copy(recipe, h->graph, nodes[at], h->made);
    plait_port port =
        plait_port_make(recipe, "", PLAIT_ROLE_OUTPUT, last->dtype, &last->shape, NULL);
    plait_graph_add_output(recipe, port, h->made[last->id]);
    return recipe;
}

static plait_value replace(void *context, plait_graph *graph, plait_value old,
                           const plait_value *made) {
    (void)made;
    hoisting *h = context;
    if (!h->hoisted[old->id])
        return NULL;
    plait_port port =
        plait_port_make(graph, "", PLAIT_ROLE_RESIDENT, old->dtype, &old->shape, NULL);
    port.whole = h->result.recipe_count;
    PLAIT_PUSH(h->arena, h->result.recipes, h->result.recipe_count, extract(h, old));
    return plait_graph_add_source(graph, port);
}

plait_hoisted plait_hoist(const plait_graph *graph, const bool *is_fixed, bool weights_at_hand,
                          plait_arena *arena) {
    hoisting h = {.graph = graph,
                  .is_fixed = is_fixed,
                  .arena = arena,
                  .hoisted = PLAIT_NEW(arena, bool, graph->node_count),
                  .nodes = PLAIT_NEW(arena, plait_value, graph->node_count),
                  .last_walk = PLAIT_NEW(arena, int32_t, graph->node_count),
                  .made = PLAIT_NEW(arena, plait_value, graph->node_count)};
    find_hoisted(&h, weights_at_hand, INFINITY);
    if (are_recipes_too_long(&h))
        find_hoisted(&h, weights_at_hand, SHORT_RECIPE);
    h.result.main = plait_graph_rewrite(graph, arena, replace, &h);
    return h.result;
}
