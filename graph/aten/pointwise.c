/* Elementwise arithmetic and rounding. */
#include <math.h>

#include "graph/aten/lowering.h"

static plait_value other(aten_lowering *l) {
    return aten_rounded_operand(l, "other", l->dtype);
}

plait_value aten_map_self(aten_lowering *l) {
    plait_function function = (plait_function)l->variant;
    plait_value a = aten_self(l);
    return plait_functions[function].operands == 1 ? aten_unary(l, function, a)
                                                   : aten_binary(l, function, a, other(l));
}

static plait_value rounding(aten_lowering *l) {
    return plait_dtype_is_float(l->dtype) ? aten_map_self(l) : aten_self(l);
}

static plait_value round_to_decimals(aten_lowering *l) {
    double decimals = aten_real(l, "decimals");
    plait_value x = aten_self(l), scale = aten_number(l, x, pow(10, fabs(decimals)));
    x = aten_binary(l, decimals < 0 ? PLAIT_FN_DIV : PLAIT_FN_MUL, x, scale);
    return aten_binary(l, decimals < 0 ? PLAIT_FN_MUL : PLAIT_FN_DIV,
                       aten_unary(l, PLAIT_FN_ROUND, x), scale);
}

static plait_value sign(aten_lowering *l) {
    plait_value x = aten_self(l);
    if (l->dtype == PLAIT_BOOL)
        return x;
    plait_value above = aten_binary(l, PLAIT_FN_LT, aten_number(l, x, 0), x);
    plait_value below = aten_cast(l, aten_with_number(l, PLAIT_FN_LT, x, 0), aten_dtype(x));
    return aten_binary(l, PLAIT_FN_SUB, aten_cast(l, above, aten_dtype(x)), below);
}

static plait_value add(aten_lowering *l) {
    plait_value a = aten_self(l);
    if (!plait_dtype_is_float(l->dtype) && aten_is_number(l, "other", 0))
        return a;
    plait_value b = other(l);
    if (!aten_is_number(l, "alpha", 1))
        b = aten_binary(l, PLAIT_FN_MUL, b,
                        aten_rounded(l, aten_operand(l, "alpha", l->dtype), l->dtype));
    return aten_binary(l, (plait_function)l->variant, a, b);
}

/* PyTorch scales 16-bit floats by a single number wholly in float32, and otherwise rounds the
 * factor and each step. */
static plait_dtype scaling_dtype(aten_lowering *l) {
    const plait_argument *factor = aten_argument(l, "other");
    plait_shape shape =
        aten_shape(l, factor->kind == PLAIT_ARGUMENT_TENSOR ? aten_as_tensor(l, factor) : NULL);
    bool is_single = plait_size_is(plait_shape_count(l->sizes, &shape), 1);
    return is_single ? plait_dtypes[l->dtype].compute : l->dtype;
}

static plait_value multiply(aten_lowering *l) {
    plait_value a = aten_self(l);
    return aten_binary(l, PLAIT_FN_MUL, a, aten_rounded_operand(l, "other", scaling_dtype(l)));
}

/* The divisor, with a check if it is an integer that may be zero. */
static plait_value divisor(aten_lowering *l, plait_dtype dtype) {
    plait_value b = aten_rounded_operand(l, "other", dtype);
    bool is_safe = aten_argument(l, "other")->kind == PLAIT_ARGUMENT_INTEGER &&
                   !aten_is_number(l, "other", 0) && !aten_overflow(l, "other", dtype);
    if (!plait_dtype_is_float(dtype) && !is_safe) {
        plait_value count = plait_build_size(l->graph, plait_shape_count(l->sizes, &l->shape));
        plait_value ok = aten_binary(l, PLAIT_FN_OR, aten_with_number(l, PLAIT_FN_NE, b, 0),
                                     aten_with_number(l, PLAIT_FN_EQ, count, 0));
        plait_build_check(l->graph, ok, aten_cast(l, b, PLAIT_I64),
                          "ZeroDivisionError: an integer divisor is");
    }
    return b;
}

/* Where rounding the quotient down differs from rounding it toward zero. */
static plait_value rounds_further(aten_lowering *l, plait_value rest, plait_value b) {
    plait_value negative = aten_with_number(l, PLAIT_FN_LT, rest, 0);
    plait_value opposed =
        aten_binary(l, PLAIT_FN_NE, negative, aten_with_number(l, PLAIT_FN_LT, b, 0));
    return aten_binary(l, PLAIT_FN_AND, opposed, aten_with_number(l, PLAIT_FN_NE, rest, 0));
}

enum { TRUNCATED, FLOORED };

static plait_value modulo(aten_lowering *l) {
    plait_value a = aten_self(l), b = divisor(l, l->dtype);
    plait_value rest = aten_binary(l, PLAIT_FN_REM, a, b);
    if (l->variant == TRUNCATED)
        return rest;
    plait_value further = rounds_further(l, rest, b);
    return aten_where(l, further, aten_binary(l, PLAIT_FN_ADD, rest, b), rest);
}

/* Python's algorithm, which PyTorch follows: floor(a / b) is off when a / b rounds up. Each step is
 * rounded to `dtype`. */
static plait_value floor_divide(aten_lowering *l, plait_value a, plait_value b, plait_dtype dtype) {
    plait_value rest = aten_binary(l, PLAIT_FN_REM, a, b);
    plait_value exact = aten_rounded(l, aten_binary(l, PLAIT_FN_SUB, a, rest), dtype);
    plait_value quotient = aten_rounded(l, aten_binary(l, PLAIT_FN_DIV, exact, b), dtype);
    plait_value further = aten_cast(l, rounds_further(l, rest, b), aten_dtype(rest));
    quotient = aten_rounded(l, aten_binary(l, PLAIT_FN_SUB, quotient, further), dtype);
    if (!plait_dtype_is_float(dtype))
        return quotient;
    plait_value whole = aten_unary(l, PLAIT_FN_FLOOR, quotient);
    plait_value goes_up = aten_binary(l, PLAIT_FN_LT, aten_number(l, a, 0.5),
                                      aten_binary(l, PLAIT_FN_SUB, quotient, whole));
    whole = aten_binary(l, PLAIT_FN_ADD, whole, aten_cast(l, goes_up, aten_dtype(a)));
    plait_value plain = aten_binary(l, PLAIT_FN_DIV, a, b);
    whole = aten_binary(l, PLAIT_FN_COPYSIGN, whole, plain);
    return aten_where(l, aten_with_number(l, PLAIT_FN_EQ, b, 0), plain, whole);
}

static plait_value divide(aten_lowering *l) {
    plait_dtype dtype = scaling_dtype(l);
    plait_value a = aten_self(l), b = divisor(l, dtype);
    if (aten_is_text(l, "rounding_mode", "floor"))
        return floor_divide(l, a, b, dtype);
    plait_value quotient = aten_binary(l, PLAIT_FN_DIV, a, b);
    if (aten_given(l, "rounding_mode") && plait_dtype_is_float(dtype))
        return aten_unary(l, PLAIT_FN_TRUNC, aten_rounded(l, quotient, dtype));
    return quotient;
}

/* A narrow type wraps only at the end, as in C. The division of 0 by 0 gives the 0 that is wanted.
 */
static plait_value least_common_multiple(aten_lowering *l) {
    plait_dtype promoted = l->dtype == PLAIT_I64 ? PLAIT_I64 : PLAIT_I32;
    plait_value a = aten_cast(l, aten_self(l), promoted), b = aten_cast(l, other(l), promoted);
    plait_value part = aten_binary(l, PLAIT_FN_DIV, a, aten_binary(l, PLAIT_FN_GCD, a, b));
    return aten_cast(l, aten_unary(l, PLAIT_FN_ABS, aten_binary(l, PLAIT_FN_MUL, part, b)),
                     l->dtype);
}

static plait_value extreme_number(aten_lowering *l) {
    plait_value a = aten_self(l), b = other(l), extreme = aten_map_self(l);
    extreme = aten_where(l, aten_is_nan(l, a), b, extreme);
    return aten_where(l, aten_is_nan(l, b), a, extreme);
}

/* A bound on the side `beyond` of all that the type holds has no effect. */
static plait_value bound(aten_lowering *l, plait_value x, const char *name, int32_t beyond) {
    int32_t overflow = aten_overflow(l, name, l->dtype);
    if (!aten_given(l, name) || overflow == beyond)
        return x;
    if (overflow)
        return aten_refuse(l, "a bound is outside the range of its type");
    return aten_binary(l, beyond < 0 ? PLAIT_FN_MAX : PLAIT_FN_MIN, x,
                       aten_operand(l, name, l->dtype));
}

plait_value aten_clamp(aten_lowering *l, const char *low, const char *high) {
    return bound(l, bound(l, aten_self(l), low, -1), high, 1);
}

static plait_value clamp(aten_lowering *l) {
    return aten_clamp(l, "min", "max");
}

static plait_value where(aten_lowering *l) {
    plait_value condition = aten_operand(l, "condition", PLAIT_BOOL);
    plait_value yes = aten_self(l);
    return aten_where(l, condition, yes, other(l));
}

const aten_op aten_pointwise_ops[] = {
    {"add.Tensor", add, PLAIT_FN_ADD},
    {"add.Scalar", add, PLAIT_FN_ADD},
    {"sub.Tensor", add, PLAIT_FN_SUB},
    {"sub.Scalar", add, PLAIT_FN_SUB},
    {"mul.Tensor", multiply, 0},
    {"mul.Scalar", multiply, 0},
    {"div.Tensor", divide, 0},
    {"true_divide.Tensor", divide, 0},
    {"div.Scalar", divide, 0},
    {"div.Tensor_mode", divide, 0},
    {"div.Scalar_mode", divide, 0},
    {"fmod.Tensor", modulo, TRUNCATED},
    {"fmod.Scalar", modulo, TRUNCATED},
    {"remainder.Tensor", modulo, FLOORED},
    {"remainder.Scalar", modulo, FLOORED},
    {"remainder.Scalar_Tensor", modulo, FLOORED},
    {"gcd.default", aten_map_self, PLAIT_FN_GCD},
    {"lcm.default", least_common_multiple, 0},
    {"fmax.default", extreme_number, PLAIT_FN_MAX},
    {"fmin.default", extreme_number, PLAIT_FN_MIN},
    {"maximum.default", aten_map_self, PLAIT_FN_MAX},
    {"minimum.default", aten_map_self, PLAIT_FN_MIN},
    {"clamp.default", clamp, 0},
    {"clamp.Tensor", clamp, 0},
    {"where.self", where, 0},
    {"neg.default", aten_map_self, PLAIT_FN_NEG},
    {"abs.default", aten_map_self, PLAIT_FN_ABS},
    {"sign.default", sign, 0},
    {"floor.default", rounding, PLAIT_FN_FLOOR},
    {"ceil.default", rounding, PLAIT_FN_CEIL},
    {"trunc.default", rounding, PLAIT_FN_TRUNC},
    {"round.default", rounding, PLAIT_FN_ROUND},
    {"round.decimals", round_to_decimals, 0},
    {0},
};
