/* The small programs that a calibration times. They live in the arena that is given. */
#ifndef PLAIT_LAUNCH_RATES_PROBES_H
#define PLAIT_LAUNCH_RATES_PROBES_H

#include "graph/ir/graph.h"
#include "graph/program.h"

enum { PLAIT_PROBE_DEPTH = 1024 };

/* A float32 matmul by a weight. Both operands are made where they are used, so little has to
 * travel, and the ports are the same at every size. */
const plait_graph *plait_probe_product(plait_arena *arena, int64_t rows, int64_t columns);

/* `count` all-reduces of float32, each of the result of the last. It has no ports. */
plait_program plait_probe_reductions(plait_arena *arena, plait_group group, int64_t bytes,
                                     int32_t count);

/* A program that does nothing with one input and one output of this size, and their ports. */
plait_program plait_probe_call(plait_arena *arena, int64_t bytes, const plait_graph **ports);

#endif
