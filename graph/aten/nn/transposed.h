/* Transposed convolution, which is also the gradient of a convolution's input. */
#ifndef PLAIT_GRAPH_ATEN_TRANSPOSED_H
#define PLAIT_GRAPH_ATEN_TRANSPOSED_H

#include "graph/aten/nn/windows.h"

/* `s` slides over the result, and has a window for each place of x. The weight is
 * [C, O / groups, taps...]. The bias may be NULL. */
plait_value nn_convolve_transposed(aten_lowering *l, const nn_sliding *s, int64_t groups,
                                   plait_value x, plait_value weight, plait_value bias);

/* convolution.c: the plain one, for integers too. `s` slides over x. */
plait_value nn_convolve(aten_lowering *l, const nn_sliding *s, int64_t groups, plait_value x,
                        plait_value weight);

#endif
