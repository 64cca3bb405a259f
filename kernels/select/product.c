/* How matmuls are computed. */
#include "kernels/select/selector.h"

plait_value select_pack(const selector *s, plait_value b, int32_t batch_dims) {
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
    b = node.attrs.panel ? select_pack(s, b, batch_dims) : plait_build_store(graph, b, false);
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
