/* The activation functions that PyTorch does not decompose. */
#include <math.h>

#include "graph/aten/lowering.h"

static plait_value relu(aten_lowering *l) {
    return aten_with_number(l, PLAIT_FN_MAX, aten_self(l), 0);
}

static plait_value hardtanh(aten_lowering *l) {
    return aten_clamp(l, "min_val", "max_val");
}

plait_value aten_sigmoid(aten_lowering *l, plait_value x) {
    plait_value negated = aten_unary(l, PLAIT_FN_NEG, x);
    plait_value odds = aten_unary(l, PLAIT_FN_EXP, negated);
    return aten_reciprocal(l, aten_with_number(l, PLAIT_FN_ADD, odds, 1));
}

static plait_value sigmoid(aten_lowering *l) {
    return aten_sigmoid(l, aten_self(l));
}

static plait_value leaky_relu(aten_lowering *l) {
    plait_value x = aten_self(l);
    plait_value leaked = aten_with_number(l, PLAIT_FN_MUL, x, aten_real(l, "negative_slope"));
    return aten_where(l, aten_with_number(l, PLAIT_FN_LE, x, 0), leaked, x);
}

static plait_value elu(aten_lowering *l) {
    plait_value x = aten_self(l);
    double scale = aten_real(l, "scale");
    plait_value below = aten_with_number(l, PLAIT_FN_MUL, x, aten_real(l, "input_scale"));
    below = aten_unary(l, PLAIT_FN_EXPM1, below);
    below = aten_with_number(l, PLAIT_FN_MUL, below, aten_real(l, "alpha") * scale);
    plait_value above = aten_with_number(l, PLAIT_FN_MUL, x, scale);
    return aten_where(l, aten_with_number(l, PLAIT_FN_LE, x, 0), below, above);
}

/* tanh(sqrt(2 / pi) * (x + 0.044715 x^3)) */
static plait_value approximate_erf(aten_lowering *l, plait_value x) {
    plait_value cube = aten_power(l, x, 3);
    plait_value inner =
        aten_binary(l, PLAIT_FN_ADD, x, aten_with_number(l, PLAIT_FN_MUL, cube, 0.044715));
    return aten_unary(l, PLAIT_FN_TANH, aten_with_number(l, PLAIT_FN_MUL, inner, sqrt(M_2_PI)));
}

plait_value aten_gelu(aten_lowering *l, plait_value x) {
    plait_value curve =
        aten_is_text(l, "approximate", "tanh")
            ? approximate_erf(l, x)
            : aten_unary(l, PLAIT_FN_ERF, aten_with_number(l, PLAIT_FN_MUL, x, M_SQRT1_2));
    plait_value half = aten_with_number(l, PLAIT_FN_MUL, x, 0.5);
    return aten_binary(l, PLAIT_FN_MUL, half, aten_with_number(l, PLAIT_FN_ADD, curve, 1));
}

static plait_value gelu(aten_lowering *l) {
    return aten_gelu(l, aten_self(l));
}

const aten_op aten_activation_ops[] = {
    {"relu.default", relu, 0},
    {"hardtanh.default", hardtanh, 0},
    {"sigmoid.default", sigmoid, 0},
    {"leaky_relu.default", leaky_relu, 0},
    {"elu.default", elu, 0},
    {"gelu.default", gelu, 0},
    {0},
};
