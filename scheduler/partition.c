/* One rank's graph. A node that is cut takes parts of its operands. What no rank has whole is
 * gathered, and a result that is only a partial fold is reduced at once, before anything sees it.
 */
#include "graph/ir/build.h"
#include "scheduler/narrow.h"
#include "scheduler/passes.h"

typedef struct partition {
    const plait_split *split;
    int32_t rank;
    plait_graph *graph;
    plait_value *whole, *part; /* by old id */
    plait_narrower narrower;
} partition;

static plait_range find_range(const partition *p, plait_value value, int32_t dim,
                              const plait_axis *axis) {
    plait_sizes *sizes = p->graph->sizes;
    plait_size extent = value->shape.at[dim];
    plait_size start = plait_share_start(sizes, extent, axis->units, p->rank, p->split->rank_count);
    plait_size end =
        plait_share_start(sizes, extent, axis->units, p->rank + 1, p->split->rank_count);
    return (plait_range){dim, start, plait_size_sub(sizes, end, start)};
}

/* The port's part in `range`, or all of it, with its dimensions in the same order but no gaps. */
static plait_port make_piece(const partition *p, plait_port port, const plait_range *range) {
    double strides[PLAIT_MAX_DIMS];
    int32_t order[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d < port.shape.dims; d++)
        strides[d] = plait_size_estimate(port.strides[d], p->split->request->symbols);
    plait_order_descending(strides, port.shape.dims, order);
    if (range) {
        port.start[range->dim] = range->start;
        port.shape.at[range->dim] = range->length;
    }
    plait_shape_strides(p->graph->sizes, &port.shape, order, port.strides);
    return port;
}

static plait_value add_piece(const partition *p, plait_value source, const plait_range *range) {
    const plait_port *port = &p->split->axes->graph->sources[source->attrs.index];
    return plait_graph_add_source(p->graph, make_piece(p, *port, range));
}

static plait_value cut_source(void *context, plait_value source, plait_range range) {
    const partition *p = context;
    /* What is made of weights is made once, so a part that varies between calls is sliced from it.
     */
    bool varies = !plait_size_is_const(range.start) || !plait_size_is_const(range.length);
    return varies && p->split->axes->from_weights[source->id] ? NULL : add_piece(p, source, &range);
}

static plait_value gather(const partition *p, plait_value old) {
    int32_t dim = plait_split_result_dim(p->split, old), order[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d < old->shape.dims; d++)
        order[d] = d == 0 ? dim : d == dim ? 0 : d;
    plait_value joined =
        plait_build_all_gather(p->graph, plait_build_permute(p->graph, p->part[old->id], order),
                               old->shape.at[dim], p->split->cuts[old->id].axis->units);
    return plait_build_permute(p->graph, joined, order);
}

static plait_value take_operand(partition *p, plait_value node, int32_t operand) {
    plait_value old = node->args[operand];
    int32_t dim = plait_split_operand_dim(p->split, node, operand);
    if (dim >= 0 && plait_split_hands_over(p->split, node, operand))
        return p->part[old->id];
    if (!p->whole[old->id] && p->part[old->id])
        p->whole[old->id] = gather(p, old);
    return dim < 0 ? p->whole[old->id]
                   : plait_narrow(&p->narrower, old,
                                  find_range(p, old, dim, p->split->cuts[node->id].axis));
}

/* Positions in operand 0 of `old`, as positions in this rank's part of it. */
static plait_value count_from_part(const partition *p, plait_value old, plait_value positions) {
    if (!positions)
        return NULL;
    int32_t dim = plait_split_operand_dim(p->split, old, 0);
    plait_range range = find_range(p, old->args[0], dim, p->split->cuts[old->id].axis);
    plait_value start = plait_build_size(p->graph, range.start);
    return plait_build_binary(p->graph, PLAIT_FN_SUB, positions,
                              plait_build_broadcast(p->graph, start, &positions->shape));
}

static void add_node(partition *p, plait_value old) {
    plait_graph *graph = p->graph;
    if (old->op == PLAIT_OP_SOURCE) {
        p->whole[old->id] = add_piece(p, old, NULL);
        return;
    }
    plait_value *args = PLAIT_NEW(graph->arena, plait_value, old->arg_count);
    for (int32_t i = 0; i < old->arg_count; i++)
        args[i] = take_operand(p, old, i);
    plait_node node = *old;
    node.args = args;
    graph->origin = old->origin;
    const plait_axis *axis = p->split->cuts[old->id].axis;
    int32_t dim = plait_split_result_dim(p->split, old);
    if (dim >= 0)
        node.shape.at[dim] = find_range(p, old, dim, axis).length;
    int32_t positions = p->split->axes->factors[old->id].positions;
    if (axis && dim < 0 && positions)
        args[positions] = count_from_part(p, old, args[positions]);
    plait_value made = plait_graph_add(graph, &node);
    if (axis && dim < 0)
        made = plait_build_all_reduce(graph, p->split->axes->factors[old->id].combine, made);
    (dim >= 0 ? p->part : p->whole)[old->id] = made;
}

/* Each rank writes its part of an output. One that every rank has is rank 0's to write. */
static void add_output(const partition *p, const plait_port *port) {
    plait_value old = port->value;
    int32_t dim = plait_split_result_dim(p->split, old);
    if (dim >= 0) {
        plait_range range = find_range(p, old, dim, p->split->cuts[old->id].axis);
        plait_graph_add_output(p->graph, make_piece(p, *port, &range), p->part[old->id]);
    } else if (p->rank == 0) {
        plait_graph_add_output(p->graph, make_piece(p, *port, NULL), p->whole[old->id]);
    }
}

plait_graph *plait_partition(const plait_split *split, int32_t rank, plait_arena *arena) {
    const plait_graph *old = split->axes->graph;
    partition p = {.split = split,
                   .rank = rank,
                   .graph = plait_graph_create(arena, old->sizes, old->symbol_count),
                   .whole = PLAIT_NEW(arena, plait_value, old->node_count),
                   .part = PLAIT_NEW(arena, plait_value, old->node_count)};
    bool *may_cut = PLAIT_NEW(arena, bool, old->node_count);
    for (int32_t id = 0; id < old->node_count; id++)
        may_cut[id] = !split->axes->derived[id];
    p.narrower = (plait_narrower){p.graph, p.whole, may_cut, cut_source, &p, {.arena = arena}};

    const bool *live = plait_graph_find_live(old, arena);
    for (int32_t id = 0; id < old->node_count; id++)
        if (live[id])
            add_node(&p, old->nodes[id]);
    for (int32_t i = 0; i < old->output_count; i++)
        add_output(&p, &old->outputs[i]);
    return p.graph;
}
