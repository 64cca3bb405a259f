/* Comparisons, logic and assertions. */
#include "graph/aten/lowering.h"

static plait_value compared(aten_lowering *l, const char *name) {
    return aten_rounded_operand(l, name, aten_common_dtype(l, "self", "other"));
}

static plait_value compare(aten_lowering *l) {
    plait_value a = compared(l, "self");
    return aten_binary(l, (plait_function)l->variant, a, compared(l, "other"));
}

static plait_value compare_swapped(aten_lowering *l) {
    plait_value a = compared(l, "self");
    return aten_binary(l, (plait_function)l->variant, compared(l, "other"), a);
}

static plait_value is_nan(aten_lowering *l) {
    return aten_is_nan(l, aten_widen(l, aten_tensor(l, "self")));
}

static plait_value is_inf(aten_lowering *l) {
    return aten_is_infinite(l, aten_widen(l, aten_tensor(l, "self")));
}

static plait_value assertion(aten_lowering *l) {
    const plait_argument *message = aten_argument(l, "assert_msg");
    plait_value ok = aten_operand(l, "self", PLAIT_BOOL);
    plait_build_check(l->graph, ok, aten_cast(l, ok, PLAIT_I64),
                      message->kind == PLAIT_ARGUMENT_TEXT ? message->text : "an assertion failed");
    return NULL;
}

const aten_op aten_comparison_ops[] = {
    {"eq.Tensor", compare, PLAIT_FN_EQ},
    {"eq.Scalar", compare, PLAIT_FN_EQ},
    {"ne.Tensor", compare, PLAIT_FN_NE},
    {"ne.Scalar", compare, PLAIT_FN_NE},
    {"lt.Tensor", compare, PLAIT_FN_LT},
    {"lt.Scalar", compare, PLAIT_FN_LT},
    {"le.Tensor", compare, PLAIT_FN_LE},
    {"le.Scalar", compare, PLAIT_FN_LE},
    {"gt.Tensor", compare_swapped, PLAIT_FN_LT},
    {"gt.Scalar", compare_swapped, PLAIT_FN_LT},
    {"ge.Tensor", compare_swapped, PLAIT_FN_LE},
    {"ge.Scalar", compare_swapped, PLAIT_FN_LE},
    {"isnan.default", is_nan, 0},
    {"isinf.default", is_inf, 0},
    {"logical_and.default", aten_map_self, PLAIT_FN_AND},
    {"logical_or.default", aten_map_self, PLAIT_FN_OR},
    {"logical_xor.default", aten_map_self, PLAIT_FN_XOR},
    {"logical_not.default", aten_map_self, PLAIT_FN_NOT},
    {"bitwise_and.Tensor", aten_map_self, PLAIT_FN_AND},
    {"bitwise_and.Scalar", aten_map_self, PLAIT_FN_AND},
    {"bitwise_and.Scalar_Tensor", aten_map_self, PLAIT_FN_AND},
    {"bitwise_or.Tensor", aten_map_self, PLAIT_FN_OR},
    {"bitwise_or.Scalar", aten_map_self, PLAIT_FN_OR},
    {"bitwise_or.Scalar_Tensor", aten_map_self, PLAIT_FN_OR},
    {"bitwise_xor.Tensor", aten_map_self, PLAIT_FN_XOR},
    {"bitwise_xor.Scalar", aten_map_self, PLAIT_FN_XOR},
    {"bitwise_xor.Scalar_Tensor", aten_map_self, PLAIT_FN_XOR},
    {"bitwise_not.default", aten_map_self, PLAIT_FN_NOT},
    {"bitwise_left_shift.Tensor", aten_map_self, PLAIT_FN_SHL},
    {"bitwise_left_shift.Tensor_Scalar", aten_map_self, PLAIT_FN_SHL},
    {"bitwise_left_shift.Scalar_Tensor", aten_map_self, PLAIT_FN_SHL},
    {"bitwise_right_shift.Tensor", aten_map_self, PLAIT_FN_SHR},
    {"bitwise_right_shift.Tensor_Scalar", aten_map_self, PLAIT_FN_SHR},
    {"bitwise_right_shift.Scalar_Tensor", aten_map_self, PLAIT_FN_SHR},
    {"__lshift__.Tensor", aten_map_self, PLAIT_FN_SHL},
    {"__lshift__.Scalar", aten_map_self, PLAIT_FN_SHL},
    {"__rshift__.Tensor", aten_map_self, PLAIT_FN_SHR},
    {"__rshift__.Scalar", aten_map_self, PLAIT_FN_SHR},
    {"_assert_async.default", assertion, 0},
    {"_assert_async.msg", assertion, 0},
    {0},
};
