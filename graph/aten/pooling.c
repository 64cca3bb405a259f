/* Pooling: pad, take windows, and reduce them. An op's variant is how many dimensions it pools. */
#include <math.h>

#include "graph/aten/lowering.h"

typedef struct axis {
    int32_t dim;
    int64_t kernel, stride, padding, dilation;
    plait_size extent, count;
} axis;

typedef struct pool {
    plait_value x;
    axis axes[PLAIT_MAX_SPATIAL_DIMS];
    int32_t dims;  /* of x */
    uint32_t taps; /* the dimensions that taking windows adds */
} pool;

static pool start_pool(aten_lowering *l) {
    pool p = {.x = aten_widen(l, aten_tensor(l, "self"))};
    plait_shape shape = aten_shape(l, p.x);
    p.dims = shape.dims;
    if (p.dims <= l->variant || p.dims > l->variant + 2) {
        p.x = aten_refuse(l, "the input has the wrong number of dimensions");
        p.dims = l->variant;
    }
    p.taps = aten_span(p.dims, p.dims + l->variant);
    for (int32_t i = 0; i < l->variant; i++) {
        int32_t dim = p.dims - l->variant + i;
        p.axes[i] = (axis){dim, 1, 1, 0, 1, shape.at[dim], l->shape.at[dim]};
    }
    return p;
}

static pool read_pool(aten_lowering *l) {
    pool p = start_pool(l);
    for (int32_t i = 0; i < l->variant; i++) {
        axis *a = &p.axes[i];
        a->kernel = aten_setting(l, "kernel_size", i);
        a->stride = aten_list(l, "stride")->count ? aten_setting(l, "stride", i) : a->kernel;
        a->padding = aten_setting(l, "padding", i);
        a->dilation = aten_given(l, "dilation") ? aten_setting(l, "dilation", i) : 1;
    }
    return p;
}

/* Under `ceil_mode` the last window may reach further than the padding does. */
static plait_value windows(aten_lowering *l, const pool *p, plait_value x, double fill) {
    for (int32_t i = 0; i < l->variant; i++) {
        const axis *a = &p->axes[i];
        int64_t after = a->padding + (aten_flag(l, "ceil_mode") ? a->stride - 1 : 0);
        if (after > 0)
            x = plait_build_pad(l->graph, x, a->dim, aten_const(l, a->padding),
                                aten_const(l, after), aten_number(l, x, fill));
    }
    for (int32_t i = 0; i < l->variant; i++) {
        const axis *a = &p->axes[i];
        x = plait_build_window(l->graph, x, a->dim, a->count, aten_const(l, a->kernel), a->stride,
                               a->dilation);
    }
    return x;
}

/* Where in its plane each maximum is: the last NaN, or else the first of the largest. */
static plait_value places_of_maxima(aten_lowering *l, const pool *p, plait_value taps,
                                    plait_value maxima) {
    plait_shape plane = aten_shape(l, p->x);
    for (int32_t d = 0; d < p->axes[0].dim; d++)
        plane.at[d] = aten_const(l, 1);
    plait_size count = plait_shape_count(l->sizes, &plane);
    plait_value places = plait_build_reshape(l->graph, plait_build_iota(l->graph, count), &plane);
    places = windows(l, p, places, -1);
    plait_value inside = aten_with_number(l, PLAIT_FN_NE, places, -1);
    plait_value hit =
        aten_binary(l, PLAIT_FN_AND, inside, aten_binary(l, PLAIT_FN_EQ, taps, maxima));
    plait_value first = aten_where(l, hit, places, aten_size(l, places, count));
    first = aten_reduce(l, PLAIT_FN_MIN, first, p->taps);
    plait_value none = aten_number(l, places, -1);
    plait_value last_nan = aten_where(l, aten_is_nan(l, taps), places, none);
    last_nan = aten_reduce(l, PLAIT_FN_MAX, last_nan, p->taps);
    return aten_where(l, aten_is_nan(l, maxima), last_nan, first);
}

static plait_value max_pool(aten_lowering *l) {
    pool p = read_pool(l);
    if (!plait_dtype_is_float(aten_dtype(p.x)))
        return aten_refuse(l, "only floats are pooled");
    plait_value taps = windows(l, &p, p.x, -INFINITY);
    plait_value maxima = aten_reduce(l, PLAIT_FN_MAX, taps, p.taps);
    if (aten_wants(l, 1))
        l->results[1] = aten_as_result(l, places_of_maxima(l, &p, taps, maxima), 1);
    return aten_as_result(l, maxima, 0);
}

/* How many elements each window along one axis counts. */
static plait_value window_lengths(aten_lowering *l, const pool *p, const axis *a) {
    int64_t uncounted = aten_flag(l, "count_include_pad") ? 0 : a->padding;
    if (uncounted == 0 && !aten_flag(l, "ceil_mode"))
        return plait_build_integer(l->graph, PLAIT_I64, a->kernel);
    plait_value start = aten_place(l, plait_build_iota(l->graph, a->count), a->dim, p->dims);
    start = aten_with_number(l, PLAIT_FN_MUL, start, (double)a->stride);
    plait_size limit = plait_size_affine(l->sizes, a->extent, 1, 2 * a->padding - uncounted);
    plait_value end = aten_with_number(l, PLAIT_FN_ADD, start, (double)a->kernel);
    end = aten_binary(l, PLAIT_FN_MIN, end, aten_size(l, end, limit));
    start = aten_with_number(l, PLAIT_FN_MAX, start, (double)uncounted);
    return aten_binary(l, PLAIT_FN_SUB, end, start);
}

static plait_value average(aten_lowering *l, const pool *p) {
    if (!plait_dtype_is_float(l->dtype))
        return aten_refuse(l, "only floats are pooled");
    plait_value sums = aten_reduce(l, PLAIT_FN_ADD, windows(l, p, p->x, 0), p->taps);
    sums = aten_as_result(l, sums, 0);
    if (aten_given(l, "divisor_override"))
        return aten_with_number(l, PLAIT_FN_DIV, sums, aten_real(l, "divisor_override"));
    plait_value counts = window_lengths(l, p, &p->axes[0]);
    for (int32_t i = 1; i < l->variant; i++)
        counts = aten_binary(l, PLAIT_FN_MUL, counts, window_lengths(l, p, &p->axes[i]));
    return aten_binary(l, PLAIT_FN_DIV, sums, aten_cast(l, counts, aten_dtype(sums)));
}

static plait_value average_pool(aten_lowering *l) {
    pool p = read_pool(l);
    return average(l, &p);
}

static plait_value adaptive_average_pool(aten_lowering *l) {
    pool p = start_pool(l);
    for (int32_t i = 0; i < l->variant; i++) {
        axis *a = &p.axes[i];
        if (!plait_size_is_const(a->extent) || !plait_size_is_const(a->count) ||
            a->count->constant < 1 || a->extent->constant % a->count->constant != 0)
            return aten_refuse(l, "the input's sizes are not fixed multiples of the output's");
        a->kernel = a->stride = a->extent->constant / a->count->constant;
    }
    return average(l, &p);
}

const aten_op aten_pooling_ops[] = {
    {"max_pool2d_with_indices.default", max_pool, 2},
    {"max_pool3d_with_indices.default", max_pool, 3},
    {"avg_pool2d.default", average_pool, 2},
    {"avg_pool3d.default", average_pool, 3},
    {"_adaptive_avg_pool2d.default", adaptive_average_pool, 2},
    {"_adaptive_avg_pool3d.default", adaptive_average_pool, 3},
    {0},
};
