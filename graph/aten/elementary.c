/* Powers, logarithms, and trigonometric and hyperbolic functions. */
#include <math.h>

#include "graph/aten/lowering.h"

static plait_value reciprocal(aten_lowering *l) {
    return aten_reciprocal(l, aten_self(l));
}

static plait_value square(aten_lowering *l) {
    return aten_power(l, aten_self(l), 2);
}

static plait_value rsqrt(aten_lowering *l) {
    return aten_reciprocal(l, aten_unary(l, PLAIT_FN_SQRT, aten_self(l)));
}

plait_value aten_power(aten_lowering *l, plait_value x, double exponent) {
    enum { LARGEST_MULTIPLIED = 8 };
    if (exponent == 0.5)
        return aten_unary(l, PLAIT_FN_SQRT, x);
    if (exponent == -0.5 || exponent == -1 || exponent == -2)
        return aten_reciprocal(l, aten_power(l, x, -exponent));
    if (!(exponent >= 1 && exponent <= LARGEST_MULTIPLIED) || exponent != floor(exponent))
        return aten_with_number(l, PLAIT_FN_POW, x, exponent);
    plait_value product = x;
    for (int32_t n = 1; n < exponent; n++)
        product = aten_binary(l, PLAIT_FN_MUL, product, x);
    return product;
}

static plait_value power(aten_lowering *l) {
    plait_value base = aten_self(l);
    return aten_binary(l, PLAIT_FN_POW, base, aten_rounded_operand(l, "exponent", l->dtype));
}

static plait_value power_of_number(aten_lowering *l) {
    plait_value x = aten_self(l);
    plait_argument_kind kind = aten_argument(l, "exponent")->kind;
    if (kind == PLAIT_ARGUMENT_SIZE || kind == PLAIT_ARGUMENT_TENSOR)
        return power(l);
    double exponent = aten_real(l, "exponent");
    if (exponent == 0)
        return plait_build_broadcast(l->graph, aten_number(l, x, 1), &l->shape);
    if (!plait_dtype_is_float(l->dtype) && exponent < 0)
        return aten_refuse(l, "an integer cannot be raised to a negative power");
    /* Only such an exponent is the same once it is rounded to any type. */
    bool is_short = fabs(exponent) < 64 && 2 * exponent == floor(2 * exponent);
    if (is_short)
        return aten_power(l, x, exponent);
    plait_value given = aten_operand(l, "exponent", l->dtype);
    return aten_binary(l, PLAIT_FN_POW, x, aten_rounded(l, given, l->dtype));
}

static plait_value magnitude(aten_lowering *l) {
    return aten_unary(l, PLAIT_FN_ABS, aten_self(l));
}

static plait_value made_odd(aten_lowering *l, plait_value of_magnitude) {
    return aten_binary(l, PLAIT_FN_COPYSIGN, of_magnitude, aten_self(l));
}

/* e^x overflows just before sinh and cosh do. So a large x, where e^-x no longer counts, is taken
 * less 1, and the result times e. */
static plait_value sinh_or_cosh(aten_lowering *l) {
    plait_value x = magnitude(l);
    plait_value is_small = aten_with_number(l, PLAIT_FN_LT, x, 80);
    x = aten_where(l, is_small, x, aten_with_number(l, PLAIT_FN_SUB, x, 1));
    plait_value grown = aten_unary(l, (plait_function)l->variant, x);
    plait_value inverse = aten_reciprocal(
        l, l->variant == PLAIT_FN_EXP ? grown : aten_with_number(l, PLAIT_FN_ADD, grown, 1));
    /* With g = e^x - 1, e^x - e^-x is g + g / (g + 1), in which nothing cancels. */
    plait_value rest =
        l->variant == PLAIT_FN_EXP ? inverse : aten_binary(l, PLAIT_FN_MUL, grown, inverse);
    plait_value half =
        aten_with_number(l, PLAIT_FN_MUL, aten_binary(l, PLAIT_FN_ADD, grown, rest), 0.5);
    half = aten_where(l, is_small, half, aten_with_number(l, PLAIT_FN_MUL, grown, M_E / 2));
    return l->variant == PLAIT_FN_EXP ? half : made_odd(l, half);
}

/* log(1 + x + extra), where `extra` nears x as that grows, and may have overflowed by then. */
static plait_value log_of_doubled(aten_lowering *l, plait_value x, plait_value extra) {
    plait_value is_large = aten_binary(l, PLAIT_FN_LT, aten_number(l, x, 0x1p60), x);
    plait_value sum = aten_where(l, is_large, x, aten_binary(l, PLAIT_FN_ADD, x, extra));
    plait_value logarithm = aten_unary(l, PLAIT_FN_LOG1P, sum);
    return aten_where(l, is_large, aten_with_number(l, PLAIT_FN_ADD, logarithm, M_LN2), logarithm);
}

static plait_value inverse_sinh(aten_lowering *l) {
    plait_value x = magnitude(l), squared = aten_power(l, x, 2);
    plait_value root = aten_unary(l, PLAIT_FN_SQRT, aten_with_number(l, PLAIT_FN_ADD, squared, 1));
    plait_value extra =
        aten_binary(l, PLAIT_FN_DIV, squared, aten_with_number(l, PLAIT_FN_ADD, root, 1));
    return made_odd(l, log_of_doubled(l, x, extra));
}

static plait_value inverse_cosh(aten_lowering *l) {
    plait_value less = aten_with_number(l, PLAIT_FN_SUB, aten_self(l), 1);
    plait_value more = aten_with_number(l, PLAIT_FN_ADD, aten_self(l), 1);
    return log_of_doubled(
        l, less, aten_binary(l, PLAIT_FN_MUL, aten_power(l, less, 0.5), aten_power(l, more, 0.5)));
}

static plait_value inverse_tanh(aten_lowering *l) {
    plait_value x = magnitude(l);
    plait_value rest = aten_binary(l, PLAIT_FN_SUB, aten_number(l, x, 1), x);
    plait_value odds = aten_binary(l, PLAIT_FN_DIV, aten_binary(l, PLAIT_FN_ADD, x, x), rest);
    return made_odd(l, aten_with_number(l, PLAIT_FN_MUL, aten_unary(l, PLAIT_FN_LOG1P, odds), 0.5));
}

const aten_op aten_elementary_ops[] = {
    {"reciprocal.default", reciprocal, 0},
    {"sqrt.default", aten_map_self, PLAIT_FN_SQRT},
    {"square.default", square, 0},
    {"rsqrt.default", rsqrt, 0},
    {"hypot.default", aten_map_self, PLAIT_FN_HYPOT},
    {"pow.Tensor_Scalar", power_of_number, 0},
    {"pow.Tensor_Tensor", power, 0},
    {"pow.Scalar", power, 0},
    {"exp.default", aten_map_self, PLAIT_FN_EXP},
    {"exp2.default", aten_map_self, PLAIT_FN_EXP2},
    {"expm1.default", aten_map_self, PLAIT_FN_EXPM1},
    {"log.default", aten_map_self, PLAIT_FN_LOG},
    {"log1p.default", aten_map_self, PLAIT_FN_LOG1P},
    {"log2.default", aten_map_self, PLAIT_FN_LOG2},
    {"log10.default", aten_map_self, PLAIT_FN_LOG10},
    {"sin.default", aten_map_self, PLAIT_FN_SIN},
    {"cos.default", aten_map_self, PLAIT_FN_COS},
    {"tan.default", aten_map_self, PLAIT_FN_TAN},
    {"asin.default", aten_map_self, PLAIT_FN_ASIN},
    {"acos.default", aten_map_self, PLAIT_FN_ACOS},
    {"atan.default", aten_map_self, PLAIT_FN_ATAN},
    {"atan2.default", aten_map_self, PLAIT_FN_ATAN2},
    {"sinh.default", sinh_or_cosh, PLAIT_FN_EXPM1},
    {"cosh.default", sinh_or_cosh, PLAIT_FN_EXP},
    {"tanh.default", aten_map_self, PLAIT_FN_TANH},
    {"asinh.default", inverse_sinh, 0},
    {"acosh.default", inverse_cosh, 0},
    {"atanh.default", inverse_tanh, 0},
    {0},
};
