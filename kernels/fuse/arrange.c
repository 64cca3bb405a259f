/* Fitting a nest to memory. Nests are arranged in running order, so the layout of all that one
 * reads is known, and it hands that layout on: channels stay last from one convolution to the next.
 */
#include "kernels/fuse/arrange.h"
#include "graph/base/integer.h"

#include <math.h>

/* The loops become those that the hand-written nest hands over: batch, row and column. */
static void arrange_epilogue(const arrangement *a) {
    plait_nest *nest = a->nest;
    const plait_shape *shape = &nest->anchor->shape;
    int32_t last = shape->dims - 1;
    bool is_conv = nest->anchor->op == PLAIT_OP_CONV;
    int32_t batch_dims = is_conv ? 0 : last - 1;
    plait_size groups = arrange_const(a, is_conv ? nest->anchor->attrs.conv.groups : 1);
    plait_size extents[] = {is_conv ? groups : plait_size_product(a->sizes, shape->at, batch_dims),
                            plait_size_product(a->sizes, shape->at + batch_dims, last - batch_dims),
                            plait_size_div(a->sizes, shape->at[last], groups)};
    plait_loops old = nest->loops;
    plait_size at[3] = {0}, position[PLAIT_MAX_DIMS], leaves[PLAIT_MAX_DIMS],
               values[PLAIT_MAX_DIMS];
    for (nest->loops.count = 0; nest->loops.count < 3; nest->loops.count++) {
        int32_t i = nest->loops.count;
        nest->loops.at[i] = plait_nest_add_variable(a->fusion, nest, extents[i]);
        at[i] = nest->variables[nest->loops.at[i]].size;
    }
    plait_index_split(a->sizes, at[0], shape->at, batch_dims, position);
    plait_index_split(a->sizes, at[1], shape->at + batch_dims, last - batch_dims,
                      position + batch_dims);
    position[last] =
        is_conv ? plait_size_add(a->sizes, plait_size_mul(a->sizes, at[0], extents[2]), at[2])
                : at[2];
    for (int32_t d = 0, i = 0; d <= last; d++) {
        if (plait_size_is(shape->at[d], 1))
            continue;
        leaves[i] = nest->variables[old.at[i]].size;
        values[i++] = position[d];
    }
    plait_nest_substitute(a->fusion, nest, leaves, values, old.count);
    arrange_vectorize(a, nest->loops.at[2]);
}

/* A loop over a few colours would leave most lanes empty. The next takes them, if it steps through
 * memory as if the two were one. */
static bool has_short_inner_loop(const arrangement *a) {
    const plait_loops *loops = &a->nest->loops;
    int64_t lanes = a->fusion->isa->lanes;
    if (loops->count < 2 ||
        a->nest->variables[loops->at[loops->count - 1]].extent->high > plait_max(lanes / 4, 3))
        return false;
    int32_t next = loops->at[loops->count - 2];
    return plait_nest_count(a->fusion, a->nest, plait_variable_bit(next)) >= (double)lanes &&
           fmin(arrange_stride(a, a->nest->address, next),
                arrange_stride(a, arrange_main_load(a, 0), next)) <= PLAIT_LONGEST_STEP;
}

/* The place of the loop along which `load` is consecutive, if the innermost is not, or -1. */
static int32_t find_loop_across(const arrangement *a, plait_size load) {
    const plait_loops *loops = &a->nest->loops;
    if (loops->count < 2 || loops->count == PLAIT_MAX_DIMS)
        return -1;
    double innermost = arrange_stride(a, load, loops->at[loops->count - 1]);
    for (int32_t i = 0; i + 1 < loops->count && innermost > 1 && isfinite(innermost); i++)
        if (arrange_stride(a, load, loops->at[i]) == 1 &&
            plait_nest_count(a->fusion, a->nest, plait_variable_bit(loops->at[i])) >= 4)
            return i;
    return -1;
}

/* Moves a loop inward, to just before place `end`. */
static int32_t move_loop(plait_loops *loops, int32_t place, int32_t end) {
    int32_t number = loops->at[place];
    for (; place < end - 1; place++)
        loops->at[place] = loops->at[place + 1];
    return loops->at[place] = number;
}

/* The rows' loops go outside. Vectors run along a row, unless memory runs across the rows. */
static void arrange_rows(const arrangement *a) {
    plait_nest *nest = a->nest;
    plait_loops *loops = &nest->loops, ordered = *loops;
    arrange_order(a, &ordered, nest->address);
    arrange_order(a, &ordered, arrange_main_load(a, 0));
    for (int32_t pass = 1, next = 0; pass >= 0; pass--)
        for (int32_t i = 0; i < ordered.count; i++)
            if ((int32_t)(nest->row >> ordered.at[i] & 1) == pass)
                loops->at[next++] = ordered.at[i];
    arrange_merge(a, loops);
    int32_t row_loops = __builtin_popcountll(nest->row & plait_loops_variables(loops)), best = -1;
    double least = arrange_lane_cost(a, PLAIT_NO_VARIABLE);
    for (int32_t i = row_loops - 1; i >= 0; i--) {
        double cost = arrange_lane_cost(a, loops->at[i]);
        best = cost < least ? i : best;
        least = fmin(least, cost);
    }
    /* A short loop between the lanes' elements goes inside, where its trips are stored together. */
    if (best >= 0 && best == loops->count - 2 && row_loops == loops->count &&
        has_short_inner_loop(a))
        nest->row &= ~plait_variable_bit(loops->at[--row_loops]);
    if (best >= 0)
        arrange_vectorize(a, move_loop(loops, best, row_loops));
    else if (row_loops < loops->count)
        arrange_vectorize(a, loops->at[loops->count - 1]);
}

/* Colours that are read side by side, but stored apart, are done together: memory is read once. */
static bool bring_short_loop_in(const arrangement *a) {
    plait_loops *loops = &a->nest->loops;
    plait_size load = arrange_main_load(a, 0);
    for (int32_t i = 0; i + 1 < loops->count; i++) {
        plait_size extent = a->nest->variables[loops->at[i]].extent;
        if (extent->high <= PLAIT_LONGEST_STEP && arrange_stride(a, load, loops->at[i]) == 1 &&
            arrange_stride(a, load, loops->at[loops->count - 1]) == (double)extent->high) {
            move_loop(loops, i, loops->count);
            return true;
        }
    }
    return false;
}

/* Vectors run along what is stored. */
static void arrange_elements(const arrangement *a) {
    enum { MOST_UNROLLED_EXPRS = 12, PAST_THE_CACHE = 1 << 19 };
    plait_nest *nest = a->nest;
    plait_loops *loops = &nest->loops;
    arrange_order(a, loops, nest->target ? nest->address : arrange_main_load(a, 0));
    arrange_merge(a, loops);
    bool ends_short = has_short_inner_loop(a) || bring_short_loop_in(a);
    int32_t across = ends_short ? -1 : find_loop_across(a, arrange_main_load(a, 0));
    /* Reading along one loop and writing along another goes by squares, turned over in registers.
     */
    if (across >= 0) {
        int32_t inside = arrange_split(a, move_loop(loops, across, loops->count - 1));
        loops->at[loops->count++] = inside;
        nest->has_squares = true;
        nest->unrolls_squares = nest->expr_count <= MOST_UNROLLED_EXPRS &&
                                plait_shape_estimate(a->sizes, &nest->root->shape,
                                                     a->fusion->symbols) >= PAST_THE_CACHE;
    }
    nest->has_row = ends_short || across >= 0;
    if (nest->has_row)
        nest->row = plait_loops_variables(loops) & ~plait_variable_bit(loops->at[loops->count - 1]);
    if (loops->count > 0)
        arrange_vectorize(a, loops->at[loops->count - 1 - nest->has_row]);
}

/* Updates that may meet keep their order. Threads share the outermost loop that is long enough,
 * among those in which updates cannot meet. */
static void arrange_scatter(const arrangement *a) {
    enum { LONG_ENOUGH = 16 };
    plait_nest *nest = a->nest;
    plait_loops *loops = &nest->loops, given = *loops;
    arrange_order(a, loops, arrange_main_load(a, 0));
    for (int32_t i = 0, next = 0; i < loops->count; i++) {
        if (nest->row >> loops->at[i] & 1)
            continue;
        while (nest->row >> given.at[next] & 1)
            next++;
        loops->at[i] = given.at[next++];
    }
    arrange_merge(a, loops);
    if (loops->count > 0)
        arrange_vectorize(a, loops->at[loops->count - 1]);
    double longest = 1;
    nest->shared = PLAIT_NO_VARIABLE;
    for (int32_t i = 0; i < loops->count && longest < LONG_ENOUGH; i++) {
        double trips = plait_nest_count(a->fusion, nest, plait_variable_bit(loops->at[i]));
        if (nest->row >> loops->at[i] & 1 && trips > longest) {
            longest = trips;
            nest->shared = loops->at[i];
        }
    }
}

/* A fold that no outer lane reaches has the lanes to itself. */
static void arrange_fold(const arrangement *a, plait_expr *fold) {
    arrange_order(a, &fold->loops, arrange_main_load(a, plait_loops_variables(&fold->loops)));
    arrange_merge(a, &fold->loops);
    if (plait_nest_lane(a->nest, fold->uses) == PLAIT_NO_VARIABLE)
        arrange_vectorize(a, fold->loops.at[fold->loops.count - 1]);
}

bool plait_nest_arrange(plait_fusion *fusion, plait_nest *nest) {
    arrangement a = {fusion, fusion->sizes, nest};
    for (int32_t i = 0; i < nest->expr_count; i++) {
        plait_expr *expr = nest->exprs[i];
        if (expr->kind == PLAIT_EXPR_LOAD)
            expr->value = plait_memory_address(a.sizes, &fusion->memories[expr->node->id],
                                               &expr->index, expr->node->shape.dims);
    }
    plait_nest_find_uses(nest);
    if (arrange_alias(&a))
        return false;
    plait_size load = arrange_main_load(&a, 0);
    nest->address = nest->target ? arrange_address(&a, nest->target, nest->root, &nest->index, load)
                                 : arrange_const(&a, 0);
    for (int32_t i = 0; i < nest->expr_count; i++) {
        plait_expr *expr = nest->exprs[i];
        if (expr->kind == PLAIT_EXPR_STORE)
            expr->value = arrange_address(&a, &fusion->memories[expr->node->id], expr->node,
                                          &expr->index, nest->has_row ? load : nest->address);
    }
    if (!nest->anchor && !nest->scatters)
        arrange_undivide(&a);
    plait_nest_find_keeper(fusion, nest);
    if (nest->anchor)
        arrange_epilogue(&a);
    else if (nest->scatters)
        arrange_scatter(&a);
    else
        (nest->has_row ? arrange_rows : arrange_elements)(&a);
    /* A fold's loops were made after those of the folds around it. */
    for (int32_t v = 0, count = nest->variable_count; v < count; v++) {
        plait_expr *fold = nest->variables[v].fold;
        if (fold && (v == 0 || nest->variables[v - 1].fold != fold))
            arrange_fold(&a, fold);
    }
    return true;
}
