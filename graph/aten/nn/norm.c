/* Softmax, and the normalization layers with their gradients. */
#include "graph/aten/nn/nn.h"

static plait_value below_peak(aten_lowering *l, plait_value x, int32_t dim) {
    return aten_sub(l, x, aten_reduce(l, PLAIT_FN_MAX, x, 1U << dim));
}

plait_value nn_softmax(aten_lowering *l, plait_value x, int32_t dim) {
    plait_value powers = aten_unary(l, PLAIT_FN_EXP, below_peak(l, x, dim));
    return aten_mul(l, powers, aten_reciprocal(l, aten_reduce(l, PLAIT_FN_ADD, powers, 1U << dim)));
}

static plait_value softmax(aten_lowering *l) {
    plait_value x = nn_widened(l, "self");
    return nn_softmax(l, x, aten_dim(l, "dim", x));
}

static plait_value log_softmax(aten_lowering *l) {
    plait_value x = nn_widened(l, "self");
    int32_t dim = aten_dim(l, "dim", x);
    x = below_peak(l, x, dim);
    plait_value sum = aten_reduce(l, PLAIT_FN_ADD, aten_unary(l, PLAIT_FN_EXP, x), 1U << dim);
    return aten_sub(l, x, aten_unary(l, PLAIT_FN_LOG, sum));
}

static plait_value inverse_deviation(aten_lowering *l, plait_value variance) {
    plait_value padded = aten_add(l, variance, aten_operand(l, "eps", aten_dtype(variance)));
    return aten_reciprocal(l, aten_unary(l, PLAIT_FN_SQRT, padded));
}

typedef struct standardized {
    plait_value x, mean, variance, inverse;
} standardized;

static standardized standardize(aten_lowering *l, plait_value x, uint32_t reduced) {
    plait_value mean = aten_mean(l, x, reduced), centred = aten_sub(l, x, mean);
    plait_value variance = aten_mean(l, aten_mul(l, centred, centred), reduced);
    plait_value inverse = inverse_deviation(l, variance);
    return (standardized){aten_mul(l, centred, inverse), mean, variance, inverse};
}

plait_value nn_standardize(aten_lowering *l, plait_value x, uint32_t reduced) {
    return standardize(l, x, reduced).x;
}

/* The mean and the inverse deviation are results 1 and 2 of every norm. */
static plait_value keep_statistics(aten_lowering *l, standardized s) {
    l->results[1] = aten_as_result(l, s.mean, 1);
    l->results[2] = aten_as_result(l, s.inverse, 2);
    return s.x;
}

/* Applies the weight and the bias, whose dimensions start at `dim`. */
static plait_value scale_and_shift(aten_lowering *l, plait_value x, int32_t dim) {
    int32_t dims = aten_shape(l, x).dims;
    if (aten_given(l, "weight"))
        x = aten_mul(l, x, aten_place(l, nn_widened(l, "weight"), dim, dims));
    if (aten_given(l, "bias"))
        x = aten_add(l, x, aten_place(l, nn_widened(l, "bias"), dim, dims));
    return x;
}

static int32_t first_normalized(aten_lowering *l, plait_value x) {
    return aten_shape(l, x).dims - aten_list(l, "normalized_shape")->count;
}

static plait_value layer_norm(aten_lowering *l) {
    plait_value x = nn_widened(l, "input");
    int32_t first = first_normalized(l, x);
    x = keep_statistics(l, standardize(l, x, aten_span(first, aten_shape(l, x).dims)));
    return scale_and_shift(l, x, first);
}

/* [N, groups, channels of a group, places] */
static plait_value in_groups(aten_lowering *l, plait_value x) {
    return nn_divide(l, nn_merge(l, x, 2, aten_shape(l, x).dims), 1, aten_integer(l, "group"));
}

static plait_value group_norm(aten_lowering *l) {
    plait_value x = nn_widened(l, "input");
    plait_shape shape = aten_shape(l, x);
    x = keep_statistics(l, standardize(l, in_groups(l, x), aten_span(2, 4)));
    return scale_and_shift(l, plait_build_reshape(l->graph, x, &shape), 1);
}

/* The variants of batch norm. Those with a reserve give it, empty, before the history. */
enum { TRAINS = 1, HAS_RESERVE = 2 };

/* The number of the result that is the running mean. The running variance follows. */
static int32_t start_batch_norm(aten_lowering *l) {
    plait_shape empty = {1, {aten_const(l, 0)}};
    for (int32_t i = 1; i <= 3; i++)
        if (aten_wants(l, i))
            l->results[i] =
                nn_zeros(l, plait_build_integer(l->graph, l->types[i].dtype, 0), &empty);
    return l->variant & HAS_RESERVE ? 4 : 3;
}

/* The scale and the shift depend on weights alone, so they are computed once. */
static plait_value batch_norm_from_history(aten_lowering *l, plait_value x) {
    plait_value scale = inverse_deviation(l, nn_widened(l, "running_var"));
    if (aten_given(l, "weight"))
        scale = aten_mul(l, scale, nn_widened(l, "weight"));
    plait_value moved = aten_mul(l, nn_widened(l, "running_mean"), scale);
    plait_value shift = aten_given(l, "bias") ? aten_sub(l, nn_widened(l, "bias"), moved)
                                              : aten_unary(l, PLAIT_FN_NEG, moved);
    int32_t dims = aten_shape(l, x).dims;
    x = aten_mul(l, x, aten_place(l, scale, 1, dims));
    return aten_add(l, x, aten_place(l, shift, 1, dims));
}

/* With nothing seen, the history stays as it was. */
static void update_history(aten_lowering *l, const char *name, plait_value seen, int32_t result) {
    if (!aten_wants(l, result))
        return;
    plait_value history = nn_widened(l, name);
    if (seen) {
        plait_value momentum = aten_operand(l, "momentum", aten_dtype(history));
        history = aten_mul(l, history, aten_sub(l, aten_number(l, history, 1), momentum));
        history = aten_add(l, history, aten_mul(l, aten_as_result(l, seen, result), momentum));
    }
    l->results[result] = aten_cast(l, history, l->types[result].dtype);
}

static uint32_t all_but_channels(aten_lowering *l, plait_value x) {
    return aten_span(0, aten_shape(l, x).dims) & ~2U;
}

static plait_value batch_norm(aten_lowering *l) {
    plait_value x = nn_widened(l, "input");
    int32_t history = start_batch_norm(l);
    if (!(l->variant & TRAINS) && !aten_flag(l, "training")) {
        update_history(l, "running_mean", NULL, history);
        update_history(l, "running_var", NULL, history + 1);
        return batch_norm_from_history(l, x);
    }
    standardized batch = standardize(l, x, all_but_channels(l, x));
    plait_value count = aten_size(l, x, aten_reduced_count(l, x, all_but_channels(l, x)));
    plait_value unbiasing = aten_div(l, count, aten_with_number(l, PLAIT_FN_SUB, count, 1));
    update_history(l, "running_mean", batch.mean, history);
    update_history(l, "running_var", aten_mul(l, batch.variance, unbiasing), history + 1);
    return scale_and_shift(l, keep_statistics(l, batch), 1);
}

typedef struct normalization {
    plait_value x, gradient, mean, inverse;
    uint32_t reduced;  /* the dimensions that the statistics were taken over; none for a history */
    uint32_t measured; /* those that the statistics have */
    uint32_t weighted; /* those that the weight and the bias have */
} normalization;

/* `part` has the dimensions of x in `kept`. This gives it the others, with size 1. */
static plait_value align(aten_lowering *l, plait_value part, plait_value x, uint32_t kept) {
    plait_shape shape = aten_shape(l, x);
    for (int32_t d = 0; d < shape.dims; d++)
        shape.at[d] = kept >> d & 1 ? shape.at[d] : aten_const(l, 1);
    return plait_build_reshape(l->graph, part, &shape);
}

/* The three gradients of any norm. They share their sums over the dimensions that neither the
 * weight nor the statistics have. */
static plait_value norm_backward(aten_lowering *l, const normalization *n) {
    plait_value inverse = align(l, n->inverse, n->x, n->measured);
    plait_value unit =
        aten_mul(l, aten_sub(l, n->x, align(l, n->mean, n->x, n->measured)), inverse);
    plait_value weight = aten_given(l, "weight")
                             ? align(l, nn_widened(l, "weight"), n->x, n->weighted)
                             : aten_number(l, n->x, 1);
    uint32_t shared = ~n->measured & ~n->weighted, others = n->measured & ~n->weighted;
    plait_value sums[] = {aten_mul(l, n->gradient, unit), n->gradient};
    for (int32_t i = 0; i < 2; i++) {
        sums[i] = aten_reduce(l, PLAIT_FN_ADD, sums[i], shared);
        l->results[1 + i] = aten_as_result(l, aten_reduce(l, PLAIT_FN_ADD, sums[i], others), 1 + i);
        sums[i] = aten_reduce(l, PLAIT_FN_ADD, aten_mul(l, sums[i], weight), n->reduced & ~shared);
        sums[i] = aten_div(l, sums[i], aten_size(l, unit, aten_reduced_count(l, unit, n->reduced)));
    }
    plait_value gradient = aten_mul(l, n->gradient, weight);
    if (n->reduced)
        gradient = aten_sub(l, aten_sub(l, gradient, sums[1]), aten_mul(l, unit, sums[0]));
    return aten_as_result(l, aten_mul(l, gradient, inverse), 0);
}

static normalization read_normalization(aten_lowering *l, const char *mean, const char *inverse) {
    normalization n = {.x = nn_widened(l, "input")};
    n.gradient = nn_widened(l, "grad_out");
    n.mean = nn_widened(l, mean);
    n.inverse = nn_widened(l, inverse);
    return n;
}

static plait_value layer_norm_backward(aten_lowering *l) {
    normalization n = read_normalization(l, "mean", "rstd");
    n.reduced = n.weighted = aten_span(first_normalized(l, n.x), aten_shape(l, n.x).dims);
    n.measured = ~n.reduced;
    return norm_backward(l, &n);
}

static plait_value group_norm_backward(aten_lowering *l) {
    normalization n = read_normalization(l, "mean", "rstd");
    n.x = in_groups(l, n.x);
    n.gradient = in_groups(l, n.gradient);
    n.measured = aten_span(0, 2);
    n.weighted = aten_span(1, 3);
    n.reduced = aten_span(2, 4);
    return norm_backward(l, &n);
}

static plait_value batch_norm_backward(aten_lowering *l) {
    bool trains = aten_flag(l, "train") || aten_flag(l, "update");
    const char *saved = aten_given(l, "save_var") ? "save_var" : "save_invstd";
    normalization n = trains ? read_normalization(l, "save_mean", saved)
                             : read_normalization(l, "running_mean", "running_var");
    n.inverse = trains ? n.inverse : inverse_deviation(l, n.inverse);
    n.reduced = trains ? all_but_channels(l, n.x) : 0;
    n.measured = n.weighted = 1U << 1;
    return norm_backward(l, &n);
}

const aten_op aten_norm_ops[] = {
    {"_softmax.default", softmax, 0},
    {"_log_softmax.default", log_softmax, 0},
    {"native_layer_norm.default", layer_norm, 0},
    {"native_group_norm.default", group_norm, 0},
    {"_native_batch_norm_legit_no_training.default", batch_norm, 0},
    {"_native_batch_norm_legit_functional.default", batch_norm, 0},
    {"_native_batch_norm_legit.no_stats", batch_norm, 0},
    {"_batch_norm_no_update.default", batch_norm, HAS_RESERVE},
    {"_batch_norm_with_update_functional.default", batch_norm, TRAINS | HAS_RESERVE},
    {"native_layer_norm_backward.default", layer_norm_backward, 0},
    {"native_group_norm_backward.default", group_norm_backward, 0},
    {"native_batch_norm_backward.default", batch_norm_backward, 0},
    {"batch_norm_backward.default", batch_norm_backward, 0},
    {0},
};
