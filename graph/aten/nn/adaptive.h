/* The windows of adaptive pooling: number i of n covers i / n to (i + 1) / n of its axis, rounded
 * outward. */
#ifndef PLAIT_GRAPH_ATEN_ADAPTIVE_H
#define PLAIT_GRAPH_ATEN_ADAPTIVE_H

#include "graph/aten/nn/windows.h"

/* Returns whether the windows slide evenly. If not, only the axes' sizes mean anything, and
 * `kernel` is that of the longest window. */
bool nn_adaptive_read(aten_lowering *l, const plait_shape *input, const plait_shape *result,
                      nn_sliding *s);

/* The places [kernel, count] from the start of each window on, and the ends [count]. */
plait_value nn_adaptive_places(aten_lowering *l, const nn_axis *a);
plait_value nn_adaptive_ends(aten_lowering *l, const nn_axis *a);

#endif
