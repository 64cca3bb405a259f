/* Softmax and the normalization layers. */
#include "graph/aten/lowering.h"

enum { PLAIN, LOGARITHM };

static plait_value softmax(aten_lowering *l) {
    plait_value x = aten_widen(l, aten_tensor(l, "self"));
    uint32_t row = 1U << aten_dim(l, "dim", x);
    plait_value shifted = aten_binary(l, PLAIT_FN_SUB, x, aten_reduce(l, PLAIT_FN_MAX, x, row));
    plait_value powers = aten_unary(l, PLAIT_FN_EXP, shifted);
    plait_value sum = aten_reduce(l, PLAIT_FN_ADD, powers, row);
    if (l->variant == LOGARITHM)
        return aten_binary(l, PLAIT_FN_SUB, shifted, aten_unary(l, PLAIT_FN_LOG, sum));
    return aten_binary(l, PLAIT_FN_MUL, powers, aten_reciprocal(l, sum));
}

static plait_value inverse_deviation(aten_lowering *l, plait_value variance) {
    plait_value padded = aten_with_number(l, PLAIT_FN_ADD, variance, aten_real(l, "eps"));
    return aten_reciprocal(l, aten_unary(l, PLAIT_FN_SQRT, padded));
}

typedef struct standardized {
    plait_value x, mean, variance;
} standardized;

/* Also stores the mean and the inverse deviation, which are results 1 and 2 of every norm. */
static standardized standardize(aten_lowering *l, plait_value x, uint32_t reduced) {
    plait_value mean = aten_mean(l, x, reduced);
    plait_value centred = aten_binary(l, PLAIT_FN_SUB, x, mean);
    plait_value variance = aten_mean(l, aten_binary(l, PLAIT_FN_MUL, centred, centred), reduced);
    plait_value inverse = inverse_deviation(l, variance);
    l->results[1] = aten_as_result(l, mean, 1);
    l->results[2] = aten_as_result(l, inverse, 2);
    return (standardized){aten_binary(l, PLAIT_FN_MUL, centred, inverse), mean, variance};
}

static plait_value widened(aten_lowering *l, const char *name) {
    return aten_widen(l, aten_tensor(l, name));
}

/* Applies the weight and the bias, whose dimensions start at `dim`. */
static plait_value scale_and_shift(aten_lowering *l, plait_value x, int32_t dim) {
    int32_t dims = aten_shape(l, x).dims;
    if (aten_given(l, "weight"))
        x = aten_binary(l, PLAIT_FN_MUL, x, aten_place(l, widened(l, "weight"), dim, dims));
    if (aten_given(l, "bias"))
        x = aten_binary(l, PLAIT_FN_ADD, x, aten_place(l, widened(l, "bias"), dim, dims));
    return x;
}

static plait_value layer_norm(aten_lowering *l) {
    plait_value x = widened(l, "input");
    int32_t dims = aten_shape(l, x).dims;
    int32_t first = dims - aten_list(l, "normalized_shape")->count;
    return scale_and_shift(l, standardize(l, x, aten_span(first, dims)).x, first);
}

static plait_value group_norm(aten_lowering *l) {
    plait_value x = widened(l, "input");
    plait_shape shape = aten_shape(l, x);
    int64_t groups = aten_integer(l, "group");
    if (groups < 1)
        return aten_refuse(l, "there are no groups");
    plait_shape grouped = {4, {shape.at[0], aten_const(l, groups)}};
    grouped.at[2] = plait_size_div(l->sizes, shape.at[1], grouped.at[1]);
    grouped.at[3] = aten_reduced_count(l, x, aten_span(2, shape.dims));
    x = standardize(l, plait_build_reshape(l->graph, x, &grouped), aten_span(2, 4)).x;
    return scale_and_shift(l, plait_build_reshape(l->graph, x, &shape), 1);
}

/* The scale and the shift depend on weights alone, so they are computed once. */
static plait_value batch_norm_from_history(aten_lowering *l) {
    plait_value x = widened(l, "input");
    plait_value scale = inverse_deviation(l, widened(l, "running_var"));
    if (aten_given(l, "weight"))
        scale = aten_binary(l, PLAIT_FN_MUL, scale, widened(l, "weight"));
    plait_value moved = aten_binary(l, PLAIT_FN_MUL, widened(l, "running_mean"), scale);
    plait_value shift = aten_given(l, "bias")
                            ? aten_binary(l, PLAIT_FN_SUB, widened(l, "bias"), moved)
                            : aten_unary(l, PLAIT_FN_NEG, moved);
    /* The statistics of the batch are empty, and the history stays as it was. */
    plait_shape empty = {1, {aten_const(l, 0)}};
    l->results[1] = l->results[2] = plait_build_broadcast(l->graph, aten_number(l, x, 0), &empty);
    l->results[3] = widened(l, "running_mean");
    l->results[4] = widened(l, "running_var");
    int32_t dims = aten_shape(l, x).dims;
    x = aten_binary(l, PLAIT_FN_MUL, x, aten_place(l, scale, 1, dims));
    return aten_binary(l, PLAIT_FN_ADD, x, aten_place(l, shift, 1, dims));
}

static void update_history(aten_lowering *l, const char *name, plait_value seen, int32_t result) {
    if (!aten_wants(l, result))
        return;
    double momentum = aten_real(l, "momentum");
    plait_value kept = aten_with_number(l, PLAIT_FN_MUL, widened(l, name), 1 - momentum);
    seen = aten_with_number(l, PLAIT_FN_MUL, aten_as_result(l, seen, result), momentum);
    l->results[result] = aten_binary(l, PLAIT_FN_ADD, kept, seen);
}

static plait_value batch_norm(aten_lowering *l) {
    if (!aten_flag(l, "training"))
        return batch_norm_from_history(l);
    plait_value x = widened(l, "input");
    uint32_t reduced = aten_span(0, aten_shape(l, x).dims) & ~2U;
    standardized batch = standardize(l, x, reduced);
    plait_value count = aten_size(l, x, aten_reduced_count(l, x, reduced));
    plait_value unbiasing =
        aten_binary(l, PLAIT_FN_DIV, count, aten_with_number(l, PLAIT_FN_SUB, count, 1));
    update_history(l, "running_mean", batch.mean, 3);
    update_history(l, "running_var", aten_binary(l, PLAIT_FN_MUL, batch.variance, unbiasing), 4);
    return scale_and_shift(l, batch.x, 1);
}

const aten_op aten_norm_ops[] = {
    {"_softmax.default", softmax, PLAIN},
    {"_log_softmax.default", softmax, LOGARITHM},
    {"native_layer_norm.default", layer_norm, 0},
    {"native_group_norm.default", group_norm, 0},
    {"_native_batch_norm_legit_no_training.default", batch_norm_from_history, 0},
    {"_native_batch_norm_legit_functional.default", batch_norm, 0},
    {"_native_batch_norm_legit.no_stats", batch_norm, 0},
    {0},
};
