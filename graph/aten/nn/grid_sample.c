/* Sampling at the places of a grid, and its gradients. An op's variant is how many dimensions it
 * samples. Values are [N, 1 or C, taps..., points], with a dimension of taps for each axis. */
#include "graph/aten/nn/nn.h"

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

static const double cubic_parameter = -0.75;

/* A position along one axis, and its derivative by the grid's coordinate. */
typedef struct position {
    plait_value at, slope;
} position;

typedef struct axis_taps {
    plait_value weights, slopes;
} axis_taps;

typedef struct sampling {
    plait_value planes; /* [N, C, places] */
    plait_value places; /* in a plane; -1 outside it */
    axis_taps axes[PLAIT_MAX_SPATIAL_DIMS];
    uint32_t taps;
} sampling;

static position reflect(aten_lowering *l, position p, plait_value last) {
    double low = aten_flag(l, "align_corners") ? 0 : -0.5;
    plait_value period =
        aten_with_number(l, PLAIT_FN_MUL, aten_with_number(l, PLAIT_FN_SUB, last, 2 * low), 2);
    plait_value offset = aten_with_number(l, PLAIT_FN_SUB, p.at, low);
    plait_value distance = aten_unary(l, PLAIT_FN_ABS, offset);
    plait_value turns = aten_unary(l, PLAIT_FN_TRUNC, aten_div(l, distance, period));
    plait_value out = aten_sub(l, distance, aten_mul(l, turns, period));
    plait_value back = aten_sub(l, period, out);
    plait_value is_flipped = aten_binary(l, PLAIT_FN_XOR, aten_binary(l, PLAIT_FN_LT, back, out),
                                         aten_with_number(l, PLAIT_FN_LT, offset, 0));
    return (position){
        aten_with_number(l, PLAIT_FN_ADD, aten_binary(l, PLAIT_FN_MIN, out, back), low),
        aten_where(l, is_flipped, aten_unary(l, PLAIT_FN_NEG, p.slope), p.slope)};
}

/* Applies the padding mode. A NaN goes to the first element. */
static position bring_inside(aten_lowering *l, position p, plait_value last) {
    if (aten_is_number(l, "padding_mode", ZEROS))
        return p;
    if (aten_is_number(l, "padding_mode", REFLECTION))
        p = reflect(l, p, last);
    plait_value above = aten_binary(l, PLAIT_FN_LT, aten_number(l, last, 0), p.at);
    plait_value moves =
        aten_binary(l, PLAIT_FN_AND, above, aten_binary(l, PLAIT_FN_LT, p.at, last));
    return (position){nn_masked(l, above, aten_binary(l, PLAIT_FN_MIN, p.at, last), 0),
                      nn_masked(l, moves, p.slope, 0)};
}

static plait_value cubic_slope(aten_lowering *l, plait_value distance) {
    double a = cubic_parameter;
    plait_value is_near = aten_with_number(l, PLAIT_FN_LT, distance, 1);
    plait_value slope = nn_masked(l, is_near, aten_number(l, distance, 3 * (a + 2)), 3 * a);
    slope = aten_add(l, aten_mul(l, slope, distance),
                     nn_masked(l, is_near, aten_number(l, distance, -2 * (a + 3)), -10 * a));
    return aten_add(l, aten_mul(l, slope, distance),
                    nn_masked(l, is_near, aten_number(l, distance, 0), 8 * a));
}

/* Fills in the taps along dimension `dim`, and returns the element that each reads, as a float. */
static plait_value find_taps(aten_lowering *l, plait_value coordinate, plait_value last,
                             int32_t dim, axis_taps *taps) {
    double outside = aten_flag(l, "align_corners") ? 0 : 0.5;
    position p = {.slope = aten_with_number(l, PLAIT_FN_MUL, last, 0.5)};
    p.slope = aten_with_number(l, PLAIT_FN_ADD, p.slope, outside);
    p.at = aten_mul(l, aten_with_number(l, PLAIT_FN_ADD, coordinate, 1), p.slope);
    p.at = aten_with_number(l, PLAIT_FN_SUB, p.at, outside);
    bool is_cubic = aten_is_number(l, "interpolation_mode", CUBIC);
    p = is_cubic ? p : bring_inside(l, p, last);
    if (aten_is_number(l, "interpolation_mode", NEAREST)) {
        *taps = (axis_taps){aten_number(l, last, 1), aten_number(l, last, 0)};
        return aten_unary(l, PLAIT_FN_ROUND, p.at);
    }
    plait_value tap = nn_counter(l, aten_const(l, is_cubic ? 4 : 2), dim, l->variant + 3);
    tap = aten_with_number(l, PLAIT_FN_SUB, aten_cast(l, tap, aten_dtype(last)), is_cubic);
    plait_value below = aten_unary(l, PLAIT_FN_FLOOR, p.at), element = aten_add(l, below, tap);
    plait_value distance = aten_unary(l, PLAIT_FN_ABS, aten_sub(l, tap, aten_sub(l, p.at, below)));
    plait_value recedes = aten_where(l, aten_with_number(l, PLAIT_FN_LE, tap, 0), p.slope,
                                     aten_unary(l, PLAIT_FN_NEG, p.slope));
    if (!is_cubic) {
        taps->weights = aten_sub(l, aten_number(l, last, 1), distance);
        taps->slopes = aten_unary(l, PLAIT_FN_NEG, recedes);
        return element;
    }
    taps->weights = nn_cubic(l, distance, cubic_parameter);
    taps->slopes = aten_mul(l, cubic_slope(l, distance), recedes);
    return bring_inside(l, (position){element, p.slope}, last).at;
}

static sampling start_sampling(aten_lowering *l) {
    int32_t rank = l->variant;
    plait_value x = nn_widened(l, "input");
    plait_value grid = nn_merge(l, nn_factor(l, "grid", "input"), 1, rank + 1);
    sampling s = {.planes = nn_merge(l, x, 2, rank + 2), .taps = aten_span(2, rank + 2)};
    s.places = plait_build_integer(l->graph, PLAIT_I64, 0);
    plait_value inside = plait_build_integer(l->graph, PLAIT_BOOL, 1);
    for (int32_t i = 0; i < rank; i++) {
        plait_size extent = nn_extent(l, x, 2 + i);
        plait_value coordinate = nn_select(l, grid, 2, aten_const(l, rank - 1 - i));
        coordinate = nn_move_dim(l, aten_place(l, coordinate, 0, rank + 3), 1, rank + 2);
        plait_value last = aten_size(l, x, plait_size_affine(l->sizes, extent, 1, -1));
        plait_value element = find_taps(l, coordinate, last, 2 + i, &s.axes[i]);
        plait_value exists = nn_between(l, aten_number(l, x, 0), element, last);
        /* In three dimensions PyTorch skips a tap outside, even one whose weight is NaN. */
        if (rank == 3)
            s.axes[i].weights = nn_masked(l, exists, s.axes[i].weights, 0);
        inside = aten_binary(l, PLAIT_FN_AND, inside, exists);
        s.places = aten_add(l, aten_mul(l, s.places, aten_size(l, s.places, extent)),
                            aten_cast(l, nn_masked(l, exists, element, 0), PLAIT_I64));
    }
    s.places = nn_masked(l, inside, s.places, -1);
    return s;
}

/* The weight of each tap, or its derivative along axis number `varied`. */
static plait_value weigh(aten_lowering *l, const sampling *s, int32_t varied) {
    plait_value product = NULL;
    for (int32_t i = l->variant - 1; i >= 0; i--) {
        plait_value factor = i == varied ? s->axes[i].slopes : s->axes[i].weights;
        product = product ? aten_mul(l, product, factor) : factor;
    }
    return product;
}

/* The sum of the taps along dimension `dim` and those after it. Written out, they let the fuser
 * work out a point's places once for all channels. */
static plait_value add_taps(aten_lowering *l, plait_value planes, plait_value places,
                            plait_value weights, int32_t dim) {
    if (dim == l->variant + 2)
        return aten_mul(l, nn_pick_in_rows(l, planes, places), weights);
    plait_value sum = NULL;
    for (int64_t tap = 0, count = nn_extent(l, places, dim)->constant; tap < count; tap++) {
        plait_value weight = nn_part(l, weights, dim, tap, count);
        plait_value term =
            add_taps(l, planes, nn_part(l, places, dim, tap, count), weight, dim + 1);
        sum = tap ? aten_add(l, sum, term) : term;
    }
    return sum;
}

static plait_value grid_sample(aten_lowering *l) {
    sampling s = start_sampling(l);
    plait_shape shape = aten_shape(l, s.places);
    plait_value weights = plait_build_broadcast(l->graph, weigh(l, &s, -1), &shape);
    return aten_as_result(l, add_taps(l, s.planes, s.places, weights, 2), 0);
}

static plait_value grid_gradient(aten_lowering *l, const sampling *s, plait_value gradient) {
    int32_t rank = l->variant;
    plait_value terms = aten_mul(l, nn_pick_in_rows(l, s->planes, s->places), gradient);
    plait_value by_tap = aten_reduce(l, PLAIT_FN_ADD, terms, 2), parts[PLAIT_MAX_SPATIAL_DIMS];
    for (int32_t i = 0; i < rank; i++) {
        plait_value sum =
            aten_reduce(l, PLAIT_FN_ADD, aten_mul(l, by_tap, weigh(l, s, i)), s->taps);
        parts[rank - 1 - i] = nn_transpose(l, nn_merge(l, sum, 1, rank + 2));
    }
    return aten_as_result(l, plait_build_concat(l->graph, parts, rank, 2), 1);
}

static plait_value grid_sample_backward(aten_lowering *l) {
    int32_t rank = l->variant;
    sampling s = start_sampling(l);
    plait_value gradient = nn_merge(l, nn_factor(l, "grad_output", "input"), 2, rank + 2);
    gradient = nn_move_dim(l, aten_place(l, gradient, 0, rank + 3), 2, rank + 2);
    if (aten_wants(l, 1))
        l->results[1] = grid_gradient(l, &s, gradient);
    plait_shape planes = aten_shape(l, s.planes);
    aten_places places = nn_places_in_rows(l, s.planes, s.places);
    plait_value terms = aten_mul(l, gradient, weigh(l, &s, -1));
    return aten_as_result(
        l, aten_places_write(l, &places, PLAIT_FN_ADD, nn_zeros(l, terms, &planes), terms), 0);
}

const aten_op aten_grid_sample_ops[] = {
    {"grid_sampler_2d.default", grid_sample, 2},
    {"grid_sampler_3d.default", grid_sample, 3},
    {"grid_sampler_2d_backward.default", grid_sample_backward, 2},
    {"grid_sampler_3d_backward.default", grid_sample_backward, 3},
    {0},
};
