/* Ops that read at places which a tensor gives. */
#include "graph/aten/lowering.h"

/* Whether `index` is made of the numbers 0 to extent - 1, and so needs no check. */
static bool is_known_in_range(aten_lowering *l, plait_value index, plait_size extent) {
    while (index && (index->op == PLAIT_OP_RESHAPE || index->op == PLAIT_OP_PERMUTE ||
                     index->op == PLAIT_OP_BROADCAST || index->op == PLAIT_OP_SLICE))
        index = index->args[0];
    return index && index->op == PLAIT_OP_IOTA &&
           plait_size_at_most(l->sizes, index->shape.at[0], extent);
}

/* An int64 index with a check on its range. If it `wraps`, negative ones count from the end. */
static plait_value checked(aten_lowering *l, plait_value given, plait_size extent, bool wraps) {
    if (aten_dtype(given) != PLAIT_I64 && aten_dtype(given) != PLAIT_I32)
        return aten_refuse(l, "indices that are not int32 or int64 are not implemented");
    given = aten_cast(l, given, PLAIT_I64);
    if (is_known_in_range(l, given, extent))
        return given;
    plait_value end = aten_size(l, given, extent);
    plait_value index = given;
    if (wraps) {
        plait_value negative = aten_with_number(l, PLAIT_FN_LT, given, 0);
        index = aten_where(l, negative, aten_binary(l, PLAIT_FN_ADD, given, end), given);
    }
    plait_value ok = aten_binary(l, PLAIT_FN_LE, aten_number(l, index, 0), index);
    ok = aten_binary(l, PLAIT_FN_AND, ok, aten_binary(l, PLAIT_FN_LT, index, end));
    plait_build_check(l->graph, ok, given, "index out of range");
    return index;
}

/* Replaces dimension `dim` of `data` by the dimensions of the index. */
static plait_value take(aten_lowering *l, plait_value data, int32_t dim, plait_value index) {
    plait_shape shape = aten_shape(l, data);
    int32_t added = aten_shape(l, index).dims;
    int32_t from[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d < PLAIT_MAX_DIMS; d++)
        from[d] = d < dim ? d : d == dim ? -1 : d + added - 1;
    index = aten_place(l, checked(l, index, shape.at[dim], false), dim, l->shape.dims);
    index = plait_build_broadcast(l->graph, index, &l->shape);
    return plait_build_gather(l->graph, data, from, &index, 1);
}

static plait_value embedding(aten_lowering *l) {
    plait_value table = aten_tensor(l, "weight");
    return take(l, table, 0, aten_tensor(l, "indices"));
}

static plait_value index_select(aten_lowering *l) {
    plait_value data = aten_tensor(l, "self");
    plait_value index = aten_place(l, aten_tensor(l, "index"), 0, 1);
    return take(l, data, aten_dim(l, "dim", data), index);
}

static plait_value gather(aten_lowering *l) {
    plait_value data = aten_tensor(l, "self");
    int32_t dim = aten_dim(l, "dim", data);
    plait_shape shape = aten_shape(l, data);
    plait_value index = checked(l, aten_tensor(l, "index"), shape.at[dim], false);
    int32_t from[PLAIT_MAX_DIMS] = {0};
    for (int32_t d = 0; d < shape.dims; d++) {
        from[d] = d == dim ? -1 : d;
        if (d != dim && shape.at[d] != l->shape.at[d])
            data = plait_build_slice(l->graph, data, d, aten_const(l, 0), l->shape.at[d], 1);
    }
    return plait_build_gather(l->graph, data, from, &index, 1);
}

/* NumPy's rule: the indices broadcast together, and their dimensions stand where the indexed ones
 * did if those are adjacent, or else in front. */
static plait_value advanced_index(aten_lowering *l) {
    plait_value data = aten_tensor(l, "self");
    plait_shape shape = aten_shape(l, data);
    const plait_argument *list = aten_list(l, "indices");
    plait_value indices[PLAIT_MAX_DIMS];
    int32_t from[PLAIT_MAX_DIMS] = {0};
    int32_t count = 0;
    int32_t first = 0;
    bool adjacent = true;
    for (int32_t d = 0; d < list->count && d < shape.dims; d++) {
        if (list->items[d].kind == PLAIT_ARGUMENT_NONE)
            continue;
        first = count == 0 ? d : first;
        adjacent = adjacent && d == first + count;
        from[d] = -1;
        indices[count++] = checked(l, aten_as_tensor(l, &list->items[d]), shape.at[d], true);
    }
    int32_t start = adjacent ? first : 0;
    int32_t added = l->shape.dims - (shape.dims - count);
    for (int32_t d = 0, kept = 0; d < shape.dims; d++) {
        if (from[d] < 0)
            continue;
        from[d] = kept < start ? kept : kept + added;
        kept++;
    }
    for (int32_t i = 0; i < count; i++) {
        int32_t dim = start + added - aten_shape(l, indices[i]).dims;
        plait_value placed = aten_place(l, indices[i], dim, l->shape.dims);
        indices[i] = plait_build_broadcast(l->graph, placed, &l->shape);
    }
    if (count == 0)
        return aten_refuse(l, "there is no index");
    return plait_build_gather(l->graph, data, from, indices, count);
}

/* Only `x[mask] = number`, which needs no scatter. */
static plait_value index_put(aten_lowering *l) {
    const plait_argument *list = aten_list(l, "indices");
    plait_value value = aten_tensor(l, "values");
    bool has_one_index = list->count == 1 && list->items[0].kind == PLAIT_ARGUMENT_TENSOR;
    plait_value mask = has_one_index ? aten_as_tensor(l, &list->items[0]) : NULL;
    if (aten_dtype(mask) != PLAIT_BOOL || aten_shape(l, value).dims > 0 ||
        aten_flag(l, "accumulate"))
        return aten_refuse(l, "only the assignment of one number under one mask is implemented");
    plait_shape covered = aten_shape(l, mask);
    for (int32_t d = 0; d < covered.dims; d++)
        plait_graph_require_equal(l->graph, covered.at[d], l->shape.at[d], "a size of the mask");
    mask = aten_place(l, mask, 0, l->shape.dims);
    return aten_where(l, mask, value, aten_tensor(l, "self"));
}

const aten_op aten_index_ops[] = {
    {"embedding.default", embedding, 0}, {"index_select.default", index_select, 0},
    {"gather.default", gather, 0},       {"index.Tensor", advanced_index, 0},
    {"index_put.default", index_put, 0}, {0},
};
