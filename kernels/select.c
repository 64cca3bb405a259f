#include "kernels/select.h"

#include "graph/ir/build.h"
#include "graph/ir/primitive.h"
#include "graph/ir/rewrite.h"

#include <math.h>

typedef struct selector {
    plait_graph *graph;
    const int64_t *symbols;
    int64_t panel;
} selector;

static plait_size constant(const selector *s, int64_t value) {
    return plait_size_const(s->graph->sizes, value);
}

static plait_value move_dim(const selector *s, plait_value x, int32_t from, int32_t to) {
    int32_t order[PLAIT_MAX_DIMS];
    for (int32_t d = 0, next = 0; x && d < x->shape.dims; d++) {
        next += next == from;
        order[d] = d == to ? from : next++;
    }
    return plait_build_permute(s->graph, x, order);
}

/* Splits dimension `dim` into `outer` by `inner`. */
static plait_value split_dim(const selector *s, plait_value x, int32_t dim, plait_size outer,
                             plait_size inner) {
    if (!x || x->shape.dims == PLAIT_MAX_DIMS)
        return plait_graph_fail(s->graph, PLAIT_UNSUPPORTED, "an operand has too many dimensions");
    plait_shape shape = {.dims = x->shape.dims + 1};
    for (int32_t d = 0; d < shape.dims; d++)
        shape.at[d] = d < dim        ? x->shape.at[d]
                      : d == dim     ? outer
                      : d == dim + 1 ? inner
                                     : x->shape.at[d - 1];
    return plait_build_reshape(s->graph, x, &shape);
}

/* Splits a dimension into blocks of `length`, and fills up the last. */
static plait_value split_into_blocks(const selector *s, plait_value x, int32_t dim, int64_t length,
                                     plait_value fill) {
    plait_sizes *sizes = s->graph->sizes;
    plait_size blocks = plait_size_ceil_div(sizes, x->shape.at[dim], length);
    plait_size spare =
        plait_size_sub(sizes, plait_size_affine(sizes, blocks, length, 0), x->shape.at[dim]);
    x = plait_build_pad(s->graph, x, dim, constant(s, 0), spare, fill);
    return split_dim(s, x, dim, blocks, constant(s, length));
}

/* x in memory with its last dimension consecutive. What is repeated is stored only once. */
static plait_value in_memory(const selector *s, plait_value x) {
    if (x && x->op == PLAIT_OP_BROADCAST)
        x = plait_build_broadcast(s->graph, plait_build_store(s->graph, x->args[0], true),
                                  &x->shape);
    return plait_build_store(s->graph, x, true);
}

/* [batch..., depth..., N] as [batch..., panel, depth..., column of the panel]. */
static plait_value pack(const selector *s, plait_value b, int32_t batch_dims) {
    if (!b)
        return NULL;
    int32_t last = b->shape.dims - 1;
    b = split_into_blocks(s, b, last, s->panel, plait_build_real(s->graph, b->dtype, 0));
    return plait_build_store(s->graph, move_dim(s, b, last, batch_dims), false);
}

static plait_value multiply(const selector *s, plait_value a, plait_value b) {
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
        plait_value flat = multiply(s, plait_build_reshape(graph, a, &a_flat),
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
    node.args = (plait_value[]){in_memory(s, a), b};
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
        plait_size padding = constant(s, conv->geometry.padding[d]);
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
    conv.x = in_memory(s, conv.x);
    plait_value x = windows(s, conv);
    x = split_dim(s, x, channel, constant(s, conv.geometry.groups), constant(s, 1));
    plait_value weight = plait_build_store(graph, move_dim(s, conv.weight, 0, channel), false);
    if (!x || !weight)
        return NULL;
    plait_shape shape = x->shape;
    shape.at[channel + 1] = conv.group_outputs;
    x = plait_build_broadcast(graph, x, &shape);
    shape.at[channel] = conv.result.at[channel];
    shape.at[channel + 1] = constant(s, 1);
    weight = plait_build_broadcast(graph, move_dim(s, weight, channel, 0), &shape);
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
    plait_size groups = constant(s, conv.geometry.groups);
    plait_size rows = plait_size_product(graph->sizes, conv.result.at, conv.slides + 1);
    plait_size depth = plait_size_product(graph->sizes, conv.weight->shape.at + 1, conv.slides + 1);
    plait_value a =
        plait_build_reshape(graph, windows(s, conv), &(plait_shape){3, {rows, groups, depth}});
    plait_value b = plait_build_reshape(graph, conv.weight,
                                        &(plait_shape){3, {groups, conv.group_outputs, depth}});
    plait_value product = multiply(s, move_dim(s, a, 1, 0), move_dim(s, b, 1, 2));
    return plait_build_reshape(graph, move_dim(s, product, 0, 1), &conv.result);
}

static plait_value convolve_directly(const selector *s, convolution conv) {
    /* Without padding, the taps along the last dimension are one run of memory. With few channels,
     * that is worth a padded copy. */
    enum { FEW_CHANNELS = 8 };
    if (conv.geometry.groups == 1 && conv.group_inputs->high <= FEW_CHANNELS)
        pad_explicitly(s, &conv);
    int32_t last = conv.slides + 2;
    plait_value weight =
        split_dim(s, conv.weight, 0, constant(s, conv.geometry.groups), conv.group_outputs);
    weight = pack(s, move_dim(s, move_dim(s, weight, 2, last), 1, last), 1);
    plait_node node = {.op = PLAIT_OP_CONV,
                       .dtype = PLAIT_F32,
                       .shape = conv.result,
                       .arg_count = 2,
                       .args = (plait_value[]){in_memory(s, conv.x), weight},
                       .attrs = {.conv = conv.geometry, .panel = s->panel}};
    return plait_graph_add(s->graph, &node);
}

static plait_value convolve(const selector *s, const plait_node *node) {
    int32_t last = node->shape.dims - 1;
    plait_value weight = node->args[1];
    convolution conv = {.x = move_dim(s, node->args[0], 1, last),
                        .weight = weight,
                        .geometry = node->attrs.conv,
                        .slides = last - 1,
                        .result = node->shape,
                        .group_inputs = weight->shape.at[1]};
    conv.group_outputs =
        plait_size_div(s->graph->sizes, weight->shape.at[0], constant(s, conv.geometry.groups));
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
    return move_dim(s, result, last, 1);
}

static plait_value attend(const selector *s, plait_node node) {
    plait_value args[4];
    for (int32_t i = 0; i < node.arg_count; i++)
        args[i] = in_memory(s, node.args[i]);
    node.args = args;
    return plait_graph_add(s->graph, &node);
}

/* How many steps of `dim`, the outermost that is reduced, to fold at a time; 0 for all at once.
 * With few results, blocks give every thread some. Down long columns, they keep to a few rows of
 * memory. */
static int64_t find_fold_block(const selector *s, plait_value x, uint32_t reduced, int32_t dim) {
    enum {
        LARGE = 1 << 18,
        FEW_RESULTS = 32,
        BLOCK_ELEMENTS = 1 << 13,
        LONG_ROW = 256,
        BLOCK_ROWS = 16
    };
    double results = 1, inner = 1, steps = plait_size_estimate(x->shape.at[dim], s->symbols);
    for (int32_t d = 0; d < x->shape.dims; d++) {
        double extent = plait_size_estimate(x->shape.at[d], s->symbols);
        results *= reduced >> d & 1 ? 1 : extent;
        inner *= d > dim ? extent : 1;
    }
    if (plait_size_estimate(plait_shape_count(s->graph->sizes, &x->shape), s->symbols) < LARGE ||
        x->shape.dims == PLAIT_MAX_DIMS)
        return 0;
    bool is_column = !(reduced >> (x->shape.dims - 1) & 1) && inner >= LONG_ROW;
    if (is_column)
        return steps >= 4 * BLOCK_ROWS ? BLOCK_ROWS : 0;
    return results < FEW_RESULTS ? (int64_t)ceil(BLOCK_ELEMENTS / inner) : 0;
}

static plait_value fold(const selector *s, plait_function function, plait_value x,
                        uint32_t reduced) {
    plait_graph *graph = s->graph;
    int32_t dim = 0;
    while (dim < x->shape.dims && (!(reduced >> dim & 1) || plait_size_is(x->shape.at[dim], 1)))
        dim++;
    int64_t block = dim < x->shape.dims ? find_fold_block(s, x, reduced, dim) : 0;
    plait_value whole = plait_build_reduce(graph, function, x, reduced);
    /* Blocks of one step, with nothing else to fold, would be a copy. */
    if (!whole || block == 0 || (block == 1 && reduced >> (dim + 1) == 0))
        return whole;
    plait_node identity = {.op = PLAIT_OP_CONSTANT,
                           .dtype = x->dtype,
                           .attrs = plait_fold_identity(function, x->dtype)};
    x = split_into_blocks(s, x, dim, block, plait_graph_add(graph, &identity));
    x = plait_build_store(
        graph, plait_build_reduce(graph, function, x, reduced >> dim << (dim + 1)), true);
    return plait_build_reshape(graph, plait_build_reduce(graph, function, x, 1U << dim),
                               &whole->shape);
}

static plait_value select_node(void *context, plait_graph *graph, plait_value old,
                               const plait_value *made) {
    selector *s = context;
    s->graph = graph;
    plait_node node = plait_node_carry(graph, old, made);
    switch (node.op) {
    case PLAIT_OP_MATMUL:
        return multiply(s, node.args[0], node.args[1]);
    case PLAIT_OP_CONV:
        return convolve(s, &node);
    case PLAIT_OP_ATTENTION:
        return attend(s, node);
    case PLAIT_OP_REDUCE:
        return fold(s, node.attrs.function, node.args[0], node.attrs.reduced);
    default:
        return NULL;
    }
}

plait_graph *plait_kernels_select(const plait_graph *graph, const plait_isa *isa,
                                  const int64_t *symbols, plait_arena *arena) {
    selector s = {.symbols = symbols, .panel = (int64_t)isa->lanes * isa->tile_vectors};
    return plait_graph_rewrite(graph, arena, select_node, &s);
}
