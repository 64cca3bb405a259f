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

plait_value plait_slice_part(plait_graph *graph, plait_value x, const plait_part *part) {
    for (int32_t d = 0; d < PLAIT_MAX_DIMS; d++)
        if (part->at[d].length)
            x = plait_build_slice(graph, x, d, part->at[d].start, part->at[d].length, 1);
    return x;
}

/* Finds what each operand gives to a stretch of one dimension, if all give whole elements. */
static bool follow_factor(plait_sizes *sizes, plait_value old, const plait_factors *factors,
                          int32_t dim, plait_stretch wanted, plait_part *parts) {
    int32_t factor = factors->result[dim];
    if (factors->groups && dim == 1)
        return false;
    for (int32_t pass = 0; pass < 2; pass++) {
        for (int32_t i = 0; i < old->arg_count; i++) {
            int32_t d = plait_factor_dim(factors->args[i], factor);
            if (d < 0)
                continue;
            plait_size from = old->shape.at[dim], to = old->args[i]->shape.at[d];
            plait_stretch given = {rescale(sizes, wanted.start, from, to),
                                   rescale(sizes, wanted.length, from, to)};
            if (!given.start || !given.length)
                return false;
            if (pass == 1)
                parts[i].at[d] = given;
        }
    }
    return factor != PLAIT_NO_FACTOR;
}

static plait_value narrow(plait_narrower *narrower, plait_value old, plait_part part,
                          int32_t depth);

/* A smaller node of the same kind, or NULL if there is none. Clears the stretches that it takes. */
static plait_value cut_node(plait_narrower *narrower, plait_value old, plait_part *part,
                            int32_t depth) {
    plait_graph *graph = narrower->graph;
    if (old->op == PLAIT_OP_SOURCE && narrower->cut_source)
        return narrower->cut_source(narrower->context, old, part);
    if (old->op == PLAIT_OP_SLICE && part->at[old->attrs.dim].length && old->attrs.step == 1) {
        plait_part moved = *part;
        plait_size *start = &moved.at[old->attrs.dim].start;
        *start = plait_size_add(graph->sizes, *start, old->attrs.start);
        *part = (plait_part){0};
        return narrow(narrower, old->args[0], moved, depth);
    }
    plait_factors factors = plait_node_factors(graph->arena, graph->sizes, old);
    plait_part *parts = PLAIT_NEW(graph->arena, plait_part, old->arg_count);
    plait_node smaller = *old;
    bool is_smaller = false;
    for (int32_t d = 0; d < old->shape.dims; d++) {
        if (part->at[d].length &&
            follow_factor(graph->sizes, old, &factors, d, part->at[d], parts)) {
            smaller.shape.at[d] = part->at[d].length;
            part->at[d] = (plait_stretch){0};
            is_smaller = true;
        }
    }
    if (!is_smaller)
        return NULL;
    plait_value *args = PLAIT_NEW(graph->arena, plait_value, old->arg_count);
    for (int32_t i = 0; i < old->arg_count; i++)
        args[i] = narrow(narrower, old->args[i], parts[i], depth);
    smaller.args = args;
    graph->origin = old->origin;
    return plait_graph_add(graph, &smaller);
}

static plait_value narrow(plait_narrower *narrower, plait_value old, plait_part part,
                          int32_t depth) {
    bool is_whole = true;
    for (int32_t d = 0; d < old->shape.dims; d++)
        is_whole &= !part.at[d].length;
    if (is_whole)
        return narrower->whole[old->id];
    const struct {
        plait_value old;
        plait_part part;
    } key = {old, part};
    plait_value made = *plait_table_slot(&narrower->known, &key, sizeof key);
    if (made)
        return made;
    if (narrower->may_cut[old->id] && depth < DEEPEST_CUT)
        made = cut_node(narrower, old, &part, depth + 1);
    made = plait_slice_part(narrower->graph, made ? made : narrower->whole[old->id], &part);
    *plait_table_slot(&narrower->known, &key, sizeof key) = (void *)made;
    return made;
}

plait_value plait_narrow(plait_narrower *narrower, plait_value old, const plait_part *part) {
    return narrow(narrower, old, *part, 0);
}
