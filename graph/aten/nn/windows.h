/* Windows over the dimensions of a tensor, and the sums that undo them in a backward pass. */
#ifndef PLAIT_GRAPH_ATEN_WINDOWS_H
#define PLAIT_GRAPH_ATEN_WINDOWS_H

#include "graph/aten/nn/nn.h"

/* Tap k of window i is element i * stride + k * dilation - padding of dimension `dim`. */
typedef struct nn_axis {
    int32_t dim;
    int64_t stride, padding, dilation;
    int64_t overhang; /* how far the last window may reach past the padding */
    plait_size kernel, extent, count;
} nn_axis;

/* The axes are consecutive dimensions. */
typedef struct nn_sliding {
    int32_t rank;
    nn_axis axes[PLAIT_MAX_SPATIAL_DIMS];
} nn_sliding;

/* The last `rank` dimensions of `input`, with windows of one element. The input has at most two
 * more, and at least one. */
nn_sliding nn_sliding_start(aten_lowering *l, const plait_shape *input, int32_t rank);
/* The same, with the node's stride, padding, dilation and ceil_mode. The kernel is the last sizes
 * of `weight`, or if that is NULL the node's kernel_size. */
nn_sliding nn_sliding_read(aten_lowering *l, const plait_shape *input, int32_t rank,
                           const plait_shape *weight);
/* Takes the counts of windows from the shape of the op's result. */
void nn_sliding_count(nn_sliding *s, const plait_shape *result);

/* Each axis comes to count windows, and adds a last dimension for its taps. The fill is 0-d. */
plait_value nn_windows(aten_lowering *l, const nn_sliding *s, plait_value x, plait_value fill);
/* The reverse: each element is the sum of the taps that stand for it. */
plait_value nn_overlap_add(aten_lowering *l, const nn_sliding *s, plait_value windows);

/* Windows at any places along one dimension. Both values are [taps, windows]. A place outside the
 * dimension adds nothing, and NULL weights are ones. */
typedef struct nn_filter {
    plait_value places, weights;
} nn_filter;

/* The weighted sum of each window. */
plait_value nn_filter_apply(aten_lowering *l, const nn_filter *filter, plait_value x, int32_t dim);
/* The gradient of that, for a dimension of `extent` elements. */
plait_value nn_filter_spread(aten_lowering *l, const nn_filter *filter, plait_value gradient,
                             int32_t dim, plait_size extent);

#endif
