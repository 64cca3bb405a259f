/* Average pooling and its gradient. An op's variant is how many dimensions it pools. */
#include "graph/aten/nn/adaptive.h"

/* How many elements each window along one axis counts. */
static plait_value window_lengths(aten_lowering *l, const nn_axis *a, int32_t dims) {
    int64_t uncounted = aten_flag(l, "count_include_pad") ? 0 : a->padding;
    plait_value kernel = plait_build_size(l->graph, a->kernel);
    if (uncounted == 0 && a->overhang == 0)
        return kernel;
    plait_value start =
        aten_with_number(l, PLAIT_FN_MUL, nn_counter(l, a->count, a->dim, dims), (double)a->stride);
    plait_size limit = plait_size_affine(l->sizes, a->extent, 1, 2 * a->padding - uncounted);
    plait_value end =
        aten_binary(l, PLAIT_FN_MIN, aten_add(l, start, kernel), aten_size(l, start, limit));
    return aten_sub(l, end, aten_with_number(l, PLAIT_FN_MAX, start, (double)uncounted));
}

/* Divides one value for each window by the window's size. */
static plait_value share_out(aten_lowering *l, const nn_sliding *s, plait_value x) {
    if (aten_is_number(l, "divisor_override", 0))
        return aten_refuse(l, "the divisor is zero");
    if (aten_given(l, "divisor_override"))
        return aten_with_number(l, PLAIT_FN_DIV, x, aten_real(l, "divisor_override"));
    int32_t dims = aten_shape(l, x).dims;
    plait_value counts = aten_cast(l, window_lengths(l, &s->axes[0], dims), aten_dtype(x));
    for (int32_t i = 1; i < s->rank; i++)
        counts =
            aten_mul(l, counts, aten_cast(l, window_lengths(l, &s->axes[i], dims), aten_dtype(x)));
    return aten_div(l, x, counts);
}

static plait_value average(aten_lowering *l, const nn_sliding *s, plait_value x) {
    int32_t dims = aten_shape(l, x).dims;
    plait_value taps = nn_windows(l, s, x, aten_number(l, x, 0));
    plait_value sums = aten_reduce(l, PLAIT_FN_ADD, taps, aten_span(dims, dims + s->rank));
    return share_out(l, s, aten_as_result(l, sums, 0));
}

static plait_value spread_evenly(aten_lowering *l, const nn_sliding *s, plait_value gradient) {
    plait_shape shape = aten_shape(l, gradient);
    gradient = aten_place(l, share_out(l, s, gradient), 0, shape.dims + s->rank);
    for (int32_t i = 0; gradient && i < s->rank; i++)
        shape.at[shape.dims++] = s->axes[i].kernel;
    return nn_overlap_add(l, s, plait_build_broadcast(l->graph, gradient, &shape));
}

static plait_value average_pool(aten_lowering *l) {
    plait_value x = nn_widened(l, "self");
    plait_shape input = aten_shape(l, x);
    nn_sliding s = nn_sliding_read(l, &input, l->variant, NULL);
    nn_sliding_count(&s, &l->shape);
    return average(l, &s, x);
}

static plait_value average_pool_backward(aten_lowering *l) {
    plait_value gradient = nn_widened(l, "grad_output");
    plait_shape pooled = aten_shape(l, gradient);
    nn_sliding s = nn_sliding_read(l, &l->shape, l->variant, NULL);
    nn_sliding_count(&s, &pooled);
    return spread_evenly(l, &s, gradient);
}

static nn_filter uneven_means(aten_lowering *l, const nn_axis *a, plait_value x) {
    plait_value places = nn_adaptive_places(l, a);
    plait_value inside = aten_binary(l, PLAIT_FN_LT, places, nn_adaptive_ends(l, a));
    plait_value lengths = aten_reduce(l, PLAIT_FN_ADD, aten_cast(l, inside, aten_dtype(x)), 1);
    return (nn_filter){nn_masked(l, inside, places, -1), aten_reciprocal(l, lengths)};
}

/* The last axis, whose gathers are the slow ones, is pooled when least is left. */
static plait_value adaptive_pool(aten_lowering *l) {
    plait_value x = nn_widened(l, "self");
    plait_shape input = aten_shape(l, x);
    nn_sliding s;
    if (!plait_dtype_is_float(l->dtype))
        return aten_refuse(l, "only floats are pooled adaptively");
    if (nn_adaptive_read(l, &input, &l->shape, &s))
        return average(l, &s, x);
    for (const nn_axis *a = s.axes; a < s.axes + s.rank; a++) {
        nn_filter means = uneven_means(l, a, x);
        x = nn_filter_apply(l, &means, x, a->dim);
    }
    return x;
}

static plait_value adaptive_pool_backward(aten_lowering *l) {
    plait_value x = nn_widened(l, "grad_output");
    plait_shape pooled = aten_shape(l, x);
    nn_sliding s;
    if (nn_adaptive_read(l, &l->shape, &pooled, &s))
        return spread_evenly(l, &s, x);
    for (int32_t i = s.rank - 1; i >= 0; i--) {
        nn_filter means = uneven_means(l, &s.axes[i], x);
        x = nn_filter_spread(l, &means, x, s.axes[i].dim, s.axes[i].extent);
    }
    return x;
}

const aten_op aten_average_pool_ops[] = {
    {"avg_pool2d.default", average_pool, 2},
    {"avg_pool3d.default", average_pool, 3},
    {"avg_pool2d_backward.default", average_pool_backward, 2},
    {"avg_pool3d_backward.default", average_pool_backward, 3},
    {"_adaptive_avg_pool2d.default", adaptive_pool, 2},
    {"_adaptive_avg_pool3d.default", adaptive_pool, 3},
    {"_adaptive_avg_pool2d_backward.default", adaptive_pool_backward, 2},
    {"_adaptive_avg_pool3d_backward.default", adaptive_pool_backward, 3},
    {0},
};
