/* Lowers ATen ops to primitives. */
#ifndef PLAIT_GRAPH_ATEN_H
#define PLAIT_GRAPH_ATEN_H

#include "graph/capture/capture.h"

/* The name in row `index` of all the tables together, or NULL if there is no such row. */
const char *plait_aten_name(int32_t index);

/* Adds one node to `graph`. `values` has an entry for each tensor of the capture: the operands are
 * read there, and the results, which have their captured types, are written there. An op, or a use
 * of one, that Plait cannot compute exactly as PyTorch does gives PLAIT_UNSUPPORTED. */
PLAIT_MUST_CHECK plait_status plait_aten_lower(plait_graph *graph, const plait_capture *capture,
                                               const plait_aten_node *node, plait_value *values,
                                               plait_error *error);

#endif
