/* Max pooling, its gradient, and unpooling. An op's variant is how many dimensions it pools, and a
 * place counts through those dimensions in row-major order. */
#include "graph/aten/nn/adaptive.h"

static plait_size count_places(aten_lowering *l, const nn_sliding *s) {
    plait_size count = aten_const(l, 1);
    for (int32_t i = 0; i < s->rank; i++)
        count = plait_size_mul(l->sizes, count, s->axes[i].extent);
    return count;
}

/* Narrow places fill a vector as floats do. */
static plait_dtype place_type(aten_lowering *l, const nn_sliding *s) {
    return count_places(l, s)->high < INT32_MAX ? PLAIT_I32 : PLAIT_I64;
}

/* The maxima, and as the second result the place of each: the last NaN, or else the first of the
 * largest. With NaNs' places complemented, one minimum finds either. */
static plait_value choose(aten_lowering *l, const nn_sliding *s, plait_value taps,
                          plait_value places) {
    uint32_t window = aten_span(l->shape.dims, l->shape.dims + s->rank);
    plait_value maxima = aten_reduce(l, PLAIT_FN_MAX, taps, window);
    if (aten_wants(l, 1)) {
        places = aten_cast(l, places, place_type(l, s));
        plait_value keys = aten_where(l, aten_binary(l, PLAIT_FN_EQ, taps, maxima), places,
                                      aten_size(l, places, count_places(l, s)));
        keys = aten_where(l, aten_is_nan(l, taps), aten_unary(l, PLAIT_FN_NOT, places), keys);
        plait_value key = aten_reduce(l, PLAIT_FN_MIN, keys, window);
        key = aten_binary(l, PLAIT_FN_MAX, key, aten_unary(l, PLAIT_FN_NOT, key));
        l->results[1] = aten_as_result(l, aten_cast(l, key, PLAIT_I64), 1);
    }
    return aten_as_result(l, maxima, 0);
}

static plait_value pool_evenly(aten_lowering *l, const nn_sliding *s, plait_value x) {
    plait_shape plane = aten_shape(l, x);
    for (int32_t d = 0; d < s->axes[0].dim; d++)
        plane.at[d] = aten_const(l, 1);
    plait_size count = count_places(l, s);
    plait_value places = plait_build_reshape(l->graph, plait_build_iota(l->graph, count), &plane);
    places = nn_windows(l, s, places, plait_build_size(l->graph, count));
    return choose(l, s, nn_windows(l, s, x, nn_lowest(l, x)), places);
}

/* `along[i]` has the positions on axis i, in the shape of windows. */
static plait_value pool_at(aten_lowering *l, const nn_sliding *s, plait_value x,
                           const plait_value *along) {
    aten_places at = {.shape = aten_shape(l, x), .count = s->rank};
    plait_value places = plait_build_integer(l->graph, PLAIT_I64, 0);
    for (int32_t d = 0; d < s->axes[0].dim; d++)
        at.from[d] = d;
    at.shape.dims = s->axes[0].dim + 2 * s->rank;
    for (int32_t i = 0; i < s->rank; i++) {
        const nn_axis *a = &s->axes[i];
        at.from[a->dim] = -1;
        at.indices[i] = along[i];
        at.shape.at[a->dim] = a->count;
        at.shape.at[a->dim + s->rank] = a->kernel;
        places = aten_add(l, aten_mul(l, places, aten_size(l, places, a->extent)), along[i]);
    }
    return choose(l, s, aten_places_read(l, &at, x), places);
}

static plait_value max_pool(aten_lowering *l) {
    plait_value x = nn_widened(l, "self");
    plait_shape input = aten_shape(l, x);
    nn_sliding s = nn_sliding_read(l, &input, l->variant, NULL);
    nn_sliding_count(&s, &l->shape);
    return pool_evenly(l, &s, x);
}

/* A short window repeats its last element. */
static plait_value adaptive_pool(aten_lowering *l) {
    plait_value x = nn_widened(l, "self"), along[PLAIT_MAX_SPATIAL_DIMS];
    plait_shape input = aten_shape(l, x);
    nn_sliding s;
    if (nn_adaptive_read(l, &input, &l->shape, &s))
        return pool_evenly(l, &s, x);
    for (int32_t i = 0; i < s.rank; i++) {
        const nn_axis *a = &s.axes[i];
        plait_value last = aten_with_number(l, PLAIT_FN_SUB, nn_adaptive_ends(l, a), 1);
        plait_value places = aten_binary(l, PLAIT_FN_MIN, nn_adaptive_places(l, a), last);
        places = aten_place(l, nn_transpose(l, places), a->dim, input.dims + s.rank);
        along[i] = nn_move_dim(l, places, a->dim + 1, a->dim + s.rank);
    }
    return pool_at(l, &s, x, along);
}

/* PyTorch finds the starts of fractional windows in the input's own type. */
static plait_value rounded(aten_lowering *l, plait_value x) {
    return aten_rounded(l, x, aten_dtype(aten_tensor(l, "self")));
}

static plait_value fractional_starts(aten_lowering *l, const nn_axis *a, plait_value sample) {
    plait_value i = nn_counter(l, a->count, a->dim, aten_shape(l, sample).dims);
    plait_value room = aten_size(l, i, plait_size_sub(l->sizes, a->extent, a->kernel));
    plait_value last = aten_size(l, i, plait_size_affine(l->sizes, a->count, 1, -1));
    plait_value step = rounded(l, aten_div(l, rounded(l, room), rounded(l, last)));
    plait_value start =
        rounded(l, aten_mul(l, rounded(l, aten_add(l, rounded(l, i), sample)), step));
    start = aten_sub(l, aten_cast(l, start, PLAIT_I64),
                     aten_cast(l, rounded(l, aten_mul(l, sample, step)), PLAIT_I64));
    return aten_where(l, aten_binary(l, PLAIT_FN_LT, i, last), start, room);
}

static plait_value fractional_pool(aten_lowering *l) {
    plait_value x = nn_widened(l, "self"), along[PLAIT_MAX_SPATIAL_DIMS];
    plait_value samples = nn_factor(l, "random_samples", "self");
    plait_shape input = aten_shape(l, x);
    nn_sliding s = nn_sliding_start(l, &input, l->variant);
    nn_sliding_count(&s, &l->shape);
    int32_t dims = input.dims + s.rank;
    plait_size zero = aten_const(l, 0);
    samples = s.axes[0].dim == 1 ? nn_select(l, samples, 0, zero)
                                 : plait_build_slice(l->graph, samples, 0, zero, input.at[0], 1);
    for (int32_t i = 0; i < s.rank; i++) {
        nn_axis *a = &s.axes[i];
        a->kernel = aten_const(l, aten_setting(l, "kernel_size", i));
        plait_graph_require_at_most(l->graph, plait_size_add(l->sizes, a->count, a->kernel),
                                    plait_size_affine(l->sizes, a->extent, 1, 1), "the windows");
        /* In two dimensions the first sample is for the width. */
        plait_size which = aten_const(l, s.rank == 2 ? 1 - i : i);
        plait_value sample = aten_place(l, nn_select(l, samples, s.axes[0].dim, which), 0, dims);
        along[i] = aten_add(l, fractional_starts(l, a, sample),
                            nn_counter(l, a->kernel, a->dim + s.rank, dims));
    }
    return pool_at(l, &s, x, along);
}

/* Zeros, with each value folded in at the place that the node's `indices` give it. */
static plait_value put_back(aten_lowering *l, plait_function function, plait_value values) {
    int32_t first = l->shape.dims - l->variant;
    plait_value planes = nn_merge(l, nn_zeros(l, values, &l->shape), first, l->shape.dims);
    aten_places places = nn_places_in_rows(l, planes, nn_integers(l, "indices"));
    return aten_as_result(l, aten_places_write(l, &places, function, planes, values), 0);
}

static plait_value pool_backward(aten_lowering *l) {
    return put_back(l, PLAIT_FN_ADD, nn_widened(l, "grad_output"));
}

static plait_value unpool(aten_lowering *l) {
    nn_sliding s = nn_sliding_start(l, &l->shape, l->variant);
    plait_value places = nn_integers(l, "indices");
    plait_value last =
        aten_size(l, places, plait_size_affine(l->sizes, count_places(l, &s), 1, -1));
    if (!plait_size_is(count_places(l, &s), 0))
        plait_build_check(l->graph, nn_between(l, aten_number(l, places, 0), places, last), places,
                          "index out of range");
    return put_back(l, PLAIT_FN_LAST, aten_tensor(l, "self"));
}

const aten_op aten_max_pool_ops[] = {
    {"max_pool2d_with_indices.default", max_pool, 2},
    {"max_pool3d_with_indices.default", max_pool, 3},
    {"adaptive_max_pool2d.default", adaptive_pool, 2},
    {"adaptive_max_pool3d.default", adaptive_pool, 3},
    {"fractional_max_pool2d.default", fractional_pool, 2},
    {"fractional_max_pool3d.default", fractional_pool, 3},
    {"max_pool2d_with_indices_backward.default", pool_backward, 2},
    {"max_pool3d_with_indices_backward.default", pool_backward, 3},
    {"adaptive_max_pool2d_backward.default", pool_backward, 2},
    {"adaptive_max_pool3d_backward.default", pool_backward, 3},
    {"fractional_max_pool2d_backward.default", pool_backward, 2},
    {"fractional_max_pool3d_backward.default", pool_backward, 3},
    {"max_unpool2d.default", unpool, 2},
    {"max_unpool3d.default", unpool, 3},
    {0},
};
