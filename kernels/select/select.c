#include "kernels/select.h"

#include "graph/ir/rewrite.h"
#include "kernels/select/selector.h"

static plait_value multiply(const selector *s, const plait_node *node) {
    plait_value quantized = select_in_integers(s, node);
    return quantized                   ? quantized
           : node->op == PLAIT_OP_CONV ? select_conv(s, node, NULL)
                                       : select_matmul(s, node->args[0], node->args[1], NULL);
}

static plait_value select_node(void *context, plait_graph *graph, plait_value old,
                               const plait_value *made) {
    selector *s = context;
    s->graph = graph;
    plait_node node = plait_node_carry(graph, old, made);
    switch (node.op) {
    case PLAIT_OP_MAP:
        return select_map(s, node);
    case PLAIT_OP_MATMUL:
    case PLAIT_OP_CONV:
        return multiply(s, &node);
    case PLAIT_OP_ATTENTION:
        return select_attention(s, node);
    case PLAIT_OP_SORT:
        return select_sort(s, &node);
    case PLAIT_OP_REDUCE:
        return select_fold(s, node.attrs.function, node.args[0], node.attrs.reduced);
    default:
        return NULL;
    }
}

plait_graph *plait_kernels_select(const plait_graph *graph, const plait_isa *isa,
                                  const int64_t *symbols, plait_arena *arena) {
    selector s = {.symbols = symbols,
                  .lanes = isa->lanes,
                  .panel = plait_isa_panel(isa),
                  .has_pairs = isa->has_pairs,
                  .known = &(known_traits){0}};
    s.graph = plait_graph_rewrite(graph, arena, select_node, &s);
    for (int32_t i = 0; i < s.graph->output_count && s.graph->error.status == PLAIT_OK; i++) {
        plait_port *port = &s.graph->outputs[i];
        plait_value stored = select_before_store(&s, port->value, select_port_run(port));
        if (stored != port->value)
            port->value = plait_build_store(s.graph, stored, true);
    }
    return s.graph;
}
