/* Building and querying a nest. */
#include "kernels/fuse/nest.h"

#include <assert.h>

plait_expr *plait_nest_add_expr(plait_fusion *fusion, plait_nest *nest, plait_expr expr) {
    expr.nest = nest;
    plait_expr *added = plait_arena_copy(fusion->arena, &expr, sizeof expr);
    PLAIT_PUSH(fusion->arena, nest->exprs, nest->expr_count, added);
    return added;
}

int32_t plait_nest_add_variable(plait_fusion *fusion, plait_nest *nest, plait_size extent) {
    int32_t number = nest->variable_count++;
    assert(number < PLAIT_MAX_VARIABLES);
    nest->variables[number] =
        (plait_variable){.size = plait_size_variable(fusion->sizes, number, extent),
                         .extent = extent,
                         .lane = PLAIT_NO_VARIABLE};
    return number;
}

plait_size plait_nest_add_loop(plait_fusion *fusion, plait_nest *nest, plait_loops *loops,
                               plait_size extent) {
    if (plait_size_is(extent, 1))
        return plait_size_const(fusion->sizes, 0);
    int32_t number = plait_nest_add_variable(fusion, nest, extent);
    loops->at[loops->count++] = number;
    return nest->variables[number].size;
}

plait_variables plait_loops_variables(const plait_loops *loops) {
    plait_variables set = 0;
    for (int32_t i = 0; i < loops->count; i++)
        set |= plait_variable_bit(loops->at[i]);
    return set;
}

plait_variables plait_index_variables(const plait_index *index, int32_t dims) {
    plait_variables set = 0;
    for (int32_t d = 0; d < dims; d++)
        set |= plait_size_variables(index->at[d]);
    return set;
}

double plait_nest_count(const plait_fusion *fusion, const plait_nest *nest, plait_variables set) {
    double count = 1;
    for (int32_t v = 0; v < nest->variable_count; v++)
        if (set & plait_variable_bit(v))
            count *= plait_size_estimate(nest->variables[v].extent, fusion->symbols);
    return count;
}

void plait_nest_substitute(plait_fusion *fusion, plait_nest *nest, const plait_size *leaves,
                           const plait_size *values, int32_t count) {
    nest->address = plait_size_substitute(fusion->sizes, nest->address, leaves, values, count);
    for (int32_t i = 0; i < nest->expr_count; i++) {
        plait_expr *expr = nest->exprs[i];
        if (expr->value)
            expr->value = plait_size_substitute(fusion->sizes, expr->value, leaves, values, count);
    }
}

plait_variables plait_nest_size_uses(const plait_nest *nest, plait_size size) {
    plait_variables direct = plait_size_variables(size), set = direct;
    for (int32_t v = 0; v < nest->variable_count; v++)
        if ((direct & plait_variable_bit(v)) && nest->variables[v].source)
            set = (set & ~plait_variable_bit(v)) | nest->variables[v].source->uses;
    return set;
}

static plait_variables find_uses(const plait_nest *nest, const plait_expr *expr) {
    plait_variables set = expr->value ? plait_nest_size_uses(nest, expr->value) : 0;
    if (expr->kind == PLAIT_EXPR_TILE)
        set = plait_loops_variables(&nest->loops);
    for (const plait_expr *guard = expr->guard; guard && expr->kind == PLAIT_EXPR_LOAD;
         guard = guard->guard)
        set |= guard->uses;
    for (int32_t i = 0; i < PLAIT_COUNT_OF(expr->args) && expr->args[i]; i++)
        set |= expr->args[i]->uses;
    for (int32_t v = 0; v < nest->variable_count; v++)
        if (nest->variables[v].fold == expr)
            set &= ~plait_variable_bit(v);
    return set;
}

void plait_nest_find_uses(plait_nest *nest) {
    for (int32_t i = 0; i < nest->expr_count; i++)
        nest->exprs[i]->uses = 0;
    for (bool changed = true; changed;) {
        changed = false;
        for (int32_t i = nest->expr_count - 1; i >= 0; i--) {
            plait_expr *expr = nest->exprs[i];
            plait_variables set = find_uses(nest, expr);
            changed |= set != expr->uses;
            expr->uses = set;
        }
    }
}

int32_t plait_nest_lane(const plait_nest *nest, plait_variables set) {
    for (int32_t v = 0; v < nest->variable_count; v++)
        if ((set & plait_variable_bit(v)) && nest->variables[v].is_lane)
            return v;
    return PLAIT_NO_VARIABLE;
}
