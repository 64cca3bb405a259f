/* The scalar functions that map, reduce and scan apply. They give what PyTorch's CPU kernels give,
 * NaN and wrap-around included. */
#ifndef PLAIT_GRAPH_FUNCTION_H
#define PLAIT_GRAPH_FUNCTION_H

#include <stdbool.h>
#include <stdint.h>

/* The categories of operand that a function takes, as a bit for each plait_category. */
enum { PLAIT_ON_BOOL = 1, PLAIT_ON_INT = 2, PLAIT_ON_FLOAT = 4 };
enum { PLAIT_ON_BITS = 3, PLAIT_ON_NUMBER = 6, PLAIT_ON_ANY = 7 };

/* X(NAME, name, operands, categories, gives bool, rough cost in additions)
 *
 * `where` takes a bool first. `max` and `min` pass NaN on. `round` goes to even. Integer `div`
 * truncates, and `rem` has the sign of the dividend, as C's fmod; an integer divisor of zero gives
 * zero, so a lowering adds a check. Shifts by a count outside the type give what PyTorch gives.
 * `last` is its second operand. `random` takes an int64 key and counter, and gives 64 random bits.
 * Integer `pow` with a negative exponent truncates. A polynomial takes a point, then a degree.
 * `trigamma` is for positive operands.
 */
#define PLAIT_FUNCTIONS(X)                                                                         \
    X(ADD, add, 2, PLAIT_ON_NUMBER, false, 1)                                                      \
    X(SUB, sub, 2, PLAIT_ON_NUMBER, false, 1)                                                      \
    X(MUL, mul, 2, PLAIT_ON_NUMBER, false, 1)                                                      \
    X(DIV, div, 2, PLAIT_ON_NUMBER, false, 5)                                                      \
    X(REM, rem, 2, PLAIT_ON_NUMBER, false, 30)                                                     \
    X(MAX, max, 2, PLAIT_ON_ANY, false, 1)                                                         \
    X(MIN, min, 2, PLAIT_ON_ANY, false, 1)                                                         \
    X(LAST, last, 2, PLAIT_ON_ANY, false, 0)                                                       \
    X(LOGADDEXP, logaddexp, 2, PLAIT_ON_FLOAT, false, 60)                                          \
    X(NEG, neg, 1, PLAIT_ON_NUMBER, false, 1)                                                      \
    X(ABS, abs, 1, PLAIT_ON_NUMBER, false, 1)                                                      \
    X(EQ, eq, 2, PLAIT_ON_ANY, true, 1)                                                            \
    X(NE, ne, 2, PLAIT_ON_ANY, true, 1)                                                            \
    X(LT, lt, 2, PLAIT_ON_ANY, true, 1)                                                            \
    X(LE, le, 2, PLAIT_ON_ANY, true, 1)                                                            \
    X(WHERE, where, 3, PLAIT_ON_ANY, false, 1)                                                     \
    X(AND, and, 2, PLAIT_ON_BITS, false, 1)                                                        \
    X(OR, or, 2, PLAIT_ON_BITS, false, 1)                                                          \
    X(XOR, xor, 2, PLAIT_ON_BITS, false, 1)                                                        \
    X(NOT, not, 1, PLAIT_ON_BITS, false, 1)                                                        \
    X(SHL, shl, 2, PLAIT_ON_INT, false, 1)                                                         \
    X(SHR, shr, 2, PLAIT_ON_INT, false, 1)                                                         \
    X(GCD, gcd, 2, PLAIT_ON_INT, false, 500)                                                       \
    X(RANDOM, random, 2, PLAIT_ON_INT, false, 70)                                                  \
    X(FLOOR, floor, 1, PLAIT_ON_FLOAT, false, 1)                                                   \
    X(CEIL, ceil, 1, PLAIT_ON_FLOAT, false, 1)                                                     \
    X(TRUNC, trunc, 1, PLAIT_ON_FLOAT, false, 1)                                                   \
    X(ROUND, round, 1, PLAIT_ON_FLOAT, false, 1)                                                   \
    X(SQRT, sqrt, 1, PLAIT_ON_FLOAT, false, 8)                                                     \
    X(EXP, exp, 1, PLAIT_ON_FLOAT, false, 12)                                                      \
    X(TANH, tanh, 1, PLAIT_ON_FLOAT, false, 20)                                                    \
    X(ERF, erf, 1, PLAIT_ON_FLOAT, false, 20)                                                      \
    X(EXPM1, expm1, 1, PLAIT_ON_FLOAT, false, 16)                                                  \
    X(LOG, log, 1, PLAIT_ON_FLOAT, false, 20)                                                      \
    X(LOG1P, log1p, 1, PLAIT_ON_FLOAT, false, 25)                                                  \
    X(SIN, sin, 1, PLAIT_ON_FLOAT, false, 40)                                                      \
    X(COS, cos, 1, PLAIT_ON_FLOAT, false, 40)                                                      \
    X(LOG2, log2, 1, PLAIT_ON_FLOAT, false, 40)                                                    \
    X(LOG10, log10, 1, PLAIT_ON_FLOAT, false, 40)                                                  \
    X(EXP2, exp2, 1, PLAIT_ON_FLOAT, false, 30)                                                    \
    X(TAN, tan, 1, PLAIT_ON_FLOAT, false, 60)                                                      \
    X(ASIN, asin, 1, PLAIT_ON_FLOAT, false, 40)                                                    \
    X(ACOS, acos, 1, PLAIT_ON_FLOAT, false, 40)                                                    \
    X(ATAN, atan, 1, PLAIT_ON_FLOAT, false, 60)                                                    \
    X(ATAN2, atan2, 2, PLAIT_ON_FLOAT, false, 80)                                                  \
    X(HYPOT, hypot, 2, PLAIT_ON_FLOAT, false, 40)                                                  \
    X(COPYSIGN, copysign, 2, PLAIT_ON_FLOAT, false, 2)                                             \
    X(POW, pow, 2, PLAIT_ON_NUMBER, false, 80)                                                     \
    X(LGAMMA, lgamma, 1, PLAIT_ON_FLOAT, false, 300)                                               \
    X(DIGAMMA, digamma, 1, PLAIT_ON_FLOAT, false, 200)                                             \
    X(TRIGAMMA, trigamma, 1, PLAIT_ON_FLOAT, false, 150)                                           \
    X(ZETA, zeta, 2, PLAIT_ON_FLOAT, false, 800)                                                   \
    X(IGAMMA, igamma, 2, PLAIT_ON_FLOAT, false, 4000)                                              \
    X(IGAMMAC, igammac, 2, PLAIT_ON_FLOAT, false, 4000)                                            \
    X(ERFC, erfc, 1, PLAIT_ON_FLOAT, false, 40)                                                    \
    X(ERFCX, erfcx, 1, PLAIT_ON_FLOAT, false, 100)                                                 \
    X(ERFINV, erfinv, 1, PLAIT_ON_FLOAT, false, 60)                                                \
    X(NDTRI, ndtri, 1, PLAIT_ON_FLOAT, false, 800)                                                 \
    X(AIRY_AI, airy_ai, 1, PLAIT_ON_FLOAT, false, 600)                                             \
    X(BESSEL_J0, bessel_j0, 1, PLAIT_ON_FLOAT, false, 400)                                         \
    X(BESSEL_J1, bessel_j1, 1, PLAIT_ON_FLOAT, false, 400)                                         \
    X(BESSEL_Y0, bessel_y0, 1, PLAIT_ON_FLOAT, false, 400)                                         \
    X(BESSEL_Y1, bessel_y1, 1, PLAIT_ON_FLOAT, false, 400)                                         \
    X(BESSEL_I0E, bessel_i0e, 1, PLAIT_ON_FLOAT, false, 400)                                       \
    X(BESSEL_I1E, bessel_i1e, 1, PLAIT_ON_FLOAT, false, 400)                                       \
    X(BESSEL_K0E, bessel_k0e, 1, PLAIT_ON_FLOAT, false, 400)                                       \
    X(BESSEL_K1E, bessel_k1e, 1, PLAIT_ON_FLOAT, false, 400)                                       \
    X(CHEBYSHEV_T, chebyshev_t, 2, PLAIT_ON_FLOAT, false, 500)                                     \
    X(CHEBYSHEV_U, chebyshev_u, 2, PLAIT_ON_FLOAT, false, 500)                                     \
    X(CHEBYSHEV_V, chebyshev_v, 2, PLAIT_ON_FLOAT, false, 500)                                     \
    X(CHEBYSHEV_W, chebyshev_w, 2, PLAIT_ON_FLOAT, false, 500)                                     \
    X(HERMITE_H, hermite_h, 2, PLAIT_ON_FLOAT, false, 500)                                         \
    X(HERMITE_HE, hermite_he, 2, PLAIT_ON_FLOAT, false, 500)                                       \
    X(LAGUERRE, laguerre, 2, PLAIT_ON_FLOAT, false, 500)                                           \
    X(LEGENDRE, legendre, 2, PLAIT_ON_FLOAT, false, 500)

#define PLAIT_FUNCTION_ENUM(NAME, ...) PLAIT_FN_##NAME,
typedef enum plait_function { PLAIT_FUNCTIONS(PLAIT_FUNCTION_ENUM) PLAIT_FN_COUNT } plait_function;
#undef PLAIT_FUNCTION_ENUM

/* This and all after it are in kernels/runtime/special.h. */
#define PLAIT_FIRST_SPECIAL_FUNCTION PLAIT_FN_LGAMMA

typedef struct plait_function_traits {
    const char *name;
    int32_t operands;
    int32_t categories;
    bool gives_bool;
    int32_t cost;
} plait_function_traits;

extern const plait_function_traits plait_functions[PLAIT_FN_COUNT];

#endif
