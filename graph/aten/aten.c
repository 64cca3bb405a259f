#include "graph/aten/aten.h"

#include <string.h>

#include "graph/aten/lowering.h"
#include "graph/base/integer.h"

static const aten_op *const families[] = {
    aten_view_ops,        aten_pointwise_ops,     aten_product_ops,      aten_activation_ops,
    aten_norm_ops,        aten_join_ops,          aten_constructor_ops,  aten_reduction_ops,
    aten_convolution_ops, aten_unfold_ops,        aten_average_pool_ops, aten_max_pool_ops,
    aten_padding_ops,     aten_resample_ops,      aten_area_ops,         aten_grid_sample_ops,
    aten_attention_ops,   aten_transformer_ops,   aten_loss_ops,         aten_ctc_ops,
    aten_margin_loss_ops, aten_embedding_bag_ops, aten_recurrent_ops,    aten_index_ops,
    aten_scatter_ops,     aten_sort_ops,          aten_comparison_ops,   aten_elementary_ops,
    aten_special_ops,     aten_bits_ops,          aten_distance_ops,     aten_histogram_ops,
    aten_trilinear_ops,   aten_random_ops,        aten_strided_ops,      aten_grouped_ops,
    aten_quantized_ops,
};

static const aten_op *find_op(const char *name) {
    static const char prefix[] = "aten.";
    if (strncmp(name, prefix, strlen(prefix)) == 0)
        name += strlen(prefix);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(families); i++)
        for (const aten_op *op = families[i]; op->name; op++)
            if (strcmp(op->name, name) == 0)
                return op;
    return NULL;
}

const char *plait_aten_name(int32_t index) {
    for (int32_t i = 0; i < PLAIT_COUNT_OF(families); i++)
        for (const aten_op *op = families[i]; op->name; op++)
            if (index-- == 0)
                return op->name;
    return NULL;
}

plait_value aten_refuse(aten_lowering *l, const char *reason) {
    return plait_graph_fail(l->graph, PLAIT_UNSUPPORTED, "%s", reason);
}

bool aten_wants(const aten_lowering *l, int32_t index) {
    return index < l->node->result_count && l->types[index].present;
}

/* Holds a result to its captured type. PyTorch may spell an equal size in another way. */
static plait_value conform(aten_lowering *l, plait_value value, const plait_tensor_type *type) {
    if (!value)
        return aten_refuse(l, "one of the op's results is not implemented");
    if (value->dtype == plait_dtypes[type->dtype].compute)
        value = aten_cast(l, value, type->dtype);
    plait_shape shape = aten_shape(l, value);
    if (aten_dtype(value) != type->dtype || shape.dims != type->shape.dims)
        return aten_refuse(l, "the result's type is not the one that PyTorch gave");
    for (int32_t d = 0; d < shape.dims; d++) {
        plait_size size = type->shape.at[d];
        if (shape.at[d] != size &&
            plait_graph_require_equal(l->graph, shape.at[d], size, "a size of the result"))
            value = plait_build_slice(l->graph, value, d, aten_const(l, 0), size, 1);
    }
    return value;
}

static void lower_node(aten_lowering *l, plait_value *results) {
    const aten_op *op = find_op(l->node->origin.op);
    if (!op || l->node->obstacle) {
        aten_refuse(l, op ? l->node->obstacle : "Plait does not implement this op");
        return;
    }
    l->variant = op->variant;
    l->results[0] = op->lower(l);
    for (int32_t i = 0; i < l->node->result_count; i++)
        if (aten_wants(l, i))
            results[i] = conform(l, l->results[i], &l->types[i]);
}

plait_status plait_aten_lower(plait_graph *graph, const plait_capture *capture,
                              const plait_aten_node *node, plait_value *values,
                              plait_error *error) {
    aten_lowering l = {.graph = graph, .sizes = graph->sizes, .node = node, .operands = values};
    l.types = node->result_count ? &capture->tensors[node->first_result] : NULL;
    l.results =
        PLAIT_NEW(graph->arena, plait_value, plait_max(node->result_count, ATEN_MAX_RESULTS));
    l.shape = aten_shape(&l, NULL);
    int32_t first = 0;
    while (first < node->result_count && !aten_wants(&l, first))
        first++;
    if (first < node->result_count) {
        l.dtype = l.types[first].dtype;
        l.shape.dims = l.types[first].shape.dims;
        for (int32_t d = 0; d < l.shape.dims; d++)
            l.shape.at[d] = l.types[first].shape.at[d];
    }
    graph->origin = &node->origin;
    lower_node(&l, values + node->first_result);
    if (plait_graph_status(graph, error) == PLAIT_OK)
        return PLAIT_OK;
    /* PyTorch accepted the node, so what a builder rejects is only beyond Plait. */
    error->status = PLAIT_UNSUPPORTED;
    return PLAIT_UNSUPPORTED;
}
