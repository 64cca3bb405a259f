#include "launch/rates/samples.h"

#include <math.h>
#include <stdlib.h>

void plait_samples_add(plait_arena *arena, plait_samples *samples, double value) {
    PLAIT_PUSH(arena, samples->values, samples->count, value);
}

static int compare(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double plait_samples_quantile(const plait_samples *samples, double share) {
    qsort(samples->values, (size_t)samples->count, sizeof(double), compare);
    return samples->values[lround(share * (samples->count - 1))];
}
