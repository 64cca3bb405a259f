/* The special functions of graph/ir/function.h. Only a kernel that uses one includes this.
 *
 * Most are computed in float64 whatever their type. A lane's result does not depend on the other
 * lanes, though a branch that no lane takes is skipped. */
#ifndef PLAIT_RUNTIME_SPECIAL_H
#define PLAIT_RUNTIME_SPECIAL_H

#include "bessel.h"
#include "gamma.h"
#include "polynomials.h"

SLEEF_UNARY_F64(erfc, erfc, _u15)

/* (1 + 2x) e^(x^2) erfc x is smooth in (x - 2) / (x + 2). */
INLINE vf32 erfc_f32(vf32 signed_x) {
    static const float series[] = {2.16677893e-5F, -0.000373059068F, -0.00125137481F, 0.0012824425F,
                                   0.00863949147F, -0.00804796596F,  -0.0542057217F,  0.164053647F,
                                   -0.166031297F,  -0.0927639169F,   1.27697839F};
    vf32 x = at_most(splat_f32(10.1F), abs_f32(signed_x)), square = x * x;
    vf32 scaled = polynomial((x - 2) / (x + 2), series, 11) / (1 + 2 * x);
    /* The exponential would magnify what the square lost to rounding. */
    vf32 high = (vf32)((vi32)x & -4096), lost = (high * high - square) + (x - high) * (x + high);
    vf32 tail = (scaled - scaled * lost) * exp_f32(-square);
    return where_f32(signed_x < 0, 2 - tail, tail);
}

/* e^(x^2) erfc x for x >= 0. Times x + 4, it is a smooth function of (x - 4) / (x + 4), to which
 * these coefficients are a Chebyshev fit. */
INLINE vf64 scaled_tail(vf64 x) {
    static const double series[] = {
        -7.944018485510838e-11,  1.2056126062974666e-09,  7.222424596989434e-10,
        -1.5265540766876378e-08, -3.182121907694927e-10,  1.2250562055092748e-07,
        -7.434152285505024e-08,  -8.436204025935691e-07,  1.423490191441101e-06,
        4.692357838082307e-06,   -1.8860623869611058e-05, -3.634189815734297e-06,
        0.0001768127558246703,   -0.00045505297648525974, -0.0002809588561761663,
        0.006112055709425008,    -0.02637005334114636,    0.0763815149035804,
        -0.1740109372398951,     0.33085158787832425,     -0.5408538313132359,
        0.7732087022652305,      -0.976548729080882,      1.095995661000491};
    vf64 inverse = 1 / (x + 4), t = 1 - 8 * inverse, sum = {0};
    for (unsigned i = 0; i < sizeof series / sizeof *series; i++)
        sum = sum * t + series[i];
    return sum * inverse;
}

OUTLINED vf64 erfcx_f64(vf64 x) {
    vf64 tail = scaled_tail(abs_f64(x));
    return CHOOSE(below(x, 0), 2 * exp_f64(x * x) - tail, tail);
}

/* The y with erf y = x, for 0 <= x <= 1/2, by Halley's method. */
INLINE vf64 invert_centre(vf64 x) {
    vf64 y = x * (ROOT_PI / 2) * (1 + x * x * (PI / 12));
    for (int step = 0; step < 2; step++) {
        vf64 miss = (erf_f64(y) - x) * exp_f64(y * y) * (ROOT_PI / 2);
        y -= miss / (1 + y * miss);
    }
    return y;
}

/* The y with erfc y = rest, for rest <= 1/2, by Newton's method on the logarithms. It starts from
 * erf^2 y = 1 - exp(-y^2 (4 / pi + a y^2) / (1 + a y^2)), which nearly holds for a = 0.147. */
INLINE vf64 invert_tail(vf64 rest) {
    vf64 goal = log_f64(rest), w = -goal - log_f64(2 - rest), b = 2 / (PI * 0.147) - w / 2;
    vf64 y = sqrt_f64(sqrt_f64(b * b + w / 0.147) - b);
    for (int step = 0; step < 3; step++) {
        vf64 tail = scaled_tail(y);
        y += (log_f64(tail) - y * y - goal) * tail * (ROOT_PI / 2);
    }
    return where_f64(equal(rest, 0), splat_f64(INFINITE), y);
}

/* `rest` is 1 - |x|, which a caller may know more exactly than x. */
OUTLINED vf64 invert_erf(vf64 x, vf64 rest) {
    return copysign_f64(CHOOSE(below(rest, 0.5), invert_tail(rest), invert_centre(abs_f64(x))), x);
}

INLINE vf64 erfinv_f64(vf64 x) {
    return invert_erf(x, 1 - abs_f64(x));
}

/* erfinv(x) / x is smooth in w = -log(1 - x^2), and for a large w in its root. This holds up to w
 * = 16. */
INLINE vf32 erfinv_ratio(vf32 w) {
    static const float centre[] = {
        -8.93192597e-9F, 2.33359672e-8F,  4.68131348e-7F,  -3.46398527e-6F, -4.97241969e-6F,
        0.000218349386F, -0.00125272639F, -0.00417739288F, 0.246640279F,    1.50140936F};
    static const float tail[] = {0.000129241755F, -0.000319926673F, -7.60479017e-5F, 0.00149722251F,
                                 -0.00358781577F, 0.00568267852F,   -0.00763913903F, 0.00944574382F,
                                 1.00167507F,     2.83297679F};
    return where_f32(w < 5, polynomial(w - 2.5F, centre, 10),
                     polynomial(sqrt_f32(w) - 3, tail, 10));
}

INLINE vf32 erfinv_f32(vf32 x) {
    return x * erfinv_ratio(-log_f32((1 - x) * (1 + x)));
}

INLINE vf64 ndtri_f64(vf64 p) {
    return 1.4142135623730951 * invert_erf(2 * p - 1, 2 * min_f64(p, 1 - p));
}

INLINE vf32 ndtri_f32(vf32 p) {
    vf32 w = -log_f32(4 * p * (1 - p)), near = 1.41421356F * (2 * p - 1) * erfinv_ratio(w);
    vb8 is_far = (w > 16) & (p > 0);
    return lane_bits(is_far) ? where_f32(is_far, CONVERT(f32, ndtri_f64(CONVERT(f64, p))), near)
                             : near;
}

UNARY_IN_F64(erfcx)

#endif
