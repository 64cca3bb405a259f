/* Repeated measurements of one thing. */
#ifndef PLAIT_LAUNCH_RATES_SAMPLES_H
#define PLAIT_LAUNCH_RATES_SAMPLES_H

#include "graph/base/arena.h"

/* It starts as all zeros. */
typedef struct plait_samples {
    double *values;
    int32_t count;
} plait_samples;

void plait_samples_add(plait_arena *arena, plait_samples *samples, double value);

/* The sample nearest to this share of the way from the least to the greatest; of two, the greater.
 * There is at least one. It sorts them. */
double plait_samples_quantile(const plait_samples *samples, double share);

#endif
