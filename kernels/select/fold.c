/* Large reductions, in two stages. */
#include "graph/ir/primitive.h"
#include "kernels/select/selector.h"

#include <math.h>

enum {
    LARGE = 1 << 18,
    FEW_RESULTS = 32,
    BLOCK_ELEMENTS = 1 << 13,
    BLOCK_ROWS = 16,
    LONG_COLUMN = 256
};

/* The product of the dimensions in a set. */
static double count(const selector *s, plait_value x, uint32_t dims) {
    double product = 1;
    for (int32_t d = 0; d < x->shape.dims; d++)
        product *= dims >> d & 1 ? select_estimate(s, x->shape.at[d]) : 1;
    return product;
}

/* Folds blocks of `dim`, each with all of the dimensions `inner`, which come after it. The blocks
 * take the place of `dim`. */
static plait_value fold_blocks(const selector *s, plait_function function, plait_value x,
                               int32_t dim, int64_t block, uint32_t inner) {
    plait_node identity = {.op = PLAIT_OP_CONSTANT,
                           .dtype = x->dtype,
                           .attrs = plait_fold_identity(function, x->dtype)};
    plait_value blocks = select_blocks(s, x, dim, block, plait_graph_add(s->graph, &identity));
    if (!blocks)
        return NULL;
    plait_shape shape = x->shape;
    for (int32_t d = dim; d < shape.dims; d++)
        shape.at[d] = d == dim         ? blocks->shape.at[d]
                      : inner >> d & 1 ? select_const(s, 1)
                                       : shape.at[d];
    return plait_build_reshape(
        s->graph, plait_build_reduce(s->graph, function, blocks, inner << 1 | 2U << dim), &shape);
}

/* Down long columns, the first stage keeps to a few rows of memory. */
static plait_value fold_rows(const selector *s, plait_function function, plait_value x,
                             uint32_t reduced) {
    uint32_t inner = 0;
    int32_t dim = x->shape.dims - 1;
    for (; count(s, x, reduced >> dim << dim) < BLOCK_ROWS; dim--)
        inner = reduced >> dim << dim;
    if (count(s, x, reduced >> dim << dim) <= 2 * BLOCK_ROWS)
        return plait_build_reduce(s->graph, function, x, reduced >> dim << dim);
    return fold_blocks(s, function, x, dim, (int64_t)ceil(BLOCK_ROWS / count(s, x, inner)), inner);
}

/* With few results, the first stage gives every thread some. NULL if that would be a copy. */
static plait_value fold_parts(const selector *s, plait_function function, plait_value x,
                              uint32_t reduced) {
    int32_t dim = __builtin_ctz(reduced);
    uint32_t inner = reduced & ~(1U << dim);
    int64_t block = (int64_t)ceil(BLOCK_ELEMENTS / count(s, x, ~0U << (dim + 1)));
    return block > 1 || inner ? fold_blocks(s, function, x, dim, block, inner) : NULL;
}

plait_value select_fold(const selector *s, plait_function function, plait_value x,
                        uint32_t reduced) {
    plait_graph *graph = s->graph;
    plait_value whole = plait_build_reduce(graph, function, x, reduced);
    for (int32_t d = 0; whole && d < x->shape.dims; d++)
        reduced &= ~((uint32_t)plait_size_is(x->shape.at[d], 1) << d);
    if (!whole || !reduced || x->shape.dims == PLAIT_MAX_DIMS || count(s, x, ~0U) < LARGE)
        return whole;
    int32_t innermost = select_traits_of(s, x).run;
    bool is_column = innermost >= 0 && !(reduced >> innermost & 1) &&
                     select_estimate(s, x->shape.at[innermost]) > (double)s->lanes;
    plait_value parts = is_column && count(s, x, reduced) >= LONG_COLUMN
                            ? fold_rows(s, function, x, reduced)
                        : count(s, x, ~reduced) < FEW_RESULTS ? fold_parts(s, function, x, reduced)
                                                              : NULL;
    if (!parts)
        return whole;
    /* Nothing is fused across the stages, nor with a result whose users would go down columns. */
    int32_t last = x->shape.dims - 1, moved = is_column ? innermost : last;
    parts = plait_build_store(graph, select_move_dim(s, parts, moved, last), true);
    plait_value result =
        plait_build_reduce(graph, function, select_move_dim(s, parts, last, moved), reduced);
    return is_column ? plait_build_store(graph, result, true) : result;
}
