#include "graph/aten/places.h"

#include "graph/ir/primitive.h"

/* Bounds on every element of an int64 value. Either is NULL if it is not known. */
typedef struct bounds {
    plait_size low, high;
} bounds;

typedef plait_size size_function(plait_sizes *sizes, plait_size a, plait_size b);

static plait_size if_both(aten_lowering *l, size_function *function, plait_size a, plait_size b) {
    return a && b ? function(l->sizes, a, b) : NULL;
}

static plait_size if_either(aten_lowering *l, size_function *function, plait_size a, plait_size b) {
    return a && b ? function(l->sizes, a, b) : a ? a : b;
}

static bool is_at_least(aten_lowering *l, plait_size size, int64_t least) {
    return size && plait_size_at_most(l->sizes, aten_const(l, least), size);
}

static bounds bound_function(aten_lowering *l, plait_function function, bounds a, bounds b) {
    plait_size zero = aten_const(l, 0), one = aten_const(l, 1);
    bool are_counts = is_at_least(l, a.low, 0) && is_at_least(l, b.low, 1) && a.high && b.high;
    switch (function) {
    case PLAIT_FN_ADD:
    case PLAIT_FN_SUB:
        /* With no bound on one side, the other side may wrap around. */
        if (!a.low || !a.high || !b.low || !b.high)
            return (bounds){0};
        return function == PLAIT_FN_ADD ? (bounds){plait_size_add(l->sizes, a.low, b.low),
                                                   plait_size_add(l->sizes, a.high, b.high)}
                                        : (bounds){plait_size_sub(l->sizes, a.low, b.high),
                                                   plait_size_sub(l->sizes, a.high, b.low)};
    case PLAIT_FN_MIN:
        return (bounds){if_both(l, plait_size_min, a.low, b.low),
                        if_either(l, plait_size_min, a.high, b.high)};
    case PLAIT_FN_MAX:
        return (bounds){if_either(l, plait_size_max, a.low, b.low),
                        if_both(l, plait_size_max, a.high, b.high)};
    case PLAIT_FN_MUL:
        return are_counts && a.high->high <= INT16_MAX && b.high->high <= INT32_MAX
                   ? (bounds){zero, plait_size_mul(l->sizes, a.high, b.high)}
                   : (bounds){0};
    case PLAIT_FN_DIV:
        return are_counts ? (bounds){zero, plait_size_div(l->sizes, a.high, b.low)} : (bounds){0};
    case PLAIT_FN_REM:
        return are_counts ? (bounds){zero, plait_size_sub(l->sizes, b.high, one)} : (bounds){0};
    default:
        return (bounds){0};
    }
}

static bounds find_bounds(aten_lowering *l, plait_value x, int32_t depth) {
    enum { DEEPEST = 6 };
    while (plait_node_family(x) == PLAIT_FAMILY_VIEW)
        x = x->args[0];
    if (x->op == PLAIT_OP_IOTA || x->op == PLAIT_OP_SORT) {
        plait_size count =
            x->op == PLAIT_OP_IOTA ? x->shape.at[0] : x->args[0]->shape.at[x->attrs.dim];
        return (bounds){aten_const(l, 0), plait_size_affine(l->sizes, count, 1, -1)};
    }
    if (x->op == PLAIT_OP_SIZE)
        return (bounds){x->attrs.start, x->attrs.start};
    if (x->op == PLAIT_OP_CONSTANT && x->attrs.integer >= INT32_MIN &&
        x->attrs.integer <= INT32_MAX)
        return (bounds){aten_const(l, x->attrs.integer), aten_const(l, x->attrs.integer)};
    if (x->op != PLAIT_OP_MAP || x->arg_count != 2 || depth == DEEPEST)
        return (bounds){0};
    bounds a = find_bounds(l, x->args[0], depth + 1);
    return bound_function(l, x->attrs.function, a, find_bounds(l, x->args[1], depth + 1));
}

/* What is known to be in range stays as it is, so that arithmetic on positions is still a view. */
static plait_value handle(aten_lowering *l, plait_value given, plait_size extent,
                          int32_t handling) {
    if (aten_dtype(given) != PLAIT_I64 && aten_dtype(given) != PLAIT_I32)
        return aten_refuse(l, "indices that are not int32 or int64 are not implemented");
    given = aten_cast(l, given, PLAIT_I64);
    if (!given)
        return NULL;
    bounds known = find_bounds(l, given, 0);
    bool is_natural = is_at_least(l, known.low, 0);
    bool wraps = handling & ATEN_INDEX_WRAPS && !is_natural;
    plait_value end = aten_size(l, given, extent);
    if (handling & ATEN_INDEX_CHECKED &&
        !(is_natural && is_at_least(l, if_both(l, plait_size_sub, extent, known.high), 1))) {
        plait_value least =
            aten_size(l, given, plait_size_affine(l->sizes, extent, wraps ? -1 : 0, 0));
        plait_value ok = aten_binary(l, PLAIT_FN_LE, least, given);
        ok = aten_binary(l, PLAIT_FN_AND, ok, aten_binary(l, PLAIT_FN_LT, given, end));
        plait_build_check(l->graph, ok, given, "index out of range");
    }
    if (!wraps)
        return given;
    plait_value negative = aten_with_number(l, PLAIT_FN_LT, given, 0);
    return aten_where(l, negative, aten_binary(l, PLAIT_FN_ADD, given, end), given);
}

plait_value aten_at_least_1d(aten_lowering *l, plait_value x) {
    return aten_shape(l, x).dims ? x : aten_place(l, x, 0, 1);
}

plait_value aten_as_vector(aten_lowering *l, plait_value x) {
    plait_shape shape = aten_shape(l, x);
    return plait_build_reshape(l->graph, x,
                               &(plait_shape){1, {plait_shape_count(l->sizes, &shape)}});
}

/* NumPy's rule: the indices broadcast together, and their dimensions stand where the indexed ones
 * did if those are adjacent, or else in front. `given` has NULL for a dimension that is kept. */
static aten_places combine(aten_lowering *l, plait_value data, const plait_value *given,
                           int32_t handling) {
    plait_shape shape = aten_shape(l, data), joint = {0};
    aten_places places = {0};
    int32_t start = 0;
    for (int32_t d = 0, first = 0; d < shape.dims; d++) {
        if (!given[d])
            continue;
        first = places.count ? first : d;
        start = d == first + places.count ? first : 0;
        joint = aten_common_shape(l, &joint, &given[d]->shape);
        places.indices[places.count++] = handle(l, given[d], shape.at[d], handling);
    }
    if (places.count == 0 || shape.dims - places.count + joint.dims > PLAIT_MAX_DIMS) {
        aten_refuse(l, "there is no index, or the result has too many dimensions");
        return (aten_places){0};
    }
    places.shape.dims = shape.dims - places.count + joint.dims;
    for (int32_t d = 0; d < joint.dims; d++)
        places.shape.at[start + d] = joint.at[d];
    for (int32_t d = 0, kept = 0; d < shape.dims; d++) {
        places.from[d] = given[d] ? -1 : kept < start ? kept : kept + joint.dims;
        if (!given[d])
            places.shape.at[places.from[d]] = shape.at[d];
        kept += !given[d];
    }
    for (int32_t i = 0; i < places.count; i++) {
        int32_t dim = start + joint.dims - aten_shape(l, places.indices[i]).dims;
        places.indices[i] = aten_place(l, places.indices[i], dim, places.shape.dims);
    }
    return places;
}

aten_places aten_places_of_slices(aten_lowering *l, plait_value data, int32_t dim,
                                  plait_value index, int32_t handling) {
    plait_value given[PLAIT_MAX_DIMS] = {0};
    given[dim] = index;
    return combine(l, data, given, handling);
}

aten_places aten_places_listed(aten_lowering *l, plait_value data, int32_t handling) {
    const plait_argument *list = aten_list(l, "indices");
    plait_value given[PLAIT_MAX_DIMS] = {0};
    for (int32_t d = 0; d < list->count && d < PLAIT_MAX_DIMS; d++)
        if (list->items[d].kind != PLAIT_ARGUMENT_NONE)
            given[d] = aten_as_tensor(l, &list->items[d]);
    return combine(l, data, given, handling);
}

aten_places aten_places_of_elements(aten_lowering *l, plait_value data, int32_t dim,
                                    plait_value index, int32_t handling) {
    plait_shape shape = aten_shape(l, data);
    aten_places places = {.shape = aten_shape(l, index), .count = 1};
    if (places.shape.dims != shape.dims)
        aten_refuse(l, "the index and the data have different numbers of dimensions");
    places.indices[0] = handle(l, index, shape.at[dim], handling);
    for (int32_t d = 0; d < shape.dims; d++)
        places.from[d] = d == dim ? -1 : d;
    return places;
}

static aten_places spread(aten_lowering *l, aten_places places) {
    for (int32_t i = 0; i < places.count; i++)
        places.indices[i] = plait_build_broadcast(l->graph, places.indices[i], &places.shape);
    return places;
}

plait_value aten_places_read(aten_lowering *l, const aten_places *places, plait_value data) {
    for (int32_t d = 0; data && places->count && d < data->shape.dims; d++)
        if (places->from[d] >= 0 && places->from[d] < places->shape.dims)
            data = plait_build_slice(l->graph, data, d, aten_const(l, 0),
                                     places->shape.at[places->from[d]], 1);
    aten_places whole = spread(l, *places);
    return plait_build_gather(l->graph, data, whole.from, whole.indices, whole.count);
}

plait_value aten_places_write(aten_lowering *l, const aten_places *places, plait_function function,
                              plait_value data, plait_value updates) {
    data = function == PLAIT_FN_LAST ? data : aten_widen(l, data);
    if (aten_dtype(data) == PLAIT_BOOL && (function == PLAIT_FN_ADD || function == PLAIT_FN_MUL))
        function = function == PLAIT_FN_ADD ? PLAIT_FN_MAX : PLAIT_FN_MIN;
    updates =
        plait_build_broadcast(l->graph, aten_cast(l, updates, aten_dtype(data)), &places->shape);
    aten_places whole = spread(l, *places);
    return plait_build_scatter(l->graph, function, data, updates, whole.from, whole.indices,
                               whole.count);
}

plait_value aten_count_each(aten_lowering *l, plait_value indices, plait_size length) {
    plait_value counts = plait_build_broadcast(
        l->graph, plait_build_integer(l->graph, PLAIT_I64, 0), &(plait_shape){1, {length}});
    aten_places places = aten_places_of_slices(l, counts, 0, indices, 0);
    return aten_places_write(l, &places, PLAIT_FN_ADD, counts, aten_number(l, counts, 1));
}
