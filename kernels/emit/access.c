/* Loads, stores and index values. An index is the same in every lane, or steps with the lane, or is
 * worked out for each lane in turn. */
#include "kernels/emit/lanes.h"

#include <inttypes.h>

enum { MEMORY_COST = 3 };

/* Two ways to make a vector. */
typedef struct ways {
    const char *whole, *holds;          /* NULL if it cannot be made whole; and where it can */
    const char *setup, *test, *element; /* for one lane, which is zero unless the test holds */
} ways;

static const char *make_vector(plait_emitter *e, plait_scope *scope, const plait_expr *expr,
                               ways way) {
    if (way.whole && !*way.holds)
        return way.whole;
    const char *type = plait_dtypes[expr->dtype].short_name;
    int32_t lane = plait_nest_lane(e->nest, expr->uses), made = ++e->value_count;
    plait_scope_line(scope, "v%s made%d;", type, made);
    if (way.whole)
        plait_scope_line(scope, "if (%s1) made%d = %s; else", way.holds, made, way.whole);
    plait_scope_line(scope, "{");
    plait_scope_line(scope, "    %s lanes[LANES] = {0};", type);

    plait_scope_line(scope,
                     "    for (i64 x%d = 0; x%d < %s; x%d++) { %sif (%s1) lanes[x%d] = %s; }", lane,
                     lane, scope->lanes, lane, way.setup, way.test, lane, way.element);
    plait_scope_line(scope, "    made%d = load_%s(lanes);", made, type);
    plait_scope_line(scope, "}");
    scope->cost += way.whole ? 0 : MEMORY_COST * e->nest->variables[lane].extent->constant;
    return plait_emit_format(e, "made%d", made);
}

/* C for a load as a row of a square that is read the other way, or NULL if it cannot be. */
static const char *load_from_square(plait_emitter *e, const plait_expr *expr,
                                    const plait_guarding *g, const char *setup, int32_t buffer) {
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
    if (nest->unrolls_squares)
        plait_scope_line(scope, "UNROLL");
    plait_scope_line(scope,
                     "for (i64 x%d = 0; x%d < LANES; x%d++) { %ssquare%d[x%d] = x%d < %s && %s1 ? "
                     "load_lanes_32(&m%d[%s], 0, %s) : (vf32){0}; }",
                     lane, lane, lane, setup, square, lane, lane, scope->lanes, g->all, buffer,
                     plait_emit_size(e, start), plait_emit_size(e, nest->variables[row].limit));
    if (nest->unrolls_squares && !*setup) {
        plait_scope_line(scope, "UNROLL for (i64 x%d = 0; x%d < LANES; x%d++) {", lane, lane, lane);
        plait_emit_fetch(e, scope, expr, buffer, start);
        plait_scope_line(scope, "}");
    }
    plait_scope_line(scope, "transpose%s(square%d);", nest->unrolls_squares ? "_inline" : "",
                     square);
    scope->cost += 2 * MEMORY_COST * e->fusion->isa->lanes;
    return plait_emit_format(e, "(v%s)square%d[x%d]", plait_dtypes[expr->dtype].short_name, square,
                             row);
}

/* C for the load as a whole, or NULL. */
static const char *load_run(plait_emitter *e, plait_scope *scope, const plait_expr *expr,
                            plait_lane_run run, const plait_guarding *g, int32_t buffer) {
    bool steps =
        plait_dtypes[expr->dtype].bytes == 4 && run.step >= -1 && run.step <= PLAIT_LONGEST_STEP;
    if (!run.start || !g->is_run || (run.step != 0 && run.step != 1 && !steps))
        return NULL;
    const char *type = plait_dtypes[expr->dtype].short_name, *loaded;
    const char *first = plait_emit_format(e, "m%d[%s]", buffer, plait_emit_size(e, run.start));
    if (run.step == 0 && g->narrowed)
        loaded = plait_emit_format(
            e, "(%s < %s ? where_%s(lanes_between(%s, %s), splat_%s(%s), (v%s){0}) : (v%s){0})",
            g->first, g->end, type, g->first, g->end, type, first, type, type);
    else if (run.step == 0)
        loaded = plait_emit_format(e, "splat_%s(%s)", type, first);
    else if (run.step != 1)
        loaded = plait_emit_format(e, "(v%s)load_steps_32(&%s, %" PRId64 ", %s, %s)", type, first,
                                   run.step, g->first, g->end);
    else if (!g->narrowed && scope->lanes[0] == 'L')
        loaded = plait_emit_format(e, "load_%s(&%s)", type, first);
    else
        loaded = plait_emit_format(e, "load_lanes_%s(&%s, %s, %s)", type, first, g->first, g->end);
    if (run.step == 1)
        plait_emit_fetch(e, scope, expr, buffer, run.start);
    scope->cost += MEMORY_COST * (run.step > 1 ? run.step : 1);
    return *g->uniform ? plait_emit_format(e, "%s1 ? %s : (v%s){0}", g->uniform, loaded, type)
                       : loaded;
}

/* The number of the variable that `size` is, if data gives it a value for each lane. */
static int32_t find_looked_up(const plait_emitter *e, plait_size size) {
    const plait_atom *atom = plait_size_as_atom(size);
    const plait_expr *source =
        atom && atom->kind == PLAIT_ATOM_VARIABLE ? e->nest->variables[atom->index].source : NULL;
    return source && plait_nest_lane(e->nest, source->uses) != PLAIT_NO_VARIABLE
               ? atom->index
               : PLAIT_NO_VARIABLE;
}

/* C for a load whose lanes have their places from data, or NULL. */
static const char *load_gathered(plait_emitter *e, plait_scope *scope, const plait_expr *expr,
                                 int32_t buffer) {
    const char *places = "", *wanted = plait_emit_format(e, "lanes_between(0, %s)", scope->lanes);
    plait_size rest = expr->value;
    for (plait_expr *guard = expr->guard; guard; guard = guard->guard) {
        int32_t number = find_looked_up(e, guard->value);
        if (number == PLAIT_NO_VARIABLE)
            continue;
        plait_size at[] = {plait_size_const(e->sizes, 0), plait_size_const(e->sizes, 1)},
                   whole = rest;
        rest = plait_size_substitute(e->sizes, whole, &guard->value, &at[0], 1);
        plait_size stride = plait_size_sub(
            e->sizes, plait_size_substitute(e->sizes, whole, &guard->value, &at[1], 1), rest);
        if (plait_size_variables(stride) ||
            plait_size_add(e->sizes, rest, plait_size_mul(e->sizes, stride, guard->value)) != whole)
            return NULL;
        places = plait_emit_format(e, "%sv%d * (%s) + ", places,
                                   plait_emit_value(e, e->nest->variables[number].source),
                                   plait_emit_size(e, stride));
    }
    plait_lane_run run = plait_emit_run(e, rest);
    if (!*places || !run.start || *run.holds)
        return NULL;
    for (plait_expr *guard = expr->guard; guard; guard = guard->guard)
        wanted = plait_emit_format(e, "%s & v%d", wanted, plait_emit_value(e, guard));
    scope->cost += 2 * (int64_t)e->fusion->isa->lanes;
    return plait_emit_format(e, "gather_%s(&m%d[%s], %sWIDE_LANE_NUMBERS * %" PRId64 ", %s)",
                             plait_dtypes[expr->dtype].short_name, buffer,
                             plait_emit_size(e, run.start), places, run.step, wanted);
}

static const char *emit_load(plait_emitter *e, plait_scope *scope, plait_expr *expr) {
    plait_guarding g = plait_emit_guards(e, scope, expr->guard, NULL);
    ways way = {.setup = plait_emit_look_up(e, g.variables | plait_size_variables(expr->value)),
                .test = g.all};
    int32_t buffer = plait_emit_buffer(e, e->fusion->memories[expr->node->id].storage, expr->dtype);
    plait_lane_run run = plait_emit_run(e, expr->value);
    way.whole = load_run(e, scope, expr, run, &g, buffer);
    const char *row = way.whole ? NULL : load_from_square(e, expr, &g, way.setup, buffer);
    row = row || !*way.setup ? row : load_gathered(e, scope, expr, buffer);
    way.holds = plait_emit_format(e, "%s%s", g.holds, run.holds);
    way.element = plait_emit_format(e, "m%d[%s]", buffer, plait_emit_size(e, expr->value));
    return row ? row : make_vector(e, scope, expr, way);
}

const char *plait_emit_access(plait_emitter *e, plait_scope *scope, plait_expr *expr) {
    if (expr->kind == PLAIT_EXPR_LOAD)
        return emit_load(e, scope, expr);
    ways way = {.setup = plait_emit_look_up(e, plait_size_variables(expr->value)), .test = ""};
    int32_t number = find_looked_up(e, expr->value);
    if (expr->kind == PLAIT_EXPR_INSIDE && number != PLAIT_NO_VARIABLE)
        return plait_emit_format(e, "lanes_inside(v%d, %s)",
                                 plait_emit_value(e, e->nest->variables[number].source),
                                 plait_emit_size(e, expr->extent));
    if (expr->kind == PLAIT_EXPR_INSIDE) {
        plait_guarding g = plait_emit_guards(e, scope, expr, expr->guard);
        way.element = plait_emit_format(e, "%s1", g.all);
        way.holds = g.holds;
        way.whole = !g.is_run    ? NULL
                    : g.narrowed ? plait_emit_format(e, "lanes_between(%s, %s)", g.first, g.end)
                                 : plait_emit_format(e, "splat_b8(%s1)", g.uniform);
        return make_vector(e, scope, expr, way);
    }
    plait_lane_run run = plait_emit_run(e, expr->value);
    way.element = plait_emit_size(e, expr->value);
    way.holds = run.holds;
    if (run.start)
        way.whole = plait_emit_format(e, "splat_i64(%s)", plait_emit_size(e, run.start));
    if (run.step)
        way.whole = plait_emit_format(e, "%s + WIDE_LANE_NUMBERS * %" PRId64, way.whole, run.step);
    return make_vector(e, scope, expr, way);
}

/* The trips of a short innermost loop are kept, and stored together after the last. */
static bool store_woven(plait_emitter *e, plait_scope *scope, plait_lane_run run, int32_t value,
                        plait_dtype dtype, int32_t buffer) {
    const plait_nest *nest = e->nest;
    int32_t bytes = plait_dtypes[dtype].bytes;
    if (bytes > 4 || dtype == PLAIT_BOOL || run.step * bytes % 4 != 0 || run.step < 2 ||
        run.step > PLAIT_LONGEST_STEP || *run.holds ||
        scope != e->scopes[nest->loops.at[nest->loops.count - 1]])
        return false;
    int32_t row = nest->loops.at[nest->loops.count - 1];
    const plait_variable *loop = &nest->variables[row];
    plait_size start = plait_size_sub(e->sizes, run.start, loop->size);
    if (loop->lane != PLAIT_NO_VARIABLE || loop->limit || !plait_size_is(loop->extent, run.step) ||
        plait_size_uses(start, loop->size))
        return false;
    int32_t rows = ++e->value_count;
    plait_scope_line(scope->parent, "vf32 rows%d[%" PRId64 "];", rows, run.step);
    const char *widen = bytes == 4 ? ""
                        : bytes == 2
                            ? "widen_from_i16"
                            : plait_emit_format(e, "widen_from_%s", plait_dtypes[dtype].short_name);
    plait_scope_line(scope, "rows%d[x%d] = (vf32)%s(v%d);", rows, row, widen, value);
    plait_scope_line(
        scope, "if (x%d + 1 == %" PRId64 ") store_steps(&m%d[%s], rows%d, %" PRId64 ", %d, %s);",
        row, run.step, buffer, plait_emit_size(e, start), rows, run.step, bytes, scope->lanes);
    return true;
}

/* Only whole lines can pass the caches. */
static bool can_stream(const plait_emitter *e, const plait_scope *scope, plait_dtype dtype) {
    const plait_nest *nest = e->nest;
    if (nest->anchor)
        return nest->anchor->attrs.panel &&
               plait_dtypes[dtype].bytes * e->fusion->isa->lanes >= 64 && scope->lanes[0] == 'L';
    return plait_dtypes[dtype].bytes >= 4 &&
           scope == e->scopes[nest->loops.at[nest->loops.count - 1]] &&
           (nest->has_squares || scope->parent->lanes == NULL) &&
           (scope->lanes[0] == 'L' || nest->loops.count == 1);
}

void plait_emit_store(plait_emitter *e, plait_scope *scope, int32_t value, plait_dtype dtype,
                      const plait_memory *memory, plait_size at) {
    const plait_nest *nest = e->nest;
    const char *type = plait_dtypes[dtype].short_name, *address = plait_emit_size(e, at);
    int32_t buffer = plait_emit_written(e, memory->storage, dtype);
    int32_t lane = plait_nest_lane(nest, plait_size_variables(at));
    plait_lane_run run = plait_emit_run(e, at);
    scope->cost += MEMORY_COST;
    if (lane == PLAIT_NO_VARIABLE) {
        plait_scope_line(scope, "store_first_%s(&m%d[%s], v%d);", type, buffer, address, value);
        return;
    }
    if (run.step == 1) {
        bool streams = memory->streams && can_stream(e, scope, dtype);
        e->has_streamed |= streams;
        if (!streams)
            plait_emit_fetch(e, scope, NULL, buffer, run.start);
        plait_scope_line(scope, "%s%s_%s(&m%d[%s], v%d, %s);%s",
                         *run.holds ? plait_emit_format(e, "if (%s1) ", run.holds) : "",
                         streams ? "stream" : "store", type, buffer, plait_emit_size(e, run.start),
                         value, scope->lanes, *run.holds ? " else" : "");
    }
    if ((run.step == 1 && !*run.holds) || store_woven(e, scope, run, value, dtype, buffer))
        return;
    plait_scope_line(scope, "{");
    plait_scope_line(scope, "    %s lanes[LANES];", type);
    plait_scope_line(scope, "    store_%s(lanes, v%d, LANES);", type, value);
    plait_scope_line(scope, "    for (i64 x%d = 0; x%d < %s; x%d++) m%d[%s] = lanes[x%d];", lane,
                     lane, scope->lanes, lane, buffer, address, lane);
    plait_scope_line(scope, "}");
    scope->cost += run.step == 1 ? 0 : MEMORY_COST * nest->variables[lane].extent->constant;
}

void plait_emit_update(plait_emitter *e, plait_scope *scope, int32_t value) {
    const plait_nest *nest = e->nest;
    const char *type = plait_dtypes[nest->root->dtype].short_name;
    const char *function = plait_functions[nest->root->attrs.function].name;
    plait_guarding g = plait_emit_guards(e, scope, nest->guard, NULL);
    const char *setup = plait_emit_look_up(e, g.variables | plait_size_variables(nest->address));
    int32_t buffer = plait_emit_written(e, nest->target->storage, nest->root->dtype);
    plait_lane_run run = plait_emit_run(e, nest->address);
    if (run.step == 1 && !*run.holds && g.is_run && !*g.holds && !g.narrowed) {
        plait_emit_fetch(e, scope, NULL, buffer, run.start);
        const char *at = plait_emit_format(e, "&m%d[%s]", buffer, plait_emit_size(e, run.start));
        plait_scope_line(scope, "if (%s1) store_%s(%s, %s_%s(load_lanes_%s(%s, 0, %s), v%d), %s);",
                         g.uniform, type, at, function, type, type, at, scope->lanes, value,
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
