/* Distances between the rows of matrices. */
#include <math.h>

#include "graph/aten/lowering.h"

plait_value aten_norm(aten_lowering *l, plait_value x, double order, uint32_t reduced) {
    plait_value size = order == 2 ? x : aten_unary(l, PLAIT_FN_ABS, x);
    if (order == 0)
        return aten_reduce(l, PLAIT_FN_ADD,
                           aten_cast(l, aten_cast(l, x, PLAIT_BOOL), aten_dtype(x)), reduced);
    if (order == INFINITY)
        return aten_with_number(l, PLAIT_FN_MAX, aten_reduce(l, PLAIT_FN_MAX, size, reduced), 0);
    if (order == -INFINITY)
        return aten_reduce(l, PLAIT_FN_MIN, size, reduced);
    return aten_power(l, aten_reduce(l, PLAIT_FN_ADD, aten_power(l, size, order), reduced),
                      1 / order);
}

static plait_value distance(aten_lowering *l, plait_value a, plait_value b) {
    plait_value offset = aten_binary(l, PLAIT_FN_SUB, a, b);
    int32_t dims = aten_shape(l, offset).dims;
    return aten_as_result(l, aten_norm(l, offset, aten_real(l, "p"), aten_span(dims - 1, dims)), 0);
}

/* The matrices `name`, with a dimension of size 1 that has `after` others behind it. */
static plait_value spread_rows(aten_lowering *l, const char *name, int32_t after) {
    plait_value x = aten_operand(l, name, l->dtype);
    plait_shape shape = aten_shape(l, x);
    if (shape.dims < 2 || shape.dims == PLAIT_MAX_DIMS)
        return aten_refuse(l, "an operand has too many or too few dimensions");
    for (int32_t d = shape.dims; d > shape.dims - after; d--)
        shape.at[d] = shape.at[d - 1];
    shape.at[shape.dims++ - after] = aten_const(l, 1);
    return plait_build_reshape(l->graph, x, &shape);
}

static plait_value cross_distances(aten_lowering *l) {
    plait_value rows = spread_rows(l, "x1", 1);
    return distance(l, rows, spread_rows(l, "x2", 2));
}

static plait_value row_from_end(aten_lowering *l, plait_value x, plait_value place) {
    place = aten_cast(l, place, PLAIT_I64);
    plait_size last = plait_size_affine(l->sizes, aten_shape(l, x).at[0], 1, -1);
    return aten_pick(l, x, 0, aten_binary(l, PLAIT_FN_SUB, aten_size(l, place, last), place));
}

/* Counting both pairs and rows from the end, pair k is rows i and j with k = i (i - 1) / 2 + j. */
static plait_value pair_distances(aten_lowering *l) {
    plait_value x = aten_self(l);
    plait_value k = aten_cast(l, plait_build_iota(l->graph, l->shape.at[0]), PLAIT_F64);
    plait_size last = plait_size_affine(l->sizes, l->shape.at[0], 1, -1);
    k = aten_binary(l, PLAIT_FN_SUB, aten_size(l, k, last), k);
    plait_value i = aten_with_number(l, PLAIT_FN_ADD, aten_binary(l, PLAIT_FN_ADD, k, k), 0.25);
    i = aten_unary(l, PLAIT_FN_FLOOR,
                   aten_with_number(l, PLAIT_FN_ADD, aten_power(l, i, 0.5), 0.5));
    plait_value before = aten_binary(l, PLAIT_FN_MUL, i, aten_with_number(l, PLAIT_FN_SUB, i, 1));
    plait_value j = aten_binary(l, PLAIT_FN_SUB, k, aten_with_number(l, PLAIT_FN_MUL, before, 0.5));
    plait_value first = row_from_end(l, x, i);
    return distance(l, first, row_from_end(l, x, j));
}

const aten_op aten_distance_ops[] = {
    {"_cdist_forward.default", cross_distances, 0},
    {"_pdist_forward.default", pair_distances, 0},
    {0},
};
