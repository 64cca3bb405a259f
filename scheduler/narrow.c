#include "scheduler/narrow.h"

#include "graph/ir/build.h"
#include "graph/ir/rewrite.h"

/* Bounds the recursion. Beyond it the whole value is computed and sliced. */
enum { DEEPEST_CUT = 64 };

int32_t plait_factor_dim(const plait_factor_row row, int32_t factor) {
    for (int32_t d = 0; factor != PLAIT_NO_FACTOR && d < PLAIT_MAX_DIMS; d++)
        if (row[d] == factor)
            return d;
    return -1;
}

/* `size` * to / from, or NULL if that is not a whole number. */
static plait_size rescale(plait_sizes *sizes, plait_size size, plait_size from, plait_size to) {
    if (from == to || plait_size_is(from, 0))
        return from == to ? size : NULL;
    plait_size product = plait_size_mul(sizes, size, to);
    plait_size quotient = plait_size_div(sizes, product, from);
    return plait_size_mul(sizes, quotient, from) == product ? quotient : NULL;
}

static plait_value narrow(plait_narrower *narrower, plait_value old, plait_range range,
                          int32_t depth);

/* A smaller node of the same kind, or NULL if there is none. */
static plait_value cut_node(plait_narrower *narrower, plait_value old, plait_range range,
                            int32_t depth) {
    plait_graph *graph = narrower->graph;
    if (old->op == PLAIT_OP_SOURCE && narrower->cut_source)
        return narrower->cut_source(narrower->context, old, range);
    if (old->op == PLAIT_OP_SLICE && old->attrs.dim == range.dim && old->attrs.step == 1) {
        range.start = plait_size_add(graph->sizes, range.start, old->attrs.start);
        return narrow(narrower, old->args[0], range, depth);
    }
    plait_factors factors = plait_node_factors(graph->arena, graph->sizes, old);
    int32_t factor = factors.result[range.dim];
    if (factor == PLAIT_NO_FACTOR)
        return NULL;
    plait_value *args = PLAIT_NEW(graph->arena, plait_value, old->arg_count);
    for (int32_t i = 0; i < old->arg_count; i++) {
        plait_range part = {.dim = plait_factor_dim(factors.args[i], factor)};
        args[i] = narrower->whole[old->args[i]->id];
        if (part.dim < 0)
            continue;
        plait_size from = old->shape.at[range.dim], to = old->args[i]->shape.at[part.dim];
        part.start = rescale(graph->sizes, range.start, from, to);
        part.length = rescale(graph->sizes, range.length, from, to);
        if (!part.start || !part.length)
            return NULL;
        args[i] = narrow(narrower, old->args[i], part, depth);
    }
    plait_node smaller = *old;
    smaller.args = args;
    smaller.shape.at[range.dim] = range.length;
    graph->origin = old->origin;
    return plait_graph_add(graph, &smaller);
}

static plait_value narrow(plait_narrower *narrower, plait_value old, plait_range range,
                          int32_t depth) {
    intptr_t key[] = {old->id, range.dim, (intptr_t)range.start, (intptr_t)range.length};
    plait_value part = *plait_table_slot(&narrower->known, key, sizeof key);
    if (!part && narrower->may_cut[old->id] && depth < DEEPEST_CUT)
        part = cut_node(narrower, old, range, depth + 1);
    if (!part)
        part = plait_build_slice(narrower->graph, narrower->whole[old->id], range.dim, range.start,
                                 range.length, 1);
    *plait_table_slot(&narrower->known, key, sizeof key) = (void *)part;
    return part;
}

plait_value plait_narrow(plait_narrower *narrower, plait_value old, plait_range range) {
    return narrow(narrower, old, range, 0);
}
