/* The operands of products, in the forms that their drivers read. */
#include "kernels/runtime/tiled.h"
#include "kernels/select/selector.h"

static int64_t count_in_word(plait_value x) {
    return x && plait_dtypes[x->dtype].bytes < 4 ? 4 / plait_dtypes[x->dtype].bytes : 1;
}

plait_value select_fill_up(const selector *s, plait_value x, int32_t dim, int64_t unit) {
    if (!x)
        return NULL;
    plait_sizes *sizes = s->graph->sizes;
    plait_size whole =
        plait_size_affine(sizes, plait_size_ceil_div(sizes, x->shape.at[dim], unit), unit, 0);
    return plait_build_pad(s->graph, x, dim, select_const(s, 0),
                           plait_size_sub(sizes, whole, x->shape.at[dim]),
                           plait_build_real(s->graph, x->dtype, 0));
}

plait_value select_whole_words(const selector *s, plait_value x, int32_t dim) {
    return select_fill_up(s, x, dim, count_in_word(x));
}

/* Strides must be whole words too, so narrow elements are stored without gaps. */
plait_value select_store_words(const selector *s, plait_value x) {
    if (count_in_word(x) == 1)
        return select_in_memory(s, x);
    int32_t last = x->shape.dims - 1;
    return select_store(s, select_whole_words(s, select_before_store(s, x, last), last), false);
}

/* Blocks of the last dimension, which are counted by a new dimension at `place`. */
static plait_value in_columns(const selector *s, plait_value x, int64_t width, int32_t place) {
    if (!x)
        return NULL;
    int32_t last = x->shape.dims - 1;
    x = select_blocks(s, x, last, width, plait_build_real(s->graph, x->dtype, 0));
    return plait_build_move(s->graph, x, last, place);
}

plait_value select_pack(const selector *s, plait_value b, int32_t batch_dims) {
    if (!b)
        return NULL;
    int32_t depth = b->shape.dims - 2;
    int64_t each = count_in_word(b);
    plait_size words = plait_size_ceil_div(s->graph->sizes, b->shape.at[depth], each);
    b = in_columns(s, select_whole_words(s, b, depth), s->panel, batch_dims);
    if (each == 1)
        return select_store(s, b, false);
    b = select_split_dim(s, b, depth + 1, words, select_const(s, each));
    return plait_build_store(s->graph, plait_build_move(s->graph, b, depth + 2, depth + 3), false);
}

plait_value select_pack_zeros(const selector *s, plait_value zeros, const plait_shape *shape) {
    zeros = plait_build_broadcast(s->graph, zeros, shape);
    return plait_build_store(s->graph, select_fill_up(s, zeros, shape->dims - 1, s->panel), false);
}

/* How many k share a zero point and a scale, or 0 if that does not suit a driver. */
static int64_t find_group(const selector *s, select_codes b) {
    enum { SHORTEST_GROUP = 8 };
    int64_t depth = b.codes->shape.at[0]->constant, group = depth;
    plait_value parameters[] = {b.zero, b.scale};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(parameters); i++) {
        int64_t own = parameters[i] ? select_find_repeats(s, parameters[i], 0)->constant : depth;
        group = own > 0 && group % own == 0 ? own : own > 0 && own % group == 0 ? group : 1;
    }
    return group == depth                              ? depth + depth % 2
           : group >= SHORTEST_GROUP && group % 2 == 0 ? group
                                                       : 0;
}

/* [group, 1, N], with `usual` in place of one that is missing. */
static plait_value by_group(const selector *s, plait_value x, const plait_shape *shape,
                            int64_t group, double usual) {
    plait_size groups = plait_size_ceil_div(s->graph->sizes, shape->at[0], group);
    x = x ? x
          : plait_build_broadcast(s->graph, plait_build_real(s->graph, PLAIT_F32, usual), shape);
    x = plait_build_slice(s->graph, x, 0, select_const(s, 0), groups, group);
    return select_split_dim(s, x, 0, groups, select_const(s, 1));
}

bool select_pack_codes(const selector *s, select_codes b, plait_node *node, plait_value *args) {
    plait_graph *graph = s->graph;
    if (!b.codes || b.codes->shape.dims != 2 || !plait_size_is_const(b.codes->shape.at[0]) ||
        b.codes->shape.at[0]->constant == 0 || !find_group(s, b))
        return false;
    int64_t group = find_group(s, b);
    const plait_shape shape = b.codes->shape;
    plait_value zero = by_group(s, b.zero, &shape, group, 0);
    bool is_unsigned = b.codes->dtype == PLAIT_U8;
    if (is_unsigned && zero) {
        b.codes = select_flip_sign(s, b.codes);
        zero = select_combine(s, PLAIT_FN_SUB, zero, plait_build_real(graph, PLAIT_F32, 128),
                              &zero->shape);
    }
    plait_coding coding = b.is_rounded                       ? PLAIT_ROUNDED_CODES
                          : b.scale || b.zero || is_unsigned ? PLAIT_SCALED_CODES
                                                             : PLAIT_PLAIN_CODES;
    node->attrs =
        (plait_attrs){.panel = s->panel, .integer = PLAIT_CODED, .index = coding, .step = group};
    node->arg_count = coding == PLAIT_PLAIN_CODES ? 2 : 3;
    plait_value both = plait_build_concat(
        graph, (plait_value[]){zero, by_group(s, b.scale, &shape, group, 1)}, 2, 1);
    plait_value codes = select_fill_up(s, b.codes, 0, 2);
    args[1] = plait_build_store(graph, in_columns(s, codes, s->panel / 2, 0), false);
    args[2] = plait_build_store(graph, in_columns(s, both, s->panel / 2, 0), false);
    return true;
}
