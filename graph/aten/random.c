/* Ops that draw random numbers.
 *
 * Beside the arguments of its schema, each has the `key` of the call and a `stream` of its own. An
 * element's bits depend only on those and on its row-major position, so not on threads or ranks. */
#include <math.h>

#include "graph/aten/lowering.h"

static const double pi = 3.14159265358979323846;

static plait_value int64(aten_lowering *l, int64_t value) {
    return plait_build_integer(l->graph, PLAIT_I64, value);
}

/* 64 bits for each element. `draw` is 0, or 1 for an op's second set. */
static plait_value random_bits(aten_lowering *l, const plait_shape *shape, int32_t draw) {
    plait_value key = aten_tensor(l, "key");
    if (aten_dtype(key) != PLAIT_I64 || aten_shape(l, key).dims != 0)
        return aten_refuse(l, "the key is not one int64");
    uint64_t stream = 2 * (uint64_t)aten_integer(l, "stream") + (uint64_t)draw;
    key = aten_binary(l, PLAIT_FN_RANDOM, key, int64(l, (int64_t)stream));
    plait_value counter = plait_build_iota(l->graph, plait_shape_count(l->sizes, shape));
    return aten_binary(l, PLAIT_FN_RANDOM, key, plait_build_reshape(l->graph, counter, shape));
}

/* `count` bits, from number `first` up. */
static plait_value field(aten_lowering *l, plait_value bits, int32_t first, int32_t count) {
    bits = aten_binary(l, PLAIT_FN_SHR, bits, int64(l, first));
    return aten_binary(l, PLAIT_FN_AND, bits, int64(l, (int64_t)((UINT64_C(1) << count) - 1)));
}

/* The bits of a float's significand. */
static int32_t digits(plait_dtype dtype) {
    return dtype == PLAIT_F64 ? 53 : dtype == PLAIT_F32 ? 24 : dtype == PLAIT_F16 ? 11 : 8;
}

/* Uniform in [0, 1), in the type that `dtype` is computed in. In float32, the two draws are the
 * halves of one set of bits. */
static plait_value unit(aten_lowering *l, const plait_shape *shape, plait_dtype dtype,
                        int32_t draw) {
    if (!plait_dtype_is_float(dtype))
        return aten_refuse(l, "the distribution needs a floating-point type");
    dtype = plait_dtypes[dtype].compute;
    plait_value x =
        dtype == PLAIT_F64
            ? field(l, random_bits(l, shape, draw), 0, digits(dtype))
            : aten_cast(l, field(l, random_bits(l, shape, 0), 32 * draw, digits(dtype)), PLAIT_I32);
    return aten_with_number(l, PLAIT_FN_MUL, aten_cast(l, x, dtype), ldexp(1, -digits(dtype)));
}

/* Uniform in (0, 1). */
static plait_value open_unit(aten_lowering *l, const plait_shape *shape, plait_dtype dtype) {
    plait_value x = unit(l, shape, dtype, 0);
    return aten_with_number(l, PLAIT_FN_MAX, x, ldexp(0.5, -digits(aten_dtype(x))));
}

/* Positive and finite. */
static plait_value unit_exponential(aten_lowering *l, const plait_shape *shape, plait_dtype dtype) {
    return aten_unary(l, PLAIT_FN_NEG, aten_unary(l, PLAIT_FN_LOG, open_unit(l, shape, dtype)));
}

static plait_value affine(aten_lowering *l, plait_value x, double scale, double offset) {
    return aten_with_number(l, PLAIT_FN_ADD, aten_with_number(l, PLAIT_FN_MUL, x, scale), offset);
}

static plait_value at_least(aten_lowering *l, plait_value x, double bound) {
    return aten_binary(l, PLAIT_FN_LE, aten_number(l, x, bound), x);
}

/* The error shows the number of the element that fails. */
static void check(aten_lowering *l, plait_value ok, const char *message) {
    plait_shape shape = aten_shape(l, ok);
    plait_value places = plait_build_iota(l->graph, plait_shape_count(l->sizes, &shape));
    plait_build_check(l->graph, ok, plait_build_reshape(l->graph, places, &shape), message);
}

/* ---- Real numbers ---- */

static plait_value uniform_between(aten_lowering *l, double from, double to) {
    if (!(from <= to && isfinite(l->dtype == PLAIT_F64 ? to - from : (float)(to - from))))
        return aten_refuse(l, "the range is empty or too wide");
    plait_value x = unit(l, &l->shape, l->dtype, 0);
    if (from == 0 && to == 1 && aten_dtype(x) == l->dtype)
        return x;
    x = aten_rounded(l, affine(l, x, to - from, from), l->dtype);
    /* Rounding can reach the end, which is not part of the range. */
    plait_value end = aten_widen(l, plait_build_real(l->graph, l->dtype, to));
    return aten_where(l, aten_binary(l, PLAIT_FN_LT, x, end), x, aten_number(l, x, from));
}

static plait_value uniform(aten_lowering *l) {
    if (!aten_given(l, "to"))
        return uniform_between(l, 0, 1);
    return uniform_between(l, aten_real(l, "from"), aten_real(l, "to"));
}

/* By the method of Box and Muller. */
static plait_value standard_normal(aten_lowering *l) {
    plait_value square =
        aten_with_number(l, PLAIT_FN_MUL, unit_exponential(l, &l->shape, l->dtype), 2);
    plait_value angle = aten_with_number(l, PLAIT_FN_MUL, unit(l, &l->shape, l->dtype, 1), 2 * pi);
    return aten_mul(l, aten_unary(l, PLAIT_FN_SQRT, square), aten_unary(l, PLAIT_FN_COS, angle));
}

static plait_value normal(aten_lowering *l) {
    plait_value deviation = aten_operand(l, "std", l->dtype);
    if (aten_argument(l, "std")->kind == PLAIT_ARGUMENT_TENSOR)
        check(l, at_least(l, deviation, 0), "normal expects all elements of std >= 0.0");
    else if (!(aten_real(l, "std") >= 0))
        return aten_refuse(l, "std is negative");
    plait_value x = aten_mul(l, standard_normal(l), deviation);
    return aten_add(l, x, aten_operand(l, "mean", l->dtype));
}

static plait_value log_normal(aten_lowering *l) {
    if (!(aten_real(l, "std") > 0))
        return aten_refuse(l, "std is not positive");
    return aten_unary(l, PLAIT_FN_EXP, normal(l));
}

static plait_value exponential(aten_lowering *l) {
    double rate = aten_real(l, "lambd");
    if (!(rate > 0))
        return aten_refuse(l, "lambd is not positive");
    return aten_with_number(l, PLAIT_FN_MUL, unit_exponential(l, &l->shape, l->dtype), 1 / rate);
}

static plait_value cauchy(aten_lowering *l) {
    if (!(aten_real(l, "sigma") > 0))
        return aten_refuse(l, "sigma is not positive");
    plait_value angle = aten_with_number(l, PLAIT_FN_MUL, open_unit(l, &l->shape, l->dtype), pi);
    plait_value x =
        aten_div(l, aten_unary(l, PLAIT_FN_COS, angle), aten_unary(l, PLAIT_FN_SIN, angle));
    return affine(l, x, aten_real(l, "sigma"), aten_real(l, "median"));
}

static plait_value rrelu(aten_lowering *l) {
    plait_value x = aten_operand(l, "self", l->dtype);
    double lower = aten_real(l, "lower");
    double upper = aten_real(l, "upper");
    bool training = aten_flag(l, "training");
    plait_value slope =
        training ? uniform_between(l, lower, upper) : aten_number(l, x, (lower + upper) / 2);
    slope = aten_where(l, aten_with_number(l, PLAIT_FN_LE, x, 0), slope, aten_number(l, x, 1));
    l->results[1] = training ? slope : aten_tensor(l, "noise");
    return aten_mul(l, x, slope);
}

/* ---- Trials ---- */

static plait_value trial(aten_lowering *l, double p) {
    if (!(p >= 0 && p <= 1))
        return aten_refuse(l, "the probability is not from 0 to 1");
    plait_value x = field(l, random_bits(l, &l->shape, 0), 0, 62);
    return aten_binary(l, PLAIT_FN_LT, x, int64(l, (int64_t)ldexp(p, 62)));
}

static plait_value bernoulli(aten_lowering *l) {
    if (aten_argument(l, "p")->kind == PLAIT_ARGUMENT_REAL)
        return aten_cast(l, trial(l, aten_real(l, "p")), l->dtype);
    plait_value p = aten_widen(l, aten_tensor(l, aten_given(l, "p") ? "p" : "self"));
    check(l,
          aten_binary(l, PLAIT_FN_AND, at_least(l, p, 0), aten_with_number(l, PLAIT_FN_LE, p, 1)),
          "a probability is not from 0 to 1");
    plait_value x = open_unit(l, &l->shape, aten_dtype(p));
    return aten_cast(l, aten_binary(l, PLAIT_FN_LT, x, p), l->dtype);
}

static plait_value dropout(aten_lowering *l) {
    plait_value x = aten_widen(l, aten_tensor(l, "input"));
    if (aten_given(l, "train") && !aten_flag(l, "train")) {
        plait_value all = plait_build_integer(l->graph, PLAIT_BOOL, 1);
        l->results[1] = plait_build_broadcast(l->graph, all, &l->shape);
        return x;
    }
    if (!plait_dtype_is_float(aten_dtype(x)))
        return aten_refuse(l, "dropout needs a floating-point type");
    double kept = 1 - aten_real(l, "p");
    l->results[1] = trial(l, kept);
    plait_value scale = aten_number(l, x, kept == 0 ? 0 : 1 / kept);
    return aten_mul(l, x, aten_where(l, l->results[1], scale, aten_number(l, x, 0)));
}

static plait_value geometric(aten_lowering *l) {
    double p = aten_real(l, "p");
    if (!(p > 0 && p < 1) || l->dtype == PLAIT_BOOL)
        return aten_refuse(l, "the probability is not between 0 and 1, or the type is bool");
    plait_value x = unit_exponential(l, &l->shape, PLAIT_F64);
    x = aten_unary(l, PLAIT_FN_CEIL, aten_with_number(l, PLAIT_FN_MUL, x, -1 / log1p(-p)));
    return aten_cast(l, x, l->dtype);
}

/* ---- Integers ---- */

/* A type holds every integer from its least to its greatest. */
static int64_t greatest(plait_dtype dtype) {
    const plait_dtype_traits *traits = &plait_dtypes[dtype];
    if (traits->category != PLAIT_CATEGORY_INTEGER)
        return dtype == PLAIT_BOOL ? 1 : INT64_C(1) << digits(dtype);
    return (int64_t)((UINT64_C(1) << (8 * traits->bytes - traits->is_signed)) - 1);
}

static int64_t least(plait_dtype dtype) {
    if (plait_dtype_is_float(dtype))
        return -greatest(dtype);
    return plait_dtypes[dtype].is_signed ? -greatest(dtype) - 1 : 0;
}

/* From `first` to `last`, both included. */
static plait_value integers(aten_lowering *l, plait_size first, plait_size last) {
    if (first->low < least(l->dtype))
        plait_graph_require_at_most(l->graph, aten_const(l, least(l->dtype)), first, "a bound");
    if (last->high > greatest(l->dtype))
        plait_graph_require_at_most(l->graph, last, aten_const(l, greatest(l->dtype)), "a bound");
    plait_value low = plait_build_size(l->graph, first);
    plait_value high = plait_build_size(l->graph, last);
    if (first->high > last->low)
        plait_build_check(l->graph, aten_binary(l, PLAIT_FN_LE, low, high), low,
                          "the range of random integers is empty");
    plait_value count = aten_with_number(l, PLAIT_FN_ADD, aten_sub(l, high, low), 1);
    plait_value x = random_bits(l, &l->shape, 0);
    uint64_t widest = (uint64_t)last->high - (uint64_t)first->low;
    if (widest >= INT64_MAX && plait_size_is_const(first) && plait_size_is_const(last)) {
        /* The range has half of all values or more, so one step brings any other into it. */
        plait_value inside = aten_binary(l, PLAIT_FN_AND, aten_binary(l, PLAIT_FN_LE, low, x),
                                         aten_binary(l, PLAIT_FN_LE, x, high));
        return aten_cast(l, aten_where(l, inside, x, aten_sub(l, x, count)), l->dtype);
    }
    /* A product spares the division, where it leaves a bias below 2^-20. */
    x = widest < 1 << 21 ? field(l, aten_mul(l, field(l, x, 0, 42), count), 42, 21)
                         : aten_binary(l, PLAIT_FN_REM, field(l, x, 0, 63), count);
    return aten_cast(l, aten_add(l, x, low), l->dtype);
}

static plait_value integers_between(aten_lowering *l, const char *start, const char *end) {
    plait_size first =
        aten_given(l, start) ? aten_as_size(l, aten_argument(l, start)) : aten_const(l, 0);
    if (!aten_given(l, end))
        return integers(l, first, aten_const(l, greatest(l->dtype)));
    plait_size limit = aten_as_size(l, aten_argument(l, end));
    if (limit->high <= first->low)
        return aten_refuse(l, "the range is empty");
    return integers(l, first, plait_size_affine(l->sizes, limit, 1, -1));
}

static plait_value randint(aten_lowering *l) {
    return integers_between(l, "low", "high");
}

static plait_value random_from(aten_lowering *l) {
    return integers_between(l, "from", "to");
}

static plait_value randperm(aten_lowering *l) {
    plait_size count = l->shape.at[0];
    if (l->dtype != PLAIT_I64)
        plait_graph_require_at_most(l->graph, count, aten_const(l, greatest(l->dtype) + 1),
                                    "the length of a permutation of this type");
    return aten_cast(l, plait_build_sort(l->graph, random_bits(l, &l->shape, 0), count, false),
                     l->dtype);
}

static plait_value draw_with_replacement(aten_lowering *l, plait_value weights, int32_t last) {
    plait_value sums =
        plait_build_scan(l->graph, PLAIT_FN_ADD, aten_cast(l, weights, PLAIT_F64), last);
    plait_value total = aten_reduce(l, PLAIT_FN_MAX, sums, 1U << last);
    return aten_bisect(l, sums, aten_mul(l, open_unit(l, &l->shape, PLAIT_F64), total), false);
}

static plait_value multinomial(aten_lowering *l) {
    plait_value weights = aten_widen(l, aten_tensor(l, "self"));
    plait_shape shape = aten_shape(l, weights);
    if (shape.dims == 0 || shape.dims != l->shape.dims)
        return aten_refuse(l, "the weights have no dimension of categories");
    int32_t last = shape.dims - 1;
    plait_size count = l->shape.at[last];
    plait_graph_require_at_most(l->graph, aten_const(l, 1), count, "the number of samples");
    check(l,
          aten_binary(l, PLAIT_FN_AND, at_least(l, weights, 0),
                      aten_with_number(l, PLAIT_FN_LT, weights, INFINITY)),
          "probability tensor contains either `inf`, `nan` or element < 0");
    plait_value largest = aten_reduce(l, PLAIT_FN_MAX, weights, 1U << last);
    check(l, aten_binary(l, PLAIT_FN_LT, aten_number(l, largest, 0), largest),
          "invalid multinomial distribution (sum of probabilities <= 0)");
    weights = aten_div(l, weights, largest);
    if (aten_flag(l, "replacement") && !plait_size_is(count, 1))
        return draw_with_replacement(l, weights, last);
    /* Each category waits for a time at the rate of its weight, and the first ones are drawn. */
    plait_value waits = unit_exponential(l, &shape, aten_dtype(weights));
    return plait_build_sort(l->graph, aten_div(l, weights, waits), count, true);
}

const aten_op aten_random_ops[] = {
    {"rand.default", uniform, 0},
    {"rand_like.default", uniform, 0},
    {"uniform.default", uniform, 0},
    {"randn.default", standard_normal, 0},
    {"randn_like.default", standard_normal, 0},
    {"normal.Tensor_Tensor", normal, 0},
    {"normal.Tensor_float", normal, 0},
    {"normal.float_Tensor", normal, 0},
    {"normal.float_float", normal, 0},
    {"normal_functional.default", normal, 0},
    {"log_normal.default", log_normal, 0},
    {"exponential.default", exponential, 0},
    {"cauchy.default", cauchy, 0},
    {"rrelu_with_noise_functional.default", rrelu, 0},
    {"bernoulli.default", bernoulli, 0},
    {"bernoulli.p", bernoulli, 0},
    {"bernoulli.Tensor", bernoulli, 0},
    {"native_dropout.default", dropout, 0},
    {"geometric.default", geometric, 0},
    {"randint.default", randint, 0},
    {"randint.low", randint, 0},
    {"randint_like.default", randint, 0},
    {"randint_like.low_dtype", randint, 0},
    {"random.default", random_from, 0},
    {"random.from", random_from, 0},
    {"random.to", random_from, 0},
    {"randperm.default", randperm, 0},
    {"multinomial.default", multinomial, 0},
    {0},
};
