/* Deciding how a graph is split over ranks. Only the factor and cost rules of the primitives are
 * consulted, never what a node is.
 *
 * Where a value flows from one node into another, the factors on its dimensions are tied. A set of
 * tied factors is an axis: the batch, the heads of one attention block, the hidden units of one
 * perceptron. A split is a choice of axes that share no node. Each is dealt out to the ranks in
 * whole units, so that every dimension on it is cut at the same fractions. */
#ifndef PLAIT_SCHEDULER_SPLIT_H
#define PLAIT_SCHEDULER_SPLIT_H

#include "graph/ir/primitive.h"
#include "graph/ir/rewrite.h"
#include "scheduler/schedule.h"

typedef struct plait_member {
    plait_value node;
    int32_t factor;
} plait_member;

typedef struct plait_axis {
    plait_size units;
    plait_member *members; /* a node is in it once, by its first factor there */
    int32_t member_count;
    bool cuts_batch;   /* the first dimension of an input is on it */
    bool cuts_inputs;  /* any dimension of one is */
    bool cuts_weights; /* a dimension of something made only of weights is */
} plait_axis;

/* Arrays are by node id. */
typedef struct plait_axes {
    const plait_graph *graph;
    const plait_users *users;
    /* Live, and computed from inputs. Every rank can make any part of the other values by itself,
     * so they tie nothing. */
    bool *derived;
    bool *from_weights;
    plait_factors *factors; /* of the derived nodes */
    plait_axis *axes;
    int32_t axis_count;
} plait_axes;

plait_axes plait_find_axes(const plait_graph *graph, plait_arena *arena);
/* Whether cutting this dimension cuts weights, and does not only repeat them fewer times. */
bool plait_axes_is_weight_dim(const plait_axes *axes, plait_value value, int32_t dim);

/* How one node is run: whole on every rank if `axis` is NULL. */
typedef struct plait_cut {
    const plait_axis *axis;
    int32_t factor;
} plait_cut;

typedef struct plait_split {
    const plait_axes *axes;
    const plait_request *request;
    const char *name;
    int32_t rank_count; /* 0 to run in process */
    plait_cut *cuts;    /* by node id */
    int32_t axis_count;
    double seconds; /* predicted */
} plait_split;

enum { PLAIT_MOST_SPLITS = 3 };

/* The splits that the request allows, from the fastest as predicted. */
PLAIT_MUST_CHECK plait_status plait_find_splits(const plait_axes *axes,
                                                const plait_request *request, plait_arena *arena,
                                                plait_split splits[PLAIT_MOST_SPLITS],
                                                int32_t *count, plait_error *error);

/* The dimension in which ranks hold parts of a node's result, or -1 if each holds all of it. */
int32_t plait_split_result_dim(const plait_split *split, plait_value node);
/* The same for how a node takes one of its operands. */
int32_t plait_split_operand_dim(const plait_split *split, plait_value node, int32_t operand);
/* Whether the operand's parts are just what the node takes. */
bool plait_split_hands_over(const plait_split *split, plait_value node, int32_t operand);

/* Where rank `rank` starts in a dimension of `extent` that is dealt out in `units`. */
plait_size plait_share_start(plait_sizes *sizes, plait_size extent, plait_size units, int32_t rank,
                             int32_t rank_count);

/* cost.c */
typedef struct plait_time {
    double compute, transfer; /* seconds */
} plait_time;

/* A derived node, with the collectives that its result needs. */
plait_time plait_node_time(const plait_split *split, plait_value node);
double plait_split_seconds(const plait_split *split);

#endif
