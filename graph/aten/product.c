/* Matrix products, convolution and attention. */
#include <math.h>

#include "graph/aten/lowering.h"

/* Unlike arithmetic, these ops do not promote. */
static plait_value factor(aten_lowering *l, const char *name, const char *like) {
    plait_value x = aten_tensor(l, name);
    if (aten_dtype(x) != aten_dtype(aten_tensor(l, like)))
        return aten_refuse(l, "the operands have different dtypes");
    return aten_widen(l, x);
}

static plait_value product_of(aten_lowering *l, const char *first) {
    plait_value a = factor(l, first, "self");
    return plait_build_matmul(l->graph, a, factor(l, "mat2", "self"));
}

static plait_value matmul(aten_lowering *l) {
    return product_of(l, "self");
}

static plait_value scaled(aten_lowering *l, plait_value x, const char *name) {
    if (aten_is_number(l, name, 1))
        return x;
    return aten_binary(l, PLAIT_FN_MUL, x, aten_operand(l, name, l->dtype));
}

static plait_value addmm(aten_lowering *l) {
    if (aten_is_number(l, "alpha", 0))
        return aten_refuse(l, "alpha is zero");
    plait_value product = scaled(l, product_of(l, "mat1"), "alpha");
    if (aten_is_number(l, "beta", 0))
        return product;
    return aten_binary(l, PLAIT_FN_ADD, product, scaled(l, factor(l, "self", "self"), "beta"));
}

static plait_value convolution(aten_lowering *l) {
    int32_t spatial = l->shape.dims - 2;
    if (aten_flag(l, "transposed") || spatial > PLAIT_MAX_SPATIAL_DIMS)
        return aten_refuse(l, "only plain convolution in 1 to 3 dimensions is implemented");
    plait_conv_geometry geometry = {.groups = aten_integer(l, "groups")};
    for (int32_t i = 0; i < spatial; i++) {
        geometry.stride[i] = aten_setting(l, "stride", i);
        geometry.padding[i] = aten_setting(l, "padding", i);
        geometry.dilation[i] = aten_setting(l, "dilation", i);
    }
    plait_value x = factor(l, "input", "input");
    x = plait_build_conv(l->graph, x, factor(l, "weight", "input"), &geometry);
    if (!aten_given(l, "bias"))
        return x;
    plait_value bias = aten_place(l, factor(l, "bias", "input"), 1, l->shape.dims);
    return aten_binary(l, PLAIT_FN_ADD, x, bias);
}

typedef struct attention_operands {
    plait_value query, key, mask;
    plait_shape scores;
    double scale;
    bool causal;
} attention_operands;

static plait_value explicit_scores(aten_lowering *l, const attention_operands *a) {
    /* The query heads that share a key head become more rows. */
    plait_shape grouped = aten_shape(l, a->query);
    plait_size key_heads = aten_shape(l, a->key).at[1];
    grouped.at[2] =
        plait_size_mul(l->sizes, grouped.at[2], plait_size_div(l->sizes, grouped.at[1], key_heads));
    grouped.at[1] = key_heads;
    plait_value keys = plait_build_permute(l->graph, a->key, (int32_t[]){0, 1, 3, 2});
    plait_value scores =
        plait_build_matmul(l->graph, plait_build_reshape(l->graph, a->query, &grouped), keys);
    scores = plait_build_reshape(l->graph, scores, &a->scores);
    scores = aten_with_number(l, PLAIT_FN_MUL, scores, a->scale);
    if (a->mask)
        scores = aten_binary(l, PLAIT_FN_ADD, scores, a->mask);
    if (!a->causal)
        return scores;
    plait_value column = aten_positions(l, scores, 3);
    plait_value seen = aten_binary(l, PLAIT_FN_LE, column, aten_positions(l, scores, 2));
    return aten_where(l, seen, scores, aten_number(l, scores, -INFINITY));
}

/* What the backward pass needs. PyTorch gives 0 for a row that is all masked. */
static plait_value log_sum_exp(aten_lowering *l, plait_value scores) {
    uint32_t row = 1U << 3;
    plait_value largest = aten_reduce(l, PLAIT_FN_MAX, scores, row);
    plait_value powers = aten_unary(l, PLAIT_FN_EXP, aten_binary(l, PLAIT_FN_SUB, scores, largest));
    plait_value total = aten_unary(l, PLAIT_FN_LOG, aten_reduce(l, PLAIT_FN_ADD, powers, row));
    total = aten_binary(l, PLAIT_FN_ADD, largest, total);
    plait_value masked = aten_with_number(l, PLAIT_FN_EQ, largest, -INFINITY);
    return aten_where(l, masked, aten_number(l, total, 0), total);
}

static plait_value attention(aten_lowering *l) {
    attention_operands a = {.query = factor(l, "query", "query")};
    a.key = factor(l, "key", "query");
    a.causal = aten_flag(l, "is_causal");
    a.scores = aten_shape(l, a.query);
    plait_size width = a.scores.at[3];
    a.scores.at[3] = aten_shape(l, a.key).at[2];
    if (!aten_is_number(l, "dropout_p", 0) || aten_dtype(a.query) != PLAIT_F32)
        return aten_refuse(l, "attention with dropout or in float64 is not implemented");
    if (!aten_given(l, "scale") && !plait_size_is_const(width))
        return aten_refuse(l, "the scale depends on a symbolic size");
    a.scale = aten_given(l, "scale") ? aten_real(l, "scale") : 1 / sqrt((double)width->constant);
    if (aten_given(l, "attn_mask"))
        a.mask =
            plait_build_broadcast(l->graph, aten_widen(l, aten_tensor(l, "attn_mask")), &a.scores);
    plait_value result = plait_build_attention(
        l->graph, a.query, a.key, factor(l, "value", "query"), a.mask, a.scale, a.causal);
    if (result && aten_wants(l, 1))
        l->results[1] = aten_as_result(l, log_sum_exp(l, explicit_scores(l, &a)), 1);
    return result;
}

const aten_op aten_product_ops[] = {
    {"mm.default", matmul, 0},
    {"bmm.default", matmul, 0},
    {"addmm.default", addmm, 0},
    {"convolution.default", convolution, 0},
    {"_scaled_dot_product_flash_attention_for_cpu.default", attention, 0},
    {0},
};
