/* Ops that read at places which a tensor gives. */
#include "graph/aten/places.h"

static plait_value embedding(aten_lowering *l) {
    plait_value table = aten_tensor(l, "weight");
    aten_places places =
        aten_places_of_slices(l, table, 0, aten_tensor(l, "indices"), ATEN_INDEX_CHECKED);
    return aten_places_read(l, &places, table);
}

static plait_value index_select(aten_lowering *l) {
    plait_value data = aten_at_least_1d(l, aten_tensor(l, "self"));
    plait_value index = aten_as_vector(l, aten_tensor(l, "index"));
    aten_places places =
        aten_places_of_slices(l, data, aten_dim(l, "dim", data), index, ATEN_INDEX_CHECKED);
    return aten_as_result(l, aten_places_read(l, &places, data), 0);
}

static plait_value take(aten_lowering *l) {
    plait_value data = aten_as_vector(l, aten_tensor(l, "self"));
    aten_places places = aten_places_of_slices(l, data, 0, aten_tensor(l, "index"),
                                               ATEN_INDEX_WRAPS | ATEN_INDEX_CHECKED);
    return aten_places_read(l, &places, data);
}

static plait_value gather(aten_lowering *l) {
    /* An empty index may have any shape. */
    if (plait_size_is(plait_shape_count(l->sizes, &l->shape), 0))
        return plait_build_broadcast(l->graph, plait_build_integer(l->graph, l->dtype, 0),
                                     &l->shape);
    plait_value data = aten_at_least_1d(l, aten_tensor(l, "self"));
    plait_value index = aten_at_least_1d(l, aten_tensor(l, "index"));
    aten_places places =
        aten_places_of_elements(l, data, aten_dim(l, "dim", data), index, ATEN_INDEX_CHECKED);
    return aten_as_result(l, aten_places_read(l, &places, data), 0);
}

static plait_value advanced_index(aten_lowering *l) {
    plait_value data = aten_tensor(l, "self");
    aten_places places = aten_places_listed(l, data, l->variant);
    return aten_places_read(l, &places, data);
}

const aten_op aten_index_ops[] = {
    {"embedding.default", embedding, 0},
    {"index_select.default", index_select, 0},
    {"take.default", take, 0},
    {"gather.default", gather, 0},
    {"index.Tensor", advanced_index, ATEN_INDEX_WRAPS | ATEN_INDEX_CHECKED},
    {"_unsafe_index.Tensor", advanced_index, ATEN_INDEX_WRAPS},
    {0},
};
