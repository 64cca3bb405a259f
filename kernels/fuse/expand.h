/* Writing nodes as expressions. Nodes are visited from the last to the first, so every use of a
 * node is known, as a demand for it at some index, before it is decided how to meet them. */
#ifndef PLAIT_KERNELS_EXPAND_H
#define PLAIT_KERNELS_EXPAND_H

#include "kernels/fuse/nest.h"

/* Expressions that have a node and an index, but no kind yet. */
typedef struct plait_demands {
    plait_expr **exprs;
    int32_t count;
} plait_demands;

typedef struct plait_expansion {
    plait_fusion *fusion;
    plait_demands *demands; /* by node id */
    plait_table known;      /* a nest asks for each element once */
} plait_expansion;

/* The expression for `node` at `index`, in the nest and under the guard of `context`. */
plait_expr *plait_demand(plait_expansion *expansion, const plait_expr *context, plait_value node,
                         const plait_index *index);

/* Whether these loops, or all of its nest's own, are just the dimensions of a demand's node. */
bool plait_demand_covers(const plait_expr *demand, plait_variables loops);
bool plait_demand_is_whole(const plait_expr *demand);

/* Where in operand 0 a gather or a scatter goes, for the element of its indices that `expr` names:
 * a copy of `expr` with that index, and with guards that it is inside. */
plait_expr plait_expand_place(plait_expansion *expansion, const plait_expr *expr);

/* Computes a demand in place, from new demands for its node's operands. The node is a map, a cast,
 * a pad, a concat, a gather, a reduce, a scan or its nest's anchor. */
void plait_expand(plait_expansion *expansion, plait_expr *expr);

#endif
