/* PyTorch flattens the leading dimensions around every linear layer. Only the outermost of them
 * could be split while they are one, so the flattening is moved past the layer, where it meets its
 * inverse and vanishes. */
#include "graph/ir/build.h"
#include "graph/ir/rewrite.h"
#include "scheduler/passes.h"

/* The matrix `x` with its rows as the dimensions that were flattened into them, or NULL. */
static plait_value find_unflat(plait_graph *graph, plait_value x) {
    if (x->op != PLAIT_OP_RESHAPE || x->shape.dims != 2)
        return NULL;
    plait_shape shape = x->args[0]->shape;
    /* Packing the other operand takes a dimension more. */
    for (int32_t rows = 2; rows < shape.dims && rows + 1 < PLAIT_MAX_DIMS; rows++) {
        if (plait_size_product(graph->sizes, shape.at, rows) == x->shape.at[0] &&
            plait_size_product(graph->sizes, shape.at + rows, shape.dims - rows) ==
                x->shape.at[1]) {
            shape.at[rows] = x->shape.at[1];
            shape.dims = rows + 1;
            return plait_build_reshape(graph, x, &shape);
        }
    }
    return NULL;
}

static plait_value unflatten_matmul(plait_graph *graph, const plait_node *node) {
    plait_value a = find_unflat(graph, node->args[0]), b = node->args[1];
    if (!a)
        return NULL;
    plait_shape repeated = a->shape;
    repeated.at[repeated.dims - 2] = b->shape.at[0];
    repeated.at[repeated.dims - 1] = b->shape.at[1];
    return plait_build_matmul(graph, a, plait_build_broadcast(graph, b, &repeated));
}

/* For the bias, and whatever else is the same for every row. */
static plait_value unflatten_map(plait_graph *graph, plait_node node) {
    plait_value unflat = NULL, args[3];
    for (int32_t i = 0; i < node.arg_count; i++) {
        plait_value x = node.args[i];
        plait_value found = unflat ? NULL : find_unflat(graph, x);
        if (found)
            unflat = found;
        else if (x->op != PLAIT_OP_BROADCAST || !plait_size_is(x->args[0]->shape.at[0], 1))
            return NULL;
    }
    if (!unflat)
        return NULL;
    for (int32_t i = 0; i < node.arg_count; i++)
        args[i] = plait_build_reshape(graph, node.args[i], &unflat->shape);
    node.args = args;
    return plait_graph_add(graph, &node);
}

static plait_value unflatten(void *context, plait_graph *graph, plait_value old,
                             const plait_value *made) {
    (void)context;
    if (old->shape.dims != 2 || (old->op != PLAIT_OP_MATMUL && old->op != PLAIT_OP_MAP))
        return NULL;
    plait_node node = plait_node_carry(graph, old, made);
    plait_value unflat =
        old->op == PLAIT_OP_MATMUL ? unflatten_matmul(graph, &node) : unflatten_map(graph, node);
    return unflat ? plait_build_reshape(graph, unflat, &old->shape) : NULL;
}

plait_graph *plait_unflatten(const plait_graph *graph, plait_arena *arena) {
    return plait_graph_rewrite(graph, arena, unflatten, NULL);
}
