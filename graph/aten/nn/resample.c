/* Resizing, one axis at a time, and its gradient. Positions are computed in the type and the order
 * that PyTorch's kernels use, since a rounding can choose another element. */
#include <math.h>

#include "graph/aten/nn/windows.h"

/* An op's variant. NAMED takes it from the argument `mode`. */
typedef enum mode {
    NEAREST,
    NEAREST_EXACT,
    LINEAR,
    CUBIC,
    LINEAR_ANTIALIASED,
    CUBIC_ANTIALIASED,
    LANCZOS_ANTIALIASED,
    NAMED,
} mode;

static const struct {
    const char *name;
    int32_t radius; /* of the filter, in elements */
} modes[NAMED] = {{"nearest", 0},   {"nearest_exact", 0}, {"linear", 1},    {"cubic", 2},
                  {"linear_aa", 1}, {"cubic_aa", 2},      {"lanczos_aa", 3}};

typedef struct resizing {
    mode mode;
    nn_sliding sliding; /* its extents are the input's sizes, and its counts the result's */
    plait_dtype dtype;  /* of positions and weights */
    bool is_backward;
} resizing;

static resizing read_resizing(aten_lowering *l, const plait_shape *input,
                              const plait_shape *result) {
    resizing r = {.mode = (mode)l->variant, .sliding = nn_sliding_start(l, input, input->dims - 2)};
    nn_sliding_count(&r.sliding, result);
    for (int32_t i = 0; i < NAMED; i++)
        if (aten_is_text(l, "mode", modes[i].name))
            r.mode = (mode)i;
    if (r.mode == NAMED) {
        aten_refuse(l, "the mode is not known");
        r.mode = NEAREST;
    }
    bool is_precise = l->dtype == PLAIT_F64 || (l->dtype == PLAIT_U8 && r.mode >= LINEAR);
    r.dtype = is_precise ? PLAIT_F64 : PLAIT_F32;
    return r;
}

/* The factor that the user gave for an axis, or 0. */
static double given_factor(aten_lowering *l, const resizing *r, const nn_axis *a) {
    static const char *const names[] = {"scales_w", "scales_h", "scales_d"};
    const char *name = names[r->sliding.axes[r->sliding.rank - 1].dim - a->dim];
    return aten_given(l, name) && !aten_flag(l, "align_corners") ? fmax(aten_real(l, name), 0) : 0;
}

static plait_value real_size(aten_lowering *l, plait_size size, plait_dtype dtype) {
    return aten_cast(l, plait_build_size(l->graph, size), dtype);
}

/* How many input elements one step of the result covers, as covered / steps. */
static void find_ratio(aten_lowering *l, const nn_axis *a, plait_size *covered, plait_size *steps) {
    int64_t ends = aten_flag(l, "align_corners");
    plait_size one = aten_const(l, 1), gaps = plait_size_affine(l->sizes, a->count, 1, -ends);
    *steps = plait_size_max(l->sizes, gaps, one);
    *covered = plait_size_mul(l->sizes, plait_size_affine(l->sizes, a->extent, 1, -ends),
                              plait_size_min(l->sizes, gaps, one));
}

static plait_value find_scale(aten_lowering *l, const resizing *r, const nn_axis *a,
                              plait_dtype dtype) {
    if (given_factor(l, r, a) > 0)
        return plait_build_real(l->graph, dtype, 1 / given_factor(l, r, a));
    plait_size covered, steps;
    find_ratio(l, a, &covered, &steps);
    return aten_div(l, real_size(l, covered, dtype), real_size(l, steps, dtype));
}

/* (i + offset) * scale for each element i of the result. */
static plait_value scaled_positions(aten_lowering *l, const nn_axis *a, plait_value scale,
                                    double offset) {
    plait_value i = aten_cast(l, plait_build_iota(l->graph, a->count), aten_dtype(scale));
    return aten_mul(l, scale, aten_with_number(l, PLAIT_FN_ADD, i, offset));
}

static plait_value element_at(aten_lowering *l, const nn_axis *a, plait_value position) {
    position = aten_unary(l, PLAIT_FN_FLOOR, aten_cast(l, position, PLAIT_F32));
    plait_value last = plait_build_size(l->graph, plait_size_affine(l->sizes, a->extent, 1, -1));
    return aten_binary(l, PLAIT_FN_MIN, aten_cast(l, position, PLAIT_I64), last);
}

static plait_value sizes_are_equal(aten_lowering *l, plait_size a, plait_size b) {
    return aten_binary(l, PLAIT_FN_EQ, plait_build_size(l->graph, a),
                       plait_build_size(l->graph, b));
}

/* PyTorch has two kernels for the nearest element. This one takes gradients, small images and
 * channels-last ones, and ignores the factor if the size stays or doubles. */
static plait_value nearest_by_pixel(aten_lowering *l, const resizing *r, const nn_axis *a) {
    plait_value scale = find_scale(l, r, a, PLAIT_F32);
    if (r->mode == NEAREST_EXACT)
        return element_at(l, a, scaled_positions(l, a, scale, 0.5));
    plait_size twice = plait_size_affine(l->sizes, a->extent, 2, 0);
    scale = aten_where(l, sizes_are_equal(l, a->count, a->extent), aten_number(l, scale, 1), scale);
    scale = aten_where(l, sizes_are_equal(l, a->count, twice), aten_number(l, scale, 0.5), scale);
    return element_at(l, a, scaled_positions(l, a, scale, 0));
}

static plait_value nearest_by_axis(aten_lowering *l, const resizing *r, const nn_axis *a) {
    plait_value scale = find_scale(l, r, a, r->dtype);
    if (r->mode == NEAREST)
        return element_at(l, a, scaled_positions(l, a, scale, 0));
    plait_value centre = scaled_positions(l, a, aten_cast(l, scale, PLAIT_F64), 0.5);
    centre = aten_cast(l, aten_with_number(l, PLAIT_FN_SUB, centre, 0.5), r->dtype);
    return element_at(l, a, aten_with_number(l, PLAIT_FN_ADD, centre, 0.5));
}

static plait_value nearest(aten_lowering *l, const resizing *r, const nn_axis *a) {
    enum { SMALL_IMAGE = 128 };
    if (r->is_backward || aten_flag(l, "channels_last"))
        return nearest_by_pixel(l, r, a);
    if (r->sliding.rank != 2)
        return nearest_by_axis(l, r, a);
    plait_size girth = plait_size_add(l->sizes, r->sliding.axes[0].count, r->sliding.axes[1].count);
    plait_value is_small =
        aten_with_number(l, PLAIT_FN_LE, plait_build_size(l->graph, girth), SMALL_IMAGE);
    plait_value by_pixel = nearest_by_pixel(l, r, a);
    return aten_where(l, is_small, by_pixel, nearest_by_axis(l, r, a));
}

/* The power of two by which the nearest element is simply repeated, or 0. */
static int64_t find_repeats(aten_lowering *l, const resizing *r, const nn_axis *a) {
    double factor = given_factor(l, r, a);
    for (int64_t repeats = 1; r->mode <= NEAREST_EXACT && repeats <= 64; repeats *= 2)
        if (a->count == plait_size_affine(l->sizes, a->extent, repeats, 0) &&
            (factor == 0 || factor == (double)repeats))
            return repeats;
    return 0;
}

static plait_value polynomial(aten_lowering *l, plait_value x, const double coefficients[4]) {
    plait_value sum = aten_number(l, x, coefficients[0]);
    for (int32_t i = 1; i < 4; i++)
        sum = aten_with_number(l, PLAIT_FN_ADD, aten_mul(l, sum, x), coefficients[i]);
    return sum;
}

plait_value nn_cubic(aten_lowering *l, plait_value distance, double a) {
    plait_value near = polynomial(l, distance, (double[]){a + 2, -a - 3, 0, 1});
    plait_value far = polynomial(l, distance, (double[]){a, -5 * a, 8 * a, -4 * a});
    return aten_where(l, aten_with_number(l, PLAIT_FN_LT, distance, 1), near, far);
}

static plait_value sinc(aten_lowering *l, plait_value x) {
    x = aten_with_number(l, PLAIT_FN_MUL, x, M_PI);
    return nn_masked(l, aten_with_number(l, PLAIT_FN_NE, x, 0),
                     aten_div(l, aten_unary(l, PLAIT_FN_SIN, x), x), 1);
}

static plait_value weight_at(aten_lowering *l, const resizing *r, plait_value offset) {
    plait_value distance = aten_unary(l, PLAIT_FN_ABS, offset), weight;
    int32_t radius = modes[r->mode].radius;
    if (radius == 1)
        weight = aten_sub(l, aten_number(l, distance, 1), distance);
    else if (radius == 2)
        weight = nn_cubic(l, distance, r->mode == CUBIC ? -0.75 : -0.5);
    else
        weight = aten_mul(l, sinc(l, distance),
                          sinc(l, aten_with_number(l, PLAIT_FN_DIV, distance, radius)));
    return nn_masked(l, aten_with_number(l, PLAIT_FN_LT, distance, radius), weight, 0);
}

/* Taps beyond the ends read the end. */
static nn_filter interpolating_filter(aten_lowering *l, const resizing *r, const nn_axis *a) {
    double half = aten_flag(l, "align_corners") ? 0 : 0.5;
    plait_value scale = find_scale(l, r, a, r->dtype);
    if (r->mode == LINEAR)
        scale =
            aten_where(l, sizes_are_equal(l, a->count, a->extent), aten_number(l, scale, 1), scale);
    plait_value centre =
        aten_with_number(l, PLAIT_FN_SUB, scaled_positions(l, a, scale, half), half);
    if (r->mode == LINEAR)
        centre = aten_with_number(l, PLAIT_FN_MAX, centre, 0);
    plait_value below = element_at(l, a, centre);
    plait_value past = aten_sub(l, centre, aten_cast(l, below, r->dtype));
    past = aten_with_number(l, PLAIT_FN_MIN, aten_with_number(l, PLAIT_FN_MAX, past, 0), 1);
    int64_t radius = modes[r->mode].radius;
    plait_value tap = nn_counter(l, aten_const(l, 2 * radius), 0, 2);
    tap = aten_with_number(l, PLAIT_FN_SUB, tap, (double)radius - 1);
    plait_value places = aten_with_number(l, PLAIT_FN_MAX, aten_add(l, below, tap), 0);
    plait_value last = aten_size(l, tap, plait_size_affine(l->sizes, a->extent, 1, -1));
    places = aten_binary(l, PLAIT_FN_MIN, places, last);
    return (nn_filter){places, weight_at(l, r, aten_sub(l, aten_cast(l, tap, r->dtype), past))};
}

static plait_size count_antialiasing_taps(aten_lowering *l, const resizing *r, const nn_axis *a) {
    int64_t width = 2 * (int64_t)modes[r->mode].radius;
    double factor = given_factor(l, r, a);
    plait_size covered, steps, taps;
    find_ratio(l, a, &covered, &steps);
    if (factor > 0)
        taps = aten_const(l, (int64_t)fmin((double)width / factor, INT32_MAX));
    else
        taps = plait_size_div(l->sizes, plait_size_affine(l->sizes, covered, width, 0), steps);
    return plait_size_affine(l->sizes, plait_size_max(l->sizes, taps, aten_const(l, width)), 1, 1);
}

static plait_value rounded_down(aten_lowering *l, plait_value position) {
    position = aten_with_number(l, PLAIT_FN_ADD, aten_cast(l, position, PLAIT_F64), 0.5);
    return aten_cast(l, position, PLAIT_I64);
}

/* The filter widens by as much as the axis shrinks, and is cut off at its ends. */
static nn_filter antialiasing_filter(aten_lowering *l, const resizing *r, const nn_axis *a) {
    plait_value scale = find_scale(l, r, a, r->dtype);
    plait_value centre = scaled_positions(l, a, scale, 0.5);
    plait_value widening = aten_with_number(l, PLAIT_FN_MAX, scale, 1);
    plait_value radius = aten_with_number(l, PLAIT_FN_MUL, widening, modes[r->mode].radius);
    plait_value first =
        aten_with_number(l, PLAIT_FN_MAX, rounded_down(l, aten_sub(l, centre, radius)), 0);
    plait_value end = aten_binary(l, PLAIT_FN_MIN, rounded_down(l, aten_add(l, centre, radius)),
                                  aten_size(l, first, a->extent));
    plait_value places = aten_add(l, first, nn_counter(l, count_antialiasing_taps(l, r, a), 0, 2));
    plait_value inside = aten_binary(l, PLAIT_FN_LT, places, end);
    plait_value offset = aten_sub(l, aten_cast(l, places, r->dtype), centre);
    offset =
        aten_mul(l, aten_with_number(l, PLAIT_FN_ADD, offset, 0.5), aten_reciprocal(l, widening));
    plait_value weights = nn_masked(l, inside, weight_at(l, r, offset), 0);
    plait_value total = aten_reduce(l, PLAIT_FN_ADD, weights, 1);
    total = nn_masked(l, aten_with_number(l, PLAIT_FN_NE, total, 0), total, 1);
    return (nn_filter){nn_masked(l, inside, places, -1), aten_div(l, weights, total)};
}

static nn_filter find_filter(aten_lowering *l, const resizing *r, const nn_axis *a) {
    if (r->mode <= NEAREST_EXACT)
        return (nn_filter){nn_merge(l, nearest(l, r, a), 0, 0), NULL};
    return r->mode <= CUBIC ? interpolating_filter(l, r, a) : antialiasing_filter(l, r, a);
}

/* Gives each tap the weights of all taps up to it that read the same element, which `peak` is the
 * greatest of, and then keeps only the last of them. */
static plait_value merge_taps(aten_lowering *l, const nn_filter *filter, plait_value *peak) {
    plait_value same =
        aten_binary(l, PLAIT_FN_EQ, nn_merge(l, filter->places, 1, 1), filter->places);
    plait_value is_earlier =
        aten_binary(l, PLAIT_FN_LE, aten_positions(l, same, 1), aten_positions(l, same, 0));
    plait_value sums =
        nn_masked(l, aten_binary(l, PLAIT_FN_AND, same, is_earlier), filter->weights, 0);
    sums = nn_merge(l, aten_reduce(l, PLAIT_FN_ADD, sums, 2), 0, 2);
    *peak = aten_reduce(l, PLAIT_FN_MAX, sums, 3);
    plait_value next =
        nn_frame(l, filter->places, 0, aten_const(l, 1), nn_extent(l, filter->places, 0), -1);
    return nn_masked(l, aten_binary(l, PLAIT_FN_NE, filter->places, next), sums, 0);
}

/* PyTorch resizes bytes in fixed point, with as many fractional bits as leave the greatest weight
 * an int16, and rounds after each axis. */
static plait_value filter_bytes(aten_lowering *l, const resizing *r, nn_filter filter,
                                plait_value x, int32_t dim) {
    enum { MOST_BITS = 22 };
    plait_value peak = aten_reduce(l, PLAIT_FN_MAX, filter.weights, 3);
    if (r->mode <= CUBIC)
        filter.weights = merge_taps(l, &filter, &peak);
    plait_value one = plait_build_integer(l->graph, PLAIT_I32, 1);
    plait_value tried = aten_cast(l, nn_counter(l, aten_const(l, MOST_BITS), 0, 2), PLAIT_I32);
    plait_value units = aten_binary(l, PLAIT_FN_SHL, one, aten_add(l, tried, one));
    plait_value fits = aten_with_number(
        l, PLAIT_FN_LT, aten_mul(l, peak, aten_cast(l, units, r->dtype)), INT16_MAX + 0.5);
    plait_value bits = aten_reduce(l, PLAIT_FN_ADD, aten_cast(l, fits, PLAIT_I32), 1);
    plait_value unit = aten_binary(l, PLAIT_FN_SHL, one, bits);
    plait_value scaled = aten_mul(l, filter.weights, aten_cast(l, unit, r->dtype));
    plait_value half = nn_masked(l, aten_with_number(l, PLAIT_FN_LT, scaled, 0),
                                 aten_number(l, scaled, -0.5), 0.5);
    filter.weights = aten_cast(l, aten_add(l, scaled, half), PLAIT_I32);
    x = nn_filter_apply(l, &filter, x, dim);
    x = aten_add(l, x, aten_binary(l, PLAIT_FN_SHR, unit, one));
    x = aten_with_number(l, PLAIT_FN_MAX, aten_binary(l, PLAIT_FN_SHR, x, bits), 0);
    return aten_cast(l, aten_with_number(l, PLAIT_FN_MIN, x, UINT8_MAX), PLAIT_U8);
}

static plait_value resize_axis(aten_lowering *l, const resizing *r, const nn_axis *a,
                               plait_value x) {
    int64_t repeats = find_repeats(l, r, a);
    if (repeats) {
        x = nn_merge(l, x, a->dim + 1, a->dim + 1);
        plait_shape shape = aten_shape(l, x);
        shape.at[a->dim + 1] = aten_const(l, repeats);
        return nn_merge(l, plait_build_broadcast(l->graph, x, &shape), a->dim, a->dim + 2);
    }
    if (r->mode <= NEAREST_EXACT)
        return aten_pick(l, x, a->dim, nearest(l, r, a));
    if (a->count == a->extent && (r->mode != CUBIC || l->dtype == PLAIT_U8))
        return x;
    nn_filter filter = find_filter(l, r, a);
    return l->dtype == PLAIT_U8 ? filter_bytes(l, r, filter, x, a->dim)
                                : nn_filter_apply(l, &filter, x, a->dim);
}

/* Gathers along the last axis are the slow ones, so that axis is resized while the others are at
 * their shortest. Bytes are rounded on the way, and must go in PyTorch's order. */
static int32_t axis_in_turn(aten_lowering *l, const resizing *r, int32_t turn) {
    const nn_axis *first = &r->sliding.axes[0];
    bool shrinks = plait_size_at_most(l->sizes, first->count, first->extent);
    return shrinks && l->dtype != PLAIT_U8 ? turn : r->sliding.rank - 1 - turn;
}

static plait_value resample(aten_lowering *l) {
    plait_value x = nn_widened(l, "self");
    plait_shape input = aten_shape(l, x);
    resizing r = read_resizing(l, &input, &l->shape);
    for (int32_t turn = 0; turn < r.sliding.rank; turn++)
        x = resize_axis(l, &r, &r.sliding.axes[axis_in_turn(l, &r, turn)], x);
    return x;
}

static plait_value resample_backward(aten_lowering *l) {
    plait_value x = nn_widened(l, "grad_output");
    plait_shape result = aten_shape(l, x);
    resizing r = read_resizing(l, &l->shape, &result);
    r.is_backward = true;
    for (int32_t turn = r.sliding.rank - 1; turn >= 0; turn--) {
        const nn_axis *a = &r.sliding.axes[axis_in_turn(l, &r, turn)];
        plait_size parts[] = {a->extent, aten_const(l, find_repeats(l, &r, a))};
        if (!plait_size_is(parts[1], 0)) {
            x = aten_reduce(l, PLAIT_FN_ADD, nn_split(l, x, a->dim, parts, 2), 2U << a->dim);
            x = nn_merge(l, x, a->dim, a->dim + 2);
        } else if (a->count != a->extent || r.mode == NEAREST_EXACT || r.mode == CUBIC) {
            nn_filter filter = find_filter(l, &r, a);
            x = nn_filter_spread(l, &filter, x, a->dim, a->extent);
        }
    }
    return x;
}

const aten_op aten_resample_ops[] = {
    {"plait.resample.default", resample, NAMED},
    {"plait.resample_backward.default", resample_backward, NAMED},
    {"_upsample_bilinear2d_aa.default", resample, LINEAR_ANTIALIASED},
    {"_upsample_bicubic2d_aa.default", resample, CUBIC_ANTIALIASED},
    {"_upsample_lanczos2d_aa.default", resample, LANCZOS_ANTIALIASED},
    {"_upsample_bilinear2d_aa_backward.default", resample_backward, LINEAR_ANTIALIASED},
    {"_upsample_bicubic2d_aa_backward.default", resample_backward, CUBIC_ANTIALIASED},
    {"_upsample_lanczos2d_aa_backward.default", resample_backward, LANCZOS_ANTIALIASED},
    {0},
};
