/* Fitting a nest to memory. Nests are arranged in running order, so the layout of all that one
 * reads is known, and it hands that layout on: channels stay last from one convolution to the next.
 */
#include "graph/base/integer.h"
#include "kernels/fuse/nest.h"

#include <math.h>

typedef struct arrangement {
    plait_fusion *fusion;
    plait_sizes *sizes;
    plait_nest *nest;
} arrangement;

static plait_size constant(const arrangement *a, int64_t value) {
    return plait_size_const(a->sizes, value);
}

/* `size` where every variable is zero, but `variable`, which is `value`. */
static plait_size at_point(const arrangement *a, plait_size size, int32_t variable,
                           plait_size value) {
    plait_size leaves[PLAIT_MAX_VARIABLES], values[PLAIT_MAX_VARIABLES];
    for (int32_t v = 0; v < a->nest->variable_count; v++) {
        leaves[v] = a->nest->variables[v].size;
        values[v] = v == variable ? value : constant(a, 0);
    }
    return plait_size_substitute(a->sizes, size, leaves, values, a->nest->variable_count);
}

static plait_size at_origin(const arrangement *a, plait_size size) {
    return at_point(a, size, PLAIT_NO_VARIABLE, NULL);
}

/* How far an address moves, on average, for each step of a variable. Infinite if it stays. */
static double find_stride(const arrangement *a, plait_size address, int32_t variable) {
    if (!(plait_size_variables(address) & plait_variable_bit(variable)))
        return INFINITY;
    const int64_t *symbols = a->fusion->symbols;
    double steps = fmax(1, plait_size_estimate(a->nest->variables[variable].extent, symbols) - 1);
    plait_size moved =
        plait_size_sub(a->sizes, at_point(a, address, variable, constant(a, (int64_t)steps)),
                       at_origin(a, address));
    return fabs(plait_size_estimate(moved, symbols)) / steps;
}

/* The address of the load that reads the most, among those that use one of `set` if it is not
 * empty. A constant if there is none. */
static plait_size find_main_load(const arrangement *a, plait_variables set) {
    plait_size address = constant(a, 0);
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

static void order_loops(const arrangement *a, plait_loops *loops, plait_size address) {
    double strides[PLAIT_MAX_DIMS];
    for (int32_t i = 0; i < loops->count; i++)
        strides[i] = find_stride(a, address, loops->at[i]);
    plait_loops old = *loops;
    plait_order_descending(strides, loops->count, loops->at);
    for (int32_t i = 0; i < loops->count; i++)
        loops->at[i] = old.at[loops->at[i]];
}

/* Lays a value out in the order in which `guide`, an address, goes through it. */
static void place_value(const arrangement *a, plait_memory *memory, plait_value value,
                        const plait_index *index, plait_size guide) {
    int32_t dims = value->shape.dims, order[PLAIT_MAX_DIMS];
    double keys[PLAIT_MAX_DIMS], key = INFINITY;
    bool guided = value->op != PLAIT_OP_STORE;
    for (int32_t d = 0; d < dims; d++) {
        plait_variables set = plait_size_variables(index->at[d]);
        if (set) {
            int32_t innermost = PLAIT_MAX_VARIABLES - 1 - __builtin_clzll(set);
            key = a->nest->anchor ? -innermost : find_stride(a, guide, innermost);
            guided &= isfinite(key) != 0;
        }
        keys[d] = key;
    }
    plait_order_descending(keys, dims, order);
    plait_memory_place(a->fusion, memory, value, guided ? order : NULL);
}

static plait_size find_address(const arrangement *a, plait_memory *memory, plait_value value,
                               const plait_index *index, plait_size guide) {
    if (!memory->placed)
        place_value(a, memory, value, index, guide);
    return plait_memory_address(a->sizes, memory, index, value->shape.dims);
}

/* A store of what is already in memory, at strides that will do, only names that memory. */
static bool try_alias(const arrangement *a) {
    const plait_nest *nest = a->nest;
    plait_value root = nest->root;
    if (root->op != PLAIT_OP_STORE || nest->target->placed || nest->body->kind != PLAIT_EXPR_LOAD)
        return false;
    plait_size address = nest->body->value, dense[PLAIT_MAX_DIMS];
    plait_memory alias = a->fusion->memories[nest->body->node->id];
    alias.offset = at_origin(a, address);
    plait_shape_strides(a->sizes, &root->shape, NULL, dense);
    bool loose = root->attrs.integer, fits = loose || plait_size_is(alias.offset, 0);
    for (int32_t d = 0; d < root->shape.dims; d++) {
        const plait_atom *variable = plait_size_as_atom(nest->index.at[d]);
        alias.strides[d] =
            variable
                ? plait_size_sub(a->sizes, at_point(a, address, variable->index, constant(a, 1)),
                                 alias.offset)
                : dense[d];
        fits &= alias.strides[d] == dense[d] || (loose && d + 1 < root->shape.dims);
    }
    fits &= plait_memory_address(a->sizes, &alias, &nest->index, root->shape.dims) == address;
    if (fits)
        *nest->target = alias;
    return fits;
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
    plait_size values[] = {constant(a, 0), plait_size_variable(a->sizes, inner, extent)};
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

static void merge_loops(const arrangement *a, plait_loops *loops) {
    for (int32_t i = loops->count - 2; i >= 0; i--)
        try_merge(a, loops, i);
    plait_nest_find_uses(a->nest);
}

/* Makes a loop count blocks as long as a vector, and returns a new variable that counts inside one.
 * A division by a multiple of the lanes loses that variable. */
static int32_t split_loop(const arrangement *a, int32_t number) {
    plait_variable *loop = &a->nest->variables[number];
    int64_t lanes = a->fusion->isa->lanes;
    plait_size old = loop->size, elements = loop->extent;
    loop->extent = plait_size_ceil_div(a->sizes, elements, lanes);
    loop->size = plait_size_variable(a->sizes, number, loop->extent);
    int32_t added = plait_nest_add_variable(
        a->fusion, a->nest, constant(a, plait_max(2, plait_min(lanes, elements->high))));
    plait_variable *inner = &a->nest->variables[added];
    plait_size first = plait_size_affine(a->sizes, loop->size, lanes, 0);
    inner->fold = loop->fold;
    inner->limit =
        plait_size_min(a->sizes, constant(a, lanes), plait_size_sub(a->sizes, elements, first));
    plait_size split = plait_size_add(a->sizes, first, inner->size);
    plait_nest_substitute(a->fusion, a->nest, &old, &split, plait_size_is_const(old) ? 0 : 1);
    plait_nest_find_uses(a->nest);
    return added;
}

static void vectorize(const arrangement *a, int32_t number) {
    int32_t lane = a->nest->variables[number].lane = split_loop(a, number);
    a->nest->variables[lane].is_lane = true;
}

/* The loops become those that the hand-written nest hands over: batch, row and column. */
static void arrange_epilogue(const arrangement *a) {
    plait_nest *nest = a->nest;
    const plait_shape *shape = &nest->anchor->shape;
    int32_t last = shape->dims - 1;
    bool is_conv = nest->anchor->op == PLAIT_OP_CONV;
    int32_t batch_dims = is_conv ? 0 : last - 1;
    plait_size groups = constant(a, is_conv ? nest->anchor->attrs.conv.groups : 1);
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
    vectorize(a, nest->loops.at[2]);
}

/* A loop over a few colours, or the taps of a window, would leave most lanes empty. */
static bool is_short(const arrangement *a, int32_t variable) {
    return a->nest->variables[variable].extent->high <= plait_max(a->fusion->isa->lanes / 4, 3);
}

static double find_least_stride(const arrangement *a, plait_size address, plait_variables set) {
    double least = INFINITY;
    for (int32_t v = 0; v < a->nest->variable_count; v++)
        if ((set & plait_variable_bit(v)) && !a->nest->variables[v].source && !is_short(a, v))
            least = fmin(least, find_stride(a, address, v));
    return least;
}

static bool has_short_inner_loop(const arrangement *a) {
    const plait_loops *loops = &a->nest->loops;
    int64_t lanes = a->fusion->isa->lanes;
    return loops->count > 1 && is_short(a, loops->at[loops->count - 1]) &&
           plait_nest_count(a->fusion, a->nest, plait_variable_bit(loops->at[loops->count - 2])) >=
               (double)lanes;
}

/* The place of the loop along which `load` is consecutive, if the innermost is not, or -1. */
static int32_t find_loop_across(const arrangement *a, plait_size load) {
    const plait_loops *loops = &a->nest->loops;
    if (loops->count < 2 || loops->count == PLAIT_MAX_DIMS)
        return -1;
    double innermost = find_stride(a, load, loops->at[loops->count - 1]);
    for (int32_t i = 0; i + 1 < loops->count && innermost > 1 && isfinite(innermost); i++)
        if (find_stride(a, load, loops->at[i]) == 1 &&
            plait_nest_count(a->fusion, a->nest, plait_variable_bit(loops->at[i])) >= 4)
            return i;
    return -1;
}

/* Reading along one loop and writing along another goes by squares, turned over in registers. */
static void arrange_squares(const arrangement *a, int32_t across) {
    plait_loops *loops = &a->nest->loops;
    int32_t number = loops->at[across];
    for (; across < loops->count - 2; across++)
        loops->at[across] = loops->at[across + 1];
    loops->at[across] = number;
    int32_t inside = split_loop(a, number);
    loops->at[loops->count++] = inside;
    a->nest->has_squares = true;
}

/* Vectors run along a row, unless memory runs across the rows. */
static void arrange_own_loops(const arrangement *a) {
    plait_nest *nest = a->nest;
    plait_loops *loops = &nest->loops;
    plait_size load = find_main_load(a, 0);
    order_loops(a, loops, nest->has_row || !nest->target ? load : nest->address);
    plait_loops ordered = *loops;
    int32_t next = 0;
    for (int32_t pass = 1; pass >= 0; pass--)
        for (int32_t i = 0; i < ordered.count; i++)
            if ((int32_t)(nest->row >> ordered.at[i] & 1) == pass)
                loops->at[next++] = ordered.at[i];
    merge_loops(a, loops);

    plait_variables own = plait_loops_variables(loops);
    int32_t row_loops = __builtin_popcountll(nest->row & own);
    load = find_main_load(a, 0);
    bool ends_short = !nest->has_row && has_short_inner_loop(a);
    int32_t across = nest->has_row || ends_short ? -1 : find_loop_across(a, load);
    if (across >= 0)
        arrange_squares(a, across);
    if (ends_short || across >= 0) {
        nest->has_row = true;
        nest->row = own & ~plait_variable_bit(loops->at[loops->count - 1]);
        vectorize(a, loops->at[loops->count - 2]);
    } else if (find_least_stride(a, load, nest->row & own) <
               find_least_stride(a, load, ~nest->row)) {
        vectorize(a, loops->at[row_loops - 1]);
    } else if (row_loops < loops->count) {
        vectorize(a, loops->at[loops->count - 1]);
    }
}

/* Updates that may meet keep their order. Threads share the outermost loop that is long enough,
 * among those in which updates cannot meet. */
static void arrange_scatter(const arrangement *a) {
    enum { LONG_ENOUGH = 16 };
    plait_nest *nest = a->nest;
    plait_loops *loops = &nest->loops, given = *loops;
    order_loops(a, loops, find_main_load(a, 0));
    for (int32_t i = 0, next = 0; i < loops->count; i++) {
        if (nest->row >> loops->at[i] & 1)
            continue;
        while (nest->row >> given.at[next] & 1)
            next++;
        loops->at[i] = given.at[next++];
    }
    merge_loops(a, loops);
    if (loops->count > 0)
        vectorize(a, loops->at[loops->count - 1]);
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
    order_loops(a, &fold->loops, find_main_load(a, plait_loops_variables(&fold->loops)));
    merge_loops(a, &fold->loops);
    if (plait_nest_lane(a->nest, fold->uses) == PLAIT_NO_VARIABLE)
        vectorize(a, fold->loops.at[fold->loops.count - 1]);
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
    if (try_alias(&a))
        return false;
    plait_size load = find_main_load(&a, 0);
    nest->address = nest->target ? find_address(&a, nest->target, nest->root, &nest->index, load)
                                 : constant(&a, 0);
    for (int32_t i = 0; i < nest->expr_count; i++) {
        plait_expr *expr = nest->exprs[i];
        if (expr->kind == PLAIT_EXPR_STORE)
            expr->value = find_address(&a, &fusion->memories[expr->node->id], expr->node,
                                       &expr->index, nest->has_row ? load : nest->address);
    }
    plait_nest_find_keeper(fusion, nest);
    if (nest->anchor)
        arrange_epilogue(&a);
    else if (nest->scatters)
        arrange_scatter(&a);
    else
        arrange_own_loops(&a);
    /* A fold's loops were made after those of the folds around it. */
    for (int32_t v = 0, count = nest->variable_count; v < count; v++) {
        plait_expr *fold = nest->variables[v].fold;
        if (fold && (v == 0 || nest->variables[v - 1].fold != fold))
            arrange_fold(&a, fold);
    }
    return true;
}
