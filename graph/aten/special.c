/* The error and gamma functions, Bessel functions and orthogonal polynomials. */
#include <math.h>

#include "graph/aten/lowering.h"

/* The schemas call it either. */
static plait_value point(aten_lowering *l) {
    return aten_operand(l, aten_given(l, "x") ? "x" : "self", l->dtype);
}

static plait_value at_point(aten_lowering *l) {
    return aten_unary(l, (plait_function)l->variant, point(l));
}

static plait_value unscaled_bessel_i(aten_lowering *l) {
    plait_value growth = aten_unary(l, PLAIT_FN_EXP, aten_unary(l, PLAIT_FN_ABS, point(l)));
    return aten_binary(l, PLAIT_FN_MUL, at_point(l), growth);
}

static plait_value unscaled_bessel_k(aten_lowering *l) {
    plait_value decay = aten_unary(l, PLAIT_FN_EXP, aten_unary(l, PLAIT_FN_NEG, point(l)));
    return aten_binary(l, PLAIT_FN_MUL, at_point(l), decay);
}

static plait_value spherical_bessel(aten_lowering *l) {
    plait_value x = point(l);
    plait_value ratio = aten_binary(l, PLAIT_FN_DIV, aten_unary(l, PLAIT_FN_SIN, x), x);
    ratio = aten_where(l, aten_with_number(l, PLAIT_FN_EQ, x, 0), aten_number(l, x, 1), ratio);
    return aten_where(l, aten_is_infinite(l, x), aten_number(l, x, 0), ratio);
}

/* Below 1/2 it is reflected, as in PyTorch, which leaves it finite at the negative integers. */
static plait_value trigamma(aten_lowering *l, plait_value x) {
    plait_value is_reflected = aten_with_number(l, PLAIT_FN_LT, x, 0.5);
    plait_value mirrored = aten_binary(l, PLAIT_FN_SUB, aten_number(l, x, 1), x);
    plait_value sum = aten_unary(l, PLAIT_FN_TRIGAMMA, aten_where(l, is_reflected, mirrored, x));
    plait_value sine = aten_unary(l, PLAIT_FN_SIN, aten_with_number(l, PLAIT_FN_MUL, x, M_PI));
    plait_value whole =
        aten_binary(l, PLAIT_FN_DIV, aten_number(l, x, M_PI * M_PI), aten_power(l, sine, 2));
    return aten_where(l, is_reflected, aten_binary(l, PLAIT_FN_SUB, whole, sum), sum);
}

static plait_value polygamma(aten_lowering *l) {
    int64_t n = aten_integer(l, "n");
    if (n < 0)
        return aten_refuse(l, "the order is negative");
    if (n < 2)
        return n == 0 ? aten_unary(l, PLAIT_FN_DIGAMMA, point(l)) : trigamma(l, point(l));
    double order = (double)n + 1;
    plait_value x = point(l), zeta = aten_binary(l, PLAIT_FN_ZETA, aten_number(l, x, order), x);
    return aten_with_number(l, PLAIT_FN_MUL, zeta, n % 2 ? tgamma(order) : -tgamma(order));
}

static plait_value polynomial_at(aten_lowering *l, plait_value x) {
    plait_value degree = aten_cast(l, aten_operand(l, "n", l->dtype), aten_dtype(x));
    return aten_cast(l, aten_binary(l, (plait_function)l->variant, x, degree), l->dtype);
}

static plait_value polynomial(aten_lowering *l) {
    return polynomial_at(l, point(l));
}

/* On 0..1, where the others are on -1..1. */
static plait_value shifted_polynomial(aten_lowering *l) {
    plait_value doubled = aten_with_number(l, PLAIT_FN_MUL, aten_cast(l, point(l), PLAIT_F64), 2);
    return polynomial_at(l, aten_with_number(l, PLAIT_FN_SUB, doubled, 1));
}

#define POLYNOMIAL_ROWS(name, lower, function)                                                     \
    {"special_" name ".default", lower, function}, {"special_" name ".x_scalar", lower, function}, \
    {                                                                                              \
        "special_" name ".n_scalar", lower, function                                               \
    }

const aten_op aten_special_ops[] = {
    {"erf.default", at_point, PLAIT_FN_ERF},
    {"erfc.default", at_point, PLAIT_FN_ERFC},
    {"erfinv.default", at_point, PLAIT_FN_ERFINV},
    {"special_erfcx.default", at_point, PLAIT_FN_ERFCX},
    {"special_ndtri.default", at_point, PLAIT_FN_NDTRI},
    {"lgamma.default", at_point, PLAIT_FN_LGAMMA},
    {"digamma.default", at_point, PLAIT_FN_DIGAMMA},
    {"polygamma.default", polygamma, 0},
    {"igamma.default", aten_map_self, PLAIT_FN_IGAMMA},
    {"igammac.default", aten_map_self, PLAIT_FN_IGAMMAC},
    {"special_zeta.default", aten_map_self, PLAIT_FN_ZETA},
    {"special_zeta.self_scalar", aten_map_self, PLAIT_FN_ZETA},
    {"special_zeta.other_scalar", aten_map_self, PLAIT_FN_ZETA},
    {"special_airy_ai.default", at_point, PLAIT_FN_AIRY_AI},
    {"special_bessel_j0.default", at_point, PLAIT_FN_BESSEL_J0},
    {"special_bessel_j1.default", at_point, PLAIT_FN_BESSEL_J1},
    {"special_bessel_y0.default", at_point, PLAIT_FN_BESSEL_Y0},
    {"special_bessel_y1.default", at_point, PLAIT_FN_BESSEL_Y1},
    {"special_spherical_bessel_j0.default", spherical_bessel, 0},
    {"i0.default", unscaled_bessel_i, PLAIT_FN_BESSEL_I0E},
    {"special_i0e.default", at_point, PLAIT_FN_BESSEL_I0E},
    {"special_i1.default", unscaled_bessel_i, PLAIT_FN_BESSEL_I1E},
    {"special_i1e.default", at_point, PLAIT_FN_BESSEL_I1E},
    {"special_modified_bessel_i0.default", unscaled_bessel_i, PLAIT_FN_BESSEL_I0E},
    {"special_modified_bessel_i1.default", unscaled_bessel_i, PLAIT_FN_BESSEL_I1E},
    {"special_modified_bessel_k0.default", unscaled_bessel_k, PLAIT_FN_BESSEL_K0E},
    {"special_modified_bessel_k1.default", unscaled_bessel_k, PLAIT_FN_BESSEL_K1E},
    {"special_scaled_modified_bessel_k0.default", at_point, PLAIT_FN_BESSEL_K0E},
    {"special_scaled_modified_bessel_k1.default", at_point, PLAIT_FN_BESSEL_K1E},
    POLYNOMIAL_ROWS("chebyshev_polynomial_t", polynomial, PLAIT_FN_CHEBYSHEV_T),
    POLYNOMIAL_ROWS("chebyshev_polynomial_u", polynomial, PLAIT_FN_CHEBYSHEV_U),
    POLYNOMIAL_ROWS("chebyshev_polynomial_v", polynomial, PLAIT_FN_CHEBYSHEV_V),
    POLYNOMIAL_ROWS("chebyshev_polynomial_w", polynomial, PLAIT_FN_CHEBYSHEV_W),
    POLYNOMIAL_ROWS("shifted_chebyshev_polynomial_t", shifted_polynomial, PLAIT_FN_CHEBYSHEV_T),
    POLYNOMIAL_ROWS("shifted_chebyshev_polynomial_u", shifted_polynomial, PLAIT_FN_CHEBYSHEV_U),
    POLYNOMIAL_ROWS("shifted_chebyshev_polynomial_v", shifted_polynomial, PLAIT_FN_CHEBYSHEV_V),
    POLYNOMIAL_ROWS("shifted_chebyshev_polynomial_w", shifted_polynomial, PLAIT_FN_CHEBYSHEV_W),
    POLYNOMIAL_ROWS("hermite_polynomial_h", polynomial, PLAIT_FN_HERMITE_H),
    POLYNOMIAL_ROWS("hermite_polynomial_he", polynomial, PLAIT_FN_HERMITE_HE),
    POLYNOMIAL_ROWS("laguerre_polynomial_l", polynomial, PLAIT_FN_LAGUERRE),
    POLYNOMIAL_ROWS("legendre_polynomial_p", polynomial, PLAIT_FN_LEGENDRE),
    {0},
};
