/* Ops that write windows out, and those that sum them back. */
#include "graph/aten/nn/windows.h"

static plait_value im2col(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    plait_shape shape = aten_shape(l, x);
    nn_sliding s = nn_sliding_read(l, &shape, 2, NULL);
    int32_t first = s.axes[0].dim;
    x = nn_windows(l, &s, x, aten_number(l, x, 0));
    x = nn_move_dim(l, nn_move_dim(l, x, first, first + 3), first, first + 3);
    return aten_as_result(l, x, 0);
}

static plait_value col2im(aten_lowering *l) {
    nn_sliding s = nn_sliding_read(l, &l->shape, 2, NULL);
    int32_t first = s.axes[0].dim;
    plait_shape shape = l->shape;
    shape.dims = first + 2 * s.rank;
    for (int32_t i = 0; i < s.rank; i++) {
        shape.at[first + i] = s.axes[i].kernel;
        shape.at[first + s.rank + i] = s.axes[i].count;
    }
    plait_value x = plait_build_reshape(l->graph, nn_widened(l, "self"), &shape);
    x = nn_move_dim(l, nn_move_dim(l, x, first, first + 3), first, first + 3);
    return nn_overlap_add(l, &s, x);
}

static plait_value unfold_backward(aten_lowering *l) {
    plait_value x = nn_widened(l, "grad_in");
    if (l->shape.dims == 0)
        return aten_as_result(l, aten_reduce(l, PLAIT_FN_ADD, x, 1), 0);
    int32_t dim = aten_dim(l, "dim", nn_zeros(l, x, &l->shape));
    nn_axis a = {.dim = dim, .stride = aten_integer(l, "step"), .dilation = 1};
    a.kernel = nn_extent(l, x, l->shape.dims);
    a.extent = l->shape.at[dim];
    a.count = nn_extent(l, x, dim);
    if (a.stride < 1)
        return aten_refuse(l, "the step is not positive");
    return nn_overlap_add(l, &(nn_sliding){1, {a}}, x);
}

const aten_op aten_unfold_ops[] = {
    {"im2col.default", im2col, 0},
    {"col2im.default", col2im, 0},
    {"unfold_backward.default", unfold_backward, 0},
    {0},
};
