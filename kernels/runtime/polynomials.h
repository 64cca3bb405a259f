/* Orthogonal polynomials, of a point and a degree. Part of special.h.
 *
 * The degree is rounded toward zero, and one that is negative or no int64 gives zero. Each lane has
 * its own, so they go lane by lane. */
#ifndef PLAIT_RUNTIME_POLYNOMIALS_H
#define PLAIT_RUNTIME_POLYNOMIALS_H

#include "precise.h"

typedef enum family { CHEBYSHEV, HERMITE_H, HERMITE_HE, LAGUERRE, LEGENDRE } family;

/* The member of degree k + 1, from the two before it. */
INLINE double next_member(family kind, double k, double x, double current, double previous) {
    switch (kind) {
    case CHEBYSHEV:
        return 2 * x * current - previous;
    case HERMITE_H:
        return 2 * x * current - 2 * k * previous;
    case HERMITE_HE:
        return x * current - k * previous;
    case LAGUERRE:
        return ((2 * k + 1 - x) * current - k * previous) / (k + 1);
    default:
        return ((2 * k + 1) * x * current - k * previous) / (k + 1);
    }
}

/* `first` is the member of degree 1. An overflow soon turns to NaN, which ends the loop. */
INLINE double recur(family kind, double x, double degree, double first) {
    if (!(degree > -1 && degree < 0x1p63))
        return 0;
    double previous = 1, current = first;
    for (i64 k = 1; k < (i64)degree && current == current; k++) {
        double next = next_member(kind, (double)k, x, current, previous);
        previous = current;
        current = next;
    }
    return degree < 1 ? 1 : current;
}

/* The four kinds differ only in `first`. At x = cos t each is a cos(nt) + b sin(nt). */
OUTLINED double chebyshev(double x, double degree, double first) {
    if (!(degree > 32 && degree < 0x1p63 && __builtin_fabs(x) <= 1))
        return recur(CHEBYSHEV, x, degree, first);
    /* Mirrored to x >= 0, where t is small only near 1 and is exact there. */
    double n = __builtin_trunc(degree), sign = x < 0 && (i64)n % 2 ? -1 : 1;
    double t = __builtin_acos(__builtin_fabs(x)), slope = x < 0 ? x - first : first - x;
    double wave = t == 0 ? n : __builtin_sin(n * t) / __builtin_sin(t);
    return sign * (__builtin_cos(n * t) + slope * wave);
}

#define POLYNOMIAL(name, result)                                                                   \
    BY_LANE(name, f64, result)                                                                     \
    BINARY_IN_F64(name)

POLYNOMIAL(chebyshev_t, chebyshev(x, y, x))
POLYNOMIAL(chebyshev_u, chebyshev(x, y, 2 * x))
POLYNOMIAL(chebyshev_v, chebyshev(x, y, 2 * x - 1))
POLYNOMIAL(chebyshev_w, chebyshev(x, y, 2 * x + 1))
POLYNOMIAL(hermite_h, recur(HERMITE_H, x, y, 2 * x))
POLYNOMIAL(hermite_he, recur(HERMITE_HE, x, y, x))
POLYNOMIAL(laguerre, recur(LAGUERRE, x, y, 1 - x))
POLYNOMIAL(legendre, recur(LEGENDRE, x, y, x))

#endif
