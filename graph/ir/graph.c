#include "graph/ir/primitive.h"

#include <string.h>

static const plait_origin unknown_origin = {"", "", ""};

plait_graph *plait_graph_create(plait_arena *arena, plait_sizes *sizes, int32_t symbol_count) {
    plait_graph *graph = PLAIT_NEW(arena, plait_graph, 1);
    graph->arena = graph->known.arena = graph->operand_lists.arena = arena;
    graph->sizes = sizes;
    graph->symbol_count = symbol_count;
    graph->origin = &unknown_origin;
    /* Loops add the counts to these, which is undefined for NULL. */
    graph->sources = graph->outputs = PLAIT_NEW(arena, plait_port, 0);
    return graph;
}

const char *plait_origin_add(plait_arena *arena, const char *message, const plait_origin *origin) {
    const char *parts[][2] = {{"in ", origin->op}, {"of ", origin->module}, {"at ", origin->line}};
    plait_text text = {.arena = arena};
    plait_text_printf(&text, "%s", message);
    const char *separator = ", ";
    for (int32_t i = 0; i < PLAIT_COUNT_OF(parts); i++) {
        if (*parts[i][1]) {
            plait_text_printf(&text, "%s%s%s", separator, parts[i][0], parts[i][1]);
            separator = " ";
        }
    }
    return plait_text_string(&text);
}

plait_value plait_graph_fail(plait_graph *graph, plait_status status, const char *format, ...) {
    if (graph->error.status != PLAIT_OK)
        return NULL;
    va_list args;
    va_start(args, format);
    const char *message = plait_arena_vprintf(graph->arena, format, args);
    va_end(args);
    plait_error_set(&graph->error, status, "%s",
                    plait_origin_add(graph->arena, message, graph->origin));
    return NULL;
}

plait_status plait_graph_status(const plait_graph *graph, plait_error *error) {
    if (graph->error.status != PLAIT_OK)
        *error = graph->error;
    else if (plait_sizes_failed(graph->sizes))
        return plait_fail(error, PLAIT_INVALID, "a tensor size overflows or divides by zero");
    return graph->error.status;
}

static bool is_sound(plait_graph *graph) {
    if (plait_sizes_failed(graph->sizes))
        plait_graph_fail(graph, PLAIT_INVALID, "a tensor size overflows or divides by zero");
    return graph->error.status == PLAIT_OK;
}

static bool require(plait_graph *graph, plait_size small, plait_size large, const char *what,
                    const char *relation) {
    if (!is_sound(graph) || plait_size_at_most(graph->sizes, small, large))
        return is_sound(graph);
    plait_size margin = plait_size_sub(graph->sizes, large, small);
    /* No node's key is as short as a pointer. */
    void **known = plait_table_slot(&graph->known, &margin, sizeof(plait_size));
    if (*known)
        return is_sound(graph);
    *known = graph;
    const char *message = plait_arena_printf(graph->arena, "%s: %s must be %s %s", what,
                                             plait_size_string(graph->arena, small), relation,
                                             plait_size_string(graph->arena, large));
    if (margin->high < 0)
        plait_graph_fail(graph, PLAIT_INVALID, "%s", message);
    else
        PLAIT_PUSH(graph->arena, graph->conditions, graph->condition_count,
                   {margin, plait_origin_add(graph->arena, message, graph->origin)});
    return is_sound(graph);
}

bool plait_graph_require_at_most(plait_graph *graph, plait_size a, plait_size b, const char *what) {
    return require(graph, a, b, what, "at most");
}

bool plait_graph_require_equal(plait_graph *graph, plait_size a, plait_size b, const char *what) {
    return require(graph, a, b, what, "equal to") && require(graph, b, a, what, "equal to");
}

plait_port plait_port_make(plait_graph *graph, const char *name, plait_role role, plait_dtype dtype,
                           const plait_shape *shape, const plait_size *strides) {
    plait_port port = {
        .name = name, .role = role, .dtype = dtype, .shape = *shape, .whole = -1, .overwrites = -1};
    if (!strides)
        plait_shape_strides(graph->sizes, shape, NULL, port.strides);
    for (int32_t d = 0; d < shape->dims; d++) {
        port.start[d] = plait_size_const(graph->sizes, 0);
        if (strides)
            port.strides[d] = strides[d];
    }
    return port;
}

plait_value plait_graph_add_source(plait_graph *graph, plait_port port) {
    if (port.whole < 0)
        port.whole = graph->source_count;
    port.value = plait_graph_add(graph, &(plait_node){.op = PLAIT_OP_SOURCE,
                                                      .dtype = port.dtype,
                                                      .shape = port.shape,
                                                      .attrs.index = graph->source_count});
    PLAIT_PUSH(graph->arena, graph->sources, graph->source_count, port);
    return port.value;
}

void plait_graph_add_output(plait_graph *graph, plait_port port, plait_value value) {
    if (!value || value->loop || value->dtype != port.dtype ||
        value->shape.dims != port.shape.dims) {
        plait_graph_fail(graph, PLAIT_INVALID, "output %d does not have the type declared for it",
                         graph->output_count);
        return;
    }
    for (int32_t d = 0; d < port.shape.dims; d++)
        plait_graph_require_equal(graph, port.shape.at[d], value->shape.at[d], "an output's size");
    if (port.whole < 0)
        port.whole = graph->output_count;
    port.role = PLAIT_ROLE_OUTPUT;
    port.shape = value->shape;
    port.value = value;
    PLAIT_PUSH(graph->arena, graph->outputs, graph->output_count, port);
}

/* Where the node equal to this one is kept. */
static void **find_equal(plait_graph *graph, const plait_node *node) {
    struct {
        int32_t op, dtype, dims, arg_count;
        plait_size at[PLAIT_MAX_DIMS];
        const void *args;
        plait_attrs attrs;
    } key = {node->op, node->dtype, node->shape.dims, node->arg_count, {0}, NULL, node->attrs};
    memcpy(key.at, node->shape.at, (size_t)node->shape.dims * sizeof(plait_size));
    key.args = node->args;
    return plait_table_slot(&graph->known, &key, sizeof key);
}

/* Operand lists are interned, so that a node's key has a fixed length. */
static const plait_value *intern_args(plait_graph *graph, const plait_node *node) {
    size_t bytes = (size_t)node->arg_count * sizeof(plait_value);
    if (bytes == 0)
        return NULL;
    void **slot = plait_table_slot(&graph->operand_lists, node->args, bytes);
    if (!*slot)
        *slot = plait_arena_copy(graph->arena, node->args, bytes);
    return *slot;
}

static bool find_loop(plait_graph *graph, plait_node *node) {
    node->loop = NULL;
    bool fits = true;
    for (int32_t i = 0; i < node->arg_count && node->op != PLAIT_OP_HISTORY; i++) {
        plait_value loop = node->args[i]->loop;
        fits &= !loop || (node->op != PLAIT_OP_CHECK && (!node->loop || loop == node->loop));
        node->loop = loop ? loop : node->loop;
    }
    if (!fits)
        plait_graph_fail(graph, PLAIT_INVALID, "the body of a loop has a check or another loop");
    return fits;
}

plait_value plait_graph_add(plait_graph *graph, const plait_node *prototype) {
    for (int32_t i = 0; i < prototype->arg_count; i++)
        if (!prototype->args[i])
            return plait_graph_fail(graph, PLAIT_INVALID, "an operand is missing");
    const plait_primitive *primitive = &plait_primitives[prototype->op];
    plait_node node = *prototype;
    if (!is_sound(graph) || !find_loop(graph, &node) || !primitive->shape(graph, &node))
        return NULL;
    plait_size zero = plait_size_const(graph->sizes, 0);
    for (int32_t d = 0; d < node.shape.dims; d++)
        plait_graph_require_at_most(graph, zero, node.shape.at[d], "a tensor's size");
    if (!plait_shape_is_within_limit(&node.shape, NULL))
        return plait_graph_fail(graph, PLAIT_INVALID, "a tensor has more than 2^%d elements",
                                PLAIT_MAX_ELEMENTS_LOG2);
    plait_shape_count(graph->sizes, &node.shape);
    plait_value folded = is_sound(graph) && primitive->fold ? primitive->fold(graph, &node) : NULL;
    if (folded || !is_sound(graph))
        return folded;

    node.args = intern_args(graph, &node);
    void **slot = find_equal(graph, &node);
    if (*slot)
        return *slot;
    node.id = graph->node_count;
    node.origin = graph->origin;
    plait_node *added = *slot = plait_arena_copy(graph->arena, &node, sizeof node);
    if (node.op == PLAIT_OP_STEP)
        added->loop = added;
    PLAIT_PUSH(graph->arena, graph->nodes, graph->node_count, added);
    if (node.op == PLAIT_OP_CHECK || primitive->family == PLAIT_FAMILY_COLLECTIVE)
        PLAIT_PUSH(graph->arena, graph->effects, graph->effect_count, added);
    return added;
}

bool *plait_graph_find_live(const plait_graph *graph, plait_arena *arena) {
    bool *live = PLAIT_NEW(arena, bool, graph->node_count);
    for (int32_t i = 0; i < graph->output_count; i++)
        live[graph->outputs[i].value->id] = true;
    for (int32_t i = 0; i < graph->effect_count; i++)
        live[graph->effects[i]->id] = true;
    for (int32_t id = graph->node_count - 1; id >= 0; id--)
        for (int32_t i = 0; live[id] && i < graph->nodes[id]->arg_count; i++)
            live[graph->nodes[id]->args[i]->id] = true;
    return live;
}
