/* Seeing that an operand was made from something narrower, which a product can read instead. */
#include "graph/ir/primitive.h"
#include "kernels/select/selector.h"

/* The same view of another value. */
static plait_value view_of(const selector *s, plait_value view, plait_value x) {
    if (!x)
        return NULL;
    plait_node node = *view;
    node.dtype = x->dtype;
    node.args = &x;
    return plait_graph_add(s->graph, &node);
}

static bool is_conversion(plait_value x) {
    return x->op == PLAIT_OP_CAST && !x->attrs.integer;
}

plait_value select_find_narrow(const selector *s, plait_value x) {
    if (is_conversion(x))
        return x->args[0]->dtype == PLAIT_BF16 ? x->args[0] : NULL;
    return plait_node_family(x) == PLAIT_FAMILY_VIEW
               ? view_of(s, x, select_find_narrow(s, x->args[0]))
               : NULL;
}

plait_value select_find_pairs(const selector *s, plait_value x) {
    return s->has_pairs && x->shape.dims + 2 <= PLAIT_MAX_DIMS ? select_find_narrow(s, x) : NULL;
}

/* What may still come between a value and its codes. */
typedef enum stage { ONLY_CASTS, A_ZERO, A_SCALE } stage;

static select_codes find_codes(const selector *s, plait_value x, stage left);

/* bfloat16 holds a code, and the difference of two, exactly. */
static select_codes convert(const selector *s, select_codes found, plait_dtype dtype) {
    if (!found.codes || dtype == PLAIT_F32)
        return found;
    plait_value zero = found.zero ? find_codes(s, found.zero, ONLY_CASTS).codes : found.codes;
    found.is_rounded = found.scale;
    bool holds = found.scale
                     ? dtype == PLAIT_BF16
                     : zero && zero->dtype == found.codes->dtype && plait_dtypes[dtype].bytes > 1;
    return holds ? found : (select_codes){0};
}

static select_codes find_codes(const selector *s, plait_value x, stage left) {
    if (plait_node_family(x) == PLAIT_FAMILY_VIEW) {
        select_codes found = find_codes(s, x->args[0], left);
        return (select_codes){view_of(s, x, found.codes), view_of(s, x, found.zero),
                              view_of(s, x, found.scale), found.is_rounded};
    }
    if (is_conversion(x)) {
        plait_value from = x->args[0];
        bool is_code = from->dtype == PLAIT_U8 || from->dtype == PLAIT_I8;
        return convert(s, is_code ? (select_codes){.codes = from} : find_codes(s, from, left),
                       x->dtype);
    }
    bool scales = x->attrs.function == PLAIT_FN_MUL && left == A_SCALE;
    bool shifts = x->attrs.function == PLAIT_FN_SUB && left >= A_ZERO;
    if (x->op != PLAIT_OP_MAP || x->dtype != PLAIT_F32 || !(scales || shifts))
        return (select_codes){0};
    select_codes found = find_codes(s, x->args[0], scales ? A_ZERO : ONLY_CASTS);
    *(scales ? &found.scale : &found.zero) = x->args[1];
    return found.codes ? found : (select_codes){0};
}

select_codes select_find_codes(const selector *s, plait_value x) {
    return find_codes(s, x, A_SCALE);
}

plait_value select_flip_sign(const selector *s, plait_value codes) {
    plait_value sign = plait_build_integer(s->graph, codes->dtype, 128);
    return plait_build_bitcast(s->graph,
                               select_combine(s, PLAIT_FN_XOR, codes, sign, &codes->shape),
                               codes->dtype == PLAIT_U8 ? PLAIT_I8 : PLAIT_U8);
}

static plait_size repeats_through_reshape(const selector *s, plait_value x, int32_t dim) {
    plait_sizes *sizes = s->graph->sizes;
    plait_value from = x->args[0];
    plait_reshape_run run = {0};
    while (plait_reshape_next_run(sizes, &from->shape, &x->shape, &run) && run.to_end <= dim)
        continue;
    plait_size inner = select_const(s, 1), repeats = inner;
    for (int32_t d = run.from_end - 1; d >= run.from && repeats == inner; d--) {
        repeats = plait_size_mul(sizes, repeats, select_find_repeats(s, from, d));
        inner = plait_size_mul(sizes, inner, from->shape.at[d]);
    }
    bool is_alone =
        plait_size_product(sizes, x->shape.at + run.to, run.to_end - run.to) == x->shape.at[dim];
    return is_alone ? repeats : select_const(s, 1);
}

plait_size select_find_repeats(const selector *s, plait_value x, int32_t dim) {
    plait_size one = select_const(s, 1), extent = x->shape.at[dim];
    if (extent == one)
        return one;
    switch (x->op) {
    case PLAIT_OP_BROADCAST:
        return x->args[0]->shape.at[dim] == one ? extent : select_find_repeats(s, x->args[0], dim);
    case PLAIT_OP_CAST:
        return select_find_repeats(s, x->args[0], dim);
    case PLAIT_OP_PERMUTE:
        return select_find_repeats(s, x->args[0], x->attrs.order[dim]);
    case PLAIT_OP_RESHAPE:
        return repeats_through_reshape(s, x, dim);
    case PLAIT_OP_SLICE: {
        plait_size repeats = select_find_repeats(s, x->args[0], dim);
        bool is_aligned =
            x->attrs.dim != dim ||
            (x->attrs.step == 1 && repeats->low > 0 &&
             plait_size_is(plait_size_mod(s->graph->sizes, x->attrs.start, repeats), 0) &&
             plait_size_is(plait_size_mod(s->graph->sizes, extent, repeats), 0));
        return is_aligned ? repeats : one;
    }
    default:
        return one;
    }
}
