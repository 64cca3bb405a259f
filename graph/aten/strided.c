/* Ops that see the storage behind a tensor.
 *
 * A value has no layout, so these come with one. `self` is the tensor that fills the storage, and
 * `order` lists its dimensions from the outermost in memory. `stride` and `storage_offset` count
 * from its first element. */
#include "graph/aten/lowering.h"

typedef struct storage {
    plait_value elements;
    plait_shape nested; /* the shape of `self`, in the order of memory */
    int32_t inverse[PLAIT_MAX_DIMS];
} storage;

static storage storage_of(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    const plait_argument *listed = aten_list(l, "order");
    storage made = {0};
    if (listed->count != aten_shape(l, x).dims) {
        aten_refuse(l, "the order does not list every dimension");
        return made;
    }
    int32_t order[PLAIT_MAX_DIMS] = {0};
    for (int32_t d = 0; d < listed->count; d++) {
        order[d] = aten_as_dim(l, &listed->items[d], x);
        made.inverse[order[d]] = d;
    }
    x = plait_build_permute(l->graph, x, order);
    made.nested = aten_shape(l, x);
    plait_shape flat = {1, {plait_shape_count(l->sizes, &made.nested)}};
    made.elements = plait_build_reshape(l->graph, x, &flat);
    return made;
}

/* Where each element of a view lies. Unless `length` is NULL, all must lie before it. */
static plait_value places(aten_lowering *l, const plait_shape *shape, plait_size length) {
    const plait_argument *strides = aten_list(l, "stride");
    if (strides->count != shape->dims)
        return aten_refuse(l, "there is not one stride for each dimension");
    plait_size last = aten_as_size(l, aten_argument(l, "storage_offset"));
    plait_size lowest = last;
    plait_value place = plait_build_size(l->graph, last);
    for (int32_t d = 0; d < shape->dims; d++) {
        plait_size stride = aten_as_size(l, &strides->items[d]);
        plait_value steps = aten_place(l, plait_build_iota(l->graph, shape->at[d]), d, shape->dims);
        steps = aten_mul(l, steps, plait_build_size(l->graph, stride));
        place = aten_add(l, place, steps);
        plait_size span =
            plait_size_mul(l->sizes, stride, plait_size_affine(l->sizes, shape->at[d], 1, -1));
        last = plait_size_add(l->sizes, last, span);
        lowest = plait_size_min(l->sizes, lowest, stride);
    }
    if (length) {
        /* An empty view may lie anywhere. */
        plait_size any =
            plait_size_min(l->sizes, plait_shape_count(l->sizes, shape), aten_const(l, 1));
        plait_size end = plait_size_mul(l->sizes, any, plait_size_affine(l->sizes, last, 1, 1));
        plait_graph_require_at_most(l->graph, aten_const(l, 0), lowest, "a stride or an offset");
        plait_graph_require_at_most(l->graph, end, length, "the end of a view in its storage");
    }
    return place;
}

/* The variant is 1 for `resize`, which may go past the end. What lies there is unspecified. */
static plait_value as_strided(aten_lowering *l) {
    plait_value elements = storage_of(l).elements;
    plait_value index = places(l, &l->shape, l->variant ? NULL : aten_shape(l, elements).at[0]);
    return plait_build_gather(l->graph, elements, (int32_t[]){-1}, &index, 1);
}

static plait_value as_strided_scatter(aten_lowering *l) {
    storage s = storage_of(l);
    plait_value source = aten_cast(l, aten_tensor(l, "src"), l->dtype);
    plait_shape shape = aten_shape(l, source);
    plait_value index = places(l, &shape, aten_shape(l, s.elements).at[0]);
    const plait_argument *strides = aten_list(l, "stride");
    for (int32_t d = 0; d < strides->count && d < shape.dims; d++)
        if (plait_size_is(aten_as_size(l, &strides->items[d]), 0) && shape.at[d]->high > 1)
            return aten_refuse(l, "several elements are written to one place");
    plait_value x = plait_build_scatter(l->graph, PLAIT_FN_LAST, s.elements, source,
                                        (int32_t[]){-1}, &index, 1);
    return plait_build_permute(l->graph, plait_build_reshape(l->graph, x, &s.nested), s.inverse);
}

const aten_op aten_strided_ops[] = {
    {"as_strided.default", as_strided, 0},
    {"resize.default", as_strided, 1},
    {"as_strided_scatter.default", as_strided_scatter, 0},
    {0},
};
