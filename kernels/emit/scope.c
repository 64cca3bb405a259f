/* The text of a kernel: nested scopes, and the names of buffers. */
#include "kernels/emit/emit.h"

const char *plait_emit_format(const plait_emitter *e, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = plait_arena_vprintf(e->fusion->arena, format, args);
    va_end(args);
    return text;
}

/* What varies with the lane or with data is written out where it is used. */
static const char *name_atom(const plait_namer *namer, const plait_atom *atom) {
    plait_emitter *e = namer->context;
    const void *key[] = {e->top, atom};
    const char *name = *plait_table_slot(&e->atoms, key, sizeof key);
    if (name)
        return name;
    const char *text = plait_atom_string(e->fusion->arena, atom, namer);
    plait_variables set = plait_size_variables(atom->left) | plait_size_variables(atom->right);
    for (int32_t v = 0; v < e->nest->variable_count; v++)
        if ((set & plait_variable_bit(v)) &&
            (e->nest->variables[v].is_lane || e->nest->variables[v].source))
            return text;
    name = plait_emit_format(e, "q%d", ++e->value_count);
    plait_scope_line(plait_scope_find(e, set), "const i64 %s = %s;", name, text);
    *plait_table_slot(&e->atoms, key, sizeof key) = (void *)name;
    return name;
}

const char *plait_emit_size(plait_emitter *e, plait_size size) {
    return plait_size_spell(e->fusion->arena, size, &(plait_namer){name_atom, e});
}

int32_t plait_emit_buffer(plait_emitter *e, int32_t storage, plait_dtype dtype) {
    for (int32_t i = 0; i < e->buffer_count; i++)
        if (e->task.storages[i] == storage)
            return i;
    PLAIT_PUSH(e->fusion->arena, e->task.storages, e->task.storage_count, storage);
    PLAIT_PUSH(e->fusion->arena, e->buffer_types, e->buffer_count, dtype);
    return e->buffer_count - 1;
}

int32_t plait_emit_written(plait_emitter *e, int32_t storage, plait_dtype dtype) {
    PLAIT_PUSH(e->fusion->arena, e->task.written, e->task.written_count, storage);
    return plait_emit_buffer(e, storage, dtype);
}

void plait_scope_line(plait_scope *scope, const char *format, ...) {
    va_list args;
    va_start(args, format);
    plait_text_printf(&scope->text, "%*s", 4 * scope->depth, "");
    plait_text_vprintf(&scope->text, format, args);
    plait_text_printf(&scope->text, "\n");
    va_end(args);
}

plait_scope *plait_scope_open(plait_emitter *e, plait_scope *parent) {
    plait_scope *scope = PLAIT_NEW(e->fusion->arena, plait_scope, 1);
    *scope = (plait_scope){.parent = parent,
                           .depth = parent ? parent->depth + 1 : 1,
                           .text.arena = e->fusion->arena,
                           .trips = parent ? parent->trips : plait_size_const(e->sizes, 1),
                           .lanes = parent ? parent->lanes : NULL};
    return scope;
}

plait_scope *plait_scope_open_loop(plait_emitter *e, plait_scope *parent, int32_t variable) {
    const plait_variable *loop = &e->nest->variables[variable];
    plait_scope *scope = e->scopes[variable] = plait_scope_open(e, parent);
    scope->trips = plait_size_mul(e->sizes, scope->trips, loop->extent);
    if (loop->lane == PLAIT_NO_VARIABLE)
        return scope;
    e->scopes[loop->lane] = scope;
    plait_size limit = e->nest->variables[loop->lane].limit;
    scope->lanes = "LANES";
    if (!plait_size_is(limit, e->fusion->isa->lanes)) {
        scope->lanes = plait_emit_format(e, "n%d", variable);
        plait_scope_line(scope, "const i64 %s = %s;", scope->lanes, plait_emit_size(e, limit));
    }
    return scope;
}

void plait_scope_close(plait_emitter *e, plait_scope *scope, const char *header) {
    plait_scope_line(scope->parent, "%s {", header);
    plait_text_printf(&scope->parent->text, "%s", plait_text_string(&scope->text));
    plait_scope_line(scope->parent, "}");
    plait_size cycles = plait_size_affine(e->sizes, scope->trips, (scope->cost + 1) / 2, 0);
    e->task.cycles = plait_size_add(e->sizes, e->task.cycles, cycles);
}

void plait_scope_close_loop(plait_emitter *e, int32_t variable, const char *first,
                            const char *end) {
    enum { LONGEST_UNROLLED = 7, LONGEST_OWN_UNROLLED = 4 };
    plait_scope *scope = e->scopes[variable];
    const plait_variable *loop = &e->nest->variables[variable];
    /* Unrolling makes constants of a last vector's mask, and of the rows that are woven. */
    const plait_loops *own = &e->nest->loops;
    bool is_innermost =
        own->count > 0 && variable == own->at[own->count - 1] && !loop->limit && !first;
    bool is_ragged = loop->lane == PLAIT_NO_VARIABLE || scope->lanes[0] != 'L';
    int64_t longest = loop->fold                  ? LONGEST_UNROLLED
                      : is_innermost && is_ragged ? LONGEST_OWN_UNROLLED
                                                  : 0;
    bool is_square_row = e->nest->unrolls_squares && variable == own->at[own->count - 1];
    if (is_square_row || (plait_size_is_const(loop->extent) && loop->extent->constant <= longest &&
                          scope->text.length < 4096))
        plait_scope_line(scope->parent, "UNROLL");
    plait_scope_close(
        e, scope,
        plait_emit_format(
            e, "for (i64 x%d = %s; x%d < %s; x%d++)", variable, first ? first : "0", variable,
            end ? end : plait_emit_size(e, loop->limit ? loop->limit : loop->extent), variable));
}

plait_scope *plait_scope_find(const plait_emitter *e, plait_variables set) {
    plait_scope *found = e->top;
    for (int32_t v = 0; v < e->nest->variable_count; v++)
        if ((set & plait_variable_bit(v)) && e->scopes[v]->depth > found->depth)
            found = e->scopes[v];
    return found;
}
