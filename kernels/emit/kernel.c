/* The functions of a kernel, and its own loops. */
#include "graph/base/integer.h"
#include "kernels/emit/emit.h"

#include <stdlib.h>
#include <string.h>

static void emit_check(plait_emitter *e, plait_scope *scope, const plait_nest_check *check) {
    const plait_graph *graph = e->fusion->graph;
    const plait_value *found = bsearch(&check->node, graph->effects, (size_t)graph->effect_count,
                                       sizeof(plait_value), plait_value_compare);
    int32_t number = (int32_t)(found - graph->effects);
    int32_t ok = plait_emit_value(e, check->ok), shown = plait_emit_value(e, check->shown);
    plait_scope_line(scope, "check(call, %d, v%d, v%d, %s);", number, ok, shown,
                     scope->lanes ? scope->lanes : "1");
}

/* The statement in the innermost loop. */
static void emit_result(plait_emitter *e, plait_scope *scope) {
    plait_nest *nest = e->nest;
    int32_t value = plait_emit_value(e, nest->body);
    for (int32_t i = 0; i < nest->check_count; i++)
        emit_check(e, scope, &nest->checks[i]);
    for (int32_t i = 0; i < nest->expr_count; i++) {
        const plait_expr *store = nest->exprs[i];
        if (store->kind == PLAIT_EXPR_STORE)
            plait_emit_store(e, plait_scope_find(e, store->uses),
                             plait_emit_value(e, store->args[0]), store->dtype,
                             &e->fusion->memories[store->node->id], store->value);
    }
    if (nest->scatters)
        plait_emit_update(e, scope, value);
    else if (nest->target)
        plait_emit_store(e, scope, value, nest->root->dtype, nest->target, nest->address);
}

static void emit_inner_loops(plait_emitter *e, plait_scope *scope, int32_t first) {
    const plait_loops *loops = &e->nest->loops;
    for (int32_t i = first; i < loops->count; i++)
        scope = plait_scope_open_loop(e, scope, loops->at[i]);
    emit_result(e, scope);
    for (int32_t i = loops->count - 1; i >= first; i--) {
        bool is_shared = e->nest->scatters && loops->at[i] == e->nest->shared;
        plait_scope_close_loop(e, loops->at[i], is_shared ? "first" : NULL,
                               is_shared ? "stop" : NULL);
    }
}

/* Threads share the trips of the outer `count` loops, taken as one. */
static void emit_shared_loops(plait_emitter *e, int32_t count) {
    const plait_nest *nest = e->nest;
    int32_t last = nest->loops.at[count - 1];
    plait_scope *run = plait_scope_open(e, e->top);
    plait_size total = nest->variables[last].extent;
    const char *length = plait_emit_size(e, total);
    for (int32_t i = count - 2; i >= 0; i--) {
        int32_t v = nest->loops.at[i];
        plait_size extent = nest->variables[v].extent;
        plait_scope_line(run, "const i64 x%d = at / (%s)%s;", v, plait_emit_size(e, total),
                         i ? plait_emit_format(e, " %% (%s)", plait_emit_size(e, extent)) : "");
        total = plait_size_mul(e->sizes, total, extent);
        run->trips = plait_size_mul(e->sizes, run->trips, extent);
        e->scopes[v] = run;
    }
    plait_scope_line(run, "const i64 first = at %% (%s), stop = min(%s, first + end - at);", length,
                     length);
    plait_scope_line(run, "at += stop - first;");
    emit_inner_loops(e, plait_scope_open_loop(e, run, last), count);
    plait_scope_close_loop(e, last, "first", "stop");
    const char *trips = plait_emit_size(e, total);
    plait_scope_line(e->top, "const u64 end = share_start(%s, call->thread + 1, call->threads);",
                     trips);
    plait_scope_close(
        e, run,
        plait_emit_format(
            e, "for (u64 at = share_start(%s, call->thread, call->threads); at < end;)", trips));
}

/* How many of the first `most` loops give threads enough to share. The rest keep plain bounds. */
static int32_t count_enough_loops(const plait_nest *nest, int32_t most) {
    enum { ENOUGH_TRIPS = 1024 };
    int32_t count = 0;
    for (double trips = 1; count < most && trips < ENOUGH_TRIPS; count++)
        trips *= (double)plait_max(1, nest->variables[nest->loops.at[count]].extent->low);
    return count;
}

/* The caller may give a scatter its data's own memory to write. There is then nothing to copy, and
 * after a failed check nothing must change. */
static void skip_in_place(plait_emitter *e) {
    const plait_nest *nest = e->nest;
    const plait_expr *load = nest->body;
    if (!e->fusion->may_update_in_place || nest->root->op != PLAIT_OP_SCATTER)
        return;
    if (nest->scatters)
        plait_scope_line(e->top, "if (call->fault->raised) return;");
    if (nest->scatters || nest->expr_count > 1 || load->kind != PLAIT_EXPR_LOAD ||
        load->node->op != PLAIT_OP_SOURCE || load->value != nest->address)
        return;
    int32_t from = plait_emit_buffer(e, e->fusion->memories[load->node->id].storage, load->dtype);
    plait_scope_line(e->top, "if (m%d == m%d) return;", from,
                     plait_emit_buffer(e, nest->target->storage, load->dtype));
}

static void emit_plain(plait_emitter *e) {
    const plait_nest *nest = e->nest;
    skip_in_place(e);
    int32_t shared = nest->has_row
                         ? __builtin_popcountll(nest->row & plait_loops_variables(&nest->loops))
                         : nest->loops.count;
    shared = count_enough_loops(nest, shared);
    if (nest->scatters && nest->shared != PLAIT_NO_VARIABLE) {
        const char *trips = plait_emit_size(e, nest->variables[nest->shared].extent);
        plait_scope_line(e->top, "const i64 first = share_start(%s, call->thread, call->threads);",
                         trips);
        plait_scope_line(
            e->top, "const i64 stop = share_start(%s, call->thread + 1, call->threads);", trips);
        emit_inner_loops(e, e->top, 0);
    } else if (!nest->scatters && shared > 0) {
        emit_shared_loops(e, shared);
    } else {
        plait_scope_line(e->top, "if (call->thread != 0) return;");
        emit_inner_loops(e, e->top, 0);
        e->task.cycles = plait_size_const(e->sizes, 0);
    }
}

static void emit_finish(plait_emitter *e) {
    const int32_t *loops = e->nest->loops.at;
    plait_scope_line(e->top, "const plait_tile tile = *given;");
    plait_scope_line(e->top, "const %s *const sums = tile.data;",
                     plait_dtypes[e->nest->anchor->dtype].short_name);
    plait_scope_line(e->top, "const i64 x%d = tile.batch;", loops[0]);
    e->scopes[loops[0]] = e->top;
    e->top->trips = e->nest->variables[loops[0]].extent;
    /* Going down a register tile, what belongs to a column is loaded once. */
    bool goes_down = e->nest->anchor->attrs.panel > 0;
    int32_t order[] = {loops[1 + goes_down], loops[2 - goes_down]};
    emit_result(e, plait_scope_open_loop(e, plait_scope_open_loop(e, e->top, order[0]), order[1]));
    for (int32_t i = 1; i >= 0; i--) {
        if (order[i] == loops[1])
            plait_scope_close_loop(e, loops[1], "tile.row", "tile.row + tile.rows");
        else
            plait_scope_close_loop(e, loops[2], "(u64)tile.column / LANES",
                                   "(i64)((u64)(tile.column + tile.columns + LANES - 1) / LANES)");
    }
}

/* Only the symbols that the body names are declared, so its text does not depend on the others. */
static void write_function(const plait_emitter *e, plait_text *text, const char *header,
                           const plait_scope *body) {
    const char *statements = plait_text_string(&body->text);
    if (e->uses_special_function)
        plait_text_printf(text, "#include \"special.h\"\n");
    plait_text_printf(text, "%s {\n", header);
    for (int32_t i = 0; i < e->buffer_count; i++)
        plait_text_printf(text, "    %s *const m%d = call->buffers[%d];\n",
                          plait_dtypes[e->buffer_types[i]].short_name, i, i);
    for (int32_t i = 0; i < e->fusion->graph->symbol_count; i++)
        if (strstr(statements, plait_emit_format(e, "s%d", i)))
            plait_text_printf(text, "    const i64 s%d = call->symbols[%d];\n", i, i);
    if (e->nest->loop)
        plait_text_printf(text, "    const i64 s%d = call->trip;\n",
                          e->fusion->graph->symbol_count);
    plait_text_printf(text, "%s}\n", statements);
}

/* The node that says the most about what a nest does. */
static plait_value find_namesake(const plait_nest *nest) {
    for (int32_t i = 0; i < nest->expr_count; i++)
        if (nest->exprs[i]->kind == PLAIT_EXPR_FOLD || nest->exprs[i]->kind == PLAIT_EXPR_SCAN ||
            nest->exprs[i]->kind == PLAIT_EXPR_TILE)
            return nest->exprs[i]->node;
    return nest->root;
}

plait_task plait_nest_emit(plait_fusion *fusion, plait_nest *nest) {
    plait_size zero = plait_size_const(fusion->sizes, 0);
    plait_emitter e = {
        .fusion = fusion, .sizes = fusion->sizes, .nest = nest, .atoms.arena = fusion->arena};
    e.task = (plait_task){.node = find_namesake(nest),
                          .updates = nest->scatters,
                          .cycles = zero,
                          .scratch_bytes = zero};
    plait_text text = {.arena = fusion->arena};
    e.top = plait_scope_open(&e, NULL);
    if (nest->anchor) {
        emit_finish(&e);
        write_function(&e, &text,
                       "static void NAME(finish)(const plait_call *call, const plait_tile *given)",
                       e.top);
        e.top = plait_scope_open(&e, NULL);
        plait_emit_driver_call(&e);
    } else {
        emit_plain(&e);
    }
    if (e.has_streamed)
        plait_scope_line(e.top, "end_streams();");
    write_function(&e, &text, "EXPORT void NAME(run)(const plait_call *call)", e.top);
    e.task.source = plait_text_string(&text);
    return e.task;
}
