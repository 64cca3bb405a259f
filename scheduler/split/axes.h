/* What the search knows of a graph, whatever the mesh: its axes, and the work of its nodes. */
#ifndef PLAIT_SCHEDULER_AXES_H
#define PLAIT_SCHEDULER_AXES_H

#include "graph/ir/primitive.h"
#include "graph/ir/rewrite.h"
#include "scheduler/schedule.h"

typedef struct plait_member {
    plait_value node;
    int32_t factor;
} plait_member;

typedef struct plait_axis {
    plait_size units;
    int32_t kind;          /* axes with the same units have the same */
    plait_level level;     /* the only one that may cut it, so that levels never meet on a factor */
    plait_member *members; /* a node is in it once, by its first factor there */
    int32_t member_count;
    /* It is one node of another axis, taken alone. That can be cut more finely than the axis, at
     * the price of a collective. */
    bool is_lone;
} plait_axis;

typedef struct plait_bytes {
    double count;
    uint32_t factors; /* a bit for each that cuts them */
} plait_bytes;

/* One whole node, at the request's sizes. */
typedef struct plait_work {
    double bytes;              /* of its result */
    double stored_bytes;       /* of the memory that the result comes from, if that is less */
    double flops;              /* of a large matmul that takes as long as its arithmetic */
    double waves;              /* of kernels that it adds */
    plait_bytes streamed;      /* of weights */
    plait_bytes read, written; /* of anything else */
    double weight_bytes;       /* that it is the first to hold */
    /* A product packs its weights in panels, along the factor that only they give its result. */
    int32_t column_factor;
    double columns;         /* 0 if there are none */
    bool has_large_weights; /* more than a bias or a scale */
} plait_work;

/* Arrays are by node id. */
typedef struct plait_axes {
    const plait_graph *graph;
    const plait_users *users;
    /* Live, and computed from inputs. Every rank can make any part of the other values by itself,
     * so they tie nothing. */
    bool *derived;
    bool *from_weights;
    plait_factors *factors; /* of the derived nodes */
    plait_work *work;
    double total_flops, total_weight_bytes, total_streamed_bytes;
    /* The last node that needs a value to be passed to its stage. For what a stage makes by itself,
     * such as a view that repeats its operand, the value's own id. */
    int32_t *last_needs;
    bool *may_start_stage;
    /* The dimension along which a value is likely to lie in memory. All ranks send it that way. */
    int8_t *runs;

    plait_axis *axes;
    int32_t axis_count;
    plait_size *kinds; /* the units of each */
    int32_t kind_count;
} plait_axes;

plait_axes plait_find_axes(const plait_graph *graph, const plait_request *request,
                           plait_arena *arena);

/* Whether a node is given with each call. */
bool plait_axes_is_input(const plait_axes *axes, plait_value node);

/* work.c: fills in the work and its totals, once the factors are known. */
void plait_find_work(plait_axes *axes, const plait_request *request, plait_arena *arena);

#endif
