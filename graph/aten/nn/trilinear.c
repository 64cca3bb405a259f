/* The sum of products of three tensors that a bilinear layer and its gradients are. */
#include "graph/aten/nn/nn.h"

/* A value with all the dimensions of the op, and a bit for each along which it may vary. */
typedef struct factor {
    plait_value value;
    uint32_t dims;
} factor;

static uint32_t read_dims(aten_lowering *l, const char *name, int32_t count) {
    return aten_dims(l, name, aten_place(l, plait_build_integer(l->graph, PLAIT_I64, 0), 0, count));
}

static factor read_factor(aten_lowering *l, const char *name, const char *expanded, int32_t count) {
    plait_value x = nn_factor(l, name, "i1");
    factor made = {.dims = aten_span(0, count) & ~read_dims(l, expanded, count)};
    plait_shape own = aten_shape(l, x), shape = {.dims = count};
    for (int32_t d = 0, next = 0; d < count; d++)
        shape.at[d] = made.dims >> d & 1 ? own.at[next++] : aten_const(l, 1);
    made.value = plait_build_reshape(l->graph, x, &shape);
    return made;
}

/* Lists the dimensions of three sets in turn, and then the rest. */
static void list_dims(const uint32_t sets[3], int32_t count, int32_t *order) {
    for (int32_t i = 0, next = 0; i <= 3; i++)
        for (int32_t d = 0; d < count; d++)
            if ((i < 3 ? sets[i] : ~(sets[0] | sets[1] | sets[2])) >> d & 1)
                order[next++] = d;
}

/* x as [batch, rows, columns], each of which is a set of its dimensions. */
static plait_value as_matrices(aten_lowering *l, plait_value x, const uint32_t sets[3]) {
    int32_t order[PLAIT_MAX_DIMS] = {0};
    plait_shape shape = {.dims = 3};
    list_dims(sets, aten_shape(l, x).dims, order);
    for (int32_t i = 0; i < 3; i++)
        shape.at[i] = aten_reduced_count(l, x, sets[i]);
    return plait_build_reshape(l->graph, plait_build_permute(l->graph, x, order), &shape);
}

static factor contract(aten_lowering *l, factor a, factor b, uint32_t summed) {
    uint32_t both = a.dims & b.dims, rows = a.dims & ~both & ~summed,
             columns = b.dims & ~both & ~summed;
    a.value = aten_reduce(l, PLAIT_FN_ADD, a.value, summed & ~both);
    b.value = aten_reduce(l, PLAIT_FN_ADD, b.value, summed & ~both);
    factor made = {.dims = (a.dims | b.dims) & ~summed};
    if (!(both & summed)) {
        made.value = aten_mul(l, a.value, b.value);
        return made;
    }
    plait_value left = as_matrices(l, a.value, (uint32_t[]){both & ~summed, rows, both & summed});
    plait_value right =
        as_matrices(l, b.value, (uint32_t[]){both & ~summed, both & summed, columns});
    plait_shape shape = aten_shape(l, a.value);
    int32_t order[PLAIT_MAX_DIMS] = {0}, back[PLAIT_MAX_DIMS] = {0};
    list_dims((uint32_t[]){both & ~summed, rows, columns}, shape.dims, order);
    for (int32_t i = 0; i < shape.dims; i++) {
        int32_t d = order[i];
        shape.at[i] = summed >> d & 1 ? aten_const(l, 1)
                                      : nn_extent(l, columns >> d & 1 ? b.value : a.value, d);
        back[d] = i;
    }
    made.value = plait_build_reshape(l->graph, plait_build_matmul(l->graph, left, right), &shape);
    made.value = plait_build_permute(l->graph, made.value, back);
    return made;
}

static plait_value trilinear(aten_lowering *l) {
    int32_t count = aten_shape(l, aten_tensor(l, "i1")).dims + aten_list(l, "expand1")->count;
    if (count > PLAIT_MAX_DIMS)
        return aten_refuse(l, "there are too many dimensions");
    factor first = read_factor(l, "i1", "expand1", count),
           second = read_factor(l, "i2", "expand2", count);
    factor third = read_factor(l, "i3", "expand3", count);
    uint32_t summed = read_dims(l, "sumdim", count);
    factor pair = contract(l, first, second, summed & ~third.dims);
    return aten_as_result(l, contract(l, pair, third, summed & third.dims).value, 0);
}

const aten_op aten_trilinear_ops[] = {
    {"_trilinear.default", trilinear, 0},
    {0},
};
