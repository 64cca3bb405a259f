/* Bessel functions of orders 0 and 1, and Airy's. Part of special.h.
 *
 * Each is its power series near zero, and Hankel's expansion far from it. Where the two meet, the
 * functions that oscillate are right to 1e-10 of their amplitude. */
#ifndef PLAIT_RUNTIME_BESSEL_H
#define PLAIT_RUNTIME_BESSEL_H

#include "precise.h"

enum { SERIES_TERMS = 34, HANKEL_TERMS = 24 };

/* The sum of t(k) = q^k order! / (k! (k + order)!), where q is x^2 / 4 or its negative. */
OUTLINED vf64 bessel_series(double order, vf64 q) {
    vf64 sum = splat_f64(1);
    for (int k = SERIES_TERMS; k > 0; k--)
        sum = 1 + sum * (q * (1 / (k * (k + order))));
    return sum;
}

/* The sum of t(k) (log(x / 2) - (psi(k + 1) + psi(k + order + 1)) / 2), for the second kind. */
OUTLINED vf64 logarithmic_series(int order, vf64 q, vf64 x) {
    vf64 logarithm = log_f64(x / 2), term = splat_f64(1), plain = {0}, weighted = {0};
    double psi = order / 2.0 - 0.5772156649015329;
    for (int k = 1; k <= SERIES_TERMS; k++) {
        plain += term;
        weighted += term * psi;
        term *= q * (1.0 / (k * (k + order)));
        psi += 0.5 / k + 0.5 / (k + order);
    }
    return logarithm * plain - weighted;
}

/* The ratio of coefficient k of Hankel's expansion to the one before. */
INLINE double hankel_ratio(double order, int k) {
    return (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k);
}

/* sqrt(2 / (pi x)) (P cos(x - lag) - Q sin(x - lag)), where P + iQ is the expansion in i / x. */
OUTLINED vf64 hankel_wave(double order, vf64 x, double lag) {
    vf64 inverse = 1 / x, p = splat_f64(1), q = {0};
    for (int k = HANKEL_TERMS; k > 0; k--) {
        vf64 factor = inverse * hankel_ratio(order, k), turned = p * factor;
        p = 1 - q * factor;
        q = turned;
    }
    return sqrt_f64(inverse * (2 / PI)) * (p * cos_f64(x - lag) - q * sin_f64(x - lag));
}

/* e^-x I(x), for a large x. */
INLINE vf64 hankel_growth(int order, vf64 x) {
    vf64 inverse = 1 / x, sum = splat_f64(1);
    for (int k = HANKEL_TERMS; k > 0; k--)
        sum = 1 - sum * (inverse * hankel_ratio(order, k));
    return sum * sqrt_f64(inverse * (0.5 / PI));
}

/* e^x K(x), for x >= 3. The expansion diverges too soon here, so this runs backward through the
 * recurrence of the confluent function U(order + k + 1/2, 2 order + 1, 2x), as Temme does. */
OUTLINED vf64 scaled_decay(double order, vf64 x) {
    vf64 inverse = 0.5 / x, later = {0}, current = splat_f64(1), sum = current;
    for (int k = 48; k > 0; k--) {
        vf64 earlier = (1 + 2.0 * k * inverse) * current -
                       ((k + 0.5) * (k + 0.5) - order * order) * inverse * inverse * later;
        sum = earlier + ((k - 0.5) * (k - 0.5) - order * order) / k * inverse * sum;
        later = current;
        current = earlier;
    }
    return sqrt_f64(PI * inverse) * current / sum;
}

/* The factor that the series of order 1 have and those of order 0 lack. */
INLINE vf64 leading(int order, vf64 x) {
    return order ? x / 2 : splat_f64(1);
}

INLINE vf64 with_parity(int order, vf64 x, vf64 of_magnitude) {
    return order ? of_magnitude * copysign_f64(splat_f64(1), x) : of_magnitude;
}

INLINE vf64 bessel_j(int order, vf64 signed_x) {
    vf64 x = abs_f64(signed_x);
    return with_parity(order, signed_x,
                       CHOOSE(below(x, 13), leading(order, x) * bessel_series(order, -x * x / 4),
                              hankel_wave(order, x, PI * (2 * order + 1) / 4)));
}

INLINE vf64 scaled_bessel_i(int order, vf64 signed_x) {
    vf64 x = abs_f64(signed_x);
    return with_parity(order, signed_x,
                       CHOOSE(below(x, 20),
                              leading(order, x) * bessel_series(order, x * x / 4) * exp_f64(-x),
                              hankel_growth(order, x)));
}

/* The second kind near zero: pi Y(x) / 2 if `sign` is -1, and K1(x) or -K0(x) if it is 1. */
INLINE vf64 singular_series(int order, double sign, vf64 x) {
    vf64 sum = logarithmic_series(order, sign * x * x / 4, x);
    return order ? sign / abs_f64(x) + where_f64(equal(x, 0), x, sum * x / 2) : sum;
}

INLINE vf64 bessel_y(int order, vf64 x) {
    return CHOOSE(below(x, 13), singular_series(order, -1, x) * (2 / PI),
                  hankel_wave(order, x, PI * (2 * order + 3) / 4));
}

INLINE vf64 scaled_bessel_k(int order, vf64 x) {
    return CHOOSE(below(x, 3), singular_series(order, 1, x) * exp_f64(x) * (order ? 1.0 : -1.0),
                  scaled_decay(order, x));
}

/* Ai is made of Bessel functions of orders 1/3 and -1/3, at 2/3 |x|^(3/2). */
OUTLINED vf64 airy_ai_f64(vf64 x) {
    vf64 root = sqrt_f64(abs_f64(x) / 3), phase = 1.1547005383792515 * abs_f64(x) * root;
    vf64 q = x * x * x / 9;
    return CHOOSE(below(x, -7), root * hankel_wave(1.0 / 3, phase, PI / 4),
                  CHOOSE(below(x, 2.75),
                         0.3550280538878172 * bessel_series(-1.0 / 3, q) -
                             0.2588194037928068 * bessel_series(1.0 / 3, q) * x,
                         root / PI * exp_f64(-phase) * scaled_decay(1.0 / 3, phase)));
}
UNARY_IN_F64(airy_ai)

#define OF_ORDER(name, function, order)                                                            \
    OUTLINED vf64 name##_f64(vf64 x) {                                                             \
        return function(order, x);                                                                 \
    }                                                                                              \
    UNARY_IN_F64(name)

OF_ORDER(bessel_j0, bessel_j, 0)
OF_ORDER(bessel_j1, bessel_j, 1)
OF_ORDER(bessel_y0, bessel_y, 0)
OF_ORDER(bessel_y1, bessel_y, 1)
OF_ORDER(bessel_i0e, scaled_bessel_i, 0)
OF_ORDER(bessel_i1e, scaled_bessel_i, 1)
OF_ORDER(bessel_k0e, scaled_bessel_k, 0)
OF_ORDER(bessel_k1e, scaled_bessel_k, 1)

#endif
