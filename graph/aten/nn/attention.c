/* Scaled dot-product attention and its gradients. */
#include <math.h>

#include "graph/aten/nn/nn.h"

enum { KEYS = 1U << 3 };

static plait_value find_scale(aten_lowering *l, const nn_attention *a) {
    plait_size width = nn_extent(l, a->query, 3);
    if (aten_given(l, "scale"))
        return aten_operand(l, "scale", aten_dtype(a->query));
    if (plait_size_is_const(width))
        return aten_number(l, a->query, 1 / sqrt((double)width->constant));
    return aten_reciprocal(l, aten_unary(l, PLAIT_FN_SQRT, aten_size(l, a->query, width)));
}

/* The query heads that share a key head become more rows. */
static plait_value by_key_head(aten_lowering *l, const nn_attention *a, plait_value x) {
    plait_size heads = nn_extent(l, x, 1), key_heads = nn_extent(l, a->key, 1);
    if (heads == key_heads)
        return x;
    plait_size parts[] = {key_heads, plait_size_div(l->sizes, heads, key_heads)};
    return nn_merge(l, nn_split(l, x, 1, parts, 2), 2, 4);
}

/* x, which has a row for each query, times a matrix for each key head. */
static plait_value multiply_rows(aten_lowering *l, const nn_attention *a, plait_value x,
                                 plait_value matrices) {
    plait_shape shape = aten_shape(l, x);
    shape.at[3] = nn_extent(l, matrices, 3);
    return plait_build_reshape(
        l->graph, plait_build_matmul(l->graph, by_key_head(l, a, x), matrices), &shape);
}

/* The transpose of x times y, summed over the queries of each key head. */
static plait_value multiply_columns(aten_lowering *l, const nn_attention *a, plait_value x,
                                    plait_value y) {
    plait_value rows = nn_transpose(l, by_key_head(l, a, y));
    return nn_transpose(l, plait_build_matmul(l->graph, rows, by_key_head(l, a, x)));
}

plait_value nn_scores(aten_lowering *l, const nn_attention *a) {
    plait_value scores = multiply_rows(l, a, a->query, nn_transpose(l, a->key));
    scores = aten_mul(l, scores, find_scale(l, a));
    if (a->mask)
        scores = aten_add(l, scores, a->mask);
    if (!a->causal)
        return scores;
    plait_value column = aten_positions(l, scores, 3);
    plait_value seen = aten_binary(l, PLAIT_FN_LE, column, aten_positions(l, scores, 2));
    return nn_masked(l, seen, scores, -INFINITY);
}

/* The logarithm of each softmax's denominator. PyTorch gives 0 for a row that is all masked. */
static plait_value log_sum_exp(aten_lowering *l, plait_value scores) {
    plait_value largest = aten_reduce(l, PLAIT_FN_MAX, scores, KEYS);
    plait_value powers = aten_unary(l, PLAIT_FN_EXP, aten_sub(l, scores, largest));
    plait_value total = aten_unary(l, PLAIT_FN_LOG, aten_reduce(l, PLAIT_FN_ADD, powers, KEYS));
    return nn_masked(l, aten_with_number(l, PLAIT_FN_NE, largest, -INFINITY),
                     aten_add(l, largest, total), 0);
}

plait_value nn_attend(aten_lowering *l, const nn_attention *a) {
    if (aten_dtype(a->query) != PLAIT_F32) {
        plait_value scores = nn_scores(l, a), largest = aten_reduce(l, PLAIT_FN_MAX, scores, KEYS);
        plait_value sees_any = aten_with_number(l, PLAIT_FN_NE, largest, -INFINITY);
        return multiply_rows(l, a, nn_masked(l, sees_any, nn_softmax(l, scores, 3), 0), a->value);
    }
    plait_shape scores = aten_shape(l, a->query);
    scores.at[3] = nn_extent(l, a->key, 2);
    plait_value mask = a->mask ? plait_build_broadcast(l->graph, a->mask, &scores) : NULL;
    plait_value scale = find_scale(l, a);
    bool is_fixed = scale && scale->op == PLAIT_OP_CONSTANT;
    return plait_build_attention(l->graph, is_fixed ? a->query : aten_mul(l, a->query, scale),
                                 a->key, a->value, mask, is_fixed ? scale->attrs.real : 1,
                                 a->causal);
}

/* PyTorch takes attention with dropout apart, so these ops never have any. */
static nn_attention read_attention(aten_lowering *l) {
    nn_attention a = {.query = nn_widened(l, "query"), .causal = aten_flag(l, "is_causal")};
    a.key = nn_factor(l, "key", "query");
    a.value = nn_factor(l, "value", "query");
    a.mask = nn_optional(l, "attn_mask");
    if (!aten_is_number(l, "dropout_p", 0))
        aten_refuse(l, "fused attention takes no dropout");
    return a;
}

static plait_value attention(aten_lowering *l) {
    nn_attention a = read_attention(l);
    if (aten_wants(l, 1))
        l->results[1] = aten_as_result(l, log_sum_exp(l, nn_scores(l, &a)), 1);
    return nn_attend(l, &a);
}

static plait_value attention_backward(aten_lowering *l) {
    nn_attention a = read_attention(l);
    plait_value gradient = nn_factor(l, "grad_out", "query");
    plait_value totals = aten_place(l, nn_widened(l, "logsumexp"), 0, 4);
    plait_value weights = aten_unary(l, PLAIT_FN_EXP, aten_sub(l, nn_scores(l, &a), totals));
    plait_value expected =
        aten_reduce(l, PLAIT_FN_ADD, aten_mul(l, gradient, nn_factor(l, "out", "query")), KEYS);
    plait_value by_weight = multiply_rows(l, &a, gradient, nn_transpose(l, a.value));
    plait_value by_score = aten_mul(l, weights, aten_sub(l, by_weight, expected));
    by_score = aten_mul(l, by_score, find_scale(l, &a));
    l->results[1] = multiply_columns(l, &a, by_score, a.query);
    l->results[2] = multiply_columns(l, &a, weights, gradient);
    return multiply_rows(l, &a, by_score, a.key);
}

const aten_op aten_attention_ops[] = {
    {"_scaled_dot_product_flash_attention_for_cpu.default", attention, 0},
    {"_scaled_dot_product_flash_attention_for_cpu_backward.default", attention_backward, 0},
    {0},
};
