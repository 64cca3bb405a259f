/* Resizing by area, as OpenCV defines it: the mean of what each pixel covers if neither axis grows,
 * and otherwise a blend of two elements along each. */
#include <math.h>

#include "graph/aten/nn/windows.h"

typedef struct area_axis {
    plait_value growth, scale; /* result over input, and the inverse, in float64 */
    plait_size taps;
} area_axis;

static area_axis read_axis(aten_lowering *l, const nn_axis *a, const char *name) {
    double factor = aten_given(l, name) ? aten_real(l, name) : 0;
    plait_value one = plait_build_real(l->graph, PLAIT_F64, 1);
    plait_value growth = aten_div(l, aten_size(l, one, a->count), aten_size(l, one, a->extent));
    plait_size whole =
        plait_size_div(l->sizes, a->extent, plait_size_max(l->sizes, a->count, aten_const(l, 1)));
    if (factor > 0) {
        growth = aten_number(l, one, factor);
        whole = aten_const(l, (int64_t)fmin(1 / factor, INT32_MAX));
    }
    return (area_axis){growth, aten_reciprocal(l, growth),
                       plait_size_affine(l->sizes, whole, 1, 2)};
}

static plait_value plus_one(aten_lowering *l, plait_value x) {
    return aten_with_number(l, PLAIT_FN_ADD, x, 1);
}

static nn_filter find_filter(aten_lowering *l, const nn_axis *a, const area_axis *area,
                             plait_value shrinks, plait_dtype dtype) {
    const double least_overlap = 1e-3;
    plait_value i = aten_cast(l, plait_build_iota(l->graph, a->count), PLAIT_F64);
    plait_value tap = aten_cast(l, nn_counter(l, area->taps, 0, 2), PLAIT_F64);
    plait_value extent = aten_size(l, i, a->extent), start = aten_mul(l, i, area->scale);
    plait_value first = aten_unary(l, PLAIT_FN_FLOOR, start), places = aten_add(l, first, tap);

    plait_value end = aten_binary(l, PLAIT_FN_MIN, aten_add(l, start, area->scale), extent);
    plait_value overlap = aten_sub(l, aten_binary(l, PLAIT_FN_MIN, end, plus_one(l, places)),
                                   aten_binary(l, PLAIT_FN_MAX, start, places));
    plait_value counts = aten_binary(l, PLAIT_FN_LT, aten_number(l, i, least_overlap), overlap);
    plait_value means = nn_masked(l, counts, aten_div(l, overlap, aten_sub(l, end, start)), 0);

    plait_value past = aten_sub(l, plus_one(l, i), aten_mul(l, plus_one(l, first), area->growth));
    past = aten_with_number(l, PLAIT_FN_MAX, past, 0);
    past = aten_sub(l, past, aten_unary(l, PLAIT_FN_FLOOR, past));
    past = nn_masked(l, aten_binary(l, PLAIT_FN_LT, plus_one(l, first), extent), past, 0);
    plait_value distance = aten_unary(l, PLAIT_FN_ABS, aten_sub(l, tap, past));
    plait_value blends = aten_sub(l, aten_number(l, i, 1), distance);

    plait_value weights =
        aten_where(l, shrinks, means, aten_with_number(l, PLAIT_FN_MAX, blends, 0));
    places = nn_masked(l, aten_with_number(l, PLAIT_FN_NE, weights, 0), places, -1);
    return (nn_filter){aten_cast(l, places, PLAIT_I64), aten_cast(l, weights, dtype)};
}

static plait_value resize_by_area(aten_lowering *l) {
    plait_value x = nn_widened(l, "self");
    if (!plait_dtype_is_float(l->dtype))
        return aten_refuse(l, "only floats are resized by area");
    plait_shape input = aten_shape(l, x);
    nn_sliding s = nn_sliding_start(l, &input, 2);
    nn_sliding_count(&s, &l->shape);
    area_axis areas[2] = {read_axis(l, &s.axes[0], "scales_h")};
    areas[1] = read_axis(l, &s.axes[s.rank - 1], "scales_w");
    plait_value most = aten_binary(l, PLAIT_FN_MAX, areas[0].growth, areas[1].growth);
    plait_value shrinks = aten_with_number(l, PLAIT_FN_LE, most, 1);
    for (int32_t i = 0; i < s.rank && i < PLAIT_COUNT_OF(areas); i++) {
        nn_filter filter = find_filter(l, &s.axes[i], &areas[i], shrinks, aten_dtype(x));
        x = nn_filter_apply(l, &filter, x, s.axes[i].dim);
    }
    return x;
}

const aten_op aten_area_ops[] = {
    {"_upsample_inter_area2d.default", resize_by_area, 0},
    {0},
};
