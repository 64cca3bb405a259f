/* Loads, stores and index values. An index is the same in every lane, or counts up with the lane,
 * or is worked out for each lane in turn. */
#include "kernels/emit/emit.h"

enum { MEMORY_COST = 3 };

static bool is_uniform(const plait_emitter *e, plait_size size) {
    return plait_nest_lane(e->nest, plait_nest_size_uses(e->nest, size)) == PLAIT_NO_VARIABLE;
}

/* The size in lane 0, if it counts up from there. Otherwise NULL. */
static plait_size find_run_start(const plait_emitter *e, plait_size size) {
    int32_t lane = plait_nest_lane(e->nest, plait_size_variables(size));
    if (lane == PLAIT_NO_VARIABLE)
        return NULL;
    plait_size start = plait_size_sub(e->sizes, size, e->nest->variables[lane].size);
    return is_uniform(e, start) ? start : NULL;
}

/* Defines the data-dependent variables of `set`. Returns C for those that differ between lanes,
 * which belongs inside the loop over the lanes. */
static const char *look_up(plait_emitter *e, plait_variables set) {
    const char *by_lane = "";
    for (int32_t v = 0; v < e->nest->variable_count; v++) {
        plait_expr *source = e->nest->variables[v].source;
        if (!source || !(set & ~e->looked_up & plait_variable_bit(v)))
            continue;
        int32_t value = plait_emit_value(e, source), lane = plait_nest_lane(e->nest, source->uses);
        if (lane != PLAIT_NO_VARIABLE) {
            by_lane = plait_emit_format(e, "%sconst i64 x%d = v%d[x%d]; ", by_lane, v, value, lane);
        } else {
            plait_scope_line(plait_scope_find(e, source->uses), "const i64 x%d = v%d[0];", v,
                             value);
            e->looked_up |= plait_variable_bit(v);
        }
    }
    return by_lane;
}

static const char *test_inside(plait_emitter *e, const plait_expr *guard) {
    return plait_emit_format(e, "inside(%s, %s)", plait_emit_size(e, guard->value),
                             plait_emit_size(e, guard->extent));
}

/* A load's guards, as C. */
typedef struct guarding {
    const char *all;         /* every test, each followed by && */
    const char *uniform;     /* the same for those that hold for all lanes or none */
    const char *first, *end; /* the lanes that the others leave, if `is_run` */
    bool is_run, narrowed;
    plait_variables variables;
} guarding;

static guarding read_guards(plait_emitter *e, const plait_scope *scope, const plait_expr *guard) {
    guarding g = {.all = "", .uniform = "", .first = "0", .end = scope->lanes, .is_run = true};
    for (; guard; guard = guard->guard) {
        g.variables |= plait_size_variables(guard->value);
        g.all = plait_emit_format(e, "%s && %s", test_inside(e, guard), g.all);
        plait_size start = find_run_start(e, guard->value);
        if (is_uniform(e, guard->value)) {
            g.uniform = plait_emit_format(e, "%s && %s", test_inside(e, guard), g.uniform);
        } else if (start) {
            g.narrowed = true;
            g.first = plait_emit_format(e, "max(%s, -(%s))", g.first, plait_emit_size(e, start));
            g.end = plait_emit_format(
                e, "min(%s, %s)", g.end,
                plait_emit_size(e, plait_size_sub(e->sizes, guard->extent, start)));
        } else {
            g.is_run = false;
        }
    }
    return g;
}

/* A vector whose lanes are `element` where `test` holds, and zero elsewhere. */
static const char *fill_by_lane(plait_emitter *e, plait_scope *scope, const plait_expr *expr,
                                const char *setup, const char *test, const char *element) {
    const char *type = plait_dtypes[expr->dtype].short_name;
    int32_t lane = plait_nest_lane(e->nest, expr->uses), filled = ++e->value_count;
    plait_scope_line(scope, "%s lanes%d[LANES] = {0};", type, filled);
    plait_scope_line(scope, "for (i64 x%d = 0; x%d < %s; x%d++) { %sif (%s1) lanes%d[x%d] = %s; }",
                     lane, lane, scope->lanes, lane, setup, test, filled, lane, element);
    scope->cost += MEMORY_COST * e->nest->variables[lane].extent->constant;
    return plait_emit_format(e, "load_%s(lanes%d)", type, filled);
}

/* An epilogue asks for the next tile's memory, which then arrives while that tile is multiplied. */
static void fetch_ahead(plait_emitter *e, plait_scope *scope, int32_t buffer, plait_size start) {
    if (!e->nest->anchor)
        return;
    plait_size row = e->nest->variables[e->nest->loops.at[1]].size;
    if (plait_size_is_const(row) || !plait_size_uses(start, row))
        return;
    plait_size later = plait_size_affine(e->sizes, row, 1, e->fusion->isa->tile_rows);
    plait_scope_line(scope, "__builtin_prefetch(&m%d[%s]);", buffer,
                     plait_emit_size(e, plait_size_substitute(e->sizes, start, &row, &later, 1)));
}

/* C for a load as a row of a square that is read the other way, or NULL if it cannot be. */
static const char *load_from_square(plait_emitter *e, const plait_expr *expr, const guarding *g,
                                    const char *setup, int32_t buffer) {
    const plait_nest *nest = e->nest;
    if (!nest->has_squares || plait_dtypes[expr->dtype].bytes != 4)
        return NULL;
    int32_t row = nest->loops.at[nest->loops.count - 1], lane = plait_nest_lane(nest, expr->uses);
    plait_size start = plait_size_sub(e->sizes, expr->value, nest->variables[row].size);
    plait_variables others = plait_nest_size_uses(nest, start);
    for (const plait_expr *guard = expr->guard; guard; guard = guard->guard)
        others |= guard->uses;
    if (others & plait_variable_bit(row))
        return NULL;
    plait_scope *scope = e->scopes[lane];
    int32_t square = ++e->value_count;
    plait_scope_line(scope, "vf32 square%d[LANES];", square);
    plait_scope_line(scope,
                     "for (i64 x%d = 0; x%d < LANES; x%d++) { %ssquare%d[x%d] = x%d < %s && %s1 ? "
                     "load_lanes_32(&m%d[%s], 0, %s) : (vf32){0}; }",
                     lane, lane, lane, setup, square, lane, lane, scope->lanes, g->all, buffer,
                     plait_emit_size(e, start), plait_emit_size(e, nest->variables[row].limit));
    plait_scope_line(scope, "transpose(square%d);", square);
    scope->cost += 2 * MEMORY_COST * e->fusion->isa->lanes;
    return plait_emit_format(e, "(v%s)square%d[x%d]", plait_dtypes[expr->dtype].short_name, square,
                             row);
}

static const char *emit_load(plait_emitter *e, plait_scope *scope, plait_expr *expr) {
    const char *type = plait_dtypes[expr->dtype].short_name;
    guarding g = read_guards(e, scope, expr->guard);
    const char *setup = look_up(e, g.variables | plait_size_variables(expr->value));
    int32_t buffer = plait_emit_buffer(e, e->fusion->memories[expr->node->id].storage, expr->dtype);
    const char *element = plait_emit_format(e, "m%d[%s]", buffer, plait_emit_size(e, expr->value));
    plait_size start = find_run_start(e, expr->value);
    bool varies = plait_nest_lane(e->nest, expr->uses) != PLAIT_NO_VARIABLE;
    if (varies && (!start || !g.is_run)) {
        const char *row = load_from_square(e, expr, &g, setup, buffer);
        return row ? row : fill_by_lane(e, scope, expr, setup, g.all, element);
    }
    const char *loaded;
    if (!varies)
        loaded = plait_emit_format(e, "splat_%s(%s)", type, element);
    else if (!g.narrowed && scope->lanes[0] == 'L')
        loaded = plait_emit_format(e, "load_%s(&m%d[%s])", type, buffer, plait_emit_size(e, start));
    else
        loaded = plait_emit_format(e, "load_lanes_%s(&m%d[%s], %s, %s)", type, buffer,
                                   plait_emit_size(e, start), g.first, g.end);
    if (start)
        fetch_ahead(e, scope, buffer, start);
    scope->cost += MEMORY_COST;
    return *g.uniform ? plait_emit_format(e, "%s1 ? %s : (v%s){0}", g.uniform, loaded, type)
                      : loaded;
}

const char *plait_emit_access(plait_emitter *e, plait_scope *scope, plait_expr *expr) {
    if (expr->kind == PLAIT_EXPR_LOAD)
        return emit_load(e, scope, expr);
    const char *setup = look_up(e, plait_size_variables(expr->value));
    bool is_index = expr->kind == PLAIT_EXPR_INDEX;
    const char *element = is_index ? plait_emit_size(e, expr->value) : test_inside(e, expr);
    if (is_uniform(e, expr->value))
        return plait_emit_format(e, "splat_%s(%s)", plait_dtypes[expr->dtype].short_name, element);
    plait_size start = find_run_start(e, expr->value);
    if (!start)
        return fill_by_lane(e, scope, expr, setup, "", element);
    if (is_index)
        return plait_emit_format(e, "CONVERT(i64, LANE_NUMBERS) + splat_i64(%s)",
                                 plait_emit_size(e, start));
    return plait_emit_format(e, "lanes_between(-(%s), %s)", plait_emit_size(e, start),
                             plait_emit_size(e, plait_size_sub(e->sizes, expr->extent, start)));
}

void plait_emit_store(plait_emitter *e, plait_scope *scope, int32_t value) {
    const plait_nest *nest = e->nest;
    const char *type = plait_dtypes[nest->root->dtype].short_name;
    const char *address = plait_emit_size(e, nest->address);
    int32_t buffer = plait_emit_buffer(e, nest->target->storage, nest->root->dtype);
    int32_t lane = plait_nest_lane(nest, plait_size_variables(nest->address));
    plait_size start = find_run_start(e, nest->address);
    scope->cost += MEMORY_COST;
    if (start) {
        fetch_ahead(e, scope, buffer, start);
        plait_scope_line(scope, "store_%s(&m%d[%s], v%d, %s);", type, buffer,
                         plait_emit_size(e, start), value, scope->lanes);
    } else if (lane == PLAIT_NO_VARIABLE) {
        plait_scope_line(scope, "store_first_%s(&m%d[%s], v%d);", type, buffer, address, value);
    } else {
        plait_scope_line(scope, "%s lanes[LANES];", type);
        plait_scope_line(scope, "store_%s(lanes, v%d, LANES);", type, value);
        plait_scope_line(scope, "for (i64 x%d = 0; x%d < %s; x%d++) m%d[%s] = lanes[x%d];", lane,
                         lane, scope->lanes, lane, buffer, address, lane);
        scope->cost += MEMORY_COST * nest->variables[lane].extent->constant;
    }
}

void plait_emit_update(plait_emitter *e, plait_scope *scope, int32_t value) {
    const plait_nest *nest = e->nest;
    const char *type = plait_dtypes[nest->root->dtype].short_name;
    const char *function = plait_functions[nest->root->attrs.function].name;
    guarding g = read_guards(e, scope, nest->guard);
    const char *setup = look_up(e, g.variables | plait_size_variables(nest->address));
    int32_t buffer = plait_emit_buffer(e, nest->target->storage, nest->root->dtype);
    plait_size start = find_run_start(e, nest->address);
    if (start && g.is_run && !g.narrowed) {
        const char *run = plait_emit_format(e, "&m%d[%s]", buffer, plait_emit_size(e, start));
        plait_scope_line(scope, "if (%s1) store_%s(%s, %s_%s(load_lanes_%s(%s, 0, %s), v%d), %s);",
                         g.uniform, type, run, function, type, type, run, scope->lanes, value,
                         scope->lanes);
        scope->cost += 2 * MEMORY_COST;
        return;
    }
    /* Lanes may meet, so each has its turn. */
    int32_t lane = scope->lanes ? nest->variables[nest->loops.at[nest->loops.count - 1]].lane
                                : PLAIT_MAX_VARIABLES;
    const char *element =
        plait_emit_format(e, "m%d[%s]", buffer, plait_emit_size(e, nest->address));
    plait_scope_line(scope, "%s lanes[LANES];", type);
    plait_scope_line(scope, "store_%s(lanes, v%d, LANES);", type, value);
    plait_scope_line(scope,
                     "for (i64 x%d = 0; x%d < %s; x%d++) { %sif (%s1) "
                     "store_first_%s(&%s, %s_%s(splat_%s(%s), splat_%s(lanes[x%d]))); }",
                     lane, lane, scope->lanes ? scope->lanes : "1", lane, setup, g.all, type,
                     element, function, type, type, element, type, lane);
    scope->cost += 2 * MEMORY_COST * e->fusion->isa->lanes;
}
