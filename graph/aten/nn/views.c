/* Views and gathers that name only the dimensions they change. */
#include "graph/aten/nn/nn.h"

static bool has_dim(aten_lowering *l, plait_value x, int32_t dim) {
    bool has = x && dim >= 0 && dim < x->shape.dims;
    if (!has)
        aten_refuse(l, "an operand has too few dimensions");
    return has;
}

plait_size nn_extent(aten_lowering *l, plait_value x, int32_t dim) {
    return has_dim(l, x, dim) ? x->shape.at[dim] : aten_const(l, 1);
}

plait_value nn_move_dim(aten_lowering *l, plait_value x, int32_t from, int32_t to) {
    return has_dim(l, x, from) && has_dim(l, x, to) ? plait_build_move(l->graph, x, from, to)
                                                    : NULL;
}

plait_value nn_transpose(aten_lowering *l, plait_value x) {
    int32_t last = aten_shape(l, x).dims - 1;
    return nn_move_dim(l, x, last, last - 1);
}

static plait_value replace_dims(aten_lowering *l, plait_value x, int32_t first, int32_t end,
                                const plait_size *sizes, int32_t count) {
    plait_shape old = aten_shape(l, x), shape = {.dims = old.dims - (end - first) + count};
    if (first < 0 || first > end || end > old.dims || count < 0 || shape.dims > PLAIT_MAX_DIMS)
        return aten_refuse(l, "an operand has too many or too few dimensions");
    for (int32_t d = 0; d < shape.dims; d++)
        shape.at[d] = d < first           ? old.at[d]
                      : d < first + count ? sizes[d - first]
                                          : old.at[d - first - count + end];
    return plait_build_reshape(l->graph, x, &shape);
}

plait_value nn_merge(aten_lowering *l, plait_value x, int32_t first, int32_t end) {
    plait_size merged = aten_reduced_count(l, x, aten_span(first, end));
    return replace_dims(l, x, first, end, &merged, 1);
}

plait_value nn_split(aten_lowering *l, plait_value x, int32_t dim, const plait_size *sizes,
                     int32_t count) {
    return replace_dims(l, x, dim, dim + 1, sizes, count);
}

plait_value nn_divide(aten_lowering *l, plait_value x, int32_t dim, int64_t parts) {
    if (parts < 1)
        return aten_refuse(l, "there are no groups or no heads");
    plait_size outer = aten_const(l, parts);
    plait_size sizes[] = {outer, plait_size_div(l->sizes, nn_extent(l, x, dim), outer)};
    return nn_split(l, x, dim, sizes, 2);
}

plait_value nn_part(aten_lowering *l, plait_value x, int32_t dim, int64_t index, int64_t parts) {
    plait_size length = plait_size_div(l->sizes, nn_extent(l, x, dim), aten_const(l, parts));
    return plait_build_slice(l->graph, x, dim, plait_size_affine(l->sizes, length, index, 0),
                             length, 1);
}

plait_value nn_select(aten_lowering *l, plait_value x, int32_t dim, plait_size index) {
    return nn_split(l, plait_build_slice(l->graph, x, dim, index, aten_const(l, 1), 1), dim, NULL,
                    0);
}

plait_value nn_flip(aten_lowering *l, plait_value x, int32_t dim) {
    plait_size extent = nn_extent(l, x, dim);
    return plait_build_slice(l->graph, x, dim, plait_size_affine(l->sizes, extent, 1, -1), extent,
                             -1);
}

plait_value nn_frame(aten_lowering *l, plait_value x, int32_t dim, plait_size start,
                     plait_size length, double fill) {
    plait_sizes *sizes = l->sizes;
    plait_size zero = aten_const(l, 0), end = plait_size_add(sizes, start, length);
    plait_size before = plait_size_max(sizes, plait_size_sub(sizes, zero, start), zero);
    plait_size after =
        plait_size_max(sizes, plait_size_sub(sizes, end, nn_extent(l, x, dim)), zero);
    x = plait_build_pad(l->graph, x, dim, before, after, aten_number(l, x, fill));
    return plait_build_slice(l->graph, x, dim, plait_size_add(sizes, start, before), length, 1);
}

aten_places nn_places_in_rows(aten_lowering *l, plait_value x, plait_value index) {
    plait_shape rows = aten_shape(l, x);
    aten_places places = {.shape = aten_shape(l, index), .indices = {index}, .count = 1};
    for (int32_t d = 0; d < rows.dims; d++) {
        places.from[d] = d + 1 < rows.dims ? d : -1;
        if (d + 1 < rows.dims)
            places.shape.at[d] = rows.at[d];
    }
    return places;
}

plait_value nn_pick_in_rows(aten_lowering *l, plait_value x, plait_value index) {
    aten_places places = nn_places_in_rows(l, x, index);
    return aten_places_read(l, &places, x);
}
