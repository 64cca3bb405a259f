/* Changes of layout, written as primitives. */
#include "kernels/select/selector.h"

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

/* Whether vectors along dimension `run` of x would be costly to move in memory along `other`. */
static bool crosses(const selector *s, plait_value x, int32_t run, int32_t other) {
    enum { SHORTEST_RUN = 8, FEWEST_ELEMENTS = 4096 };
    return run >= 0 && other >= 0 && run != other &&
           select_estimate(s, x->shape.at[run]) >= SHORTEST_RUN &&
           plait_shape_estimate(s->graph->sizes, &x->shape, s->symbols) >= FEWEST_ELEMENTS;
}

plait_value select_along(const selector *s, plait_value x, int32_t run) {
    if (!x)
        return NULL;
    int32_t last = x->shape.dims - 1;
    return plait_build_move(s->graph, select_in_memory(s, plait_build_move(s->graph, x, run, last)),
                            last, run);
}

plait_value select_before_store(const selector *s, plait_value x, int32_t run) {
    select_traits traits = select_traits_of(s, x);
    return traits.in_epilogue && crosses(s, x, traits.run, run) ? select_along(s, x, traits.run)
                                                                : x;
}

plait_value select_map(const selector *s, plait_node node) {
    plait_value args[3], whole = plait_graph_add(s->graph, &node);
    if (!whole || !select_traits_of(s, whole).in_epilogue)
        return whole;
    int32_t run = select_traits_of(s, whole).run;
    for (int32_t i = 0; i < node.arg_count; i++) {
        plait_value x = node.args[i];
        args[i] = crosses(s, x, run, select_traits_of(s, x).run) ? select_along(s, x, run) : x;
    }
    node.args = args;
    return plait_graph_add(s->graph, &node);
}

plait_value select_store(const selector *s, plait_value x, bool loose) {
    select_traits traits = x ? select_traits_of(s, x) : (select_traits){0};
    /* With a loop for the pieces and one inside them, no vector has to cross a seam. */
    if (traits.seam && x->shape.dims < PLAIT_MAX_DIMS) {
        plait_size pieces = plait_size_div(s->graph->sizes, x->shape.at[traits.run], traits.seam);
        plait_value apart = select_split_dim(s, x, traits.run, pieces, traits.seam);
        x = plait_build_reshape(s->graph, plait_build_store(s->graph, apart, false), &x->shape);
    }
    return plait_build_store(s->graph, x, loose);
}

plait_value select_in_memory(const selector *s, plait_value x) {
    x = x ? select_before_store(s, x, x->shape.dims - 1) : NULL;
    if (x && x->op == PLAIT_OP_BROADCAST)
        x = plait_build_broadcast(s->graph, plait_build_store(s->graph, x->args[0], true),
                                  &x->shape);
    return select_store(s, x, true);
}
