#include "kernels/fuse/arrange.h"

#include <math.h>

plait_size arrange_at_point(const arrangement *a, plait_size size, int32_t variable,
                            plait_size value) {
    plait_size leaves[PLAIT_MAX_VARIABLES], values[PLAIT_MAX_VARIABLES];
    for (int32_t v = 0; v < a->nest->variable_count; v++) {
        leaves[v] = a->nest->variables[v].size;
        values[v] = v == variable ? value : arrange_const(a, 0);
    }
    return plait_size_substitute(a->sizes, size, leaves, values, a->nest->variable_count);
}

plait_size arrange_at_origin(const arrangement *a, plait_size size) {
    return arrange_at_point(a, size, PLAIT_NO_VARIABLE, NULL);
}

double arrange_stride(const arrangement *a, plait_size address, int32_t variable) {
    plait_variables direct = plait_size_variables(address);
    if (!(direct & plait_variable_bit(variable))) {
        double least = INFINITY;
        for (int32_t v = 0; v < a->nest->variable_count; v++)
            if (direct >> v & 1 && a->nest->variables[v].source &&
                a->nest->variables[v].source->uses >> variable & 1)
                least = fmin(least, arrange_stride(a, address, v));
        return least;
    }
    const int64_t *symbols = a->fusion->symbols;
    double steps = fmax(1, plait_size_estimate(a->nest->variables[variable].extent, symbols) - 1);
    plait_size moved = plait_size_sub(
        a->sizes, arrange_at_point(a, address, variable, arrange_const(a, (int64_t)steps)),
        arrange_at_origin(a, address));
    return fabs(plait_size_estimate(moved, symbols)) / steps;
}

plait_size arrange_main_load(const arrangement *a, plait_variables set) {
    plait_size address = arrange_const(a, 0);
    double most = -1;
    for (int32_t i = 0; i < a->nest->expr_count; i++) {
        const plait_expr *expr = a->nest->exprs[i];
        if (expr->kind != PLAIT_EXPR_LOAD || (set && !(expr->uses & set)))
            continue;
        double count = plait_nest_count(a->fusion, a->nest, expr->uses);
        if (count > most) {
            most = count;
            address = expr->value;
        }
    }
    return address;
}

void arrange_order(const arrangement *a, plait_loops *loops, plait_size address) {
    double strides[PLAIT_MAX_DIMS];
    for (int32_t i = 0; i < loops->count; i++)
        strides[i] = arrange_stride(a, address, loops->at[i]);
    plait_loops old = *loops;
    plait_order_descending(strides, loops->count, loops->at);
    for (int32_t i = 0; i < loops->count; i++)
        loops->at[i] = old.at[loops->at[i]];
}

/* The cycles for each element that an access takes, with lanes along `variable`. */
static double find_access_cost(const arrangement *a, plait_size address, int32_t variable) {
    const double by_lane = 1.5;
    for (int32_t v = 0; v < a->nest->variable_count; v++)
        if (plait_size_variables(address) >> v & 1 && a->nest->variables[v].source &&
            a->nest->variables[v].source->uses >> variable & 1)
            return by_lane;
    double stride = arrange_stride(a, address, variable);
    double lanes =
        fmin(a->fusion->isa->lanes,
             fmax(1, plait_nest_count(a->fusion, a->nest, plait_variable_bit(variable))));
    return isinf(stride) || stride == 1                              ? 1 / lanes
           : stride == floor(stride) && stride <= PLAIT_LONGEST_STEP ? (1 + stride) / lanes
                                                                     : by_lane + 1 / lanes;
}

/* The variables of the loops in which a statement that uses `set` stands. */
static plait_variables find_enclosing(const plait_nest *nest, plait_variables set) {
    for (int32_t v = nest->variable_count - 1; v >= 0; v--)
        if (set >> v & 1 && nest->variables[v].fold)
            set |= nest->variables[v].fold->uses |
                   plait_loops_variables(&nest->variables[v].fold->loops);
    plait_variables own = plait_loops_variables(&nest->loops);
    return set & own & ~nest->row ? set | own : set;
}

/* Where lanes do not run across the rows, each fold or loop along the row takes its best. */
static double find_cost(const arrangement *a, plait_size address, plait_variables uses,
                        int32_t across) {
    double each = 1;
    if (across != PLAIT_NO_VARIABLE && uses >> across & 1) {
        each = find_access_cost(a, address, across);
    } else {
        bool is_along = false;
        for (int32_t v = 0; v < a->nest->variable_count; v++) {
            if (!((uses & ~a->nest->row) >> v & 1) ||
                (across != PLAIT_NO_VARIABLE && !a->nest->variables[v].fold))
                continue;
            each = fmin(is_along ? each : INFINITY, find_access_cost(a, address, v));
            is_along = true;
        }
    }
    return each * plait_nest_count(a->fusion, a->nest, uses);
}

double arrange_lane_cost(const arrangement *a, int32_t across) {
    enum { FOLDING_LANES = 6 };
    const plait_nest *nest = a->nest;
    double cost = find_cost(a, nest->address, plait_loops_variables(&nest->loops), across);
    for (int32_t i = 0; i < nest->expr_count; i++) {
        const plait_expr *expr = nest->exprs[i];
        if (expr->kind == PLAIT_EXPR_LOAD || expr->kind == PLAIT_EXPR_STORE)
            cost += find_cost(a, expr->value, find_enclosing(nest, expr->uses), across);
        else if (expr->kind == PLAIT_EXPR_FOLD &&
                 (across == PLAIT_NO_VARIABLE || !(expr->uses >> across & 1)))
            cost += FOLDING_LANES * plait_nest_count(a->fusion, nest, expr->uses);
    }
    return cost;
}
