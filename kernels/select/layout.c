/* Changes of layout, written as primitives. */
#include "graph/ir/primitive.h"
#include "kernels/select/selector.h"

plait_value select_move_dim(const selector *s, plait_value x, int32_t from, int32_t to) {
    int32_t order[PLAIT_MAX_DIMS];
    for (int32_t d = 0, next = 0; x && d < x->shape.dims; d++) {
        next += next == from;
        order[d] = d == to ? from : next++;
    }
    return plait_build_permute(s->graph, x, order);
}

plait_value select_split_dim(const selector *s, plait_value x, int32_t dim, plait_size outer,
                             plait_size inner) {
    if (!x || x->shape.dims == PLAIT_MAX_DIMS)
        return plait_graph_fail(s->graph, PLAIT_UNSUPPORTED, "an operand has too many dimensions");
    plait_shape shape = {.dims = x->shape.dims + 1};
    for (int32_t d = 0; d < shape.dims; d++)
        shape.at[d] = d < dim        ? x->shape.at[d]
                      : d == dim     ? outer
                      : d == dim + 1 ? inner
                                     : x->shape.at[d - 1];
    return plait_build_reshape(s->graph, x, &shape);
}

plait_value select_blocks(const selector *s, plait_value x, int32_t dim, int64_t length,
                          plait_value fill) {
    plait_sizes *sizes = s->graph->sizes;
    plait_size blocks = plait_size_ceil_div(sizes, x->shape.at[dim], length);
    plait_size spare =
        plait_size_sub(sizes, plait_size_affine(sizes, blocks, length, 0), x->shape.at[dim]);
    x = plait_build_pad(s->graph, x, dim, select_const(s, 0), spare, fill);
    return select_split_dim(s, x, dim, blocks, select_const(s, length));
}

plait_value select_in_memory(const selector *s, plait_value x) {
    if (x && x->op == PLAIT_OP_BROADCAST)
        x = plait_build_broadcast(s->graph, plait_build_store(s->graph, x->args[0], true),
                                  &x->shape);
    return plait_build_store(s->graph, x, true);
}

static int32_t find_last_long_dim(plait_value x, int32_t end) {
    while (end > 1 && plait_size_is(x->shape.at[end - 1], 1))
        end--;
    return end > 0 ? end - 1 : 0;
}

/* The same dimension of the operand, as one of the view. */
static int32_t follow_view(const selector *s, plait_value view, int32_t dim) {
    for (int32_t d = 0; view->op == PLAIT_OP_PERMUTE && d < view->shape.dims; d++)
        if (view->attrs.order[d] == dim)
            return d;
    plait_reshape_run run = {0};
    while (view->op == PLAIT_OP_RESHAPE &&
           plait_reshape_next_run(s->graph->sizes, &view->args[0]->shape, &view->shape, &run))
        if (dim < run.from_end)
            return find_last_long_dim(view, run.to_end);
    return dim < view->shape.dims ? dim : 0;
}

static int32_t guess_innermost(const selector *s, plait_value x, int32_t depth) {
    enum { DEEPEST = 32 };
    int32_t innermost = find_last_long_dim(x, x->shape.dims);
    for (int32_t d = 0; x->op == PLAIT_OP_SOURCE && d < x->shape.dims; d++)
        if (plait_size_is(s->graph->sources[x->attrs.index].strides[d], 1) &&
            !plait_size_is(x->shape.at[d], 1))
            innermost = d;
    plait_family family = plait_node_family(x);
    if (depth == DEEPEST || x->op == PLAIT_OP_STORE || x->op == PLAIT_OP_GATHER ||
        (family != PLAIT_FAMILY_VIEW && family != PLAIT_FAMILY_ELEMENT &&
         family != PLAIT_FAMILY_FOLD))
        return innermost;
    int32_t followed = 0;
    while (followed + 1 < x->arg_count && x->op == PLAIT_OP_MAP &&
           x->args[followed]->op == PLAIT_OP_BROADCAST)
        followed++;
    int32_t found = follow_view(s, x, guess_innermost(s, x->args[followed], depth + 1));
    return x->shape.dims > 0 && plait_size_is(x->shape.at[found], 1) ? innermost : found;
}

int32_t select_guess_innermost(const selector *s, plait_value x) {
    return guess_innermost(s, x, 0);
}
