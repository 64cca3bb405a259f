/* Large reductions, in two stages. */
#include "graph/ir/primitive.h"
#include "kernels/select/selector.h"

#include <math.h>

/* How many steps of `dim`, the outermost that is reduced, to fold at a time; 0 for all at once.
 * With few results, blocks give every thread some. Down long columns, they keep to a few rows of
 * memory. */
static int64_t find_fold_block(const selector *s, plait_value x, uint32_t reduced, int32_t dim) {
    enum {
        LARGE = 1 << 18,
        FEW_RESULTS = 32,
        BLOCK_ELEMENTS = 1 << 13,
        LONG_ROW = 256,
        BLOCK_ROWS = 16
    };
    double results = 1, inner = 1, steps = plait_size_estimate(x->shape.at[dim], s->symbols);
    for (int32_t d = 0; d < x->shape.dims; d++) {
        double extent = plait_size_estimate(x->shape.at[d], s->symbols);
        results *= reduced >> d & 1 ? 1 : extent;
        inner *= d > dim ? extent : 1;
    }
    if (plait_shape_estimate(s->graph->sizes, &x->shape, s->symbols) < LARGE ||
        x->shape.dims == PLAIT_MAX_DIMS)
        return 0;
    bool is_column = !(reduced >> (x->shape.dims - 1) & 1) && inner >= LONG_ROW;
    if (is_column)
        return steps >= 4 * BLOCK_ROWS ? BLOCK_ROWS : 0;
    return results < FEW_RESULTS ? (int64_t)ceil(BLOCK_ELEMENTS / inner) : 0;
}

plait_value select_fold(const selector *s, plait_function function, plait_value x,
                        uint32_t reduced) {
    plait_graph *graph = s->graph;
    int32_t dim = 0;
    while (dim < x->shape.dims && (!(reduced >> dim & 1) || plait_size_is(x->shape.at[dim], 1)))
        dim++;
    int64_t block = dim < x->shape.dims ? find_fold_block(s, x, reduced, dim) : 0;
    plait_value whole = plait_build_reduce(graph, function, x, reduced);
    /* Blocks of one step, with nothing else to fold, would be a copy. */
    if (!whole || block == 0 || (block == 1 && reduced >> (dim + 1) == 0))
        return whole;
    plait_node identity = {.op = PLAIT_OP_CONSTANT,
                           .dtype = x->dtype,
                           .attrs = plait_fold_identity(function, x->dtype)};
    x = select_blocks(s, x, dim, block, plait_graph_add(graph, &identity));
    x = plait_build_store(
        graph, plait_build_reduce(graph, function, x, reduced >> dim << (dim + 1)), true);
    return plait_build_reshape(graph, plait_build_reduce(graph, function, x, 1U << dim),
                               &whole->shape);
}
