/* Time that only moves forward. */
#ifndef PLAIT_EXECUTOR_CLOCK_H
#define PLAIT_EXECUTOR_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t plait_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t plait_clock_ms(void) {
    return plait_clock_ns() / 1000000;
}

#endif
