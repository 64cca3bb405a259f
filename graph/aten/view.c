/* Ops that rearrange, pick or copy the elements of one tensor. */
#include "graph/aten/lowering.h"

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

/* PyTorch has already worked out the length, so `end` is not needed. */
aten_range aten_slice_range(aten_lowering *l, plait_size extent, plait_size length) {
    plait_size zero = aten_const(l, 0);
    aten_range range = {zero, length, aten_integer(l, "step")};
    if (range.step < 1) {
        aten_refuse(l, "the step is not positive");
        range.step = 1;
    }
    if (plait_size_at_most(l->sizes, length, aten_const(l, 1)))
        range.step = 1;
    if (aten_given(l, "start") && length != zero)
        range.start = plait_size_max(l->sizes, aten_position(l, "start", extent), zero);
    if (length->low < 1)
        range.start = plait_size_min(l->sizes, range.start, extent);
    return range;
}

static plait_value slice(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    int32_t dim = aten_dim(l, "dim", x);
    if (aten_argument(l, "step")->kind == PLAIT_ARGUMENT_SIZE)
        return aten_slice_by_size(l, x, dim);
    aten_range range = aten_slice_range(l, aten_shape(l, x).at[dim], l->shape.at[dim]);
    return plait_build_slice(l->graph, x, dim, range.start, range.length, range.step);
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
    return plait_build_window(l->graph, x, dim, l->shape.at[dim], length, aten_integer(l, "step"),
                              1);
}

/* Each repeated dimension gets a new one before it, which is broadcast and then merged in. */
static plait_value repeat(aten_lowering *l) {
    const plait_argument *repeats = aten_list(l, "repeats");
    plait_value x = aten_tensor(l, "self");
    x = aten_place(l, x, repeats->count - aten_shape(l, x).dims, repeats->count);
    plait_shape own = aten_shape(l, x);
    plait_shape narrow = {0};
    plait_shape wide = {0};
    for (int32_t d = 0; d < own.dims; d++) {
        plait_size times = aten_as_size(l, &repeats->items[d]);
        if (wide.dims + 2 > PLAIT_MAX_DIMS)
            return aten_refuse(l, "too many dimensions are repeated");
        if (!plait_size_is(times, 1)) {
            narrow.at[narrow.dims++] = aten_const(l, 1);
            wide.at[wide.dims++] = times;
        }
        narrow.at[narrow.dims++] = wide.at[wide.dims++] = own.at[d];
    }
    x = plait_build_reshape(l->graph, x, &narrow);
    return aten_as_result(l, plait_build_broadcast(l->graph, x, &wide), 0);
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
    {"repeat.default", repeat, 0},
    {"alias.default", copy, 0},
    {"detach.default", copy, 0},
    {"clone.default", copy, 0},
    {"lift_fresh_copy.default", copy, 0},
    {"_to_copy.default", copy, 0},
    {"copy.default", copy_from, 0},
    {"prims.convert_element_type.default", convert, 0},
    {0},
};
