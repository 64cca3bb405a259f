/* The gamma function's family, and Hurwitz's zeta function. Part of special.h. */
#ifndef PLAIT_RUNTIME_GAMMA_H
#define PLAIT_RUNTIME_GAMMA_H

#include "precise.h"

SLEEF_UNARY(lgamma, lgamma, _u10)

/* A sum is taken term by term for SHIFT terms, which makes its Euler-Maclaurin tail exact to
 * float64 with these Bernoulli numbers: B2, B4 and so on. */
enum { SHIFT = 10, BERNOULLI_COUNT = 8 };
static const double bernoulli[BERNOULLI_COUNT] __attribute__((unused)) = {
    1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510};

/* psi(x) = psi(1 - x) - pi cot(pi x), whose second term this is. */
INLINE vf64 digamma_reflection(vf64 x) {
    vf64 term = PI / tan_f64(PI * (x - round_f64(x)));
    return where_f64(is_whole(x), splat_f64(NOT_A_NUMBER), term);
}

OUTLINED vf64 digamma_f64(vf64 x) {
    vf64 y = where_f64(below(x, 0), 1 - x, x), skipped = {0}, tail = {0};
    for (int i = 0; i < SHIFT; i++, y += 1)
        skipped += 1 / y;
    vf64 inverse = 1 / y;
    for (int k = BERNOULLI_COUNT; k > 0; k--)
        tail = (tail + bernoulli[k - 1] / (2 * k)) * inverse * inverse;
    return log_f64(y) - inverse / 2 - tail - skipped -
           CHOOSE(below(x, 0), digamma_reflection(x), (vf64){0});
}

/* For x > 0. */
OUTLINED vf64 trigamma_f64(vf64 x) {
    vf64 skipped = {0}, tail = {0};
    for (int i = 0; i < SHIFT; i++, x += 1)
        skipped += 1 / (x * x);
    vf64 inverse = 1 / x;
    for (int k = BERNOULLI_COUNT; k > 0; k--)
        tail = (tail + bernoulli[k - 1]) * inverse * inverse;
    return skipped + inverse * (1 + inverse / 2 + tail);
}

/* x^-s for a whole s below 16. */
INLINE vf64 inverse_power(vf64 x, vf64 s) {
    vf64 power = splat_f64(1), factor = 1 / x;
    for (int bit = 1; bit < 16; bit *= 2, factor *= factor)
        power = where_f64((CONVERT(i32, s) & bit) != 0, power * factor, power);
    return power;
}

/* The sum of (q + k)^-s over k = 0, 1, ... */
OUTLINED vf64 zeta_f64(vf64 s, vf64 q) {
    vb8 diverges = below(s, 1), is_small = is_whole(s) & below(s, 16);
    vb8 is_pole = equal(s, 1) | (~diverges & is_whole(q) & le_f64(q, (vf64){0}));
    s = min_f64(s, splat_f64(1e300));
    vf64 x = where_f64(is_pole | diverges, splat_f64(1), q), sum = {0}, power;
    for (i64 i = 0;; i++) {
        power = CHOOSE(is_small, inverse_power(x, s), pow_f64(x, -s));
        vb8 goes = splat_b8(i < SHIFT) | below(x, SHIFT);
        if (!lane_bits(goes))
            break;
        sum = where_f64(goes, sum + power, sum);
        x = where_f64(goes, x + 1, x);
    }
    sum += power * x / (s - 1) + power / 2;
    vf64 inverse = 1 / x, term = power * s * inverse / 2;
    for (int k = 1; k <= BERNOULLI_COUNT; k++) {
        sum += bernoulli[k - 1] * term;
        term = term * ((s + (2.0 * k - 1)) * inverse) * ((s + 2.0 * k) * inverse) *
               (1.0 / ((2 * k + 1) * (2 * k + 2)));
    }
    sum = where_f64(diverges, splat_f64(NOT_A_NUMBER), sum);
    return where_f64(is_pole, splat_f64(INFINITE), sum);
}

/* The incomplete gamma functions take as many steps as their operands need, so lane by lane.
 * `lower` is the integral from 0 to x, and `upper` that from x on, each over gamma(a). */
typedef struct gamma_parts {
    double lower, upper;
} gamma_parts;

double lgamma_r(double x, int *sign); /* lgamma itself writes a global */

/* Temme's uniform expansion, to its first term. */
INLINE gamma_parts split_large_gamma(double a, double x) {
    double excess = (x - a) / a, half_square = excess - __builtin_log1p(excess);
    double eta = __builtin_copysign(__builtin_sqrt(2 * half_square), excess);
    double first = __builtin_fabs(excess) < 1e-3 ? eta / 12 - 1.0 / 3 : 1 / excess - 1 / eta;
    double rest = first * __builtin_exp(-a * half_square) / __builtin_sqrt(2 * PI * a);
    double z = eta * __builtin_sqrt(a / 2);
    return (gamma_parts){__builtin_erfc(-z) / 2 - rest, __builtin_erfc(z) / 2 + rest};
}

/* Below x = a + 1 the power series, and above it Legendre's continued fraction. */
INLINE gamma_parts split_small_gamma(double a, double x) {
    double scale = __builtin_exp(a * __builtin_log(x) - x - lgamma_r(a, &(int){0}));
    if (x < a + 1) {
        double term = 1 / a, sum = term;
        for (int k = 1; term > sum * 0x1p-53; k++)
            sum += term *= x / (a + k);
        return (gamma_parts){scale * sum, 1 - scale * sum};
    }
    /* As the sum of the differences between its convergents. */
    double ratio = 1 / (x + 1 - a), term = ratio, sum = term;
    for (int k = 1; __builtin_fabs(term) > sum * 0x1p-53; k++) {
        double carried = k * (k - a) * ratio;
        ratio = 1 / (x + 1 - a + 2 * k - carried);
        sum += term *= carried * ratio;
    }
    return (gamma_parts){1 - scale * sum, scale * sum};
}

OUTLINED gamma_parts split_gamma(double a, double x) {
    if (a < 0 || x < 0 || (a == 0 && !(x > 0)) || (a == INFINITE && x == INFINITE))
        return (gamma_parts){NOT_A_NUMBER, NOT_A_NUMBER};
    if (a == 0 || x == INFINITE)
        return (gamma_parts){1, 0};
    if (x == 0 || a == INFINITE)
        return (gamma_parts){0, 1};
    return a > 1e5 ? split_large_gamma(a, x) : split_small_gamma(a, x);
}

BY_LANE(igamma, f64, split_gamma(x, y).lower)
BY_LANE(igammac, f64, split_gamma(x, y).upper)

UNARY_IN_F64(digamma)
UNARY_IN_F64(trigamma)
BINARY_IN_F64(zeta)
BINARY_IN_F64(igamma)
BINARY_IN_F64(igammac)

#endif
