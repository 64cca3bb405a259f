/* The negative log likelihood, which reads one score of each row, and its gradient. */
#include "graph/aten/nn/nn.h"

/* Each has the shape of the scores, with one class. */
typedef struct targets {
    int32_t dim; /* of the classes */
    plait_value classes, counted, weights;
} targets;

static targets read_targets(aten_lowering *l, plait_value scores) {
    plait_shape shape = aten_shape(l, scores);
    targets t = {.dim = shape.dims > 1};
    plait_size last = plait_size_affine(l->sizes, shape.at[t.dim], 1, -1);
    shape.at[t.dim] = aten_const(l, 1);
    t.classes = plait_build_reshape(l->graph, nn_integers(l, "target"), &shape);
    t.counted = aten_binary(l, PLAIT_FN_NE, t.classes, aten_operand(l, "ignore_index", PLAIT_I64));
    plait_value exists =
        nn_between(l, aten_number(l, t.classes, 0), t.classes, aten_size(l, t.classes, last));
    plait_build_check(l->graph, aten_binary(l, PLAIT_FN_LE, t.counted, exists), t.classes,
                      "target out of range");
    t.weights = aten_given(l, "weight")
                    ? aten_pick(l, aten_as_vector(l, nn_factor(l, "weight", "self")), 0, t.classes)
                    : aten_number(l, scores, 1);
    t.weights = nn_masked(l, t.counted, t.weights, 0);
    return t;
}

static plait_value nll_loss(aten_lowering *l) {
    plait_value scores = aten_tensor(l, "self");
    targets t = read_targets(l, aten_widen(l, scores));
    aten_places places = aten_places_of_elements(l, scores, t.dim, t.classes, 0);
    plait_value chosen = aten_widen(l, aten_places_read(l, &places, scores));
    plait_value losses = aten_unary(l, PLAIT_FN_NEG, aten_mul(l, chosen, t.weights));
    losses = nn_masked(l, t.counted, losses, 0);
    if (aten_is_number(l, "reduction", NN_REDUCE_NONE) && t.dim > 0) {
        l->results[1] = aten_number(l, losses, 0);
        return aten_as_result(l, losses, 0);
    }
    plait_value total_weight = aten_reduce(l, PLAIT_FN_ADD, t.weights, ~0U);
    l->results[1] = aten_as_result(l, total_weight, 1);
    plait_value loss = aten_reduce(l, PLAIT_FN_ADD, losses, ~0U);
    if (aten_is_number(l, "reduction", NN_REDUCE_MEAN))
        loss = aten_div(l, loss, total_weight);
    return aten_as_result(l, loss, 0);
}

static plait_value nll_loss_backward(aten_lowering *l) {
    plait_value scores = nn_widened(l, "self"), gradient = nn_widened(l, "grad_output");
    targets t = read_targets(l, scores);
    plait_shape rows = aten_shape(l, t.classes);
    if (aten_is_number(l, "reduction", NN_REDUCE_NONE))
        gradient = plait_build_reshape(l->graph, gradient, &rows);
    if (aten_is_number(l, "reduction", NN_REDUCE_MEAN))
        gradient = aten_div(l, gradient, nn_widened(l, "total_weight"));
    gradient = aten_unary(l, PLAIT_FN_NEG, aten_mul(l, gradient, t.weights));
    plait_value is_target =
        aten_binary(l, PLAIT_FN_EQ, aten_positions(l, scores, t.dim), t.classes);
    return nn_masked(l, is_target, nn_masked(l, t.counted, gradient, 0), 0);
}

const aten_op aten_loss_ops[] = {
    {"nll_loss_forward.default", nll_loss, 0},
    {"nll_loss2d_forward.default", nll_loss, 0},
    {"nll_loss_backward.default", nll_loss_backward, 0},
    {"nll_loss2d_backward.default", nll_loss_backward, 0},
    {0},
};
