/* One rank's graph, for one micro-batch. A node that is cut takes parts of its operands. What no
 * rank has whole is gathered, and a result that is only a partial fold is reduced at once, before
 * anything sees it. A value that a later stage needs goes through every stage between. */
#include "graph/ir/build.h"
#include "scheduler/passes.h"

enum { LEVEL_SETS = 1 << PLAIT_LEVEL_COUNT };

typedef struct partition {
    const plait_frame *frame;
    const plait_split *split;
    const plait_graph *old;
    int32_t start, end; /* the ids of the stage's nodes */
    plait_partitioned made;
    /* By a bit for each level on which the value is still in parts, and then by old id. */
    plait_value *values[LEVEL_SETS];
    plait_narrower narrower;
} partition;

static uint32_t find_parted_levels(const plait_split *split, plait_value node) {
    uint32_t levels = 0;
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++)
        levels |= (uint32_t)(plait_split_result_dim(split, level, node) >= 0) << level;
    return levels;
}

/* Where a node's result is kept as the node makes it. */
static plait_value *result_of(const partition *p, plait_value old) {
    return &p->values[find_parted_levels(p->split, old)][old->id];
}

static plait_stretch find_share(const partition *p, plait_level level, plait_value node,
                                plait_size extent) {
    return plait_frame_share(p->frame, plait_split_cut(p->split, level, node).axis, extent);
}

static plait_part find_result_part(const partition *p, plait_value old) {
    plait_part part = {0};
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++) {
        int32_t dim = plait_split_result_dim(p->split, level, old);
        if (dim >= 0)
            part.at[dim] = find_share(p, level, old, old->shape.at[dim]);
    }
    return part;
}

static plait_shape shape_part(plait_shape shape, const plait_part *part) {
    for (int32_t d = 0; d < shape.dims; d++)
        shape.at[d] = part->at[d].length ? part->at[d].length : shape.at[d];
    return shape;
}

/* A part of the port, with its dimensions in the same order but no gaps. */
static plait_port make_piece(const partition *p, plait_port port, const plait_part *part) {
    double strides[PLAIT_MAX_DIMS];
    int32_t order[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d < port.shape.dims; d++) {
        strides[d] = plait_size_estimate(port.strides[d], p->frame->typical);
        port.start[d] = part->at[d].start ? part->at[d].start : port.start[d];
    }
    plait_order_descending(strides, port.shape.dims, order);
    port.shape = shape_part(port.shape, part);
    plait_shape_strides(p->old->sizes, &port.shape, order, port.strides);
    return port;
}

static plait_value add_piece(const partition *p, plait_value source, const plait_part *part) {
    return plait_graph_add_source(p->made.graph,
                                  make_piece(p, p->old->sources[source->attrs.index], part));
}

/* What is made of weights is made once, so a part that varies between calls is sliced from it. */
static plait_value cut_source(void *context, plait_value source, plait_part *part) {
    const partition *p = context;
    plait_part taken = {0};
    bool takes_any = false;
    for (int32_t d = 0; d < source->shape.dims; d++) {
        plait_stretch wanted = part->at[d];
        if (wanted.length && (!p->split->axes->from_weights[source->id] ||
                              (plait_size_is_const(wanted.length) &&
                               plait_size_uses_only(wanted.start, p->frame->is_fixed)))) {
            taken.at[d] = wanted;
            part->at[d] = (plait_stretch){0};
            takes_any = true;
        }
    }
    return takes_any ? add_piece(p, source, &taken) : NULL;
}

/* The order in which a value's dimensions travel: `first`, unless it is -1, and the run last. */
static void find_order(const partition *p, plait_value old, int32_t first, int32_t *order) {
    double keys[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d < old->shape.dims; d++)
        keys[d] = d == first ? 1 : d == p->split->axes->runs[old->id] ? -1 : 0;
    plait_order_descending(keys, old->shape.dims, order);
}

static plait_value undo_order(plait_graph *graph, plait_value x, const int32_t *order) {
    int32_t inverse[PLAIT_MAX_DIMS];
    for (int32_t d = 0; x && d < x->shape.dims; d++)
        inverse[order[d]] = d;
    return plait_build_permute(graph, x, inverse);
}

static plait_value reduce(const partition *p, plait_level level, plait_value old, plait_value x) {
    plait_graph *graph = p->made.graph;
    int32_t order[PLAIT_MAX_DIMS];
    find_order(p, old, -1, order);
    x = plait_build_all_reduce(graph, (int32_t)level, p->split->axes->factors[old->id].combine,
                               plait_build_permute(graph, x, order));
    return undo_order(graph, x, order);
}

/* Equal parts of the last dimension travel whole, one after another, and are interleaved by a view.
 */
static plait_value gather_runs(const partition *p, plait_level level, plait_value x,
                               plait_size extent) {
    plait_graph *graph = p->made.graph;
    int32_t last = x->shape.dims - 1;
    plait_size ways = plait_size_const(graph->sizes, p->split->grid.mesh.ways[level]);
    plait_shape whole = x->shape,
                part = {3,
                        {plait_size_const(graph->sizes, 1),
                         plait_size_product(graph->sizes, whole.at, last), whole.at[last]}};
    whole.at[last] = extent;
    x = plait_build_reshape(graph, plait_build_store(graph, x, false), &part);
    x = plait_build_all_gather(graph, (int32_t)level, x, ways, ways);
    return plait_build_reshape(graph, plait_build_permute(graph, x, (int32_t[]){1, 0, 2}), &whole);
}

static plait_value gather(const partition *p, plait_level level, plait_value old, plait_value x) {
    plait_graph *graph = p->made.graph;
    int32_t dim = plait_split_result_dim(p->split, level, old), order[PLAIT_MAX_DIMS];
    plait_size units = plait_split_cut(p->split, level, old).axis->units;
    bool keeps_runs = dim == p->split->axes->runs[old->id] &&
                      plait_deals_equally(&p->split->grid, level, units, 1);
    find_order(p, old, keeps_runs ? -1 : dim, order);
    x = plait_build_permute(graph, x, order);
    x = x && keeps_runs
            ? gather_runs(p, level, x, old->shape.at[dim])
            : plait_build_all_gather(graph, (int32_t)level, x, old->shape.at[dim], units);
    return undo_order(graph, x, order);
}

/* The value in parts on these levels only. The outermost link is the slowest, so it is crossed
 * first, while the parts are smallest. */
static plait_value join(const partition *p, plait_value old, uint32_t kept) {
    uint32_t levels = find_parted_levels(p->split, old);
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT && !p->values[kept][old->id]; level++) {
        uint32_t fewer = levels & ~(~kept & 1U << level);
        if (!p->values[fewer][old->id] && fewer != levels)
            p->values[fewer][old->id] = gather(p, level, old, p->values[levels][old->id]);
        levels = fewer;
    }
    return p->values[kept][old->id];
}

static plait_value take_operand(partition *p, plait_value node, int32_t operand) {
    plait_value old = node->args[operand];
    plait_part part = {0};
    uint32_t handed = 0;
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++) {
        int32_t dim = plait_split_operand_dim(p->split, level, node, operand);
        if (plait_split_hands_over(p->split, level, node, operand))
            handed |= 1U << level;
        else if (dim >= 0)
            part.at[dim] = find_share(p, level, node, old->shape.at[dim]);
    }
    return p->split->axes->derived[old->id]
               ? plait_slice_part(p->made.graph, join(p, old, handed), &part)
               : plait_narrow(&p->narrower, old, &part);
}

/* Positions in operand 0 of `old`, as positions in this rank's part of it. */
static plait_value count_from_part(const partition *p, plait_level level, plait_value old,
                                   plait_value positions) {
    if (!positions)
        return NULL;
    plait_graph *graph = p->made.graph;
    int32_t dim = plait_split_operand_dim(p->split, level, old, 0);
    plait_value start =
        plait_build_size(graph, find_share(p, level, old, old->args[0]->shape.at[dim]).start);
    return plait_build_binary(graph, PLAIT_FN_SUB, positions,
                              plait_build_broadcast(graph, start, &positions->shape));
}

/* A node with only some of the groups of `old`, or with none. */
static plait_value add_groups(plait_graph *graph, plait_value old, plait_node node) {
    if (plait_size_is(node.shape.at[1], 0))
        return plait_build_broadcast(graph, plait_build_integer(graph, node.dtype, 0), &node.shape);
    plait_size scaled =
        plait_size_affine(graph->sizes, node.shape.at[1], old->attrs.conv.groups, 0);
    node.attrs.conv.groups = plait_size_div(graph->sizes, scaled, old->shape.at[1])->constant;
    return plait_graph_add(graph, &node);
}

static plait_value add_node(partition *p, plait_value old) {
    plait_graph *graph = p->made.graph;
    plait_part part = find_result_part(p, old);
    if (old->op == PLAIT_OP_SOURCE)
        return add_piece(p, old, &part);
    plait_value *args = PLAIT_NEW(graph->arena, plait_value, old->arg_count);
    for (int32_t i = 0; i < old->arg_count; i++)
        args[i] = take_operand(p, old, i);
    plait_node node = *old;
    node.args = args;
    node.shape = shape_part(old->shape, &part);
    graph->origin = old->origin;
    const plait_factors *factors = &p->split->axes->factors[old->id];
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT && factors->positions; level++)
        if (plait_split_is_reduced(p->split, level, old))
            args[factors->positions] = count_from_part(p, level, old, args[factors->positions]);
    plait_value made = factors->groups && part.at[1].length ? add_groups(graph, old, node)
                                                            : plait_graph_add(graph, &node);
    for (int32_t level = PLAIT_LEVEL_COUNT - 1; level >= 0; level--)
        if (plait_split_is_reduced(p->split, level, old))
            made = reduce(p, level, old, made);
    return made;
}

static bool crosses(const partition *p, int32_t id, int32_t seam) {
    return id < seam && p->split->axes->last_needs[id] >= seam;
}

static plait_port make_passage(const partition *p, plait_value old, plait_passages *list) {
    plait_graph *graph = p->made.graph;
    plait_part part = find_result_part(p, old);
    plait_shape shape = shape_part(old->shape, &part);
    int32_t order[PLAIT_MAX_DIMS];
    plait_size strides[PLAIT_MAX_DIMS];
    find_order(p, old, -1, order);
    plait_shape_strides(graph->sizes, &shape, order, strides);
    plait_port port = plait_port_make(graph, "", PLAIT_ROLE_INPUT, old->dtype, &shape, strides);
    port.whole = PLAIT_FIRST_PASSAGE + list->count;
    PLAIT_PUSH(graph->arena, list->bytes, list->count, plait_port_bytes(graph->sizes, &port));
    return port;
}

/* Every rank of a stage finds the same nodes, and so the same collectives. */
static bool *find_needed(const partition *p, plait_arena *arena) {
    const plait_axes *axes = p->split->axes;
    bool *needed = PLAIT_NEW(arena, bool, p->old->node_count);
    for (int32_t id = p->end - 1; id >= 0; id--) {
        plait_value node = p->old->nodes[id];
        needed[id] |= crosses(p, id, p->end) ||
                      (id >= p->start && (axes->users[id].is_output || node->op == PLAIT_OP_CHECK));
        for (int32_t i = 0; needed[id] && !crosses(p, id, p->start) && i < node->arg_count; i++)
            needed[node->args[i]->id] = true;
    }
    return needed;
}

bool plait_partition_writes(const plait_frame *frame, plait_value output) {
    const int32_t *starts = &frame->split->stage_starts[frame->seat.stage];
    bool writes = output->id >= starts[0] && output->id < starts[1];
    for (int32_t level = 0; level < PLAIT_LEVEL_COUNT; level++)
        writes &=
            frame->seat.at[level] == 0 || plait_split_result_dim(frame->split, level, output) >= 0;
    return writes;
}

static void add_outputs(partition *p) {
    for (const plait_port *port = p->old->outputs; port < p->old->outputs + p->old->output_count;
         port++) {
        plait_part part = find_result_part(p, port->value);
        if (plait_partition_writes(p->frame, port->value))
            plait_graph_add_output(p->made.graph, make_piece(p, *port, &part),
                                   *result_of(p, port->value));
    }
    for (int32_t id = 0; id < p->end; id++)
        if (crosses(p, id, p->end))
            plait_graph_add_output(p->made.graph, make_passage(p, p->old->nodes[id], &p->made.sent),
                                   *result_of(p, p->old->nodes[id]));
}

plait_partitioned plait_partition(const plait_frame *frame, plait_arena *arena) {
    const plait_split *split = frame->split;
    const plait_graph *old = split->axes->graph;
    plait_graph *graph = plait_graph_create(arena, old->sizes, frame->symbol_count);
    partition p = {.frame = frame,
                   .split = split,
                   .old = old,
                   .start = split->stage_starts[frame->seat.stage],
                   .end = split->stage_starts[frame->seat.stage + 1],
                   .made.graph = graph};
    for (int32_t levels = 0; levels < LEVEL_SETS; levels++)
        p.values[levels] = PLAIT_NEW(arena, plait_value, p.end);
    bool *may_cut = PLAIT_NEW(arena, bool, p.end);
    for (int32_t id = 0; id < p.end; id++)
        may_cut[id] = !split->axes->derived[id];
    p.narrower = (plait_narrower){graph, p.values[0], may_cut, cut_source, &p, {.arena = arena}};

    const bool *needed = find_needed(&p, arena);
    for (int32_t id = 0; id < p.end; id++) {
        plait_value node = old->nodes[id];
        if (crosses(&p, id, p.start))
            *result_of(&p, node) =
                plait_graph_add_source(graph, make_passage(&p, node, &p.made.received));
        else if (needed[id])
            *result_of(&p, node) = add_node(&p, node);
    }
    add_outputs(&p);
    return p.made;
}
