/* Elementwise arithmetic, comparisons and logic. */
#include <math.h>

#include "graph/aten/lowering.h"

static plait_value self(aten_lowering *l) {
    return aten_operand(l, "self", l->dtype);
}

static plait_value other(aten_lowering *l) {
    return aten_operand(l, "other", l->dtype);
}

static plait_value unary(aten_lowering *l) {
    return aten_unary(l, (plait_function)l->variant, self(l));
}

static plait_value binary(aten_lowering *l) {
    plait_value a = self(l);
    return aten_binary(l, (plait_function)l->variant, a, other(l));
}

static plait_value rounding(aten_lowering *l) {
    return plait_dtype_is_float(l->dtype) ? unary(l) : self(l);
}

static plait_value reciprocal(aten_lowering *l) {
    return aten_reciprocal(l, self(l));
}

static plait_value rsqrt(aten_lowering *l) {
    return aten_reciprocal(l, aten_unary(l, PLAIT_FN_SQRT, self(l)));
}

static plait_value logarithm(aten_lowering *l) {
    return aten_with_number(l, PLAIT_FN_DIV, aten_unary(l, PLAIT_FN_LOG, self(l)), log(l->variant));
}

static plait_value tangent(aten_lowering *l) {
    plait_value sine = aten_unary(l, PLAIT_FN_SIN, self(l));
    return aten_binary(l, PLAIT_FN_DIV, sine, aten_unary(l, PLAIT_FN_COS, self(l)));
}

static plait_value sign(aten_lowering *l) {
    plait_value x = self(l);
    plait_value above = aten_binary(l, PLAIT_FN_LT, aten_number(l, x, 0), x);
    plait_value below = aten_cast(l, aten_with_number(l, PLAIT_FN_LT, x, 0), aten_dtype(x));
    return aten_binary(l, PLAIT_FN_SUB, aten_cast(l, above, aten_dtype(x)), below);
}

static plait_value add(aten_lowering *l) {
    plait_value a = self(l);
    if (!plait_dtype_is_float(l->dtype) && aten_is_number(l, "other", 0))
        return a;
    plait_value b = other(l);
    if (!aten_is_number(l, "alpha", 1))
        b = aten_binary(l, PLAIT_FN_MUL, b, aten_operand(l, "alpha", l->dtype));
    return aten_binary(l, (plait_function)l->variant, a, b);
}

/* The divisor, with a check if it is an integer that may be zero. */
static plait_value divisor(aten_lowering *l) {
    plait_value b = other(l);
    bool is_constant = aten_argument(l, "other")->kind == PLAIT_ARGUMENT_INTEGER;
    if (!plait_dtype_is_float(l->dtype) && (!is_constant || aten_is_number(l, "other", 0))) {
        plait_value ok = aten_with_number(l, PLAIT_FN_NE, b, 0);
        plait_build_check(l->graph, ok, aten_cast(l, b, PLAIT_I64),
                          "ZeroDivisionError: an integer divisor is");
    }
    return b;
}

static plait_value truncated_remainder(aten_lowering *l) {
    plait_value a = self(l);
    return aten_binary(l, PLAIT_FN_REM, a, divisor(l));
}

/* Where rounding the quotient down differs from rounding it toward zero. */
static plait_value rounds_further(aten_lowering *l, plait_value rest) {
    plait_value negative = aten_with_number(l, PLAIT_FN_LT, rest, 0);
    plait_value opposed =
        aten_binary(l, PLAIT_FN_NE, negative, aten_with_number(l, PLAIT_FN_LT, other(l), 0));
    return aten_binary(l, PLAIT_FN_AND, opposed, aten_with_number(l, PLAIT_FN_NE, rest, 0));
}

static plait_value floored_remainder(aten_lowering *l) {
    plait_value rest = truncated_remainder(l);
    plait_value further = rounds_further(l, rest);
    return aten_where(l, further, aten_binary(l, PLAIT_FN_ADD, rest, other(l)), rest);
}

/* Python's algorithm, which PyTorch follows: floor(a / b) is off when a / b rounds up. */
static plait_value floor_divide(aten_lowering *l) {
    plait_value rest = truncated_remainder(l);
    plait_value exact = aten_binary(l, PLAIT_FN_SUB, self(l), rest);
    plait_value quotient = aten_binary(l, PLAIT_FN_DIV, exact, other(l));
    plait_value further = aten_cast(l, rounds_further(l, rest), aten_dtype(rest));
    quotient = aten_binary(l, PLAIT_FN_SUB, quotient, further);
    if (!plait_dtype_is_float(l->dtype))
        return quotient;
    plait_value rounded = aten_unary(l, PLAIT_FN_ROUND, quotient);
    plait_value by_zero = aten_with_number(l, PLAIT_FN_EQ, other(l), 0);
    return aten_where(l, by_zero, aten_binary(l, PLAIT_FN_DIV, self(l), other(l)), rounded);
}

static plait_value divide(aten_lowering *l) {
    if (aten_given(l, "rounding_mode") && plait_dtypes[l->dtype].compute != l->dtype)
        return aten_refuse(l, "rounded division is not implemented for 16-bit floats");
    if (aten_is_text(l, "rounding_mode", "floor"))
        return floor_divide(l);
    plait_value a = self(l);
    plait_value quotient = aten_binary(l, PLAIT_FN_DIV, a, divisor(l));
    if (aten_given(l, "rounding_mode") && plait_dtype_is_float(l->dtype))
        return aten_unary(l, PLAIT_FN_TRUNC, quotient);
    return quotient;
}

enum { LARGEST_MULTIPLIED_POWER = 8 };

static plait_value power(aten_lowering *l) {
    plait_value x = self(l);
    if (aten_is_number(l, "exponent", 0))
        return plait_build_broadcast(l->graph, aten_number(l, x, 1), &l->shape);
    for (int32_t n = 1; n <= LARGEST_MULTIPLIED_POWER; n++) {
        if (!aten_is_number(l, "exponent", n))
            continue;
        plait_value product = x;
        while (--n > 0)
            product = aten_binary(l, PLAIT_FN_MUL, product, x);
        return product;
    }
    if (!plait_dtype_is_float(l->dtype))
        return aten_refuse(l, "integers can only be raised to small constant powers");
    if (aten_is_number(l, "exponent", 0.5))
        return aten_unary(l, PLAIT_FN_SQRT, x);
    if (aten_is_number(l, "exponent", -0.5))
        return rsqrt(l);
    if (aten_is_number(l, "exponent", -1))
        return reciprocal(l);
    return aten_binary(l, PLAIT_FN_POW, x, aten_operand(l, "exponent", l->dtype));
}

static plait_value clamp(aten_lowering *l) {
    plait_value x = self(l);
    if (aten_given(l, "min"))
        x = aten_binary(l, PLAIT_FN_MAX, x, aten_operand(l, "min", l->dtype));
    if (aten_given(l, "max"))
        x = aten_binary(l, PLAIT_FN_MIN, x, aten_operand(l, "max", l->dtype));
    return x;
}

static plait_value where(aten_lowering *l) {
    plait_value condition = aten_operand(l, "condition", PLAIT_BOOL);
    plait_value yes = self(l);
    return aten_where(l, condition, yes, other(l));
}

/* A number is rounded to the common type before it is compared. */
static plait_value compared(aten_lowering *l, const char *name) {
    plait_dtype common = aten_common_dtype(l, "self", "other");
    if (aten_argument(l, name)->kind == PLAIT_ARGUMENT_TENSOR)
        return aten_operand(l, name, common);
    return aten_widen(l, aten_cast(l, aten_operand(l, name, common), common));
}

static plait_value compare(aten_lowering *l) {
    plait_value a = compared(l, "self");
    return aten_binary(l, (plait_function)l->variant, a, compared(l, "other"));
}

static plait_value compare_swapped(aten_lowering *l) {
    plait_value a = compared(l, "self");
    return aten_binary(l, (plait_function)l->variant, compared(l, "other"), a);
}

static plait_value is_nan(aten_lowering *l) {
    return aten_is_nan(l, aten_widen(l, aten_tensor(l, "self")));
}

static plait_value is_inf(aten_lowering *l) {
    plait_value x = aten_widen(l, aten_tensor(l, "self"));
    if (!plait_dtype_is_float(aten_dtype(x)))
        return aten_is_nan(l, x);
    return aten_with_number(l, PLAIT_FN_EQ, aten_unary(l, PLAIT_FN_ABS, x), INFINITY);
}

static plait_value assertion(aten_lowering *l) {
    const plait_argument *message = aten_argument(l, "assert_msg");
    if (message->kind != PLAIT_ARGUMENT_TEXT)
        return aten_refuse(l, "the assertion has no message");
    plait_value ok = aten_operand(l, "self", PLAIT_BOOL);
    plait_build_check(l->graph, ok, aten_cast(l, ok, PLAIT_I64), message->text);
    return NULL;
}

const aten_op aten_pointwise_ops[] = {
    {"add.Tensor", add, PLAIT_FN_ADD},
    {"add.Scalar", add, PLAIT_FN_ADD},
    {"sub.Tensor", add, PLAIT_FN_SUB},
    {"sub.Scalar", add, PLAIT_FN_SUB},
    {"mul.Tensor", binary, PLAIT_FN_MUL},
    {"mul.Scalar", binary, PLAIT_FN_MUL},
    {"div.Tensor", divide, 0},
    {"true_divide.Tensor", divide, 0},
    {"div.Scalar", divide, 0},
    {"div.Tensor_mode", divide, 0},
    {"div.Scalar_mode", divide, 0},
    {"fmod.Tensor", truncated_remainder, 0},
    {"fmod.Scalar", truncated_remainder, 0},
    {"remainder.Tensor", floored_remainder, 0},
    {"remainder.Scalar", floored_remainder, 0},
    {"remainder.Scalar_Tensor", floored_remainder, 0},
    {"pow.Tensor_Scalar", power, 0},
    {"pow.Tensor_Tensor", power, 0},
    {"pow.Scalar", power, 0},
    {"maximum.default", binary, PLAIT_FN_MAX},
    {"minimum.default", binary, PLAIT_FN_MIN},
    {"clamp.default", clamp, 0},
    {"clamp.Tensor", clamp, 0},
    {"where.self", where, 0},
    {"neg.default", unary, PLAIT_FN_NEG},
    {"abs.default", unary, PLAIT_FN_ABS},
    {"sign.default", sign, 0},
    {"floor.default", rounding, PLAIT_FN_FLOOR},
    {"ceil.default", rounding, PLAIT_FN_CEIL},
    {"trunc.default", rounding, PLAIT_FN_TRUNC},
    {"round.default", rounding, PLAIT_FN_ROUND},
    {"reciprocal.default", reciprocal, 0},
    {"sqrt.default", unary, PLAIT_FN_SQRT},
    {"rsqrt.default", rsqrt, 0},
    {"exp.default", unary, PLAIT_FN_EXP},
    {"expm1.default", unary, PLAIT_FN_EXPM1},
    {"log.default", unary, PLAIT_FN_LOG},
    {"log1p.default", unary, PLAIT_FN_LOG1P},
    {"log2.default", logarithm, 2},
    {"log10.default", logarithm, 10},
    {"sin.default", unary, PLAIT_FN_SIN},
    {"cos.default", unary, PLAIT_FN_COS},
    {"tan.default", tangent, 0},
    {"tanh.default", unary, PLAIT_FN_TANH},
    {"erf.default", unary, PLAIT_FN_ERF},
    {"eq.Tensor", compare, PLAIT_FN_EQ},
    {"eq.Scalar", compare, PLAIT_FN_EQ},
    {"ne.Tensor", compare, PLAIT_FN_NE},
    {"ne.Scalar", compare, PLAIT_FN_NE},
    {"lt.Tensor", compare, PLAIT_FN_LT},
    {"lt.Scalar", compare, PLAIT_FN_LT},
    {"le.Tensor", compare, PLAIT_FN_LE},
    {"le.Scalar", compare, PLAIT_FN_LE},
    {"gt.Tensor", compare_swapped, PLAIT_FN_LT},
    {"gt.Scalar", compare_swapped, PLAIT_FN_LT},
    {"ge.Tensor", compare_swapped, PLAIT_FN_LE},
    {"ge.Scalar", compare_swapped, PLAIT_FN_LE},
    {"isnan.default", is_nan, 0},
    {"isinf.default", is_inf, 0},
    {"logical_and.default", binary, PLAIT_FN_AND},
    {"logical_or.default", binary, PLAIT_FN_OR},
    {"logical_xor.default", binary, PLAIT_FN_XOR},
    {"logical_not.default", unary, PLAIT_FN_NOT},
    {"bitwise_and.Tensor", binary, PLAIT_FN_AND},
    {"bitwise_and.Scalar", binary, PLAIT_FN_AND},
    {"bitwise_or.Tensor", binary, PLAIT_FN_OR},
    {"bitwise_or.Scalar", binary, PLAIT_FN_OR},
    {"bitwise_xor.Tensor", binary, PLAIT_FN_XOR},
    {"bitwise_xor.Scalar", binary, PLAIT_FN_XOR},
    {"bitwise_not.default", unary, PLAIT_FN_NOT},
    {"bitwise_left_shift.Tensor", binary, PLAIT_FN_SHL},
    {"bitwise_left_shift.Tensor_Scalar", binary, PLAIT_FN_SHL},
    {"bitwise_right_shift.Tensor", binary, PLAIT_FN_SHR},
    {"bitwise_right_shift.Tensor_Scalar", binary, PLAIT_FN_SHR},
    {"__lshift__.Tensor", binary, PLAIT_FN_SHL},
    {"__lshift__.Scalar", binary, PLAIT_FN_SHL},
    {"__rshift__.Tensor", binary, PLAIT_FN_SHR},
    {"__rshift__.Scalar", binary, PLAIT_FN_SHR},
    {"_assert_async.msg", assertion, 0},
    {0},
};
