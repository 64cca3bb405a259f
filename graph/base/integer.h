/* Integer arithmetic that C lacks. */
#ifndef PLAIT_GRAPH_INTEGER_H
#define PLAIT_GRAPH_INTEGER_H

#include <stdbool.h>
#include <stdint.h>

static inline int64_t plait_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t plait_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* a / b rounded down. False if that has no int64 value. */
static inline bool plait_floor_div(int64_t a, int64_t b, int64_t *quotient) {
    if (b == 0 || (a == INT64_MIN && b == -1))
        return false;
    *quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
    return true;
}

/* For a value that is not negative and a positive unit. */
static inline int64_t plait_round_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit * unit;
}

#endif
