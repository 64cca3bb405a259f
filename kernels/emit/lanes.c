#include "kernels/emit/lanes.h"

#include <inttypes.h>

static int32_t find_lane(const plait_emitter *e, plait_size size) {
    return plait_nest_lane(e->nest, plait_nest_size_uses(e->nest, size));
}

static plait_size in_lane(const plait_emitter *e, plait_size size, int32_t lane,
                          plait_size number) {
    return plait_size_substitute(e->sizes, size, &e->nest->variables[lane].size, &number, 1);
}

static bool varies(const plait_emitter *e, const plait_atom *atom) {
    if (atom->kind == PLAIT_ATOM_VARIABLE)
        return find_lane(e, e->nest->variables[atom->index].size) != PLAIT_NO_VARIABLE;
    return atom->kind != PLAIT_ATOM_SYMBOL && (find_lane(e, atom->left) != PLAIT_NO_VARIABLE ||
                                               find_lane(e, atom->right) != PLAIT_NO_VARIABLE);
}

/* Adds the condition that a quotient stays the same, unless that would seldom hold. */
static bool hold_still(plait_emitter *e, const plait_atom *atom, int32_t lane,
                       plait_lane_run *run) {
    if (atom->kind != PLAIT_ATOM_DIV || find_lane(e, atom->right) != PLAIT_NO_VARIABLE ||
        atom->right->high <= e->fusion->isa->lanes)
        return false;
    plait_lane_run dividend = plait_emit_run(e, atom->left);
    if (!dividend.start)
        return false;
    plait_size last =
        plait_size_affine(e->sizes, e->nest->variables[lane].limit, dividend.step, -dividend.step);
    plait_size ends[] = {dividend.start, plait_size_add(e->sizes, dividend.start, last)};
    const char *first = plait_emit_size(e, plait_size_div(e->sizes, ends[0], atom->right));
    run->holds =
        plait_emit_format(e, "%s%s%s == %s && ", run->holds, dividend.holds, first,
                          plait_emit_size(e, plait_size_div(e->sizes, ends[1], atom->right)));
    return true;
}

plait_lane_run plait_emit_run(plait_emitter *e, plait_size size) {
    plait_lane_run run = {size, 0, ""}, none = {NULL, 0, ""};
    int32_t lane = find_lane(e, size);
    if (lane == PLAIT_NO_VARIABLE)
        return run;
    for (const plait_term *term = size->terms; term < size->terms + size->term_count; term++) {
        for (int32_t i = 0; i < term->atom_count; i++) {
            const plait_atom *atom = term->atoms[i];
            if (atom->kind == PLAIT_ATOM_VARIABLE && atom->index == lane && term->atom_count == 1)
                run.step = term->coefficient;
            else if (varies(e, atom) && !hold_still(e, atom, lane, &run))
                return none;
        }
    }
    run.start = in_lane(e, size, lane, plait_size_const(e->sizes, 0));
    return run;
}

const char *plait_emit_look_up(plait_emitter *e, plait_variables set) {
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

static const char *test_inside(plait_emitter *e, plait_size index, plait_size extent,
                               const char *rest) {
    const char *spelled = plait_emit_size(e, index);
    return plait_emit_format(e, "inside(%s, %s) && %s", spelled, plait_emit_size(e, extent), rest);
}

/* How many lanes of a rising run are below `limit`. It may be negative. */
static const char *count_below(plait_emitter *e, plait_lane_run run, plait_size limit) {
    return plait_emit_size(
        e, plait_size_ceil_div(e->sizes, plait_size_sub(e->sizes, limit, run.start), run.step));
}

plait_guarding plait_emit_guards(plait_emitter *e, const plait_scope *scope,
                                 const plait_expr *guard, const plait_expr *stop) {
    plait_guarding g = {
        .all = "", .is_run = true, .holds = "", .uniform = "", .first = "0", .end = scope->lanes};
    for (; guard != stop; guard = guard->guard) {
        g.variables |= plait_size_variables(guard->value);
        g.all = test_inside(e, guard->value, guard->extent, g.all);
        plait_lane_run run = plait_emit_run(e, guard->value);
        g.is_run &= run.start != NULL;
        g.holds = plait_emit_format(e, "%s%s", g.holds, run.holds);
        if (run.start && run.step == 0)
            g.uniform = test_inside(e, run.start, guard->extent, g.uniform);
        if (run.step == 0)
            continue;
        if (run.step < 0) {
            run.start = plait_size_sub(e->sizes, plait_size_affine(e->sizes, guard->extent, 1, -1),
                                       run.start);
            run.step = -run.step;
        }
        g.narrowed = true;
        g.first = plait_emit_format(e, "max(%s, %s)", g.first,
                                    count_below(e, run, plait_size_const(e->sizes, 0)));
        g.end = plait_emit_format(e, "min(%s, %s)", g.end, count_below(e, run, guard->extent));
    }
    return g;
}
