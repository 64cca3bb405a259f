/* How matmuls and convolutions are computed. */
#include "kernels/select/selector.h"

/* [batch..., depth..., N] as [batch..., panel, depth..., column of the panel]. */
static plait_value pack(const selector *s, plait_value b, int32_t batch_dims) {
    if (!b)
        return NULL;
    int32_t last = b->shape.dims - 1;
    b = select_blocks(s, b, last, s->panel, plait_build_real(s->graph, b->dtype, 0));
    return plait_build_store(s->graph, select_move_dim(s, b, last, batch_dims), false);
}

plait_value select_matmul(const selector *s, plait_value a, plait_value b) {
    plait_graph *graph = s->graph;
    if (!a || !b)
        return NULL;
    int32_t batch_dims = a->shape.dims - 2;
    plait_shape result = a->shape, distinct = b->shape;
    result.at[batch_dims + 1] = b->shape.at[batch_dims + 1];
    if (b->op == PLAIT_OP_BROADCAST) {
        for (int32_t d = 0; d < batch_dims; d++)
            distinct.at[d] = b->args[0]->shape.at[d];
        b = plait_build_broadcast(graph, b->args[0], &distinct);
    }
    /* With one matrix for every batch, the batches are just more rows. */
    if (batch_dims && plait_size_is(plait_size_product(graph->sizes, distinct.at, batch_dims), 1)) {
        plait_size rows = plait_size_product(graph->sizes, a->shape.at, batch_dims + 1);
        plait_shape a_flat = {2, {rows, a->shape.at[batch_dims + 1]}};
        plait_shape b_flat = {2, {distinct.at[batch_dims], distinct.at[batch_dims + 1]}};
        plait_value flat = select_matmul(s, plait_build_reshape(graph, a, &a_flat),
                                         plait_build_reshape(graph, b, &b_flat));
        return plait_build_reshape(graph, flat, &result);
    }
    plait_node node = {.op = PLAIT_OP_MATMUL, .dtype = a->dtype, .shape = result, .arg_count = 2};
    node.attrs.panel = a->dtype == PLAIT_F32 ? s->panel : 0;
    b = node.attrs.panel ? pack(s, b, batch_dims) : plait_build_store(graph, b, false);
    if (!b)
        return NULL;
    plait_shape repeated = b->shape;
    for (int32_t d = 0; d < batch_dims; d++)
        repeated.at[d] = result.at[d];
    if (!plait_shape_equal(&repeated, &b->shape))
        b = plait_build_store(graph, plait_build_broadcast(graph, b, &repeated), true);
    node.args = (plait_value[]){select_in_memory(s, a), b};
    return plait_graph_add(graph, &node);
}

/* A convolution with channels last: x is [N, spatial..., C], and the result [N, outputs..., O]. */
typedef struct convolution {
    plait_value x, weight;
    plait_conv_geometry geometry;
    int32_t slides;
    plait_shape result;
    plait_size group_inputs, group_outputs;
} convolution;

static void pad_explicitly(const selector *s, convolution *conv) {
    plait_value zero = plait_build_real(s->graph, conv->weight->dtype, 0);
    for (int32_t d = 0; d < conv->slides; d++) {
        plait_size padding = select_const(s, conv->geometry.padding[d]);
        conv->x = plait_build_pad(s->graph, conv->x, 1 + d, padding, padding, zero);
        conv->geometry.padding[d] = 0;
    }
}

/* [N, outputs..., C, taps...] */
static plait_value windows(const selector *s, convolution conv) {
    pad_explicitly(s, &conv);
    for (int32_t d = 0; d < conv.slides; d++)
        conv.x = plait_build_window(s->graph, conv.x, 1 + d, conv.result.at[1 + d],
                                    conv.weight->shape.at[2 + d], conv.geometry.stride[d],
                                    conv.geometry.dilation[d]);
    return conv.x;
}

/* With one input channel to a group there is no matrix: vectors run across the channels. */
static plait_value convolve_depthwise(const selector *s, convolution conv) {
    plait_graph *graph = s->graph;
    int32_t channel = conv.slides + 1;
    conv.x = select_in_memory(s, conv.x);
    plait_value x = windows(s, conv);
    x = select_split_dim(s, x, channel, select_const(s, conv.geometry.groups), select_const(s, 1));
    plait_value weight =
        plait_build_store(graph, select_move_dim(s, conv.weight, 0, channel), false);
    if (!x || !weight)
        return NULL;
    plait_shape shape = x->shape;
    shape.at[channel + 1] = conv.group_outputs;
    x = plait_build_broadcast(graph, x, &shape);
    shape.at[channel] = conv.result.at[channel];
    shape.at[channel + 1] = select_const(s, 1);
    weight = plait_build_broadcast(graph, select_move_dim(s, weight, channel, 0), &shape);
    plait_value terms =
        plait_build_binary(graph, PLAIT_FN_MUL, plait_build_reshape(graph, x, &shape), weight);
    uint32_t taps = 0;
    for (int32_t d = 0; d < conv.slides; d++)
        taps |= 1U << (channel + 2 + d);
    return plait_build_reshape(graph, plait_build_reduce(graph, PLAIT_FN_ADD, terms, taps),
                               &conv.result);
}

/* Each window as a row of a matrix. This copies the windows, unless each is one place. */
static plait_value convolve_as_matmul(const selector *s, convolution conv) {
    plait_graph *graph = s->graph;
    plait_size groups = select_const(s, conv.geometry.groups);
    plait_size rows = plait_size_product(graph->sizes, conv.result.at, conv.slides + 1);
    plait_size depth = plait_size_product(graph->sizes, conv.weight->shape.at + 1, conv.slides + 1);
    plait_value a =
        plait_build_reshape(graph, windows(s, conv), &(plait_shape){3, {rows, groups, depth}});
    plait_value b = plait_build_reshape(graph, conv.weight,
                                        &(plait_shape){3, {groups, conv.group_outputs, depth}});
    plait_value product =
        select_matmul(s, select_move_dim(s, a, 1, 0), select_move_dim(s, b, 1, 2));
    return plait_build_reshape(graph, select_move_dim(s, product, 0, 1), &conv.result);
}

static plait_value convolve_directly(const selector *s, convolution conv) {
    /* Without padding, the taps along the last dimension are one run of memory. With few channels,
     * that is worth a padded copy. */
    enum { FEW_CHANNELS = 8 };
    if (conv.geometry.groups == 1 && conv.group_inputs->high <= FEW_CHANNELS)
        pad_explicitly(s, &conv);
    int32_t last = conv.slides + 2;
    plait_value weight = select_split_dim(s, conv.weight, 0, select_const(s, conv.geometry.groups),
                                          conv.group_outputs);
    weight = pack(s, select_move_dim(s, select_move_dim(s, weight, 2, last), 1, last), 1);
    plait_node node = {.op = PLAIT_OP_CONV,
                       .dtype = PLAIT_F32,
                       .shape = conv.result,
                       .arg_count = 2,
                       .args = (plait_value[]){select_in_memory(s, conv.x), weight},
                       .attrs = {.conv = conv.geometry, .panel = s->panel}};
    return plait_graph_add(s->graph, &node);
}

plait_value select_conv(const selector *s, const plait_node *node) {
    int32_t last = node->shape.dims - 1;
    plait_value weight = node->args[1];
    convolution conv = {.x = select_move_dim(s, node->args[0], 1, last),
                        .weight = weight,
                        .geometry = node->attrs.conv,
                        .slides = last - 1,
                        .result = node->shape,
                        .group_inputs = weight->shape.at[1]};
    conv.group_outputs =
        plait_size_div(s->graph->sizes, weight->shape.at[0], select_const(s, conv.geometry.groups));
    conv.result.at[last] = node->shape.at[1];
    bool pointwise = conv.geometry.groups == 1;
    for (int32_t d = 0; d < conv.slides; d++) {
        conv.result.at[1 + d] = node->shape.at[2 + d];
        pointwise &= plait_size_is(weight->shape.at[2 + d], 1) && conv.geometry.stride[d] == 1 &&
                     conv.geometry.padding[d] == 0;
    }
    plait_value result = conv.geometry.groups > 1 && plait_size_is(conv.group_inputs, 1)
                             ? convolve_depthwise(s, conv)
                         : pointwise || node->dtype != PLAIT_F32 ? convolve_as_matmul(s, conv)
                                                                 : convolve_directly(s, conv);
    return select_move_dim(s, result, last, 1);
}
