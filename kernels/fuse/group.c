/* Which values are stored. A value is computed inside the one nest that uses it, unless that would
 * compute its elements many times over. A value that several nests use is stored by the first of
 * them, or by one of its own.
 */
#include "kernels/fuse/open.h"

enum {
    MOST_EXPRS = 200,
    /* Arranging a nest adds a lane to each loop at most, and one more node adds a few loops. */
    MOST_VARIABLES = PLAIT_MAX_VARIABLES / 2,
    MOST_REPEATED_COST = 32,
    MOST_FREE_COST = 8,
    MOST_INLINE_PARTS = 4,
    /* A reduction to one number keeps its whole nest on one thread. */
    MOST_SERIAL_ELEMENTS = 1 << 16,
};

/* How many more elements than a value has may be computed. It lets padding through. */
static const double MARGIN = 1.25;

typedef struct grouping {
    plait_expansion expansion;
    plait_fusion *fusion;
    int32_t
        *index_cost; /* of computing a node from its index alone; past the limit if it cannot be */
    bool *follows_fold; /* it is a reduction, or arithmetic on one */
} grouping;

static int32_t element_cost(plait_value node) {
    return node->op == PLAIT_OP_MAP ? plait_functions[node->attrs.function].cost : 1;
}

static void survey(grouping *g) {
    const plait_graph *graph = g->fusion->graph;
    for (int32_t id = 0; id < graph->node_count; id++) {
        plait_value node = graph->nodes[id];
        bool is_view = plait_node_family(node) == PLAIT_FAMILY_VIEW;
        bool is_arithmetic = node->op == PLAIT_OP_MAP || node->op == PLAIT_OP_CAST;
        bool is_generated =
            plait_node_family(node) == PLAIT_FAMILY_LEAF && node->op != PLAIT_OP_SOURCE;
        int32_t cost = is_arithmetic             ? element_cost(node)
                       : is_view || is_generated ? 0
                                                 : MOST_FREE_COST + 1;
        g->follows_fold[id] = node->op == PLAIT_OP_REDUCE;
        for (int32_t i = 0; i < node->arg_count; i++) {
            cost += cost > MOST_FREE_COST ? 0 : g->index_cost[node->args[i]->id];
            if (is_arithmetic || node->op == PLAIT_OP_RESHAPE || node->op == PLAIT_OP_PERMUTE)
                g->follows_fold[id] |= g->follows_fold[node->args[i]->id];
        }
        g->index_cost[id] = cost;
    }
}

static plait_variables demand_variables(const plait_expr *expr) {
    plait_variables set = plait_index_variables(&expr->index, expr->node->shape.dims);
    for (const plait_expr *guard = expr->guard; guard; guard = guard->guard)
        set |= plait_size_variables(guard->value);
    return set;
}

/* The loops around a statement that uses `set`. */
static plait_variables enclosing_loops(const plait_nest *nest, plait_variables set) {
    for (int32_t v = nest->variable_count - 1; v >= 0; v--) {
        const plait_expr *fold = nest->variables[v].fold;
        if (fold && (set & plait_variable_bit(v)))
            set |= plait_loops_variables(&fold->loops) | demand_variables(fold);
    }
    plait_variables own = plait_loops_variables(&nest->loops);
    return set | (nest->has_row && !(set & own & ~nest->row) ? nest->row : own);
}

static bool is_computed_once(grouping *g, plait_expr *demand) {
    plait_nest *nest = demand->nest;
    plait_variables set = demand_variables(demand), own = plait_loops_variables(&nest->loops);
    double elements =
        plait_shape_estimate(g->fusion->sizes, &demand->node->shape, g->fusion->symbols);
    /* A large table of places is as well worth making row by row as a reduction. */
    bool makes_row = g->follows_fold[demand->node->id] ||
                     (demand->dtype == PLAIT_I64 && set != own && elements > MOST_SERIAL_ELEMENTS);
    if (makes_row && !nest->has_row && !nest->anchor && !nest->scatters && !(set & ~own) &&
        plait_nest_count(g->fusion, nest, set) <= elements &&
        (set || plait_nest_count(g->fusion, nest, own) <= MOST_SERIAL_ELEMENTS)) {
        nest->has_row = true;
        nest->row = set;
    }
    return elements > 0 &&
           plait_nest_count(g->fusion, nest, enclosing_loops(nest, set)) <= MARGIN * elements;
}

static bool has_room(const plait_nest *nest, plait_value node, int32_t demand_count) {
    int32_t added = node->op == PLAIT_OP_GATHER   ? node->arg_count - 1
                    : node->op == PLAIT_OP_REDUCE ? __builtin_popcount(node->attrs.reduced)
                                                  : 0;
    return nest->expr_count < MOST_EXPRS &&
           nest->variable_count + added * demand_count <= MOST_VARIABLES;
}

static bool must_store(const plait_fusion *fusion, plait_value node) {
    return fusion->memories[node->id].placed || fusion->ends_epilogue[node->id] ||
           node->op == PLAIT_OP_STORE || node->op == PLAIT_OP_CHECK ||
           node->op == PLAIT_OP_SCATTER || plait_has_own_memory(node);
}

/* A scan needs its dimension to be the innermost loop. */
static bool try_scan(plait_expr *demand) {
    plait_nest *nest = demand->nest;
    plait_variables row = plait_loops_variables(&nest->loops) &
                          ~plait_size_variables(demand->index.at[demand->node->attrs.dim]);
    if (!plait_demand_is_whole(demand) || nest->scatters || (nest->has_row && nest->row != row))
        return false;
    nest->has_row = true;
    nest->row = row;
    return true;
}

/* Whether x is a few cheap steps from one large value that is in memory anyway. */
static bool is_near_memory(const plait_fusion *fusion, plait_value x, int32_t steps,
                           int32_t bytes) {
    enum { CHEAP = 2 };
    if ((x->op != PLAIT_OP_MAP && x->op != PLAIT_OP_CAST) || element_cost(x) > CHEAP || steps == 0)
        return false;
    int32_t large_operands = 0;
    for (int32_t i = 0; i < x->arg_count; i++) {
        plait_value operand = x->args[i];
        if (operand->op == PLAIT_OP_BROADCAST)
            continue;
        while (operand->op == PLAIT_OP_RESHAPE || operand->op == PLAIT_OP_PERMUTE)
            operand = operand->args[0];
        if (must_store(fusion, operand) ? plait_dtypes[operand->dtype].bytes > bytes
                                        : !is_near_memory(fusion, operand, steps - 1, bytes))
            return false;
        large_operands++;
    }
    return large_operands == 1;
}

/* Each user can then take those steps, for less than it costs to write the result and read it. */
static bool is_cheaper_than_memory(const plait_fusion *fusion, plait_value node,
                                   const plait_demands *demands) {
    enum { LARGE = 1 << 18, MOST_STEPS = 2 };
    double elements = plait_shape_estimate(fusion->sizes, &node->shape, fusion->symbols);
    for (int32_t i = 0; i < demands->count; i++)
        if (plait_nest_count(fusion, demands->exprs[i]->nest, demand_variables(demands->exprs[i])) >
            MARGIN * elements)
            return false;
    return elements >= LARGE &&
           is_near_memory(fusion, node, MOST_STEPS, plait_dtypes[node->dtype].bytes);
}

static bool can_inline(grouping *g, plait_value node, const plait_demands *demands) {
    bool gathered = false, one_nest = true, roomy = true;
    plait_nest *nest = demands->exprs[0]->nest;
    for (int32_t i = 0; i < demands->count; i++) {
        gathered |= demands->exprs[i]->gathered;
        one_nest &= demands->exprs[i]->nest == nest;
        roomy &= has_room(demands->exprs[i]->nest, node, demands->count);
    }
    if (gathered || !roomy)
        return false;
    if (node->op == PLAIT_OP_PAD || g->index_cost[node->id] <= MOST_FREE_COST)
        return true;
    if (node->op == PLAIT_OP_SCAN)
        return demands->count == 1 && nest->loop == node->loop && try_scan(demands->exprs[0]);
    if (!one_nest && is_cheaper_than_memory(g->fusion, node, demands))
        return true;
    /* Demands for different parts of a value repeat nothing. */
    double computed = 0;
    for (int32_t i = 0; i < demands->count; i++)
        computed += plait_nest_count(g->fusion, demands->exprs[i]->nest,
                                     demand_variables(demands->exprs[i]));
    bool repeats = computed > MARGIN * plait_shape_estimate(g->fusion->sizes, &node->shape,
                                                            g->fusion->symbols);
    int32_t repeated = nest->repeated_cost + repeats * (demands->count - 1) * element_cost(node);
    if (!one_nest || nest->loop != node->loop || repeated > MOST_REPEATED_COST ||
        (node->op == PLAIT_OP_REDUCE && (nest->anchor || demands->count > 1)) ||
        (node->op == PLAIT_OP_CONCAT && node->arg_count > MOST_INLINE_PARTS))
        return false;
    for (int32_t i = 0; i < demands->count; i++)
        if (!is_computed_once(g, demands->exprs[i]))
            return false;
    nest->repeated_cost = repeated;
    return true;
}

/* The demand from which the first nest to use a value can also store it, or NULL. */
static plait_expr *find_host(grouping *g, plait_value node, const plait_demands *demands) {
    if ((node->op != PLAIT_OP_MAP && node->op != PLAIT_OP_CAST && node->op != PLAIT_OP_REDUCE) ||
        g->fusion->anchors[node->id] || demands->count == 0)
        return NULL;
    plait_nest *first = demands->exprs[0]->nest;
    for (int32_t i = 1; i < demands->count; i++)
        first = demands->exprs[i]->nest->number > first->number ? demands->exprs[i]->nest : first;
    plait_demands own = {0};
    plait_expr *host = NULL;
    for (int32_t i = 0; i < demands->count; i++) {
        plait_expr *demand = demands->exprs[i];
        if (demand->nest != first)
            continue;
        PLAIT_PUSH(g->fusion->arena, own.exprs, own.count, demand);
        if (plait_demand_covers(demand,
                                demand_variables(demand) & plait_loops_variables(&first->loops)))
            host = demand;
    }
    if (!host || host == first->body || first->scatters || !first->target ||
        first->loop != node->loop || !can_inline(g, node, &own))
        return NULL;
    return plait_demand_is_whole(host) || (first->has_row && plait_demand_covers(host, first->row))
               ? host
               : NULL;
}

static void visit(grouping *g, plait_value node) {
    plait_fusion *fusion = g->fusion;
    const plait_demands *demands = &g->expansion.demands[node->id];
    bool stored = must_store(fusion, node) || (demands->count > 0 && !fusion->anchors[node->id] &&
                                               !can_inline(g, node, demands));
    plait_expr *host = stored ? find_host(g, node, demands) : NULL;
    for (int32_t i = 0; i < demands->count; i++) {
        if (stored && !(host && host->nest == demands->exprs[i]->nest))
            demands->exprs[i]->kind = PLAIT_EXPR_LOAD;
        else
            plait_expand(&g->expansion, demands->exprs[i]);
    }
    if (host)
        plait_nest_add_expr(fusion, host->nest,
                            (plait_expr){.kind = PLAIT_EXPR_STORE,
                                         .dtype = node->dtype,
                                         .node = node,
                                         .index = host->index,
                                         .args = {host}});
    else if (stored)
        plait_open_nests(&g->expansion, node);
}

void plait_fusion_make_nests(plait_fusion *fusion) {
    const plait_graph *graph = fusion->graph;
    plait_arena *arena = fusion->arena;
    grouping g = {{fusion, PLAIT_NEW(arena, plait_demands, graph->node_count), {.arena = arena}},
                  fusion,
                  PLAIT_NEW(arena, int32_t, graph->node_count),
                  PLAIT_NEW(arena, bool, graph->node_count)};
    const bool *live = plait_graph_find_live(graph, arena);
    survey(&g);
    for (int32_t i = 0; i < graph->source_count; i++) {
        const plait_port *port = &graph->sources[i];
        if (live[port->value->id])
            plait_memory_place_port(fusion, &fusion->memories[port->value->id], port);
    }
    plait_open_outputs(&g.expansion);
    for (int32_t id = graph->node_count - 1; id >= 0; id--)
        if (live[id])
            visit(&g, graph->nodes[id]);
}
