#include "graph/aten/nn/windows.h"

nn_sliding nn_sliding_start(aten_lowering *l, const plait_shape *input, int32_t rank) {
    nn_sliding s = {.rank = rank};
    plait_size one = aten_const(l, 1);
    if (rank < 1 || rank > PLAIT_MAX_SPATIAL_DIMS || input->dims <= rank ||
        input->dims > rank + 2) {
        aten_refuse(l, "the input has the wrong number of dimensions");
        return (nn_sliding){1, {{0, 1, 0, 1, 0, one, one, one}}};
    }
    for (int32_t i = 0; i < rank; i++) {
        int32_t dim = input->dims - rank + i;
        s.axes[i] = (nn_axis){dim, 1, 0, 1, 0, one, input->at[dim], input->at[dim]};
    }
    return s;
}

static int64_t positive_setting(aten_lowering *l, const char *name, int32_t index) {
    int64_t value = aten_setting(l, name, index);
    if (value == 0)
        aten_refuse(l, "a kernel size, a stride or a dilation is zero");
    return value ? value : 1;
}

nn_sliding nn_sliding_read(aten_lowering *l, const plait_shape *input, int32_t rank,
                           const plait_shape *weight) {
    nn_sliding s = nn_sliding_start(l, input, rank);
    for (int32_t i = 0; i < s.rank; i++) {
        nn_axis *a = &s.axes[i];
        a->kernel =
            weight ? weight->at[a->dim] : aten_const(l, positive_setting(l, "kernel_size", i));
        a->stride =
            positive_setting(l, aten_list(l, "stride")->count ? "stride" : "kernel_size", i);
        a->padding = aten_setting(l, "padding", i);
        a->dilation = aten_given(l, "dilation") ? positive_setting(l, "dilation", i) : 1;
        a->overhang = aten_flag(l, "ceil_mode") ? a->stride - 1 : 0;
        plait_size span = plait_size_affine(l->sizes, a->kernel, a->dilation, 1 - a->dilation);
        plait_size room = plait_size_affine(l->sizes, a->extent, 1, 2 * a->padding + a->stride);
        a->count = plait_size_div(l->sizes, plait_size_sub(l->sizes, room, span),
                                  aten_const(l, a->stride));
    }
    return s;
}

void nn_sliding_count(nn_sliding *s, const plait_shape *result) {
    for (int32_t i = 0; i < s->rank; i++)
        s->axes[i].count = result->at[s->axes[i].dim];
}

plait_value nn_windows(aten_lowering *l, const nn_sliding *s, plait_value x, plait_value fill) {
    for (const nn_axis *a = s->axes; a < s->axes + s->rank; a++)
        x = plait_build_pad(l->graph, x, a->dim, aten_const(l, a->padding),
                            aten_const(l, a->padding + a->overhang), fill);
    for (const nn_axis *a = s->axes; a < s->axes + s->rank; a++)
        x = plait_build_window(l->graph, x, a->dim, a->count, a->kernel, a->stride, a->dilation);
    return x;
}

static bool are_side_by_side(const nn_sliding *s) {
    for (const nn_axis *a = s->axes; a < s->axes + s->rank; a++)
        if (a->dilation > 1 || !(plait_size_is(a->kernel, a->stride) || plait_size_is(a->count, 1)))
            return false;
    return true;
}

static plait_value join_windows(aten_lowering *l, const nn_sliding *s, plait_value x) {
    int32_t first_tap = aten_shape(l, x).dims - s->rank;
    for (const nn_axis *a = s->axes; a < s->axes + s->rank; a++) {
        x = nn_merge(l, nn_move_dim(l, x, first_tap, a->dim + 1), a->dim, a->dim + 2);
        x = nn_frame(l, x, a->dim, aten_const(l, a->padding), a->extent, 0);
    }
    return x;
}

/* Adds the two indices, of a window and of its tap, under which each element of an axis may
 * appear. Dimension `tries` of the places goes through the candidates. */
static void add_candidates(aten_lowering *l, const nn_sliding *s, int32_t i, int32_t tries,
                           aten_places *places) {
    const nn_axis *a = &s->axes[i];
    int32_t dims = places->shape.dims;
    places->shape.at[a->dim] = a->extent;
    if (a->dilation == 1)
        places->shape.at[tries] = plait_size_ceil_div(l->sizes, a->kernel, a->stride);
    plait_value try = nn_counter(l, places->shape.at[tries], tries, dims), tap = try;
    plait_value stride = plait_build_integer(l->graph, PLAIT_I64, a->stride), window;
    plait_value element = aten_with_number(l, PLAIT_FN_ADD, nn_counter(l, a->extent, a->dim, dims),
                                           (double)a->padding);
    if (a->dilation == 1) {
        window = aten_sub(l, aten_div(l, element, stride), try);
        tap = aten_sub(l, element, aten_mul(l, window, stride));
    } else {
        plait_value start =
            aten_sub(l, element, aten_with_number(l, PLAIT_FN_MUL, tap, (double)a->dilation));
        window = aten_div(l, start, stride);
        if (a->stride > 1)
            window = nn_masked(l, aten_binary(l, PLAIT_FN_EQ, aten_mul(l, window, stride), start),
                               window, -1);
    }
    places->from[a->dim] = places->from[tries] = -1;
    places->indices[i] = window;
    places->indices[s->rank + i] = tap;
}

plait_value nn_overlap_add(aten_lowering *l, const nn_sliding *s, plait_value windows) {
    aten_places places = {.shape = aten_shape(l, windows), .count = 2 * s->rank};
    int32_t first_tap = places.shape.dims - s->rank;
    if (first_tap <= s->axes[s->rank - 1].dim)
        return aten_refuse(l, "the windows have too few dimensions");
    if (are_side_by_side(s))
        return join_windows(l, s, windows);
    for (int32_t d = 0; d < first_tap; d++)
        places.from[d] = d;
    for (int32_t i = 0; i < s->rank; i++)
        add_candidates(l, s, i, first_tap + i, &places);
    plait_value sums = aten_reduce(l, PLAIT_FN_ADD, aten_places_read(l, &places, windows),
                                   aten_span(first_tap, places.shape.dims));
    places.shape.dims = first_tap;
    return plait_build_reshape(l->graph, sums, &places.shape);
}

static plait_value weigh(aten_lowering *l, const nn_filter *filter, plait_value x, int32_t dim) {
    if (!filter->weights)
        return x;
    plait_value weights = aten_place(l, filter->weights, dim, aten_shape(l, x).dims);
    return aten_mul(l, aten_cast(l, x, aten_dtype(weights)), weights);
}

plait_value nn_filter_apply(aten_lowering *l, const nn_filter *filter, plait_value x, int32_t dim) {
    plait_value terms = weigh(l, filter, aten_pick(l, x, dim, filter->places), dim);
    return nn_merge(l, aten_reduce(l, PLAIT_FN_ADD, terms, 1U << dim), dim, dim + 2);
}

plait_value nn_filter_spread(aten_lowering *l, const nn_filter *filter, plait_value gradient,
                             int32_t dim, plait_size extent) {
    plait_shape shape = aten_shape(l, gradient);
    shape.at[dim] = extent;
    plait_value sums = nn_zeros(l, gradient, &shape);
    aten_places places = aten_places_of_slices(l, sums, dim, filter->places, 0);
    plait_value terms = weigh(l, filter, nn_merge(l, gradient, dim, dim), dim);
    return aten_places_write(l, &places, PLAIT_FN_ADD, sums, terms);
}
