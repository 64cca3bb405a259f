/* A softmax needs each exponential twice: to sum it, and to scale it. */
#include "kernels/fuse/nest.h"

/* The loop of a fold along which `earlier` goes through the elements that `later` goes through
 * along `loop`, or PLAIT_NO_VARIABLE. */
static int32_t match(const plait_nest *nest, const plait_expr *earlier, const plait_expr *later,
                     int32_t loop) {
    int32_t found = PLAIT_NO_VARIABLE;
    if (earlier->node != later->node || earlier->kind != later->kind || earlier->guard ||
        earlier == later)
        return found;
    for (int32_t d = 0; d < later->node->shape.dims; d++) {
        const plait_atom *atom = plait_size_as_atom(earlier->index.at[d]);
        if (earlier->index.at[d] == later->index.at[d] &&
            !(plait_size_variables(later->index.at[d]) & ~nest->row))
            continue;
        if (found != PLAIT_NO_VARIABLE || later->index.at[d] != nest->variables[loop].size ||
            !atom || atom->kind != PLAIT_ATOM_VARIABLE ||
            atom->left != nest->variables[loop].extent)
            return PLAIT_NO_VARIABLE;
        found = atom->index;
    }
    const plait_expr *fold = found == PLAIT_NO_VARIABLE ? NULL : nest->variables[found].fold;
    return fold && fold->loops.count == 1 && !(fold->uses & ~nest->row) ? found : PLAIT_NO_VARIABLE;
}

void plait_nest_find_keeper(plait_fusion *fusion, plait_nest *nest) {
    enum { COSTLY = 10, LONGEST_ROW = 1 << 17 };
    plait_variables rest = plait_loops_variables(&nest->loops) & ~nest->row;
    if (!nest->has_row || __builtin_popcountll(rest) != 1 ||
        plait_nest_count(fusion, nest, rest) > LONGEST_ROW)
        return;
    int32_t loop = __builtin_ctzll(rest);
    for (int32_t i = 0; i < nest->expr_count; i++) {
        plait_expr *later = nest->exprs[i];
        if (later->kind != PLAIT_EXPR_MAP || !later->node || later->node->op != PLAIT_OP_MAP ||
            later->guard || plait_functions[later->function].cost < COSTLY || !(later->uses & rest))
            continue;
        for (int32_t j = 0; j < nest->expr_count; j++) {
            plait_expr *earlier = nest->exprs[j];
            int32_t found = match(nest, earlier, later, loop);
            if (found == PLAIT_NO_VARIABLE)
                continue;
            later->keeper = earlier;
            later->row_loop = loop;
            earlier->keeps = true;
            earlier->row_loop = found;
            return;
        }
    }
}
