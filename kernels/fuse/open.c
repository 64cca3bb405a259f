#include "kernels/fuse/open.h"

bool plait_has_own_memory(plait_value node) {
    return plait_node_family(node) == PLAIT_FAMILY_COLLECTIVE ||
           plait_node_family(node) == PLAIT_FAMILY_LOOP;
}

/* A nest with a loop for each dimension of `shape`. */
static plait_nest *open_nest(plait_fusion *fusion, plait_value root, const plait_shape *shape) {
    plait_nest *nest = PLAIT_NEW(fusion->arena, plait_nest, 1);
    nest->number = fusion->nest_count;
    nest->root = root;
    nest->loop = root->loop;
    nest->target = &fusion->memories[root->id];
    for (int32_t d = 0; d < shape->dims; d++)
        nest->index.at[d] = plait_nest_add_loop(fusion, nest, &nest->loops, shape->at[d]);
    PLAIT_PUSH(fusion->arena, fusion->nests, fusion->nest_count, nest);
    return nest;
}

static plait_expr *demand_in(plait_expansion *expansion, plait_nest *nest, plait_value node,
                             const plait_index *index) {
    return plait_demand(expansion, &(plait_expr){.nest = nest}, node, index);
}

/* A nest that copies `value` to `target`, which is memory for `root`. */
static plait_nest *open_copy(plait_expansion *expansion, plait_value root, plait_memory *target,
                             plait_value value) {
    plait_nest *nest = open_nest(expansion->fusion, root, &root->shape);
    nest->target = target;
    if (!plait_size_is(plait_shape_count(expansion->fusion->sizes, &root->shape), 0))
        nest->body = demand_in(expansion, nest, value, &nest->index);
    return nest;
}

/* The updates go over a copy of the data. */
static void open_scatter(plait_expansion *expansion, plait_value node) {
    plait_fusion *fusion = expansion->fusion;
    plait_value updates = node->args[1];
    if (!plait_size_is(plait_shape_count(fusion->sizes, &updates->shape), 0) &&
        !plait_size_is(plait_shape_count(fusion->sizes, &node->shape), 0)) {
        plait_nest *nest = open_nest(fusion, node, &updates->shape);
        nest->scatters = true;
        for (int32_t d = 0; d < node->shape.dims; d++)
            if (node->attrs.order[d] >= 0)
                nest->row |= plait_size_variables(nest->index.at[node->attrs.order[d]]);
        nest->body = demand_in(expansion, nest, updates, &nest->index);
        plait_expr place = plait_expand_place(
            expansion, &(plait_expr){.nest = nest, .node = node, .index = nest->index});
        nest->index = place.index;
        nest->guard = place.guard;
    }
    open_copy(expansion, node, &fusion->memories[node->id], node->args[0]);
}

/* The memory that holds a carry on trip number `trip`: one row of its history. */
static plait_memory *find_row(plait_fusion *fusion, plait_value carry, plait_size trip) {
    plait_memory *memory = &fusion->memories[carry->id];
    if (!memory->placed)
        plait_memory_place_carry(fusion, memory, carry);
    plait_memory *row = plait_arena_copy(fusion->arena, memory, sizeof *memory);
    row->offset =
        plait_size_mul(fusion->sizes, trip, plait_shape_count(fusion->sizes, &carry->shape));
    return row;
}

static void name_history(plait_fusion *fusion, plait_value node) {
    plait_memory *memory = &fusion->memories[node->id];
    *memory = *find_row(fusion, node->args[0]->args[node->attrs.index],
                        plait_size_const(fusion->sizes, 0));
    plait_shape_strides(fusion->sizes, &node->shape, NULL, memory->strides);
}

/* The first nest only marks where the loop runs. What a trip leaves is computed straight into the
 * next row, where it can be. */
static void open_loop(plait_expansion *expansion, plait_value node) {
    plait_fusion *fusion = expansion->fusion;
    open_nest(fusion, node, &node->shape)->loop = NULL;
    for (int32_t i = 0, count = node->arg_count / 2; i < count; i++) {
        plait_value carry = node->args[i], next = node->args[count + i];
        plait_memory *row =
            find_row(fusion, carry, plait_size_affine(fusion->sizes, fusion->trip, 1, 1));
        plait_family family = plait_node_family(next);
        if (next->loop && !fusion->memories[next->id].placed && !plait_has_own_memory(next) &&
            family != PLAIT_FAMILY_VIEW && family != PLAIT_FAMILY_LEAF)
            fusion->memories[next->id] = *row;
        else
            open_copy(expansion, carry, row, next);
    }
}

/* Each part is copied by a nest of its own. */
static void open_concat(plait_expansion *expansion, plait_value node) {
    int32_t dim = node->attrs.dim;
    plait_size start = node->shape.at[dim];
    for (int32_t i = node->arg_count - 1; i >= 0; i--) {
        plait_value part = node->args[i];
        plait_nest *nest = open_nest(expansion->fusion, node, &part->shape);
        nest->body = demand_in(expansion, nest, part, &nest->index);
        start = plait_size_sub(expansion->fusion->sizes, start, part->shape.at[dim]);
        nest->index.at[dim] = plait_size_add(expansion->fusion->sizes, nest->index.at[dim], start);
    }
}

/* The nest's loops run over the anchor. This follows the views from there to `node`. */
static plait_index index_from_anchor(const plait_fusion *fusion, const plait_nest *nest,
                                     plait_value node) {
    if (node == nest->anchor)
        return nest->index;
    int32_t inside = 0;
    while (fusion->anchors[node->args[inside]->id] != nest->anchor)
        inside++;
    plait_index index = index_from_anchor(fusion, nest, node->args[inside]);
    return plait_node_family(node) == PLAIT_FAMILY_VIEW
               ? plait_view_result(fusion->sizes, node, &index)
               : index;
}

static void add_check(plait_expansion *expansion, plait_nest *nest, plait_value node,
                      const plait_index *index) {
    plait_expr *ok = demand_in(expansion, nest, node->args[0], index);
    PLAIT_PUSH(expansion->fusion->arena, nest->checks, nest->check_count,
               {node, ok, demand_in(expansion, nest, node->args[1], index)});
}

/* A check of indices is made in a nest that reads them anyway, if there is one. That may be too
 * late to stop an update in place. */
static bool join_reader(plait_expansion *expansion, plait_value check) {
    const plait_demands *demands = &expansion->demands[check->args[1]->id];
    for (int32_t i = 0; i < demands->count && !expansion->fusion->may_update_in_place; i++) {
        const plait_expr *demand = demands->exprs[i];
        if (plait_demand_is_whole(demand) && !demand->nest->loop &&
            demand->nest->root->op != PLAIT_OP_STORE) {
            add_check(expansion, demand->nest, check, &demand->index);
            return true;
        }
    }
    return false;
}

static void open_root(plait_expansion *expansion, plait_value node) {
    plait_fusion *fusion = expansion->fusion;
    plait_value anchor = fusion->anchors[node->id];
    plait_nest *nest = open_nest(fusion, node, anchor ? &anchor->shape : &node->shape);
    if (plait_node_family(node) == PLAIT_FAMILY_COLLECTIVE ||
        plait_size_is(plait_shape_count(fusion->sizes, &node->shape), 0))
        return;
    nest->anchor = anchor;
    if (anchor)
        nest->index = index_from_anchor(fusion, nest, node);
    if (plait_node_family(node) == PLAIT_FAMILY_FOLD) {
        nest->has_row = true;
        nest->row = plait_loops_variables(&nest->loops);
    }
    if (node->op == PLAIT_OP_SCAN)
        nest->row &= ~plait_size_variables(nest->index.at[node->attrs.dim]);

    if (node->op == PLAIT_OP_CHECK) {
        nest->target = NULL;
        add_check(expansion, nest, node, &nest->index);
    }
    if (node->op == PLAIT_OP_CHECK || node->op == PLAIT_OP_STORE) {
        nest->body = demand_in(expansion, nest, node->args[0], &nest->index);
    } else if (plait_node_family(node) == PLAIT_FAMILY_VIEW) {
        plait_index index = plait_view_source(fusion->sizes, node, &nest->index);
        nest->body = demand_in(expansion, nest, node->args[0], &index);
    } else if (plait_node_family(node) == PLAIT_FAMILY_LEAF) {
        nest->body = demand_in(expansion, nest, node, &nest->index);
    } else {
        plait_expr body = {.dtype = node->dtype, .node = node, .index = nest->index};
        nest->body = plait_nest_add_expr(fusion, nest, body);
        plait_expand(expansion, nest->body);
    }
}

/* Such an output is a copy. Made last, it leaves the value to be computed by its other users. */
static bool is_shared_view(const plait_fusion *fusion, plait_value x) {
    bool shared = false;
    for (; plait_node_family(x) == PLAIT_FAMILY_VIEW && !fusion->anchors[x->id]; x = x->args[0])
        shared |= fusion->users[x->args[0]->id].count > 1;
    return shared;
}

void plait_open_outputs(plait_expansion *expansion) {
    plait_fusion *fusion = expansion->fusion;
    for (int32_t i = 0; i < fusion->graph->output_count; i++) {
        const plait_port *port = &fusion->graph->outputs[i];
        plait_memory *memory = &fusion->memories[port->value->id];
        fusion->may_update_in_place |= port->overwrites >= 0 && port->value->op == PLAIT_OP_SCATTER;
        if (memory->placed || plait_has_own_memory(port->value) ||
            is_shared_view(fusion, port->value)) {
            memory = PLAIT_NEW(fusion->arena, plait_memory, 1);
            open_copy(expansion, port->value, memory, port->value);
        } else if (plait_memory_place_behind_views(fusion, port)) {
            continue;
        }
        plait_memory_place_port(fusion, memory, port);
    }
}

/* A part that is shorter than a vector shares its lines of memory with its neighbours. */
static bool is_woven(const plait_fusion *fusion, plait_value concat) {
    enum { MOST_WOVEN = 4 };
    bool has_short_part = false;
    for (int32_t i = 0; i < concat->arg_count; i++)
        has_short_part |= concat->args[i]->shape.at[concat->attrs.dim]->high < fusion->isa->lanes;
    return has_short_part && concat->attrs.dim == concat->shape.dims - 1 &&
           concat->arg_count <= MOST_WOVEN;
}

void plait_open_nests(plait_expansion *expansion, plait_value node) {
    plait_fusion *fusion = expansion->fusion;
    switch (node->op) {
    case PLAIT_OP_SOURCE:
        break;
    case PLAIT_OP_CONCAT:
        (is_woven(fusion, node) ? open_root : open_concat)(expansion, node);
        break;
    case PLAIT_OP_CHECK:
        if (!join_reader(expansion, node))
            open_root(expansion, node);
        break;
    case PLAIT_OP_SCATTER:
        open_scatter(expansion, node);
        break;
    case PLAIT_OP_CARRY:
        open_copy(expansion, node, find_row(fusion, node, plait_size_const(fusion->sizes, 0)),
                  node->args[0])
            ->loop = NULL;
        break;
    case PLAIT_OP_LOOP:
        open_loop(expansion, node);
        break;
    case PLAIT_OP_HISTORY:
        name_history(fusion, node);
        break;
    default:
        open_root(expansion, node);
    }
}
