/* Convolution and its gradients. */
#include "graph/aten/nn/transposed.h"
#include "graph/base/integer.h"

static plait_value convolve_integers(aten_lowering *l, const nn_sliding *s, int64_t groups,
                                     plait_value x, plait_value weight) {
    int32_t end = s->rank + 2;
    plait_value taps = nn_windows(l, s, x, aten_number(l, x, 0));
    plait_shape shape = aten_shape(l, taps);
    taps = nn_transpose(l, nn_merge(l, nn_merge(l, taps, end, end + s->rank), 2, end));
    taps = nn_merge(l, nn_divide(l, taps, 1, groups), 2, 4);
    weight = nn_merge(l, nn_divide(l, nn_merge(l, weight, 1, end), 0, groups), 0, 0);
    plait_shape for_each_image = aten_shape(l, weight);
    for_each_image.at[0] = nn_extent(l, taps, 0);
    weight = plait_build_broadcast(l->graph, weight, &for_each_image);
    return nn_split(l, nn_merge(l, plait_build_matmul(l->graph, weight, taps), 1, 3), 2,
                    shape.at + 2, s->rank);
}

plait_value nn_convolve(aten_lowering *l, const nn_sliding *s, int64_t groups, plait_value x,
                        plait_value weight) {
    if (!plait_dtype_is_float(aten_dtype(x)))
        return convolve_integers(l, s, groups, x, weight);
    plait_conv_geometry geometry = {.groups = groups};
    for (int32_t i = 0; i < s->rank; i++) {
        geometry.stride[i] = s->axes[i].stride;
        geometry.padding[i] = s->axes[i].padding;
        geometry.dilation[i] = s->axes[i].dilation;
    }
    return plait_build_conv(l->graph, x, weight, &geometry);
}

/* Over `input`, which for a transposed convolution is its result. */
static nn_sliding read_sliding(aten_lowering *l, const plait_shape *input) {
    plait_shape weight = aten_shape(l, aten_tensor(l, "weight"));
    return nn_sliding_read(l, input, input->dims - 2, &weight);
}

static plait_value convolution(aten_lowering *l) {
    plait_value x = nn_widened(l, "input"), weight = nn_factor(l, "weight", "input");
    plait_value bias = aten_given(l, "bias") ? nn_factor(l, "bias", "input") : NULL;
    int64_t groups = aten_integer(l, "groups");
    /* Padding may leave nothing of a transposed convolution, and then no window fits. */
    if (plait_size_is(plait_shape_count(l->sizes, &l->shape), 0))
        return plait_build_broadcast(l->graph, aten_number(l, x, 0), &l->shape);
    plait_shape input = aten_flag(l, "transposed") ? l->shape : aten_shape(l, x);
    nn_sliding s = read_sliding(l, &input);
    if (aten_flag(l, "transposed"))
        return nn_convolve_transposed(l, &s, groups, x, weight, bias);
    x = nn_convolve(l, &s, groups, x, weight);
    return bias ? aten_add(l, x, aten_place(l, bias, 1, l->shape.dims)) : x;
}

/* With one input channel to a group there is no matrix. */
static plait_value depthwise_weight_gradient(aten_lowering *l, const nn_sliding *s, int64_t groups,
                                             plait_value x, plait_value gradient) {
    plait_value taps = nn_merge(l, nn_windows(l, s, x, aten_number(l, x, 0)), 2, 2);
    gradient = aten_place(l, nn_divide(l, gradient, 1, groups), 0, 2 * s->rank + 3);
    return aten_reduce(l, PLAIT_FN_ADD, aten_mul(l, taps, gradient), 1 | aten_span(3, 3 + s->rank));
}

/* The product of the gradient with the windows of x, summed over the batch and all places. Only the
 * last axis has its windows written out. Along the others this is a convolution of x with the
 * gradient, in which stride and dilation change roles. */
static plait_value dense_weight_gradient(aten_lowering *l, const nn_sliding *s, int64_t groups,
                                         plait_value x, plait_value gradient) {
    int32_t outer = s->rank - 1;
    plait_value zero = aten_number(l, x, 0);
    nn_sliding swapped = {.rank = outer};
    for (int32_t i = 0; i < outer; i++) {
        const nn_axis *a = &s->axes[i];
        plait_size padding = aten_const(l, a->padding);
        plait_size reach = plait_size_add(
            l->sizes, plait_size_affine(l->sizes, a->count, a->stride, 1 - a->stride),
            plait_size_affine(l->sizes, a->kernel, a->dilation, -a->dilation));
        x = plait_build_pad(l->graph, x, a->dim, padding, padding, zero);
        x = plait_build_slice(l->graph, x, a->dim, aten_const(l, 0), reach, 1);
        swapped.axes[i] = (nn_axis){.stride = a->dilation, .dilation = a->stride};
    }
    /* To [last taps * C / groups, outer axes..., groups * N * last places]. */
    x = nn_divide(l, nn_windows(l, &(nn_sliding){1, {s->axes[outer]}}, x, zero), 1, groups);
    x = nn_move_dim(l, nn_move_dim(l, x, 0, outer + 2), 0, outer + 1);
    x = nn_merge(l, nn_merge(l, nn_move_dim(l, x, outer + 4, 0), outer + 2, outer + 5), 0, 2);
    /* To [O, outer axes..., N * last places]. */
    gradient = nn_merge(l, nn_move_dim(l, gradient, 0, outer + 1), outer + 1, outer + 3);
    plait_value sums;
    if (outer == 0) {
        x = nn_move_dim(l, nn_divide(l, x, 1, groups), 1, 0);
        sums = plait_build_matmul(l->graph, x, nn_transpose(l, nn_divide(l, gradient, 0, groups)));
        sums = nn_merge(l, nn_move_dim(l, sums, 0, 1), 1, 3);
    } else {
        sums = nn_convolve(l, &swapped, groups, nn_move_dim(l, x, outer + 1, 1),
                           nn_move_dim(l, gradient, outer + 1, 1));
    }
    plait_size rows[] = {s->axes[outer].kernel,
                         plait_size_div(l->sizes, nn_extent(l, sums, 0), s->axes[outer].kernel)};
    sums = nn_move_dim(l, nn_split(l, sums, 0, rows, 2), 0, outer + 2);
    return nn_move_dim(l, sums, 1, 0);
}

/* With one tap and many places, a matmul for each image reads both operands where they are. */
static bool has_large_plain_images(aten_lowering *l, const nn_sliding *s,
                                   const plait_shape *weight) {
    int64_t places = 1;
    for (int32_t i = 0; i < s->rank; i++) {
        const nn_axis *a = &s->axes[i];
        if (!plait_size_is(a->kernel, 1) || a->stride != 1 || a->padding != 0)
            return false;
        places *= plait_min(a->count->low, 1 << 20);
    }
    return plait_size_at_most(l->sizes, weight->at[1], aten_const(l, places));
}

static plait_value pointwise_weight_gradient(aten_lowering *l, const nn_sliding *s, int64_t groups,
                                             plait_value x, plait_value gradient) {
    x = nn_divide(l, nn_merge(l, x, 2, 2 + s->rank), 1, groups);
    gradient = nn_divide(l, nn_merge(l, gradient, 2, 2 + s->rank), 1, groups);
    return aten_reduce(l, PLAIT_FN_ADD, plait_build_matmul(l->graph, gradient, nn_transpose(l, x)),
                       1);
}

static plait_value weight_gradient(aten_lowering *l, const nn_sliding *s, int64_t groups,
                                   plait_value x, plait_value gradient) {
    plait_shape weight = aten_shape(l, aten_tensor(l, "weight")), places = aten_shape(l, gradient);
    if (plait_size_is(plait_shape_count(l->sizes, &places), 0) ||
        plait_size_is(plait_shape_count(l->sizes, &weight), 0))
        return nn_zeros(l, x, &weight);
    if (groups > 1 && plait_size_is(weight.at[1], 1))
        return plait_build_reshape(l->graph, depthwise_weight_gradient(l, s, groups, x, gradient),
                                   &weight);
    if (has_large_plain_images(l, s, &weight))
        return plait_build_reshape(l->graph, pointwise_weight_gradient(l, s, groups, x, gradient),
                                   &weight);
    return dense_weight_gradient(l, s, groups, x, gradient);
}

/* A transposed convolution has the same gradients with its input and its result exchanged. */
static plait_value convolution_backward(aten_lowering *l) {
    plait_value x = nn_widened(l, "input"), weight = nn_factor(l, "weight", "input");
    plait_value gradient = nn_factor(l, "grad_output", "input");
    if (!plait_dtype_is_float(aten_dtype(x)) || !plait_dtype_is_float(aten_dtype(gradient)))
        return aten_refuse(l, "only floats have gradients");
    int64_t groups = aten_integer(l, "groups");
    bool transposed = aten_flag(l, "transposed");
    plait_value wide = transposed ? gradient : x, narrow = transposed ? x : gradient;
    plait_shape extents = aten_shape(l, wide), counts = aten_shape(l, narrow);
    nn_sliding s = read_sliding(l, &extents);
    nn_sliding counted = s;
    nn_sliding_count(&counted, &counts);
    if (aten_wants(l, 1))
        l->results[1] = weight_gradient(l, &counted, groups, wide, narrow);
    uint32_t places = aten_span(0, counts.dims) & ~2U;
    l->results[2] = aten_as_result(l, aten_reduce(l, PLAIT_FN_ADD, gradient, places), 2);
    if (!aten_wants(l, 0))
        return NULL;
    if (!transposed)
        return nn_convolve_transposed(l, &s, groups, gradient, weight, NULL);
    /* The output padding may leave room for more windows than the input had places. */
    plait_value result = nn_convolve(l, &s, groups, gradient, weight);
    for (int32_t i = 0; i < s.rank; i++)
        result = plait_build_slice(l->graph, result, 2 + i, aten_const(l, 0), counts.at[2 + i], 1);
    return result;
}

const aten_op aten_convolution_ops[] = {
    {"convolution.default", convolution, 0},
    {"convolution_backward.default", convolution_backward, 0},
    {0},
};
