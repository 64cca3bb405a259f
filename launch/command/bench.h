/* What `plait bench` measures, and the forms in which it is shown. */
#ifndef PLAIT_LAUNCH_BENCH_H
#define PLAIT_LAUNCH_BENCH_H

#include "launch/command/call.h"

/* One strategy on one number of ranks. One rank is the same for all strategies and scalings. */
typedef struct plait_bench_point {
    bool is_weak; /* the batch is `ranks` times that of the inputs */
    int32_t ranks;
    const char *strategy;
    plait_command_call call;
    const char *refusal; /* why there is no plan; or NULL, and then all below are known */
    const char *plan;
    int32_t ranks_used;
    double predicted_seconds;
    plait_samples samples;
    double seconds, low_seconds, high_seconds; /* the median and the quartiles */
    /* Work in a second, as a multiple of one rank's. Both are 0 if one rank has no plan. */
    double gain, predicted_gain;
} plait_bench_point;

typedef struct plait_bench {
    plait_arena *arena;
    const char *model;
    const plait_machine *machine;
    const char **strategies;
    int32_t strategy_count;
    plait_bench_point *points; /* by scaling, then by rising ranks; the first has one rank */
    int32_t point_count;
} plait_bench;

/* Each is text in the benchmark's arena. */
const char *plait_bench_table(const plait_bench *bench);
const char *plait_bench_json(const plait_bench *bench);
const char *plait_bench_plot(const plait_bench *bench);

#endif
