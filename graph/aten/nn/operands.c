/* Operands and small formulas that several layers need. */
#include <math.h>

#include "graph/aten/nn/nn.h"
#include "graph/ir/primitive.h"

plait_value nn_widened(aten_lowering *l, const char *name) {
    return aten_widen(l, aten_tensor(l, name));
}

plait_value nn_optional(aten_lowering *l, const char *name) {
    return aten_given(l, name) ? nn_widened(l, name) : NULL;
}

plait_value nn_factor(aten_lowering *l, const char *name, const char *like) {
    if (aten_dtype(aten_tensor(l, name)) != aten_dtype(aten_tensor(l, like)))
        return aten_refuse(l, "the operands have different dtypes");
    return nn_widened(l, name);
}

plait_value nn_integers(aten_lowering *l, const char *name) {
    plait_value x = aten_tensor(l, name);
    if (plait_dtypes[aten_dtype(x)].category != PLAIT_CATEGORY_INTEGER)
        return aten_refuse(l, "indices or lengths are not integers");
    return aten_cast(l, x, PLAIT_I64);
}

plait_value nn_zeros(aten_lowering *l, plait_value like, const plait_shape *shape) {
    return plait_build_broadcast(l->graph, aten_number(l, like, 0), shape);
}

plait_value nn_lowest(aten_lowering *l, plait_value x) {
    return plait_build_identity(l->graph, PLAIT_FN_MAX, aten_dtype(x));
}

plait_value nn_masked(aten_lowering *l, plait_value keep, plait_value x, double number) {
    return aten_where(l, keep, x, aten_number(l, x, number));
}

plait_value nn_between(aten_lowering *l, plait_value low, plait_value x, plait_value high) {
    plait_value above = aten_binary(l, PLAIT_FN_LE, low, x);
    return aten_binary(l, PLAIT_FN_AND, above, aten_binary(l, PLAIT_FN_LE, x, high));
}

plait_value nn_counter(aten_lowering *l, plait_size length, int32_t dim, int32_t dims) {
    return aten_place(l, plait_build_iota(l->graph, length), dim, dims);
}
