/* Asking for memory ahead of time, where the hardware cannot foresee the need. */
#include "kernels/emit/lanes.h"

#include <math.h>

static bool is_large(const plait_emitter *e, plait_value node) {
    return plait_shape_estimate(e->sizes, &node->shape, e->fusion->symbols) *
               plait_dtypes[node->dtype].bytes >
           2 * (double)e->fusion->cpu->l2_bytes;
}

/* How far an access moves in one trip of `loop`. */
static plait_size find_step(plait_emitter *e, plait_size start, int32_t loop) {
    plait_size now = e->nest->variables[loop].size;
    if (plait_size_is_const(now))
        return plait_size_const(e->sizes, 0);
    plait_size later = plait_size_affine(e->sizes, now, 1, 1);
    return plait_size_sub(e->sizes, plait_size_substitute(e->sizes, start, &now, &later, 1), start);
}

static void fetch(plait_emitter *e, plait_scope *scope, int32_t buffer, plait_size start,
                  plait_size further, bool to_write) {
    if (!plait_size_is(further, 0))
        plait_scope_line(scope, "__builtin_prefetch(&m%d[%s], %d);", buffer,
                         plait_emit_size(e, plait_size_add(e->sizes, start, further)), to_write);
}

/* An epilogue asks for a later tile's memory, which then arrives while tiles are multiplied. */
static void fetch_next_tile(plait_emitter *e, plait_scope *scope, int32_t buffer, plait_size start,
                            bool to_write) {
    plait_size down = e->nest->anchor ? find_step(e, start, e->nest->loops.at[1]) : NULL;
    if (!down || plait_size_is(down, 0))
        return;
    plait_scope_line(scope,
                     "__builtin_prefetch(&m%d[%s + tile.ahead * (%s) + tile.aside * (%s)], %d);",
                     buffer, plait_emit_size(e, start), plait_emit_size(e, down),
                     plait_emit_size(e, find_step(e, start, e->nest->loops.at[2])), to_write);
}

static const plait_expr *find_fold(const plait_nest *nest, const plait_expr *load, int32_t *loop) {
    for (*loop = 0; *loop < nest->variable_count; ++*loop)
        if (load->uses >> *loop & 1 && nest->variables[*loop].fold)
            return nest->variables[*loop].fold;
    return NULL;
}

/* The second fold along a row finds it in the cache, and meanwhile asks for the next. A fold that
 * runs earlier has later variables. */
static void fetch_next_row(plait_emitter *e, plait_scope *scope, const plait_expr *load,
                           int32_t buffer, plait_size start) {
    const plait_nest *nest = e->nest;
    int32_t own, other, earlier = 0;
    int32_t rows = __builtin_popcountll(nest->row & plait_loops_variables(&nest->loops));
    const plait_expr *fold = find_fold(nest, load, &own);
    for (int32_t i = 0; fold && i < nest->expr_count; i++) {
        const plait_expr *expr = nest->exprs[i];
        earlier += expr->kind == PLAIT_EXPR_LOAD && expr->node == load->node &&
                   find_fold(nest, expr, &other) && other > own;
    }
    if (earlier == 1 && rows > 0 && !nest->scatters)
        fetch(e, scope, buffer, start, find_step(e, start, nest->loops.at[rows - 1]), false);
}

/* The loop whose body is `scope`; the innermost, if threads share several there. */
static int32_t find_loop(const plait_emitter *e, const plait_scope *scope) {
    for (int32_t i = e->nest->loops.count - 1; i >= 0; i--)
        if (e->scopes[e->nest->loops.at[i]] == scope)
            return e->nest->loops.at[i];
    for (int32_t v = 0; v < e->nest->variable_count; v++)
        if (e->scopes[v] == scope && e->nest->variables[v].fold && !e->nest->variables[v].is_lane)
            return v;
    return PLAIT_NO_VARIABLE;
}

/* A large value is asked for some vectors ahead, in the innermost loop that is long enough. The
 * hardware loses the thread at each page and each jump, and where arithmetic spaces the loads out.
 */
static void fetch_stream(plait_emitter *e, plait_scope *scope, int32_t buffer, plait_size start,
                         bool to_write) {
    enum { VECTORS_AHEAD = 32, FEWEST_TRIPS = 8 };
    double vectors = e->nest->has_squares && !to_write ? e->fusion->isa->lanes : 1;
    int32_t loop;
    for (const plait_scope *around = scope; (loop = find_loop(e, around)) != PLAIT_NO_VARIABLE;
         around = around->parent) {
        double trips = plait_nest_count(e->fusion, e->nest, plait_variable_bit(loop));
        double ahead = ceil(VECTORS_AHEAD / vectors);
        vectors *= fmax(1, trips);
        if (trips <= fmax(2 * ahead, FEWEST_TRIPS))
            continue;
        plait_size step = find_step(e, start, loop);
        if (!plait_size_is(step, 0) && !plait_size_variables(step))
            fetch(e, scope, buffer, start, plait_size_affine(e->sizes, step, (int64_t)ahead, 0),
                  to_write);
        return;
    }
}

/* Rows that data names: the index of a later one is read early. */
static void fetch_named_row(plait_emitter *e, plait_scope *scope, plait_value table, int32_t buffer,
                            plait_size start) {
    enum { BYTES_AHEAD = 4096 };
    const plait_nest *nest = e->nest;
    double element_bytes = plait_dtypes[table->dtype].bytes;
    for (int32_t v = 0; v < nest->variable_count; v++) {
        const plait_expr *source = nest->variables[v].source;
        if (!source || !(plait_size_variables(start) >> v & 1) || source->kind != PLAIT_EXPR_LOAD ||
            source->guard || __builtin_popcountll(source->uses) != 1 ||
            source->uses != plait_size_variables(source->value))
            continue;
        const plait_variable *loop = &nest->variables[__builtin_ctzll(source->uses)];
        double row_bytes = element_bytes *
                           plait_nest_count(e->fusion, nest,
                                            plait_size_variables(start) & ~plait_variable_bit(v)) *
                           e->fusion->isa->lanes;
        plait_size later =
            plait_size_min(e->sizes,
                           plait_size_affine(e->sizes, loop->size, 1,
                                             (int64_t)ceil(BYTES_AHEAD / fmax(row_bytes, 1))),
                           plait_size_affine(e->sizes, loop->extent, 1, -1));
        int32_t indices =
            plait_emit_buffer(e, e->fusion->memories[source->node->id].storage, PLAIT_I64);
        const char *index = plait_emit_size(
            e, plait_size_substitute(e->sizes, source->value, &loop->size, &later, 1));
        plait_scope_line(scope, "{ const i64 x%d = m%d[%s]; __builtin_prefetch(&m%d[%s]); }", v,
                         indices, index, buffer, plait_emit_size(e, start));
    }
}

void plait_emit_fetch(plait_emitter *e, plait_scope *scope, const plait_expr *load, int32_t buffer,
                      plait_size start) {
    const plait_nest *nest = e->nest;
    plait_value node = load ? load->node : nest->root;
    bool is_named = plait_size_variables(start) != plait_nest_size_uses(nest, start);
    fetch_next_tile(e, scope, buffer, start, !load);
    if (load)
        fetch_next_row(e, scope, load, buffer, start);
    if (!is_large(e, node))
        return;
    if (is_named)
        fetch_named_row(e, scope, node, buffer, start);
    else if (!nest->anchor &&
             plait_dtypes[node->dtype].bytes >= 4) /* Else a line is many vectors. */
        fetch_stream(e, scope, buffer, start, !load);
}
