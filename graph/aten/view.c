/* Ops that rearrange, pick or copy the elements of one tensor. */
#include "graph/aten/places.h"

static plait_value copy(aten_lowering *l) {
    return aten_cast(l, aten_tensor(l, "self"), l->dtype);
}

/* Dynamo adds this where it turns a Python float into a tensor. */
static plait_value convert(aten_lowering *l) {
    return aten_cast(l, aten_tensor(l, "a"), l->dtype);
}

static plait_value copy_from(aten_lowering *l) {
    return plait_build_broadcast(l->graph, aten_cast(l, aten_tensor(l, "src"), l->dtype),
                                 &l->shape);
}

static plait_value reshape(aten_lowering *l) {
    return aten_as_result(l, aten_tensor(l, "self"), 0);
}

static plait_value expand(aten_lowering *l) {
    return plait_build_broadcast(l->graph, aten_tensor(l, "self"), &l->shape);
}

static plait_value permute(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    const plait_argument *dims = aten_list(l, "dims");
    if (dims->count != aten_shape(l, x).dims)
        return aten_refuse(l, "the order does not list every dimension");
    int32_t order[PLAIT_MAX_DIMS] = {0};
    for (int32_t d = 0; d < dims->count; d++)
        order[d] = aten_as_dim(l, &dims->items[d], x);
    return plait_build_permute(l->graph, x, order);
}

plait_size aten_position(aten_lowering *l, const char *name, plait_size extent) {
    plait_size position = aten_as_size(l, aten_argument(l, name));
    if (position->low >= 0)
        return position;
    if (position->high < 0)
        return plait_size_add(l->sizes, position, extent);
    /* The sign is only known in a call. */
    plait_size zero = aten_const(l, 0);
    plait_size minus_one_if_negative =
        plait_size_max(l->sizes, plait_size_min(l->sizes, position, zero), aten_const(l, -1));
    return plait_size_sub(l->sizes, position,
                          plait_size_mul(l->sizes, minus_one_if_negative, extent));
}

plait_value aten_pick(aten_lowering *l, plait_value x, int32_t dim, plait_value index) {
    aten_places places = aten_places_of_slices(l, x, dim, index, 0);
    return aten_places_read(l, &places, x);
}

/* The int64 positions in a range. */
static plait_value list_range(aten_lowering *l, aten_range range) {
    plait_value x = plait_build_iota(l->graph, range.length);
    x = aten_binary(l, PLAIT_FN_MUL, x, aten_size(l, x, range.step));
    return aten_binary(l, PLAIT_FN_ADD, x, aten_size(l, x, range.start));
}

/* PyTorch has already worked out the length, so `end` is not needed. */
aten_range aten_slice_range(aten_lowering *l, plait_size extent, plait_size length) {
    plait_size zero = aten_const(l, 0);
    plait_size one = aten_const(l, 1);
    aten_range range = {zero, length, aten_as_size(l, aten_argument(l, "step"))};
    if (!plait_graph_require_at_most(l->graph, one, range.step, "a slice's step") ||
        plait_size_at_most(l->sizes, length, one))
        range.step = one;
    if (aten_given(l, "start") && length != zero)
        range.start = plait_size_max(l->sizes, aten_position(l, "start", extent), zero);
    if (length->low < 1)
        range.start = plait_size_min(l->sizes, range.start, extent);
    return range;
}

static plait_value slice(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    int32_t dim = aten_dim(l, "dim", x);
    aten_range range = aten_slice_range(l, aten_shape(l, x).at[dim], l->shape.at[dim]);
    if (!plait_size_is_const(range.step))
        return aten_pick(l, x, dim, list_range(l, range));
    return plait_build_slice(l->graph, x, dim, range.start, range.length, range.step->constant);
}

static plait_value select_one(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    int32_t dim = aten_dim(l, "dim", x);
    plait_size index = aten_position(l, "index", aten_shape(l, x).at[dim]);
    return aten_as_result(l, plait_build_slice(l->graph, x, dim, index, aten_const(l, 1), 1), 0);
}

static plait_value split(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    int32_t dim = aten_dim(l, "dim", x);
    const plait_argument *lengths = aten_list(l, "split_sizes");
    plait_size start = aten_const(l, 0);
    for (int32_t i = 0; i < lengths->count; i++) {
        plait_size length = aten_as_size(l, &lengths->items[i]);
        if (aten_wants(l, i))
            l->results[i] = plait_build_slice(l->graph, x, dim, start, length, 1);
        start = plait_size_add(l->sizes, start, length);
    }
    return l->results[0];
}

static plait_value flip(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    plait_shape shape = aten_shape(l, x);
    uint32_t flipped = aten_dims(l, "dims", x);
    for (int32_t d = 0; d < shape.dims; d++)
        if (flipped >> d & 1 && !plait_size_is(shape.at[d], 0))
            x = plait_build_slice(l->graph, x, d, plait_size_affine(l->sizes, shape.at[d], 1, -1),
                                  shape.at[d], -1);
    return x;
}

static plait_value unfold(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    int32_t dim = aten_dim(l, "dimension", x);
    plait_size length = aten_as_size(l, aten_argument(l, "size"));
    plait_size step = aten_as_size(l, aten_argument(l, "step")), count = l->shape.at[dim];
    if (aten_shape(l, x).dims == 0)
        return expand(l);
    if (plait_size_is_const(step))
        return plait_build_window(l->graph, x, dim, count, length, step->constant, 1);
    plait_size everywhere = plait_size_sub(l->sizes, aten_shape(l, x).at[dim], length);
    x = plait_build_window(l->graph, x, dim, plait_size_affine(l->sizes, everywhere, 1, 1), length,
                           1, 1);
    return aten_pick(l, x, dim, list_range(l, (aten_range){aten_const(l, 0), count, step}));
}

aten_diagonal aten_find_diagonal(aten_lowering *l, plait_value x) {
    aten_diagonal found = {.dim = {aten_dim(l, "dim1", x), aten_dim(l, "dim2", x)}};
    if (found.dim[0] == found.dim[1])
        aten_refuse(l, "a diagonal needs two dimensions");
    plait_size offset = aten_as_size(l, aten_argument(l, "offset"));
    for (int32_t i = 0; i < 2; i++) {
        plait_size start = plait_size_affine(l->sizes, offset, i ? 1 : -1, 0);
        start = plait_size_max(l->sizes, start, aten_const(l, 0));
        found.start[i] = plait_size_min(l->sizes, start, aten_shape(l, x).at[found.dim[i]]);
    }
    return found;
}

static plait_value diagonal(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    aten_diagonal line = aten_find_diagonal(l, x);
    int32_t dims = aten_shape(l, x).dims, last = dims - 2;
    if (l->shape.dims != dims - 1 || last < 0)
        return aten_refuse(l, "a diagonal has one dimension fewer than its tensor");
    plait_size length = l->shape.at[last];
    int32_t from[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d < dims; d++)
        from[d] = d - (d > line.dim[0]) - (d > line.dim[1]);
    from[line.dim[0]] = from[line.dim[1]] = -1;
    plait_value indices[2];
    for (int32_t i = 0; i < 2; i++) {
        plait_value index = list_range(l, (aten_range){line.start[i], length, aten_const(l, 1)});
        indices[line.dim[i] > line.dim[1 - i]] = plait_build_broadcast(l->graph, index, &l->shape);
    }
    return plait_build_gather(l->graph, x, from, indices, 2);
}

/* Each repeated dimension gets a new one before it, which is broadcast and then merged in. */
static plait_value repeat(aten_lowering *l) {
    const plait_argument *repeats = aten_list(l, "repeats");
    plait_value x = aten_tensor(l, "self");
    x = aten_place(l, x, repeats->count - aten_shape(l, x).dims, repeats->count);
    for (int32_t dim = aten_shape(l, x).dims - 1; dim >= 0; dim--) {
        plait_size times = aten_as_size(l, &repeats->items[dim]);
        if (plait_size_is(times, 1))
            continue;
        plait_shape merged = aten_shape(l, x), apart = merged;
        if (apart.dims == PLAIT_MAX_DIMS)
            return aten_refuse(l, "the tensor has too many dimensions");
        for (int32_t d = apart.dims++; d > dim; d--)
            apart.at[d] = apart.at[d - 1];
        apart.at[dim] = aten_const(l, 1);
        x = plait_build_reshape(l->graph, x, &apart);
        apart.at[dim] = times;
        merged.at[dim] = plait_size_mul(l->sizes, times, merged.at[dim]);
        x = plait_build_reshape(l->graph, plait_build_broadcast(l->graph, x, &apart), &merged);
    }
    return x;
}

const aten_op aten_view_ops[] = {
    {"view.default", reshape, 0},
    {"squeeze.dim", reshape, 0},
    {"squeeze.dims", reshape, 0},
    {"unsqueeze.default", reshape, 0},
    {"permute.default", permute, 0},
    {"expand.default", expand, 0},
    {"slice.Tensor", slice, 0},
    {"select.int", select_one, 0},
    {"split_with_sizes.default", split, 0},
    {"flip.default", flip, 0},
    {"unfold.default", unfold, 0},
    {"diagonal.default", diagonal, 0},
    {"repeat.default", repeat, 0},
    {"alias.default", copy, 0},
    {"detach.default", copy, 0},
    {"clone.default", copy, 0},
    {"lift_fresh.default", copy, 0},
    {"lift_fresh_copy.default", copy, 0},
    {"_to_copy.default", copy, 0},
    {"copy.default", copy_from, 0},
    {"prims.convert_element_type.default", convert, 0},
    {0},
};
