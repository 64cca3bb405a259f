/* Chooses how each product and each large reduction is computed, and puts the layouts that this
 * needs into the graph, as ordinary primitives. Packing a weight is then just more arithmetic on
 * weights, which the scheduler does once. */
#ifndef PLAIT_KERNELS_SELECT_H
#define PLAIT_KERNELS_SELECT_H

#include "graph/ir/graph.h"
#include "kernels/isa.h"

/* Afterwards every operand of a tiled node is a store, and:
 * - a float32 matmul has operand 1 in the plait_packing that its `integer` names. Both
 *   operands may be bfloat16, and then pairs along the depth take the place of elements;
 * - a convolution is float32, with channels last in operand 0 and in its result, and has operand 1
 *   as [group, panel, taps..., channel, column of the panel]. Its `integer` names its driver. */
plait_graph *plait_kernels_select(const plait_graph *graph, const plait_isa *isa,
                                  const int64_t *symbols, plait_arena *arena);

#endif
