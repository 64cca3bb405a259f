/* How convolutions are computed. */
#include "kernels/library.h"
#include "kernels/runtime/tiled.h"
#include "kernels/select/selector.h"

#include <math.h>

/* A convolution with channels last: x is [N, spatial..., C], and the result [N, outputs..., O]. */
typedef struct convolution {
    plait_value x, weight, zeros;
    plait_conv_geometry geometry; /* with the padding that goes before x */
    plait_size after[PLAIT_MAX_SPATIAL_DIMS];
    int32_t slides;
    plait_shape result;
    plait_size group_inputs, group_outputs;
} convolution;

static void pad_explicitly(const selector *s, convolution *conv) {
    plait_value zero = conv->x ? plait_build_real(s->graph, conv->x->dtype, 0) : NULL;
    for (int32_t d = 0; d < conv->slides; d++) {
        plait_size padding = select_const(s, conv->geometry.padding[d]);
        conv->x = plait_build_pad(s->graph, conv->x, 1 + d, padding, conv->after[d], zero);
        conv->after[d] = select_const(s, 0);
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

/* Whether the input lies channel by channel, as an image that comes from outside often does. */
static bool is_planar(const selector *s, const convolution *conv) {
    return select_traits_of(s, conv->x).run == conv->slides;
}

/* With more, a padded copy costs less than minding the border at each. */
static bool has_few_taps(const selector *s, const convolution *conv) {
    enum { FEW_TAPS = 9 };
    plait_size taps = plait_size_product(s->graph->sizes, conv->weight->shape.at + 2, conv->slides);
    return select_estimate(s, taps) <= FEW_TAPS;
}

/* With one input channel to a group, a sum over each window. */
static plait_value convolve_as_sum(const selector *s, convolution conv) {
    plait_graph *graph = s->graph;
    int32_t channel = conv.slides + 1;
    if (!has_few_taps(s, &conv))
        pad_explicitly(s, &conv);
    conv.x = conv.x ? select_along(s, conv.x, is_planar(s, &conv) ? conv.slides : channel) : NULL;
    plait_value x = windows(s, conv);
    x = select_split_dim(s, x, channel, select_const(s, conv.geometry.groups), select_const(s, 1));
    plait_value weight =
        plait_build_store(graph, plait_build_move(s->graph, conv.weight, 0, channel), false);
    if (!x || !weight)
        return NULL;
    plait_shape shape = x->shape;
    shape.at[channel + 1] = conv.group_outputs;
    x = plait_build_broadcast(graph, x, &shape);
    shape.at[channel] = conv.result.at[channel];
    shape.at[channel + 1] = select_const(s, 1);
    weight = plait_build_broadcast(graph, plait_build_move(s->graph, weight, channel, 0), &shape);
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
    plait_value product = select_matmul(s, plait_build_move(s->graph, a, 1, 0),
                                        plait_build_move(s->graph, b, 1, 2), conv.zeros);
    return plait_build_reshape(graph, plait_build_move(s->graph, product, 0, 1), &conv.result);
}

/* A window of one place: the weights times each image, with no change of layout. */
static plait_value mix_planes(const selector *s, convolution conv) {
    plait_graph *graph = s->graph;
    int32_t channel = conv.slides + 1;
    plait_size images = conv.result.at[0];
    plait_size places = plait_size_product(graph->sizes, conv.result.at + 1, conv.slides);
    plait_value x = plait_build_reshape(graph, plait_build_move(s->graph, conv.x, channel, 1),
                                        &(plait_shape){3, {images, conv.group_inputs, places}});
    plait_shape matrices = {3, {select_const(s, 1), conv.group_outputs, conv.group_inputs}};
    plait_value weight = plait_build_reshape(graph, conv.weight, &matrices);
    matrices.at[0] = images;
    plait_value product =
        select_matmul(s, plait_build_broadcast(graph, weight, &matrices), x, NULL);
    return plait_build_reshape(graph, plait_build_move(s->graph, product, 1, 2), &conv.result);
}

/* `conv.weight` is [O, C / groups, taps...]. */
static plait_value drive(const selector *s, convolution conv, plait_driver_kind driver) {
    int32_t last = conv.slides + 2;
    plait_value weight = select_split_dim(s, conv.weight, 0, select_const(s, conv.geometry.groups),
                                          conv.group_outputs);
    weight = select_pack(
        s, plait_build_move(s->graph, plait_build_move(s->graph, weight, 2, last), 1, last), 1);
    plait_value zeros = conv.zeros ? select_pack_zeros(s, conv.zeros, &conv.zeros->shape) : NULL;
    plait_node node = {.op = PLAIT_OP_CONV,
                       .dtype = conv.weight->dtype == PLAIT_I8 ? PLAIT_I32 : PLAIT_F32,
                       .shape = conv.result,
                       .arg_count = zeros ? 3 : 2,
                       .args = (plait_value[]){select_store_words(s, conv.x), weight, zeros},
                       .attrs = {.integer = driver, .conv = conv.geometry, .panel = s->panel}};
    return plait_graph_add(s->graph, &node);
}

/* Whether whole groups fill a vector, once their inputs are repeated to match their outputs. */
static bool has_narrow_groups(const selector *s, const convolution *conv) {
    int64_t inputs = conv->group_inputs->constant;
    if (conv->geometry.groups == 1 || !plait_size_is_const(conv->group_inputs) || inputs < 1 ||
        s->lanes % inputs != 0)
        return false;
    if (!plait_size_is_const(conv->group_outputs))
        return inputs == 1;
    int64_t outputs = conv->group_outputs->constant;
    return outputs <= s->lanes && outputs % inputs == 0;
}

/* Each lane multiplies its own input, so entry [i][turn] of a group of `width` channels becomes the
 * weight from input i to output i + turn + 1, counted round the group. */
static plait_value skew(const selector *s, plait_value weight, int64_t width) {
    plait_graph *graph = s->graph;
    plait_size side = select_const(s, width);
    plait_size groups = plait_size_div(graph->sizes, weight->shape.at[0], side);
    plait_size taps =
        plait_size_product(graph->sizes, weight->shape.at + 2, weight->shape.dims - 2);
    plait_value x =
        plait_build_reshape(graph, weight, &(plait_shape){4, {groups, side, side, taps}});
    x = plait_build_move(s->graph, x, 1, 2);
    x = plait_build_concat(graph, (plait_value[]){x, x}, 2, 2);
    int64_t length = 2 * width * width;
    x = plait_build_reshape(graph, x, &(plait_shape){3, {groups, select_const(s, length), taps}});
    x = plait_build_slice(graph, x, 1, select_const(s, 1), select_const(s, length - 1), 1);
    x = plait_build_window(graph, x, 1, side, side, 2 * width + 1, 1);
    return plait_build_reshape(graph, plait_build_move(s->graph, x, 3, 2), &weight->shape);
}

/* Whether neighbouring windows share many inputs, on lines long enough to fill most of a strip.
 * With few taps, strips gain little, and lose more between cores that share no cache. */
static bool suits_strips(const selector *s, const convolution *conv) {
    enum { FEW_TAPS = 3 };
    int32_t d = conv->slides - 1;
    return plait_size_is(conv->group_inputs, 1) && conv->geometry.dilation[d] == 1 &&
           conv->geometry.stride[d] == 1 && conv->weight->shape.at[2 + d]->low > FEW_TAPS &&
           2 * select_estimate(s, conv->result.at[1 + d]) > PLAIT_STRIP_LENGTH;
}

static plait_value convolve_depthwise(const selector *s, convolution conv) {
    plait_graph *graph = s->graph;
    int32_t channel = conv.slides + 1;
    plait_size groups = select_const(s, conv.geometry.groups);
    if (conv.group_outputs != conv.group_inputs) {
        plait_shape wide = conv.x->shape;
        plait_size places = plait_size_product(graph->sizes, wide.at, channel);
        plait_shape parts = {4, {places, groups, select_const(s, 1), conv.group_inputs}};
        conv.x = plait_build_reshape(graph, conv.x, &parts);
        parts.at[2] = plait_size_div(graph->sizes, conv.group_outputs, conv.group_inputs);
        wide.at[channel] = conv.result.at[channel];
        conv.x = plait_build_reshape(graph, plait_build_broadcast(graph, conv.x, &parts), &wide);
    }
    if (conv.group_inputs->constant > 1)
        conv.weight = skew(s, conv.weight, conv.group_inputs->constant);
    conv.geometry.groups = 1;
    conv.group_outputs = conv.result.at[channel];
    return drive(s, conv, suits_strips(s, &conv) ? PLAIT_DRIVER_STRIPS : PLAIT_DRIVER_DEPTHWISE);
}

/* Times count multiply-adds of vectors, for one input channel and one vector of output channels. */
static bool gains_by_winograd(const selector *s, const convolution *conv) {
    enum { TAPS = 3, WEIGHT_TIME = 260, INPUT_TIME = 200, OUTPUT_TIME = 200 };
    if (conv->slides != 2)
        return false;
    double places = select_estimate(s, conv->result.at[0]), patches = places;
    for (int32_t d = 0; d < 2; d++) {
        if (!plait_size_is(conv->weight->shape.at[2 + d], TAPS) || conv->geometry.stride[d] != 1 ||
            conv->geometry.dilation[d] != 1)
            return false;
        double side = select_estimate(s, conv->result.at[1 + d]);
        places *= side;
        patches *= ceil(side / PLAIT_PATCH_SIDE);
    }
    double inputs = fmax(1, select_estimate(s, conv->group_inputs));
    double outputs = fmax(1, select_estimate(s, conv->group_outputs));
    double lanes = (double)s->lanes;
    double input_time = INPUT_TIME * ceil(inputs / lanes) / inputs / ceil(outputs / lanes);
    /* A small gain is not worth the larger rounding errors. */
    return WEIGHT_TIME + patches * (PLAIT_PATCH_POINTS + input_time + OUTPUT_TIME / inputs) <
           0.9 * places * TAPS * TAPS;
}

/* Vectors along the rows of a plane do better than a driver if they spare it two transposes for a
 * little arithmetic, or if there are too few channels to fill its lanes. */
static bool suits_sum(const selector *s, const convolution *conv) {
    if (!plait_size_is(conv->group_inputs, 1))
        return false;
    if (conv->weight->dtype != PLAIT_F32)
        return conv->geometry.groups > 1;
    return is_planar(s, conv) && conv->geometry.stride[conv->slides - 1] == 1 &&
           select_estimate(s, conv->result.at[conv->slides]) >= (double)s->lanes &&
           (2 * select_estimate(s, conv->weight->shape.at[0]) < (double)s->lanes ||
            (conv->geometry.groups > 1 && has_few_taps(s, conv)));
}

bool select_conv_takes_words(const selector *s, const plait_node *node, int64_t channels) {
    const plait_shape *weight = &node->args[1]->shape;
    plait_size spare = plait_size_mod(s->graph->sizes, weight->at[1], select_const(s, channels));
    return node->attrs.conv.groups == 1 ||
           (plait_size_is(spare, 0) && weight->at[1]->low >= s->lanes);
}

static plait_value convolve(const selector *s, convolution conv) {
    /* Without padding, the taps along the last dimension are one run of memory. With few channels,
     * that is worth a padded copy. */
    enum { FEW_CHANNELS = 8 };
    bool pointwise = conv.geometry.groups == 1;
    for (int32_t d = 0; d < conv.slides; d++)
        pointwise &= plait_size_is(conv.weight->shape.at[2 + d], 1) &&
                     conv.geometry.stride[d] == 1 && conv.geometry.padding[d] == 0 &&
                     plait_size_is(conv.after[d], 0);
    plait_size places = plait_size_product(s->graph->sizes, conv.result.at + 1, conv.slides);
    bool is_narrow = plait_dtypes[conv.weight->dtype].bytes < 4;
    if (!is_narrow && suits_sum(s, &conv))
        return convolve_as_sum(s, conv);
    if (pointwise && !is_narrow && is_planar(s, &conv) &&
        select_estimate(s, places) >= 2 * (double)s->panel)
        return mix_planes(s, conv);
    if (pointwise || conv.weight->dtype == PLAIT_F64)
        return convolve_as_matmul(s, conv);
    if (!is_narrow && has_narrow_groups(s, &conv))
        return convolve_depthwise(s, conv);
    if (conv.geometry.groups == 1 && conv.group_inputs->high <= FEW_CHANNELS)
        pad_explicitly(s, &conv);
    else if (!is_narrow && conv.group_inputs->high > FEW_CHANNELS && gains_by_winograd(s, &conv))
        return drive(s, conv, PLAIT_DRIVER_WINOGRAD);
    return drive(s, conv, PLAIT_DRIVER_PRODUCT);
}

static bool pads_with_zeros(plait_value x) {
    return x->op == PLAIT_OP_PAD && x->attrs.dim >= 2 && plait_size_is_const(x->attrs.start) &&
           x->args[1]->op == PLAIT_OP_CONSTANT && x->args[1]->attrs.real == 0 &&
           x->args[1]->attrs.integer == 0;
}

/* Zeros that a model puts around x itself, often more on one side, need not be copied either. */
static plait_value absorb_padding(const selector *s, convolution *conv, plait_value x) {
    plait_sizes *sizes = s->graph->sizes;
    for (int32_t d = 0; d < conv->slides; d++)
        conv->after[d] = select_const(s, conv->geometry.padding[d]);
    for (; pads_with_zeros(x); x = x->args[0]) {
        int32_t dim = x->attrs.dim;
        plait_size added = plait_size_sub(sizes, x->shape.at[dim], x->args[0]->shape.at[dim]);
        conv->geometry.padding[dim - 2] += x->attrs.start->constant;
        conv->after[dim - 2] = plait_size_add(sizes, conv->after[dim - 2],
                                              plait_size_sub(sizes, added, x->attrs.start));
    }
    return x;
}

plait_value select_conv(const selector *s, const plait_node *node, plait_value zeros) {
    int32_t last = node->shape.dims - 1;
    plait_value x = node->args[0], weight = node->args[1];
    plait_value narrow[] = {select_find_pairs(s, x), select_find_pairs(s, weight)};
    if (narrow[0] && narrow[1] && select_conv_takes_words(s, node, 2))
        x = narrow[0], weight = narrow[1];
    convolution conv = {.weight = weight,
                        .geometry = node->attrs.conv,
                        .slides = last - 1,
                        .result = node->shape,
                        .group_inputs = weight->shape.at[1]};
    conv.x = plait_build_move(s->graph, absorb_padding(s, &conv, x), 1, last);
    conv.group_outputs =
        plait_size_div(s->graph->sizes, weight->shape.at[0], select_const(s, conv.geometry.groups));
    if (zeros) {
        plait_size one = select_const(s, 1), groups = select_const(s, conv.geometry.groups);
        plait_shape column = zeros->shape;
        column.at[0] = weight->shape.at[0];
        conv.zeros = plait_build_reshape(s->graph, plait_build_broadcast(s->graph, zeros, &column),
                                         &(plait_shape){3, {groups, one, conv.group_outputs}});
    }
    conv.result.at[last] = node->shape.at[1];
    for (int32_t d = 0; d < conv.slides; d++)
        conv.result.at[1 + d] = node->shape.at[2 + d];
    return conv.x ? plait_build_move(s->graph, convolve(s, conv), last, 1) : NULL;
}
