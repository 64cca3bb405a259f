#include "graph/base/integer.h"
#include "kernels/fuse/arrange.h"

/* What `size` divides the loop by, if that leaves nothing over; or NULL. */
static plait_size find_divisor(const arrangement *a, plait_size size, const plait_variable *loop) {
    for (int32_t t = 0; size && t < size->term_count; t++) {
        for (int32_t i = 0; i < size->terms[t].atom_count; i++) {
            const plait_atom *atom = size->terms[t].atoms[i];
            if (atom->kind == PLAIT_ATOM_DIV && atom->right->low > 1 &&
                (atom->left == loop->size ||
                 (atom->right->high <= PLAIT_LONGEST_STEP &&
                  plait_size_is_const(plait_size_sub(a->sizes, atom->left, loop->size)))) &&
                !plait_size_variables(atom->right) &&
                plait_size_is(plait_size_mod(a->sizes, loop->extent, atom->right), 0))
                return atom->right;
        }
    }
    return NULL;
}

static bool try_undivide(const arrangement *a, int32_t place) {
    plait_nest *nest = a->nest;
    int32_t number = nest->loops.at[place];
    plait_variable *loop = &nest->variables[number];
    plait_size divisor = find_divisor(a, nest->address, loop), old = loop->size;
    for (int32_t i = 0; i < nest->expr_count; i++) {
        if (nest->exprs[i]->kind == PLAIT_EXPR_SCAN && nest->exprs[i]->value == old)
            return false;
        divisor = divisor ? divisor : find_divisor(a, nest->exprs[i]->value, loop);
    }
    /* Each loop may yet need a lane. */
    if (!divisor || nest->loops.count == PLAIT_MAX_DIMS ||
        nest->variable_count >= PLAIT_MAX_VARIABLES / 2)
        return false;
    loop->extent = plait_size_div(a->sizes, loop->extent, divisor);
    loop->size = plait_size_variable(a->sizes, number, loop->extent);
    for (int32_t i = nest->loops.count++; i > place + 1; i--)
        nest->loops.at[i] = nest->loops.at[i - 1];
    int32_t added = nest->loops.at[place + 1] = plait_nest_add_variable(a->fusion, nest, divisor);
    nest->row |= (nest->row >> number & 1) << added;
    plait_size split = plait_size_add(a->sizes, plait_size_mul(a->sizes, loop->size, divisor),
                                      nest->variables[added].size);
    plait_nest_substitute(a->fusion, nest, &old, &split, 1);
    return true;
}

void arrange_undivide(const arrangement *a) {
    for (int32_t place = 0; place < a->nest->loops.count;)
        place += !try_undivide(a, place);
    plait_nest_find_uses(a->nest);
}

/* Makes one loop of loops->at[i] and the next, if every index moves through both as through one. */
static bool try_merge(const arrangement *a, plait_loops *loops, int32_t i) {
    plait_nest *nest = a->nest;
    int32_t outer = loops->at[i], inner = loops->at[i + 1];
    plait_variable *kept = &nest->variables[inner];
    if ((nest->row >> outer & 1) != (nest->row >> inner & 1))
        return false;
    plait_size leaves[] = {nest->variables[outer].size, kept->size};
    plait_size extent = plait_size_mul(a->sizes, nest->variables[outer].extent, kept->extent);
    plait_size values[] = {arrange_const(a, 0), plait_size_variable(a->sizes, inner, extent)};
    plait_size position =
        plait_size_add(a->sizes, plait_size_mul(a->sizes, leaves[0], kept->extent), leaves[1]);
    for (int32_t e = -1; e < nest->expr_count; e++) {
        plait_size size = e < 0 ? nest->address : nest->exprs[e]->value;
        if (!size)
            continue;
        plait_size merged = plait_size_substitute(a->sizes, size, leaves, values, 2);
        if (plait_size_substitute(a->sizes, merged, &values[1], &position, 1) != size)
            return false;
    }
    plait_nest_substitute(a->fusion, nest, leaves, values, 2);
    kept->size = values[1];
    kept->extent = extent;
    for (loops->count--; i < loops->count; i++)
        loops->at[i] = loops->at[i + 1];
    return true;
}

void arrange_merge(const arrangement *a, plait_loops *loops) {
    for (int32_t i = loops->count - 2; i >= 0; i--)
        try_merge(a, loops, i);
    plait_nest_find_uses(a->nest);
}

int32_t arrange_split(const arrangement *a, int32_t number) {
    plait_variable *loop = &a->nest->variables[number];
    int64_t lanes = a->fusion->isa->lanes;
    plait_size old = loop->size, elements = loop->extent;
    loop->extent = plait_size_ceil_div(a->sizes, elements, lanes);
    loop->size = plait_size_variable(a->sizes, number, loop->extent);
    int32_t added = plait_nest_add_variable(
        a->fusion, a->nest, arrange_const(a, plait_max(2, plait_min(lanes, elements->high))));
    plait_variable *inner = &a->nest->variables[added];
    plait_size first = plait_size_affine(a->sizes, loop->size, lanes, 0);
    inner->fold = loop->fold;
    inner->limit = plait_size_min(a->sizes, arrange_const(a, lanes),
                                  plait_size_sub(a->sizes, elements, first));
    plait_size split = plait_size_add(a->sizes, first, inner->size);
    plait_nest_substitute(a->fusion, a->nest, &old, &split, plait_size_is_const(old) ? 0 : 1);
    plait_nest_find_uses(a->nest);
    return added;
}

void arrange_vectorize(const arrangement *a, int32_t number) {
    int32_t lane = a->nest->variables[number].lane = arrange_split(a, number);
    a->nest->variables[lane].is_lane = true;
}
