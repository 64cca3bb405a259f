/* Rewrites that are exact and never make a graph worse, applied as each node is made. */
#include "graph/ir/build.h"
#include "graph/ir/rules.h"

/* A function of repeated values is computed before they are repeated. */
static plait_value fold_before_broadcast(plait_graph *graph, const plait_node *node) {
    plait_shape small = node->shape;
    for (int32_t d = 0; d < small.dims; d++) {
        bool varies = false;
        for (int32_t i = 0; i < node->arg_count; i++)
            varies |= node->args[i]->op != PLAIT_OP_BROADCAST ||
                      !plait_size_is(node->args[i]->args[0]->shape.at[d], 1);
        if (!varies)
            small.at[d] = plait_size_const(graph->sizes, 1);
    }
    if (plait_shape_equal(&small, &node->shape))
        return NULL;
    plait_value args[3];
    for (int32_t i = 0; i < node->arg_count; i++)
        args[i] = plait_build_broadcast(graph, node->args[i]->args[0], &small);
    plait_node smaller = *node;
    smaller.args = args;
    return plait_build_broadcast(graph, plait_graph_add(graph, &smaller), &node->shape);
}

static bool is_one(plait_value x) {
    x = plait_value_behind_views(x);
    return x->op == PLAIT_OP_CONSTANT && (x->attrs.real == 1 || x->attrs.integer == 1);
}

plait_value plait_fold_map(plait_graph *graph, const plait_node *node) {
    plait_function function = node->attrs.function;
    if ((function == PLAIT_FN_MUL || function == PLAIT_FN_DIV) && is_one(node->args[1]))
        return node->args[0];
    return fold_before_broadcast(graph, node);
}

plait_value plait_fold_cast(plait_graph *graph, const plait_node *node) {
    return node->args[0]->dtype == node->dtype ? node->args[0] : fold_before_broadcast(graph, node);
}

/* Repeats again after the reshape, if each run of dimensions is wholly repeated or not at all. */
static plait_value reshape_before_broadcast(plait_graph *graph, const plait_node *node) {
    plait_value x = node->args[0];
    plait_shape small = node->shape;
    plait_reshape_run run = {0};
    while (plait_reshape_next_run(graph->sizes, &x->shape, &node->shape, &run)) {
        int32_t count = run.from_end - run.from;
        plait_size held = plait_size_product(graph->sizes, x->args[0]->shape.at + run.from, count);
        if (held == plait_size_product(graph->sizes, x->shape.at + run.from, count))
            continue;
        if (!plait_size_is(held, 1))
            return NULL;
        for (int32_t d = run.to; d < run.to_end; d++)
            small.at[d] = held;
    }
    return plait_build_broadcast(graph, plait_build_reshape(graph, x->args[0], &small),
                                 &node->shape);
}

plait_value plait_fold_reshape(plait_graph *graph, const plait_node *node) {
    plait_value x = node->args[0];
    if (plait_shape_equal(&x->shape, &node->shape))
        return x;
    if (x->op == PLAIT_OP_RESHAPE)
        return plait_build_reshape(graph, x->args[0], &node->shape);
    return x->op == PLAIT_OP_BROADCAST ? reshape_before_broadcast(graph, node) : NULL;
}

plait_value plait_fold_permute(plait_graph *graph, const plait_node *node) {
    plait_value x = node->args[0];
    const int32_t *order = node->attrs.order;
    int32_t composed[PLAIT_MAX_DIMS] = {0};
    bool moves = false;
    for (int32_t d = 0; d < node->shape.dims; d++) {
        moves |= order[d] != d;
        composed[d] = x->attrs.order[order[d]];
    }
    if (!moves)
        return x;
    if (x->op == PLAIT_OP_BROADCAST)
        return plait_build_broadcast(graph, plait_build_permute(graph, x->args[0], order),
                                     &node->shape);
    return x->op == PLAIT_OP_PERMUTE ? plait_build_permute(graph, x->args[0], composed) : NULL;
}

plait_value plait_fold_broadcast(plait_graph *graph, const plait_node *node) {
    plait_value x = node->args[0];
    if (plait_shape_equal(&x->shape, &node->shape))
        return x;
    return x->op == PLAIT_OP_BROADCAST ? plait_build_broadcast(graph, x->args[0], &node->shape)
                                       : NULL;
}

plait_value plait_fold_slice(plait_graph *graph, const plait_node *node) {
    plait_value x = node->args[0];
    const plait_attrs *attrs = &node->attrs;
    plait_size length = node->shape.at[attrs->dim];
    if (attrs->step == 1 && length == x->shape.at[attrs->dim])
        return x;
    if (x->op == PLAIT_OP_BROADCAST) {
        plait_value small = x->args[0];
        if (!plait_size_is(small->shape.at[attrs->dim], 1))
            small = plait_build_slice(graph, small, attrs->dim, attrs->start, length, attrs->step);
        return plait_build_broadcast(graph, small, &node->shape);
    }
    int64_t step;
    if (x->op != PLAIT_OP_SLICE || x->attrs.dim != attrs->dim ||
        __builtin_mul_overflow(attrs->step, x->attrs.step, &step))
        return NULL;
    plait_size skipped = plait_size_affine(graph->sizes, attrs->start, x->attrs.step, 0);
    return plait_build_slice(graph, x->args[0], attrs->dim,
                             plait_size_add(graph->sizes, x->attrs.start, skipped), length, step);
}

/* A pad or a reduction that leaves the shape as it was does nothing. */
plait_value plait_fold_unchanged(plait_graph *graph, const plait_node *node) {
    (void)graph;
    return plait_shape_equal(&node->args[0]->shape, &node->shape) ? node->args[0] : NULL;
}

plait_value plait_fold_concat(plait_graph *graph, const plait_node *node) {
    plait_value *parts = PLAIT_NEW(graph->arena, plait_value, node->arg_count);
    int32_t count = 0;
    for (int32_t i = 0; i < node->arg_count; i++)
        if (!plait_size_is(node->args[i]->shape.at[node->attrs.dim], 0))
            parts[count++] = node->args[i];
    if (count <= 1)
        return count ? parts[0] : node->args[0];
    return count < node->arg_count ? plait_build_concat(graph, parts, count, node->attrs.dim)
                                   : NULL;
}

plait_value plait_fold_scan(plait_graph *graph, const plait_node *node) {
    (void)graph;
    return plait_size_is(node->shape.at[node->attrs.dim], 1) ? node->args[0] : NULL;
}
