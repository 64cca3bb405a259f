/* Ops that fold elements into bins, which edges or lengths mark out. */
#include <math.h>

#include "graph/aten/places.h"

/* The input as a matrix with a point in each row. The row's variant is 0 if a point is a number. */
static plait_value find_points(aten_lowering *l) {
    plait_value x = aten_widen(l, aten_tensor(l, "self"));
    plait_shape shape = aten_shape(l, x);
    int32_t end = shape.dims - (l->variant && shape.dims > 0);
    plait_shape matrix = {2,
                          {aten_reduced_count(l, x, aten_span(0, end)),
                           end < shape.dims ? shape.at[end] : aten_const(l, 1)}};
    return plait_build_reshape(l->graph, x, &matrix);
}

static plait_value coordinate(aten_lowering *l, int32_t axis) {
    plait_value column =
        plait_build_slice(l->graph, find_points(l), 1, aten_const(l, axis), aten_const(l, 1), 1);
    return aten_as_vector(l, column);
}

/* The lower or upper limit of an axis: from `range`, from the data, or failing both 0 or 1. */
static plait_value find_limit(aten_lowering *l, int32_t axis, bool is_upper) {
    plait_value x = coordinate(l, axis);
    const plait_argument *range = aten_list(l, "range");
    int32_t item = 2 * axis + is_upper;
    if (item < range->count)
        return aten_number(l, x, aten_as_real(l, &range->items[item]));
    plait_value count = plait_build_size(l->graph, aten_shape(l, x).at[0]);
    return aten_where(l, aten_cast(l, count, PLAIT_BOOL),
                      aten_reduce(l, is_upper ? PLAIT_FN_MAX : PLAIT_FN_MIN, x, 1),
                      aten_number(l, x, is_upper));
}

/* Moves equal limits apart by `gap` each way, checks them, and returns the width between. */
static plait_value part_limits(aten_lowering *l, plait_value *low, plait_value *high, double gap) {
    plait_value margin = aten_cast(l, aten_binary(l, PLAIT_FN_EQ, *low, *high), aten_dtype(*low));
    margin = aten_with_number(l, PLAIT_FN_MUL, margin, gap);
    *low = aten_binary(l, PLAIT_FN_SUB, *low, margin);
    *high = aten_binary(l, PLAIT_FN_ADD, *high, margin);
    plait_value width = aten_binary(l, PLAIT_FN_SUB, *high, *low);
    plait_value ok = aten_binary(l, PLAIT_FN_AND, aten_with_number(l, PLAIT_FN_LT, width, INFINITY),
                                 aten_binary(l, PLAIT_FN_LE, *low, *high));
    plait_build_check(l->graph, ok, aten_cast(l, ok, PLAIT_I64),
                      "the range of a histogram is not finite, or falls");
    return width;
}

/* Equal limits stand for those of the data, which are moved apart if they are equal too. */
static plait_value histc(aten_lowering *l) {
    plait_value x = aten_as_vector(l, aten_widen(l, aten_tensor(l, "self")));
    plait_value low = aten_operand(l, "min", l->dtype), high = aten_operand(l, "max", l->dtype);
    if (!plait_dtype_is_float(l->dtype))
        return aten_refuse(l, "the input is not of a float type");
    if (aten_is_number(l, "min", aten_real(l, "max")) &&
        !plait_size_is(aten_shape(l, x).at[0], 0)) {
        plait_graph_require_at_most(l->graph, aten_const(l, 1), aten_shape(l, x).at[0],
                                    "the number of elements");
        low = aten_reduce(l, PLAIT_FN_MIN, x, 1);
        high = aten_reduce(l, PLAIT_FN_MAX, x, 1);
    }
    plait_value width = part_limits(l, &low, &high, 1);
    plait_value bins = aten_size(l, x, l->shape.at[0]);
    plait_value bin = aten_binary(
        l, PLAIT_FN_DIV, aten_binary(l, PLAIT_FN_MUL, aten_binary(l, PLAIT_FN_SUB, x, low), bins),
        width);
    bin = aten_binary(l, PLAIT_FN_MIN, bin, aten_with_number(l, PLAIT_FN_SUB, bins, 1));
    plait_value counted = aten_binary(l, PLAIT_FN_AND, aten_binary(l, PLAIT_FN_LE, low, x),
                                      aten_binary(l, PLAIT_FN_LE, x, high));
    bin = aten_cast(l, aten_where(l, counted, bin, aten_number(l, x, -1)), PLAIT_I64);
    return aten_cast(l, aten_count_each(l, bin, l->shape.at[0]), l->dtype);
}

/* As linspace does, each half steps from its own end, so that both ends are exact. */
static plait_value even_edges(aten_lowering *l, int32_t axis, plait_size bins) {
    plait_value low = find_limit(l, axis, false), high = find_limit(l, axis, true);
    plait_value width = part_limits(l, &low, &high, 0.5);
    plait_value step = aten_binary(l, PLAIT_FN_DIV, width, aten_size(l, width, bins));
    plait_value up = plait_build_iota(l->graph, plait_size_affine(l->sizes, bins, 1, 1));
    plait_value down = aten_binary(l, PLAIT_FN_SUB, up, aten_size(l, up, bins));
    plait_value is_low =
        aten_with_number(l, PLAIT_FN_LT, aten_binary(l, PLAIT_FN_ADD, up, down), 0);
    /* In float64, which rounds as PyTorch's fused multiply-add does. */
    plait_value offset = aten_binary(l, PLAIT_FN_MUL, aten_cast(l, step, PLAIT_F64),
                                     aten_cast(l, aten_where(l, is_low, up, down), PLAIT_F64));
    plait_value end = aten_cast(l, aten_where(l, is_low, low, high), PLAIT_F64);
    return aten_cast(l, aten_binary(l, PLAIT_FN_ADD, end, offset), aten_dtype(low));
}

/* `bins` is the edges or the number of bins, or a list of either. */
static plait_value find_edges(aten_lowering *l, int32_t axis) {
    const plait_argument *bins = aten_argument(l, "bins");
    if (bins->kind == PLAIT_ARGUMENT_LIST && axis < bins->count)
        bins = &bins->items[axis];
    if (bins->kind == PLAIT_ARGUMENT_TENSOR)
        return aten_as_vector(l, aten_widen(l, aten_as_tensor(l, bins)));
    return even_edges(l, axis, aten_as_size(l, bins));
}

static plait_value all_edges(aten_lowering *l) {
    for (int32_t axis = 0; axis < l->node->result_count; axis++)
        if (aten_wants(l, axis))
            l->results[axis] = find_edges(l, axis);
    return l->results[0];
}

/* Each bin has its lower edge, and the last its upper one too. Outside them all is -1. */
static plait_value find_bin(aten_lowering *l, plait_value x, plait_value edges, plait_size bins) {
    plait_value last = plait_build_slice(l->graph, edges, 0, bins, aten_const(l, 1), 1);
    plait_value lower = plait_build_slice(l->graph, edges, 0, aten_const(l, 0), bins, 1);
    plait_value bin = aten_with_number(l, PLAIT_FN_SUB, aten_bisect(l, lower, x, true), 1);
    return aten_where(l, aten_binary(l, PLAIT_FN_LE, x, last), bin, aten_number(l, bin, -1));
}

static plait_value histogram(aten_lowering *l) {
    if (!l->variant && !aten_wants(l, 0)) {
        l->results[1] = find_edges(l, 0);
        return NULL;
    }
    plait_value weights = aten_given(l, "weight")
                              ? aten_as_vector(l, aten_operand(l, "weight", l->dtype))
                              : aten_number(l, find_points(l), 1);
    aten_places places = {.shape = {1, {aten_shape(l, find_points(l)).at[0]}},
                          .count = l->shape.dims};
    plait_value volumes = aten_number(l, weights, 1);
    for (int32_t axis = 0; axis < l->shape.dims; axis++) {
        plait_value edges = l->results[1] = find_edges(l, axis);
        plait_size bins = l->shape.at[axis];
        places.from[axis] = -1;
        places.indices[axis] = find_bin(l, coordinate(l, axis), edges, bins);
        plait_value widths = aten_binary(
            l, PLAIT_FN_SUB, plait_build_slice(l->graph, edges, 0, aten_const(l, 1), bins, 1),
            plait_build_slice(l->graph, edges, 0, aten_const(l, 0), bins, 1));
        volumes = aten_binary(l, PLAIT_FN_MUL, volumes, aten_place(l, widths, axis, l->shape.dims));
    }
    plait_value sums = plait_build_broadcast(l->graph, aten_number(l, weights, 0), &l->shape);
    sums = aten_places_write(l, &places, PLAIT_FN_ADD, sums, weights);
    if (!aten_flag(l, "density"))
        return sums;
    plait_value total = aten_reduce(l, PLAIT_FN_ADD, sums, aten_span(0, l->shape.dims));
    return aten_binary(l, PLAIT_FN_DIV, aten_binary(l, PLAIT_FN_DIV, sums, total), volumes);
}

/* Where each segment starts along `axis`, and then where the last one ends. */
static plait_value find_offsets(aten_lowering *l, int32_t axis, plait_size extent) {
    if (aten_given(l, "offsets"))
        return aten_operand(l, "offsets", PLAIT_I64);
    plait_value lengths = aten_operand(l, "lengths", PLAIT_I64), zero = aten_number(l, lengths, 0);
    if (!aten_flag(l, "unsafe")) {
        plait_build_check(l->graph, aten_binary(l, PLAIT_FN_LE, zero, lengths), lengths,
                          "a segment's length is negative");
        plait_value total = aten_reduce(l, PLAIT_FN_ADD, lengths, 1U << axis);
        plait_build_check(l->graph, aten_binary(l, PLAIT_FN_EQ, total, aten_size(l, total, extent)),
                          total, "the lengths do not add up to the size of the data");
    }
    return plait_build_pad(l->graph, plait_build_scan(l->graph, PLAIT_FN_ADD, lengths, axis), axis,
                           aten_const(l, 1), aten_const(l, 0), zero);
}

static plait_value segment_means(aten_lowering *l, plait_value sums, plait_value offsets,
                                 int32_t axis) {
    plait_size count = l->shape.at[axis];
    plait_value lengths = aten_binary(
        l, PLAIT_FN_SUB, plait_build_slice(l->graph, offsets, axis, aten_const(l, 1), count, 1),
        plait_build_slice(l->graph, offsets, axis, aten_const(l, 0), count, 1));
    if (aten_given(l, "initial"))
        lengths = aten_with_number(l, PLAIT_FN_MAX, lengths, 1);
    lengths = aten_place(l, aten_cast(l, lengths, aten_dtype(sums)), 0, l->shape.dims);
    return aten_binary(l, PLAIT_FN_DIV, sums, lengths);
}

static plait_value segment_reduce(aten_lowering *l) {
    bool is_max = aten_is_text(l, "reduce", "max") || aten_is_text(l, "reduce", "amax");
    bool is_min = aten_is_text(l, "reduce", "min") || aten_is_text(l, "reduce", "amin");
    bool is_product = aten_is_text(l, "reduce", "prod"),
         is_mean = aten_is_text(l, "reduce", "mean");
    if (!is_max && !is_min && !is_product && !is_mean && !aten_is_text(l, "reduce", "sum"))
        return aten_refuse(l, "the reduction is not a known one");
    plait_value data = aten_operand(l, "data", l->dtype);
    int32_t axis = aten_dim(l, "axis", data);
    plait_shape shape = aten_shape(l, data), outer = shape;
    outer.dims = axis + 1;
    plait_value offsets = find_offsets(l, axis, shape.at[axis]);
    if (aten_shape(l, offsets).dims != outer.dims)
        return aten_refuse(l, "the axis is not the last dimension of the lengths");
    plait_value each =
        plait_build_broadcast(l->graph, plait_build_iota(l->graph, shape.at[axis]), &outer);
    plait_value segment = aten_with_number(l, PLAIT_FN_SUB, aten_bisect(l, offsets, each, true), 1);
    segment = plait_build_broadcast(l->graph, aten_place(l, segment, 0, shape.dims), &shape);
    plait_value initial = aten_given(l, "initial") ? aten_rounded_operand(l, "initial", l->dtype)
                                                   : aten_number(l, data,
                                                                 is_max   ? -INFINITY
                                                                 : is_min ? INFINITY
                                                                          : (double)is_product);
    initial = plait_build_broadcast(l->graph, initial, &l->shape);
    aten_places places = aten_places_of_elements(l, initial, axis, segment, 0);
    plait_function function = is_max       ? PLAIT_FN_MAX
                              : is_min     ? PLAIT_FN_MIN
                              : is_product ? PLAIT_FN_MUL
                                           : PLAIT_FN_ADD;
    plait_value folded = aten_places_write(l, &places, function, initial, data);
    return is_mean ? segment_means(l, folded, offsets, axis) : folded;
}

const aten_op aten_histogram_ops[] = {
    {"histc.default", histc, 0},
    {"histogram.bin_ct", histogram, 0},
    {"histogram.bins_tensor", histogram, 0},
    {"_histogramdd_bin_edges.default", all_edges, 1},
    {"_histogramdd_from_bin_cts.default", histogram, 1},
    {"_histogramdd_from_bin_tensors.default", histogram, 1},
    {"segment_reduce.default", segment_reduce, 0},
    {0},
};
