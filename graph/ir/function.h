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
    X(RANDOM, random, 2, PLAIT_ON_INT, false, 70)                                                  \
    X(FLOOR, floor, 1, PLAIT_ON_FLOAT, false, 1)                                                   \
    X(CEIL, ceil, 1, PLAIT_ON_FLOAT, false, 1)                                                     \
    X(TRUNC, trunc, 1, PLAIT_ON_FLOAT, false, 1)                                                   \
    X(ROUND, round, 1, PLAIT_ON_FLOAT, false, 1)                                                   \
    X(SQRT, sqrt, 1, PLAIT_ON_FLOAT, false, 8)                                                     \
    X(EXP, exp, 1, PLAIT_ON_FLOAT, false, 12)                                                      \
    X(TANH, tanh, 1, PLAIT_ON_FLOAT, false, 20)                                                    \
    X(ERF, erf, 1, PLAIT_ON_FLOAT, false, 20)                                                      \
    X(EXPM1, expm1, 1, PLAIT_ON_FLOAT, false, 40)                                                  \
    X(LOG, log, 1, PLAIT_ON_FLOAT, false, 40)                                                      \
    X(LOG1P, log1p, 1, PLAIT_ON_FLOAT, false, 40)                                                  \
    X(SIN, sin, 1, PLAIT_ON_FLOAT, false, 40)                                                      \
    X(COS, cos, 1, PLAIT_ON_FLOAT, false, 40)                                                      \
    X(POW, pow, 2, PLAIT_ON_FLOAT, false, 80)

#define PLAIT_FUNCTION_ENUM(NAME, ...) PLAIT_FN_##NAME,
typedef enum plait_function { PLAIT_FUNCTIONS(PLAIT_FUNCTION_ENUM) PLAIT_FN_COUNT } plait_function;
#undef PLAIT_FUNCTION_ENUM

typedef struct plait_function_traits {
    const char *name;
    int32_t operands;
    int32_t categories;
    bool gives_bool;
    int32_t cost;
} plait_function_traits;

extern const plait_function_traits plait_functions[PLAIT_FN_COUNT];

#endif
