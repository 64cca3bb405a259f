#include "launch/site.h"

#include <stdlib.h>

static int64_t resident_bytes(const plait_share *share, const void *recipe) {
    return share
        ->values[share->program->recipes[*(const int32_t *)recipe].routine.outputs[0].bytes];
}

static int compare_recipes(const void *a, const void *b, void *share) {
    int64_t left = resident_bytes(share, a), right = resident_bytes(share, b);
    return (left < right) - (left > right);
}

void plait_share_order_recipes(const plait_share *share, int32_t *recipes, int32_t count) {
    qsort_r(recipes, (size_t)count, sizeof *recipes, compare_recipes, (void *)share);
}
