/* Expressions as statements. Every value is a vector, even one that is the same in all lanes, so
 * each function is written once. */
#include "kernels/emit/lanes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A float32 sum of more terms than this moves to float64 as it goes, and stays accurate. */
enum { LONGEST_PLAIN_SUM = 256 };
enum { FEWEST_ALTERNATED = 12 };

static const char *type_of(const plait_expr *expr) {
    return plait_dtypes[expr->dtype].short_name;
}

static const char *spell_constant(const plait_emitter *e, plait_dtype dtype, double real,
                                  int64_t integer) {
    const char *type = plait_dtypes[dtype].short_name;
    if (!plait_dtype_is_float(dtype))
        return plait_emit_format(
            e, integer == INT64_MIN ? "splat_%s(%" PRId64 " - 1)" : "splat_%s(%" PRId64 ")", type,
            integer + (integer == INT64_MIN));
    return plait_emit_format(e, "splat_%s(%s)", type, plait_emit_real(e, real));
}

/* Without a decimal point, which printf takes from the locale. */
const char *plait_emit_real(const plait_emitter *e, double real) {
    if (!isfinite(real))
        return isnan(real) ? "__builtin_nan(\"\")"
               : real < 0  ? "-__builtin_inf()"
                           : "__builtin_inf()";
    int exponent;
    double fraction = frexp(fabs(real), &exponent);
    uint64_t digits = (uint64_t)ldexp(fraction, 53);
    for (exponent -= 53; digits && digits % 2 == 0; digits /= 2)
        exponent++;
    return plait_emit_format(e, "%s0x%" PRIx64 "p%d", signbit(real) ? "-" : "", digits, exponent);
}

/* A new variable in `scope` that starts as the identity of a fold. */
static int32_t emit_accumulator(plait_emitter *e, plait_scope *scope, plait_function function,
                                plait_dtype dtype) {
    plait_attrs identity = plait_fold_identity(function, dtype);
    int32_t name = ++e->value_count;
    plait_scope_line(scope, "v%s v%d = %s;", plait_dtypes[dtype].short_name, name,
                     spell_constant(e, dtype, identity.real, identity.integer));
    return name;
}

static bool is_conversion(const plait_expr *expr) {
    return expr->kind == PLAIT_EXPR_CAST && !expr->node->attrs.integer;
}

static const char *spell_cast(plait_emitter *e, plait_expr *expr) {
    plait_dtype from = expr->args[0]->dtype, to = expr->dtype;
    /* After a product of pairs, subnormal numbers are lost already. */
    const char *way =
        e->nest->anchor && e->nest->anchor->args[0]->dtype == PLAIT_BF16 ? "_flushing" : "";
    if (from == PLAIT_BF16 && is_conversion(expr) && is_conversion(expr->args[0]))
        return plait_emit_format(e, "round_to_bf16%s(v%d)", way,
                                 plait_emit_value(e, expr->args[0]->args[0]));
    const char *x = plait_emit_format(e, "v%d", plait_emit_value(e, expr->args[0]));
    const char *from_name = plait_dtypes[from].short_name;
    if (expr->node->attrs.integer)
        return plait_emit_format(e, "(v%s)%s", type_of(expr), x);
    if (plait_dtypes[from].compute != from)
        return plait_emit_format(e, "widen_from_%s(%s)", from_name, x);
    if (plait_dtypes[to].compute != to)
        return plait_emit_format(e, "narrow_to_%s%s(%s)", type_of(expr),
                                 to == PLAIT_BF16 ? way : "", x);
    if (to == PLAIT_BOOL)
        return plait_emit_format(e, "ne_%s(%s, (v%s){0})", from_name, x, from_name);
    if (from == PLAIT_BOOL)
        x = plait_emit_format(e, "%s & 1", x);
    else if (plait_dtypes[from].bytes < 4)
        x = plait_emit_format(e, "widen_from_%s(%s)", from_name, x);
    if (plait_dtypes[to].bytes >= 4)
        return plait_emit_format(e, "CONVERT(%s, %s)", type_of(expr), x);
    /* A float that a narrow integer cannot hold wraps, as it does in PyTorch. */
    if (plait_dtype_is_float(from) && to == PLAIT_U8)
        x = plait_emit_format(e, "CONVERT(i64, %s)", x);
    return plait_emit_format(e, "narrow_to_%s(CONVERT(i32, %s))", type_of(expr), x);
}

static bool is_zero(const plait_expr *expr) {
    return expr->kind == PLAIT_EXPR_ZERO ||
           (expr->kind == PLAIT_EXPR_CONSTANT && expr->node->attrs.integer == 0 &&
            expr->node->attrs.real == 0 && !signbit(expr->node->attrs.real));
}

/* The operand that a map only passes on, or NULL. A load is zero by itself outside its guards. */
static plait_expr *find_passed(const plait_expr *map) {
    if (map->kind != PLAIT_EXPR_MAP ||
        (map->function != PLAIT_FN_WHERE && map->function != PLAIT_FN_LAST))
        return NULL;
    if (map->function == PLAIT_FN_LAST)
        return map->args[1];
    const plait_expr *chosen = map->args[1];
    for (const plait_expr *next; (next = find_passed(chosen));)
        chosen = next;
    for (const plait_expr *guard = chosen->guard; guard && chosen->kind == PLAIT_EXPR_LOAD;
         guard = guard->guard)
        if (guard == map->args[0] && is_zero(map->args[2]))
            return map->args[1];
    return NULL;
}

static const char *spell_map(plait_emitter *e, plait_scope *scope, plait_expr *expr) {
    const plait_function_traits *function = &plait_functions[expr->function];
    /* A guard that is the same for all lanes is a branch, which its loads share. */
    if (expr->function == PLAIT_FN_WHERE && expr->args[0]->kind == PLAIT_EXPR_INSIDE &&
        plait_nest_lane(e->nest, expr->args[0]->uses) == PLAIT_NO_VARIABLE) {
        int32_t yes = plait_emit_value(e, expr->args[1]), no = plait_emit_value(e, expr->args[2]);
        plait_emit_look_up(e, plait_size_variables(expr->args[0]->value));
        plait_guarding g = plait_emit_guards(e, scope, expr->args[0], expr->args[0]->guard);
        return plait_emit_format(e, "%s1 ? v%d : v%d", g.all, yes, no);
    }
    const char *call =
        plait_emit_format(e, "%s_%s(", function->name, type_of(expr->args[function->operands - 1]));
    for (int32_t i = 0; i < function->operands; i++)
        call = plait_emit_format(e, "%sv%d%s", call, plait_emit_value(e, expr->args[i]),
                                 i + 1 < function->operands ? ", " : ")");
    scope->cost += function->cost;
    e->uses_special_function |= expr->function >= PLAIT_FIRST_SPECIAL_FUNCTION;
    return call;
}

/* Adds a term to the accumulator number `sum`, which `outer` has. Returns what finishes it after
 * the loops. */
static const char *emit_step(plait_emitter *e, plait_scope *outer, plait_scope *scope,
                             const plait_expr *fold, int32_t sum, const char *term,
                             int64_t most_terms) {
    const char *type = type_of(fold);
    const char *function =
        plait_emit_format(e, "%s_%s", plait_functions[fold->function].name, type);
    if (plait_dtypes[fold->dtype].bytes == 8) {
        plait_scope_line(outer, "halves_%s held%d = {v%d};", type, sum, sum);
        plait_scope_line(scope, "HOLD(%s, held%d, %s(HELD(%s, held%d), %s));", type, sum, function,
                         type, sum, term);
        return plait_emit_format(e, "v%d = HELD(%s, held%d);", sum, type, sum);
    }
    if (fold->function == PLAIT_FN_ADD && fold->dtype == PLAIT_F32 &&
        most_terms > LONGEST_PLAIN_SUM) {
        plait_scope_line(outer, "long_sum long%d = {0};", sum);
        plait_scope_line(scope, "v%d += %s;", sum, term);
        plait_scope_line(scope, "count_term(&long%d, &v%d);", sum, sum);
        return plait_emit_format(e, "v%d = finish_sum(&long%d, v%d);", sum, sum, sum);
    }
    if (most_terms < FEWEST_ALTERNATED || fold->function == PLAIT_FN_MUL) {
        plait_scope_line(scope, "v%d = %s(v%d, %s);", sum, function, sum, term);
        return NULL;
    }
    /* Two accumulators take turns, so that neither waits for its last step. */
    plait_scope_line(outer, "v%s other%d = v%d;", type, sum, sum);
    plait_scope_line(scope, "const v%s next%d = %s(other%d, %s);", type, sum, function, sum, term);
    plait_scope_line(scope, "other%d = v%d, v%d = next%d;", sum, sum, sum, sum);
    return plait_emit_format(e, "v%d = %s(v%d, other%d);", sum, function, sum, sum);
}

static int32_t emit_fold(plait_emitter *e, plait_scope *outer, plait_expr *expr) {
    const plait_loops *loops = &expr->loops;
    int32_t sum = emit_accumulator(e, outer, expr->function, expr->dtype);
    plait_scope *scope = outer;
    plait_size terms = plait_size_const(e->sizes, 1);
    for (int32_t i = 0; i < loops->count; i++) {
        scope = plait_scope_open_loop(e, scope, loops->at[i]);
        terms = plait_size_mul(e->sizes, terms, e->nest->variables[loops->at[i]].extent);
    }
    bool across_lanes = e->nest->variables[loops->at[loops->count - 1]].lane != PLAIT_NO_VARIABLE;
    const char *term = plait_emit_format(e, "v%d", plait_emit_value(e, expr->args[0]));
    if (across_lanes && strcmp(scope->lanes, "LANES") != 0)
        term = plait_emit_format(e, "where_%s(lanes_between(0, %s), %s, v%d)", type_of(expr),
                                 scope->lanes, term,
                                 emit_accumulator(e, outer, expr->function, expr->dtype));
    const char *ending = emit_step(e, outer, scope, expr, sum, term, terms->high);
    scope->cost += 4;
    for (int32_t i = loops->count - 1; i >= 0; i--)
        plait_scope_close_loop(e, loops->at[i], NULL, NULL);
    if (ending)
        plait_scope_line(outer, "%s", ending);
    if (across_lanes)
        plait_scope_line(outer, "FOLD_LANES(%s_%s, v%d);", plait_functions[expr->function].name,
                         type_of(expr), sum);
    outer->cost += across_lanes ? 16 : 0;
    return sum;
}

static int32_t emit_scan(plait_emitter *e, plait_scope *scope, plait_expr *expr) {
    const plait_function_traits *traits = &plait_functions[expr->function];
    const char *function = plait_emit_format(e, "%s_%s", traits->name, type_of(expr));
    int32_t value = plait_emit_value(e, expr->args[0]);
    int32_t running = emit_accumulator(e, scope->parent, expr->function, expr->dtype);
    scope->cost += 4 * (int64_t)traits->cost;
    if (plait_nest_lane(e->nest, plait_size_variables(expr->value)) == PLAIT_NO_VARIABLE) {
        plait_scope_line(scope, "v%d = %s(v%d, v%d);", running, function, running, value);
        return running;
    }
    int32_t identity = emit_accumulator(e, scope, expr->function, expr->dtype),
            result = ++e->value_count;
    plait_scope_line(scope, "v%s v%d = v%d;", type_of(expr), result, value);
    plait_scope_line(scope, "SCAN_LANES(%s, v%d, v%d);", function, result, identity);
    plait_scope_line(scope, "v%d = %s(v%d, v%d);", result, function, running, result);
    if (expr->function == PLAIT_FN_MUL && plait_dtype_is_float(expr->dtype))
        plait_scope_line(scope, "REDO_OVERFLOW(%s, v%d, v%d, v%d);", type_of(expr), result, running,
                         value);
    plait_scope_line(scope, "v%d = splat_%s(v%d[LANES - 1]);", running, type_of(expr), result);
    return result;
}

static const char *spell(plait_emitter *e, plait_scope *scope, plait_expr *expr) {
    const plait_loops *loops = &e->nest->loops;
    switch (expr->kind) {
    case PLAIT_EXPR_ZERO:
        return "{0}";
    case PLAIT_EXPR_CONSTANT:
        return spell_constant(e, expr->dtype, expr->node->attrs.real, expr->node->attrs.integer);
    case PLAIT_EXPR_TILE:
        return plait_emit_format(
            e, "load_%s(&sums[(x%d - tile.row) * tile.stride + x%d * LANES - tile.column])",
            type_of(expr), loops->at[1], loops->at[2]);
    case PLAIT_EXPR_MAP:
        return spell_map(e, scope, expr);
    case PLAIT_EXPR_CAST:
        return spell_cast(e, expr);
    default:
        return plait_emit_access(e, scope, expr);
    }
}

/* The scratch has a vector for each trip along the row. */
static const char *kept_at(const plait_emitter *e, const plait_expr *expr) {
    return plait_emit_format(e, "(%s *)call->scratch + x%d * LANES", type_of(expr), expr->row_loop);
}

/* The two loops must have their lanes the same way. */
static bool can_reuse(const plait_emitter *e, const plait_expr *expr) {
    const plait_variable *variables = e->nest->variables;
    return expr->keeper && (variables[expr->row_loop].lane == PLAIT_NO_VARIABLE) ==
                               (variables[expr->keeper->row_loop].lane == PLAIT_NO_VARIABLE);
}

static const char *reuse(const plait_emitter *e, const plait_expr *expr) {
    return plait_emit_format(e, "load_%s(%s)", type_of(expr), kept_at(e, expr));
}

int32_t plait_emit_value(plait_emitter *e, plait_expr *expr) {
    if (expr->name)
        return expr->name;
    if (find_passed(expr))
        return expr->name = plait_emit_value(e, find_passed(expr));
    plait_scope *scope = plait_scope_find(e, expr->uses);
    if (expr->kind == PLAIT_EXPR_FOLD)
        return expr->name = emit_fold(e, scope, expr);
    if (expr->kind == PLAIT_EXPR_SCAN)
        return expr->name = emit_scan(e, scope, expr);
    const char *text = can_reuse(e, expr) ? reuse(e, expr) : spell(e, scope, expr);
    expr->name = ++e->value_count;
    plait_scope_line(scope, "const v%s v%d = %s;", type_of(expr), expr->name, text);
    if (expr->keeps) {
        plait_scope_line(scope, "store_%s(%s, v%d, LANES);", type_of(expr), kept_at(e, expr),
                         expr->name);
        e->task.scratch_bytes =
            plait_size_affine(e->sizes, e->nest->variables[expr->row_loop].extent,
                              (int64_t)e->fusion->isa->lanes * plait_dtypes[expr->dtype].bytes, 0);
    }
    return expr->name;
}
