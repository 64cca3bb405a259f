/* The losses that sum by how much other classes come within a margin of the target classes, and
 * their gradients. Scores are [N, classes], and a class exactly at the margin adds nothing. */
#include <math.h>

#include "graph/aten/nn/nn.h"

enum { CLASSES = 1U << 1 };

/* Each row's sum [N, 1], and its derivative by each score. */
typedef struct hinges {
    plait_value sums, slopes;
} hinges;

static plait_value read_targets(aten_lowering *l, plait_value scores, double least) {
    plait_value targets = nn_integers(l, "target");
    plait_size last = plait_size_affine(l->sizes, nn_extent(l, scores, 1), 1, -1);
    plait_value exists =
        nn_between(l, aten_number(l, targets, least), targets, aten_size(l, targets, last));
    plait_build_check(l->graph, exists, targets, "target out of range");
    return targets;
}

static hinges one_target(aten_lowering *l, plait_value scores) {
    plait_value target = read_targets(l, scores, 0);
    plait_value is_target = aten_binary(l, PLAIT_FN_EQ, aten_positions(l, scores, 1), target);
    plait_value margin = aten_operand(l, "margin", aten_dtype(scores));
    plait_value excess =
        aten_add(l, aten_sub(l, margin, nn_pick_in_rows(l, scores, target)), scores);
    plait_value counts = aten_binary(
        l, PLAIT_FN_LT, is_target, aten_binary(l, PLAIT_FN_LT, aten_number(l, excess, 0), excess));
    excess = nn_masked(l, counts, excess, 0);
    hinges h = {excess, aten_cast(l, counts, aten_dtype(scores))};
    if (aten_is_number(l, "p", 2))
        h = (hinges){aten_mul(l, excess, excess), aten_add(l, excess, excess)};
    h.sums = aten_reduce(l, PLAIT_FN_ADD, h.sums, CLASSES);
    plait_value pulled =
        aten_unary(l, PLAIT_FN_NEG, aten_reduce(l, PLAIT_FN_ADD, h.slopes, CLASSES));
    h.slopes = aten_where(l, is_target, pulled, h.slopes);
    if (!aten_given(l, "weight"))
        return h;
    plait_value weight = aten_pick(l, nn_widened(l, "weight"), 0, target);
    return (hinges){aten_mul(l, h.sums, weight), aten_mul(l, h.slopes, weight)};
}

/* For each element of x, how many of `others` in its row are less, as a float64. */
static plait_value count_less(aten_lowering *l, plait_value others, plait_value x) {
    plait_value order = plait_build_sort(l->graph, others, nn_extent(l, others, 1), false);
    return aten_cast(l, aten_bisect(l, nn_pick_in_rows(l, others, order), x, false), PLAIT_F64);
}

static plait_value weighted_sum(aten_lowering *l, plait_value counts, plait_value x) {
    x = nn_masked(l, aten_cast(l, counts, PLAIT_BOOL), aten_cast(l, x, PLAIT_F64), 0);
    return aten_reduce(l, PLAIT_FN_ADD, aten_mul(l, counts, x), CLASSES);
}

static plait_value without_nan(aten_lowering *l, plait_value x, double instead) {
    return nn_masked(l, aten_binary(l, PLAIT_FN_EQ, x, x), x, instead);
}

/* A row lists its targets, up to the first -1. Each pair of a target and another class adds their
 * difference, so counting the pairs of each by a sort spares going through them all. */
static hinges many_targets(aten_lowering *l, plait_value scores) {
    plait_value targets = read_targets(l, scores, -1);
    plait_value least = plait_build_scan(l->graph, PLAIT_FN_MIN, targets, 1);
    plait_value is_listed = aten_with_number(l, PLAIT_FN_NE, least, -1);
    aten_places listed = nn_places_in_rows(l, scores, nn_masked(l, is_listed, targets, -1));
    plait_value bars = aten_with_number(l, PLAIT_FN_SUB, aten_places_read(l, &listed, scores), 1);
    bars = nn_masked(l, is_listed, without_nan(l, bars, INFINITY), INFINITY);
    plait_value rivals = aten_places_write(l, &listed, PLAIT_FN_LAST,
                                           without_nan(l, scores, -INFINITY), nn_lowest(l, scores));
    plait_value passed = count_less(l, bars, rivals), lowered = aten_unary(l, PLAIT_FN_NEG, bars);
    plait_value passing = count_less(l, aten_unary(l, PLAIT_FN_NEG, rivals), lowered);
    plait_value sums = weighted_sum(l, passed, rivals);
    sums = aten_add(l, sums, weighted_sum(l, passing, lowered));
    plait_value slopes =
        aten_places_write(l, &listed, PLAIT_FN_ADD, passed, aten_unary(l, PLAIT_FN_NEG, passing));
    return (hinges){aten_cast(l, sums, aten_dtype(scores)),
                    aten_cast(l, slopes, aten_dtype(scores))};
}

static hinges find_hinges(aten_lowering *l, plait_value scores) {
    return aten_flag(l, "multilabel") ? many_targets(l, scores) : one_target(l, scores);
}

static plait_value averaged(aten_lowering *l, plait_value x, plait_value scores) {
    uint32_t over = CLASSES | aten_is_number(l, "reduction", NN_REDUCE_MEAN);
    return aten_div(l, x, aten_size(l, x, aten_reduced_count(l, scores, over)));
}

static plait_value margin_loss(aten_lowering *l) {
    plait_value scores = nn_widened(l, "self");
    plait_value sums = aten_reduce(l, PLAIT_FN_ADD, find_hinges(l, scores).sums,
                                   !aten_is_number(l, "reduction", NN_REDUCE_NONE));
    return aten_as_result(l, averaged(l, sums, scores), 0);
}

static plait_value margin_loss_backward(aten_lowering *l) {
    plait_value scores = nn_widened(l, "self");
    plait_value gradient = averaged(l, aten_place(l, nn_widened(l, "gradient"), 0, 2), scores);
    return aten_mul(l, find_hinges(l, scores).slopes, gradient);
}

const aten_op aten_margin_loss_ops[] = {
    {"plait.margin_loss.default", margin_loss, 0},
    {"plait.margin_loss_backward.default", margin_loss_backward, 0},
    {0},
};
