/* The text form of a graph. It names no port and no origin, so equal text means equal arithmetic.
 */
#include "graph/ir/primitive.h"

#include <inttypes.h>

static void print_number(plait_text *text, const char *name, int64_t value) {
    if (value)
        plait_text_printf(text, " %s=%" PRId64, name, value);
}

static void print_sizes(plait_text *text, const char *name, const plait_size *list, int32_t count) {
    for (int32_t i = 0; i < count && list[i]; i++) {
        plait_text_printf(text, i ? "," : " %s=", name);
        plait_text_printf(text, "%s", plait_size_string(text->arena, list[i]));
    }
}

static void print_attrs(plait_text *text, const plait_node *node) {
    const plait_attrs *attrs = &node->attrs;
    if (node->op == PLAIT_OP_MAP || node->op == PLAIT_OP_ALL_REDUCE ||
        plait_node_family(node) == PLAIT_FAMILY_FOLD)
        plait_text_printf(text, " %s", plait_functions[attrs->function].name);
    if (node->op == PLAIT_OP_PERMUTE || node->op == PLAIT_OP_GATHER || node->op == PLAIT_OP_SCATTER)
        for (int32_t d = 0; d < node->args[0]->shape.dims; d++)
            plait_text_printf(text, d ? ",%d" : " order=%d", attrs->order[d]);
    if (node->op == PLAIT_OP_CONSTANT || node->op == PLAIT_OP_ATTENTION)
        plait_text_printf(text, " real=%.17g", attrs->real);
    print_number(text, "index", attrs->index);
    print_number(text, "dim", attrs->dim);
    print_number(text, "reduced", attrs->reduced);
    print_number(text, "integer", attrs->integer);
    print_sizes(text, "start", &attrs->start, 1);
    print_sizes(text, "units", &attrs->units, 1);
    print_number(text, "step", attrs->step);
    print_number(text, "dilation", attrs->dilation);
    print_number(text, "panel", attrs->panel);
    print_number(text, "groups", attrs->conv.groups);
    for (int32_t d = 0; node->op == PLAIT_OP_CONV && d < node->shape.dims - 2; d++) {
        print_number(text, "stride", attrs->conv.stride[d]);
        print_number(text, "padding", attrs->conv.padding[d]);
        print_number(text, "dilation", attrs->conv.dilation[d]);
    }
}

void plait_graph_print(plait_text *text, const plait_graph *graph) {
    const bool *live = plait_graph_find_live(graph, text->arena);
    for (int32_t id = 0; id < graph->node_count; id++) {
        plait_value node = graph->nodes[id];
        if (!live[id])
            continue;
        plait_text_printf(text, "%%%d = %s%s %s", id, plait_dtypes[node->dtype].short_name,
                          plait_shape_string(text->arena, &node->shape),
                          plait_primitives[node->op].name);
        print_attrs(text, node);
        for (int32_t i = 0; i < node->arg_count; i++)
            plait_text_printf(text, " %%%d", node->args[i]->id);
        if (node->op == PLAIT_OP_SOURCE)
            print_sizes(text, "strides", graph->sources[node->attrs.index].strides,
                        node->shape.dims);
        plait_text_printf(text, "\n");
    }
    for (int32_t i = 0; i < graph->output_count; i++) {
        const plait_port *port = &graph->outputs[i];
        plait_text_printf(text, "output %%%d", port->value->id);
        print_sizes(text, "strides", port->strides, port->shape.dims);
        plait_text_printf(text, "\n");
    }
}
