/* Padding with a tensor's own elements, and its gradient. A negative count removes elements. */
#include "graph/aten/nn/nn.h"

enum { REFLECT, REPLICATE };

/* One padded dimension. Its margins are the counts, or zero for negative ones. */
typedef struct margins {
    int32_t dim;
    plait_size before, after;
    plait_size removed; /* from the front */
} margins;

static int32_t count_padded(aten_lowering *l) {
    int32_t count = aten_list(l, "padding")->count / 2;
    if (count < l->shape.dims)
        return count;
    aten_refuse(l, "the input has too few dimensions");
    return 0;
}

/* The list starts with the last dimension. */
static margins read_margins(aten_lowering *l, int32_t pair) {
    const plait_argument *counts = aten_list(l, "padding")->items + 2 * (ptrdiff_t)pair;
    plait_size zero = aten_const(l, 0), before = aten_as_size(l, &counts[0]);
    margins m = {.dim = l->shape.dims - 1 - pair, .before = plait_size_max(l->sizes, before, zero)};
    m.after = plait_size_max(l->sizes, aten_as_size(l, &counts[1]), zero);
    m.removed = plait_size_sub(l->sizes, m.before, before);
    return m;
}

/* The element that each place of the padded dimension repeats, from place `start` on. */
static plait_value sources(aten_lowering *l, const margins *m, plait_size extent, plait_size start,
                           plait_size length) {
    plait_value i = plait_build_iota(l->graph, length);
    i = aten_add(l, i, aten_size(l, i, plait_size_sub(l->sizes, start, m->before)));
    plait_value last = aten_size(l, i, plait_size_affine(l->sizes, extent, 1, -1));
    if (l->variant == REPLICATE)
        return aten_binary(l, PLAIT_FN_MIN, aten_with_number(l, PLAIT_FN_MAX, i, 0), last);
    i = aten_unary(l, PLAIT_FN_ABS, i);
    return aten_sub(l, last, aten_unary(l, PLAIT_FN_ABS, aten_sub(l, last, i)));
}

static plait_value pad_outer_dims(aten_lowering *l, plait_value x) {
    for (int32_t pair = 1; pair < count_padded(l); pair++) {
        margins m = read_margins(l, pair);
        x = aten_pick(l, x, m.dim,
                      sources(l, &m, nn_extent(l, x, m.dim), m.removed, l->shape.at[m.dim]));
    }
    return x;
}

/* The margin before x, or after it. */
static plait_value make_margin(aten_lowering *l, plait_value x, int32_t dim, plait_size length,
                               bool is_last) {
    bool reflects = l->variant == REFLECT;
    plait_size start = is_last ? plait_size_affine(l->sizes, nn_extent(l, x, dim), 1, -1 - reflects)
                               : plait_size_affine(l->sizes, length, reflects, 0);
    x = plait_build_slice(l->graph, x, dim, start, reflects ? length : aten_const(l, 1), -1);
    plait_shape shape = aten_shape(l, x);
    shape.at[dim] = length;
    return plait_build_broadcast(l->graph, x, &shape);
}

/* Along the last dimension the margins are views, so that rows are copied whole. */
static plait_value pad(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    if (count_padded(l) == 0)
        return x;
    margins m = read_margins(l, 0);
    plait_value parts[] = {make_margin(l, x, m.dim, m.before, false), x,
                           make_margin(l, x, m.dim, m.after, true)};
    x = pad_outer_dims(l, plait_build_concat(l->graph, parts, PLAIT_COUNT_OF(parts), m.dim));
    return plait_build_slice(l->graph, x, m.dim, m.removed, l->shape.at[m.dim], 1);
}

/* What a margin of the gradient adds to the elements that it repeated. */
static plait_value fold_margin(aten_lowering *l, plait_value margin, int32_t dim, bool is_last) {
    plait_size extent = l->shape.at[dim], length = nn_extent(l, margin, dim);
    plait_size first = aten_const(l, l->variant == REFLECT);
    if (is_last)
        first = plait_size_affine(l->sizes, extent, 1, -1);
    if (is_last && l->variant == REFLECT)
        first = plait_size_sub(l->sizes, first, length);
    margin = l->variant == REFLECT ? nn_flip(l, margin, dim)
                                   : aten_reduce(l, PLAIT_FN_ADD, margin, 1U << dim);
    return nn_frame(l, margin, dim, plait_size_affine(l->sizes, first, -1, 0), extent, 0);
}

static plait_value pad_backward(aten_lowering *l) {
    plait_value x = nn_widened(l, "grad_output");
    for (int32_t pair = count_padded(l) - 1; pair >= 0; pair--) {
        margins m = read_margins(l, pair);
        plait_size extent = l->shape.at[m.dim];
        plait_size first = plait_size_affine(l->sizes, m.removed, -1, 0);
        plait_size start = plait_size_add(l->sizes, first, m.before);
        plait_size end = plait_size_add(l->sizes, start, extent);
        plait_value sum = nn_frame(l, x, m.dim, start, extent, 0);
        if (!plait_size_is(m.before, 0))
            sum = aten_add(l, sum,
                           fold_margin(l, nn_frame(l, x, m.dim, first, m.before, 0), m.dim, false));
        if (!plait_size_is(m.after, 0))
            sum = aten_add(l, sum,
                           fold_margin(l, nn_frame(l, x, m.dim, end, m.after, 0), m.dim, true));
        x = sum;
    }
    return x;
}

const aten_op aten_padding_ops[] = {
    {"reflection_pad1d.default", pad, REFLECT},
    {"reflection_pad2d.default", pad, REFLECT},
    {"reflection_pad3d.default", pad, REFLECT},
    {"replication_pad1d.default", pad, REPLICATE},
    {"replication_pad2d.default", pad, REPLICATE},
    {"replication_pad3d.default", pad, REPLICATE},
    {"reflection_pad1d_backward.default", pad_backward, REFLECT},
    {"reflection_pad2d_backward.default", pad_backward, REFLECT},
    {"reflection_pad3d_backward.default", pad_backward, REFLECT},
    {"replication_pad1d_backward.default", pad_backward, REPLICATE},
    {"replication_pad2d_backward.default", pad_backward, REPLICATE},
    {"replication_pad3d_backward.default", pad_backward, REPLICATE},
    {0},
};
