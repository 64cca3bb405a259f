/* Computing only a part of a value, by following its factors back through the graph. */
#ifndef PLAIT_SCHEDULER_NARROW_H
#define PLAIT_SCHEDULER_NARROW_H

#include "graph/ir/primitive.h"

typedef struct plait_stretch {
    plait_size start, length;
} plait_stretch;

/* A box inside a value. A dimension whose stretch is NULL is whole. */
typedef struct plait_part {
    plait_stretch at[PLAIT_MAX_DIMS];
} plait_part;

/* Builds into `graph` parts of the values of another graph. Arrays are by the old ids. */
typedef struct plait_narrower {
    plait_graph *graph;
    const plait_value *whole;
    const bool *may_cut; /* nodes that may be computed again, in part */
    /* If not NULL, gives a part of a source without the whole of it, and clears those stretches of
     * `part` that it has taken. */
    plait_value (*cut_source)(void *context, plait_value source, plait_part *part);
    void *context;
    plait_table known;
} plait_narrower;

plait_value plait_narrow(plait_narrower *narrower, plait_value old, const plait_part *part);

/* The part as a view of x. */
plait_value plait_slice_part(plait_graph *graph, plait_value x, const plait_part *part);

/* The dimension that has `factor`, or -1. */
int32_t plait_factor_dim(const plait_factor_row row, int32_t factor);

#endif
