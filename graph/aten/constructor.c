/* Ops that make a tensor from numbers. */
#include "graph/aten/lowering.h"

static plait_value filled(aten_lowering *l, plait_value number) {
    return plait_build_broadcast(l->graph, aten_cast(l, number, l->dtype), &l->shape);
}

static plait_value full(aten_lowering *l) {
    return filled(l, aten_operand(l, "fill_value", l->dtype));
}

static plait_value scalar_tensor(aten_lowering *l) {
    return filled(l, aten_operand(l, "s", l->dtype));
}

static plait_value empty(aten_lowering *l) {
    return filled(l, plait_build_integer(l->graph, l->dtype, 0));
}

static plait_value arange(aten_lowering *l) {
    bool is_float = plait_dtype_is_float(l->dtype);
    if (!is_float && (aten_argument(l, "start")->kind == PLAIT_ARGUMENT_REAL ||
                      aten_argument(l, "step")->kind == PLAIT_ARGUMENT_REAL))
        return aten_refuse(l, "a range of integers has a bound that is not one");
    plait_dtype exact = is_float ? PLAIT_F64 : PLAIT_I64;
    plait_value x = aten_cast(l, plait_build_iota(l->graph, l->shape.at[0]), exact);
    if (!aten_is_number(l, "step", 1))
        x = aten_binary(l, PLAIT_FN_MUL, x, aten_operand(l, "step", exact));
    if (!aten_is_number(l, "start", 0))
        x = aten_binary(l, PLAIT_FN_ADD, x, aten_operand(l, "start", exact));
    return aten_cast(l, x, l->dtype);
}

const aten_op aten_constructor_ops[] = {
    {"full.default", full, 0},
    {"full_like.default", full, 0},
    {"scalar_tensor.default", scalar_tensor, 0},
    {"empty.memory_format", empty, 0},
    {"empty_strided.default", empty, 0},
    {"new_empty_strided.default", empty, 0},
    {"empty_permuted.default", empty, 0},
    {"arange.start_step", arange, 0},
    {0},
};
