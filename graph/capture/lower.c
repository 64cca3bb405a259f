#include "graph/capture/lower.h"

#include "graph/aten/aten.h"

plait_status plait_capture_lower(const plait_capture *capture, plait_graph **graph,
                                 plait_error *error) {
    plait_graph *made = plait_graph_create(capture->arena, capture->sizes, capture->symbol_count);
    plait_value *values = PLAIT_NEW(capture->arena, plait_value, capture->tensor_count);
    for (int32_t i = 0; i < capture->source_count; i++)
        values[i] = plait_graph_add_source(made, capture->sources[i]);
    PLAIT_TRY(plait_graph_status(made, error));
    for (int32_t i = 0; i < capture->node_count; i++)
        PLAIT_TRY(plait_aten_lower(made, capture, &capture->nodes[i], values, error));
    for (int32_t i = 0; i < capture->output_count; i++)
        plait_graph_add_output(made, capture->outputs[i], values[capture->output_tensors[i]]);
    PLAIT_TRY(plait_graph_status(made, error));
    *graph = made;
    return PLAIT_OK;
}

static void stand_in(plait_graph *graph, const plait_capture *capture,
                     const plait_argument *argument, plait_value *values) {
    if (argument->kind != PLAIT_ARGUMENT_TENSOR)
        return;
    const plait_tensor_type *type = &capture->tensors[argument->tensor];
    values[argument->tensor] = plait_graph_add_source(
        graph, plait_port_make(graph, "", PLAIT_ROLE_INPUT, type->dtype, &type->shape, NULL));
}

/* Lowers one node into a graph of its own, with a source for each operand. */
static plait_status try_node(const plait_capture *capture, const plait_aten_node *node,
                             plait_value *values, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_graph *graph = plait_graph_create(arena, capture->sizes, capture->symbol_count);
    for (int32_t i = 0; i < node->argument_count; i++) {
        const plait_argument *argument = &node->arguments[i];
        stand_in(graph, capture, argument, values);
        for (int32_t j = 0; j < argument->count; j++)
            stand_in(graph, capture, &argument->items[j], values);
    }
    plait_status status = plait_aten_lower(graph, capture, node, values, error);
    plait_arena_destroy(arena);
    return status;
}

plait_status plait_capture_split(const plait_capture *capture, bool strict, int32_t *segments,
                                 plait_error *error) {
    plait_value *values = PLAIT_NEW(capture->arena, plait_value, capture->tensor_count);
    int32_t segment = -1;
    for (int32_t i = 0; i < capture->node_count; i++) {
        plait_status status = try_node(capture, &capture->nodes[i], values, error);
        if (status != PLAIT_OK && strict)
            return status;
        if (status == PLAIT_OK && (i == 0 || segments[i - 1] < 0))
            segment++;
        segments[i] = status == PLAIT_OK ? segment : -1;
    }
    return PLAIT_OK;
}
