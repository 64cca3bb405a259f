/* Products of two quantized operands, in integers. With a = (p - y) s and b = (q - z) t,
 *
 *     sum a b = (sum p (q - z) - y sum (q - z)) s t,
 *
 * where the driver makes the first sum, and the rest is left to its epilogue or to a recipe. */
#include "graph/ir/primitive.h"
#include "kernels/select/selector.h"

#include <math.h>

/* An int32 holds a sum of this many products of differences of bytes. */
enum { MOST_TERMS = 1 << 15 };

/* Whether it is sure to be an integer; a constant must be one that `dtype` holds. */
static bool is_zero_point(plait_value x, plait_dtype dtype) {
    x = plait_value_behind_views(x);
    if (x->op == PLAIT_OP_CAST)
        return !x->attrs.integer && !plait_dtype_is_float(x->args[0]->dtype);
    double steps = x->attrs.real + (dtype == PLAIT_I8 ? 128 : 0);
    return x->op == PLAIT_OP_CONSTANT && steps == floor(steps) && steps >= 0 && steps <= UINT8_MAX;
}

/* Gives size 1 to each of `dims`, if x is the same all along them. No x is fine too. */
static bool collapse(const selector *s, plait_value *x, uint32_t dims) {
    plait_value whole = *x;
    for (int32_t d = 0; *x && d < whole->shape.dims; d++) {
        if (!(dims >> d & 1))
            continue;
        if (whole->shape.at[d]->low < 1 || select_find_repeats(s, whole, d) != whole->shape.at[d])
            return false;
        *x = plait_build_slice(s->graph, *x, d, select_const(s, 0), select_const(s, 1), 1);
    }
    return true;
}

/* The operand as codes of type `wanted`, with an int32 zero point. That and the scale have lost
 * `dims`. False if it is not of that form. */
static bool take_operand(const selector *s, plait_value x, uint32_t dims, plait_dtype wanted,
                         select_codes *found) {
    *found = select_find_codes(s, x);
    if (!found->codes || found->is_rounded ||
        (found->zero && !is_zero_point(found->zero, found->codes->dtype)) ||
        !collapse(s, &found->zero, dims) || !collapse(s, &found->scale, dims))
        return false;
    plait_graph *graph = s->graph;
    found->zero = found->zero ? plait_build_cast(graph, found->zero, PLAIT_I32) : NULL;
    if (found->codes->dtype == wanted)
        return true;
    found->codes = select_flip_sign(s, found->codes);
    plait_shape shape = x->shape;
    for (int32_t d = 0; d < shape.dims; d++)
        shape.at[d] = found->zero ? found->zero->shape.at[d] : select_const(s, 1);
    plait_value moved = plait_build_integer(graph, PLAIT_I32, wanted == PLAIT_U8 ? 128 : -128);
    found->zero = found->zero ? select_combine(s, PLAIT_FN_ADD, found->zero, moved, &shape)
                              : plait_build_broadcast(graph, moved, &shape);
    return found->codes && found->zero;
}

/* What belongs to each output channel of a weight, where the result has its channels. */
static plait_value by_column(const selector *s, const plait_node *node, plait_value x) {
    return node->op == PLAIT_OP_CONV ? plait_build_move(s->graph, x, 0, 1) : x;
}

/* A convolution's input is padded with what stands for zero. */
static plait_value convolve_codes(const selector *s, plait_node node, select_codes a,
                                  select_codes b) {
    plait_value args[] = {a.codes, b.codes};
    for (int32_t d = 2; a.zero && d < node.shape.dims; d++) {
        plait_size padding = select_const(s, node.attrs.conv.padding[d - 2]);
        plait_value fill = plait_build_reshape(s->graph, a.zero, &(plait_shape){0});
        args[0] = plait_build_pad(s->graph, args[0], d, padding, padding,
                                  plait_build_cast(s->graph, fill, PLAIT_U8));
        node.attrs.conv.padding[d - 2] = 0;
    }
    node.args = args;
    return args[0] ? select_conv(s, &node, b.zero) : NULL;
}

plait_value select_in_integers(const selector *s, const plait_node *node) {
    plait_graph *graph = s->graph;
    const plait_shape *shape = &node->shape, *weight = &node->args[1]->shape;
    bool is_conv = node->op == PLAIT_OP_CONV;
    uint32_t all = (1U << shape->dims) - 1, last = 1U << (shape->dims - 1);
    uint32_t summed = is_conv ? all - 1 : last >> 1;
    plait_size terms = is_conv ? plait_size_product(graph->sizes, weight->at + 1, weight->dims - 1)
                               : weight->at[weight->dims - 2];
    select_codes a, b;
    if ((node->dtype != PLAIT_I32 && (node->dtype != PLAIT_F32 || terms->high > MOST_TERMS)) ||
        shape->dims + 2 > PLAIT_MAX_DIMS || (is_conv && !select_conv_takes_words(s, node, 4)) ||
        !take_operand(s, node->args[1], summed, PLAIT_I8, &b) ||
        !take_operand(s, node->args[0], is_conv ? all : last, PLAIT_U8, &a))
        return NULL;

    plait_value sums =
        is_conv ? convolve_codes(s, *node, a, b) : select_matmul(s, a.codes, b.codes, b.zero);
    if (a.zero) {
        plait_value wide = plait_build_cast(graph, b.codes, PLAIT_I32);
        wide = b.zero ? select_combine(s, PLAIT_FN_SUB, wide, b.zero, weight) : wide;
        plait_value totals =
            by_column(s, node, plait_build_reduce(graph, PLAIT_FN_ADD, wide, summed));
        sums = select_combine(s, PLAIT_FN_SUB, sums,
                              select_combine(s, PLAIT_FN_MUL, totals, a.zero, shape), shape);
    }
    sums = plait_build_cast(graph, sums, node->dtype);
    b.scale = b.scale ? by_column(s, node, b.scale) : NULL;
    plait_value scale = a.scale && b.scale
                            ? select_combine(s, PLAIT_FN_MUL, a.scale, b.scale, shape)
                        : a.scale ? a.scale
                                  : b.scale;
    return scale ? select_combine(s, PLAIT_FN_MUL, sums, scale, shape) : sums;
}
