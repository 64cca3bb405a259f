/* Views as index arithmetic. */
#include "kernels/fuse/nest.h"

void plait_index_split(plait_sizes *sizes, plait_size position, const plait_size *extents,
                       int32_t count, plait_size *coordinates) {
    for (int32_t d = count - 1; d > 0; d--) {
        coordinates[d] = plait_size_mod(sizes, position, extents[d]);
        position = plait_size_div(sizes, position, extents[d]);
    }
    if (count > 0)
        coordinates[0] = position;
}

static plait_index reshape_index(plait_sizes *sizes, const plait_shape *from,
                                 const plait_index *index, const plait_shape *to) {
    plait_index result = {0};
    for (int32_t d = 0; d < to->dims; d++)
        result.at[d] = plait_size_const(sizes, 0);
    plait_reshape_run run = {0};
    while (plait_reshape_next_run(sizes, from, to, &run)) {
        plait_size position = plait_size_const(sizes, 0);
        for (int32_t d = run.from; d < run.from_end; d++)
            position =
                plait_size_add(sizes, plait_size_mul(sizes, position, from->at[d]), index->at[d]);
        plait_index_split(sizes, position, to->at + run.to, run.to_end - run.to,
                          result.at + run.to);
    }
    return result;
}

plait_index plait_view_source(plait_sizes *sizes, plait_value view, const plait_index *index) {
    const plait_shape *operand = &view->args[0]->shape;
    const plait_attrs *attrs = &view->attrs;
    if (view->op == PLAIT_OP_RESHAPE)
        return reshape_index(sizes, &view->shape, index, operand);
    plait_index source = {0};
    for (int32_t d = 0; d < operand->dims; d++)
        source.at[view->op == PLAIT_OP_PERMUTE ? attrs->order[d] : d] = index->at[d];
    if (view->op == PLAIT_OP_SLICE || view->op == PLAIT_OP_WINDOW) {
        plait_size offset =
            view->op == PLAIT_OP_SLICE
                ? attrs->start
                : plait_size_affine(sizes, index->at[operand->dims], attrs->dilation, 0);
        plait_size stepped = plait_size_affine(sizes, index->at[attrs->dim], attrs->step, 0);
        source.at[attrs->dim] = plait_size_add(sizes, stepped, offset);
    }
    for (int32_t d = 0; d < operand->dims; d++)
        if (plait_size_is(operand->at[d], 1))
            source.at[d] = plait_size_const(sizes, 0);
    return source;
}

plait_index plait_view_result(plait_sizes *sizes, plait_value view, const plait_index *index) {
    if (view->op == PLAIT_OP_RESHAPE)
        return reshape_index(sizes, &view->args[0]->shape, index, &view->shape);
    plait_index result = {0};
    for (int32_t d = 0; d < view->shape.dims; d++)
        result.at[d] = index->at[view->attrs.order[d]];
    return result;
}
