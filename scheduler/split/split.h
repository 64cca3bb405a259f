/* Deciding how a graph is split over ranks. Only the factor and cost rules of the primitives are
 * consulted, never what a model calls its layers.
 *
 * Where a value flows from one node into another, the factors on its dimensions are tied. A set of
 * tied factors is an axis: the batch, the heads of one attention block, the hidden units of one
 * perceptron. On each level of a mesh, a node is cut along one axis or none. An axis is dealt out
 * in whole units, so that every dimension on it is cut at the same fractions. */
#ifndef PLAIT_SCHEDULER_SPLIT_H
#define PLAIT_SCHEDULER_SPLIT_H

#include "scheduler/split/axes.h"
#include "scheduler/split/mesh.h"

/* How one node is run on one level: whole on each of its ranks if `axis` is NULL. */
typedef struct plait_cut {
    const plait_axis *axis;
    int32_t factor;
} plait_cut;

/* What a node has left on one level, as a part of the whole. */
typedef struct plait_portion {
    double size; /* on the rank that has most */
    double time; /* on the rank that takes longest */
} plait_portion;

typedef struct plait_split {
    const plait_axes *axes;
    const plait_request *request;
    plait_grid grid;
    const plait_cut *cuts[PLAIT_LEVEL_COUNT];   /* by node id; NULL for a level that cuts nothing */
    plait_portion *portions[PLAIT_LEVEL_COUNT]; /* by kind of axis; then one for uncut nodes */
    double weight_bytes_per_s;
    /* Stage s has the nodes from id stage_starts[s] up to the next stage's. */
    int32_t *stage_starts;
    double *compute_seconds; /* by stage */
    plait_forecast forecast;
} plait_split;

/* search.c: the splits that the request allows, from the one to prefer. */
PLAIT_MUST_CHECK plait_status plait_find_splits(const plait_axes *axes,
                                                const plait_request *request, plait_arena *arena,
                                                plait_split **splits, int32_t *count,
                                                plait_error *error);

/* level.c: how much time is given up to hold fewer weights. */
typedef enum plait_pressure {
    PLAIT_PRESSURE_NONE,
    PLAIT_PRESSURE_MILD,
    PLAIT_PRESSURE_FORCED, /* every large weight is cut, in the fastest way */
    PLAIT_PRESSURE_UTMOST, /* and as evenly as it can be */
    PLAIT_PRESSURE_COUNT,
} plait_pressure;

/* The best cuts that it finds for one level, given the split's others; NULL if there are none. */
const plait_cut *plait_choose_cuts(const plait_split *split, plait_level level,
                                   plait_pressure pressure, plait_arena *arena);

/* forecast.c: places the stages of a split that has its cuts, and fills in the rest of it. They
 * get equal times, or else equal weights. */
void plait_split_finish(plait_split *split, bool evens_weights, plait_arena *arena);

/* The most memory that a rank may use; rank -1 is the controller. */
int64_t plait_memory_limit(const plait_request *request, int32_t rank);
/* What a process needs in order to hold `bytes` of tensors, and the reverse. */
int64_t plait_memory_needed(double bytes);
double plait_memory_for_tensors(int64_t needed_bytes);

/* cut.c */
plait_cut plait_split_cut(const plait_split *split, plait_level level, plait_value node);
/* The dimension in which ranks hold parts of a node's result, or -1 if each holds all of it. */
int32_t plait_split_result_dim(const plait_split *split, plait_level level, plait_value node);
/* The same for how a node takes one of its operands. */
int32_t plait_split_operand_dim(const plait_split *split, plait_level level, plait_value node,
                                int32_t operand);
/* Whether the operand is held in parts, and those are just what the node takes. */
bool plait_split_hands_over(const plait_split *split, plait_level level, plait_value node,
                            int32_t operand);
/* Whether each rank has only a partial fold of the result, which they then reduce. */
bool plait_split_is_reduced(const plait_split *split, plait_level level, plait_value node);
/* Whether the result is held in parts, and some user needs the whole. */
bool plait_split_is_gathered(const plait_split *split, plait_level level, plait_value node);

/* cost.c. A split without cuts; a mesh of no stages runs in process. */
plait_split plait_split_start(const plait_axes *axes, const plait_request *request, plait_mesh mesh,
                              plait_arena *arena);
/* These are for one micro-batch of a derived node, on the rank that has most to do. */
double plait_compute_seconds(const plait_split *split, plait_value node);
double plait_collective_seconds(const plait_split *split, plait_level level, plait_value node);
double plait_result_bytes(const plait_split *split, plait_value node);
double plait_weight_bytes(const plait_split *split, plait_value node);

#endif
