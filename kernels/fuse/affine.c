/* Indices that are arithmetic on positions and sizes. Such a gather is a view: its loads can be
 * consecutive, and its operand need not be in memory. */
#include "kernels/fuse/nest.h"

/* These keep the search short, and every coefficient of an address far from overflow. */
enum { MOST_NODES = 48, MOST_TERMS = 8, LARGEST_COEFFICIENT = 1 << 24 };

static bool is_small(int64_t number) {
    return number >= -LARGEST_COEFFICIENT && number <= LARGEST_COEFFICIENT;
}

static plait_size if_modest(plait_size size) {
    bool modest = size && size->term_count <= MOST_TERMS && is_small(size->constant);
    for (int32_t i = 0; modest && i < size->term_count; i++)
        modest = is_small(size->terms[i].coefficient);
    return modest ? size : NULL;
}

static plait_size apply(plait_sizes *sizes, plait_function function, plait_size a, plait_size b) {
    /* Only here does rounding down agree with rounding toward zero. */
    bool divides = b->low > 0 && plait_size_at_most(sizes, plait_size_const(sizes, 0), a);
    switch (function) {
    case PLAIT_FN_ADD:
        return plait_size_add(sizes, a, b);
    case PLAIT_FN_SUB:
        return plait_size_sub(sizes, a, b);
    case PLAIT_FN_MUL:
        return plait_size_mul(sizes, a, b);
    case PLAIT_FN_NEG:
        return plait_size_affine(sizes, a, -1, 0);
    case PLAIT_FN_ABS:
        return plait_size_max(sizes, a, plait_size_affine(sizes, a, -1, 0));
    case PLAIT_FN_MIN:
        return plait_size_min(sizes, a, b);
    case PLAIT_FN_MAX:
        return plait_size_max(sizes, a, b);
    case PLAIT_FN_DIV:
        return divides ? plait_size_div(sizes, a, b) : NULL;
    case PLAIT_FN_REM:
        return divides ? plait_size_mod(sizes, a, b) : NULL;
    default:
        return NULL;
    }
}

/* Whether the search can succeed. It must be known first, since an empty view has no index. */
static bool is_arithmetic(plait_value node, int32_t *nodes_left) {
    bool fits = --*nodes_left >= 0 && node->dtype == PLAIT_I64 && node->op != PLAIT_OP_SOURCE &&
                (node->op == PLAIT_OP_MAP || plait_node_family(node) == PLAIT_FAMILY_VIEW ||
                 plait_node_family(node) == PLAIT_FAMILY_LEAF);
    for (int32_t d = 0; d < node->shape.dims; d++)
        fits &= !plait_size_is(node->shape.at[d], 0);
    for (int32_t i = 0; fits && i < node->arg_count; i++)
        fits = is_arithmetic(node->args[i], nodes_left);
    return fits;
}

static plait_size evaluate(const plait_fusion *fusion, plait_value node, const plait_index *index) {
    if (plait_node_family(node) == PLAIT_FAMILY_LEAF)
        return if_modest(plait_leaf_size(fusion, node, index));
    if (plait_node_family(node) == PLAIT_FAMILY_VIEW) {
        plait_index source = plait_view_source(fusion->sizes, node, index);
        return evaluate(fusion, node->args[0], &source);
    }
    plait_size a = evaluate(fusion, node->args[0], index);
    plait_size b = node->arg_count > 1 ? evaluate(fusion, node->args[1], index) : a;
    return a && b ? if_modest(apply(fusion->sizes, node->attrs.function, a, b)) : NULL;
}

plait_size plait_leaf_size(const plait_fusion *fusion, plait_value leaf, const plait_index *index) {
    return leaf->op == PLAIT_OP_CONSTANT ? plait_size_const(fusion->sizes, leaf->attrs.integer)
           : leaf->op == PLAIT_OP_SIZE   ? leaf->attrs.start
           : leaf->op == PLAIT_OP_STEP   ? fusion->trip
                                         : index->at[0];
}

plait_size plait_value_as_size(const plait_fusion *fusion, plait_value node,
                               const plait_index *index) {
    return is_arithmetic(node, &(int32_t){MOST_NODES}) ? evaluate(fusion, node, index) : NULL;
}
