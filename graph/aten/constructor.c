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
    /* For integers, PyTorch truncates the start and the step. */
    plait_dtype exact = plait_dtype_is_float(l->dtype) ? PLAIT_F64 : PLAIT_I64;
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
    {"empty_permuted.default", empty, 0},
    {"new_empty_strided.default", empty, 0},
    {"arange.start_step", arange, 0},
    {0},
};
