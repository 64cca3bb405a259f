/* Large reductions, in two stages. */
#include "graph/ir/primitive.h"
#include "kernels/select/selector.h"

#include <math.h>

enum { LARGE = 1 << 18, FEW_RESULTS = 32, BLOCK_ELEMENTS = 1 << 13 };
enum { FEW_ROWS = 32, BLOCK_ROWS = 64, MOST_ROWS = 256 };

/* The product of the dimensions in a set. */
static double count(const selector *s, plait_value x, uint32_t dims) {
    double product = 1;
    for (int32_t d = 0; d < x->shape.dims; d++)
        product *= dims >> d & 1 ? select_estimate(s, x->shape.at[d]) : 1;
    return product;
}

/* As plait_build_reduce. With a dimension `run` that is not negative, along which x lies in memory,
 * each row is folded into the result in turn, so that x is read in order. */
static plait_value fold(const selector *s, plait_function function, plait_value x, uint32_t reduced,
                        int32_t run) {
    plait_value whole = plait_build_reduce(s->graph, function, x, reduced);
    if (!whole || run < 0)
        return whole;
    int32_t last = x->shape.dims - 1, from[PLAIT_MAX_DIMS], count = 0;
    plait_value zeros[PLAIT_MAX_DIMS], moved = plait_build_move(s->graph, whole, run, last);
    for (int32_t d = 0; d <= last; d++) {
        int32_t own = d == last ? run : d + (d >= run);
        from[d] = reduced >> own & 1 ? -1 : own;
        if (from[d] < 0)
            zeros[count++] = plait_build_broadcast(
                s->graph, plait_build_integer(s->graph, PLAIT_I64, 0), &x->shape);
    }
    plait_value start = plait_build_broadcast(
        s->graph, plait_build_identity(s->graph, function, x->dtype), &moved->shape);
    return plait_build_move(
        s->graph, plait_build_scatter(s->graph, function, start, x, from, zeros, count), last, run);
}

/* Folds blocks of `dim`, each with all of the dimensions `inner`, which come after it. The blocks
 * take the place of `dim`. */
static plait_value fold_blocks(const selector *s, plait_function function, plait_value x,
                               int32_t dim, int64_t block, uint32_t inner, int32_t run) {
    plait_value blocks =
        select_blocks(s, x, dim, block, plait_build_identity(s->graph, function, x->dtype));
    if (!blocks || dim < 0)
        return NULL;
    plait_shape shape = x->shape;
    for (int32_t d = dim; d < shape.dims; d++)
        shape.at[d] = d == dim         ? blocks->shape.at[d]
                      : inner >> d & 1 ? select_const(s, 1)
                                       : shape.at[d];
    return plait_build_reshape(
        s->graph, fold(s, function, blocks, inner << 1 | 2U << dim, run + (run > dim)), &shape);
}

/* The first stage down columns. It adds few enough terms in turn to stay accurate at any size. */
static plait_value fold_rows(const selector *s, plait_function function, plait_value x,
                             uint32_t reduced, int32_t run) {
    uint32_t inner = 0;
    int64_t terms = 1;
    for (int32_t dim = x->shape.dims - 1; dim >= 0; dim--) {
        if (!(reduced >> dim & 1))
            continue;
        if (x->shape.at[dim]->high > MOST_ROWS / terms)
            return 2 * terms > BLOCK_ROWS
                       ? fold(s, function, x, inner, run)
                       : fold_blocks(s, function, x, dim, BLOCK_ROWS / terms, inner, run);
        inner |= 1U << dim;
        terms *= x->shape.at[dim]->high;
    }
    return fold(s, function, x, inner, run);
}

/* With few results, the first stage gives every thread some. NULL if that would be a copy. */
static plait_value fold_parts(const selector *s, plait_function function, plait_value x,
                              uint32_t reduced) {
    int32_t dim = __builtin_ctz(reduced);
    uint32_t inner = reduced & ~(1U << dim);
    int64_t block = (int64_t)ceil(BLOCK_ELEMENTS / count(s, x, ~0U << (dim + 1)));
    return block > 1 || inner ? fold_blocks(s, function, x, dim, block, inner, -1) : NULL;
}

plait_value select_fold(const selector *s, plait_function function, plait_value x,
                        uint32_t reduced) {
    plait_graph *graph = s->graph;
    plait_value whole = plait_build_reduce(graph, function, x, reduced);
    for (int32_t d = 0; whole && d < x->shape.dims; d++)
        reduced &= ~((uint32_t)plait_size_is(x->shape.at[d], 1) << d);
    if (!whole || !reduced || x->shape.dims == PLAIT_MAX_DIMS || count(s, x, ~0U) < LARGE)
        return whole;
    int32_t run = select_traits_of(s, x).run;
    double width = run < 0 || reduced >> run & 1 ? 0 : select_estimate(s, x->shape.at[run]),
           rows = count(s, x, reduced);
    /* Otherwise a vector's whole column stays in the nearest cache, and is found there by its
     * users. */
    bool is_column = width > (double)s->lanes &&
                     (rows >= MOST_ROWS ||
                      (rows >= FEW_ROWS && count(s, x, ~reduced) >= (double)LARGE / FEW_ROWS));
    plait_value parts = is_column ? fold_rows(s, function, x, reduced, run)
                        : count(s, x, ~reduced) < FEW_RESULTS ? fold_parts(s, function, x, reduced)
                                                              : NULL;
    if (!parts)
        return whole;
    if (!is_column)
        return plait_build_reduce(graph, function, plait_build_store(graph, parts, true), reduced);
    /* A result that was fused with its users would have them go down columns. */
    plait_value result = plait_build_reduce(graph, function, parts, reduced);
    return result == parts ? result : plait_build_store(graph, result, true);
}
