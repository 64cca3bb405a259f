/* What can be foreseen about a value before it is fused. A wrong guess costs only time. */
#include "graph/ir/primitive.h"
#include "kernels/select/selector.h"

static int32_t last_long_dim(const plait_shape *shape) {
    int32_t d = shape->dims - 1;
    while (d >= 0 && plait_size_is(shape->at[d], 1))
        d--;
    return d;
}

int32_t select_port_run(const plait_port *port) {
    int32_t d = port->shape.dims - 1;
    while (d >= 0 && (plait_size_is(port->shape.at[d], 1) || !plait_size_is(port->strides[d], 1)))
        d--;
    return d;
}

/* The run becomes the dimension that has as many elements inside each step. */
static select_traits after_reshape(plait_sizes *sizes, plait_value node, select_traits before) {
    plait_value x = node->args[0];
    const plait_shape *from = &x->shape, *to = &node->shape;
    int32_t run = before.run, d = run < 0 ? -1 : to->dims - 1;
    plait_size inner = plait_size_product(sizes, from->at + (run + 1), from->dims - run - 1);
    while (d >= 0 && (plait_size_is(to->at[d], 1) ||
                      plait_size_product(sizes, to->at + d + 1, to->dims - d - 1) != inner))
        d--;
    select_traits after = {.run = d, .in_epilogue = before.in_epilogue};
    if (d < 0 || before.in_epilogue)
        return after;
    if (to->at[d] == from->at[run])
        after.seam = before.seam;
    else if (x->op == PLAIT_OP_PERMUTE && run > 0 && from->at[run]->low > 0 &&
             x->attrs.order[run - 1] + 1 != x->attrs.order[run] &&
             plait_size_is(plait_size_mod(sizes, to->at[d], from->at[run]), 0))
        after.seam = from->at[run];
    return after;
}

/* The operand that sets the layout: a product's result, or else the first that is not repeated. */
static select_traits find_leader(const selector *s, plait_value node) {
    select_traits leader = {.run = -1};
    for (int32_t i = node->arg_count - 1; i >= 0; i--) {
        select_traits next = s->known->traits[node->args[i]->id];
        if (next.in_epilogue || (!leader.in_epilogue && next.run >= 0))
            leader = next;
    }
    return leader;
}

static select_traits find_layout(const selector *s, plait_value node) {
    select_traits found = find_leader(s, node);
    if (plait_node_family(node) == PLAIT_FAMILY_TILED)
        return (select_traits){.run = last_long_dim(&node->shape), .in_epilogue = true};
    switch (node->op) {
    case PLAIT_OP_SOURCE:
        return (select_traits){.run = select_port_run(&s->graph->sources[node->attrs.index])};
    case PLAIT_OP_MAP:
    case PLAIT_OP_CAST:
        return found;
    case PLAIT_OP_RESHAPE:
        return after_reshape(s->graph->sizes, node, found);
    case PLAIT_OP_PERMUTE:
        for (int32_t d = 0, before = found.run; d < node->shape.dims; d++)
            found.run = node->attrs.order[d] == before ? d : found.run;
        return found;
    case PLAIT_OP_SLICE:
    case PLAIT_OP_PAD:
    case PLAIT_OP_CONCAT:
    case PLAIT_OP_WINDOW:
    case PLAIT_OP_REDUCE:
    case PLAIT_OP_SCAN:
        if (found.run < 0 || plait_size_is(node->shape.at[found.run], 1))
            return (select_traits){.run = -1};
        if (node->shape.at[found.run] != node->args[0]->shape.at[found.run])
            found.seam = NULL;
        found.in_epilogue = false;
        return found;
    case PLAIT_OP_SCATTER:
    case PLAIT_OP_STORE:
        return (select_traits){.run = last_long_dim(&node->shape)};
    default:
        return (select_traits){.run = -1};
    }
}

select_traits select_traits_of(const selector *s, plait_value x) {
    const plait_graph *graph = s->graph;
    while (s->known->count <= x->id) {
        plait_value node = graph->nodes[s->known->count];
        select_traits found = find_layout(s, node);
        found.varies = node->loop || (node->op == PLAIT_OP_SOURCE &&
                                      graph->sources[node->attrs.index].role != PLAIT_ROLE_WEIGHT);
        for (int32_t i = 0; i < node->arg_count; i++)
            found.varies |= s->known->traits[node->args[i]->id].varies;
        PLAIT_PUSH(graph->arena, s->known->traits, s->known->count, found);
    }
    return s->known->traits[x->id];
}
