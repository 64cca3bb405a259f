/* Matrix products. */
#include "graph/aten/nn/nn.h"

plait_value nn_linear(aten_lowering *l, plait_value x, plait_value weight, plait_value bias) {
    plait_shape shape = aten_shape(l, x);
    x = plait_build_matmul(l->graph, nn_merge(l, x, 0, shape.dims - 1), nn_transpose(l, weight));
    return nn_split(l, bias ? aten_add(l, x, bias) : x, 0, shape.at, shape.dims - 1);
}

static plait_value matmul(aten_lowering *l) {
    plait_value a = nn_widened(l, "self");
    return plait_build_matmul(l->graph, a, nn_factor(l, "mat2", "self"));
}

static plait_value scaled(aten_lowering *l, plait_value x, const char *name) {
    if (aten_is_number(l, name, 1))
        return x;
    return aten_mul(l, x, aten_operand(l, name, l->dtype));
}

/* beta * self + alpha * a b. A term whose factor is zero is not read, so its NaNs do not spread. */
static plait_value add_product(aten_lowering *l, plait_value a, plait_value b) {
    plait_value product = aten_is_number(l, "alpha", 0)
                              ? nn_zeros(l, a, &l->shape)
                              : scaled(l, plait_build_matmul(l->graph, a, b), "alpha");
    if (aten_is_number(l, "beta", 0))
        return product;
    return aten_add(l, product, scaled(l, nn_widened(l, "self"), "beta"));
}

static plait_value addmm(aten_lowering *l) {
    plait_value a = nn_factor(l, "mat1", "self");
    return add_product(l, a, nn_factor(l, "mat2", "self"));
}

/* The sum over the batch is part of the inner dimension. */
static plait_value addbmm(aten_lowering *l) {
    plait_value a = nn_merge(l, nn_move_dim(l, nn_factor(l, "batch1", "self"), 0, 1), 1, 3);
    return add_product(l, a, nn_merge(l, nn_factor(l, "batch2", "self"), 0, 2));
}

const aten_op aten_product_ops[] = {
    {"mm.default", matmul, 0},
    {"bmm.default", matmul, 0},
    {"addmm.default", addmm, 0},
    {"addbmm.default", addbmm, 0},
    {0},
};
