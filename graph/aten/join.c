/* Ops that put a tensor together from parts. */
#include "graph/aten/places.h"

/* Parts without elements are left out: `cat` lets one of shape [0] stand beside any other. */
static plait_value join(aten_lowering *l, plait_value *parts, int32_t count, int32_t dim) {
    int32_t kept = 0;
    for (int32_t i = 0; i < count; i++)
        if (parts[i] && !plait_size_is(plait_shape_count(l->sizes, &parts[i]->shape), 0))
            parts[kept++] = aten_cast(l, parts[i], l->dtype);
    if (kept == 0)
        return plait_build_broadcast(l->graph, plait_build_integer(l->graph, l->dtype, 0),
                                     &l->shape);
    return kept == 1 ? parts[0] : plait_build_concat(l->graph, parts, kept, dim);
}

static plait_value cat(aten_lowering *l) {
    const plait_argument *tensors = aten_list(l, "tensors");
    plait_value *parts = PLAIT_NEW(l->graph->arena, plait_value, tensors->count);
    plait_value widest = NULL;
    for (int32_t i = 0; i < tensors->count; i++) {
        parts[i] = aten_as_tensor(l, &tensors->items[i]);
        if (aten_shape(l, parts[i]).dims > aten_shape(l, widest).dims)
            widest = parts[i];
    }
    return join(l, parts, tensors->count, aten_dim(l, "dim", widest));
}

/* A negative count removes elements. */
static plait_value pad_dim(aten_lowering *l, plait_value x, int32_t dim, plait_size before,
                           plait_size after, plait_value fill) {
    plait_size zero = aten_const(l, 0);
    plait_size added_before = plait_size_max(l->sizes, before, zero);
    plait_size added_after = plait_size_max(l->sizes, after, zero);
    if (added_before != zero || added_after != zero)
        x = plait_build_pad(l->graph, x, dim, added_before, added_after, fill);
    if (added_before == before && added_after == after)
        return x;
    plait_size start = plait_size_sub(l->sizes, added_before, before);
    return plait_build_slice(l->graph, x, dim, start, l->shape.at[dim], 1);
}

static plait_value pad(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    plait_value fill = aten_cast(l, aten_operand(l, "value", l->dtype), l->dtype);
    const plait_argument *counts = aten_list(l, "pad");
    int32_t dim = aten_shape(l, x).dims - 1;
    for (int32_t i = 0; i + 1 < counts->count && dim >= 0; i += 2, dim--) {
        plait_size before = aten_as_size(l, &counts->items[i]);
        x = pad_dim(l, x, dim, before, aten_as_size(l, &counts->items[i + 1]), fill);
    }
    return x;
}

static plait_value replace_run(aten_lowering *l, plait_value x, int32_t dim, plait_size start,
                               plait_value run) {
    plait_size end = plait_size_add(l->sizes, start, aten_shape(l, run).at[dim]);
    plait_size rest = plait_size_sub(l->sizes, aten_shape(l, x).at[dim], end);
    plait_value parts[] = {NULL, run, NULL};
    if (!plait_size_is(start, 0))
        parts[0] = plait_build_slice(l->graph, x, dim, aten_const(l, 0), start, 1);
    if (!plait_size_is(rest, 0))
        parts[2] = plait_build_slice(l->graph, x, dim, end, rest, 1);
    return join(l, parts, PLAIT_COUNT_OF(parts), dim);
}

static plait_value replace_strided(aten_lowering *l, plait_value x, int32_t dim, aten_range range,
                                   plait_value source) {
    plait_value offset = aten_positions(l, x, dim);
    offset = aten_binary(l, PLAIT_FN_SUB, offset, aten_size(l, offset, range.start));
    plait_value step = aten_size(l, offset, range.step);
    plait_value index = aten_binary(l, PLAIT_FN_DIV, offset, step);
    plait_value last = aten_size(l, index, plait_size_affine(l->sizes, range.length, 1, -1));
    index = aten_with_number(l, PLAIT_FN_MAX, aten_binary(l, PLAIT_FN_MIN, index, last), 0);
    plait_value hit =
        aten_binary(l, PLAIT_FN_EQ, aten_binary(l, PLAIT_FN_MUL, index, step), offset);
    if (range.length->low < 1)
        hit = aten_binary(l, PLAIT_FN_AND, hit, aten_binary(l, PLAIT_FN_LE, index, last));
    return aten_where(l, hit, aten_pick(l, source, dim, aten_as_vector(l, index)), x);
}

static plait_value slice_scatter(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    plait_value source = aten_cast(l, aten_tensor(l, "src"), l->dtype);
    int32_t dim = aten_dim(l, "dim", x);
    aten_range range = aten_slice_range(l, l->shape.at[dim], aten_shape(l, source).at[dim]);
    if (plait_size_is(range.step, 1))
        return replace_run(l, x, dim, range.start, source);
    return replace_strided(l, x, dim, range, source);
}

static plait_value diagonal_scatter(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    plait_value source = aten_cast(l, aten_tensor(l, "src"), l->dtype);
    aten_diagonal line = aten_find_diagonal(l, x);
    int32_t dims = aten_shape(l, x).dims;
    if (dims < 2 || line.dim[0] == line.dim[1])
        return NULL;
    plait_value along[2];
    for (int32_t i = 0; i < 2; i++) {
        along[i] = aten_positions(l, x, line.dim[i]);
        along[i] = aten_binary(l, PLAIT_FN_SUB, along[i], aten_size(l, along[i], line.start[i]));
    }
    /* The source lies along the outer of the two dimensions, and repeats along the inner. */
    int32_t outer = line.dim[1] < line.dim[0], order[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d < dims; d++)
        order[d] = d - (d > line.dim[0]) - (d > line.dim[1]);
    order[line.dim[outer]] = dims - 2;
    order[line.dim[1 - outer]] = dims - 1;
    source = aten_pick(l, source, dims - 2, aten_as_vector(l, along[outer]));
    source = plait_build_permute(l->graph, aten_place(l, source, 0, dims), order);
    return aten_where(l, aten_binary(l, PLAIT_FN_EQ, along[0], along[1]), source, x);
}

static plait_value select_scatter(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    int32_t dim = aten_dim(l, "dim", x);
    plait_shape shape = aten_shape(l, x);
    plait_size index = aten_position(l, "index", shape.at[dim]);
    shape.at[dim] = aten_const(l, 1);
    return replace_run(l, x, dim, index,
                       plait_build_reshape(l->graph, aten_tensor(l, "src"), &shape));
}

const aten_op aten_join_ops[] = {
    {"cat.default", cat, 0},
    {"constant_pad_nd.default", pad, 0},
    {"slice_scatter.default", slice_scatter, 0},
    {"select_scatter.default", select_scatter, 0},
    {"diagonal_scatter.default", diagonal_scatter, 0},
    {0},
};
