#include "kernels/fuse/expand.h"

static bool is_empty(plait_value node) {
    for (int32_t d = 0; d < node->shape.dims; d++)
        if (plait_size_is(node->shape.at[d], 0))
            return true;
    return false;
}

/* Each reshape of a permuted value can double the length of an index, as can each roll. */
static bool is_tangled(const plait_fusion *fusion, plait_value node, const plait_index *index) {
    enum { MOST_OPERATIONS = 48 };
    int32_t operations = 0;
    for (int32_t d = 0; d < node->shape.dims; d++)
        operations += index->at[d]->index_operations;
    return operations > MOST_OPERATIONS &&
           (!fusion->anchors[node->id] || fusion->ends_epilogue[node->id]);
}

plait_expr *plait_demand(plait_expansion *expansion, const plait_expr *context, plait_value node,
                         const plait_index *index) {
    plait_fusion *fusion = expansion->fusion;
    struct {
        const void *nest, *guard, *node;
        plait_index index;
    } key = {context->nest, context->guard, NULL, *index};
    for (; !is_empty(node) && plait_node_family(node) == PLAIT_FAMILY_VIEW &&
           !fusion->memories[node->id].placed &&
           !(node->op == PLAIT_OP_RESHAPE && is_tangled(fusion, node, &key.index));
         node = node->args[0])
        key.index = plait_view_source(fusion->sizes, node, &key.index);
    bool gathered = context->gathered || is_tangled(fusion, node, &key.index);
    for (int32_t d = 0; d < PLAIT_MAX_DIMS; d++)
        if (d >= node->shape.dims || plait_size_is(node->shape.at[d], 1))
            key.index.at[d] = plait_size_const(fusion->sizes, 0);
    key.node = node;
    void **slot = plait_table_slot(&expansion->known, &key, sizeof key);
    if (*slot) {
        ((plait_expr *)*slot)->gathered |= gathered;
        return *slot;
    }

    plait_expr *expr = *slot = plait_nest_add_expr(fusion, context->nest,
                                                   (plait_expr){.dtype = node->dtype,
                                                                .node = node,
                                                                .index = key.index,
                                                                .guard = context->guard,
                                                                .gathered = gathered});
    if (is_empty(node)) {
        expr->kind = PLAIT_EXPR_ZERO;
    } else if (node->op == PLAIT_OP_CONSTANT) {
        expr->kind = PLAIT_EXPR_CONSTANT;
    } else if (node->op == PLAIT_OP_SIZE || node->op == PLAIT_OP_IOTA ||
               node->op == PLAIT_OP_STEP) {
        expr->kind = PLAIT_EXPR_INDEX;
        expr->value = plait_leaf_size(fusion, node, &key.index);
    } else {
        plait_demands *demands = &expansion->demands[node->id];
        PLAIT_PUSH(fusion->arena, demands->exprs, demands->count, expr);
    }
    return expr;
}

static plait_expr *add_guard(plait_expansion *expansion, const plait_expr *context,
                             plait_size value, plait_size extent) {
    plait_expr inside = {.kind = PLAIT_EXPR_INSIDE,
                         .dtype = PLAIT_BOOL,
                         .guard = context->guard,
                         .value = value,
                         .extent = extent};
    return plait_nest_add_expr(expansion->fusion, context->nest, inside);
}

static void make_choice(plait_expr *expr, plait_expr *condition, plait_expr *yes, plait_expr *no) {
    expr->kind = PLAIT_EXPR_MAP;
    expr->function = PLAIT_FN_WHERE;
    expr->args[0] = condition;
    expr->args[1] = yes;
    expr->args[2] = no;
}

/* Makes `into` the element of `part`, which lies from `start` on, where the demand is inside it. */
static void choose_part(plait_expansion *expansion, const plait_expr *demand, plait_expr *into,
                        plait_value part, plait_size start, plait_expr *otherwise) {
    int32_t dim = demand->node->attrs.dim;
    plait_index index = demand->index;
    index.at[dim] = plait_size_sub(expansion->fusion->sizes, index.at[dim], start);
    plait_expr guarded = *demand;
    guarded.guard = add_guard(expansion, demand, index.at[dim], part->shape.at[dim]);
    make_choice(into, guarded.guard, plait_demand(expansion, &guarded, part, &index), otherwise);
}

static void expand_concat(plait_expansion *expansion, plait_expr *expr) {
    plait_fusion *fusion = expansion->fusion;
    plait_value node = expr->node;
    plait_size start = plait_size_const(fusion->sizes, 0);
    plait_expr *into = expr;
    for (int32_t i = 0; i < node->arg_count; i++) {
        plait_expr *rest = plait_nest_add_expr(
            fusion, expr->nest, (plait_expr){.kind = PLAIT_EXPR_ZERO, .dtype = expr->dtype});
        choose_part(expansion, expr, into, node->args[i], start, rest);
        start = plait_size_add(fusion->sizes, start, node->args[i]->shape.at[node->attrs.dim]);
        into = rest;
    }
}

/* A variable that takes its value from data. */
static plait_size look_up(plait_expansion *expansion, const plait_expr *context, plait_value places,
                          plait_size extent) {
    plait_fusion *fusion = expansion->fusion;
    /* Its extent is 2 at least, since a variable that has one value is no variable. */
    int32_t number = plait_nest_add_variable(
        fusion, context->nest, extent->high < 2 ? plait_size_const(fusion->sizes, 2) : extent);
    plait_variable *variable = &context->nest->variables[number];
    variable->source = plait_demand(expansion, context, places, &context->index);
    return variable->size;
}

plait_expr plait_expand_place(plait_expansion *expansion, const plait_expr *expr) {
    plait_sizes *sizes = expansion->fusion->sizes;
    plait_value node = expr->node, data = node->args[0];
    plait_expr place = *expr;
    for (int32_t d = 0, next = node->op == PLAIT_OP_GATHER ? 1 : 2; d < data->shape.dims; d++) {
        if (node->attrs.order[d] >= 0) {
            place.index.at[d] = expr->index.at[node->attrs.order[d]];
            continue;
        }
        plait_size extent = data->shape.at[d];
        plait_value places = node->args[next++];
        plait_size known = plait_value_as_size(expansion->fusion, places, &expr->index);
        place.index.at[d] = known ? known : look_up(expansion, expr, places, extent);
        place.gathered |= !known;
        if (!known || !plait_size_at_most(sizes, plait_size_const(sizes, 0), known) ||
            !plait_size_at_most(sizes, known, plait_size_affine(sizes, extent, 1, -1)))
            place.guard = add_guard(expansion, &place, place.index.at[d], extent);
    }
    return place;
}

static void expand_gather(plait_expansion *expansion, plait_expr *expr) {
    plait_fusion *fusion = expansion->fusion;
    plait_expr place = plait_expand_place(expansion, expr);
    plait_expr *element = plait_demand(expansion, &place, expr->node->args[0], &place.index);
    plait_expr *zero = plait_nest_add_expr(
        fusion, expr->nest, (plait_expr){.kind = PLAIT_EXPR_ZERO, .dtype = expr->dtype});
    /* A load gives zero by itself where it reads nothing. */
    bool is_load = place.gathered && (plait_node_family(element->node) != PLAIT_FAMILY_LEAF ||
                                      element->node->op == PLAIT_OP_SOURCE);
    for (plait_expr *guard = place.guard; guard != expr->guard && !is_load; guard = guard->guard) {
        plait_expr *choice =
            plait_nest_add_expr(fusion, expr->nest, (plait_expr){.dtype = expr->dtype});
        make_choice(choice, guard, element, zero);
        element = choice;
    }
    expr->kind = PLAIT_EXPR_MAP;
    expr->function = PLAIT_FN_LAST;
    expr->args[0] = expr->args[1] = element;
}

static void expand_reduce(plait_expansion *expansion, plait_expr *expr) {
    plait_value x = expr->node->args[0];
    plait_index index = expr->index;
    for (int32_t d = 0; d < x->shape.dims; d++)
        if (expr->node->attrs.reduced >> d & 1)
            index.at[d] =
                plait_nest_add_loop(expansion->fusion, expr->nest, &expr->loops, x->shape.at[d]);
    for (int32_t i = 0; i < expr->loops.count; i++)
        expr->nest->variables[expr->loops.at[i]].fold = expr;
    expr->kind = PLAIT_EXPR_FOLD;
    expr->args[0] = plait_demand(expansion, expr, x, &index);
}

void plait_expand(plait_expansion *expansion, plait_expr *expr) {
    plait_value node = expr->node;
    expr->function = node->attrs.function;
    if (node == expr->nest->anchor) {
        expr->kind = PLAIT_EXPR_TILE;
        return;
    }
    switch (node->op) {
    case PLAIT_OP_PAD:
        choose_part(expansion, expr, expr, node->args[0], node->attrs.start,
                    plait_demand(expansion, expr, node->args[1], &expr->index));
        break;
    case PLAIT_OP_CONCAT:
        expand_concat(expansion, expr);
        break;
    case PLAIT_OP_GATHER:
        expand_gather(expansion, expr);
        break;
    case PLAIT_OP_SCAN:
        expr->kind = PLAIT_EXPR_SCAN;
        expr->value = expr->index.at[node->attrs.dim];
        expr->args[0] = plait_demand(expansion, expr, node->args[0], &expr->index);
        break;
    case PLAIT_OP_REDUCE:
        expand_reduce(expansion, expr);
        break;
    default:
        expr->kind = node->op == PLAIT_OP_CAST ? PLAIT_EXPR_CAST : PLAIT_EXPR_MAP;
        for (int32_t i = 0; i < node->arg_count; i++)
            expr->args[i] = plait_demand(expansion, expr, node->args[i], &expr->index);
    }
}

bool plait_demand_covers(const plait_expr *demand, plait_variables loops) {
    for (int32_t d = 0; d < demand->node->shape.dims; d++) {
        const plait_atom *atom = plait_size_as_atom(demand->index.at[d]);
        if (plait_size_is(demand->node->shape.at[d], 1))
            continue;
        if (!atom || atom->kind != PLAIT_ATOM_VARIABLE || !(loops >> atom->index & 1) ||
            atom->left != demand->node->shape.at[d])
            return false;
        loops &= ~plait_variable_bit(atom->index);
    }
    return !loops && !demand->guard && !demand->gathered && !demand->nest->anchor;
}

bool plait_demand_is_whole(const plait_expr *demand) {
    return plait_demand_covers(demand, plait_loops_variables(&demand->nest->loops));
}
