/* The fused ops that MultiheadAttention and TransformerEncoderLayer become without gradients. */
#include <math.h>

#include "graph/aten/nn/nn.h"

enum { MASK_OF_KEYS = 1 };

/* [B, heads, L, width], from one third of the joined projection. */
static plait_value project(aten_lowering *l, plait_value x, int32_t third, int64_t heads) {
    plait_value weight = nn_part(l, nn_widened(l, "qkv_weight"), 0, third, 3);
    x = nn_linear(l, x, weight, nn_part(l, nn_widened(l, "qkv_bias"), 0, third, 3));
    return nn_move_dim(l, nn_divide(l, x, 2, heads), 2, 1);
}

/* Whatever its type, the mask hides the keys where it is not zero. */
static plait_value read_mask(aten_lowering *l, plait_value like) {
    plait_value hidden = aten_cast(l, aten_tensor(l, "mask"), PLAIT_BOOL);
    if (aten_is_number(l, "mask_type", MASK_OF_KEYS) && aten_shape(l, hidden).dims == 2)
        hidden = nn_merge(l, nn_merge(l, hidden, 1, 1), 1, 1);
    hidden = aten_place(l, hidden, 4 - aten_shape(l, hidden).dims, 4);
    return nn_masked(l, hidden, aten_number(l, like, -INFINITY), 0);
}

/* Fills in the weights of each head, unless `weights` is NULL. */
static plait_value attend(aten_lowering *l, const plait_value inputs[3], int64_t heads,
                          plait_value *weights) {
    nn_attention a = {.query = project(l, inputs[0], 0, heads)};
    a.key = project(l, inputs[1], 1, heads);
    a.value = project(l, inputs[2], 2, heads);
    a.mask = aten_given(l, "mask") ? read_mask(l, a.query) : NULL;
    if (weights)
        *weights = nn_softmax(l, nn_scores(l, &a), 3);
    plait_value x = weights ? plait_build_matmul(l->graph, *weights, a.value) : nn_attend(l, &a);
    /* Unlike scaled_dot_product_attention, these ops give NaN for a query that sees no key. */
    if (a.mask && !weights) {
        plait_value largest = aten_reduce(l, PLAIT_FN_MAX, a.mask, 1U << 3);
        x = nn_masked(l, aten_with_number(l, PLAIT_FN_EQ, largest, 0), x, NAN);
    }
    x = nn_merge(l, nn_move_dim(l, x, 1, 2), 2, 4);
    plait_value weight = nn_widened(l, "proj_weight");
    return nn_linear(l, x, weight, nn_widened(l, "proj_bias"));
}

static plait_value multi_head_attention(aten_lowering *l) {
    plait_value inputs[3] = {nn_widened(l, "query")};
    inputs[1] = nn_widened(l, "key");
    inputs[2] = nn_widened(l, "value");
    bool has_weights = aten_wants(l, 1) && aten_flag(l, "need_weights");
    plait_value weights = nn_zeros(l, inputs[0], &(plait_shape){1, {aten_const(l, 0)}});
    plait_value x = attend(l, inputs, aten_integer(l, "num_head"), has_weights ? &weights : NULL);
    if (has_weights && aten_flag(l, "average_attn_weights"))
        weights = aten_mean(l, weights, 1U << 1);
    l->results[1] = aten_as_result(l, weights, 1);
    return x;
}

static plait_value self_attention(aten_lowering *l, plait_value x) {
    return attend(l, (plait_value[]){x, x, x}, aten_integer(l, "num_heads"), NULL);
}

static plait_value feed_forward(aten_lowering *l, plait_value x) {
    plait_value weight = nn_widened(l, "ffn_weight_1");
    x = nn_linear(l, x, weight, nn_widened(l, "ffn_bias_1"));
    x = aten_flag(l, "use_gelu") ? aten_gelu(l, x) : aten_with_number(l, PLAIT_FN_MAX, x, 0);
    weight = nn_widened(l, "ffn_weight_2");
    return nn_linear(l, x, weight, nn_widened(l, "ffn_bias_2"));
}

static plait_value residual_block(aten_lowering *l, plait_value x,
                                  plait_value (*block)(aten_lowering *, plait_value),
                                  const char *weight, const char *bias) {
    bool norm_first = aten_flag(l, "norm_first");
    plait_value normed = nn_standardize(l, norm_first ? x : aten_add(l, x, block(l, x)), 1U << 2);
    normed = aten_mul(l, normed, nn_widened(l, weight));
    normed = aten_add(l, normed, nn_widened(l, bias));
    return norm_first ? aten_add(l, x, block(l, normed)) : normed;
}

static plait_value encoder_layer(aten_lowering *l) {
    plait_value x = nn_widened(l, "src");
    x = residual_block(l, x, self_attention, "norm_weight_1", "norm_bias_1");
    return residual_block(l, x, feed_forward, "norm_weight_2", "norm_bias_2");
}

const aten_op aten_transformer_ops[] = {
    {"_native_multi_head_attention.default", multi_head_attention, 0},
    {"_transformer_encoder_layer_fwd.default", encoder_layer, 0},
    {0},
};
