/* Every sort becomes a rising sort of the rows of a matrix of integers. */
#include "kernels/select/selector.h"

static plait_value with_integer(plait_graph *graph, plait_function function, plait_value x,
                                int64_t number) {
    if (!x)
        return NULL;
    plait_value constant = plait_build_integer(graph, x->dtype, number);
    return plait_build_binary(graph, function, x,
                              plait_build_broadcast(graph, constant, &x->shape));
}

/* Integers in the order of x. Both zeros get one key, and every NaN the greatest. */
static plait_value make_keys(plait_graph *graph, plait_value x) {
    bool is_wide = plait_dtypes[x->dtype].bytes == 8;
    plait_dtype dtype = is_wide ? PLAIT_I64 : PLAIT_I32;
    if (!plait_dtype_is_float(x->dtype))
        return plait_build_cast(graph, x, dtype);
    int64_t greatest = is_wide ? INT64_MAX : INT32_MAX;
    x = plait_build_cast(graph, x, plait_dtypes[x->dtype].compute);
    plait_value size =
        with_integer(graph, PLAIT_FN_AND, plait_build_bitcast(graph, x, dtype), greatest);
    plait_value keys = plait_build_where(graph, with_integer(graph, PLAIT_FN_LT, x, 0),
                                         plait_build_unary(graph, PLAIT_FN_NEG, size), size);
    return plait_build_where(graph, plait_build_binary(graph, PLAIT_FN_EQ, x, x), keys,
                             with_integer(graph, PLAIT_FN_OR, size, greatest));
}

plait_value select_sort(const selector *s, const plait_node *node) {
    plait_graph *graph = s->graph;
    plait_value x = node->args[0], keys = make_keys(graph, x);
    if (node->attrs.integer)
        keys = plait_build_unary(graph, PLAIT_FN_NOT, keys);
    int32_t last = node->attrs.dim;
    plait_shape rows = {2,
                        {plait_size_product(graph->sizes, x->shape.at, last), x->shape.at[last]}};
    keys = select_in_memory(s, plait_build_reshape(graph, keys, &rows));
    return plait_build_reshape(graph, plait_build_sort(graph, keys, node->shape.at[last], false),
                               &node->shape);
}
