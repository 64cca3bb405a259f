/* Ops that fold dimensions. */
#include "graph/aten/lowering.h"

plait_value aten_reduce(aten_lowering *l, plait_function function, plait_value x,
                        uint32_t reduced) {
    reduced &= aten_span(0, aten_shape(l, x).dims);
    if (aten_dtype(x) == PLAIT_BOOL && (function == PLAIT_FN_ADD || function == PLAIT_FN_MUL))
        function = function == PLAIT_FN_ADD ? PLAIT_FN_MAX : PLAIT_FN_MIN;
    return reduced ? plait_build_reduce(l->graph, function, x, reduced) : x;
}

plait_size aten_reduced_count(aten_lowering *l, plait_value x, uint32_t reduced) {
    plait_shape shape = aten_shape(l, x);
    plait_size count = aten_const(l, 1);
    for (int32_t d = 0; d < shape.dims; d++)
        if (reduced >> d & 1)
            count = plait_size_mul(l->sizes, count, shape.at[d]);
    return count;
}

plait_value aten_mean(aten_lowering *l, plait_value x, uint32_t reduced) {
    plait_value sum = aten_reduce(l, PLAIT_FN_ADD, x, reduced);
    return aten_binary(l, PLAIT_FN_DIV, sum, aten_size(l, x, aten_reduced_count(l, x, reduced)));
}

/* No `dim`, or an empty one, means all of them. */
static uint32_t reduced_dims(aten_lowering *l, plait_value x) {
    uint32_t listed = aten_dims(l, "dim", x);
    return listed ? listed : aten_span(0, aten_shape(l, x).dims);
}

static plait_value fold(aten_lowering *l) {
    plait_value x = aten_self(l);
    return aten_as_result(l, aten_reduce(l, (plait_function)l->variant, x, reduced_dims(l, x)), 0);
}

static plait_value mean(aten_lowering *l) {
    plait_value x = aten_self(l);
    return aten_as_result(l, aten_mean(l, x, reduced_dims(l, x)), 0);
}

/* Here an empty list means no dimension. */
static plait_value any(aten_lowering *l) {
    plait_value x = aten_operand(l, "self", PLAIT_BOOL);
    uint32_t reduced = aten_given(l, "dim") ? aten_dims(l, "dim", x) : reduced_dims(l, x);
    return aten_as_result(l, aten_cast(l, aten_reduce(l, PLAIT_FN_MAX, x, reduced), l->dtype), 0);
}

enum { VARIANCE, DEVIATION };

/* In float64, as in PyTorch: a float32 mean is too coarse for a narrow spread, and the squares
 * overflow long before their root does. */
static plait_value variance(aten_lowering *l) {
    plait_value x = aten_cast(l, aten_self(l), PLAIT_F64);
    uint32_t reduced = reduced_dims(l, x);
    plait_value centre = aten_mean(l, x, reduced);
    plait_value offset = aten_binary(l, PLAIT_FN_SUB, x, centre);
    plait_value squares =
        aten_reduce(l, PLAIT_FN_ADD, aten_binary(l, PLAIT_FN_MUL, offset, offset), reduced);
    double correction = aten_given(l, "correction") ? aten_real(l, "correction") : 1;
    plait_value freedom = aten_size(l, x, aten_reduced_count(l, x, reduced));
    freedom = aten_with_number(l, PLAIT_FN_SUB, freedom, correction);
    freedom = aten_with_number(l, PLAIT_FN_MAX, freedom, 0);
    plait_value spread = aten_binary(l, PLAIT_FN_DIV, squares, freedom);
    if (l->variant == DEVIATION)
        spread = aten_unary(l, PLAIT_FN_SQRT, spread);
    l->results[1] = aten_as_result(l, aten_cast(l, centre, l->dtype), 1);
    return aten_as_result(l, aten_cast(l, spread, l->dtype), 0);
}

static plait_value extreme_of(aten_lowering *l, plait_value x, uint32_t reduced) {
    plait_graph_require_at_most(l->graph, aten_const(l, 1), aten_reduced_count(l, x, reduced),
                                "the number of elements to choose from");
    return aten_reduce(l, (plait_function)l->variant, x, reduced);
}

/* The first place that holds the extreme. A NaN is the extreme wherever there is one. */
static plait_value place_of_extreme(aten_lowering *l, plait_value x, int32_t dim) {
    plait_value hit = aten_binary(l, PLAIT_FN_EQ, x, extreme_of(l, x, 1U << dim));
    if (plait_dtype_is_float(aten_dtype(x)))
        hit = aten_binary(l, PLAIT_FN_OR, hit, aten_is_nan(l, x));
    plait_value places = aten_narrow_positions(l, x, dim);
    places = aten_where(l, hit, places, aten_size(l, places, aten_shape(l, x).at[dim]));
    return aten_cast(l, aten_reduce(l, PLAIT_FN_MIN, places, 1U << dim), PLAIT_I64);
}

static plait_value extreme(aten_lowering *l) {
    plait_value x = aten_widen(l, aten_tensor(l, "self"));
    if (aten_wants(l, 1))
        l->results[1] = aten_as_result(l, place_of_extreme(l, x, aten_dim(l, "dim", x)), 1);
    return aten_as_result(l, extreme_of(l, x, reduced_dims(l, x)), 0);
}

static plait_value arg_extreme(aten_lowering *l) {
    plait_value x = aten_widen(l, aten_tensor(l, "self"));
    if (aten_given(l, "dim"))
        return aten_as_result(l, place_of_extreme(l, x, aten_dim(l, "dim", x)), 0);
    plait_shape flat = {1, {aten_reduced_count(l, x, reduced_dims(l, x))}};
    return aten_as_result(l, place_of_extreme(l, plait_build_reshape(l->graph, x, &flat), 0), 0);
}

/* PyTorch keeps a running float32 total in float64. */
static plait_value running_fold(aten_lowering *l) {
    plait_value x = aten_self(l);
    int32_t dim = aten_dim(l, "dim", x);
    if (l->shape.dims == 0)
        return x;
    if (l->dtype == PLAIT_F32)
        x = aten_cast(l, x, PLAIT_F64);
    return aten_cast(l, plait_build_scan(l->graph, (plait_function)l->variant, x, dim), l->dtype);
}

const aten_op aten_reduction_ops[] = {
    {"sum.dim_IntList", fold, PLAIT_FN_ADD},
    {"prod.default", fold, PLAIT_FN_MUL},
    {"prod.dim_int", fold, PLAIT_FN_MUL},
    {"mean.default", mean, 0},
    {"mean.dim", mean, 0},
    {"var.correction", variance, VARIANCE},
    {"var_mean.correction", variance, VARIANCE},
    {"std.correction", variance, DEVIATION},
    {"std_mean.correction", variance, DEVIATION},
    {"any.default", any, 0},
    {"any.dim", any, 0},
    {"any.dims", any, 0},
    {"amax.default", extreme, PLAIT_FN_MAX},
    {"amin.default", extreme, PLAIT_FN_MIN},
    {"max.default", extreme, PLAIT_FN_MAX},
    {"min.default", extreme, PLAIT_FN_MIN},
    {"max.dim", extreme, PLAIT_FN_MAX},
    {"min.dim", extreme, PLAIT_FN_MIN},
    {"argmax.default", arg_extreme, PLAIT_FN_MAX},
    {"argmin.default", arg_extreme, PLAIT_FN_MIN},
    {"cumsum.default", running_fold, PLAIT_FN_ADD},
    {"cumprod.default", running_fold, PLAIT_FN_MUL},
    {0},
};
