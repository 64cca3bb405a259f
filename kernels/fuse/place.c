/* Where a nest puts what it stores. */
#include "kernels/fuse/arrange.h"

#include <math.h>

static void place_value(const arrangement *a, plait_memory *memory, plait_value value,
                        const plait_index *index, plait_size guide) {
    int32_t dims = value->shape.dims, order[PLAIT_MAX_DIMS];
    double keys[PLAIT_MAX_DIMS], key = INFINITY;
    bool guided = value->op != PLAIT_OP_STORE;
    for (int32_t d = 0; d < dims; d++) {
        plait_variables set = plait_size_variables(index->at[d]);
        if (set) {
            int32_t innermost = PLAIT_MAX_VARIABLES - 1 - __builtin_clzll(set);
            key = a->nest->anchor ? -innermost : arrange_stride(a, guide, innermost);
            guided &= isfinite(key) != 0;
        }
        keys[d] = key;
    }
    plait_order_descending(keys, dims, order);
    plait_memory_place(a->fusion, memory, value, guided ? order : NULL);
}

plait_size arrange_address(const arrangement *a, plait_memory *memory, plait_value value,
                           const plait_index *index, plait_size guide) {
    if (!memory->placed)
        place_value(a, memory, value, index, guide);
    return plait_memory_address(a->sizes, memory, index, value->shape.dims);
}

bool arrange_alias(const arrangement *a) {
    const plait_nest *nest = a->nest;
    plait_value root = nest->root;
    if (root->op != PLAIT_OP_STORE || nest->target->placed || nest->body->kind != PLAIT_EXPR_LOAD)
        return false;
    plait_size address = nest->body->value, dense[PLAIT_MAX_DIMS];
    plait_memory alias = a->fusion->memories[nest->body->node->id];
    alias.offset = arrange_at_origin(a, address);
    plait_shape_strides(a->sizes, &root->shape, NULL, dense);
    bool loose = root->attrs.integer, fits = loose || plait_size_is(alias.offset, 0);
    for (int32_t d = 0; d < root->shape.dims; d++) {
        const plait_atom *variable = plait_size_as_atom(nest->index.at[d]);
        alias.strides[d] =
            variable
                ? plait_size_sub(a->sizes,
                                 arrange_at_point(a, address, variable->index, arrange_const(a, 1)),
                                 alias.offset)
                : dense[d];
        fits &= alias.strides[d] == dense[d] || (loose && d + 1 < root->shape.dims);
    }
    fits &= plait_memory_address(a->sizes, &alias, &nest->index, root->shape.dims) == address;
    if (fits)
        *nest->target = alias;
    return fits;
}
